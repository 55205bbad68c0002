"""The subjects to predict for: their encoding, and their alignment with the input rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula import Encoded
from smaftsvm.prediction.profiles import Chain, Profiles
from smaftsvm.results.arguments import align_to_rows, to_finite_vector, to_float_array
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array, Mask

MAX_VALUES = 50_000_000
MAX_VALUES_WITH_INTERVALS = 5_000_000


@dataclass(frozen=True)
class Subjects:
    """The profiles of the complete subjects, and a mask of them among all subjects.

    `is_out_of_range` flags, among all subjects, those with a linear input outside its range.
    """

    profiles: Profiles
    complete: Mask
    index: pd.Index
    is_out_of_range: Mask | None = None

    def keep(self, is_kept: Mask) -> "Subjects":
        """Return the same subjects, with those outside `is_kept` flagged as incomplete."""
        if is_kept[self.complete].all():
            return self
        profiles = self.profiles.take(np.flatnonzero(is_kept[self.complete]))
        return replace(self, profiles=profiles, complete=self.complete & is_kept)

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Expand the complete subjects' values to all subjects, filling with NaN or False."""
        if len(values) == len(self.index):
            return values
        fill_value = False if values.dtype == bool else np.nan
        expanded = np.full((len(self.index), *values.shape[1:]), fill_value)
        expanded[self.complete] = values
        return expanded

    def condition_on_survival(self, given: Any, logged: bool) -> tuple["Subjects", Array | None]:
        """Return the subjects whose `given` time is not missing, and those times."""
        if given is None:
            return self, None
        times = to_float_array("given", align_to_rows("given", given, self.index))
        subjects = self.keep(~np.isnan(times))
        times = times[subjects.complete]
        return subjects, to_finite_vector("given", times, 0.0 if logged else -np.inf) if len(
            times
        ) else times


def check_size(rows: int, columns: int, intervals: bool) -> None:
    """Raise `InputError` if `rows` times `columns` exceeds the limit for one prediction."""
    limit = MAX_VALUES_WITH_INTERVALS if intervals else MAX_VALUES
    if rows * columns > limit:
        raise InputError(
            f"{rows:,} rows x {columns:,} values each is past the limit of "
            f"{limit:,} for one prediction{' with intervals' if intervals else ''}. "
            "Ask for fewer times, or predict for the rows in batches."
        )


def encode_rows(record: Record, new: Any) -> Encoded:
    """Return the rows of `new`, or the training rows if it is None."""
    if new is not None:
        return record.encoder.encode(new)
    training = record.require_training("A prediction without new data")
    index = training.frame.index
    return Encoded(training.dataset.covariates, np.ones(len(index), bool), index, training.paths)


def encode(record: Record, new: Any) -> Subjects:
    """Return the subjects of `new`, or of the training rows if it is None."""
    rows = encode_rows(record, new)
    flags = np.zeros(len(rows.index), dtype=bool)
    if rows.is_out_of_range is not None:
        flags[rows.complete] = rows.is_out_of_range
    if (paths := rows.paths) is None:
        return Subjects(Profiles(rows.covariates), rows.complete, rows.index, flags)
    flags = np.bincount(paths.subjects, flags, len(paths.labels)) > 0
    complete = np.bincount(paths.subjects, ~rows.complete, len(paths.labels)) == 0
    used = complete[paths.subjects]
    chain, order = Chain.of(paths.subjects[used], paths.starts[used])
    covariates = rows.covariates.take(np.flatnonzero(used[rows.complete])[order])
    return Subjects(Profiles(covariates, chain), complete, paths.labels, flags)
