"""The outcome of each row: its entry time, and the bounds of its event time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array, Indices, Mask

KINDS = {
    "right": "right-censored times",
    "delayed": "delayed entry or start-stop rows",
    "interval": "interval or left censoring",
}
# The distance from a grid point, in units of the resolution, within which a time lies on it.
GRID_TOLERANCE = 0.1


def to_time(response: Array, logged: bool) -> Array:
    """Return values of the model's scale as finite times."""
    return np.exp(np.minimum(response, 700.0)) if logged else response


def to_response(time: Array, logged: bool) -> Array:
    """Return times on the model's scale, where time zero may be minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(time) if logged else time


@dataclass(frozen=True)
class Outcome:
    """Times as recorded, on the model's scale. Each row failed in (lower, upper].

    Attributes
    ----------
    lower, upper : ndarray
        Equal for an event at a recorded time. `upper` is infinite for a right-censored row.
        `lower` is minus infinity for a left-censored row, and for an event at time 0, whose
        `upper` is the first unit of time.
    entry : ndarray or None
        When each row came under observation; minus infinity is the origin. None if all did then.
    kind : str
        One of `KINDS`.
    logged : bool
        Whether the model's scale is the logarithm of time.
    resolution : float
        The unit to which times were rounded; zero if they are exact.
    is_resolution_stated : bool
        Whether the user gave that unit or its rounding. If not, heavy ties may be read as visits.
    rounding : str
        Under "up", an event's time is the end of its unit. Under the others it is the centre:
        a multiple of `resolution` under "nearest", and halfway between two under "midpoint" and
        "down". So times that were rounded down are stored half a unit later than recorded.
    continued : ndarray of bool or None
        Which rows end where their subject's next row starts. None if there are no subjects.
    """

    lower: Array
    upper: Array
    entry: Array | None = None
    kind: str = "right"
    logged: bool = True
    resolution: float = 0.0
    is_resolution_stated: bool = True
    rounding: str = "up"
    continued: Mask | None = None

    @classmethod
    def right_censored(cls, response: Array, event: Mask, logged: bool = True) -> "Outcome":
        """Return exact events, and rows censored at their `response`."""
        return cls(response, np.where(event, response, np.inf), logged=logged)

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def event(self) -> Mask:
        """Which rows are known to have failed."""
        return self.upper < np.inf

    @cached_property
    def recorded(self) -> Array:
        """Each row's censoring time, event time, or the upper bound of its event time."""
        return np.where(self.event, self.upper, self.lower)

    def take(self, rows: Indices | Mask | slice) -> "Outcome":
        """Return the given rows."""
        entry = None if self.entry is None else self.entry[rows]
        continued = None if self.continued is None else self.continued[rows]
        return replace(
            self, lower=self.lower[rows], upper=self.upper[rows], entry=entry, continued=continued
        )

    def to_intervals(self) -> "Outcome":
        """Return the bounds and entry times that the rounded times imply.

        An event lies anywhere in its unit. A row is at risk from the end of its entry's unit,
        because an event within that unit would have a stop equal to its start, and such rows
        are never in the data. Rows of one subject that were contiguous stay so. A censored row
        keeps its stored time: the centre of its unit, or under "up" the end of a period that it
        survived.
        """
        if not self.resolution:
            return self
        step, is_centered = self.resolution, self.rounding != "up"
        lower, upper, entry = self.lower.copy(), self.upper.copy(), self.entry
        rows = np.flatnonzero(lower == upper)
        end = to_time(upper[rows], self.logged) + is_centered * step / 2
        lower[rows] = self._to_bound(end - step)
        if is_centered:
            upper[rows] = self._to_bound(end)
        if self.rounding == "down" and self.kind != "interval":
            # If the last unit has no event, follow-up ended at its start: "censored at 60 months".
            last = self.lower.max(initial=-np.inf)
            is_last = self.lower == last
            if not self.event[is_last].any():
                lower[is_last] = self._to_bound(to_time(lower[is_last], self.logged) - step / 2)
        if entry is not None:
            if is_centered:
                entry = self._extend_to_unit_end(entry)
                if self.continued is not None:
                    lower[self.continued] = self._extend_to_unit_end(self.lower[self.continued])
                # An off-grid entry just before an event must leave the event's interval open.
                entry = np.where(entry > self.upper, self.upper, entry)
            lower = np.maximum(lower, entry)
        return replace(self, lower=lower, upper=upper, entry=entry, resolution=0.0, continued=None)

    def _to_bound(self, times: Array) -> Array:
        """Return times on the model's scale, where those at or below 0 are the origin."""
        if self.logged:
            times = np.where(times < 1e-6 * self.resolution, 0.0, times)
        return to_response(times, self.logged)

    def _extend_to_unit_end(self, response: Array) -> Array:
        """Return the earliest true time of an event that is recorded later than each time."""
        offset = 0.0 if self.rounding == "nearest" else 0.5
        position = to_time(response, self.logged) / self.resolution - offset
        end = (np.floor(position + GRID_TOLERANCE) + offset + 0.5) * self.resolution
        extended = np.maximum(response, self._to_bound(end))
        return np.where(response == -np.inf, response, extended)

    def require_right_censored(self, purpose: str, advice: str = "") -> None:
        """Raise `InputError`, naming `purpose`, unless the outcome is right-censored."""
        if self.kind != "right":
            message = f"{purpose} needs right-censored times, but this outcome has "
            raise InputError(f"{message}{KINDS[self.kind]}. {advice}".strip())
