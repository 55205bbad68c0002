"""The array interface, which names the arrays, puts them in a data frame and builds a formula."""

from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api.types import is_bool_dtype

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_list, quote_name
from smaftsvm.formula.preparation import Prepared, prepare
from smaftsvm.formula.smooths import build_smooth_spec
from smaftsvm.formula.status import is_censoring_name
from smaftsvm.formula.table import (
    align_to_index,
    as_column,
    as_frame,
    drop_duplicate_columns,
    is_unnamed,
    name_columns,
)


def prepare_arrays(
    time: Any,
    status: Any,
    x: Any = None,
    z: Any = None,
    *,
    start: Any = None,
    id: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    groups: Any = None,
    missing: str = "drop",
    transform: str = "log",
    resolution: float | str = "auto",
    rounding: str | None = None,
    **smooth_options: Any,
) -> Prepared:
    """Validate a dataset that is given as arrays.

    Arrays are paired by position, and pandas objects by label.

    Parameters
    ----------
    time, status : array_like of shape (rows,)
        A status of None means no censoring.
    x, z : array_like of shape (rows,) or (rows, columns), optional
        The linear columns, and the inputs of one kernel term. Columns without names become
        x1, x2, ... and z1, z2, ...
    start : array_like of shape (rows,), optional
        The entry time of each row, for delayed entry (left truncation).
    id, weights, weight_type, groups, missing, transform, resolution, rounding
        As in `prepare`.
    **smooth_options
        The options of ``s()``, except ``by``.

    Returns
    -------
    Prepared
    """
    pandas_inputs = [
        v for v in (time, status, x, z, start) if isinstance(v, pd.Series | pd.DataFrame)
    ]
    index = pandas_inputs[0].index if pandas_inputs else name_columns(time, "time").index
    linear, inputs = _read_covariates(x, "x", index), _read_covariates(z, "z", index)
    names = (*linear.columns.tolist(), *inputs.columns.tolist())

    outcome = {}
    for role, values in (("start", start), ("time", time), ("status", status)):
        if role == "time" or values is not None:
            name = values.name if _is_named_series(values) else role
            if role == "status" and is_censoring_name(name) and is_bool_dtype(values):
                name = role  # A comparison such as df["CNSR"] == 0 keeps its column's name.
            while name in names or name in outcome:
                name += "_"
            outcome[name] = as_column(values, index, role).array

    if start is not None and status is None:
        raise InputError("start needs a status too; pass ones if no row is censored.")

    terms = [quote_name(name) for name in linear.columns.tolist()]
    options = {option: value for option, value in smooth_options.items() if value is not None}
    spec = build_smooth_spec(options, inputs.shape[1], "the kernel term")
    if inputs.shape[1]:
        settings = [f"{option}={getattr(spec, option)!r}" for option in options]
        terms.append(f"s({', '.join([*map(quote_name, inputs.columns), *settings])})")
    elif spec != type(spec)():
        raise InputError(
            f"The kernel options {format_list(list(options))} need z, the kernel's inputs."
        )

    parts = [pd.DataFrame(outcome, index=index, copy=False), linear, inputs]
    prepared = prepare(
        f"Surv({', '.join(map(quote_name, outcome))}) ~ {' + '.join(terms) or '1'}",
        drop_duplicate_columns(pd.concat([part for part in parts if part.shape[1]], axis=1)).copy(),
        environment={},
        id=id,
        weights=weights,
        weight_type=weight_type,
        resolution=resolution,
        rounding=rounding,
        groups=groups,
        missing=missing,
        transform=transform,
    )
    return replace(prepared, encoder=replace(prepared.encoder, array_columns=names))


def _is_named_series(values: Any) -> bool:
    return isinstance(values, pd.Series) and isinstance(values.name, str)


def _read_covariates(values: Any, prefix: str, index: pd.Index) -> pd.DataFrame:
    if values is None:
        return pd.DataFrame(index=index)
    if _is_named_series(values):
        frame = values.to_frame()
    elif isinstance(values, pd.Series) or is_unnamed(values):
        frame = name_columns(values, prefix)
    else:
        frame = as_frame(values)
        frame = frame.set_axis([str(label) for label in frame.columns.tolist()], axis=1)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{prefix} has several columns named {repeated!r}; keep one.")
    if isinstance(values, pd.Series | pd.DataFrame):
        return align_to_index(frame, index, prefix)
    if len(frame) != len(index):
        raise InputError(f"{prefix} has {len(frame):,} rows, but time has {len(index):,}.")
    return frame.set_axis(index)
