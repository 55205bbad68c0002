# Times quantreg::crq on one study, and prints each method's seconds and estimates as JSON.
suppressMessages({
  library(quantreg)
  library(survival)
})

arguments <- commandArgs(trailingOnly = TRUE)
study <- read.csv(arguments[1])
level <- as.numeric(arguments[2])
replicates <- as.integer(arguments[3])
seconds <- function(call) system.time(call)[["user.self"]]

measure <- function(method) {
  fitting <- seconds(fit <- do.call(crq, list(Surv(log(time), status) ~ x + z, data = study, method = method)))
  resampling <- seconds(capture.output(summary(fit, taus = c(level / 2, level), R = replicates)))
  list(fit = fitting, replicate = resampling / replicates, x = coef(fit, c(level / 2, level))["x", 2])
}

cat(jsonlite::toJSON(sapply(c("Portnoy", "PengHuang"), measure, simplify = FALSE), auto_unbox = TRUE))
