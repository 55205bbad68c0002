"""The dual problem on a working set of rows, solved by quadprog, and its duality gap."""

import numpy as np
from quadprog import solve_qp
from scipy.linalg import lapack, qr

from smaftsvm.optimize.band import Band
from smaftsvm.optimize.interior_point import Iterate
from smaftsvm.optimize.linear import compute_cholesky, solve_cholesky
from smaftsvm.support.arrays import Array, Indices

# quadprog needs a definite matrix. Ridges of this size on the slopes and on the coefficients, in
# the path's own metric, keep its eigenvalues between _RIDGE and 1 / _RIDGE whatever the data.
_RIDGE = 1e-4
_EXTRA_ROWS = 15


def choose_rows(band: Band, point: Iterate) -> tuple[Indices, Array] | None:
    """Return the working set and every row's fraction, or None if too many are undecided."""
    if point.progress > 0.2:
        return None
    size = band.design.shape[1] + _EXTRA_ROWS
    bound_distance = point.bound_distance
    undecided = np.flatnonzero(bound_distance > min(0.1, 3 * np.sqrt(point.progress)))
    if len(undecided) <= size:
        # A threshold, unlike a count, treats tied rows alike whatever their order.
        cut = (
            np.partition(bound_distance, -size - 1)[-size - 1]
            if len(bound_distance) > size
            else 0.0
        )
        rows = np.flatnonzero(bound_distance > 1.000001 * cut)
        fraction = np.rint(point.fraction)
    elif point.progress < 1e-6:
        # Ties allow any number of interpolated rows; a spanning subset represents them.
        scaled = band.design[undecided].T * np.sqrt(point.normal_weights[undecided])
        rows = undecided[qr(scaled, mode="r", pivoting=True, overwrite_a=True)[1][:size]]
        fraction = np.rint(point.fraction)
        fraction[undecided] = point.fraction[undecided]
    else:
        return None
    # Bounds that are equal up to rounding error could make quadprog cycle.
    box_width = band.span[rows] / np.sqrt(point.normal_weights[rows])
    rows = rows[box_width > 1e-6 * box_width.max(initial=0.0)]
    fraction[rows] = point.fraction[rows]
    return rows, fraction


def solve_rows(band: Band, point: Iterate, rows: Indices, fraction: Array) -> tuple[Array, float]:
    """Optimize the slopes of `rows`, holding the others at `fraction`.

    Returns
    -------
    coef : ndarray
    gap : float
        The relative duality gap over the whole band, plus any violation of the dual constraints.
    """
    root = np.sqrt(point.normal_weights[rows])
    scaled, response = band.design[rows] * root[:, None], band.response[rows] * root
    box_width = band.span[rows] / root
    below = -box_width * fraction[rows]
    above = below + box_width
    linear_term = band.linear_term + (band.span * fraction) @ band.design
    factor = compute_cholesky(_RIDGE * point.normal + band.penalty)

    def compute_coef(coef: Array, moves: Array) -> Array:
        """Return the coefficients implied by the changes `moves` of the slopes."""
        return coef + solve_cholesky(factor, linear_term + moves @ scaled - band.penalty @ coef)

    coef, moves = point.coef, np.zeros(len(rows))
    if len(rows):
        whitened = lapack.dtrtrs(factor, scaled.T, trans=1)[0]
        hessian = whitened.T @ whitened + _RIDGE * np.eye(len(rows))
        moves, free = _minimize_in_box(
            hessian, response - scaled @ compute_coef(coef, moves), below, above
        )
        if len(free):
            # Re-centring both ridges on the answer removes their effect: the free rows land on
            # the fit, even where they are too few or too many to fix it alone.
            free_factor = compute_cholesky(hessian[free][:, free])
            for _ in range(2):
                coef = compute_coef(coef, moves)
                working_residual = response - scaled @ compute_coef(coef, moves)
                moves[free] += solve_cholesky(free_factor, working_residual[free])
    coef = compute_coef(coef, moves)

    moves = np.minimum(np.maximum(moves, below), above)
    fraction = fraction.copy()
    fraction[rows] += moves / box_width
    residual = band.response - band.design @ coef
    gap = band.span @ (np.maximum(residual, 0) - fraction * residual)
    dual_residual = linear_term + moves @ scaled - band.penalty @ coef
    violation = np.sqrt(dual_residual @ dual_residual / band.span.sum())
    return coef, gap / band.magnitude(coef, residual) + 1e-2 * violation


def _minimize_in_box(
    hessian: Array, linear: Array, below: Array, above: Array
) -> tuple[Array, Indices]:
    """Minimize ``½ x' hessian x - linear x`` within bounds; also return the x's not on one."""
    # Beyond this size a linear term fixes its x at a bound, and only adds rounding error.
    max_linear = 2 * np.abs(hessian) @ (above - below)
    linear = np.minimum(np.maximum(linear, -max_linear), max_linear)
    identity = np.eye(len(linear))
    constraints = np.concatenate([identity, -identity], axis=1)
    unit = (above - below).max()  # quadprog's tolerance is absolute
    x, *_, active = solve_qp(
        hessian, linear / unit, constraints, np.concatenate([below, -above]) / unit
    )
    x *= unit
    active = active[active > 0] - 1
    bound = active % len(x)
    x[bound] = np.concatenate([below, above])[active]
    return x, np.flatnonzero(np.bincount(bound, minlength=len(x)) == 0)
