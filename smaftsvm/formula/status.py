"""The event indicator, and validation against common coding mistakes."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.expressions import Expression
from smaftsvm.formula.messages import format_list, quote_name
from smaftsvm.formula.spelling import build_spelling_error, check_spelling, group_spellings
from smaftsvm.formula.table import Table
from smaftsvm.formula.values import Values, factorize_values, is_text_column, to_array
from smaftsvm.support.arrays import Mask

_MAX_STATUS_VALUES = 10
_EVENT_WORDS = re.compile(r"(?i)\W*(\d\W*)?(dead|death|died|deceased|event|fail|relapse|yes)")
_CENSORING_NAME = re.compile(r"(?i)cnsr|(?<!li)cens(?!us)")
_NEGATED_NAME = re.compile(r"(?i)(un|non|not)[\W_]?c(ens|nsr)")
_NEGATIVE_WORDS = re.compile(r"(?i)\W*(0(\.0)?|n|no|f|false|uncensored|not censored)\W*")


def is_censoring_name(name: str) -> bool:
    """Return whether a column's name, such as ``CNSR`` or ``censored``, refers to censoring."""
    return bool(_CENSORING_NAME.search(name)) and not _NEGATED_NAME.search(name)


def validate_status_name(status: Expression, table: Table) -> None:
    """Raise for a bare status named after censoring, which datasets code in both directions."""
    column = status.columns.get(status.code)
    if column is None or not is_censoring_name(column):
        return
    rows = table.where(~status.flag_missing(table))
    values = factorize_values(status.evaluate(rows), status.code)[1]
    if not 0 < len(values) <= _MAX_STATUS_VALUES:
        return
    if {*values} <= {0, 1}:
        values = [0, 1]
    values.sort(key=lambda value: not _means_uncensored(value))
    alternatives = "".join(f", or {status.code} == {value!r} if that does" for value in values[1:2])
    raise InputError(
        f"The status {status.code} is ambiguous: its name refers to censoring, and datasets code "
        f"such columns in both directions. Write {status.code} == {values[0]!r} if that value "
        f"marks an event{alternatives}."
    )


def _means_uncensored(value: Any) -> bool:
    text = str(value)
    is_event = _EVENT_WORDS.match(text) and "yes" not in text.lower()
    return bool(is_event or _NEGATIVE_WORDS.fullmatch(text))


def read_events(status: Expression, flags: Values, table: Table) -> Mask:
    """Return the event mask, given the values of the status expression."""
    label = status.code
    if isinstance(flags, pd.Categorical):
        flags = to_array(np.asarray(flags))
    if flags.ndim == 1 and flags.dtype.kind in "fib":
        event = flags == 1
        if np.count_nonzero(event) == np.count_nonzero(flags):
            _check_labels(status, event, table)
            return event
    observed = factorize_values(flags, label)[1]
    if len(observed) > _MAX_STATUS_VALUES:
        advice = (
            "The order is Surv(time, status) or Surv(start, stop, status), and bounds are "
            'written Surv(lower, upper, type="interval2")'
        )
    else:
        example = _format_example(label, observed)
        advice = f"Say which value marks an event, as in {example} if it is that one"
    raise InputError(
        "The status must be 1 or True for an event and 0 or False for a censored row, but in "
        f"{label} the values are {format_list(observed)}. {advice}."
    )


def _format_example(label: str, observed: list[Any]) -> str:
    if is_censoring_name(label):
        return f"{label} == {next(filter(_means_uncensored, observed), observed[0])!r}"
    deaths = [value for value in observed if _EVENT_WORDS.match(str(value))]
    return f"{label} == {(deaths or observed)[-1]!r}"


def _check_labels(status: Expression, event: Mask, table: Table) -> None:
    """Raise for a variant such as "dead" or "" that ``fate == "Dead"`` counts as censored."""
    for column in status.columns.values():
        values, missing = status.read(table, column), table.missing([column])
        if not is_text_column(values):
            continue
        is_observed = ~table.combine_masks(missing)
        codes, observed = factorize_values(values[is_observed], column)
        has_event = dict(zip(observed, np.bincount(codes, event[is_observed]) > 0, strict=True))
        for normalized, labels in group_spellings(observed).items():
            if not normalized and not {*labels} <= status.find_literals(column):
                check_spelling(labels, quote_name(column), "")
            if other := next(
                (name for name in labels if has_event[name] != has_event[labels[0]]), None
            ):
                raise build_spelling_error(labels[0], other, quote_name(column))
    status.check_literals(table)


def check_comparison(status: Expression, event: Mask, table: Table, times: Collection[str]) -> None:
    """Raise if the status expression is constant although its column is not."""
    if status.code in status.columns or event.any() != event.all():
        return
    for column in status.columns.values():
        if column in times:
            continue
        if len(observed := factorize_values(status.read(table, column), column)[1]) > 1:
            problem = "makes every row an event" if event.any() else "finds no events"
            uncensored = " If nothing is censored, write Surv(time), or give a column of ones."
            raise InputError(
                f"{status.code} {problem}, though the values of {column} are "
                f"{format_list(observed)}. Say which marks an event, as in "
                f"{_format_example(quote_name(column), observed)} if it is that "
                f"one.{uncensored * bool(event.any())}"
            )
