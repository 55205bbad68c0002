"""The subjects to predict for: one row of covariates each, or several episodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.data.covariates import Covariates
from smaftsvm.support.arrays import Array, Indices


@dataclass(frozen=True)
class Chain:
    """Episodes, sorted by subject and then by time.

    Attributes
    ----------
    counts : ndarray of int
        How many rows each subject has.
    starts : ndarray
        The time from which each row's values hold, which is zero for a subject's first.
    """

    counts: Indices
    starts: Array

    @classmethod
    def of(cls, subjects: Indices, starts: Array) -> tuple["Chain", Indices]:
        """Return the chain of rows that come in any order, and their indices in its order."""
        order = np.lexsort((starts, subjects))
        counts, starts = np.unique(subjects, return_counts=True)[1], starts[order]
        starts[np.cumsum(counts) - counts] = 0.0
        return cls(counts, starts), order

    @cached_property
    def first(self) -> Indices:
        """Each subject's first row."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def subject_index(self) -> Indices:
        """Each row's subject."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def lengths(self) -> Array:
        """Each episode's duration; a subject's last is infinite."""
        lengths = np.diff(self.starts, append=np.inf)
        lengths[self.first + self.counts - 1] = np.inf
        return lengths

    def total(self, values: Array) -> Array:
        """Return each subject's sum of values, whose last axis runs over the rows."""
        return np.add.reduceat(values, self.first, axis=-1)

    def sum_before(self, values: Array) -> Array:
        """Return for each row the sum over its subject's earlier rows.

        A segmented prefix sum keeps one subject's rounding error out of the others' sums.
        """
        episode_index = np.arange(values.shape[-1]) - self.first[self.subject_index]
        sums, offset = np.where(episode_index > 0, np.roll(values, 1, -1), 0.0), 1
        while offset < episode_index.max(initial=0):
            sums += np.where(episode_index > offset, np.roll(sums, offset, -1), 0.0)
            offset *= 2
        return sums


@dataclass(frozen=True)
class Profiles:
    """Covariates with a row for each subject, or with the rows of a `chain`."""

    covariates: Covariates
    chain: Chain | None = None

    def __len__(self) -> int:
        return len(self.covariates.linear if self.chain is None else self.chain.counts)

    @property
    def counts(self) -> Indices:
        """How many rows each subject has."""
        return np.ones(len(self), dtype=np.intp) if self.chain is None else self.chain.counts

    def take(self, subjects: Indices) -> "Profiles":
        """Return the subjects at the given indices."""
        if self.chain is None:
            return Profiles(self.covariates.take(subjects))
        counts = self.chain.counts[subjects]
        offsets = self.chain.first[subjects] - (np.cumsum(counts) - counts)
        rows = np.repeat(offsets, counts) + np.arange(counts.sum())
        return Profiles(self.covariates.take(rows), Chain(counts, self.chain.starts[rows]))
