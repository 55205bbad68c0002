"""A Bayesian allowance in confidence bands for smoothing bias at one local feature.

No single bandwidth suits a curve with a kink, a peak or a steep boundary, and the data seldom
identify the feature. It is modelled as one Gaussian bump with unknown centre, width and height,
whose posterior is computed from the residuals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import invert_matrix
from smaftsvm.terms.bins import BinnedFit
from smaftsvm.terms.features import FeatureMap
from smaftsvm.terms.kernels import compute_kernel_matrix

# Fractions of the input range per effective degree of freedom. The fit captures wider bumps.
RELATIVE_WIDTHS = np.array([0.42, 0.24, 0.14])
MIN_CURVE_EDF = 2.5  # Lower bound on the edf that sets the widths.
# The range of a uniform input in standard deviations; caps long-tailed ranges.
UNIFORM_RANGE = 12**0.5
MAX_CENTRES = 64  # For each width.
# The prior standard deviation of a height, in standard errors. A much taller bump would have
# reduced the selected bandwidth, and a much lower one has a negligible effect on coverage.
HEIGHT_PRIOR_SD = 4.0
BOUNDARY_PROBABILITY = 0.4  # Prior probability that the feature is at a boundary of the input.
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def _evaluate_bumps(features: FeatureMap, centres: Array, sigma2: Array, values: Array) -> Array:
    return compute_kernel_matrix("gaussian", centres, features.inputs.apply(values), sigma2, 0).T


class SmoothingError(NamedTuple):
    """A non-normal smoothing error: stratified draws, by row, and its mean square."""

    draws: Array
    square: Array


@dataclass(frozen=True)
class Bumps:
    """The posterior distribution over candidate bumps.

    Attributes
    ----------
    centres, sigma2 : ndarray of shape (bumps, 1)
        In the kernel's coordinates.
    probability, mean, variance : ndarray
        Each bump's posterior probability, and the conditional moments of its height.
    smoothed : FeatureMap
        The smoother applied to each bump of unit height.
    """

    centres: Array
    sigma2: Array
    probability: Array
    mean: Array
    variance: Array
    smoothed: FeatureMap

    def _evaluate(self, values: Array) -> Array:
        return _evaluate_bumps(self.smoothed, self.centres, self.sigma2, values)

    @property
    def _second_moments(self) -> Array:
        return self.probability * (self.mean**2 + self.variance)

    def compute_moment_root(self, values: Array) -> Array:
        """Return R such that ``R @ R.T`` is the feature's second moment at these inputs."""
        return self._evaluate(values) * np.sqrt(self._second_moments)

    def missed(self, values: Array, count: int, origin: Array | None = None) -> SmoothingError:
        """Return the smoothing error at `values`, or that of their contrasts with `origin`."""
        bump_values = (self._evaluate(values) - self.smoothed.transform(values)).T
        if origin is not None:
            bump_values -= (self._evaluate(origin) - self.smoothed.transform(origin)).T
        steps = np.arange(count) + 0.5
        selected = self.probability.cumsum()[:-1].searchsorted(steps / count)
        heights = self.mean[selected] + np.sqrt(self.variance[selected]) * ndtri(
            steps * GOLDEN_RATIO_CONJUGATE % 1
        )
        return SmoothingError(
            bump_values[selected] * heights[:, None], self._second_moments @ bump_values**2
        )


def _build_bump_grid(low: float, high: float, widths: Array) -> tuple[Array, Array, Array]:
    """Return the centre, σ² and prior probability of bumps spaced half a width apart."""
    parts = []
    for width in widths:
        count = min(int(2 * (high - low) / width + 1.5), MAX_CENTRES)
        probability = np.full(count, (1 - BOUNDARY_PROBABILITY) / count)
        probability[[0, -1]] += BOUNDARY_PROBABILITY / 2
        centres = low + np.arange(count) * ((high - low) / max(count - 1, 1))
        parts.append([centres, np.full(count, width**2), probability])
    centres, sigma2, probability = np.hstack(parts)
    return centres[:, None], sigma2[:, None], probability


def find_bumps(
    features: FeatureMap,
    columns: Array,
    points: Array,
    linear_inputs: list[int],
    fit: BinnedFit,
    min_sigma2: float,
) -> Bumps:
    """Return the posterior, given a smooth's `features` and their `columns` at the bins' `points`.

    `linear_inputs` is empty unless the input is also a linear term of the model.
    """
    low, high = features.inputs.apply(np.array([features.low, features.high]))[:, 0]
    widths = RELATIVE_WIDTHS * min(high - low, UNIFORM_RANGE) / max(fit.edf - 1, MIN_CURVE_EDF)
    centres, sigma2, prior = _build_bump_grid(low, high, np.maximum(widths, min_sigma2**0.5))
    bump_values, unpenalized_count = (
        _evaluate_bumps(features, centres, sigma2, points),
        1 + len(linear_inputs),
    )
    basis = np.vstack(
        [np.ones(len(points)), features.rescale_inputs(points)[linear_inputs], columns.T]
    )
    weighted, penalty = basis * fit.weights, (np.arange(len(basis)) >= unpenalized_count) / fit.C
    cross = weighted @ bump_values
    smoothed_coef = invert_matrix(weighted @ basis.T + np.diag(penalty)) @ cross
    information = (fit.weights @ bump_values**2 - (cross * smoothed_coef).sum(axis=0)).clip(0)
    # In a gap in the data, the prior height is limited to one row's error standard deviation.
    precision = information / HEIGHT_PRIOR_SD**2 + fit.row_information
    variance, linear_term = 1 / (information + precision), fit.residual_score @ bump_values
    log_bayes_factor = (
        linear_term**2 * variance / fit.dispersion + np.log(precision * variance)
    ) / 2
    probability = prior * np.exp(log_bayes_factor - log_bayes_factor.max())
    smoothed = features.rotate(smoothed_coef[unpenalized_count:])
    trend = smoothed.trend.copy()
    trend[:, :unpenalized_count] -= smoothed_coef[:unpenalized_count].T
    return Bumps(
        centres,
        sigma2,
        probability / probability.sum(),
        linear_term * variance,
        fit.dispersion * variance,
        replace(smoothed, trend=trend),
    )
