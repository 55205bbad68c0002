"""An interior-point method that finds the interpolated rows and the other residuals' signs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from smaftsvm.optimize.band import Band
from smaftsvm.optimize.linear import compute_cholesky, solve_cholesky
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross

_MAX_STEPS = 200
_OPPOSITE = np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class Iterate:
    """One point of the path.

    Attributes
    ----------
    coef : ndarray
    fraction : ndarray
        Where each row's slope lies between its lower bound, 0, and its upper bound, 1.
    bound_distance : ndarray
        Distance of `fraction` from the nearer bound.
    normal_weights : ndarray
        Each row's weight in the normal equations, which is very large for an interpolated row.
    normal : ndarray
        The matrix of those equations, without the penalty.
    progress : float
        The duality gap as a fraction of its first value.
    """

    coef: Array
    fraction: Array
    bound_distance: Array
    normal_weights: Array
    normal: Array
    progress: float


def follow_path(band: Band) -> Iterator[Iterate]:
    """Yield the steps of Mehrotra's predictor-corrector method, until the fit leaves the band."""
    design, span = band.design, band.span
    # Rows of low weight are smoothed more; otherwise each sign change would truncate a step.
    smoothing = np.maximum(1.0, 0.1 * span.sum() / len(span) / span)
    gap_weights = span / (span @ smoothing) / 2
    # Keeps rounding errors from moving the fit along directions in which the objective is flat.
    damping = span * (1e-6 / len(span))

    # `fraction` holds the fraction and its complement; `slack` the residual's parts, r⁻ and r⁺.
    state, change = np.empty((2, 4, len(span)))
    fraction, slack = state[:2], state[2:]
    slack[:] = smoothing + np.hypot(smoothing, band.response / 2) - _OPPOSITE * (band.response / 2)
    fraction[:] = smoothing / slack
    coef = np.zeros(design.shape[1])

    def compute_direction(target: Array) -> tuple[Array, float]:
        """Fill `change` with the Newton step that adds `target` × fraction to fraction × slack."""
        target_residual = target[0] - target[1]
        step = solve_cholesky(factor, gradient + (normal_weights * target_residual) @ design)
        np.multiply(_OPPOSITE, inverse_ratio * (target_residual - design @ step), out=change[:2])
        np.subtract(target, ratio * change[:2], out=change[2:])
        return step, 1 / max(-(change / state).min(), 1e-3)

    gap = 1.0
    for steps in range(_MAX_STEPS):
        ratio = slack / fraction
        inverse_ratio = 1 / (ratio[0] + ratio[1])
        normal_weights = span * inverse_ratio
        normal = compute_weighted_cross(design, normal_weights + damping, design)
        bound_distance = np.minimum(fraction[0], fraction[1])
        yield Iterate(coef, fraction[0], bound_distance, normal_weights, normal, gap)

        factor = compute_cholesky(normal + band.penalty)
        gradient = band.linear_term + (span * fraction[0]) @ design - band.penalty @ coef
        length = min(compute_direction(-slack)[1], 1.0)
        second_order = change[:2] * change[2:]
        reachable = (1 - length) * gap + length**2 * (second_order @ gap_weights).sum()
        target_gap = gap * min(abs(reachable) / gap, 1.0) ** 3
        step, length = compute_direction(
            (target_gap * smoothing - length * second_order) / fraction - slack
        )
        length = min(0.99 * length, 1.0)
        coef = coef + length * step
        state += length * change
        gap = ((fraction * slack) @ gap_weights).sum()
        has_left_band = steps % 3 == 2 and np.abs(design @ coef).max() > band.max_change
        if has_left_band or not 1e-18 < gap < 1e9:
            return
