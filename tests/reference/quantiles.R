# Censored quantile regression by quantreg::crq, and Gehan's estimate by an exact linear programme.
suppressMessages({
  library(quantreg)
  library(survival)
})

set.seed(1)
studies <- list(
  gbsg = list(Surv(log(rfstime), status) ~ hormon + nodes + age, gbsg),
  lung = list(Surv(log(time), status == 2) ~ sex + age, lung),
  veteran = list(Surv(log(time), status) ~ trt + karno + age, veteran)
)

quantiles <- function(study, method) {
  fit <- do.call(crq, list(study[[1]], data = study[[2]], method = method))
  lapply(summary(fit, taus = c(0.1, 0.25, 0.4), R = 200), function(one) {
    list(quantile = one$tau, params = one$coefficients[, 1], bse = one$coefficients[, 4])
  })
}

# Each event is paired with every row. The loss of a pair is the positive part of the difference of
# their residuals: half its size, plus a linear term that one far-off row supplies.
gehan <- function(study) {
  frame <- model.frame(study[[1]], study[[2]])
  y <- frame[[1]]
  x <- model.matrix(study[[1]], frame)[, -1]
  pairs <- expand.grid(low = which(y[, 2] == 1), high = seq_len(nrow(x)))
  dx <- x[pairs$high, ] - x[pairs$low, ]
  dy <- y[pairs$high, 1] - y[pairs$low, 1]
  fit <- suppressWarnings(rq.fit.br(rbind(dx, colSums(dx)), c(dy, 1e9)))
  list(params = fit$coefficients, loss = sum(pmax(dy - dx %*% fit$coefficients, 0)))
}

jsonlite::write_json(
  lapply(studies, function(study) {
    list(
      Portnoy = quantiles(study, "Portnoy"), PengHuang = quantiles(study, "PengHuang"),
      gehan = gehan(study)
    )
  }),
  "quantiles.json", digits = I(12), auto_unbox = TRUE
)
