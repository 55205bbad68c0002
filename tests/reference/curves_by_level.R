# A curve for each level by mgcv::gam, on uncensored data whose levels differ in their range of z.
suppressMessages(library(mgcv))

set.seed(1)
n <- 600
g <- factor(sample(c("a", "b"), n, replace = TRUE))
z <- round(ifelse(g == "a", rbeta(n, 1, 1.8), rbeta(n, 1.8, 1)), 3)
y <- round(1 + 0.3 * (g == "b") + ifelse(g == "a", 2 * z, 2 * z^2) + 0.15 * rnorm(n), 3)

fit <- gam(y ~ g + s(z, by = g), method = "REML")
at <- seq(0.1, 0.9, 0.1)
curve <- function(level) {
  terms <- predict(fit, data.frame(g = level, z = at), type = "terms")
  unname(terms[, paste0("s(z):g", level)])
}

jsonlite::write_json(
  list(
    data = list(y = y, g = g, z = z), at = at, coef = unname(coef(fit)[1:2]),
    se = unname(sqrt(diag(vcov(fit)))[1:2]), curves = list(a = curve("a"), b = curve("b"))
  ),
  "curves_by_level.json", digits = I(8), pretty = TRUE, auto_unbox = TRUE
)
