# Prints a fit's least processor time:  Rscript outcomes_speed.R FILE FUNCTION FORMULA
suppressMessages({
  library(survival)
  library(splines)
})

args <- commandArgs(trailingOnly = TRUE)
study <- read.csv(args[1])
if (!is.null(study$lower)) study$lower[study$lower == 0] <- NA
fit <- get(args[2])
seconds <- replicate(3, sum(system.time(fit(as.formula(args[3]), study))[1:2]))
cat(min(seconds))
