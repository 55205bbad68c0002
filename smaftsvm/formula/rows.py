"""Selection of the rows to fit, with their weights and clusters."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.weights import validate_weights
from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_list, format_rows
from smaftsvm.formula.spelling import check_spelling
from smaftsvm.formula.table import Table, as_column
from smaftsvm.formula.values import (
    Values,
    as_numbers,
    check_finite,
    factorize_values,
    repair_sas_values,
    to_array,
)
from smaftsvm.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Selection:
    """The selected rows, with their indices in the data, unnormalized weights and clusters."""

    table: Table
    indices: Indices
    weights: Array
    groups: Values | None

    def where(self, keep: Mask) -> "Selection":
        """Return the rows that `keep` flags."""
        if keep.all():
            return self
        groups = None if self.groups is None else self.groups[keep]
        return Selection(self.table.where(keep), self.indices[keep], self.weights[keep], groups)

    def has_frequency_weights(self, weight_type: str | None) -> bool:
        """Return whether the weights are frequencies; integer weights require `weight_type`."""
        if weight_type == "sampling":
            return False
        fractional = self.weights != np.rint(self.weights)
        if weight_type == "frequency" and fractional.any():
            raise InputError(
                'weight_type="frequency" needs whole numbers, but weights has a fraction in '
                f'{format_rows(fractional, self.table.index)}. Pass weight_type="sampling" if '
                "they are not counts."
            )
        if weight_type is None and not fractional.any() and self.weights.max() > 1:
            raise InputError(
                "The weights are whole numbers, which can mean two things with very different "
                'standard errors. Pass weight_type="frequency" if each counts identical subjects, '
                'or weight_type="sampling" if they are survey or inverse-probability weights.'
            )
        return not fractional.any()

    def encode_clusters(self) -> Indices | None:
        """Return the cluster codes, which do not depend on the order of the rows."""
        if self.groups is None:
            return None
        codes, found = factorize_values(self.groups, "groups")
        check_spelling(found, "groups", "", fold_case=False)
        if len(found) < 2:
            raise InputError(
                f"groups has only 1 cluster, {found[0]!r}, but clustered standard errors need "
                "at least 2, and far more to be reliable. Leave groups out."
            )
        return codes


def select_rows(
    data: Table,
    columns: list[str],
    flag_missing: Callable[[Table], dict[str, Mask]],
    subset: Any,
    weights: Any,
    groups: Any,
    missing: str,
) -> tuple[Selection, int]:
    """Apply `subset` and drop incomplete rows; return the selection and the number dropped."""
    arguments = {"weights": weights, "groups": groups}
    extras = {role: _read_column(v, data, role) for role, v in arguments.items() if v is not None}
    table = data.select(
        [*columns, *(value for value in arguments.values() if isinstance(value, str))]
    )
    indices = np.arange(len(table))
    if subset is not None:
        selected = _build_subset_mask(subset, data)
        table, extras = table.where(selected), {k: v[selected] for k, v in extras.items()}
        indices = indices[selected]
    if not len(table):
        raise InputError("The data have no rows." if subset is None else "subset selects no rows.")

    masks = flag_missing(table)
    for role, values in extras.items():
        name = arguments[role] if isinstance(arguments[role], str) else role
        masks |= Table(values.to_frame(name)).missing([name])
    complete = ~table.combine_masks(masks)
    if not complete.all():
        if missing == "raise" or not complete.any():
            raise _build_missing_error(masks, ~complete, table.index)
        table, extras = table.where(complete), {k: v[complete] for k, v in extras.items()}
        indices = indices[complete]

    row_weights = np.ones(len(table)) if weights is None else _read_weights(extras["weights"])
    cluster_labels = None if groups is None else to_array(extras["groups"])
    return Selection(table, indices, row_weights, cluster_labels), len(complete) - len(table)


def _read_column(value: Any, data: Table, role: str) -> pd.Series:
    if isinstance(value, str):
        return data.select([value]).frame.iloc[:, 0]
    return as_column(value, data.index, role)


def _build_missing_error(masks: dict[str, Mask], incomplete: Mask, index: pd.Index) -> InputError:
    counts = Counter({name: int(rows.sum()) for name, rows in masks.items()})
    where = ", ".join(f"{count:,} in {name}" for name, count in counts.most_common(8) if count)
    if incomplete.all():
        return InputError(
            f"No rows are left: each has missing values ({where}). "
            "Fill them in, or leave those columns out."
        )
    return InputError(
        f"There are missing values in {format_rows(incomplete, index)}: {where}. "
        'Fill them in, or pass missing="drop".'
    )


def _read_weights(column: pd.Series) -> Array:
    weights = as_numbers(repair_sas_values(to_array(column), "weights"), "weights").copy()
    check_finite(weights, "weights", column.index)
    validate_weights(weights, lambda mask: format_rows(mask, column.index))
    return weights


def _build_subset_mask(subset: Any, data: Table) -> Mask:
    """Convert `subset`, row labels or a mask whose missing values mean False, to a mask."""
    listed = isinstance(subset, pd.Index | np.ndarray | list | tuple | range)
    if listed and np.ndim(np.asarray(subset, dtype=object)) == 1:
        labels = pd.Index(subset)
        is_mask = labels.dropna().inferred_type == "boolean" or (
            len(labels) == len(data) > 2 and labels.dropna().isin([0, 1]).all()
        )
        if not is_mask:
            return _build_label_mask(labels, data.index, isinstance(subset, pd.Index))
    column = _read_column(subset, data, "subset")
    mask = column.notna().to_numpy(copy=True)
    flags = repair_sas_values(to_array(column[mask]), "subset")
    if len(flags) and (flags.dtype.kind not in "fib" or not np.isin(flags, (0, 1)).all()):
        raise InputError(
            f"subset must be True or False for each row, as in subset=df['age'] > 50, "
            f"but its values are {format_list(factorize_values(flags, 'subset')[1])}."
        )
    mask[mask] = flags == 1
    return mask


def _build_label_mask(labels: pd.Index, index: pd.Index, is_index: bool) -> Mask:
    could_be_positions = labels.dtype.kind in "iu" and not is_index
    is_ambiguous = could_be_positions and not index.equals(pd.RangeIndex(len(index)))
    if is_ambiguous or not (labels.is_unique and index.is_unique and labels.isin(index).all()):
        raise InputError(
            "subset must be True or False for each row, or distinct labels of a unique index "
            f"that cannot be mistaken for positions; it is {format_list(labels.tolist(), 5)}. "
            "Write subset=df.index.isin(labels)."
        )
    return index.isin(labels)
