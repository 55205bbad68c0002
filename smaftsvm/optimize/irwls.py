"""Iteratively reweighted least squares for Huber's loss and the squared loss.

Hwang and Shim's weights, 1 / max(|r|, δ), converge slowly when δ is small. Here the weight of a
row outside ±δ decays as the row's slope converges to ±1, so that the steps begin as theirs and end
as Newton's, which are exact on a piecewise quadratic.
"""

import numpy as np

from smaftsvm.optimize.linear import (
    compute_cholesky,
    compute_initial_fit,
    solve_cholesky,
    solve_least_squares,
)
from smaftsvm.optimize.problem import Optimum, Problem
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross

_MAX_STEPS = 500


def solve(problem: Problem, start: Array | None = None) -> Optimum:
    """Minimize a problem of positive width.

    Parameters
    ----------
    problem : Problem
    start : ndarray, optional
        Coefficients near the optimum.

    Returns
    -------
    Optimum
    """
    design, weights, width = problem.design, problem.upper, problem.width
    if np.isinf(width):
        return Optimum(solve_least_squares(problem, weights), True, 1)

    coef = compute_initial_fit(problem) if start is None else start
    residual = problem.response - design @ coef
    penalty = np.diag(problem.penalty)
    dual_slope = np.clip(residual / width, -1, 1)
    min_fraction = 1.0 if start is None else 0.03
    for steps in range(1, _MAX_STEPS + 1):
        size = np.maximum(np.abs(residual), width)
        slope = residual / size
        fraction = np.maximum(1 - dual_slope * slope, min_fraction)
        curvature = np.where(size > width, fraction, 1.0) / size
        shrinkage = problem.penalty * coef - problem.linear_term
        gradient = (weights * slope) @ design - shrinkage
        step = solve_cholesky(
            compute_cholesky(compute_weighted_cross(design, weights * curvature, design) + penalty),
            gradient,
        )
        improvement = float(gradient @ step)
        if improvement <= 1e-16 * (weights @ np.abs(residual)):
            return Optimum(coef + step, True, steps)

        shift = design @ step
        length = _search_step_size(
            problem, residual, shift, float(shrinkage @ step), step, improvement
        )
        coef = coef + length * step
        residual = residual - length * shift
        dual_slope = np.clip(slope - curvature * shift, -1, 1)
        min_fraction = np.clip(min_fraction * (0.1 if length > 0.5 else 3.0), 1e-8, 1.0)
    return Optimum(coef, False, _MAX_STEPS)


def _search_step_size(
    problem: Problem,
    residual: Array,
    shift: Array,
    shrinkage: float,
    step: Array,
    improvement: float,
) -> float:
    """Return the step size at which the directional derivative is near zero."""
    weighted_shift = problem.upper * shift
    penalty_curvature = problem.penalty @ step**2
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(60):
        slope = np.clip((residual - length * shift) / problem.width, -1, 1)
        descent = weighted_shift @ slope - shrinkage - length * penalty_curvature
        if -0.01 * improvement <= descent <= 0.3 * improvement:
            return length
        short, long = (length, long) if descent > 0 else (short, length)
        length = min(4 * length, (short + long) / 2)
    return short
