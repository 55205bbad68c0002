"""The kernels of ``s()`` terms."""

import numpy as np
from scipy.spatial.distance import cdist

from smaftsvm.support.arrays import Array

WITH_BANDWIDTH = ("gaussian", "matern")
MIN_INPUTS_FOR_MATMUL = 5  # From this count, a matrix product is faster than `cdist`.


def _compute_squared_distances(left: Array, right: Array) -> Array:
    if left.shape[1] == 1:
        differences = left - right.T
        return np.square(differences, out=differences)
    if left.shape[1] < MIN_INPUTS_FOR_MATMUL:
        return cdist(left, right, "sqeuclidean")
    # Centring on one of the points avoids cancellation in the expanded square.
    left, right = left - left[0], right - left[0]
    left_augmented = np.column_stack([-2 * left, (left * left).sum(axis=1), np.ones(len(left))])
    right_augmented = np.column_stack(
        [right, np.ones(len(right)), np.einsum("ij,ij->i", right, right)]
    )
    squares = left_augmented @ right_augmented.T
    return np.abs(squares, out=squares)


def compute_kernel_matrix(
    kernel: str, left: Array, right: Array, sigma2: float | Array, degree: int
) -> Array:
    """Return the kernel between each row of `left` and each row of `right`.

    `sigma2` may be a column with an entry for each row of `left`.
    """
    if kernel == "linear":
        return left @ right.T
    if kernel == "polynomial":
        return (1 + left @ right.T) ** degree
    if kernel == "cubic":
        # Its norm is the integral of the squared second derivative, for inputs from zero up.
        low = np.maximum(np.minimum(left, right.T), 0)
        return low * low * (3 * np.maximum(left, right.T) - low) / 6
    distance = _compute_squared_distances(left, right)
    if kernel == "gaussian":
        distance *= -1 / sigma2
        # Results near underflow would slow every later product.
        return np.exp(np.maximum(distance, -200, out=distance), out=distance)
    if kernel == "exponential":
        return np.exp(-np.minimum(np.sqrt(distance / sigma2), 200))
    if kernel == "matern32":
        distance = np.minimum(np.sqrt(3 / sigma2 * distance), 200)
        return (1 + distance) * np.exp(-distance)
    distance = np.minimum(np.sqrt(5 / sigma2 * distance), 200)
    return (1 + distance + distance * distance / 3) * np.exp(-distance)
