"""The basis functions of the transformation, evaluated at many points."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from smaftsvm.support.arrays import Array

_HANKEL = np.add.outer(np.arange(4), np.arange(4))
_DERIVATIVE = np.diag([1.0, 2.0, 3.0], 1)


class BasisWeights(NamedTuple):
    """Each point's multiplier of the basis functions, and of their derivatives; None is zero."""

    value: Array
    slope: Array | None = None
    curvature: Array | None = None


class Basis(Protocol):
    """The basis functions of h at some points.

    `weights` combine them and their derivatives into a matrix B, with a row for each point.

    Attributes
    ----------
    values : tuple
        h and its first three derivatives.
    """

    @property
    def values(self) -> tuple[Array, Array | float, Array | float, Array | float]: ...  # noqa: D102

    def project(self, weights: BasisWeights, columns: Array | None = None) -> Array:
        """Return ``B.T @ columns``, or the sum of the rows of B."""

    def expand(self, weights: BasisWeights, coef: Array) -> Array:
        """Return ``B @ coef``."""

    def compute_gram(self, value_weights: Array, slope_weights: Array) -> Array:
        """Return the weighted outer products of the basis, plus those of its derivative."""


class LinearBasis:
    """The functions 1 and u."""

    def __init__(self, residual: Array, coef: Array) -> None:
        self.values = coef[0] + coef[1] * residual, coef[1], 0.0, 0.0
        self._residual = residual

    def _combine(self, weights: BasisWeights) -> Array:
        linear = weights.value * self._residual
        return np.array(
            [weights.value, linear if weights.slope is None else linear + weights.slope]
        )

    def project(self, weights: BasisWeights, columns: Array | None = None) -> Array:  # noqa: D102
        return (
            self._combine(weights).sum(axis=1)
            if columns is None
            else self._combine(weights) @ columns
        )

    def expand(self, weights: BasisWeights, coef: Array) -> Array:  # noqa: D102
        return (coef.T @ self._combine(weights)).T

    def compute_gram(self, value_weights: Array, slope_weights: Array) -> Array:  # noqa: D102
        rows = self._combine(BasisWeights(value_weights))
        gram = np.array([rows.sum(axis=1), rows @ self._residual])
        gram[1, 1] += slope_weights.sum()
        return gram


class SplineBasis:
    """Each point has four monomials in its knot interval, so cost does not grow with the knots."""

    def __init__(self, residual: Array, coef: Array, knots: Array, polynomials: Array) -> None:
        if len(residual) < 128 * len(knots):
            index = knots.searchsorted(residual)
        else:  # Branch-free, and so faster than bisection on many points.
            index = (
                (residual > knots[:, None])
                .view(np.uint8)
                .sum(axis=0, dtype=np.uint8)
                .astype(np.intp)
            )
        distance = residual - np.append(knots[0], knots).take(index)
        constant, linear, square, cube = (polynomials @ coef).take(index, axis=1)
        third = 6 * cube
        second = 2 * square + third * distance
        self.values = (
            constant + distance * (linear + distance * (square + distance * cube)),
            linear + distance * (square + second / 2),
            second,
            third,
        )
        self._polynomials, self._index, self._distance = polynomials, index, distance

    @cached_property
    def _operator(self) -> sparse.csc_array:
        """The pattern of the monomials, with a column for each point; `data` is overwritten."""
        count, stride = len(self._index), self._polynomials.shape[1]
        indices = (np.arange(4 * stride, dtype=np.int32).reshape(4, stride).T.copy()).take(
            self._index, axis=0
        )
        row_starts = np.arange(0, 4 * count + 1, 4, dtype=np.int32)
        layout = np.empty(4 * count), indices.ravel(), row_starts
        return sparse.csc_array(layout, (4 * stride, count))

    def _combine(self, weights: BasisWeights) -> sparse.csc_array:
        """Return the multipliers of the monomials, by Leibniz's rule for each further factor t."""
        value, slope, curvature = weights
        data = self._operator.data.reshape(-1, 4)
        for power in range(3):
            data[:, power], value = value, value * self._distance
            if slope is not None:
                value += slope
                slope = (
                    slope * self._distance
                    if curvature is None
                    else slope * self._distance + 2 * curvature
                )
            if curvature is not None and power < 1:
                curvature = curvature * self._distance
        data[:, 3] = value
        return self._operator

    def project(self, weights: BasisWeights, columns: Array | None = None) -> Array:  # noqa: D102
        sums = self._combine(weights) @ (np.ones(len(self._index)) if columns is None else columns)
        return self._polynomials.reshape(len(sums), -1).T @ sums

    def expand(self, weights: BasisWeights, coef: Array) -> Array:  # noqa: D102
        return self._combine(weights).T @ (self._polynomials.reshape(-1, len(coef)) @ coef)

    def compute_gram(self, value_weights: Array, slope_weights: Array) -> Array:  # noqa: D102
        polynomials, cubes = self._polynomials, self._distance * self._distance * self._distance
        operator = self._combine(BasisWeights(np.ones(len(cubes))))
        gram = np.zeros((polynomials.shape[2],) * 2)
        derivatives = (_DERIVATIVE @ polynomials.reshape(4, -1)).reshape(polynomials.shape)
        for weights, table in ((value_weights, polynomials), (slope_weights, derivatives)):
            low, high = (
                (operator @ weights).reshape(4, -1),
                (operator @ (weights * cubes)).reshape(4, -1),
            )
            products = np.einsum("abi,bij->aij", np.concatenate([low, high[1:]])[_HANKEL], table)
            gram += table.reshape(-1, len(gram)).T @ products.reshape(-1, len(gram))
        return gram
