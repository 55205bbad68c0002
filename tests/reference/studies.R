# survreg and rms::bj on six public studies. Coefficients carry the names that patsy gives them.
suppressMessages(library(rms))
library(survival)

# `linear` maps each term in Python to the same term in R. `curved` is the covariate that is a
# straight line in one model and a smooth in the other.
study <- function(data, time, event, linear, curved) {
  list(data = data, time = time, event = event, linear = linear, curved = curved)
}
studies <- list(
  gbsg = study(gbsg, "rfstime", "status",
    c(hormon = "hormon", "np.log(nodes)" = "log(nodes)", "np.log1p(pgr)" = "log1p(pgr)"), "age"),
  lung = study(lung, "time", "status == 2", c(sex = "sex", 'Q("ph.ecog")' = "ph.ecog"), "age"),
  veteran = study(transform(veteran, celltype = factor(as.character(celltype))), "time", "status",
    c(celltype = "celltype", trt = "trt"), "karno"),
  pbc = study(pbc, "time", "status == 2",
    c(edema = "edema", "np.log(bili)" = "log(bili)", "np.log(albumin)" = "log(albumin)",
      "np.log(protime)" = "log(protime)"), "age"),
  stanford2 = study(stanford2, "time", "status", c(t5 = "t5"), "age"),
  flchain = study(subset(flchain, futime > 0), "futime", "death",
    c(sex = "sex", "np.log(kappa)" = "log(kappa)", mgus = "mgus"), "age")
)

describe <- function(s) {
  outcome <- sprintf("Surv(%s, %s) ~ ", s$time, s$event)
  formula_text <- function(terms) paste0(outcome, paste(terms, collapse = " + "))
  straight <- as.formula(formula_text(c(s$linear, s$curved)))
  smooth <- as.formula(formula_text(c(s$linear, sprintf("pspline(%s)", s$curved))))

  labels <- c("Intercept", unlist(lapply(names(s$linear), function(term) {
    levels <- levels(s$data[[term]])
    if (is.null(levels)) term else sprintf("%s[T.%s]", term, levels[-1])
  })), s$curved)
  estimates <- function(fit, kept = seq_along(labels)) {
    labelled <- function(values) as.list(setNames(values[kept], labels[kept]))
    list(params = labelled(coef(fit)), bse = labelled(sqrt(diag(fit$var))))
  }
  parametric <- function(formula, ...) {
    sapply(c("lognormal", "loglogistic", "weibull"), simplify = FALSE, function(law) {
      fit <- survreg(formula, s$data, dist = law)
      c(estimates(fit, ...), scale = fit$scale, loglik = fit$loglik[2])
    })
  }

  # bj stops once its sum of squares changes by under 0.1%, which may be far from the fixed point.
  frame <- model.frame(straight, s$data)
  buckley_james <- function(...) {
    y <- model.response(frame)
    x <- model.matrix(straight, frame)[, -1]
    printed <- capture.output(fit <- bj(y ~ x, control = list(...)))
    if (fit$fail) return(list(outcome = "no convergence"))
    outcome <- if (any(grepl("cycle found", printed))) "cycle averaged" else "converged"
    c(outcome = outcome, iterations = fit$iter, estimates(fit))
  }

  list(
    time = s$time,
    formula = formula_text(c(names(s$linear), s$curved)),
    smooth_formula = formula_text(c(names(s$linear), sprintf("s(%s)", s$curved))),
    nobs = nrow(frame),
    n_events = sum(model.response(frame)[, "status"]),
    survreg = parametric(straight),
    survreg_pspline = parametric(smooth, kept = 2:(length(labels) - 1)),
    bj_default = buckley_james(),
    bj = buckley_james(eps = 1e-7, iter.max = 300, max.cycle = 100)
  )
}

jsonlite::write_json(
  lapply(studies, describe), "studies.json", digits = I(8), pretty = TRUE, auto_unbox = TRUE
)
