# Kaplan-Meier curves (survfit) and censoring weights (rttright), with ties and case weights.
library(survival)

case <- function(time, status, weights = rep(1, length(time))) {
  curve <- survfit(Surv(time, status) ~ 1, weights = weights)
  list(
    time = time, status = status, weights = weights,
    curve_time = curve$time, curve_survival = curve$surv,
    rttright = unname(rttright(Surv(time, status) ~ 1, weights = weights, renorm = FALSE))
  )
}

set.seed(1)
time <- sample(8, 60, replace = TRUE)
status <- rbinom(60, 1, 0.6)
cases <- list(
  "event tied with a censoring" = case(c(1, 2, 2, 3), c(1, 1, 0, 1)),
  "tie at the last time" = case(c(3, 1, 3, 2), c(0, 1, 1, 0)),
  "censored first and last" = case(c(5, 1, 4, 2, 3), c(0, 0, 1, 1, 0)),
  "heavy ties" = case(time, status),
  "heavy ties, whole weights" = case(time, status, sample(4, 60, replace = TRUE)),
  "heavy ties, fractional weights" = case(time, status, round(runif(60, 0.1, 3), 2)),
  "lung" = case(lung$time, lung$status - 1)
)
jsonlite::write_json(cases, "kaplan_meier.json", digits = NA, pretty = TRUE)
