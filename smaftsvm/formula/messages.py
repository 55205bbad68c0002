"""Formatting that several error messages share."""

import difflib
import keyword
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Mask


def is_identifier(text: str) -> bool:
    """Return whether `text` is a Python identifier and not a keyword."""
    return text.isidentifier() and not keyword.iskeyword(text)


def quote_name(column: str) -> str:
    """Return a column name as a formula writes it, in ``Q()`` if necessary."""
    if is_identifier(column):
        return column
    return (
        f'Q("{column}")' if column.isprintable() and not {*'"\\'} & {*column} else f"Q({column!r})"
    )


def format_list(values: Sequence[Any], most: int = 8) -> str:
    """Format the first values of a list, with the count of the rest."""
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def format_rows(mask: Mask, index: pd.Index) -> str:
    """Format the number of flagged rows and their first index labels."""
    positions = np.flatnonzero(mask)
    labels = format_list(index[positions[:5]].tolist())
    if len(positions) == 1:
        return f"1 row (label {labels})"
    return f"{len(positions):,} rows ({'first ' if len(positions) > 5 else ''}labels {labels})"


def find_unquoted_column(text: str, columns: Collection[str]) -> str | None:
    """Return a column that appears in `text` without the ``Q()`` that its name requires."""
    non_identifiers = [
        name for name in columns if not is_identifier(name) and re.search(r"[^\d\s.]", name)
    ]
    for name in sorted(non_identifiers, key=len, reverse=True):
        if name in text and re.search(rf"""(?<![\w"']){re.escape(name)}(?![\w"'])""", text):
            return name
    return None


def build_column_error(name: str, columns: Collection[str], note: str = "") -> InputError:
    """Build the error for a column that is not in the data, suggesting the closest name."""
    folded = {column.strip().casefold(): column for column in columns}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    if len(columns) == 1 and (separator := re.search(r"[;\t|]", next(iter(columns)))):
        advice = f"They have one column only; read the file with sep={separator[0]!r}."
    elif nearest:
        advice = f"Did you mean {quote_name(folded[nearest[0]])}?"
    else:
        advice = f"The columns are {format_list(list(columns), 12)}."
    return InputError(f"The data have no column {name!r}. {advice}{note}")
