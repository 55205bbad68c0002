"""Confidence intervals of any estimand, from its value under each draw."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, erfcx, expit, ndtr, ndtri, stdtrit

from smaftsvm.distributions.step import StepDistribution
from smaftsvm.errors import InputError
from smaftsvm.prediction.estimands import BoundedEstimand, Cured, Estimand, Quantile
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.support.arrays import Array

# Stands in for infinity, so that draws at both infinities can be averaged.
_HUGE = 1e200


class Interval(NamedTuple):
    """An estimate with its confidence limits, which are NaN for a fit without draws."""

    estimate: Array
    lower: Array
    upper: Array


def compute_critical_value(alpha: float, df: float = np.inf) -> float:
    """Return the two-sided normal or Student's t critical value at level `alpha`."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, such as 0.05; got {alpha!r}.")
    return float(-ndtri(alpha / 2) if df == np.inf else -stdtrit(df, alpha / 2))


def _compute_tail_mean(z: float) -> float:
    """Return the mean of a standard normal variable above `z`."""
    return float(np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2)))


@lru_cache
def _compute_tail_weights(count: int, critical: float) -> tuple[Array, float]:
    """Return the weights of the most extreme draws, and a factor if `count` is too small."""
    max_tail_mean = _compute_tail_mean(-ndtri(1 / count))
    if critical >= max_tail_mean:
        return np.ones(1), critical / max_tail_mean
    size = count * ndtr(-brentq(lambda z: _compute_tail_mean(z) - critical, -30, 10))
    return np.minimum(size - np.arange(np.ceil(size)), 1) / size, 1.0


def stack_draws(sample: Iterable[Array], count: int, size: int) -> Array:
    """Return a row for each of `count` draws, which come singly or in batches."""
    draws, filled = np.empty(count * size), 0
    for values in sample:
        draws[filled : filled + values.size] = values.ravel()
        filled += values.size
    assert filled == len(draws)
    return draws.reshape(count, size)


def compute_tail_interval(
    estimate: Array, sample: Iterable[Array], count: int, critical: float
) -> Interval:
    """Return the means of the lowest and of the highest of `count` draws.

    The number averaged is such that normal draws give `critical` standard deviations. If every draw
    is monotone in time, so are the bounds, and a tail mean has less Monte Carlo error than a
    percentile.
    """
    draws = stack_draws(sample, count, estimate.size)
    draws.sort(axis=0)
    weights, extrapolation = _compute_tail_weights(count, critical)
    centre, limits = estimate.clip(-_HUGE, _HUGE), []
    for ordered in (draws, draws[::-1]):
        limit = (weights @ ordered[: len(weights)].clip(-_HUGE, _HUGE)).reshape(estimate.shape)
        if extrapolation > 1:
            limit = np.where(
                np.isfinite(estimate), centre + extrapolation * (limit - centre), limit
            )
        limits.append(np.where(np.abs(limit) > 1e-20 * _HUGE, np.copysign(np.inf, limit), limit))
    return Interval(estimate, np.minimum(limits[0], estimate), np.maximum(limits[1], estimate))


def compute_normal_interval(
    estimate: Array, sample: Iterable[Array], count: int, critical: float
) -> Interval:
    """Return the estimate minus and plus `critical` standard deviations of `count` draws."""
    draws = stack_draws(sample, count, estimate.size)
    with np.errstate(invalid="ignore"):
        margin = critical * (draws - draws[0]).std(axis=0, ddof=1).reshape(estimate.shape)
        return Interval(estimate, estimate - margin, estimate + margin)


def bound_unobserved_fraction(alpha: float, nobs: int) -> float:
    """Return the upper confidence bound on the probability of an unobserved outcome.

    This is the rule of three. Draws of a step distribution never produce such an outcome, so
    without it their interval has zero width beyond the steps.
    """
    return float(-np.log(alpha) / nobs)


def linked_interval(
    estimand: Estimand, model: Predictor, profiles: Profiles, alpha: float
) -> Interval:
    """Return the estimate and its confidence limits on the estimand's link scale."""
    draws = model.draws
    rule = (
        compute_tail_interval
        if draws is None or draws.limit_rule == "tails"
        else compute_normal_interval
    )
    critical = compute_critical_value(alpha, np.inf if draws is None else draws.df)
    return _apply_rule(rule, critical, estimand, model, profiles)


def one_standard_error(
    estimand: Estimand, model: Predictor, profiles: Profiles, alpha: float
) -> Interval:
    """Return the linked estimate minus and plus its standard error, whatever `alpha` is."""
    return _apply_rule(compute_normal_interval, 1.0, estimand, model, profiles)


def _apply_rule(
    rule: Callable[..., Interval],
    critical: float,
    estimand: Estimand,
    model: Predictor,
    profiles: Profiles,
) -> Interval:
    estimate, draws = estimand.linked(model.estimated(profiles)), model.draws
    if draws is None:
        return Interval(estimate, *np.full((2, *estimate.shape), np.nan))
    drawn = model.drawn(profiles, model.batch(len(estimate) * profiles.counts.sum()))
    return rule(estimate, map(estimand.linked, drawn), len(draws.coef), critical)


def _compute_cure_interval(estimate: Array, lower: Array, upper: Array) -> Interval:
    """Return a cure fraction's interval from that of its log odds.

    Under short follow-up the log likelihood is nearly quadratic in the odds, and stays flat down to
    a cure fraction of 0. An interval that is symmetric in the log odds cannot reach 0, so the lower
    bound is computed on the odds.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        lower = estimate + np.log1p((lower - estimate).clip(-1))
    return Interval(expit(estimate), expit(lower), expit(upper))


def _widen_at_first_event(
    bounds: Interval, estimand: Quantile, model: Predictor, alpha: float
) -> Interval:
    """Return a Kaplan-Meier quantile's linked interval, widened by exact tests at the first event.

    No draw of the curve falls before that event. The number of subjects who fail before the
    q-quantile is binomial, so the lower bound is the origin unless a count of zero is improbable,
    and the upper bound is past the first event unless the count at that event is improbable.
    """
    curve, counts, q = model.fit.distribution, model.fit.extras["at_risk_counts"], estimand.points
    assert isinstance(curve, StepDistribution)
    times = curve.values + model.fit.coef[0]
    start = np.array(-np.inf) if estimand.start is None else estimand.start
    index = times.searchsorted(start + 1e-12, "right").clip(max=len(counts) - 1)
    at_risk = counts[index]
    event_count = at_risk * (1 - curve.survival[index] / np.append(1.0, curve.survival)[index])
    lower = np.where((1 - q) ** at_risk > alpha / 2, start, bounds.lower)
    is_past_first = betainc(event_count, at_risk - event_count + 1, q) > alpha / 2
    second = np.where(is_past_first, times[np.minimum(index + 1, len(times) - 1)], -np.inf)
    return Interval(bounds.estimate, lower, np.maximum(bounds.upper, second))


def interval(estimand: Estimand, model: Predictor, profiles: Profiles, alpha: float) -> Interval:
    """Return the estimate and its confidence interval on the reported scale."""
    if isinstance(estimand, Cured):
        return _compute_cure_interval(*linked_interval(estimand, model, profiles, alpha))
    draws = model.draws
    if isinstance(estimand, Quantile) and draws and "at_risk_counts" in model.fit.extras:
        bounds = linked_interval(estimand, model, profiles, alpha)
        bounds = _widen_at_first_event(bounds, estimand, model, alpha)
        return Interval(*map(estimand.reported, bounds))
    if (
        not isinstance(estimand, BoundedEstimand)
        or (upper_bound := estimand.upper_bound) is None
        or draws is None
    ):
        return Interval(*map(estimand.reported, linked_interval(estimand, model, profiles, alpha)))
    if draws.limit_rule == "tails":
        value, lower, upper = map(
            estimand.reported, linked_interval(estimand, model, profiles, alpha)
        )
    else:
        linked = estimand.linked(model.estimated(profiles))
        drawn = model.drawn(profiles, model.batch(len(linked) * profiles.counts.sum()))
        sample = (estimand.log_odds(estimand.linked(distribution)) for distribution in drawn)
        critical = compute_critical_value(alpha, draws.df)
        odds = compute_normal_interval(estimand.log_odds(linked), sample, len(draws.coef), critical)
        value = estimand.reported(linked)
        lower, upper = upper_bound * expit(odds.lower), upper_bound * expit(odds.upper)
    sensitivity = estimand.get_unobserved_range(value)
    unobserved = sensitivity * bound_unobserved_fraction(alpha, model.nobs) * model.stepped
    lower = np.where(sensitivity == 0, value, np.minimum(lower, value - unobserved).clip(0))
    return Interval(value, lower, np.minimum(np.maximum(upper, value + unobserved), upper_bound))
