# Writes data sets of the survival package as CSV files:  Rscript export_survival.R FOLDER NAME...
library(survival)

args <- commandArgs(trailingOnly = TRUE)
for (name in args[-1]) write.csv(get(name), file.path(args[1], paste0(name, ".csv")), row.names = FALSE)
