"""The `id` argument, which groups rows into subjects."""

from typing import Any

import pandas as pd

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.formula.episode_detection import check_no_linked_episodes
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.messages import format_rows
from smaftsvm.formula.rows import Selection
from smaftsvm.formula.table import Table, as_column
from smaftsvm.formula.times import Times


def resolve_id_column(source: Table, id: Any) -> tuple[Table, str | None]:
    """Return the table and its id column's name, adding the column if `id` is an array."""
    if id is None or isinstance(id, str):
        return source, id
    column = as_column(id, source.index, "id")
    name = column.name if isinstance(column.name, str) else "id"
    while name in source.positions:
        if source.frame.iloc[:, source.positions[name]].equals(column):
            return source, name
        name += "_"
    return Table(pd.concat([source.frame, column.rename(name)], axis=1)), name


def group_episodes(source: Table, rows: Selection, times: Times, id: str | None) -> Paths | None:
    """Group the episodes by subject, or verify that each row is a separate subject."""
    table = rows.table
    if id is None:
        if times.start is not None:
            is_delayed = times.start > times.origin
            check_no_linked_episodes(
                times.start, times.lower, is_delayed, times.event, source, rows.indices
            )
        return None
    if times.start is None:
        if (repeated := pd.Index(table.values(id)).duplicated(keep=False)).any():
            raise InputError(
                f"{id} repeats in {format_rows(repeated, table.index)}, but rows chain into a "
                "subject only under Surv(start, stop, status). For clusters of separate times, "
                f"pass groups={id!r} in place of id=."
            )
        return None
    paths = Paths.read(table, id, times.start)
    paths.validate_episodes(times, table.index)
    return paths


def check_constant_within_subjects(dataset: SurvivalData, paths: Paths, index: pd.Index) -> None:
    """Raise if the cluster, offset or an ancillary covariate varies within a subject."""
    covariates = dataset.covariates
    for label, values in (("groups", dataset.groups), ("The offset", covariates.offset)):
        if values is not None:
            paths.check_constant(values, label, index)
    for kind, submodel, matrix in (
        ("dispersion", dataset.dispersion, covariates.dispersion),
        ("cure", dataset.cure, covariates.cure),
    ):
        for name, column in zip(submodel.names if submodel else (), matrix.T, strict=True):
            paths.check_constant(column, f"The {kind} column {name}", index)
