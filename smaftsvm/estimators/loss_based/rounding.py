"""Sensitivity of Gehan's estimator, which takes times as exact, to their rounding."""

from dataclasses import replace

import numpy as np

from smaftsvm.data.outcome import to_response, to_time
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.estimators.loss_based.gehan import GehanSolver
from smaftsvm.estimators.loss_based.outer_iteration import SchemeFit

POINTS_PER_INTERVAL = 4
MAX_BIAS = 0.5  # In standard errors. A 95% confidence interval then still covers 92%.
TOLERANCE = 0.05  # In standard errors.


def _disperse_events(dataset: SurvivalData, solver: GehanSolver) -> GehanSolver:
    """Return a solver in which each event's weight is uniform over its rounding interval."""
    outcome, rows = dataset.outcome.to_intervals(), solver.rows
    copy_counts = np.where(rows.event, POINTS_PER_INTERVAL, 1)
    indices = np.repeat(np.arange(len(copy_counts)), copy_counts)
    fractions = (
        np.arange(len(indices)) - indices.searchsorted(indices) + 0.5
    ) / POINTS_PER_INTERVAL
    lower, upper = (to_time(x[indices], outcome.logged) for x in (outcome.lower, outcome.recorded))
    response = to_response(lower + fractions * (upper - lower), outcome.logged)
    dispersed = replace(
        rows,
        response=response + (rows.response - dataset.outcome.recorded)[indices],
        event=rows.event[indices],
        weights=(rows.weights / copy_counts)[indices],
        groups=None,
    )
    return replace(solver, rows=dispersed, design=solver.design[indices])


def validate_resolution(dataset: SurvivalData, solved: SchemeFit) -> None:
    """Raise if the rounding of the times moves a linear coefficient by over `MAX_BIAS`."""
    resolution, design, size = dataset.outcome.resolution, solved.design, len(dataset.linear_names)
    if not (resolution and size):
        return
    solver = solved.scheme.solver(design.matrix, design.penalty)
    assert isinstance(solver, GehanSolver)
    dispersed = _disperse_events(dataset, solver)
    refit = dispersed.solve(solved.params[None], dispersed.rows.weights[None], TOLERANCE)
    errors = np.sqrt(solved.noise * np.abs(solver.inverse_information.diagonal()[1 : size + 1]))
    bias = np.abs(refit.params[0] - solved.params)[1 : size + 1] / errors
    if bias.max() > MAX_BIAS:
        raise InputError(
            f'loss="gehan" takes times as exact, but these are rounded to resolution='
            f"{resolution:g}, which moves the coefficient of {dataset.linear_names[bias.argmax()]} "
            f"by about {bias.max():.1f} standard errors. Use fit() without loss: the default is "
            "also a rank estimator, and takes rounded times as intervals. If the times are exact, "
            "pass resolution=0 to from_formula."
        )
