"""The working regression of the location, whitened so that its information is the identity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from smaftsvm.estimators.interface import EstimatingEquations
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_inverse_root, compute_row_norms, compute_weighted_cross


def build_sum_matrix(units: Indices, weights: Array) -> sparse.csc_array:
    """Return the matrix that adds up the weighted rows of each unit."""
    return sparse.csc_array(
        (weights, units, np.arange(len(units) + 1)), (units.max() + 1, len(units))
    )


@dataclass(frozen=True)
class WhitenedModel:
    """The whitened working regression of some estimating equations."""

    equations: EstimatingEquations

    @cached_property
    def information(self) -> Array:
        """Each row's weighted curvature."""
        working = self.equations.working
        return working.rows.weights * working.curvature

    @cached_property
    def gram(self) -> Array:
        """The information of the design's columns, without the penalty."""
        matrix = self.equations.design.matrix
        return compute_weighted_cross(matrix, self.information, matrix)

    @cached_property
    def root(self) -> Array:
        """The whitening matrix: a square root of the inverse penalized information."""
        return compute_inverse_root(self.gram + np.diag(self.equations.design.penalty)).T

    @cached_property
    def unweighted_leverage(self) -> Array:
        """Each row's leverage for a unit of information."""
        return compute_row_norms(self.equations.design.matrix, self.root)

    @cached_property
    def leverage(self) -> Array:
        """Each weighted row's leverage."""
        return self.information * self.unweighted_leverage

    def whiten_rows(self, rows: Indices) -> Array:
        """Return `rows` of the design in whitened coordinates."""
        return self.equations.design.matrix[rows] @ self.root
