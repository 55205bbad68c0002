"""The left-hand side, ``Surv(...)``."""

import re
from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.outcome import GRID_TOLERANCE, Outcome
from smaftsvm.errors import InputError
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.expressions import Expression, evaluate_option
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.messages import format_rows
from smaftsvm.formula.parsing import EXAMPLE, parse_call
from smaftsvm.formula.status import check_comparison, read_events, validate_status_name
from smaftsvm.formula.table import Table
from smaftsvm.formula.times import Times
from smaftsvm.formula.values import Values, as_numbers, check_finite
from smaftsvm.support.arrays import Array, Mask

# The roles of each type's arguments, in order.
_FORMS = {
    "right": ("time", "status"),
    "left": ("time", "status"),
    "counting": ("start", "time", "status"),
    "interval2": ("lower", "upper"),
}
_KEYWORDS = {"event": "status", "entry": "start", "stop": "time"}
_MIN_PATTERN_ROW_COUNT = 5
_USAGE = (
    "Surv(time, status), Surv(time) without censoring, Surv(start, stop, status), "
    'Surv(lower, upper, type="interval2") or Surv(time, status, type="left")'
)


@dataclass(frozen=True)
class Surv:
    """The expressions of an outcome; without a status, every row is an event.

    Attributes
    ----------
    name : str
    form : str
        R's `type`: "right", "left", "counting" or "interval2".
    parts : dict
        The expression in each role.
    transform : str
    resolution : float
        As on `Outcome`.
    first_unit : float
        The upper bound of an event recorded at time 0; 0 if it is not known.
    rounding : str
        As on `Outcome`.
    zero_placeholder : float
        The time that the data hold in place of 0, such as 0.001; 0 if there is none.
    """

    name: str
    form: str
    parts: dict[str, Expression]
    transform: str
    resolution: float = 0.0
    first_unit: float = 0.0
    rounding: str = "up"
    zero_placeholder: float = 0.0

    @classmethod
    def bind(cls, text: str, transform: str, table: Table, environment: Environment) -> "Surv":
        """Read the left-hand side and resolve its names."""
        form, codes = _parse_arguments(text, environment)
        for code in codes.values():
            if transform == "log" and re.match(r"(np\.)?log(2|10|1p)?\(", code):
                raise InputError(
                    f"The model takes the logarithm of time itself, so {code} would be "
                    'logged twice. Give the plain time, or pass transform="identity".'
                )
        parts = {role: Expression.bind(code, table, environment) for role, code in codes.items()}
        if "status" in parts:
            validate_status_name(parts["status"], table.select(parts["status"].columns.values()))
        return cls(text, form, parts, transform)

    @property
    def columns(self) -> list[str]:
        """The columns that the outcome reads."""
        return [column for part in self.parts.values() for column in part.columns.values()]

    def flag_missing(self, table: Table) -> dict[str, Mask]:
        """Return a mask of rows with a missing outcome, keyed by expression."""
        masks = {part.code: part.flag_missing(table) for part in self.parts.values()}
        if self.form == "interval2":  # one missing bound means left or right censoring
            return {" and ".join(masks): np.logical_and.reduce(list(masks.values()))}
        return masks

    def fit(self, table: Table) -> tuple["Surv", Times]:
        """Evaluate on the training rows; return the fitted outcome and its times."""
        parts, values = {}, {}
        for role, part in self.parts.items():
            rows = self._select_observed(role, table)
            parts[role], values[role] = part.fit(rows, np.broadcast_to(1.0, len(rows)))
        times = self._build_times(values, table)
        if "status" in parts:
            event = times.lower == times.upper
            check_comparison(parts["status"], event, table, parts["time"].columns.values())
        return replace(self, parts=parts), times

    def check_censored_times_present(self, table: Table, masks: dict[str, Mask]) -> None:
        """Raise if the time is missing in nearly all censored rows but in few events."""
        time, status = self.parts.get("time"), self.parts.get("status")
        if (
            time is None
            or status is None
            or np.count_nonzero(masks[time.code]) < _MIN_PATTERN_ROW_COUNT
        ):
            return
        observed = ~masks[status.code]
        if not (rows := table.where(observed)):
            return
        censored = ~read_events(status, status.fit(rows, np.ones(len(rows)))[1], rows)
        is_missing = masks[time.code][observed]
        if censored.all() or censored.sum() < _MIN_PATTERN_ROW_COUNT:
            return
        if is_missing[censored].mean() > 0.9 and is_missing[~censored].mean() < 0.5:
            raise InputError(
                f"{time.code} is missing in {is_missing[censored].sum():,} of the "
                f"{censored.sum():,} censored rows, and a fit without them would be biased. Give "
                "each the time at which it was last seen, as in Surv(to_event.fillna(follow_up), "
                "status)."
            )

    def encode(self, table: Table) -> Times:
        """Return the times of rows whose outcome is not missing."""
        values = {
            role: p.evaluate(self._select_observed(role, table)) for role, p in self.parts.items()
        }
        return self._build_times(values, table).restore_zeros(self.zero_placeholder)

    @property
    def max_zero_time(self) -> float:
        """The largest recorded time that stands for time 0."""
        is_midpoint = self.rounding == "midpoint"
        return (0.5 + GRID_TOLERANCE) * self.resolution if is_midpoint else self.zero_placeholder

    def build_outcome(self, times: Times, paths: Paths | None) -> Outcome:
        """Transform the recorded times to the response scale."""
        continued = None if paths is None else paths.flag_continued(times.lower)
        if self.rounding == "down":
            times = times.add_offset(self.resolution / 2)
        outcome = times.to_outcome(self.first_unit or times.find_min_positive_time(), continued)
        return replace(outcome, resolution=self.resolution, rounding=self.rounding)

    def read_starts(self, table: Table) -> Array:
        """Return the start times."""
        return self._read_times("start", self.parts["start"].evaluate(table), table)

    def _select_observed(self, role: str, table: Table) -> Table:
        """Return the rows in which `role` is observed; only interval bounds may be missing."""
        return (
            table.where(~self.parts[role].flag_missing(table))
            if self.form == "interval2"
            else table
        )

    def _build_times(self, values: dict[str, Values], table: Table) -> Times:
        logged = self.transform == "log"
        times = {r: self._read_times(r, v, table) for r, v in values.items() if r != "status"}
        if self.form == "interval2":
            return Times.from_bounds(times["lower"], times["upper"], logged, table.index)
        event = np.ones(len(table), dtype=bool)
        if "status" in values:
            event = read_events(self.parts["status"], values["status"], table)
        if self.form == "left":
            lower = np.where(event, times["time"], 0.0 if logged else -np.inf)
            return Times.from_bounds(lower, times["time"], logged, table.index)
        return Times.from_follow_up(times.get("start"), times["time"], event, logged, table.index)

    def _read_times(self, role: str, values: Values, table: Table) -> Array:
        """Validate one column of times, and replace missing interval bounds by open ends."""
        part, logged = self.parts[role], self.transform == "log"
        if values.ndim > 1 or values.dtype == bool:
            raise InputError(f"{part.code} must be one column of times, in {_USAGE}.")
        times = as_numbers(values, part.code)
        if role == "time":
            check_finite(times, part.code, table.index)
        else:
            open_end = np.inf if role == "upper" else -np.inf
            if len(times) < len(table):
                observed, times = times, np.full(len(table), open_end)
                times[~part.flag_missing(table)] = observed
            check_finite(np.where(times == open_end, 0, times), part.code, table.index)
            if logged:
                times = np.where(times == -np.inf, 0.0, times)
        if logged and times.min() < 0:
            raise InputError(
                f"{part.code} is negative in {format_rows(times < 0, table.index)}. Correct those "
                'rows, or pass transform="identity" if the response is already transformed.'
            )
        return times if logged else times.copy()


def _parse_arguments(text: str, environment: Environment) -> tuple[str, dict[str, str]]:
    """Return the outcome's type, and the code in each of its roles."""
    call = parse_call("Surv", text)
    if call is None:
        raise InputError(f"The left of ~ must be {_USAGE}, not {text!r}. An example is {EXAMPLE}.")
    keywords = dict(call.keywords)
    argument_count = len(call.arguments) + len(keywords.keys() - {"type"})
    form = "counting" if argument_count == 3 else "right"
    if "type" in keywords:
        form = str(evaluate_option(keywords.pop("type"), environment))
    roles = _FORMS.get(form, ())
    names = dict(_KEYWORDS)
    if len(roles) > 1 and not keywords.keys() & {"start", "entry"}:
        names |= {"time": roles[0], "time2": roles[1]}
    codes = {names.get(keyword, keyword): code for keyword, code in keywords.items()}
    codes |= dict(zip([role for role in roles if role not in codes], call.arguments, strict=False))
    complete = codes.keys() == set(roles) or (form == "right" and codes.keys() == {"time"})
    if not (roles and complete and len(codes) == argument_count):
        raise InputError(f"{text} must be {_USAGE}.")
    return form, {role: codes[role] for role in roles if role in codes}
