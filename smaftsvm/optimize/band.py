"""A problem of zero width, restricted to the rows near a starting fit and rescaled."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from smaftsvm.optimize.linear import compute_cholesky
from smaftsvm.optimize.problem import Problem
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.support.linalg import compute_weighted_cross


@dataclass(frozen=True)
class Band:
    """Minimize ``½ θ' penalty θ - linear_term θ + Σ span max(response - design θ, 0)``.

    The response is the starting fit's residual, in units of the expected change of that fit.

    Attributes
    ----------
    design, response, span, penalty : ndarray
    linear_term : ndarray
        The sum of the lower slopes, the omitted rows and the problem's linear term.
    basis : ndarray
        ``basis @ θ`` is the step in the problem's own coefficients. It makes the columns
        orthonormal, so that rounding does not mask a direction that only the penalty identifies.
    far_loss : float
        The size of the penalty and of the other rows' loss at the start.
    max_change : float
        A fit that moves further than this has left the band, which may have no minimum.
    """

    design: Array
    response: Array
    span: Array
    penalty: Array
    linear_term: Array
    basis: Array
    far_loss: float
    max_change: float

    def magnitude(self, coef: Array, residual: Array) -> float:
        """Return the size of the whole problem's objective, or else of its rounding error."""
        loss = self.span @ (np.abs(residual) + 1e-4 * (np.abs(self.response) + 1))
        return self.far_loss + loss + coef @ self.penalty @ coef


def build_band(
    problem: Problem, start: Array, residual: Array, near: Mask, unit_factor: float = 1.0
) -> Band:
    """Return the problem in which only the residuals of the `near` rows may change sign.

    `residual` is that of `start`, and `unit_factor` multiplies the expected change of the fit.
    """
    span, size = problem.upper - problem.lower, np.abs(residual)
    shrinkage = problem.penalty * start - problem.linear_term
    total = span @ size + problem.penalty @ start**2
    typical = total / span.sum() or 1.0
    linear_term = np.where(near | (residual < 0), problem.lower, problem.upper) @ problem.design

    rows = np.flatnonzero(near)
    design, span, size = problem.design[rows], span[rows], size[rows]
    near_loss = span @ size
    # Ties can leave every residual of the band at zero.
    unit = unit_factor * (0.2 * near_loss / span.sum() + 0.02 * typical * len(rows) / len(near))
    penalty = problem.penalty * unit
    normal = compute_weighted_cross(design, span, design)
    basis = lapack.dtrtri(compute_cholesky(normal + np.diag(penalty + 1e-14 * normal.diagonal())))[
        0
    ]
    return Band(
        design=(basis.T @ design.T).T,
        response=residual[rows] / unit,
        span=span,
        penalty=(basis.T * penalty) @ basis,
        linear_term=(linear_term - shrinkage) @ basis,
        basis=basis * unit,
        far_loss=max(total - near_loss, 0.0) / unit,
        max_change=5 * size.max() / unit + (20 if len(rows) < len(near) else 1000),
    )
