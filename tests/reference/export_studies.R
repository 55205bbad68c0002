# Copies the columns that the tests use of three studies that the package does not ship.
library(survival)

export <- function(data, columns, file) write.csv(data[columns], file, row.names = FALSE, quote = FALSE)

export(pbc, c("time", "status", "age", "sex", "edema", "bili", "albumin", "protime"), "pbc.csv")
export(stanford2, c("time", "status", "age", "t5"), "stanford2.csv")
export(flchain, c("futime", "death", "age", "sex", "kappa", "lambda", "mgus"), gzfile("flchain.csv.gz"))
