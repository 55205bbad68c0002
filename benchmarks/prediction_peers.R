# Fits a Cox model to each training set of a study. Called by prediction_peers.py:
#   Rscript prediction_peers.R coxph|gam RIGHT_HAND_SIDE STUDY.csv RISKS.csv
# STUDY has `time`, `status`, `fold` and covariates. RISKS gets every row's log hazard ratio, in a
# column for each fold left out.

library(survival)

fitters <- list(
  coxph = function(rhs, train) coxph(as.formula(paste("Surv(time, status) ~", rhs)), train),
  gam = function(rhs, train) {
    mgcv::gam(as.formula(paste("time ~", rhs)), mgcv::cox.ph(), train, weights = status)
  }
)

args <- commandArgs(trailingOnly = TRUE)
study <- read.csv(args[3])
factors <- startsWith(names(study), "fac_")
study[factors] <- lapply(study[factors], factor)
numbers <- startsWith(names(study), "num_")
study[numbers] <- lapply(study[numbers], function(x) drop(scale(x)))  # Else cox.ph can overflow.
risks <- sapply(sort(unique(study$fold)), function(fold) {
  predict(fitters[[args[1]]](args[2], study[study$fold != fold, ]), study)
})
write.csv(risks, args[4], row.names = FALSE)
