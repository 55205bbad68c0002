# CR2 standard errors, Satterthwaite's and Hotelling's degrees of freedom by clubSandwich.
suppressMessages(library(clubSandwich))

set.seed(1)
sizes <- c(40, 25, 20, 15, 12, 12, 10, 10, 8, 8, 6, 6)
site <- rep(seq_along(sizes), sizes)
n <- length(site)
data <- data.frame(
  site = site, treated = as.numeric(site %% 3 == 0), x = round(rexp(n), 3),
  g = sample(c("a", "b", "c", "d"), n, replace = TRUE), w = round(rlnorm(n), 3)
)
noise <- 0.5 * rnorm(n)
# With no shifts between clusters the working model is clubSandwich's default.
data$y <- round(1 + 0.3 * data$x + noise - 0.5 * ave(noise, site), 3)
data$shifted <- round(1 + 0.3 * data$x + noise + 0.5 * rnorm(length(sizes))[site], 3)

answers <- function(fit, cluster, ...) {
  v <- vcovCR(fit, cluster = cluster, type = "CR2", ...)
  single <- coef_test(fit, v, test = "Satterthwaite")
  test <- function(constraints) {
    one <- Wald_test(fit, constraints, v, test = "HTZ")
    list(statistic = one$Fstat, df = one$df_denom, pvalue = one$p_val)
  }
  list(
    se = single$SE, df = single$df_Satt, factor = test(constrain_zero(2:4)),
    contrast = test(constrain_equal(2:3)), mixed = test(constrain_zero(c(2, 5, 6)))
  )
}

plain <- lm(y ~ g + treated + x, data)
shifted <- lm(shifted ~ g + treated + x, data)
weighted <- lm(y ~ g + treated + x, data, weights = w)
exchangeable <- lapply(sizes, function(size) diag(size) + 1)
jsonlite::write_json(
  list(
    data = as.list(data), clusters = answers(plain, site),
    shifted = answers(shifted, site, target = exchangeable),
    weights = answers(weighted, seq_len(n), inverse_var = FALSE),
    both = answers(weighted, site, inverse_var = FALSE)
  ),
  "clusters.json", digits = I(8), auto_unbox = TRUE
)
