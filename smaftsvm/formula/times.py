"""Outcome times in the data's time unit, and their transformation to the response scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from smaftsvm.data.outcome import Outcome, to_response
from smaftsvm.data.resolution import ROUNDING_ERROR, tie_times
from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_rows
from smaftsvm.support.arrays import Array, Mask


@dataclass(frozen=True)
class Times:
    """Rows that entered at `start` and failed in (lower, upper], as on `Outcome`."""

    lower: Array
    upper: Array
    start: Array | None
    logged: bool

    @classmethod
    def from_follow_up(
        cls, start: Array | None, stop: Array, event: Mask, logged: bool, index: pd.Index
    ) -> "Times":
        """Build from right-censored rows, with optional delayed entry at `start`."""
        if start is None or (logged and not start.any()):
            stop = tie_times(stop)
        else:
            start, stop = np.split(tie_times(np.concatenate([start, stop])), 2)
            if (is_reversed := stop < start).any():
                raise InputError(
                    f"The stop is before the start in {format_rows(is_reversed, index)}. The order "
                    "is Surv(start, stop, status). Correct those rows, or leave them out."
                )
            is_late = start > (0.0 if logged else -np.inf)
            if (is_empty := (stop == start) & event & is_late).any():
                raise InputError(
                    f"The stop is not after the start in {format_rows(is_empty, index)}, so an "
                    "event has no time at risk. Give each a later stop, or leave those rows out."
                )
        return cls(stop, _build_upper_bounds(stop, event), start, logged)

    @classmethod
    def from_bounds(cls, lower: Array, upper: Array, logged: bool, index: pd.Index) -> "Times":
        """Build from interval-censored rows."""
        lower, upper = np.split(tie_times(np.concatenate([lower, upper])), 2)
        if (is_reversed := upper < lower).any():
            raise InputError(
                f"The bounds are reversed in {format_rows(is_reversed, index)}: the upper is "
                'below the lower. The order is Surv(lower, upper, type="interval2"), with an '
                "empty or infinite upper bound for a row that had not failed."
            )
        return cls(lower, upper, None, logged)

    @property
    def origin(self) -> float:
        """The time origin: 0, or minus infinity if the response is not logged."""
        return 0.0 if self.logged else -np.inf

    def flag_uninformative(self, max_zero_time: float) -> dict[str, Mask]:
        """Flag the censored rows that have no time at risk, by the reason for dropping them."""
        is_zero = self.lower <= (max_zero_time if self.logged else -np.inf)
        flags = {"censored at time 0": is_zero & ~self.event}
        if self.start is not None:
            flags["censored at entry"] = (self.lower == self.start) & ~is_zero & ~self.event
        return flags

    def restore_zeros(self, placeholder: float) -> "Times":
        """Replace the time `placeholder` by 0, except as the bound of an interval."""
        if not placeholder:
            return self
        is_zero = np.isclose(self.lower, placeholder, rtol=ROUNDING_ERROR, atol=0)
        is_zero &= (self.lower == self.upper) | ~self.event
        lower, upper = np.where(is_zero, 0.0, self.lower), self.upper.copy()
        upper[is_zero & self.event] = 0.0
        return replace(self, lower=lower, upper=upper)

    def add_offset(self, offset: float) -> "Times":
        """Add `offset` to every time but a start at the origin and the bounds of intervals."""
        shift = offset * (self.lower == self.upper) if self.has_intervals else offset
        start = self.start
        if start is not None:
            start = np.where(start > self.origin, start + offset, start)
        return Times(self.lower + shift, self.upper + shift, start, self.logged)

    def where(self, keep: Mask) -> "Times":
        """Return the rows that `keep` flags."""
        start = None if self.start is None else self.start[keep]
        return Times(self.lower[keep], self.upper[keep], start, self.logged)

    @cached_property
    def event(self) -> Mask:
        """Which rows are known to have failed."""
        return self.upper < np.inf

    @cached_property
    def has_intervals(self) -> bool:
        """Whether any failure is known only to lie between two times."""
        return bool(((self.lower < self.upper) & self.event).any())

    def find_min_positive_time(self) -> float:
        """Return the smallest positive time, or infinity."""
        smallest = min(self.lower.min(), self.upper.min())
        if smallest <= 0:
            smallest = min(t.min(where=t > 0, initial=np.inf) for t in (self.lower, self.upper))
        return float(smallest)

    def to_outcome(self, first_unit: float, continued: Mask | None) -> Outcome:
        """Return the rows on the response scale, given the fields of `Surv` and `Outcome`."""
        lower = to_response(self.lower, self.logged)
        if self.has_intervals:
            kind, upper = "interval", to_response(self.upper, self.logged)
        else:
            kind, upper = "right", _build_upper_bounds(lower, self.event)
        if self.logged and upper.min(initial=0) == -np.inf:
            upper[upper == -np.inf] = np.log(first_unit)
        entry = None
        if self.start is not None and (continued is not None or (self.start > self.origin).any()):
            kind, entry = "delayed", to_response(self.start, self.logged)
        return Outcome(lower, upper, entry, kind, self.logged, continued=continued)


def _build_upper_bounds(times: Array, event: Mask) -> Array:
    """Replace censored times by infinity; faster than `np.where` on an irregular mask."""
    return np.maximum(times, np.array([np.inf, -np.inf]).take(event.view(np.uint8)))
