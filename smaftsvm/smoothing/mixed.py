"""A weighted linear model with dense columns and one factor, whose levels are eliminated.

The factor's block of the information is diagonal, so its Schur complement costs time and memory in
proportion to the rows and the levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross


def sum_by_level(levels: sparse.csr_array, weights: Array, columns: Array) -> Array:
    """Return each level's weighted sum of each column."""
    if not levels.nnz:
        return np.zeros((levels.shape[1], columns.shape[1]))
    weighted = levels.T.multiply(weights).tocsr()
    return np.array([weighted @ column for column in columns.T]).T


@dataclass(frozen=True)
class Mixed:
    """The information of the dense columns, between them and the levels, and of the levels."""

    gram: Array
    cross: Array
    diagonal: Array

    @classmethod
    def of(cls, dense: Array, levels: sparse.csr_array, weights: Array) -> "Mixed":
        """Return the information of weighted rows; `levels` may have no columns."""
        cross = sum_by_level(levels, weights, dense)
        return cls(compute_weighted_cross(dense, weights, dense), cross, weights @ levels)


class Posterior:
    """The normal posterior of a mixed model's coefficients, the levels' last.

    Attributes
    ----------
    own : ndarray
        Each level's variance, given the dense coefficients.
    lean : ndarray
        Minus the derivative of each level's conditional mean in each dense coefficient.
    """

    def __init__(self, model: Mixed, precision: Array) -> None:
        self.precision, self.size = precision, len(model.gram)
        self.own = 1 / (model.diagonal + precision[self.size :])
        self.lean = model.cross * self.own[:, None]
        self.information = model.gram - model.cross.T @ self.lean
        # Relative to the whole information, since eliminating the levels loses digits.
        jitter = 1e-12 * model.gram.diagonal() + 1e-100
        self.information += np.diag(precision[: self.size] + jitter)
        self.factor = np.linalg.cholesky(self.information), True

    def solve(self, vector: Array) -> Array:
        """Return the covariance times a vector."""
        level_part = vector[self.size :]
        dense = vector[: self.size] - level_part @ self.lean
        dense = cho_solve(self.factor, dense) if self.size else dense
        return np.append(dense, self.own * level_part - self.lean @ dense)

    def evidence(self, gradient: Array) -> float:
        """Return the log marginal likelihood, up to a constant, given the `gradient` at zero."""
        log_determinant = 2 * np.log(self.factor[0].diagonal()).sum() - np.log(self.own).sum()
        log_determinant -= np.log(self.precision[self.precision > 0]).sum()
        return float(gradient @ self.solve(gradient) - log_determinant) / 2

    @cached_property
    def covariance(self) -> Array:
        """The marginal covariance of the dense coefficients."""
        return cho_solve(self.factor, np.eye(self.size))

    @property
    def edf(self) -> Array:
        """Each coefficient's degrees of freedom."""
        levels = self.own + np.einsum("ij,ij->i", self.lean @ self.covariance, self.lean)
        return 1 - np.append(self.covariance.diagonal(), levels) * self.precision
