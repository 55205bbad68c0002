"""Validation of the arguments that the methods of a results object share."""

from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.prediction.intervals import compute_critical_value as compute_critical_value
from smaftsvm.support.arrays import Array


def to_float_array(name: str, values: Any) -> Array:
    """Return `values` as floats, with NaN where one is missing."""
    array = np.asarray(values)
    # NumPy would silently turn durations into counts of their unit.
    if array.dtype.kind not in "mMUS":
        try:
            return np.where(pd.isna(array), np.nan, array).astype(float)
        except TypeError, ValueError:
            pass
    raise InputError(
        f"{name} must be plain numbers, in the units of the fitted data; got {values!r:.80}."
    )


def to_finite_vector(name: str, values: Any, minimum: float = -np.inf) -> Array:
    """Return one number or a list of them as a vector, none below `minimum`."""
    if values is None:
        raise InputError(f"{name} is missing; give a number or a list of them.")
    vector = np.atleast_1d(to_float_array(name, values))
    if vector.ndim != 1 or not vector.size:
        raise InputError(f"{name} must be a number or a flat list of them; got {values!r:.80}.")
    invalid = vector[~np.isfinite(vector) | (vector < minimum)]
    if invalid.size:
        bound = f" and at least {minimum:g}" if np.isfinite(minimum) else ""
        raise InputError(f"{name} must be finite{bound}; got {invalid[0]:g}.")
    return vector


def align_to_rows(name: str, values: Any, index: pd.Index) -> pd.Series:
    """Return one value for each row; a Series is matched by label and never by position."""
    if isinstance(values, pd.Series):
        if values.index.equals(index):
            return values
        if values.index.is_unique and index.isin(values.index).all():
            return values.reindex(index)
        raise InputError(
            f"The index of {name} does not match the rows. Give a Series with one entry for each "
            "row label, or an array in the rows' order."
        )
    if np.ndim(values) and np.shape(values) != (len(index),):
        raise InputError(f"{name} has shape {np.shape(values)}, but there are {len(index)} rows.")
    return pd.Series(values, index=index)
