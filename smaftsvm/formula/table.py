"""The user's data, in any supported container and dtypes, as named columns of arrays."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import build_column_error, format_list, quote_name
from smaftsvm.formula.values import Values, as_numbers, fill_placeholders, to_array
from smaftsvm.support.arrays import Array, Mask

_MAX_NARROW_COLUMNS = 8


def as_frame(data: Any) -> pd.DataFrame:
    """Read a frame, a mapping of columns, records, or one row as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if hasattr(data, "get_columns"):  # polars, whose own conversion would need pyarrow
        data = {column.name: _from_polars(column) for column in data.get_columns()}
    elif hasattr(data, "to_pandas"):
        return as_frame(data.to_pandas())
    if isinstance(data, Mapping):
        one_row = all(pd.api.types.is_scalar(value) for value in data.values())
        data = [dict(data)] if one_row else dict(data)
    elif not _is_records(data):
        raise InputError(
            "The data must be a data frame or a mapping from column names to values, "
            f"not {type(data).__name__}."
        )
    try:
        return pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The data do not form a table of one-dimensional columns of one length: {error}."
        ) from error


def _from_polars(column: Any) -> Any:
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_numpy(), categories=column.dtype.categories.to_list())
    return column.to_numpy()


def _is_records(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, list) and all(isinstance(row, Mapping) for row in data)


class Table:
    """A read-only data frame whose columns are looked up by their labels as strings."""

    def __init__(self, frame: pd.DataFrame, dtypes: list[Any] | None = None) -> None:
        self.frame = frame
        self._dtypes = frame.dtypes.tolist() if dtypes is None else dtypes
        self.index = frame.index
        self._labels = frame.columns.tolist()
        self.names = [str(label) for label in self._labels]
        self.positions = {name: position for position, name in enumerate(self.names)}
        self._values: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self.index)

    def select(self, names: Iterable[str]) -> "Table":
        """Copy the named columns, each of which must be there exactly once."""
        selected = dict.fromkeys(names)
        for name in selected:
            if name not in self.positions:
                raise build_column_error(name, self.positions)
        if len(self.positions) < len(self.names):
            for position, name in enumerate(self.names):
                if name in selected and self.positions[name] != position:
                    raise InputError(f"The data have several columns named {name!r}; keep one.")
        # read_csv stores each column apart, which slows every step on a wide frame; a copy
        # joins them.
        frame = self.frame.copy() if len(selected) > max(500, len(self.names) / 2) else self.frame
        positions = sorted(self.positions[name] for name in selected)
        return Table(frame.take(positions, axis=1), [self._dtypes[j] for j in positions])

    def where(self, keep: Mask) -> "Table":
        """Return the rows that `keep` flags."""
        return self if keep.all() else Table(self.frame.take(np.flatnonzero(keep)), self._dtypes)

    @cached_property
    def _missing(self) -> dict[str, Mask]:
        cells = self.frame.isna().to_numpy(dtype=bool).T
        masks = {self.names[j]: cells[j] for j in np.flatnonzero(cells.any(axis=1))}
        # Nullable and Arrow floats can hold a NaN that they do not count as missing.
        for j, dtype in enumerate(self._dtypes):
            if dtype.kind == "f" and not isinstance(dtype, np.dtype):
                undefined = np.isnan(self.frame.iloc[:, j].to_numpy(dtype=float, na_value=np.nan))
                if undefined.any():
                    masks[self.names[j]] = undefined
        return masks

    def missing(self, names: Iterable[str]) -> dict[str, Mask]:
        """Return the missing-value mask of each named column that has missing values."""
        return {name: self._missing[name] for name in names if name in self._missing}

    def combine_masks(self, masks: Mapping[str, Mask]) -> Mask:
        """Return the union of the row masks."""
        return reduce(np.logical_or, masks.values(), np.zeros(len(self), dtype=bool))

    def is_numeric(self, name: str) -> bool:
        """Return whether a column's dtype alone shows that it holds numbers."""
        return self._dtypes[self.positions[name]].kind in "fiu"

    def values(self, name: str) -> Values:
        """Return one column, with a placeholder for each missing value."""
        if name not in self._values:
            column = self.frame[self._labels[self.positions[name]]]
            if name in self._missing:
                column = fill_placeholders(column, self._missing[name])
            self._values[name] = to_array(column)
        return self._values[name]

    def copy_numbers(self, names: Sequence[str], out: Array, targets: Sequence[int]) -> None:
        """Write columns into `out`, in one step for a wide frame's numeric dtypes."""
        sources, indices, wide = [], [], len(names) > _MAX_NARROW_COLUMNS
        for name, target in zip(names, targets, strict=True):
            if wide and self.is_numeric(name):
                sources.append(self.positions[name])
                indices.append(target)
            else:
                out[:, target] = as_numbers(self.values(name), quote_name(name))
        if sources:
            out.T[indices] = self.frame.take(sources, axis=1).to_numpy(dtype=float).T


def align_to_index(values: Any, index: pd.Index, label: str) -> Any:
    """Put a Series or frame in the order of `index`, by label."""
    if values.index.equals(index):
        return values
    fix = "Give it the same index, or pass .to_numpy() to pair the rows by position."
    if not (index.is_unique and values.index.is_unique) or index.nlevels != values.index.nlevels:
        raise InputError(
            f"The index of {label} differs from that of the data, and repeated labels or "
            f"different levels make it impossible to align them. {fix}"
        )
    positions = values.index.get_indexer(index)
    if (positions < 0).any():
        absent = format_list(index[positions < 0].tolist(), 5)
        raise InputError(f"The index of {label} lacks the data's labels {absent}. {fix}")
    return values.take(positions).set_axis(index)


def as_column(values: Any, index: pd.Index, label: str) -> pd.Series:
    """Read a Series by label, or an array by position, as one value for each row."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return align_to_index(values, index, label)
    if not isinstance(values, pd.Index | pd.api.extensions.ExtensionArray | np.ndarray):
        values = np.array(values, dtype=object if isinstance(values, list | tuple) else None)
    if values.shape == (len(index), 1):
        values = np.ravel(values)
    if values.shape != (len(index),):
        raise InputError(
            f"{label} must have one value for each of the {len(index):,} rows, "
            f"but its shape is {values.shape}."
        )
    return pd.Series(values, index=index, copy=False)


def is_unnamed(values: Any) -> bool:
    """Return whether values come without column names, as an array or a list does."""
    if isinstance(values, pd.DataFrame):
        return values.columns.dtype.kind == "i"
    if isinstance(values, pd.Series):
        return values.index.inferred_type != "string"
    return not (isinstance(values, Mapping) or hasattr(values, "columns") or _is_records(values))


def name_columns(values: Any, prefix: str) -> pd.DataFrame:
    """Read a vector or matrix as a frame with the columns prefix1, prefix2 and so on."""
    if not isinstance(values, pd.DataFrame | pd.Series | pd.Categorical | np.ndarray):
        values = np.array(values, dtype=object if isinstance(values, list | tuple) else None)
    if values.ndim not in (1, 2):
        raise InputError(
            f"{prefix} must be a dense vector or a matrix of rows by columns, "
            f"but its shape is {values.shape}."
        )
    frame = pd.DataFrame(values, copy=False)
    return frame.set_axis([f"{prefix}{j}" for j in range(1, frame.shape[1] + 1)], axis=1)


def drop_duplicate_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop duplicates of a column, as when it is in both x and z; raise if they differ."""
    repeated = frame.columns.duplicated()
    for name in frame.columns[repeated]:
        first, *others = (column for _, column in frame[name].items())
        if not all(first.equals(other) for other in others):
            raise InputError(f"Different columns are named {name!r}; rename one.")
    return frame.loc[:, ~repeated] if repeated.any() else frame
