"""Training column types, to which new data are cast before an expression is evaluated."""

from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_list, quote_name
from smaftsvm.formula.values import Values, as_numbers, factorize_values, is_text_column, to_array

ColumnType = dict[str, Any]  # plain data: a "kind", and for categories their "levels"

_KINDS = {"b": "truth", "i": "whole", "f": "float", "M": "date", "m": "duration"}


def get_column_type(values: Values) -> ColumnType:
    """Return the type of a training column."""
    if isinstance(values, pd.Categorical):
        levels = values.categories.tolist()
        if all(type(level) in (str, int, float, bool) for level in levels):
            return {"kind": "ordered" if values.ordered else "category", "levels": levels}
    return {"kind": "text" if is_text_column(values) else _KINDS.get(values.dtype.kind, "other")}


def build_placeholders(column_type: ColumnType, row_count: int) -> Values:
    """Return placeholder values of the training type, for an entirely missing column."""
    others = {"text": "", "date": pd.Timestamp(0), "duration": pd.Timedelta(0)}
    value = (
        column_type["levels"][0] if "levels" in column_type else others.get(column_type["kind"], 0)
    )
    return to_array(pd.Series([value]).repeat(row_count))


def cast_to_type(values: Values, column_type: ColumnType, column: str) -> Values:
    """Cast a column to its training type, or raise `InputError`."""
    kind = column_type["kind"]
    if "levels" in column_type:
        return _as_categories(values, column_type["levels"], kind == "ordered", column)
    if kind in ("text", "label") and not is_text_column(values):
        raise InputError(f"{column} held text in the training data, but holds {values[0]} here.")
    if kind == "text" and isinstance(values, pd.Categorical):
        return np.asarray(values, dtype=object)
    if kind == "date" and values.dtype.kind != "M":
        return _as_dates(values, column)
    if kind == "number" and values.dtype.kind not in "fi":
        return as_numbers(values, quote_name(column))
    if kind in ("truth", "whole", "float") and _KINDS.get(values.dtype.kind) != kind:
        numbers = as_numbers(values, quote_name(column))
        if kind == "truth":
            if not np.isin(numbers, (0, 1)).all():
                observed = format_list(np.unique(numbers).tolist())
                raise InputError(
                    f"{column} was True or False in training, but holds {observed} here."
                )
            return numbers == 1
        is_integer = (
            kind == "whole" and ((numbers == np.rint(numbers)) & (abs(numbers) < 2**53)).all()
        )
        return numbers.astype(np.int64) if is_integer else numbers
    return values


def _as_categories(values: Values, levels: list[Any], ordered: bool, column: str) -> Values:
    codes, observed = factorize_values(values, column, sort=False)
    positions = {level: position for position, level in enumerate(levels)}
    unseen = [value for value in observed if value not in positions]
    kinds = {isinstance(level, str) for level in levels}
    if any(ordered or isinstance(value, str) not in kinds for value in unseen):
        raise InputError(
            f"{column} has the unseen level {format_list(unseen)}. "
            f"The known levels are {format_list(levels, 20)}."
        )
    positions |= {value: position for position, value in enumerate(unseen, len(levels))}
    recoded = np.array([positions[value] for value in observed])[codes]
    return pd.Categorical.from_codes(recoded, [*levels, *unseen], ordered)


def _as_dates(values: Values, column: str) -> Values:
    try:
        return to_array(pd.to_datetime(pd.Series(values).astype(str), format="ISO8601"))
    except ValueError as error:
        raise InputError(
            f"{column} held dates in the training data, but holds {str(values[0])!r} here. "
            "Convert it with pd.to_datetime, giving its format."
        ) from error
