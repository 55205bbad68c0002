# Fits one R peer to each study in a file. Called by peers.py:
#   Rscript peers.R METHOD RIGHT_HAND_SIDE STUDIES.csv FITS.csv [summary]
# STUDIES has `study`, `y` (log time), `status`, `median` and covariates. FITS gets, for each
# study, the seconds taken by the fitting call, and the mean squared error of the fitted median.
# With `summary`, the time includes printing the fit's summary.

suppressMessages({
  library(survival)
  library(splines)
})

survreg_peer <- function(law, error_median = 0) list(
  fit = function(rhs, data) {
    survreg(as.formula(paste("Surv(y, status) ~", rhs)), data, dist = law)
  },
  median = function(fit) fit$linear.predictors + fit$scale * error_median
)

mgcv_peer <- function(fitter, family, ...) list(
  package = "mgcv",
  fit = function(rhs, data) {
    data$bounds <- cbind(data$y, ifelse(data$status == 1, data$y, Inf))
    fitter(as.formula(paste("bounds ~", rhs)), family = family(), data = data, ...)
  },
  median = function(fit) if (fit$converged) fit$linear.predictors else NA
)

# Both are given the time itself, and a natural spline where survreg has a penalised one.
spline_peer <- function(package, fitter, median) list(
  package = package,
  fit = function(rhs, data) {
    basis <- ns(data$z, df = 5)
    colnames(basis) <- paste0("b", 1:5)
    data <- cbind(data, basis, time = exp(data$y))
    list(model = fitter(Surv(time, status) ~ x + b1 + b2 + b3 + b4 + b5, data), data = data)
  },
  median = function(fit) median(fit$model, fit$data)
)

flexsurv_median <- function(model, data) {
  beta <- model$res.t[, "est"]
  shift <- as.matrix(data[c("x", paste0("b", 1:5))]) %*% beta[model$covpars]
  grid <- seq(min(data$y) - 3, max(data$y) + 3, length.out = 2000)
  baseline <- cummax(basis(model$knots, grid) %*% beta[model$basepars])
  approx(baseline, grid, log(log(2)) - shift, rule = 2, ties = mean)$y
}

rstpm2_median <- function(model, data) {
  grid <- seq(min(data$y) - 3, max(data$y) + 3, length.out = 2000)
  origin <- data.frame(time = exp(grid), x = 0, b1 = 0, b2 = 0, b3 = 0, b4 = 0, b5 = 0)
  centre <- grid[which.min(abs(cummin(predict(model, newdata = origin, type = "surv")) - 0.5))]
  columns <- c("x", paste0("b", 1:5))
  centre + as.matrix(data[columns]) %*% coef(model)[columns]
}

peers <- list(
  "flexsurv spline" = spline_peer(
    "flexsurv", function(formula, data) flexsurvspline(formula, data = data, k = 3, hessian = FALSE),
    flexsurv_median
  ),
  "rstpm2 aft" = spline_peer(
    "rstpm2", function(formula, data) aft(formula, data, df = 5), rstpm2_median
  ),
  "survreg log-normal" = survreg_peer("gaussian"),
  "survreg log-logistic" = survreg_peer("logistic"),
  "survreg Weibull" = survreg_peer("extreme", log(log(2))),
  "mgcv cnorm" = mgcv_peer(gam, cnorm, method = "REML"),
  "mgcv clog" = mgcv_peer(gam, clog, method = "REML"),
  "mgcv bam" = mgcv_peer(bam, cnorm, discrete = TRUE),
  "rms bj" = list(
    package = "rms",
    fit = function(rhs, data) bj(as.formula(paste("Surv(exp(y), status) ~", rhs)), data),
    median = function(fit) if (isTRUE(fit$fail)) NA else fit$linear.predictors
  )
)

# A fit fails if it stops with an error or says that it did not converge.
fit_one <- function(peer, rhs, data) {
  on_warning <- function(w) {
    if (grepl("Ran out of iterations", conditionMessage(w))) stop(conditionMessage(w))
    invokeRestart("muffleWarning")
  }
  tryCatch(withCallingHandlers({
    start <- Sys.time()
    fit <- peer$fit(rhs, data)
    if (length(args) > 4) capture.output(print(summary(fit)))
    seconds <- as.numeric(Sys.time() - start, units = "secs")
    c(seconds = seconds, mse = mean((peer$median(fit) - data$median)^2))
  }, warning = on_warning), error = function(e) {
    message(conditionMessage(e))
    c(seconds = NA, mse = NA)
  })
}

args <- commandArgs(trailingOnly = TRUE)
peer <- peers[[args[1]]]
for (package in peer$package) suppressMessages(library(package, character.only = TRUE))
studies <- read.csv(args[3], colClasses = "numeric")
fits <- sapply(split(studies, studies$study), function(data) fit_one(peer, args[2], data))
write.csv(t(fits), args[4], row.names = FALSE)
