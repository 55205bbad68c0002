"""Type detection and conversion of values: numbers, booleans, labels and dates."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.limits import MAX_MAGNITUDE
from smaftsvm.formula.messages import format_list, format_rows
from smaftsvm.formula.text_dates import DATE_DIFFERENCE_ADVICE, suggest_date_conversion
from smaftsvm.support.arrays import Array, Indices, Mask

Values = Any  # an ndarray, or a pandas array of text, categories or dates

_WIDEST = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
_OBJECT_KINDS = {
    "floating": np.float64,
    "mixed-integer-float": np.float64,
    "decimal": np.float64,
    "integer": np.int64,
    "boolean": np.bool_,
}
_CALENDAR_KINDS = {"timedelta": "m", **dict.fromkeys(("date", "datetime", "period", "time"), "M")}
_SAS_ZERO = 16.0**-65  # what pandas reads for a zero in a SAS transport file
_GROUPING = "[ '’]"  # Thousands separators that cannot be a decimal mark.
_NUMBER = re.compile(r"[-+−(]?[$€£]?\s*[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[-%$€£)]?")


def to_array(values: Any) -> Values:
    """Convert numbers to 64-bit arrays and booleans to boolean arrays, from any storage type."""
    if not hasattr(values, "dtype"):
        values = np.asarray(values)
    dtype = values.dtype
    if isinstance(values, pd.Series) and isinstance(dtype, np.dtype) and dtype.kind in _WIDEST:
        values = values.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype) or dtype.kind in "mM":
        return values.array if isinstance(values, pd.Series | pd.Index) else values
    if not isinstance(dtype, np.dtype) and pd.isna(values).any():
        return np.asarray(values, dtype=object)
    if dtype.kind in _WIDEST:
        too_wide = dtype.kind == "u" and len(values) and values.max() >= 2**63
        return np.asarray(values, dtype=float if too_wide else _WIDEST[dtype.kind])
    objects = np.asarray(values, dtype=object)
    kind = pd.api.types.infer_dtype(objects.ravel(), skipna=False)
    if kind in ("mixed", "mixed-integer") and all(map(_is_real, objects.flat)):
        kind = "floating"
    try:
        return objects.astype(_OBJECT_KINDS.get(kind, object), copy=False)
    except OverflowError:
        return objects.astype(float)


def fill_placeholders(column: pd.Series, is_missing: Mask) -> pd.Series:
    """Replace each missing value by the first observed value, or by 0 if there is none."""
    if not is_missing.any():
        return column
    if is_missing.all():
        return pd.Series(np.zeros(len(is_missing)))
    return column.take(np.where(is_missing, is_missing.argmin(), np.arange(len(is_missing))))


def repair_sas_values(values: Values, label: str) -> Values:
    """Repair the artifacts of reading a SAS file: text as bytes, and 5e-79 for zero."""
    if isinstance(values, pd.Categorical):
        if values.categories.inferred_type != "bytes":
            return values
        return values.rename_categories(repair_sas_values(np.asarray(values.categories), label))
    if values.dtype.kind == "f" and (zeros := values == _SAS_ZERO).any():
        return np.where(zeros, 0.0, values)
    if values.dtype != object or pd.api.types.infer_dtype(values) not in ("bytes", "mixed"):
        return values
    if not any(isinstance(value, bytes) for value in values):
        return values
    codes, observed = factorize_values(values, label, sort=False)
    try:
        return np.array([v.decode() if isinstance(v, bytes) else v for v in observed], object)[
            codes
        ]
    except UnicodeDecodeError as error:
        raise InputError(
            f"{label} holds text as bytes, such as {error.object!r}, which is not UTF-8. Decode "
            f'it with its encoding, as in {label}.str.decode("latin-1").'
        ) from error


def _is_real(value: Any) -> bool:
    return hasattr(value, "as_integer_ratio") or isinstance(value, np.integer | np.bool_)


def has_numeric_dtype(values: Values) -> bool:
    """Return whether the values are numeric; booleans are not."""
    return values.dtype.kind in "fi"


def is_text_column(values: Values) -> bool:
    """Return whether the values are strings, judging by the first."""
    return len(values) > 0 and isinstance(values[0], str)


def check_not_dates(values: Values, label: str) -> None:
    """Raise for dates and durations, whose unit the user must choose."""
    kind = values.dtype.kind
    if values.dtype == object:
        inferred = pd.api.types.infer_dtype(values.ravel()[:100])
        kind = _CALENDAR_KINDS.get(inferred.removesuffix("64"), kind)
    elif isinstance(values.dtype, pd.PeriodDtype):
        kind = "M"
    if kind == "m":
        durations = (
            f"pd.to_timedelta({label})" if values.dtype == object else _parenthesize_label(label)
        )
        raise InputError(
            f"{label} holds durations (timedelta). Convert them to numbers in a unit of your "
            f"choice, such as I({durations} / pd.Timedelta(days=1))."
        )
    if kind == "M":
        dates = (
            label
            if values.dtype.kind == "M"
            else f"pd.to_datetime({_parenthesize_label(label)}.astype(str))"
        )
        zone = ', tz="UTC"' if getattr(values.ravel()[0], "tzinfo", None) else ""
        raise InputError(
            f"{label} holds dates (datetime). Convert them to numbers, such as "
            f'I(({dates} - pd.Timestamp("2000-01-01"{zone})) / pd.Timedelta(days=1)). For a '
            "survival time, subtract each row's own starting date."
        )


def _parenthesize_label(label: str) -> str:
    return label if re.fullmatch(r"\w+|Q\([^()]*\)", label) else f"({label})"


def suggest_numeric_conversion(labels: list[Any], label: str) -> str:
    """Return advice on converting the text `labels` to numbers."""
    column = _parenthesize_label(label)
    if any(re.search(r"\d,\d", str(text)) for text in labels):
        return (
            f'Convert it with pd.to_numeric({column}.astype(str).str.replace(",", "."), '
            'errors="coerce") if the commas are decimal, or replace them with "" if they mark '
            "thousands"
        )
    others = [text for text in labels if np.isnan(pd.to_numeric(str(text), errors="coerce"))]
    if not others:
        return f"Convert it with {column}.astype(float)"
    normalized = [re.sub(_GROUPING, "", unicodedata.normalize("NFKC", str(t))) for t in others]
    if not np.isnan(pd.to_numeric(normalized, errors="coerce")).any():
        return (
            f'Convert it with pd.to_numeric({column}.astype(str).str.normalize("NFKC")'
            f'.str.replace("{_GROUPING}", "", regex=True))'
        )
    return (
        f"Give {format_list(others, 3)} a number, or make such values missing with "
        f'pd.to_numeric({column}.astype(str), errors="coerce")'
    )


def as_numbers(values: Values, label: str) -> Array:
    """Convert the values to floats, or raise `InputError` with advice."""
    if isinstance(values, pd.Categorical):
        values = to_array(np.asarray(values))
    if values.dtype.kind in "fib" or not len(values):
        return np.asarray(values).astype(float, copy=False)
    check_not_dates(values, label)
    observed = list(dict.fromkeys(map(_to_displayable, np.asarray(values).flat)))
    if advice := suggest_date_conversion(observed, label):
        raise InputError(f"{advice} {DATE_DIFFERENCE_ADVICE}")
    examples = sort_non_numeric_first(observed)
    raise InputError(
        f"{label} must hold numbers, but holds text or other values such as "
        f"{format_list(examples, 4)}. {suggest_numeric_conversion(examples[:1000], label)}."
    )


def _to_displayable(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)


def sort_non_numeric_first(labels: list[Any]) -> list[Any]:
    """Sort the labels that do not parse as numbers first, for an error message."""
    return sorted(labels, key=lambda label: bool(re.fullmatch(r"-?\d+\.?\d*", str(label))))


def look_like_numbers(labels: list[Any]) -> bool:
    """Distinguish numbers stored as text, such as "1,5" and "<0.1", from bands such as "<50"."""
    texts = [str(label).strip() for label in labels]
    numeric = sum(bool(_NUMBER.fullmatch(text.lstrip("<>=≤≥~' "))) for text in texts)
    return 2 * numeric >= len(texts) and any(_NUMBER.fullmatch(text) for text in texts)


def check_finite(numbers: Array, labels: Any, index: pd.Index) -> None:
    """Raise for infinite, NaN or huge values; `labels` names the columns of `numbers`."""
    if not numbers.size or -MAX_MAGNITUDE <= numbers.min() <= numbers.max() <= MAX_MAGNITUDE:
        return
    columns = numbers.reshape(len(numbers), -1)
    position = int(np.argmin((np.abs(columns) <= MAX_MAGNITUDE).all(axis=0)))
    column, label = columns[:, position], labels if isinstance(labels, str) else labels[position]
    for is_invalid, cause in (
        (np.isinf(column), "infinite"),
        (np.isnan(column), "undefined (NaN, so not finite)"),
        (np.abs(column) > MAX_MAGNITUDE, f"beyond the limit of ±{MAX_MAGNITUDE:g}"),
    ):
        if is_invalid.any():
            raise InputError(
                f"{label} is {cause} in {format_rows(is_invalid, index)}. "
                "Correct those values, change the expression, or leave the rows out."
            )


def factorize_values(values: Values, label: str, sort: bool = True) -> tuple[Indices, list[Any]]:
    """Return each row's code and the distinct values, sorted or in category order."""
    if values.ndim != 1:
        raise InputError(f"{label} has several columns, so it cannot be used as categories.")
    try:
        codes, observed = pd.factorize(values, sort=sort)
    except TypeError as error:
        raise InputError(
            f"{label} holds values that cannot be used as categories ({error}). "
            "Convert them with .astype(str)."
        ) from error
    return codes, observed.tolist()
