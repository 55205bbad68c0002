"""Buckley-James estimating equations: a censored row's score is its conditional mean."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.distributions.kaplan_meier import ProductLimit
from smaftsvm.estimators.loss_based.bins import Bins
from smaftsvm.estimators.loss_based.fixed_point import IterationResult, find_fixed_point
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.optimize.losses import Loss
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import invert_matrix

MAX_RESIDUAL = 3.0  # In `Bins.unit`; the dispersion equations clip residuals here.
CACHE_CELLS = 20_000  # Replicates times rows per batch, sized for the CPU cache.
# The equations are far from linear over a longer step of the log scale.
MAX_LOG_SCALE_STEP = 0.25


def impute_centred_scores(curve: ProductLimit, scores: Array) -> Array:
    """Return sorted scores, imputed where censored, less their weighted mean."""
    imputed = curve.impute(scores)
    total = np.einsum("...i,...i->...", curve.weights, imputed)[..., None]
    imputed -= total / curve.at_risk[..., :1]
    return imputed


def compute_scale_jacobian(residual: Array, bins: Bins) -> Array:
    """Return the clipped residuals, which convert location scores to log-scale scores."""
    max_residual = MAX_RESIDUAL * bins.unit
    return residual.clip(bins.centre - max_residual, bins.centre + max_residual)


def constrain_information(rows: Rows, design: Array, information: Array) -> Array:
    """Return `information`, with row 0 the constraint on the events' mean fitted value."""
    slope = information.copy()
    slope[0], slope[:, 0] = 0.0, 0.0
    slope[0, : design.shape[1]] = rows.event_means(design) * rows.total
    return slope


def invert_constrained_information(
    rows: Rows, design: Array, slope: Array, noise: float
) -> tuple[Array, Array]:
    """Return a solver's `inverse_information` and `metric` under the intercept constraint."""
    free, slope = np.eye(len(slope))[1:], slope[1:, 1:]
    free[: design.shape[1] - 1, 0] = -rows.event_means(design)[1:]
    values, vectors = np.linalg.eigh(slope)
    metric = vectors * np.sqrt(np.abs(values) / (noise * max(len(slope), 1)))
    return free.T @ invert_matrix(slope) @ free, metric


@dataclass(frozen=True)
class BuckleyJamesSolver:
    """Solves the equations for a stack of row weights, with one shared factorization.

    Attributes
    ----------
    inverse_information : ndarray
        Maps the equations' values to a Newton step.
    metric : ndarray
        Maps a step, excluding its intercept, to standard errors per parameter.
    """

    rows: Rows
    loss: Loss
    bins: Bins
    design: Array
    penalty: Array
    inverse_information: Array
    metric: Array

    def whiten(self, change: Array) -> Array:
        """Express changes of the parameters in standard errors."""
        return change[:, 1:] @ self.metric

    def _equations(self, params: Array, weights: Array) -> Array:
        rows = self.rows
        curve = rows.curve(rows.residuals(self.design, params), weights)
        score = self.loss.score(curve.values)
        imputed = impute_centred_scores(curve, score)
        location = rows.divide_by_scale(curve.unsort(curve.weights * imputed), params) @ self.design
        if not rows.dispersion.size:
            return location
        # The last row is never imputed, so it gives the mean that centring subtracted.
        centred = score + (imputed[:, -1:] - score[:, -1:])
        imputed = impute_centred_scores(
            curve, centred * compute_scale_jacobian(curve.values, self.bins)
        )
        return np.hstack([location, curve.unsort(curve.weights * imputed) @ rows.dispersion])

    def solve(self, start: Array, weights: Array, tolerance: float) -> IterationResult:
        """Solve for each row of `start` and `weights`."""
        size = max(CACHE_CELLS // weights.shape[1], 1)

        def step(params: Array, active: Indices) -> Array:
            chosen = weights if len(active) == len(weights) else weights[active]
            penalty_gradient = self.penalty * params
            batches = [slice(first, first + size) for first in range(0, len(params), size)]
            values = np.concatenate([self._equations(params[at], chosen[at]) for at in batches])
            change = (values - penalty_gradient) @ self.inverse_information
            log_scale_step = np.abs(change[:, self.design.shape[1] :]).sum(axis=1, keepdims=True)
            return change / np.maximum(log_scale_step / MAX_LOG_SCALE_STEP, 1.0)

        return find_fixed_point(step, start, self.whiten, tolerance)
