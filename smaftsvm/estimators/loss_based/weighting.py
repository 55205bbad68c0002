"""Kaplan-Meier (inverse probability of censoring) weights, which give one convex problem."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.distributions.kaplan_meier import compute_censoring_weights, fit_product_limit
from smaftsvm.estimators.loss_based.fixed_point import IterationResult
from smaftsvm.estimators.loss_based.rows import Rows, estimate_dispersion
from smaftsvm.optimize.backends import solve
from smaftsvm.optimize.losses import Loss
from smaftsvm.optimize.problem import Problem
from smaftsvm.smoothing.working import WorkingRegression, stabilize_curvature
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix

# The weight of the stabilized curvature, in rows near the fit per column.
PRIOR_ROWS = 2.0


@dataclass(frozen=True)
class WeightedScheme:
    """The weighted problem under one loss, with its quadratic approximation at one fit.

    Attributes
    ----------
    rows : Rows
    inflation : ndarray
        Each row's δ / G(y-).
    loss : Loss
        Symmetric. For quadprog, a narrow Huber loss that approximates absolute loss.
    width : float
        The width that the solver is given, which is zero for quadprog.
    unit : float
        A robust standard deviation of the residuals.
    residual : ndarray
    """

    rows: Rows
    inflation: Array
    loss: Loss
    width: float
    unit: float
    residual: Array

    def at(self, design: Array, params: Array) -> "WeightedScheme":
        """Return the same problem, approximated at other parameters."""
        return replace(self, residual=self.rows.residuals(design, params))

    @cached_property
    def score(self) -> Array:
        """Minus the slope of each row's loss in its fitted value."""
        return self.inflation * self.loss.score(self.residual)

    @property
    def _window(self) -> float:
        return self.loss.window(self.unit, self.rows.n_events)

    @cached_property
    def _row_slope(self) -> Array:
        return self.loss.slope(self.residual, self._window)

    @cached_property
    def curvature(self) -> Array:
        """The smoothed second derivative of each row's loss in its fitted value."""
        weights, score = self.rows.weights * self.inflation, self.loss.score(self.residual)
        typical = weights @ self._row_slope / weights.sum()
        typical = max(typical, 0.1 * self.loss.steepest(self._window))
        return self.inflation * stabilize_curvature(score, self._row_slope, weights, typical)

    @cached_property
    def noise(self) -> float:
        """The scores' variance over their mean curvature; it converts loss to log likelihood."""
        return estimate_dispersion(self.rows, self.score, self.curvature)

    @cached_property
    def total_loss(self) -> float:
        """The weighted loss of all rows."""
        losses = self.loss.value(self.residual) if self.width else np.abs(self.residual)
        return float((self.rows.weights * self.inflation) @ losses)

    def problem(self, design: Array, penalty: Array) -> Problem:
        """Return the problem, whose rows are the events."""
        events = np.flatnonzero(self.rows.event)
        weights = (self.rows.weights * self.inflation)[events]
        response = self.rows.response[events]
        return Problem(
            design[events], response, -weights, weights, penalty, 0 * penalty, self.width
        )

    @property
    def working(self) -> WorkingRegression:
        """The quadratic approximation, for tuning."""
        kind, loss = "squared" if self.loss.squared else "robust", self.total_loss
        return WorkingRegression(
            self.rows, self.score, self.curvature, self.noise, loss, kind, self.problem
        )

    def influence(self, design: Array) -> Array:
        """Return each row's influence on the equations, including through the estimate of G."""
        rows, contributions = self.rows, design * self.score[:, None]
        if rows.event.all():
            return contributions
        curve = fit_product_limit(rows.response, rows.event, rows.weights)
        # Each censored row inflates all later ones by the ratio of those at risk before and after.
        later = (contributions[curve.order] * curve.weights[:, None])[::-1].cumsum(axis=0)[::-1]
        later *= (~curve.event / curve.at_risk)[:, None]
        redistributed = later[:-1] * (curve.weights[:-1] / curve.at_risk[1:])[:, None]
        later[1:] -= redistributed.cumsum(axis=0)
        contributions[curve.order] += later
        return contributions

    def slope(self, design: Array) -> Array:
        """Return minus the derivative of the equations."""
        # The stabilized curvature ignores unequal scales, so its weight falls as rows accumulate.
        rows, row_slope = self.rows, self.inflation * self._row_slope
        prior_count = PRIOR_ROWS * design.shape[1]
        fraction = prior_count / (prior_count + rows.weights @ (row_slope > 0))
        return compute_weighted_cross(
            design, rows.weights * (row_slope + fraction * (self.curvature - row_slope)), design
        )

    def penalty(self, design_penalty: Array) -> Array:
        """Return the penalty on every parameter."""
        return design_penalty

    def solver(self, design: Array, penalty: Array) -> "WeightedSolver":
        """Return a solver of this problem under any row weights."""
        gram = compute_weighted_cross(design, self.rows.weights * self.curvature, design)
        inverse_information = invert_matrix(gram + np.diag(penalty))
        return WeightedSolver(self.rows, self.problem(design, penalty), inverse_information)


@dataclass(frozen=True)
class WeightedSolver:
    """Solves the problem for a stack of row weights, re-estimating G for each."""

    rows: Rows
    problem: Problem
    inverse_information: Array

    def solve(self, start: Array, weights: Array, tolerance: float) -> IterationResult:
        """Solve exactly for each row of `start` and `weights`."""
        rows, base = self.rows, self.problem
        slopes = compute_censoring_weights(rows.response, rows.event, weights)[:, rows.event]
        solutions = [
            solve(replace(base, lower=-u, upper=u), first)
            for first, u in zip(start, slopes, strict=True)
        ]
        return IterationResult(
            np.array([solution.coef for solution in solutions]),
            np.array([solution.converged for solution in solutions]),
            max(solution.iterations for solution in solutions),
        )
