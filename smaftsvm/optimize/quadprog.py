"""The absolute loss: Hwang and Shim's dual, solved by quadprog on a working set.

quadprog's time is cubic in the rows, so the rows are screened twice. Those far from the starting
fit keep their residual's sign; an interior-point method determines the signs of most of the
remaining band; quadprog solves for the last few dozen. Any row whose sign proves wrong joins the
band for another iteration.
"""

import numpy as np

from smaftsvm.optimize.band import Band, build_band
from smaftsvm.optimize.interior_point import follow_path
from smaftsvm.optimize.linear import compute_initial_fit
from smaftsvm.optimize.problem import Optimum, Problem
from smaftsvm.optimize.working_set import choose_rows, solve_rows
from smaftsvm.support.arrays import Array

_TARGET_GAP = 1e-11
_ACCEPTED_GAP = 1e-7


def solve(problem: Problem, start: Array | None = None) -> Optimum:
    """Minimize a problem of zero width.

    Parameters
    ----------
    problem : Problem
    start : ndarray, optional
        Coefficients near the optimum. A poor start costs time, not accuracy.

    Returns
    -------
    Optimum
        `converged` says that optimality was checked on every row. If the objective has no
        minimum it is False, and the coefficients are those of the start.
    """
    design = problem.design
    rows, columns = design.shape
    # The fit's sampling error, of order √(columns / rows), covers about this many rows.
    size = int(1.8 * np.sqrt(rows * columns)) + 30
    steps = 0
    if start is None:
        start = compute_initial_fit(problem)
        if 2 * size < rows:
            start, steps = _refine_start(problem, start)
    residual = problem.response - design @ start

    # A row of high leverage is nearer than its residual suggests.
    distance = residual**2 / np.einsum("ij,ij->i", design, design)
    near = np.zeros(rows, dtype=bool)
    while 2 * size < rows:
        # The margins keep together rows that are tied up to rounding error.
        near |= distance <= 1.000001 * np.partition(distance, size)[size] + 1e-20 * distance.mean()
        step, gap, taken = _solve_band(build_band(problem, start, residual, near))
        steps += taken
        crossed = ~near & ((residual - design @ step) * residual < 0)
        count = np.count_nonzero(crossed)
        if gap < _ACCEPTED_GAP and count == 0:
            return Optimum(start + step, True, steps)
        if count < size:
            near |= crossed
        size = int(size * (1.3 if gap < _ACCEPTED_GAP and count < size / 10 else 3))

    # Positive lower slopes and a weak penalty can put the optimum far beyond every residual.
    near[:] = True
    for unit_factor in (1.0, 1e3, 1e6, 1e9, 1e12):
        step, gap, taken = _solve_band(build_band(problem, start, residual, near, unit_factor))
        steps += taken
        if gap < _ACCEPTED_GAP:
            return Optimum(start + step, True, steps)
    return Optimum(start, False, steps)


def _refine_start(problem: Problem, start: Array) -> tuple[Array, int]:
    """Follow the path of all rows until it is within sampling error of the optimum."""
    residual = problem.response - problem.design @ start
    band = build_band(problem, start, residual, np.ones(len(residual), dtype=bool))
    close = 2 * np.sqrt(len(start) / len(residual))
    for steps, point in enumerate(follow_path(band)):
        if point.progress < close:
            return start + band.basis @ point.coef, steps
    return start, steps


def _solve_band(band: Band) -> tuple[Array, float, int]:
    """Return the step to the band's optimum, its relative duality gap and the steps taken."""
    best, min_gap, steps = None, np.inf, 0
    for point in follow_path(band):
        steps += 1
        chosen = choose_rows(band, point)
        if chosen is None:
            continue
        coef, gap = solve_rows(band, point, *chosen)
        if gap < min_gap:
            best, min_gap = coef, gap
        if gap <= _TARGET_GAP:
            break
    return band.basis @ (point.coef if best is None else best), min_gap, steps
