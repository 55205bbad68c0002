"""The candidate kernels and bandwidths of one smooth, with their low-rank features."""

from dataclasses import replace
from functools import cached_property
from math import ceil, log

import numpy as np
from scipy.linalg import lapack

from smaftsvm.data.covariates import SmoothInput
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, orient_columns
from smaftsvm.terms.bins import build_bins, compute_typical_gap, fit_input_scale
from smaftsvm.terms.features import (
    FeatureMap,
    InputScale,
    centre_features,
    learn_features,
    select_term_rows,
)
from smaftsvm.terms.inducing_points import make_inducing_points
from smaftsvm.terms.interface import BandwidthGrid, Candidate
from smaftsvm.terms.kernels import WITH_BANDWIDTH

BANDWIDTH_RATIO = 3.0  # Ratio of adjacent candidates for σ²; step 0 is the inputs' variance.
MIN_STEP = -9
GAPS_PER_BANDWIDTH = 1.5  # A narrower kernel could oscillate between adjacent values.
# Matérn 3/2 and 1/2 kernels. With a wide bandwidth C controls smoothness, so one step suffices.
ROUGH_KERNEL_STEPS = {"matern32": 1.5, "exponential": 2.5}
MAX_ROUGH_INDUCING_POINTS = 64
MAX_ROUGH_CELLS = 200_000_000  # Limit on rows times columns for a rough kernel.
MAX_AUXILIARY_POINTS = 96

# A feature map, its values at the bins, and their variances in decreasing order.
PrincipalBasis = tuple[FeatureMap, Array, Array]


class Candidates:
    """One smooth's inputs, and the feature map of each candidate.

    The arguments are those of `Term`.

    Attributes
    ----------
    values, weights : ndarray
        On the rows that the smooth applies to.
    is_univariate, is_tuned : bool
        Whether it has one input, and whether its bandwidth is to be chosen.
    standard_scale : InputScale
        Gives the inputs mean zero and variance one.
    scales : list of InputScale
        The kernel's coordinates without the input transform and, if there is one, with it.
    """

    def __init__(self, smooth: SmoothInput, weights: Array, linear_inputs: list[int]) -> None:
        self.smooth, self.linear_inputs, self.spec = smooth, linear_inputs, smooth.spec
        self.values, self.weights = (
            select_term_rows(smooth.values, smooth),
            select_term_rows(weights, smooth),
        )
        spec, self.is_univariate = smooth.spec, self.values.shape[1] == 1
        self.is_tuned = spec.kernel in WITH_BANDWIDTH and spec.sigma2 is None
        # A few inducing points per bandwidth approximate a univariate Gaussian kernel.
        self._is_low_rank = self.is_tuned and spec.kernel == "gaussian" and self.is_univariate
        self.bins = build_bins(self.values, self.weights, 96 if self._is_low_rank else spec.rank)
        self.bounds = self.values.min(axis=0), self.values.max(axis=0)
        self.standard_scale = untransformed = fit_input_scale(self.values, self.weights)
        self._variance = float(
            len(untransformed.scale) if spec.scale else untransformed.scale @ untransformed.scale
        )
        if not spec.scale:
            untransformed = InputScale(
                np.zeros_like(untransformed.shift), np.ones_like(untransformed.scale)
            )
        if spec.kernel == "cubic":
            untransformed = replace(untransformed, shift=self.bounds[0])
        self.scales = [untransformed]
        if self.bins.input_transform and self.is_tuned and spec.scale:
            self.scales.append(
                fit_input_scale(self.values, self.weights, *self.bins.input_transform)
            )
        self._points = [scale.apply(self.bins.points) for scale in self.scales]
        self.bandwidth_grids = tuple(
            map(self._build_grid, (False, True)[: self.is_tuned * len(self.scales)])
        )
        self._binned_features: dict[Candidate, tuple[FeatureMap, Array]] = {}

    def _build_grid(self, warped: bool) -> BandwidthGrid:
        if not self.is_univariate:
            # With several inputs, narrow kernels are expensive and seldom selected.
            return BandwidthGrid(warped, 0, MIN_STEP)
        gap = GAPS_PER_BANDWIDTH * compute_typical_gap(
            self._points[warped][:, 0], self.bins.weights
        )
        gap_step = ceil(self.get_step(gap**2 + 1e-100 * self._variance) - 1e-6)
        min_step = min(max(gap_step, MIN_STEP), 2)
        rough = tuple(
            Candidate(step, warped, kernel) for kernel, step in ROUGH_KERNEL_STEPS.items()
        )
        return BandwidthGrid(
            warped, max(min_step, -2), min_step, rough if self._is_low_rank else ()
        )

    def get_sigma2(self, candidate: Candidate) -> float:
        """Return a candidate's squared bandwidth, or NaN if the kernel has none."""
        if self.is_tuned:
            return self._variance * BANDWIDTH_RATIO**candidate.step
        return self.spec.sigma2 or np.nan

    def get_step(self, sigma2: float) -> float:
        """Return the step that has this squared bandwidth."""
        return log(sigma2 / self._variance, BANDWIDTH_RATIO)

    def _select_inducing_points(self, candidate: Candidate) -> Array:
        points, count = self._points[candidate.warped], self.spec.rank
        if candidate.kernel:
            count = min(
                count,
                MAX_ROUGH_INDUCING_POINTS,
                max(MAX_ROUGH_CELLS // len(self.smooth.values), 16),
            )
        elif self._is_low_rank:
            span = points[-1] - points[0]
            needed = int(12.5 + 4 * span[0] / self.get_sigma2(candidate) ** 0.5)
            if needed <= min(count, max(len(points), 40)):
                # Equally spaced inducing points preserve the prior variance in a gap in the data.
                return points[0] + np.arange(needed)[:, None] * (span / (needed - 1))
        return make_inducing_points(points, min(count, len(points)) if self._is_low_rank else count)

    def get_binned_features(self, candidate: Candidate) -> tuple[FeatureMap, Array]:
        """Return a candidate's centred penalized features, and their values at the bins."""
        cached = self._binned_features.get(candidate)
        if cached is None:
            features = learn_features(
                candidate.kernel or self.spec.kernel,
                self.get_sigma2(candidate),
                self.spec.degree,
                self.scales[candidate.warped],
                self._select_inducing_points(candidate),
                self.bounds,
            )
            cached = centre_features(
                features, self.bins.points, self.bins.weights, self.linear_inputs
            )
            self._binned_features[candidate] = cached
        return cached

    def rotate_to_principal(self, features: FeatureMap, columns: Array) -> PrincipalBasis:
        """Rotate `features` and their values at the bins to their principal components."""
        weights = self.bins.weights
        gram = compute_weighted_cross(columns, weights / weights.sum(), columns)
        variances, directions, _ = lapack.dsyevd(gram)
        directions = orient_columns(directions[:, ::-1], np.cos(np.arange(len(weights))) @ columns)
        return features.rotate(directions), columns @ directions, variances[::-1]

    @cached_property
    def reference_basis(self) -> PrincipalBasis:
        """The principal components at step 0, which approximate most smooth curves."""
        return self.rotate_to_principal(
            *self.get_binned_features(Candidate(0, len(self.scales) > 1))
        )

    @cached_property
    def _pooled_bounds(self) -> Array:
        if self.smooth.rows is None:
            return np.array(self.bounds)
        return np.array([self.smooth.values.min(axis=0), self.smooth.values.max(axis=0)])

    def build_auxiliary_features(self, candidate: Candidate, step: float) -> FeatureMap:
        """Return the candidate's kernel at inducing points that resolve the bandwidth of `step`.

        For one input they are equally spaced over the range of all levels, plus one at each end.
        """
        features = self.get_binned_features(candidate)[0]
        if self.is_univariate:
            low, high = features.inputs.apply(self._pooled_bounds)[:, 0]
            bandwidth = (self._variance * BANDWIDTH_RATIO**step) ** 0.5
            count = int(min(5.5 + 1.5 * (high - low) / bandwidth, MAX_AUXILIARY_POINTS))
            spacing = (high - low) / (count - 1)
            inducing_points = low + np.arange(-1, count + 1)[:, None] * spacing
            # A wide Matérn kernel resolves fine detail best. The auxiliary σ² differs from the
            # candidate's only so that `Term.capped` can distinguish their inducing points.
            sigma2 = (2 * spacing) ** 2 if features.kernel == "gaussian" else 0.99 * features.sigma2
        else:
            inducing_points, sigma2 = (
                self.reference_basis[0].inducing_points,
                self.reference_basis[0].sigma2,
            )
        mixing, trend = (
            np.eye(len(inducing_points)),
            np.zeros((len(inducing_points), features.trend.shape[1])),
        )
        return replace(
            features, sigma2=sigma2, inducing_points=inducing_points, mixing=mixing, trend=trend
        )
