"""A prediction request: its validated arguments and its labelled output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.prediction import pointwise
from smaftsvm.prediction.estimands import Pointwise
from smaftsvm.results.arguments import to_finite_vector
from smaftsvm.results.subjects import Subjects, check_size
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array, Mask


def validate_points(argument: str | None, points: Any, from_zero: bool) -> Array:
    """Return an estimand's validated times or levels, or infinity if it takes no argument."""
    if argument is None:
        return np.array([np.inf])
    if argument != "q":
        return to_finite_vector(
            "times" if argument == "time" else argument, points, 0 if from_zero else -np.inf
        )
    levels = to_finite_vector("q", points)
    invalid = levels[(levels <= 0) | (levels >= 1)]
    if invalid.size:
        raise InputError(f"q must lie between 0 and 1, such as 0.5; got {invalid[0]:g}.")
    return levels


def build_time_grid(records: Sequence[Record], count: int) -> Array:
    """Return evenly spaced times from the time origin to the last event."""
    last_event = max(record.sample_info.last_event for record in records)
    if records[0].logged:
        return np.linspace(0, np.exp(last_event), count)
    dataset = records[0].require_training('Choosing times for transform="identity"').dataset
    return np.linspace(dataset.outcome.recorded.min(), last_event, count)


class PredictionRequest:
    """One kind of estimand for some subjects at some points."""

    def __init__(
        self,
        record: Record,
        subjects: Subjects,
        estimand_class: type[Pointwise],
        points: Any = None,
        given: Any = None,
        intervals: bool = False,
    ) -> None:
        self.record, self.model = record, record.build_predictor()
        self.points = validate_points(
            estimand_class.argument, points, record.logged or given is not None
        )
        check_size(
            max(len(subjects.index), int(subjects.profiles.counts.sum())),
            len(self.points),
            intervals,
        )
        self.subjects, survived = subjects.condition_on_survival(given, record.logged)
        self.estimand = estimand_class(record.logged, self.points[:, None], survived)

    def estimates(self) -> Array:
        """Return a row for each complete subject, and a column for each point."""
        return pointwise.estimates(self.estimand, self.model, self.subjects.profiles)

    def compute_flags(self) -> dict[str, Mask]:
        """Return the `extrapolated` and `parametric_tail` flags, shaped like `estimates`."""
        last_event = self.record.sample_info.last_event
        subjects = self.subjects
        extrapolated, in_tail = pointwise.marks(
            self.estimand, self.model, subjects.profiles, last_event
        )
        if subjects.is_out_of_range is not None:
            extrapolated |= subjects.is_out_of_range[subjects.complete, None]
        return {"extrapolated": extrapolated, "parametric_tail": in_tail}

    def to_wide_frame(self, single: bool, values: Array | None = None) -> Any:
        """Return a frame with a column for each point, or a Series if `single`."""
        values = self.subjects.expand(self.estimates() if values is None else values)
        index = self.subjects.index
        if single:
            return pd.Series(values[:, 0], index, name=self.estimand.name)
        columns = pd.Index(self.points, name=self.estimand.argument)
        return pd.DataFrame(values, index, columns, copy=False)

    def to_long_frame(self, alpha: float) -> pd.DataFrame:
        """Return a row for each subject and point, with confidence intervals and flags."""
        return self.build_long_frame(
            pointwise.intervals(self.estimand, self.model, self.subjects.profiles, alpha)
        )

    def build_long_frame(self, intervals: Sequence[Array]) -> pd.DataFrame:
        """Return estimates and confidence intervals in the layout of `to_long_frame`."""
        estimand, index = self.estimand, self.subjects.index
        values = dict(zip((estimand.name, "ci_lower", "ci_upper"), intervals, strict=True))
        columns = {estimand.argument: np.tile(self.points, len(index))} if estimand.argument else {}
        for name, column in (values | self.compute_flags()).items():
            columns[name] = self.subjects.expand(column).ravel()
        return pd.DataFrame(columns, index.repeat(len(self.points)), copy=False)
