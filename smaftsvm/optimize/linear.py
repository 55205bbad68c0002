"""The weighted normal equations behind every step of the solvers."""

import numpy as np
from scipy.linalg import lapack

from smaftsvm.optimize.problem import Problem
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross


def compute_cholesky(matrix: Array) -> Array:
    """Return the upper Cholesky factor of a matrix that is definite but for rounding.

    LAPACK is called directly because SciPy's checks cost more than the arithmetic at these sizes.
    """
    factor, failed = lapack.dpotrf(matrix)
    jitter = 1e-15
    while failed and jitter < 1:
        factor, failed = lapack.dpotrf(matrix + np.diag(jitter * matrix.diagonal() + 1e-100))
        jitter *= 30
    return factor


def solve_cholesky(factor: Array, right: Array) -> Array:
    """Solve the equations whose matrix has the Cholesky factor `factor`."""
    return lapack.dpotrs(factor, right)[0]


def solve_least_squares(problem: Problem, weights: Array) -> Array:
    """Minimize the problem's penalty and linear term, plus ``½ Σ weights r²``."""
    factor = compute_cholesky(
        compute_weighted_cross(problem.design, weights, problem.design) + np.diag(problem.penalty)
    )
    coef = np.zeros(len(problem.linear_term))
    for _ in range(2):  # The second pass recovers the digits that normal equations lose.
        residual = problem.response - problem.design @ coef
        gradient = (
            (weights * residual) @ problem.design - problem.penalty * coef + problem.linear_term
        )
        coef = coef + solve_cholesky(factor, gradient)
    return coef


def compute_initial_fit(problem: Problem) -> Array:
    """Return a scale-equivariant least-squares approximation of the absolute-loss fit."""
    weights = (problem.upper - problem.lower) / 2
    level = weights @ problem.response / weights.sum()
    scale = weights @ np.abs(problem.response - level) / weights.sum()
    # The scale of a constant response is only rounding error, so bound it from below.
    return solve_least_squares(problem, weights / (max(scale, 1e-8 * abs(level)) or 1.0))
