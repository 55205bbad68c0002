"""Five parametric error distributions, fitted to binned residuals and averaged by likelihood.

They only determine the thresholds of Huber's loss, and never define the estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri

from smaftsvm.support.arrays import Array

# At standard values z: log density, minus its slope, minus its curvature, and log survival.
LogTerms = tuple[Array, Array, Array, Array]


def _evaluate_normal(z: Array) -> LogTerms:
    return -0.5 * z * z - 0.9189385332046727, z, np.ones_like(z), log_ndtr(-z)


def _evaluate_logistic(z: Array) -> LogTerms:
    survival = 1 / (1 + np.exp(z))
    log_survival, slope = np.log(survival), 1 - 2 * survival
    return z + 2 * log_survival, slope, (1 - slope * slope) / 2, log_survival


def _evaluate_minimum_gumbel(z: Array) -> LogTerms:
    z = np.minimum(z, 15)
    hazard = np.exp(z)
    return z - hazard, hazard - 1, hazard, -hazard


def _evaluate_maximum_gumbel(z: Array) -> LogTerms:
    power = np.exp(-np.maximum(z, -15))
    return -z - power, 1 - power, power, np.log(-np.expm1(-power))


def _evaluate_student_t2(z: Array) -> LogTerms:
    square = 2 + z * z
    log_survival = np.log(0.5 - 0.5 * z / np.sqrt(square))
    return -1.5 * np.log(square), 3 * z / square, 3 * (4 - square) / square**2, log_survival


@dataclass(frozen=True)
class ReferenceFamily:
    """A standard distribution, with the Huber thresholds that are close to efficient under it."""

    evaluate: Callable[[Array], LogTerms]
    quantile: Callable[[Array], Array]
    corners: tuple[float, float]


DISTRIBUTIONS = (
    ReferenceFamily(_evaluate_normal, ndtri, (-2.2, 2.2)),
    ReferenceFamily(_evaluate_logistic, lambda p: np.log(p / (1 - p)), (-1.7, 1.7)),
    ReferenceFamily(_evaluate_minimum_gumbel, lambda p: np.log(-np.log1p(-p)), (-0.4, 2.6)),
    ReferenceFamily(_evaluate_maximum_gumbel, lambda p: -np.log(-np.log(p)), (-2.6, 0.4)),
    ReferenceFamily(
        _evaluate_student_t2, lambda p: (2 * p - 1) / np.sqrt(2 * p * (1 - p)), (-0.8, 0.8)
    ),
)
_THRESHOLDS = np.array([distribution.corners for distribution in DISTRIBUTIONS])
# The last two distributions are rarer in survival data, and small samples can resemble them by
# accident.
_LOG_PRIOR = np.array([0.0, 0.0, 0.0, -1.0, -1.5])[:, None]
NEWTON_STEPS = 6


def average_huber_thresholds(
    points: Array, events: Array, censored: Array, levels: Array, quantiles: Array, min_scale: float
) -> Array:
    """Fit each family by maximum likelihood, and average the lower and upper Huber thresholds.

    Parameters
    ----------
    points, events, censored : ndarray
        The bin centres, and the weight of events and of censored rows in each.
    levels, quantiles : ndarray
        Two quantiles of the residuals, from which to start.
    min_scale : float
        The smallest scale that the points can resolve.
    """
    standard = np.array(
        [distribution.quantile(levels.clip(1e-12, 1 - 1e-12)) for distribution in DISTRIBUTIONS]
    )
    scale = max(quantiles[1] - quantiles[0], min_scale) / (np.diff(standard) + 1e-9)
    location, n_events = quantiles[0] - scale * standard[:, :1], events.sum()
    is_occupied = events + censored > 0
    points, events, censored = points[is_occupied], events[is_occupied], censored[is_occupied]
    terms, ones = np.empty((4, len(DISTRIBUTIONS), len(points))), np.ones((len(points), 1))
    for _ in range(NEWTON_STEPS):
        z = np.minimum(np.maximum((points - location) / scale, -300), 300)
        for index, distribution in enumerate(DISTRIBUTIONS):
            for stacked, term in zip(terms, distribution.evaluate(z[index]), strict=True):
                stacked[index] = term
        log_density, slope, curvature, log_survival = terms
        hazard = np.exp(log_density - log_survival)
        first = events * slope + censored * hazard
        second = events * curvature + censored * hazard * (hazard - slope)
        second_z = second * z
        value = (events * log_density + censored * log_survival) @ ones
        shift_gradient, stretch_gradient = first @ ones, (first * z) @ ones
        shift_curvature, cross, stretch_curvature = (
            second @ ones,
            second_z @ ones,
            (second_z * z) @ ones,
        )
        # Newton's step for z -> (1 + stretch) z - shift, in which most of the distributions are
        # concave.
        shift_curvature = np.maximum(shift_curvature, 0.05 * n_events)
        cross_ratio = cross / shift_curvature
        profile_gradient = n_events - stretch_gradient + cross_ratio * shift_gradient
        stretch = profile_gradient / np.maximum(
            stretch_curvature + n_events - cross_ratio * cross, 0.2 * n_events
        )
        stretch = np.minimum(np.maximum(stretch, -0.5), 1.0)
        shift = np.minimum(
            np.maximum(shift_gradient / shift_curvature + cross_ratio * stretch, -2.0), 2.0
        )
        improvement = np.abs(shift_gradient * shift + (n_events - stretch_gradient) * stretch) / 2
        likelihood = value + np.minimum(improvement, 0.005 * n_events) - n_events * np.log(scale)
        scale = np.maximum(scale / (1 + stretch), min_scale / 2)
        location = location + scale * shift
        is_competitive = likelihood + 3 * improvement > likelihood.max() - 8
        if not (improvement * is_competitive > 0.002 * n_events).any():
            break
    likelihood += _LOG_PRIOR
    weight = np.exp(likelihood - likelihood.max())
    return (weight * (location + scale * _THRESHOLDS)).sum(axis=0) / weight.sum()
