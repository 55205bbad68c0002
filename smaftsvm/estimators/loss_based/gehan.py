"""Gehan's rank estimator, whose loss is the mean excess of each residual over each event's.

Sums over pairs of rows are cumulative sums over the sorted residuals, so no fit forms all pairs.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.estimators.loss_based.equations import (
    constrain_information,
    invert_constrained_information,
)
from smaftsvm.estimators.loss_based.fixed_point import IterationResult, find_fixed_point
from smaftsvm.estimators.loss_based.rows import Rows, estimate_dispersion
from smaftsvm.optimize.backends import solve
from smaftsvm.optimize.problem import Problem
from smaftsvm.smoothing.working import WorkingRegression, stabilize_curvature
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_weighted_cross

# Up to MAX_EXACT_ROWS rows the piecewise linear loss is coarse, so its exact minimum is found.
MAX_EXACT_ROWS, MAX_PAIRS = 1000, 5000
EXACT_TOLERANCE = 0.01  # In standard errors; a tolerance this small requests the exact minimum.
# A fraction of the curvature. It bounds each step but does not change the solution.
PROXIMAL_WEIGHT = 1e-3


def _compute_prefix_sums(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, ... values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


class Ranking:
    """Rows sorted by residual, with their weights as fractions of the dataset's total."""

    def __init__(self, rows: Rows, residual: Array, weights: Array) -> None:
        self.order = residual.argsort()
        self.values, self.event = residual[self.order], rows.event[self.order]
        self.fractions, self.total = weights[self.order] / rows.total, rows.total
        self.ties = self.find_window(1e-10 * rows.scale)

    def find_window(self, width: float) -> tuple[Indices, Indices]:
        """Return the start and stop indices of the rows within `width` of each row."""
        values = self.values
        return values.searchsorted(values - width), values.searchsorted(values + width, "right")

    def unsort(self, values: Array) -> Array:
        """Return values along the last axis in the original row order."""
        unsorted = np.empty_like(values)
        unsorted[..., self.order] = values
        return unsorted

    def sum_signed_pairs(self, values: Array | float) -> Array:
        """Return the sum of `values` over events below each row, minus rows above an event."""
        (first, stop), weighted = self.ties, self.fractions * values
        events, all_rows = (
            _compute_prefix_sums(weighted * self.event),
            _compute_prefix_sums(weighted),
        )
        above = all_rows[..., -1:] - (all_rows[..., first] + all_rows[..., stop]) / 2
        return (events[..., first] + events[..., stop]) / 2 - self.event * above

    def estimate_density(self, values: Array | float, width: float) -> Array:
        """Return the density of `values` about each row, counting each pair once for each event."""
        (first, stop), weighted = self.find_window(width), self.fractions * values
        events, all_rows = (
            _compute_prefix_sums(weighted * self.event),
            _compute_prefix_sums(weighted),
        )
        near = self.event * (all_rows[..., stop] - all_rows[..., first])
        return (near + events[..., stop] - events[..., first]) / (2 * width)

    @cached_property
    def score(self) -> Array:
        """Minus the slope of the loss in each sorted row's fitted value, per unit of weight."""
        return self.sum_signed_pairs(1.0)

    @property
    def loss(self) -> float:
        """The total loss."""
        return self.total * float((self.fractions * self.score) @ (self.values - self.values[0]))


@dataclass(frozen=True)
class GehanScheme:
    """The loss, with its quadratic approximation at residuals of robust standard deviation `unit`.

    The loss does not identify the intercept. Steps keep the events' mean fitted value fixed.
    """

    rows: Rows
    unit: float
    residual: Array

    def at(self, design: Array, params: Array) -> "GehanScheme":
        """Return the same loss, approximated at other parameters."""
        return replace(self, residual=self.rows.residuals(design, params))

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.rows, self.residual, self.rows.weights)

    @property
    def _width(self) -> float:
        """The window of pairs that estimates the slope; it shrinks fast, as pairs are many."""
        return 1.5 * self.unit * self.rows.n_events ** (-1 / 3)

    @cached_property
    def _density(self) -> Array:
        return self._ranking.estimate_density(1.0, self._width)

    @cached_property
    def working(self) -> WorkingRegression:
        """The quadratic approximation, for tuning."""
        ranking, rows = self._ranking, self.rows
        score, slope = ranking.unsort(ranking.score), ranking.unsort(self._density)
        events = rows.weights * rows.event
        curvature = stabilize_curvature(score, slope, rows.weights, events @ slope / events.sum())
        noise = estimate_dispersion(rows, score, curvature)
        return WorkingRegression(rows, score, curvature, noise, ranking.loss, "robust")

    def influence(self, design: Array) -> Array:
        """Return each row's contribution to the equations, as either member of a pair."""
        ranking = self._ranking
        contributions = [
            ranking.unsort(c * ranking.score - ranking.sum_signed_pairs(c))
            for c in self._sort_columns(design)
        ]
        return np.array(contributions).T

    def _sort_columns(self, design: Array) -> Array:
        return design.T[:, self._ranking.order]

    def _compute_information(self, design: Array) -> Array:
        ranking, columns = self._ranking, self._sort_columns(design)
        gradients = columns * self._density - ranking.estimate_density(columns, self._width)
        information = compute_weighted_cross(
            columns.T, ranking.fractions * self.rows.total, gradients.T
        )
        return (information + information.T) / 2

    def slope(self, design: Array) -> Array:
        """Return minus the Jacobian of the equations; row 0 is the intercept constraint."""
        return constrain_information(self.rows, design, self._compute_information(design))

    def penalty(self, design_penalty: Array) -> Array:
        """Return the penalty on every parameter."""
        return design_penalty

    def solver(self, design: Array, penalty: Array) -> "GehanSolver":
        """Return a Newton solver that uses this approximation's information matrix."""
        # A rare level may have no close pairs, so its step needs a minimum information.
        min_information = 0.02 * compute_weighted_cross(
            design, self.rows.weights * self.working.curvature, design
        )
        slope = self._compute_information(design) + np.diag(penalty)
        inverse_information, metric = invert_constrained_information(
            self.rows, design, slope + min_information, self.working.noise
        )
        return GehanSolver(self.rows, design, penalty, inverse_information, metric)


@dataclass(frozen=True)
class GehanSolver:
    """Minimizes the loss for a stack of row weights; the fields are as on `BuckleyJamesSolver`."""

    rows: Rows
    design: Array
    penalty: Array
    inverse_information: Array
    metric: Array

    def _evaluate(self, params: Array, weights: Array) -> tuple[Ranking, float, Array]:
        """Return the ranking, the penalized loss, and minus its gradient."""
        ranking = Ranking(self.rows, self.rows.residuals(self.design, params), weights)
        gradient = (weights * ranking.unsort(ranking.score)) @ self.design - self.penalty * params
        return ranking, ranking.loss + float(self.penalty @ params**2) / 2, gradient

    def _build_step_problem(self, ranking: Ranking, gradient: Array) -> Problem:
        """Return the problem for a step, in which only pairs close in rank may change order."""
        count, event, fractions = len(ranking.order), ranking.event, ranking.fractions
        gaps = range(1, min(max(MAX_PAIRS // count, 1), count - 1) + 1)
        low = np.concatenate([np.arange(count - gap) for gap in gaps])
        high = np.concatenate([np.arange(gap, count) for gap in gaps])
        columns = self.design[ranking.order[high], 1:] - self.design[ranking.order[low], 1:]
        kept = (event[low] | event[high]) & (np.abs(columns).max(axis=1) > 1e-12)
        low, high, columns = low[kept], high[kept], columns[kept]
        weights = fractions[low] * fractions[high] * ranking.total
        lower, upper = -weights * event[high], weights * event[low]
        current_slopes = np.where(high < ranking.ties[1][low], (lower + upper) / 2, upper)
        penalty = self.penalty[1:] + PROXIMAL_WEIGHT / self.inverse_information.diagonal()[1:]
        distance = ranking.values[high] - ranking.values[low]
        return Problem(
            columns, distance, lower, upper, penalty, gradient[1:] - current_slopes @ columns
        )

    def _find_exact_minimum(self, params: Array, weights: Array) -> Array:
        """Return the exact minimum, from parameters near it."""
        anchor = self.rows.event_means(self.design)[1:]
        ranking, value, gradient = self._evaluate(params, weights)
        for _ in range(20):
            problem = self._build_step_problem(ranking, gradient)
            if not len(problem.response):
                break
            step = solve(problem, 0 * anchor).coef
            step = np.append(-anchor @ step, step)
            for step_size in 0.25 ** np.arange(5):
                if (trial := self._evaluate(params + step_size * step, weights))[1] < (
                    1 - 1e-13
                ) * value:
                    params, (ranking, value, gradient) = params + step_size * step, trial
                    break
            else:
                break
        return params

    def solve(self, start: Array, weights: Array, tolerance: float) -> IterationResult:
        """Solve for each row of `start` and `weights`."""

        def step(params: Array, active: Indices) -> Array:
            gradients = [
                self._evaluate(*pair)[2] for pair in zip(params, weights[active], strict=True)
            ]
            return np.array(gradients) @ self.inverse_information

        result = find_fixed_point(
            step, start, lambda change: change[:, 1:] @ self.metric, tolerance
        )
        if tolerance > EXACT_TOLERANCE or weights.shape[1] > MAX_EXACT_ROWS or start.shape[1] == 1:
            return result
        minima = [
            self._find_exact_minimum(*pair) for pair in zip(result.params, weights, strict=True)
        ]
        return replace(result, params=np.array(minima))
