"""The target population of an effect, and its covariates under counterfactual settings."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.weights import validate_weights
from smaftsvm.errors import InputError
from smaftsvm.formula import Encoded
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.messages import format_list
from smaftsvm.formula.table import as_frame
from smaftsvm.prediction.population import PopulationWeights
from smaftsvm.results.arguments import align_to_rows, to_float_array
from smaftsvm.storage.record import Record
from smaftsvm.support.checks import check_choice

MAX_SETTINGS = 100

Setting = dict[str, Any]


def check_column(records: Sequence[Record], column: Any) -> None:
    """Raise `InputError` if none of the fits uses `column`."""
    used = list(dict.fromkeys(name for record in records for name in record.encoder.columns))
    if not isinstance(column, str) or column not in used:
        raise InputError(
            f"The model has no covariate {column!r}. Name a column of the data that the formula "
            f"uses: {format_list(used, 20) or 'it uses none'}."
        )


def check_values(column: str, values: Any, max_count: int = MAX_SETTINGS) -> list[Any]:
    """Return one value, or several different ones, as a list."""
    value_list = list(values) if pd.api.types.is_list_like(values) else [values]
    value_list = [
        value.item() if isinstance(value, np.number | np.bool_) else value for value in value_list
    ]
    if not 0 < len(value_list) <= max_count:
        raise InputError(f"{column} takes 1 to {max_count} values; got {len(value_list):,}.")
    if any(pd.api.types.is_list_like(value) or pd.isna(value) for value in value_list):
        raise InputError(
            f"Each value of {column} must be one level or number; got {format_list(value_list)}."
        )
    if len(set(value_list)) < len(value_list):
        raise InputError(f"The values of {column} repeat: {format_list(value_list)}.")
    return value_list


def read_settings(records: Sequence[Record], settings: Any) -> list[Setting]:
    """Return every combination of the columns' values, the last column varying fastest."""
    if not isinstance(settings, Mapping | None):
        raise InputError(
            f'settings must map columns to values, as in {{"arm": [0, 1]}}; got {settings!r:.80}.'
        )
    values = {}
    for column, column_values in (settings or {}).items():
        check_column(records, column)
        values[column] = check_values(column, column_values)
    if (count := prod(map(len, values.values()))) > MAX_SETTINGS:
        raise InputError(f"There are {count:,} settings, past the limit of {MAX_SETTINGS}.")
    return [
        dict(zip(values, combination, strict=True)) for combination in product(*values.values())
    ]


def apply_setting(frame: pd.DataFrame, setting: Setting) -> pd.DataFrame:
    """Return a copy in which every row has the setting's values."""
    frame = frame.copy(deep=False)
    for column, value in setting.items():
        frame[column] = value
    return frame


def encode_with_setting(record: Record, frame: pd.DataFrame, setting: Setting) -> Encoded:
    """Encode complete rows under a setting."""
    record.encoder.ranges.validate_setting(setting)
    rows = record.encoder.encode(apply_setting(frame, setting))
    if not rows.complete.all():
        raise InputError(f"With {setting}, a term is missing in {(~rows.complete).sum():,} rows.")
    return rows


def validate_time_varying_columns(record: Record, setting: Setting, data: Any) -> None:
    """Raise if a covariate varies within the population's subjects and `setting` does not fix it.

    Its values after a subject's event are undefined, so no risk can be averaged over them.
    """
    paths: Paths | None = None
    if record.encoder.id is not None and data is not None:
        frame = apply_setting(as_frame(data), setting)
        paths = record.encoder.encode(frame).paths
    elif record.training is not None:
        frame, paths = record.training.frame, record.training.paths
    if paths is None:
        return
    counts = _select_covariate_columns(record, frame).groupby(paths.subjects).nunique().max()
    if columns := [column for column in counts.index[counts > 1] if column not in setting]:
        example = {column: frame[column].dropna().iloc[:1].tolist() for column in columns}
        raise InputError(
            f"{format_list(columns)} must be in the settings, because a time-varying covariate has "
            "no single value for a subject. Add the values to hold over time, as in "
            f"{example}. To hold each subject's own values, pass one row for each as data=."
        )


def _find_first_rows(record: Record, paths: Any, size: int) -> np.ndarray:
    """Return each subject's first row. Only survivors have later ones, which would bias a mean."""
    if paths is None or record.encoder.id is None:
        return np.arange(size)
    order = np.lexsort((paths.starts, paths.subjects))
    return order[np.diff(paths.subjects[order], prepend=-1) > 0]


def _select_covariate_columns(record: Record, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the covariates' columns alone, so that rows are not linked as episodes."""
    return frame.loc[:, frame.columns.isin(record.encoder.columns)]


def _select_training_population(
    records: Sequence[Record], purpose: str
) -> tuple[list[pd.DataFrame], PopulationWeights]:
    """Return the subjects that all the fits share, as each fit holds them, and their weights."""
    frames, weights_by_fit = [], []
    for record in records:
        training = record.require_training(f"{purpose} without data=")
        dataset = training.dataset
        rows = _find_first_rows(record, training.paths, len(dataset))
        frames.append(_select_covariate_columns(record, training.frame).iloc[rows])
        groups = None if dataset.groups is None else dataset.groups[rows]
        weights_by_fit.append(
            PopulationWeights(dataset.weights[rows], dataset.has_frequency_weights, groups)
        )
    population_weights, index = weights_by_fit[0], frames[0].index
    if all(frame.index.equals(index) for frame in frames):
        return frames, population_weights
    if not all(frame.index.is_unique for frame in frames):
        raise InputError("The fits list different rows under repeated labels. Give them as data=.")
    is_shared = np.all([index.isin(frame.index) for frame in frames], axis=0)
    groups = None if population_weights.groups is None else population_weights.groups[is_shared]
    frames = [frame.loc[index[is_shared]] for frame in frames]
    return frames, PopulationWeights(
        population_weights.weights[is_shared], population_weights.has_frequency_weights, groups
    )


def _resolve_column(name: str, values: Any, frame: pd.DataFrame) -> pd.Series:
    if isinstance(values, str):
        if values not in frame:
            raise InputError(f"{name} names the column {values!r}, which data does not have.")
        values = frame[values]
    return align_to_rows(name, values, frame.index)


def select_population(
    records: Sequence[Record],
    setting: Setting,
    purpose: str,
    data: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    groups: Any = None,
) -> tuple[list[pd.DataFrame], PopulationWeights]:
    """Return the complete subjects of `data`, or else the training subjects, for each fit."""
    if data is None:
        if not (weights is None and groups is None and weight_type is None):
            raise InputError(
                "The training rows keep the weights and groups of the fit. To use others, pass "
                "the rows as data= too."
            )
        return _select_training_population(records, purpose)
    frame = as_frame(data)
    counts = np.ones(len(frame))
    if weights is not None:
        counts = to_float_array("weights", _resolve_column("weights", weights, frame))
        validate_weights(counts)
    are_integers = bool((counts[counts > 0] % 1 == 0).all())
    if weight_type is not None:
        check_choice("weight_type", weight_type, ("frequency", "sampling"))
        if weight_type == "frequency" and not are_integers:
            raise InputError('Frequency weights must be integers. Use weight_type="sampling".')
    elif are_integers and (counts > 1).any():
        raise InputError(
            "Integer weights may be frequency or sampling weights. "
            'Give weight_type="frequency" or "sampling".'
        )
    codes = None if groups is None else pd.factorize(_resolve_column("groups", groups, frame))[0]
    used = (counts > 0) & (True if codes is None else codes >= 0)
    for record in records:
        encoded = record.encoder.encode(apply_setting(frame, setting))
        first = np.zeros(len(frame), dtype=bool)
        first[_find_first_rows(record, encoded.paths, len(frame))] = True
        used &= encoded.complete & first
    if not used.any():
        raise InputError("No row of data has all its covariates and a positive weight.")
    has_frequency_weights = are_integers and weight_type != "sampling"
    population_weights = PopulationWeights(
        counts[used], has_frequency_weights, None if codes is None else codes[used]
    )
    return [
        _select_covariate_columns(record, frame)[used] for record in records
    ], population_weights
