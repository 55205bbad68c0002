# Standardised effects by flexsurv::standsurv, contrasts by emmeans and Rubin's rules by mice, on
# the gbsg study. Each comes with the coefficients and covariance that it was worked out from.
library(flexsurv)
library(emmeans)
library(mice)

study <- transform(survival::gbsg, grade = factor(grade), meno = factor(meno))

fit <- flexsurvreg(Surv(rfstime, status) ~ hormon + nodes + age, data = study, dist = "llogis")
standardised <- function(quantity, contrast, ...) {
  table <- standsurv(
    fit, at = list(list(hormon = 0), list(hormon = 1)), type = quantity, contrast = contrast,
    se = TRUE, ci = TRUE, trans.contrast = if (contrast == "ratio") "log" else "none", ...
  )
  as.list(table[grep("^(at|contrast)", names(table))])
}
times <- c(365, 1825)
standsurv <- list(
  coef = unname(coef(fit)), vcov = unname(vcov(fit)), times = times,
  survival = standardised("survival", "difference", t = times),
  survival_ratio = standardised("survival", "ratio", t = times),
  rmst = standardised("rmst", "difference", t = times),
  quantile = standardised("quantile", "difference", quantiles = c(0.25, 0.5), interval = c(1, 1e4))
)

fit <- survreg(Surv(rfstime, status) ~ grade * meno + age + grade:age, study, dist = "lognormal")
grid <- emmeans(fit, ~ grade | meno, df = Inf)
pairs <- summary(contrast(grid, "revpairwise"), infer = TRUE)
overall <- emmeans(fit, ~grade, weights = "proportional", df = Inf)
overall <- summary(contrast(overall, "trt.vs.ctrl", adjust = "none"), infer = TRUE)
columns <- c("estimate", "asymp.LCL", "asymp.UCL", "p.value")
emmeans <- list(
  names = names(coef(fit)), coef = unname(coef(fit)), vcov = unname(vcov(fit)[1:9, 1:9]),
  pairs = unname(as.matrix(pairs[columns])), overall = unname(as.matrix(overall[columns])),
  interaction = summary(contrast(grid, interaction = "revpairwise", by = NULL))$p.value
)

set.seed(1)
small <- study[seq(1, 686, by = 6), c("rfstime", "status", "hormon", "nodes", "age")]
small$nodes[runif(nrow(small)) < 0.4] <- NA
imputed <- mice(small, m = 5, printFlag = FALSE)
fits <- with(imputed, lm(log(rfstime) ~ hormon + nodes + age))
pooled <- pool(fits)
table <- summary(pooled, conf.int = TRUE)
mice <- list(
  rows = nrow(small),
  coef = lapply(fits$analyses, function(one) unname(coef(one))),
  vcov = lapply(fits$analyses, function(one) unname(vcov(one))),
  estimate = table$estimate, se = table$std.error, df = table$df, pvalue = table$p.value,
  lower = table[["2.5 %"]], upper = table[["97.5 %"]], fmi = pooled$pooled$fmi
)
answers <- list(standsurv = standsurv, emmeans = emmeans, mice = mice)
jsonlite::write_json(answers, "effects.json", digits = NA, auto_unbox = TRUE)
