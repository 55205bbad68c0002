# Kaplan-Meier limits on the logit scale by survfit, with delayed entry, weights and clusters.
suppressMessages(library(survival))

set.seed(1)
n <- 240
site <- rep(1:60, each = 4)
life <- round(rweibull(n, 1.3, 10) * exp(0.6 * rnorm(60))[site], 3) + 0.01
end <- round(runif(n, 5, 40), 3)
data <- data.frame(
  time = pmin(life, end), status = as.numeric(life <= end), site = site,
  count = sample(1:3, n, replace = TRUE), w = round(rlnorm(n, 0, 0.5), 3)
)
data$entry <- round(data$time * runif(n) * rbinom(n, 1, 0.5) * 0.9, 4)
times <- c(2, 5, 10, 15, 22)

answers <- function(fit) {
  at <- summary(fit, times = times)
  list(
    survival = at$surv, lower = at$lower, upper = at$upper,
    median = unname(unlist(quantile(fit, 0.5)))
  )
}
outcome <- Surv(time, status) ~ 1
jsonlite::write_json(
  list(
    data = as.list(data), times = times,
    plain = answers(survfit(outcome, data, conf.type = "logit")),
    entry = answers(survfit(Surv(entry, time, status) ~ 1, data, conf.type = "logit")),
    counts = answers(survfit(outcome, data, weights = count, robust = FALSE, conf.type = "logit")),
    weights = answers(survfit(outcome, data, weights = w, robust = TRUE, conf.type = "logit")),
    clusters = answers(survfit(outcome, data, cluster = site, conf.type = "logit"))
  ),
  "greenwood.json", digits = I(8), auto_unbox = TRUE
)
