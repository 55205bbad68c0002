# Cox, log-rank and Kaplan-Meier results of four randomized trials, and the columns that they use.
library(survival)

recurrence <- transform(subset(colon, etype == 1 & rx != "Lev"), treated = as.integer(rx != "Obs"))
trials <- list(
  udca = with(subset(udca1, futime > 0), data.frame(time = as.numeric(futime), status, treated = trt)),
  colon = recurrence[c("time", "status", "treated", "node4")],
  cgd = with(subset(cgd, enum == 1), data.frame(time = tstop, status, treated = as.integer(treat != "placebo"))),
  myeloid = with(myeloid, data.frame(time = futime, status = death, treated = as.integer(trt == "B")))
)

summarize_trial <- function(data, formula = Surv(time, status) ~ treated) {
  cox <- summary(coxph(formula, data))$coefficients["treated", ]
  loglogistic <- survreg(formula, data, dist = "loglogistic")
  list(
    cox_z = cox[["z"]],
    logrank_chisq = survdiff(Surv(time, status) ~ treated, data)$chisq,
    peto_chisq = survdiff(Surv(time, status) ~ treated, data, rho = 1)$chisq,
    weibull_coef = coef(survreg(formula, data))[["treated"]],
    loglogistic_coef = coef(loglogistic)[["treated"]],
    loglogistic_se = sqrt(vcov(loglogistic)["treated", "treated"])
  )
}
output <- lapply(trials, summarize_trial)
output$colon_node4 <- summarize_trial(trials$colon, Surv(time, status) ~ treated + node4)

horizons <- c(udca = 1461, colon = 1826, cgd = 300, myeloid = 1461)
for (name in names(trials)) {
  curves <- survfit(Surv(time, status) ~ treated, trials[[name]])
  table <- summary(curves, rmean = horizons[[name]])$table
  output[[name]]$horizon <- horizons[[name]]
  output[[name]]$rmst_difference <- unname(diff(table[, "rmean"]))
  output[[name]]$rmst_se <- sqrt(sum(table[, "se(rmean)"]^2))
  write.csv(trials[[name]], paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
}
jsonlite::write_json(output, "trials.json", digits = I(7), auto_unbox = TRUE, pretty = TRUE)
