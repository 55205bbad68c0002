"""The independent sampling units of a dataset, and sums over them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.inference.leverage import build_sum_matrix
from smaftsvm.support.arrays import Array, Indices


@dataclass(frozen=True)
class Units:
    """A dataset's clusters, or else its subjects."""

    dataset: SurvivalData

    @cached_property
    def codes(self) -> Indices:
        """Each row's unit."""
        return np.arange(len(self.dataset)) if self.dataset.units is None else self.dataset.units

    @property
    def is_iid(self) -> bool:
        """Whether the units are subjects without clusters or sampling weights."""
        return self.dataset.has_frequency_weights and self.dataset.groups is None

    @cached_property
    def frequencies(self) -> Array:
        """Each unit's frequency weight: its number of independent subjects."""
        if self.is_iid and self.dataset.units is None:
            return self.dataset.weights
        frequencies = np.ones(self.codes.max() + 1)
        if self.is_iid:
            frequencies[self.codes] = self.dataset.weights
        return frequencies

    @cached_property
    def weights(self) -> Array:
        """Each row's weight, apart from its unit's frequency weight."""
        return np.ones(len(self.dataset)) if self.is_iid else self.dataset.weights

    def sum_by_unit(self, values: Array) -> Array:
        """Sum per-row values over each unit."""
        return (
            values if self.dataset.units is None else np.bincount(self.codes, values).astype(float)
        )

    def sum_weighted_rows(self, values: Array, matrix: Array) -> Array:
        """Sum the rows of a matrix, times `values`, over each unit."""
        if self.dataset.units is None:
            return matrix * values[:, None]
        # Column by column, since a sparse product would copy a column-major matrix.
        totals = [self.sum_by_unit(column * values) for column in matrix.T]
        return np.reshape(totals, (len(totals), len(self.frequencies))).T

    def sum_scores(self, batches: Iterable[tuple[Indices | slice, Array]], size: int) -> Array:
        """Return each unit's contribution to `size` equations, per unit of frequency weight.

        `batches` yields row indices and their unweighted scores.
        """
        totals = np.zeros((len(self.frequencies), size))
        for rows, scores in batches:
            if self.dataset.units is None:
                totals[rows] = scores if self.is_iid else scores * self.weights[rows, None]
            else:
                codes, inverse_codes = np.unique(self.codes[rows], return_inverse=True)
                totals[codes] += build_sum_matrix(inverse_codes, self.weights[rows]) @ scores
        return totals
