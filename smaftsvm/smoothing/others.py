"""The other terms of the working regression, while one term is tuned."""

import numpy as np

from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.linalg import compute_weighted_cross


class OtherTerms:
    """The linear columns and a queue of blocks, with their cross-products.

    The working model minimises ``Σ weights f² / 2 - target f`` over fitted values f.

    Attributes
    ----------
    gram, linear_term, penalty : ndarray
        The columns' weighted cross-products, their products with `target`, and their penalties.
    """

    def __init__(self, weights: Array, target: Array) -> None:
        self.weights, self.target = weights, target
        self.gram, self.linear_term, self.penalty = np.empty((0, 0)), np.empty(0), np.empty(0)
        self._blocks: list[tuple[Array, Mask | None]] = []

    def select_overlapping(self, rows: Indices | None) -> tuple[Indices, list[Array]]:
        """Return the indices of the columns that are nonzero on `rows`, and their blocks there."""
        indices, parts, first = [], [], 0
        for columns, row_mask in self._blocks:
            if rows is None or row_mask is None or row_mask[rows].any():
                indices.append(np.arange(first, first + columns.shape[1]))
                parts.append(columns if rows is None else columns.T[:, rows].T)
            first += columns.shape[1]
        return np.concatenate(indices), parts

    def append(self, columns: Array, penalty: Array, rows: Indices | None = None) -> None:
        """Append a block that is zero outside `rows`."""
        weights, target, row_mask = self.weights, self.target, None
        if rows is not None:
            row_mask = np.zeros(len(weights), dtype=bool)
            row_mask[rows] = True
            weights, target = weights[rows], target[rows]
        self._blocks.append((columns, row_mask))
        indices, parts = self.select_overlapping(rows)
        previous_size = len(self.gram)
        gram = np.zeros((previous_size + len(penalty),) * 2)
        gram[:previous_size, :previous_size] = self.gram
        cross = [compute_weighted_cross(part, weights, parts[-1]) for part in parts]
        gram[indices, previous_size:] = np.vstack(cross)
        gram[previous_size:, :previous_size] = gram[:previous_size, previous_size:].T
        self.gram, self.linear_term = gram, np.append(self.linear_term, target @ parts[-1])
        self.penalty = np.append(self.penalty, penalty)

    def pop_first_block(self) -> None:
        """Remove the first block after the linear one."""
        first = self._blocks[0][0].shape[1]
        kept = np.r_[:first, first + self._blocks.pop(1)[0].shape[1] : len(self.gram)]
        self.gram = self.gram[np.ix_(kept, kept)]
        self.linear_term, self.penalty = self.linear_term[kept], self.penalty[kept]

    def subsample(self, rows: Indices) -> "OtherTerms":
        """Return the same model on a sample of the rows."""
        indices, parts = self.select_overlapping(rows)
        sample = OtherTerms(self.weights[rows], self.target[rows])
        sample.append(np.hstack(parts), self.penalty[indices])
        return sample
