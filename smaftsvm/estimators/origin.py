"""Shift the origin of the errors when their scale differs between rows."""

from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix


def project_scale(columns: Array, weights: Array, scales: Array) -> Array:
    """Return the coefficients of the projection of `scales` on `columns`, by relative error.

    By absolute error, one outlying row with a very large scale would dominate them.
    """
    return invert_matrix(compute_weighted_cross(columns, weights / scales**2, columns)) @ (
        (weights / scales) @ columns
    )


def differentiate_scale_projection(
    columns: Array, weights: Array, scales: Array, design: Array
) -> Array:
    """Return the change of `project_scale` for each column of the log scale's `design`, by row."""
    gram = compute_weighted_cross(columns, weights / scales**2, columns)
    return compute_weighted_cross(design, weights / scales, columns) @ invert_matrix(gram)
