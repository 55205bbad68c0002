# Kernel median regression by kernlab::kqr, on uncensored data and unscaled inputs.
#
# Ours is K = exp(-d² / sigma2), minimising ½‖w‖² + C Σ|r|. kqr has K = exp(-sigma d²), and its
# pinball loss at the median is |r| / 2. So its sigma is 1 / sigma2, and its C is twice ours.
suppressMessages(library(kernlab))

set.seed(1)
n <- 80
z <- matrix(round(runif(2 * n), 4), n)
y <- round(1 + sin(2 * pi * z[, 1]) + 0.5 * z[, 2] + 0.3 * rt(n, 3), 4)

case <- function(inputs, C, sigma2) {
  x <- z[, seq_len(inputs), drop = FALSE]
  fit <- kqr(x, y, scaled = FALSE, tau = 0.5, C = 2 * C, kpar = list(sigma = 1 / sigma2))
  alpha <- drop(alpha(fit))
  kernel <- exp(-as.matrix(dist(x))^2 / sigma2)
  fitted <- drop(predict(fit, x))
  list(
    inputs = c("z1", "z2")[seq_len(inputs)] |> as.list(), C = C, sigma2 = sigma2, fitted = fitted,
    objective = drop(alpha %*% kernel %*% alpha) / 2 + C * sum(abs(y - fitted))
  )
}

jsonlite::write_json(
  list(
    data = list(y = y, z1 = z[, 1], z2 = z[, 2]),
    cases = list(case(1, 1, 0.1), case(1, 20, 0.25), case(1, 0.2, 0.02), case(2, 3, 0.3))
  ),
  "kqr.json", digits = I(12), pretty = TRUE, auto_unbox = TRUE
)
