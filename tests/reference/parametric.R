# Maximum likelihood fits of named distributions by survreg and flexsurvreg. The simulated dataset
# is stored with the results.
library(survival)
library(flexsurv)
set.seed(1)

row_count <- 300
data <- data.frame(
  g = rbinom(row_count, 1, 0.5), x = round(rnorm(row_count), 2), w = sample(1:3, row_count, TRUE),
  shift = round(runif(row_count, -0.3, 0.3), 2), cluster = rep(1:60, 5)
)
event_time <- rgengamma(row_count, 1.5 + 0.5 * data$g - 0.3 * data$x, 0.6 + 0.2 * data$g, 0.5)
end <- runif(row_count, 3, 20)
data$time <- round(pmin(event_time, end), 4)
data$status <- as.integer(event_time <= end)
data$start <- round(data$time * runif(row_count, 0, 0.6) * rbinom(row_count, 1, 0.5), 4)
data$left_time <- round(pmax(event_time, 2), 4)
data$left_status <- as.integer(event_time > 2)
# Exact, left-censored, interval-censored and right-censored rows.
phase <- round(runif(row_count, 0.2, 1.5), 2)
visit <- round(ceiling((event_time - phase) / 1.5) * 1.5 + phase, 2)
is_exact <- seq_len(row_count) %% 4 == 0
data$lower <- ifelse(is_exact | !data$status, data$time, ifelse(visit > 1.5, round(visit - 1.5, 2), NA))
data$upper <- ifelse(data$status, ifelse(is_exact, data$time, visit), NA)

formulas <- list(
  right = Surv(time, status) ~ g + x,
  left = Surv(left_time, left_status, type = "left") ~ g + x,
  interval = Surv(lower, upper, type = "interval2") ~ g + x,
  weights = Surv(time, status) ~ g + x,
  offset = Surv(time, status) ~ g + x + offset(shift),
  intercept = Surv(time, status) ~ 1
)
profiles <- data.frame(g = c(0, 1), x = c(-1, 0.5))
probabilities <- c(0.1, 0.5, 0.9)
times <- c(1, 4, 12)
control <- survreg.control(rel.tolerance = 1e-13, maxiter = 200)
get_se <- function(fit, names) unname(sqrt(diag(vcov(fit)))[names])

fit_survreg <- function(case, dist) {
  data$frequency <- if (case == "weights") data$w else 1
  fit <- survreg(formulas[[case]], data, weights = frequency, dist = dist, control = control)
  result <- list(
    params = I(unname(coef(fit))), bse = I(get_se(fit, names(coef(fit)))),
    scale = fit$scale, llf = fit$loglik[2], aic = AIC(fit)
  )
  if (case != "right") return(result)
  location <- predict(fit, profiles, type = "lp")
  c(result, list(
    quantiles = unname(predict(fit, profiles, type = "quantile", p = probabilities)),
    survival = sapply(times, function(time) unname(1 - psurvreg(time, location, fit$scale, dist))),
    robust_bse = get_se(survreg(formulas$right, data, dist = dist, robust = TRUE), 1:3),
    cluster_bse = get_se(survreg(formulas$right, data, dist = dist, cluster = cluster), 1:3)
  ))
}
families <- c(
  weibull = "weibull", exponential = "exponential", lognormal = "lognormal",
  loglogistic = "loglogistic", normal = "gaussian", logistic = "logistic"
)
survreg_fits <- lapply(families, function(dist) sapply(names(formulas), fit_survreg, dist, simplify = FALSE))

# `names` are the location's coefficients, and `ancillary` is the effect of g on the log scale.
fit_flexsurv <- function(formula, dist, names, ancillary = NULL, sign = 1) {
  fit <- flexsurvreg(formula, data = data, dist = dist, control = list(reltol = 1e-15, maxit = 5000, ndeps = rep(1e-5, 4 + (dist == "gengamma") + length(ancillary))))
  predict_values <- function(...) t(sapply(summary(fit, profiles, ci = FALSE, ...), function(table) table$est))
  list(
    params = unname(coef(fit)[names]), bse = get_se(fit, names), llf = fit$loglik, aic = fit$AIC,
    dispersion = sign * unname(coef(fit)[ancillary]), dispersion_bse = get_se(fit, ancillary),
    quantiles = unname(predict_values(type = "quantile", quantiles = probabilities)),
    survival = unname(predict_values(t = times))
  )
}
delayed <- Surv(start, time, status) ~ g + x
flexsurv_fits <- list(
  gengamma = fit_flexsurv(formulas$right, "gengamma", c("mu", "g", "x")),
  gengamma_interval = fit_flexsurv(formulas$interval, "gengamma", c("mu", "g", "x")),
  gengamma_delayed = fit_flexsurv(delayed, "gengamma", c("mu", "g", "x")),
  weibull_delayed = fit_flexsurv(delayed, "weibull", c("scale", "g", "x")),
  lognormal_delayed = fit_flexsurv(delayed, "lnorm", c("meanlog", "g", "x")),
  loglogistic_delayed = fit_flexsurv(delayed, "llogis", c("scale", "g", "x")),
  weibull_dispersion = fit_flexsurv(Surv(time, status) ~ g + x + shape(g), "weibull", c("scale", "g", "x"), "shape(g)", -1),
  lognormal_dispersion = fit_flexsurv(Surv(time, status) ~ g + x + sdlog(g), "lnorm", c("meanlog", "g", "x"), "sdlog(g)"),
  gengamma_dispersion = fit_flexsurv(Surv(time, status) ~ g + x + sigma(g), "gengamma", c("mu", "g", "x"), "sigma(g)")
)

output <- list(
  data = as.list(data), profiles = as.list(profiles), probabilities = probabilities, times = times,
  survreg = survreg_fits, flexsurv = flexsurv_fits
)
jsonlite::write_json(output, "parametric.json", digits = I(11), na = "null", auto_unbox = TRUE)
