"""The entry point of both solvers, and the losses and leverages of a solved problem."""

import numpy as np

from smaftsvm.optimize import irwls, quadprog
from smaftsvm.optimize.losses import Loss
from smaftsvm.optimize.problem import Optimum, Problem
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix


def solve(problem: Problem, start: Array | None = None) -> Optimum:
    """Solve by quadprog if `problem.width` is zero, and otherwise by IRWLS."""
    return (irwls if problem.width else quadprog).solve(problem, start)


def row_losses(problem: Problem, residual: Array) -> Array:
    """Return each row's weighted loss."""
    if not problem.width:
        return np.maximum(problem.upper * residual, problem.lower * residual)
    width = problem.width
    return problem.upper * Loss(-width, width, width if width < np.inf else 1.0).value(residual)


def count_interpolated(problem: Problem, coef: Array) -> float:
    """Count the distinct rows that the fit passes through: absolute loss's degrees of freedom."""
    residual = problem.response - problem.design @ coef
    on_fit = problem.design[np.abs(residual) <= 1e-7 * np.ptp(problem.response)]
    keys = np.sort(on_fit @ np.cos(np.arange(len(coef))))
    return float(min(int(np.sum(np.diff(keys, prepend=-np.inf) > 1e-9)), len(coef)))


def leverages(problem: Problem, residual: Array) -> Array:
    """Return the diagonal of the IRWLS hat matrix of a problem with a positive width."""
    weights = problem.upper
    if problem.width < np.inf:
        weights = weights / np.maximum(np.abs(residual), problem.width)
    design = problem.design
    covariance = invert_matrix(
        compute_weighted_cross(design, weights, design) + np.diag(problem.penalty)
    )
    return weights * np.einsum("ij,ij->i", design @ covariance, design)


def degrees_of_freedom(problem: Problem, coef: Array) -> float:
    """Return the trace of the hat matrix."""
    if not problem.width:
        return count_interpolated(problem, coef)
    return float(leverages(problem, problem.response - problem.design @ coef).sum())
