# Fits of every kind of outcome by survreg, flexsurv, survfit and cmprsk. The simulated studies
# follow the model that each is fitted with, and are stored with the answers.
library(survival)
library(flexsurv)
library(cmprsk)
set.seed(1)

subjects <- function(n, error) {
  d <- data.frame(g = rbinom(n, 1, 0.5), x = round(rnorm(n), 2))
  d$time <- exp(1 + 0.5 * d$g - 0.3 * d$x + error)
  d
}
followed <- function(d, end) transform(d, stop = pmin(time, end), status = as.integer(time <= end))
answer <- function(d, columns, fit, names = c("g", "x"), sign = 1) {
  list(
    data = as.list(d[c("g", "x", columns)]),
    coef = sign * unname(coef(fit)[names]), se = unname(sqrt(diag(vcov(fit)))[names])
  )
}
n <- 400
answers <- list()

d <- subjects(n, 0.6 * rnorm(n))
phase <- runif(n, 0, 1.5)
d$upper <- ceiling((d$time - phase) / 1.5) * 1.5 + phase
d$lower <- ifelse(d$upper > 1.5, pmin(d$upper - 1.5, 6 + phase), NA)
d$upper[d$upper > 6.001 + phase] <- NA
fit <- survreg(Surv(lower, upper, type = "interval2") ~ g + x, d, dist = "lognormal")
answers$interval <- answer(d, c("lower", "upper"), fit)

d <- subjects(n, 0.35 * rlogis(n))
visit <- runif(n, 1, 7)
d <- transform(d, lower = ifelse(time > visit, visit, NA), upper = ifelse(time > visit, NA, visit))
fit <- survreg(Surv(lower, upper, type = "interval2") ~ g + x, d, dist = "loglogistic")
answers$`one visit` <- answer(d, c("lower", "upper"), fit)

d <- transform(subjects(n, 0.5 * log(rexp(n))), stop = pmax(time, 2), status = as.integer(time > 2))
answers$left <- answer(d, c("stop", "status"), survreg(Surv(stop, status, type = "left") ~ g + x, d))

d <- subset(transform(subjects(n, 0.5 * log(rexp(n))), start = runif(n, 0, 2.5)), time > start)
d <- followed(d, d$start + 5)
fit <- flexsurvreg(Surv(start, stop, status) ~ g + x, data = d, dist = "weibull")
answers$delayed <- answer(d, c("start", "stop", "status"), fit)

# Only with exponential times is flexsurv's model of changing covariates one of exposure.
d <- transform(subjects(n, 0), id = 1:n, g = 0, start = 0, switch = rexp(n, 1 / 2))
d$time <- exp(1 - 0.3 * d$x) * rexp(n)
later <- transform(subset(d, time > switch), g = 1, start = switch)
later <- followed(transform(later, time = start + (time - start) * exp(0.5)), later$start + 8)
d <- rbind(followed(d, d$switch), later)
fit <- flexsurvreg(Surv(start, stop, status) ~ g + x, data = d, dist = "exp")
answers$changing <- answer(d, c("id", "start", "stop", "status"), fit, sign = -1)

dcured <- function(x, meanlog, sdlog, share, log = FALSE) {
  density <- log1p(-share) + dlnorm(x, meanlog, sdlog, log = TRUE)
  if (log) density else exp(density)
}
pcured <- function(q, meanlog, sdlog, share, lower.tail = TRUE, log.p = FALSE) {
  p <- ifelse(q == Inf, 1, (1 - share) * plnorm(q, meanlog, sdlog))
  if (!lower.tail) p <- 1 - p
  if (log.p) log(p) else p
}
cured <- list(
  name = "cured", pars = c("meanlog", "sdlog", "share"), location = "meanlog",
  transforms = c(identity, log, qlogis), inv.transforms = c(identity, exp, plogis),
  inits = function(t) c(1, 1, 0.5)
)
d <- subjects(n, 0.6 * rnorm(n))
d$time[runif(n) < 0.3 + 0.3 * d$g] <- Inf
d <- followed(d, runif(n, 10, 30))
fit <- flexsurvreg(Surv(stop, status) ~ g + x + share(g), data = d, dist = cured)
answers$cure <- answer(d, c("stop", "status"), fit, c("g", "x", "share(g)"))

# Turnbull's curve, at whole years since the times are rounded to them.
d <- read.csv("../../smaftsvm/datasets/nephropathy.csv")
curve <- survfit(Surv(ifelse(left > 0, left, NA), right, type = "interval2") ~ 1, d)
times <- c(8, 12, 16, 20, 25, 30)
answers$turnbull <- list(times = times, survival = summary(curve, times + 0.01)$surv)

d <- transform(mgus2, time = ifelse(pstat == 1, ptime, futime), cause = ifelse(pstat == 1, 1, 2 * death))
times <- c(12, 60, 120, 240)
at <- timepoints(cuminc(d$time, d$cause, d$sex), times)
answers$incidence <- list(times = times, incidence = unname(at$est), se = unname(sqrt(at$var)))

jsonlite::write_json(answers, "outcomes.json", digits = I(7), na = "null")
