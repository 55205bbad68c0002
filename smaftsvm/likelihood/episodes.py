"""Time-varying covariates: a subject's episodes accumulate one accelerated time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from smaftsvm.data.outcome import to_time
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array, Indices

MAX_LOG_SPEED = 300.0


@dataclass(frozen=True)
class Episodes:
    """Rows in order of subject and time.

    Attributes
    ----------
    first : ndarray of int
        The index of the first row of each row's subject.
    starts : ndarray
        The time from which each row's covariates hold: zero for a subject's first row.
    """

    first: Indices
    starts: Array

    @cached_property
    def last(self) -> Indices:
        """The index of each subject's last row."""
        return np.flatnonzero(np.diff(self.first, append=-1))

    def take(self, rows: slice) -> "Episodes":
        """Return a run of whole subjects."""
        return Episodes(self.first[rows] - rows.start, self.starts[rows])


class AcceleratedTime:
    """The integral of exp(-location) over a subject's history.

    The *effective location* at a time is the constant one that gives the same integral.
    """

    def __init__(self, episodes: Episodes, location: Array) -> None:
        continues = np.append(episodes.first[1:] == episodes.first[:-1], False)
        self._starts, self._bands = (
            episodes.starts,
            np.array([np.ones(len(location)), -1.0 * continues]),
        )
        self._speed = np.exp(-location.clip(-MAX_LOG_SPEED, MAX_LOG_SPEED))
        self._increments = continues * np.diff(episodes.starts, append=0.0) * self._speed
        self._elapsed = self._sum_previous(self._increments)

    def _accumulate(self, values: Array, backwards: bool = False) -> Array:
        # A bidiagonal solve restarts at each subject; one cumulative sum would lose small terms.
        return lapack.dtbtrs(self._bands, values, "L", "T" if backwards else "N", "U")[0]

    def _sum_previous(self, values: Array) -> Array:
        """Sum over each subject's earlier rows, for `values` that are zero on its last row."""
        return self._accumulate(np.roll(values, 1, axis=0))

    def _split_integral(self, rows: Indices | slice, log_time: Array) -> tuple[Array, Array]:
        """Return the integral up to some times, and the part of it within their own rows."""
        current = np.maximum(to_time(log_time, True) - self._starts[rows], 0) * self._speed[rows]
        return self._elapsed[rows] + current + 1e-300, current

    def compute_location(self, rows: Indices | slice, log_time: Array) -> Array:
        """Return the effective location at a time in each of `rows`."""
        return log_time - np.log(self._split_integral(rows, log_time)[0])

    def average_design(self, rows: Indices | slice, log_time: Array, design: Array) -> Array:
        """Return the Jacobian of the effective location in the coefficients of `design`."""
        total, current = self._split_integral(rows, log_time)
        previous = self._sum_previous(design * self._increments[:, None])[rows]
        return (previous + design[rows] * current[:, None]) / total[:, None]

    def distribute(self, rows: Indices | slice, log_time: Array, values: Array) -> Array:
        """Convert derivatives in the effective locations to those in every row's location."""
        total, current = self._split_integral(rows, log_time)
        scaled = np.zeros(len(self._speed))
        scaled[rows] = values / total
        result = self._increments * np.roll(self._accumulate(scaled, backwards=True), -1)
        result[rows] += scaled[rows] * current
        return result


def build_episodes(dataset: SurvivalData) -> tuple[SurvivalData, Episodes | None]:
    """Sort the rows by subject and time, and merge adjacent rows with equal covariates.

    So splitting a row cannot change a fit. The episodes are None if each subject is then one row.
    """
    if dataset.subjects is None:
        return dataset, None
    entry = dataset.outcome.entry
    entry = np.full(len(dataset), -np.inf) if entry is None else entry
    order = np.lexsort((entry, dataset.subjects))
    outcome, entry, subjects = dataset.outcome.take(order), entry[order], dataset.subjects[order]
    covariates = dataset.covariates.take(order)
    is_adjacent = (subjects[1:] == subjects[:-1]) & (entry[1:] <= outcome.lower[:-1])
    columns = [covariates.plain(), covariates.offset, *(one.rows for one in covariates.smooths)]
    values = np.column_stack([column for column in columns if column is not None])
    is_new = np.append(True, ~is_adjacent | (values[1:] != values[:-1]).any(axis=1))
    first_rows = np.flatnonzero(is_new)
    merged = dataset.take(order[np.append(first_rows[1:], len(order)) - 1])
    entry, subjects = entry[first_rows], subjects[first_rows]
    delayed_entry = entry if (entry > -np.inf).any() else None
    merged = replace(merged, outcome=replace(merged.outcome, entry=delayed_entry))
    is_first = np.append(True, subjects[1:] != subjects[:-1])
    if is_first.all():
        kind = "right" if delayed_entry is None else outcome.kind
        return replace(merged, outcome=replace(merged.outcome, kind=kind), subjects=None), None
    if not outcome.logged:
        raise InputError(
            "Time-varying covariates act on the speed of time, which needs transform='log'."
        )
    true_entry = merged.outcome.to_intervals().entry
    assert true_entry is not None
    first = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    return merged, Episodes(first, np.where(is_first, 0.0, to_time(true_entry, True)))
