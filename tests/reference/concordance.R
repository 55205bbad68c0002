# Harrell's C by survival::concordance, with ties in time and in score, and with case weights.
library(survival)

case <- function(time, status, score, weights = rep(1, length(time))) {
  fit <- concordance(Surv(time, status) ~ score, weights = weights)
  list(time = time, status = status, score = score, weights = weights, concordance = fit$concordance)
}

set.seed(1)
score <- sample(6, 80, replace = TRUE)
time <- score + sample(7, 80, replace = TRUE)
status <- rbinom(80, 1, 0.6)
cases <- list(
  "event tied with a censoring" = case(c(1, 2, 2, 3), c(1, 1, 0, 1), c(2, 3, 1, 4)),
  "heavy ties" = case(time, status, score),
  "heavy ties, whole weights" = case(time, status, score, sample(4, 80, replace = TRUE)),
  "heavy ties, fractional weights" = case(time, status, score, round(runif(80, 0.1, 3), 2)),
  "veteran" = case(veteran$time, veteran$status, veteran$karno - veteran$age / 8)
)
jsonlite::write_json(cases, "concordance.json", digits = NA, pretty = TRUE, auto_unbox = TRUE)
