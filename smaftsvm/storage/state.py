"""Serialization of values to JSON and NumPy arrays, without class paths."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.storage.labels import LABELS


@dataclass(frozen=True)
class Saved:
    """The serialized form of a record: its schema tag and a list of parts."""

    tag: str
    parts: list

    @classmethod
    def from_fields(cls, tag: str, /, **fields: Any) -> "Saved":
        """Return a record whose parts are named."""
        return cls(tag, [list(field) for field in fields.items()])

    @property
    def fields(self) -> dict[str, Any]:
        """The named parts."""
        return dict(self.parts)


def flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON, in which every object has one key, its tag.

    Numeric arrays are appended to `arrays` and referred to by position.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        return flatten(float(value) if value.dtype.kind == "f" else value.item(), arrays)
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    tag, content = _decompose_value(value)
    return {tag: flatten(content, arrays)}


def _decompose_value(value: Any) -> tuple[str, list]:
    if isinstance(value, Saved):
        return value.tag, value.parts
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, set):
        return "mutable set", sorted(value, key=repr)
    if isinstance(value, dict):
        return "dict", [list(item) for item in value.items()]
    if isinstance(value, np.generic):
        return "scalar", [np.asarray(value)]
    if isinstance(value, np.ndarray):
        return "objects", value.tolist()
    if isinstance(value, pd.DataFrame):
        return "frame", _decompose_frame(value)
    if isinstance(value, pd.MultiIndex):
        return "levels", [value.get_level_values(i) for i in range(value.nlevels)]
    if isinstance(value, pd.Index):
        return _decompose_index(value)
    for kind, label in LABELS.items():
        if isinstance(value, kind):
            return label.tag, label.parts(value)
    raise InputError(
        f"Cannot save {value!r:.60}, since a value of type {type(value).__name__} could not be "
        "restored. If it is in the index or a column of the data, convert that with .astype(str) "
        "and fit again, or leave the rows out with remove_data."
    )


def _decompose_index(index: pd.Index) -> tuple[str, list]:
    if isinstance(index, pd.RangeIndex):
        return "range", [index.start, index.stop, index.step, index.name]
    if isinstance(index, pd.CategoricalIndex):
        return "categories", [index.codes, index.categories, index.ordered, index.name]
    if isinstance(index.dtype, np.dtype) and index.dtype != object:
        return "index", [index.to_numpy(), index.name]
    codes, labels = index.factorize(use_na_sentinel=False)
    serialized = [
        None if is_missing else label
        for label, is_missing in zip(labels.tolist(), labels.isna(), strict=True)
    ]
    return "labels", [codes, serialized, _get_dtype_name(index.dtype), index.name]


def _get_dtype_name(dtype: Any) -> str:
    """Return the name of a pandas type, or "object" if labels could not be read back as it."""
    if isinstance(dtype, pd.ArrowDtype):
        return "object"
    try:
        return str(pd.api.types.pandas_dtype(str(dtype)))
    except TypeError:
        return "object"


def _decompose_frame(frame: pd.DataFrame) -> list:
    """Return the labels and the columns, with one block for each numeric type."""
    blocks: dict[Any, list[int]] = {}
    others = []
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            blocks.setdefault(dtype, []).append(position)
        else:
            others.append([position, pd.Index(frame.iloc[:, position], tupleize_cols=False)])
    numbers = [[np.array(block), frame.iloc[:, block].to_numpy()] for block in blocks.values()]
    return [frame.index, frame.columns, numbers, others]


def rebuild(serialized: Any, arrays: list[np.ndarray]) -> Any:
    """Invert `flatten`."""
    if isinstance(serialized, list):
        return [rebuild(item, arrays) for item in serialized]
    if not isinstance(serialized, dict):
        return serialized
    ((tag, content),) = serialized.items()
    content = rebuild(content, arrays)
    if tag == "array":
        return arrays[content]
    return _BUILDERS[tag](content) if tag in _BUILDERS else Saved(tag, content)


def _build_label_index(codes: np.ndarray, labels: list, dtype: str, name: Any) -> pd.Index:
    return pd.Index(labels, dtype=dtype, name=name, tupleize_cols=False)[codes]


def _build_frame(index: pd.Index, columns: pd.Index, numbers: list, others: list) -> pd.DataFrame:
    parts = [pd.DataFrame(index=range(len(index)))]
    parts += [pd.DataFrame(values, columns=positions) for positions, values in numbers]
    parts += [pd.DataFrame({position: values}) for position, values in others]
    return pd.concat(parts, axis=1).sort_index(axis=1).set_axis(index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "mutable set": set,
    "scalar": lambda parts: parts[0][()],
    "text": lambda parts: parts[0],  # Version 1 kept labels of other types as text.
    "objects": lambda items: np.array(items, dtype=object),
    "range": lambda parts: pd.RangeIndex(*parts[:3], name=parts[3]),
    "index": lambda parts: pd.Index(parts[0], name=parts[1]),
    "categories": lambda parts: pd.Index(pd.Categorical.from_codes(*parts[:3]), name=parts[3]),
    "labels": lambda parts: _build_label_index(*parts),
    "levels": pd.MultiIndex.from_arrays,
    "frame": lambda parts: _build_frame(*parts),
    **{label.tag: label.build for label in LABELS.values()},
}
