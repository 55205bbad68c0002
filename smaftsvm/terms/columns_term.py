"""The simplest penalized term: fixed columns, and one C to select."""

from dataclasses import replace

import numpy as np

from smaftsvm.support.arrays import Array, Indices
from smaftsvm.terms.bins import Bins
from smaftsvm.terms.design import Block
from smaftsvm.terms.interface import BandwidthGrid, BinnedFit, Candidate, PosteriorComponent


class ColumnsTerm:
    """A `PenalizedTerm` whose columns are those of `block`, with one bin for each row.

    `weights` are those of `rows`, the rows on which the columns are not zero.
    """

    bandwidth_grids: tuple[BandwidthGrid, ...] = ()

    def __init__(self, block: Block, weights: Array, rows: Indices | None = None) -> None:
        self._block, self.rows = block, rows
        columns = block.columns if rows is None else block.columns[rows]
        self.bins = Bins(columns, weights, np.arange(len(weights)))

    def penalized(self, candidate: Candidate) -> Array:
        """Return the penalised columns."""
        return self.bins.points[:, self._block.features.free :]

    def unpenalized(self, is_adjusted: bool) -> Array:
        """Return the leading, unpenalized columns."""
        return self.bins.points[:, : self._block.features.free]

    def block(self, candidate: Candidate, C: float = 1.0) -> Block:
        """Return the columns with this C."""
        return replace(self._block, C=C)

    def finalize(
        self,
        candidate: Candidate,
        fit: BinnedFit,
        min_edf: float,
        components: list[PosteriorComponent],
    ) -> Block:
        """Return the block with the fitted C and the posterior second moment."""
        root = np.hstack(
            [
                part
                for component in components
                for part in (component.covariance_root, component.means)
            ]
        )
        return replace(self._block, C=fit.C, moments=root @ root.T / fit.C)

    def expand_to_all_rows(self, candidate: Candidate) -> "ColumnsTerm":
        """Return this term, which has every row already."""
        return self
