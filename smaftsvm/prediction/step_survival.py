"""Survival under an error distribution that is a step function."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from smaftsvm.data.outcome import to_time
from smaftsvm.distributions.step import StepDistribution, StepDistributionDraw
from smaftsvm.errors import InputError
from smaftsvm.prediction.survival import ScaledSurvival
from smaftsvm.support.arrays import Array, Indices

# Spacing, in log scale, of the nodes at which partial means are summed exactly.
_NODE_SPACING = 1 / 16
_MAX_GRID_SIZE = 2_000
# Keeps rounding error from moving a residual below its own step.
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class StepSurvival(ScaledSurvival):
    """Survival distributions of a Kaplan-Meier curve, or of one of its draws."""

    distribution: StepDistribution | StepDistributionDraw
    _sums: dict[int, Array] = field(default_factory=dict)

    def _compute_survival(self, response: Array) -> Array:
        return self.distribution.survival_at(self.residual(response))

    def log_survival(self, end: Array) -> Array:  # noqa: D102
        return np.log(self._compute_survival(end) + 1e-300)

    def cumulative_hazard(self, end: Array) -> Array:
        """Return the sum of discrete hazards, which unlike -log S is finite at the last step."""
        survival = self.distribution.survival
        hazard = 1 - survival / (np.append(1.0, survival[:-1]) + 1e-300)
        steps = np.searchsorted(
            self.distribution.values, self.residual(end) + _TIE_TOLERANCE, side="right"
        )
        return np.append(0.0, np.cumsum(hazard))[steps]

    def log_odds(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        if start is None:
            return self.distribution.log_odds_at(self.residual(end))
        conditional = self._compute_survival(end) / (self._compute_survival(start) + 1e-300)
        return logit(np.where(end > start, np.minimum(conditional, 1), 1.0))

    def quantile(self, start: Array | None, q: Array) -> Array:  # noqa: D102
        if start is None:
            return self.response(self.distribution.quantile(q))
        return np.maximum(
            self.response(self.distribution.quantile(1 - (1 - q) * self._compute_survival(start))),
            start,
        )

    def log_hazard(self, end: Array) -> Array:  # noqa: D102
        raise InputError(
            "This fit's curve is a step function, so it has no hazard. That applies to a formula "
            "without covariates, which gives the Kaplan-Meier curve, and to files of format "
            "version 1. Fit a model with covariates, or use predict_survival with given=."
        )

    def build_time_grid(self) -> Array:  # noqa: D102
        values = self.distribution.values
        kept = np.linspace(0, len(values) - 1, min(len(values), _MAX_GRID_SIZE))
        return self.response(values[kept.round().astype(np.intp), None] + _TIE_TOLERANCE)

    def restricted_mean(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        end = np.minimum(end, 1e300)
        mean, _ = self._compute_capped_mean(end)
        if start is None:
            return mean
        before, survival = self._compute_capped_mean(start)
        window = to_time(end, self.logged) - to_time(start, self.logged)
        return np.clip(np.where(survival > 0, mean - before, 0.0) / (survival + 1e-300), 0, window)

    def _compute_capped_mean(self, end: Array) -> tuple[Array, Array]:
        """Return E[min(time, end)] and the probability of surviving past `end`."""
        steps = np.searchsorted(self.distribution.values, self.residual(end), side="right")
        last = np.maximum(steps - 1, 0)
        survival = np.where(steps > 0, self.distribution.survival[last], 1.0)
        conditional_mean = (
            self._interpolate_power_means(self.scale, last)
            if self.logged
            else self._compute_running_mean(0)[last]
        )
        # The cap only binds before the first step, where this term has no weight.
        earlier = to_time(np.minimum(self.response(conditional_mean), end), self.logged)
        return (1 - survival) * earlier + survival * to_time(end, self.logged), survival

    def _interpolate_power_means(self, scale: Array, last: Indices) -> Array:
        """Return log E[exp(scale ε) | ε ≤ values[last]] / scale.

        Summing over the curve for each distinct scale would take quadratic time. So the sums
        are computed on a fixed lattice of scales that includes 1, and interpolated by local cubics.
        """
        position = np.log(scale) / _NODE_SPACING
        if not position.any():
            return self._compute_running_mean(0)[last]
        below = np.floor(position)
        u = position - below
        nodes, node_index = np.unique(below.astype(np.intp), return_inverse=True)
        weights = {
            -1: -u * (u - 1) * (u - 2) / 6,
            0: (u + 1) * (u - 1) * (u - 2) / 2,
            1: -(u + 1) * u * (u - 2) / 2,
            2: (u + 1) * u * (u - 1) / 6,
        }
        means = np.empty(last.shape)
        for position_in_nodes, node in enumerate(nodes):
            rows = np.flatnonzero(node_index == position_in_nodes)
            steps = last[..., rows]
            means[..., rows] = sum(
                weight[rows] * self._compute_running_mean(int(node) + offset)[steps]
                for offset, weight in weights.items()
            )
        return means

    def _compute_running_mean(self, node: int) -> Array:
        """Return the mean of ε up to each step; for log times, its power mean at a node."""
        if node not in self._sums:
            values = self.distribution.values
            mass = np.maximum(-np.diff(self.distribution.survival, prepend=1.0), 1e-300)
            if self.logged:
                power = np.exp(node * _NODE_SPACING)
                total = np.logaddexp.accumulate(np.log(mass) + power * values)
                self._sums[node] = (total - np.log(np.cumsum(mass))) / power
            else:
                self._sums[node] = np.cumsum(mass * values) / np.cumsum(mass)
        return self._sums[node]
