"""The check loss of one quantile; a censored row contributes its conditional expectation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, ndtri

from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.loss_based.fixed_point import IterationResult, find_fixed_point
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.optimize.backends import solve
from smaftsvm.optimize.problem import Problem
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.linalg import compute_square_root, compute_weighted_cross

# The kernel estimate of the density at the fit is noisy. It is averaged with the model's density,
# which counts as this many rows near the fit per column.
MODEL_ROWS = 20.0
# A fraction of the density, per censored row. It bounds each step but does not change the solution.
MIN_CURVATURE = 0.02


@dataclass(frozen=True)
class RowDistributions:
    """Each row's response is ``location + scale * ε``, with ε following `distribution`."""

    location: Array
    scale: Array
    distribution: TabulatedDistribution

    def take(self, rows: Indices) -> "RowDistributions":
        """Return the distributions of the given rows."""
        return RowDistributions(self.location[rows], self.scale[rows], self.distribution)

    def log_survival(self, values: Array) -> Array:
        """Return each row's log probability of exceeding its entry of `values`."""
        return log_expit(self.distribution.log_odds_at((values - self.location) / self.scale))

    def compute_failure_probability(self, start: Array, end: Array) -> Array:
        """Return each row's probability of failure by `end`, given survival to `start`."""
        return -np.expm1(np.minimum(self.log_survival(end) - self.log_survival(start), 0))

    def compute_mean_residual_life(self, start: Array) -> Array:
        """Return each row's mean residual life at `start`, restricted to the observed range."""
        knots = self.distribution.knots.clip(max=self.distribution.reach)
        survival = expit(self.distribution.log_odds)
        areas = np.append(np.diff(knots) * (survival[1:] + survival[:-1]) / 2, 0)[::-1].cumsum()
        error = (start - self.location) / self.scale
        area = np.interp(error, knots, areas[::-1]) + np.maximum(knots[0] - error, 0)
        # Where survival is near zero, the table is too coarse for the ratio.
        return self.scale * area / np.maximum(self.distribution.survival_at(error), 1e-4)


@dataclass(frozen=True)
class CheckLoss:
    """Twice the check loss, which for the median is absolute loss, at some fitted quantiles."""

    rows: Rows
    level: float
    distributions: RowDistributions
    fitted: Array

    @cached_property
    def _is_interpolated(self) -> Mask:
        rows = self.rows
        return rows.event & (np.abs(rows.response - self.fitted) < 1e-7 * rows.scale)

    @cached_property
    def score(self) -> Array:
        """Minus the slope of each row's loss in its fitted value."""
        response, below = self.rows.response, 1.0 * (self.rows.response < self.fitted)
        early = np.flatnonzero(~self.rows.event & (response < self.fitted))
        below[early] = self.distributions.take(early).compute_failure_probability(
            response[early], self.fitted[early]
        )
        return 2 * (self.level - below) * ~self._is_interpolated

    @cached_property
    def _window(self) -> float:
        """The half-width of a window of levels; the rule is Hall and Sheather's."""
        rows, z = self.rows, ndtri(self.level)
        count = rows.total / rows.weight_design_effect
        width = 1.5 * (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1) * count)) ** (
            1 / 3
        )
        return float(min(width, 0.9 * self.level, 0.9 * (1 - self.level)))

    @cached_property
    def _model_curvature(self) -> Array:
        """Twice each row's density at its quantile, under the pilot model."""
        half = 0.7 * self._window
        low, high = self.distributions.distribution.quantile(self.level + np.array([-half, half]))
        return (
            4 * half / np.maximum((high - low) * self.distributions.scale, 1e-9 * self.rows.scale)
        )

    @cached_property
    def _kernel_weights(self) -> Array:
        """The Epanechnikov kernel of each row's quantile level about `level`; its mean is one."""
        distribution, window = self.distributions.distribution, self._window
        error = (
            self.rows.response - self.fitted
        ) / self.distributions.scale + distribution.quantile(self.level)
        survival = distribution.survival_at(error)
        distance = ((1 - survival - self.level) / window).clip(-1, 1)
        beyond = (1 - distance) ** 2 * (2 + distance) / 4 / (survival + 1e-300)
        kernel_weights = np.where(self.rows.event, 0.75 * (1 - distance**2) / window, beyond)
        # The fit interpolates some rows whatever the density.
        return np.where(self._is_interpolated, 1.0, kernel_weights)

    def slope(self, design: Array, edf: float) -> Array:
        """Return minus the derivative of the expected equations, given the fit's edf."""
        rows, prior_count = self.rows, MODEL_ROWS * edf
        fraction = prior_count / (
            prior_count + 5 / 3 * self._window * rows.total / rows.weight_design_effect
        )
        curvature = self._model_curvature * (fraction + (1 - fraction) * self._kernel_weights)
        return compute_weighted_cross(design, rows.weights * curvature, design)

    @cached_property
    def total_loss(self) -> float:
        """The loss of all rows."""
        rows, residual = self.rows, self.rows.response - self.fitted
        censored = np.flatnonzero(~rows.event)
        distributions, start = self.distributions.take(censored), rows.response[censored]
        end = np.maximum(start, self.fitted[censored])
        above = np.maximum(residual, 0)
        above[censored] += distributions.compute_mean_residual_life(end) * (
            1 - distributions.compute_failure_probability(start, end)
        )
        residual[censored] += distributions.compute_mean_residual_life(start)
        below = np.maximum(above - residual, 0)
        return 2 * float(rows.weights @ (self.level * above + (1 - self.level) * below))

    @cached_property
    def working(self) -> WorkingRegression:
        """The linear approximation, for tuning."""
        rows, curvature = self.rows, self._model_curvature
        # Use an event's score variance: a censored row's is lower only given the pilot fit.
        variance = 4 * self.level * (1 - self.level) * rows.variance_weights.sum()
        noise = float(variance / (rows.weights @ curvature))
        return WorkingRegression(rows, self.score, curvature, noise, self.total_loss, "robust")

    def solve(
        self, design: Array, penalty: Array, start: Array, tolerance: float
    ) -> IterationResult:
        """Minimize the penalized loss, from coefficients that give about `fitted`.

        The events' loss is exact. The censored rows' loss is smooth, so each quadratic program
        replaces it by a quadratic with the same gradient.
        """
        rows, events = self.rows, np.flatnonzero(self.rows.event)
        censored, weights = rows.weights * ~rows.event, rows.weights[events]
        curvature = self._model_curvature * np.maximum(self._kernel_weights, MIN_CURVATURE)
        hessian = compute_weighted_cross(design, censored * curvature, design) + np.diag(penalty)
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        slopes = 2 * (self.level - 1) * weights, 2 * self.level * weights
        columns, optima = (eigenvectors.T @ design[events].T).T, []
        variance = 4 * self.level * (1 - self.level) * rows.weight_design_effect
        root = compute_square_root(
            compute_weighted_cross(design, rows.weights * self._model_curvature**2, design)
        )
        root /= np.sqrt(variance * len(start))

        def step(params: Array, _: Indices) -> Array:
            loss = replace(self, fitted=design @ params[0])
            linear_term = ((censored * loss.score) @ design - penalty * params[0]) @ eigenvectors
            residual = (rows.response - loss.fitted)[events]
            solution = solve(
                Problem(columns, residual, *slopes, eigenvalues.clip(0), linear_term),
                0 * linear_term,
            )
            optima.append(replace(solution, coef=params[0] + eigenvectors @ solution.coef))
            return optima[-1].coef - params

        result = find_fixed_point(step, start[None], lambda change: change @ root.T, tolerance)
        last = optima[-1]
        return IterationResult(
            last.coef[None], result.converged & last.converged, result.iterations
        )
