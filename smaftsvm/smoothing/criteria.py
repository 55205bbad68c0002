"""GACV, ACV and K-fold cross-validation, computed from exact refits."""

from dataclasses import replace

import numpy as np

from smaftsvm.optimize.backends import degrees_of_freedom, leverages, row_losses, solve
from smaftsvm.optimize.problem import Problem
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.parallel import limit_blas_threads, run_tasks

FOLDS = 5
HELD_OUT_WEIGHT = 1e-6  # Not zero, so that a fold cannot lose a factor level.


def gacv(loss: Array | float, edf: Array | float, n: float, squared: bool) -> Array:
    """Return the mean loss over ``1 - edf / n``, a factor that squared loss needs twice."""
    return loss / n / np.maximum(1 - edf / n, 1e-9) ** (1 + squared)


def _solve_path(problem: Problem, penalties: Array) -> list[Array]:
    """Solve for each penalty in turn, with warm starts."""
    path: list[Array] = []
    for penalty in penalties:
        path.append(solve(replace(problem, penalty=penalty), path[-1] if path else None).coef)
    return path


def _compute_held_out_losses(
    problem: Problem, penalties: Array, held_out: np.ndarray
) -> list[float]:
    fold_weights = np.where(held_out, HELD_OUT_WEIGHT, 1.0)
    # A worker may receive the matrix in another layout, which would round differently.
    problem = replace(problem, design=np.array(problem.design, order="F"))
    with limit_blas_threads():
        path = _solve_path(
            replace(
                problem, lower=problem.lower * fold_weights, upper=problem.upper * fold_weights
            ),
            penalties,
        )
        return [
            row_losses(problem, problem.response - problem.design @ coef)[held_out].sum()
            for coef in path
        ]


def _compute_acv_loss(problem: Problem, residual: Array, frequencies: Array) -> float:
    """Return ACV's sum: the loss of each residual over one less its leverage."""
    if not problem.width:
        # An interpolated row has a zero residual, so use Huber's loss with a typical threshold.
        problem = replace(problem, width=np.abs(residual).mean() / 2 + 1e-150)
        residual = np.maximum(np.abs(residual), problem.width)
    leverage_complement = np.maximum(1 - leverages(problem, residual) / frequencies, 1e-6)
    return float(row_losses(problem, residual / leverage_complement).sum())


def evaluate_penalties(
    problem: Problem,
    penalties: Array,
    criterion: str,
    folds: Indices,
    frequencies: Array,
    n_jobs: int | None,
) -> tuple[Array, Array, Array]:
    """Return, for each row of `penalties`, the loss, the edf and the predicted loss on new rows.

    `folds` gives each row's fold, and `frequencies` the number of subjects that it stands for. The
    predicted loss is ACV's or cross-validation's, and NaN for GACV, which needs only the others.
    """
    losses, edfs, predicted = np.full((3, len(penalties)), np.nan)
    for index, coef in enumerate(_solve_path(problem, penalties)):
        penalized = replace(problem, penalty=penalties[index])
        residual = problem.response - problem.design @ coef
        losses[index] = row_losses(problem, residual).sum()
        edfs[index] = degrees_of_freedom(penalized, coef)
        if criterion == "acv":
            predicted[index] = _compute_acv_loss(penalized, residual, frequencies)
    if criterion == "cv":
        tasks = [(problem, penalties, folds == fold) for fold in range(FOLDS)]
        predicted = np.sum(
            run_tasks(_compute_held_out_losses, tasks, n_jobs, "Cross-validating"), axis=0
        )
    return losses, edfs, predicted
