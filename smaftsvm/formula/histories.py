"""Start-stop episodes grouped by subject, for time-varying covariates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_rows
from smaftsvm.formula.table import Table
from smaftsvm.formula.times import Times
from smaftsvm.formula.values import factorize_values
from smaftsvm.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Paths:
    """The covariate paths of subjects: which episodes belong to each, and when they start.

    Attributes
    ----------
    subjects : ndarray of int
        For each row, its subject's index in `labels`.
    starts : ndarray
        For each row, the start of its episode, in the data's time unit.
    labels : pandas.Index
        The subjects' ids, in order of first appearance.
    """

    subjects: Indices
    starts: Array
    labels: pd.Index

    @classmethod
    def read(cls, table: Table, column: str, starts: Array) -> "Paths":
        """Group the rows by the ids in a column."""
        subjects, labels = factorize_values(table.values(column), column, sort=False)
        return cls(subjects, starts, pd.Index(labels, name=column, tupleize_cols=False))

    def take(self, rows: Indices) -> "Paths":
        """Return the given rows."""
        subjects, kept = pd.factorize(self.subjects[rows])
        return Paths(subjects, self.starts[rows], self.labels[kept])

    @cached_property
    def consecutive_pairs(self) -> tuple[Indices, Indices]:
        """The row indices (earlier, later) of each pair of consecutive episodes of a subject."""
        order = np.lexsort((self.starts, self.subjects))
        same = self.subjects[order[1:]] == self.subjects[order[:-1]]
        return order[:-1][same], order[1:][same]

    def flag_continued(self, stops: Array) -> Mask:
        """Flag the rows that end where their subject's next row starts."""
        earlier, later = self.consecutive_pairs
        continued = np.zeros(len(stops), dtype=bool)
        continued[earlier] = self.starts[later] <= stops[earlier]
        return continued

    def check_no_overlap(self, overlapping: Mask, index: pd.Index) -> None:
        """Raise if `overlapping` flags any of the `consecutive_pairs`."""
        if overlapping.any():
            rows = self._format_rows([part[overlapping] for part in self.consecutive_pairs], index)
            raise InputError(
                f"Rows of one subject overlap in time: {rows}. Each must start at or after the "
                f"stop of the one before. If {self.labels.name} names clusters of separate "
                "subjects, pass it as groups= and not as id=."
            )

    def _format_rows(self, positions: list[Indices], index: pd.Index) -> str:
        mask = np.zeros(len(index), dtype=bool)
        mask[np.concatenate(positions)] = True
        return format_rows(mask, index)

    def validate_episodes(self, times: Times, index: pd.Index) -> None:
        """Raise if a subject's episodes overlap or have an event before the last one."""
        earlier, later = self.consecutive_pairs
        self.check_no_overlap(self.starts[later] < times.lower[earlier], index)
        if (has_early_event := times.upper[earlier] < np.inf).any():
            raise InputError(
                "There is an event before the subject's last row in "
                f"{self._format_rows([earlier[has_early_event]], index)}. The status must be 0 in "
                "all of a subject's rows but the last. Of repeated events, keep the rows up to "
                "the first."
            )
        if len(earlier) and not times.logged:
            raise InputError(
                "Time-varying covariates accumulate exposure, so they need untransformed times. "
                'Leave out transform="identity".'
            )

    def check_constant(self, values: Array | Indices, label: str, index: pd.Index) -> None:
        """Raise if `values` vary within a subject."""
        earlier, later = self.consecutive_pairs
        tolerance = 1e-12 * np.abs(values[earlier])
        if (changes := np.abs(values[later] - values[earlier]) > tolerance).any():
            raise InputError(
                f"{label} must be the same in all rows of a subject, but changes in "
                f"{self._format_rows([later[changes]], index)}. Give each subject one value, such "
                "as that of its first row."
            )

    def compute_follow_up_fractions(self, stops: Array) -> Array:
        """Return each episode's fraction of its subject's follow-up time."""
        if len(self.labels) == len(stops):
            return np.ones(len(stops))
        # A subject who failed at time 0 has one episode of zero length.
        lengths = np.maximum(stops - self.starts, np.finfo(float).tiny)
        return lengths / np.bincount(self.subjects, lengths)[self.subjects]
