"""Regularized regression inside the Buckley-James iteration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.estimators.loss_based.fixed_point import IterationResult, find_fixed_point
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized.rules import Rule
from smaftsvm.estimators.regularized.space import Space
from smaftsvm.smoothing.criteria import gacv
from smaftsvm.support.arrays import Array, Indices

TOLERANCE, SATURATED_TOLERANCE = 0.002, 0.03  # In standard errors.


@dataclass(frozen=True)
class RuleFit:
    """One rule's fit to the whole dataset; `error` is the residual, imputed where censored."""

    rule: Rule
    slopes: Array
    fitted: Array
    error: Array
    converged: bool
    iterations: int
    edf: float
    gacv: float


def compute_residual_variance(rows: Rows, residual: Array) -> float:
    """Return the variance under the residuals' Kaplan-Meier curve."""
    curve = rows.curve(residual)
    return max(float(curve.mean((curve.values - curve.mean(curve.values)) ** 2)), 0.0)


@dataclass(frozen=True)
class Regression:
    """Censored rows and their coordinates. Slopes and row weights come in stacks."""

    rows: Rows
    space: Space

    def fitted(self, slopes: Array) -> Array:
        """Return the fitted values, without an intercept."""
        return slopes @ self.space.coordinates.T

    def impute(self, residual: Array, weights: Array) -> Array:
        """Return the residuals, each censored one replaced by its conditional mean."""
        # The remaining mass goes to the largest residual, which must not be a held-out row's.
        residual = np.where(weights > 0, residual, residual.min(axis=-1, keepdims=True))
        curve = self.rows.curve(residual, weights)
        return curve.unsort(curve.impute(curve.values))

    @cached_property
    def _first_imputation(self) -> Array:
        return self.impute(self.rows.response, self.rows.weights)

    @cached_property
    def _distinct_events(self) -> int:
        rows = self.rows
        keys = rows.response / rows.scale + np.square(self.space.coordinates).mean(axis=1)
        return int(
            np.sum(np.diff(np.sort(keys[rows.event]), prepend=-np.inf) > 1e-12 * np.ptp(keys))
        )

    def compute_min_tolerance(self, rule: Rule) -> float:
        """Return the smallest attainable tolerance on the slopes, in standard errors.

        A fit that can interpolate every event leaves no residuals from which to impute the censored
        rows. The imputations then drift indefinitely, and predictions deteriorate.
        """
        edf = 1 + rule.edf(self.space, self._first_imputation)
        return SATURATED_TOLERANCE * min(edf / self._distinct_events, 1.0) ** 6

    def solve(
        self,
        rule: Rule,
        start: Array,
        weights: Array,
        error_sd: float,
        tolerance: float,
        response: Array | None = None,
    ) -> IterationResult:
        """Impute and refit until the slopes converge.

        Parameters
        ----------
        rule : Components or Ridge
        start, weights : ndarray
            A row for each fit.
        error_sd : float
            The approximate standard deviation of the prediction errors.
        tolerance : float
            In standard errors of an unregularized fit.
        response : ndarray, optional
            A row for each fit, in place of the observed times.
        """
        squares = self.space.squares
        responses = np.broadcast_to(
            self.rows.response if response is None else response, weights.shape
        )
        variance = min(len(squares) / self.rows.n_events, 1.0)
        metric = np.sqrt(squares / (self.rows.total * variance)) / error_sd

        def step(slopes: Array, active: Indices) -> Array:
            fitted, chosen = self.fitted(slopes), weights[active]
            error = self.impute(responses[active] - fitted, chosen)
            return rule.compute_change(self.space, chosen, slopes, fitted, error)

        tolerance = max(tolerance, self.compute_min_tolerance(rule))
        return find_fixed_point(
            step, start, lambda compute_change: compute_change * metric, tolerance
        )

    def fit(self, rule: Rule, start: Array, error_sd: float) -> RuleFit:
        """Solve under the dataset's weights."""
        rows = self.rows
        result = self.solve(rule, start[None], rows.weights[None], error_sd, TOLERANCE)
        slopes, converged = result.params[0], bool(result.converged[0])
        fitted = self.fitted(slopes)
        error = self.impute(rows.response - fitted, rows.weights)
        edf = 1 + rule.edf(self.space, fitted + error)
        loss = rows.total * compute_residual_variance(rows, rows.response - fitted) / 2
        value = float(gacv(loss, edf, rows.total, squared=True))
        return RuleFit(rule, slopes, fitted, error, converged, result.iterations, edf, value)

    def fit_path(self, rules: Sequence[Rule]) -> list[RuleFit]:
        """Fit rules in order of decreasing regularization, each warm-started from the last.

        With many covariates the solution depends on the start, and a more regularized fit imputes
        better than zero slopes.
        """
        path: list[RuleFit] = []
        for rule in rules:
            start = path[-1].slopes if path else np.zeros(len(self.space.squares))
            path.append(self.fit(rule, start, self.rows.scale))
        return path
