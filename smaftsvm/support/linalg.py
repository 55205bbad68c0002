"""Weighted products and symmetric solves on tall matrices."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from smaftsvm.support.arrays import Array

CHUNK_CELLS = 1 << 16  # Keeps each block of a tall matrix in the processor's cache.


def iterate_chunks(count: int, width: int) -> Iterator[slice]:
    """Yield slices of `count` rows, each of which fits in the CPU cache at `width` columns."""
    step = max(CHUNK_CELLS // max(width, 1), 1024)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def compute_weighted_cross(left: Array, weights: Array, right: Array) -> Array:
    """Return ``left.T @ diag(weights) @ right`` without a full-size temporary."""
    total = np.zeros((left.shape[1], right.shape[1]))
    # BLAS halves the work of a matrix times its own transpose, which pays once it is wide.
    symmetric = left is right and left.shape[1] > 32
    for rows in iterate_chunks(len(weights), left.shape[1]):
        if not symmetric:
            total += (left[rows].T * weights[rows]) @ right[rows]
            continue
        scaled = left[rows].T * np.sqrt(np.abs(weights[rows]))
        total += scaled @ scaled.T
        if (negative := scaled[:, weights[rows] < 0]).size:
            total -= 2 * (negative @ negative.T)
    return total


def invert_matrix(matrix: Array) -> Array:
    """Invert a positive semi-definite matrix; directions lost to rounding get a huge variance."""
    if not matrix.size:
        return matrix
    root = np.sqrt(np.abs(matrix.diagonal())) + 1e-100
    outer = root[:, None] * root
    identity = np.eye(len(root))
    return lapack.dgesv(matrix / outer + 1e-13 * identity, identity)[2] / outer


def compute_inverse_root(matrix: Array) -> Array:
    """Return R such that ``R.T @ R`` is a generalized inverse of a semi-definite matrix."""
    scale = np.sqrt(np.abs(matrix.diagonal())) + 1e-100
    factor, order, rank, _ = lapack.dpstrf(matrix / scale / scale[:, None], tol=1e-13, lower=True)
    root = np.zeros((rank, len(matrix)))
    root[:, order[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
    return root / scale


def compute_square_root(covariance: Array) -> Array:
    """Return R with ``R.T @ R = covariance``, from the correlations' unique symmetric root."""
    scale = np.sqrt(np.abs(covariance.diagonal())) + 1e-100
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T * scale


def orient_columns(directions: Array, reference: Array | None = None) -> Array:
    """Flip each column's sign so that its inner product with `reference` is non-negative.

    An eigenvector's sign is arbitrary, but seeded draws of its coefficient must not be.
    """
    if reference is None:
        reference = np.cos(np.arange(len(directions)))
    return directions * np.where(reference @ directions < 0, -1, 1)


def make_positive_definite(matrix: Array) -> Array:
    """Return a symmetric matrix unchanged if positive definite, or with absolute eigenvalues."""
    if not lapack.dpotrf(matrix, clean=False)[1]:
        return matrix
    scale = np.outer(*[np.sqrt(np.abs(matrix.diagonal())) + 1e-100] * 2)
    values, vectors = np.linalg.eigh(matrix / scale)
    return (vectors * np.maximum(np.abs(values), 1e-12)) @ vectors.T * scale


def compute_row_norms(matrix: Array, root: Array) -> Array:
    """Return each row's squared length after multiplying it by `root`."""
    norms = np.empty(len(matrix))
    for rows in iterate_chunks(*matrix.shape):
        mapped = root.T @ matrix[rows].T
        norms[rows] = np.einsum("ij,ij->j", mapped, mapped)
    return norms
