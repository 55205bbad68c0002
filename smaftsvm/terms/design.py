"""The columns of a model: standardised linear ones, then a block for each smooth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from smaftsvm.support.arrays import Array
from smaftsvm.terms.bumps import Bumps
from smaftsvm.terms.features import FeatureMap


@dataclass(frozen=True)
class Linear:
    """The intercept and the linear columns, standardised so that units cannot matter."""

    columns: Array
    centre: Array
    scale: Array

    def to_original_units(self, coef: Array) -> Array:
        """Convert coefficients whose first entries, along the last axis, are these columns'."""
        coef, slopes = coef.copy(), slice(1, self.columns.shape[1])
        coef[..., slopes] /= self.scale
        coef[..., 0] -= coef[..., slopes] @ self.centre
        return coef


def standardize_columns(values: Array, weights: Array) -> Linear:
    """Return a column of ones, then `values` with weighted mean zero and variance one."""
    columns = np.empty((len(values), 1 + values.shape[1]), order="F")
    columns[:, 0] = 1.0
    normalized_weights = weights / weights.sum()
    centre = normalized_weights @ values
    centred = np.subtract(values, centre, out=columns[:, 1:])
    scale = np.sqrt(np.einsum("i,ij,ij->j", normalized_weights, centred, centred))
    centred /= scale
    return Linear(columns, centre, scale)


@dataclass(frozen=True)
class Block:
    """A smooth's columns on the training rows, with the map that made them and their C.

    `moments` is the posterior second moment of the penalized coefficients, divided by C; None
    stands for the prior. `bumps` is set if the bandwidth of a univariate smooth was selected.
    """

    features: FeatureMap
    columns: Array
    C: float
    moments: Array | None = None
    bumps: Bumps | None = None

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.features.size

    def build(self, columns: Array) -> "Block":
        """Return the block with its values copied to these columns, as a `LazyBlock` would."""
        columns[:] = self.columns
        return replace(self, columns=columns)

    @property
    def penalty(self) -> Array:
        """The penalty on each column."""
        return (np.arange(self.features.size) >= self.features.free) / self.C

    @property
    def prior_covariance(self) -> Array:
        """The coefficients' prior covariance for the smoothing bias, in the units of C."""
        free, size = self.features.free, self.features.size
        covariance = np.zeros((size, size))
        covariance[free:, free:] = np.eye(size - free) if self.moments is None else self.moments
        return self.C * covariance


class LazyBlock(NamedTuple):
    """A block that is built on demand, directly into the design matrix to avoid a copy.

    `build` fills `size` columns, and returns the block that has them.
    """

    size: int
    build: Callable[[Array], Block]

    def materialize(self, row_count: int) -> Block:
        """Return the block in a newly allocated array."""
        return self.build(np.empty((self.size, row_count)).T)


@dataclass(frozen=True)
class Design:
    """All columns of a model.

    Attributes
    ----------
    matrix : ndarray
        Column-major; the blocks' columns are views of it.
    linear : ndarray
        Its leading columns, stored separately so that `matrix` can be released.
    blocks : tuple of Block
    indices : tuple of slice
        Each block's columns in the matrix.
    ridge : ndarray
        The penalty on each linear column.
    """

    matrix: Array
    linear: Array
    blocks: tuple[Block, ...]
    indices: tuple[slice, ...]
    ridge: Array

    @classmethod
    def of(
        cls, linear: Array, blocks: Sequence[Block | LazyBlock], ridge: Array | None = None
    ) -> "Design":
        """Concatenate the linear columns and the blocks."""
        edges = [*accumulate([linear.shape[1], *(block.size for block in blocks)])]
        matrix, indices = linear, tuple(map(slice, edges[:-1], edges[1:], strict=True))
        if blocks:
            matrix = np.empty((edges[-1], len(linear))).T
            matrix[:, : edges[0]] = linear
        built = [block.build(matrix[:, span]) for block, span in zip(blocks, indices, strict=True)]
        ridge = np.zeros(edges[0]) if ridge is None else ridge
        return cls(matrix, linear, tuple(built), indices, ridge)

    def penalized(self, penalty: Array) -> "Design":
        """Return the design with this penalty on each column."""
        blocks = []
        for block, span in zip(self.blocks, self.indices, strict=True):
            ratio = block.penalty[-1] / penalty[span.stop - 1]
            blocks.append(block if abs(ratio - 1) < 1e-9 else replace(block, C=block.C * ratio))
        return replace(self, blocks=tuple(blocks), ridge=penalty[: len(self.ridge)])

    @property
    def penalty(self) -> Array:
        """The penalty on each column."""
        return np.concatenate([self.ridge, *(block.penalty for block in self.blocks)])

    @property
    def prior_covariance(self) -> Array:
        """The coefficients' prior covariance for the smoothing bias; zero if unpenalized."""
        variance = 1 / np.where(self.ridge > 0, self.ridge, np.inf)
        covariance = np.diag(np.append(variance, np.zeros(self.matrix.shape[1] - len(variance))))
        for block, span in zip(self.blocks, self.indices, strict=True):
            covariance[span, span] = block.prior_covariance
        return covariance
