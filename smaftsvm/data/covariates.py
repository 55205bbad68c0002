"""The right-hand sides of a model as arrays, free of pandas and patsy."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from smaftsvm.support.arrays import Array, Indices, Mask

KERNELS = ("gaussian", "matern", "polynomial", "linear", "cubic")


@dataclass(frozen=True)
class SmoothSpec:
    """The options of one ``s()`` term.

    Attributes
    ----------
    kernel : str
        One of `KERNELS`. The cubic kernel takes one input.
    sigma2 : float or None
        Squared bandwidth of the Gaussian and Matérn kernels; None chooses it from the data.
    scale : bool
        Whether the inputs are standardized first.
    degree : int
        Degree of the polynomial kernel.
    rank : int
        The maximum number of kernel features that the term may use.
    """

    kernel: str = "gaussian"
    sigma2: float | None = None
    scale: bool = True
    degree: int = 3
    rank: int = 200


@dataclass(frozen=True)
class SmoothInput:
    """The inputs of one curve or surface; ``s(z, by=g)`` gives one for each level.

    Attributes
    ----------
    name : str
        Label in tables, such as ``s(age)`` or ``s(age):sex[F]``.
    labels : tuple of str
        The expression behind each column of `values`.
    values : ndarray of shape (rows, inputs)
    spec : SmoothSpec
    rows : ndarray of bool or None
        The rows that the curve applies to, if not all.
    """

    name: str
    labels: tuple[str, ...]
    values: Array
    spec: SmoothSpec
    rows: Mask | None = None


@dataclass(frozen=True)
class LevelInput:
    """The level of each row in one ``re()`` term, from 0 up to `size`; -1 if it is unseen."""

    name: str
    codes: Indices
    size: int

    def indicators(self) -> sparse.csr_array:
        """Return a column for each level."""
        seen = self.codes >= 0
        layout = np.ones(seen.sum()), self.codes[seen], np.append(0, seen.cumsum())
        return sparse.csr_array(layout, (len(seen), self.size))


@dataclass(frozen=True)
class Covariates:
    """Finite right-hand sides, for fitting or for prediction.

    Attributes
    ----------
    linear : ndarray of shape (rows, p)
        Linear columns, without the intercept.
    smooths : tuple of SmoothInput
    dispersion, cure : ndarray of shape (rows, q)
        Columns of the dispersion and cure formulas, without the intercept; q may be 0.
    offset : ndarray or None
        Added to each row's location.
    levels : tuple of LevelInput
    """

    linear: Array
    smooths: tuple[SmoothInput, ...]
    dispersion: Array
    cure: Array
    offset: Array | None = None
    levels: tuple[LevelInput, ...] = ()

    def take(self, rows: Indices | Mask | slice) -> "Covariates":
        """Return the given rows."""
        smooths = tuple(
            replace(
                term, values=term.values[rows], rows=None if term.rows is None else term.rows[rows]
            )
            for term in self.smooths
        )
        offset = None if self.offset is None else self.offset[rows]
        levels = tuple(replace(term, codes=term.codes[rows]) for term in self.levels)
        ancillary = self.dispersion[rows], self.cure[rows]
        return Covariates(self.linear[rows], smooths, *ancillary, offset, levels)

    def plain(self, indices: Indices | None = None) -> Array:
        """Return the linear columns and then each smooth's inputs, or those at `indices`."""
        if indices is None and not self.smooths:
            return self.linear
        columns = [
            *self.linear.T,
            *(column for smooth in self.smooths for column in smooth.values.T),
        ]
        selected = columns if indices is None else [columns[index] for index in indices]
        return np.array(selected).reshape(len(selected), len(self.linear)).T
