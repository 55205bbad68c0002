"""The fixed-point iteration of Buckley-James estimators, vectorized over replicates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from smaftsvm.support.arrays import Array, Indices, Mask

MAX_STEPS = 150
MAX_STEP_SIZE = 4.0
# In standard errors. A wider oscillation is instability, not a jump in the scores.
MAX_CYCLE_WIDTH = 3.0
CYCLE_DAMPING, STEP_SIZE_GROWTH = 0.7, 1.15


@dataclass(frozen=True)
class IterationResult:
    """The final parameters of each replicate, and whether it converged."""

    params: Array
    converged: Mask
    iterations: int


def find_fixed_point(
    step: Callable[[Array, Indices], Array],
    start: Array,
    whiten: Callable[[Array], Array],
    tolerance: float,
) -> IterationResult:
    """Apply `step` until it vanishes or oscillates about a point.

    Imputed scores jump whenever two residuals change order, so there may be no exact fixed point
    and plain iteration cycles. A step that reverses direction indicates a cycle. The next iterate
    is then an average of the last ones, and later step sizes are smaller, so the iteration
    converges to a point inside the cycle.

    Parameters
    ----------
    step : callable
        Takes the parameters of the active replicates and their row indices in `start`.
        Returns the change that one imputation and refit makes to each.
    start : ndarray of shape (replicates, parameters)
    whiten : callable
        Maps changes to coordinates in which a length of one is about one standard error.
    tolerance : float
        The convergence threshold on the norm of a change, in those coordinates.

    Returns
    -------
    IterationResult
    """
    params = np.array(start, dtype=float)
    converged = np.zeros(len(params), dtype=bool)
    active = np.arange(len(params))
    step_size, max_step_size = np.ones(len(params)), np.full(len(params), MAX_STEP_SIZE)
    previous, previous_size = np.empty(0), np.empty(0)
    for iteration in range(1, MAX_STEPS + 1):
        change = step(params[active], active)
        whitened = whiten(change)
        size = (whitened * whitened).sum(axis=1)
        if iteration > 1:
            repeated = (whitened * previous).sum(axis=1) / previous_size
            max_step_size[repeated < 0] *= CYCLE_DAMPING
            # Steps in a consistent direction are not a cycle, so the bound grows again.
            max_step_size[(repeated > 0.9) & (repeated**2 * previous_size > 0.95 * size)] *= (
                STEP_SIZE_GROWTH
            )
            # The secant rule: the step size that would have cancelled the last step exactly.
            step_size = np.minimum(step_size / np.maximum(1 - repeated, 0.3), max_step_size)
        params[active] += step_size[:, None] * change
        has_converged = (np.sqrt(size) * np.minimum(max_step_size, 1) < tolerance) & (
            size < MAX_CYCLE_WIDTH**2
        )
        converged[active[has_converged]] = True
        is_active = ~has_converged & (size < 1e30)
        if not is_active.any():
            break
        active, step_size, max_step_size = (
            active[is_active],
            step_size[is_active],
            max_step_size[is_active],
        )
        previous, previous_size = whitened[is_active], size[is_active]
    return IterationResult(params, converged, iteration)
