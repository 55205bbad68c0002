# Times one kernlab::kqr median regression of y on z:  Rscript kqr.R STUDY.csv C SIGMA2 FIT.csv
# kqr's pinball loss is |r| / 2, so its C is twice ours; its sigma is 1 / sigma2.
suppressMessages(library(kernlab))

args <- commandArgs(trailingOnly = TRUE)
study <- read.csv(args[1])
C <- as.numeric(args[2])
sigma2 <- as.numeric(args[3])
z <- as.matrix(study$z)

start <- Sys.time()
fit <- kqr(z, study$y, scaled = FALSE, tau = 0.5, C = 2 * C, kpar = list(sigma = 1 / sigma2))
seconds <- as.numeric(Sys.time() - start, units = "secs")

alpha <- drop(alpha(fit))
fitted <- drop(predict(fit, z))
norm <- drop(alpha %*% exp(-as.matrix(dist(z))^2 / sigma2) %*% alpha)
objective <- norm / 2 + C * sum(abs(study$y - fitted))
write.csv(data.frame(seconds, objective, mse = mean((fitted - study$median)^2)), args[4])
