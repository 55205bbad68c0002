"""Time ratios between a column's levels: overall, within subgroups, or along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import qr

from smaftsvm.data.outcome import to_time
from smaftsvm.errors import InputError
from smaftsvm.inference.leverage import build_sum_matrix
from smaftsvm.prediction.pooling import Wald
from smaftsvm.prediction.studentized_range import range_critical, range_pvalue
from smaftsvm.results.arguments import compute_critical_value
from smaftsvm.results.labels import Labels
from smaftsvm.results.populations import (
    check_column,
    check_values,
    encode_with_setting,
    select_population,
)
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.results.tables.joint_tests import compute_joint_test
from smaftsvm.results.tables.pooled_coefficients import pool_blocks, to_wald
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array

MAX_ROWS = 2_000
MAX_DISCRETE_VALUES = 10  # A numeric column with more values is continuous.
# A curve's interaction is tested at these quantiles, between which data are never sparse.
_INTERACTION_QUANTILES = [0.1, 0.5, 0.9]


@dataclass(frozen=True)
class Comparison:
    """Ratios by value of `by` and then by pair; a pair is a level and its reference."""

    column: str
    by: str | None
    pairs: list[tuple[Any, Any]]
    at: list[Any]
    continuous: bool
    values: pd.DataFrame

    def names(self, labels: Labels) -> list[str]:
        """Return each pair's label."""
        return [" vs ".join(labels.level(self.column, v) for v in pair) for pair in self.pairs]

    def table(self, labels: Labels, renamed: bool) -> pd.DataFrame:
        """Return `values`, preceded by columns that identify the contrast and the `by` value."""
        table = self.values.copy()
        table.insert(0, "contrast", self.names(labels) * len(self.at))
        if (by := self.by) is not None:
            use_labels = renamed and not self.continuous
            value_labels = pd.Index(
                [labels.level(by, value) if use_labels else value for value in self.at]
            )
            name = labels.column(by) if renamed else by
            table.insert(
                1, f"{name} (by)" if name in table else name, value_labels.repeat(len(self.pairs))
            )
        return table


def _find_factor(record: Record, column: str) -> str | None:
    """Return the code of the factor whose levels are the column's own values."""
    for code, factor in record.encoder.factors.items():
        if factor.levels and list(factor.expression.columns.values()) == [column]:
            inner = factor.expression.code
            if inner == column or (inner.startswith("Q(") and inner[3:-2] == column):
                return code
    return None


def _list_levels(record: Record, column: str, frame: pd.DataFrame | None) -> list[Any] | None:
    """Return a column's levels in order, or None if it is continuous."""
    if (code := _find_factor(record, column)) is not None:
        return list(record.encoder.factors[code].levels or ())
    if frame is None:
        raise InputError(
            f"The values of {column} were in the training rows, which remove_data() removed. "
            "Pass rows as data=."
        )
    values = frame[column].dropna().drop_duplicates().sort_values()
    continuous = pd.api.types.is_numeric_dtype(values) and len(values) > MAX_DISCRETE_VALUES
    return None if continuous else values.tolist()


def find_reference_level(record: Record, code: str | None) -> int | None:
    """Return the index of the reference level of the factor `code`, if it has one."""
    for block in record.encoder.linear.blocks:
        for name, matrix in zip(block.factors, block.contrasts, strict=True):
            if name == code and matrix is not None and not matrix.any(axis=1).all():
                return int(matrix.any(axis=1).argmin())
    return None


def _find_interacting_columns(record: Record, column: str) -> set[str]:
    """Return the columns that share a term with `column`; no other can change its effect."""
    encoder = record.encoder
    terms = [(code,) for code in encoder.factors] + [b.factors for b in encoder.linear.blocks]
    terms += [(*s.inputs, s.by) if s.by else s.inputs for s in encoder.smooths]
    used = (
        {name for code in term for name in encoder.factors[code].expression.columns.values()}
        for term in terms
    )
    return set().union(*(names for names in used if column in names))


def _build_contrast_matrix(
    record: Record, data: Any, column: str, pairs: list[tuple[Any, Any]], by: str | None, at: list
) -> Array:
    """Return each contrast of the mean columns, by value of `by` and pair; the offset is last."""
    cells = [{} if by is None else {by: value} for value in at]
    (frame,), population_weights = select_population(
        [record], {column: pairs[0][0], **cells[0]}, "compare_levels", data
    )
    others = sorted(_find_interacting_columns(record, column) - {column, by})
    pattern_index = np.zeros(len(frame), dtype=np.intp)
    if others:
        pattern_index = (
            frame.groupby(others, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        )
    frame, fractions = (
        frame.iloc[np.unique(pattern_index, True)[1]],
        np.bincount(pattern_index, population_weights.shares).astype(float),
    )
    model, averaging = (
        record.build_predictor(),
        build_sum_matrix(np.zeros(len(fractions), np.intp), fractions),
    )

    def mean(setting: dict[str, Any]) -> Array:
        columns = model.mean_columns(
            encode_with_setting(record, frame, setting).covariates, averaging
        )
        return np.append(columns.location, columns.offset)

    rows = []
    for cell in cells:
        means = {v: mean({column: v, **cell}) for v in dict.fromkeys(sum(pairs, ()))}
        rows.append([means[level] - means[other] for level, other in pairs])
    return np.array(rows)


def _estimate_contrasts(record: Record, matrix: Array, joint: bool = False) -> Coefficients:
    """Return contrasts of the coefficients, with the df of each or of their `joint` test."""
    matrix, offset = matrix[:, :-1], matrix[:, -1]
    linear, draws, size = Coefficients.of(record), record.estimate.draws, len(record.names)
    names, coef = [""] * len(matrix), matrix @ record.fit.coef + offset
    if draws is None:
        return Coefficients(names, coef, None, None, np.full(len(coef), np.inf))
    linear_part, has_smooth = matrix[:, :size], matrix[:, size:].any()
    df = np.full(len(matrix), draws.df if has_smooth else np.inf)
    if (reference := draws.reference) is not None:
        for rows in [np.s_[:]] if joint else np.arange(len(matrix))[:, None]:
            if linear_part[rows].any():
                df[rows] = np.minimum(df[rows], reference.of(linear_part[rows]))
    exact = None if has_smooth else linear.covariance(linear_part)
    return Coefficients(names, coef, draws.coef @ matrix.T + offset, exact, df)


def _test_interaction(records: Sequence[Record], matrices: Sequence[Array], pair: int) -> float:
    """Return the p-value for a constant ratio across `by`; NaN if the formula forces that."""
    changes = [matrix[1:, pair] - matrix[0, pair] for matrix in matrices]
    unit = np.abs(matrices[0][:, pair]).max(axis=0) + 1e-300
    if records[0].estimate.draws is None or not changes[0].size:
        return np.nan
    triangle, order = qr((changes[0] / unit).T, mode="r", pivoting=True)
    if not (rank := int((np.abs(triangle.diagonal()) > 1e-9).sum())):
        return np.nan
    blocks = [
        _estimate_contrasts(r, change[order[:rank]], True)
        for r, change in zip(records, changes, strict=True)
    ]
    return compute_joint_test(records[0], pool_blocks(blocks, records[0]), range(rank)).pvalue


def _list_level_pairs(
    record: Record, column: str, levels: Any, pairwise: bool, frame: pd.DataFrame | None
) -> tuple[list[tuple[Any, Any]], int]:
    """Return the pairs of levels to compare, and the number of levels."""
    first = 0
    if levels is None:
        if (levels := _list_levels(record, column, frame)) is None:
            raise InputError(
                f"{column} is continuous. Give the values to compare, as in levels=[0, 1]."
            )
        first = find_reference_level(record, _find_factor(record, column)) or 0
    if len(levels := check_values(column, levels, MAX_ROWS)) < 2:
        raise InputError(f"A comparison needs two or more levels of {column}; got {levels}.")
    if pairwise:
        return [(later, earlier) for earlier, later in combinations(levels, 2)], len(levels)
    return [(level, levels[first]) for level in levels if level != levels[first]], len(levels)


def _find_common_support(by: pd.Series, column: pd.Series, pairs: list[tuple[Any, Any]]) -> Array:
    """Return the range of `by` in which every level has rows, or else its whole range."""
    values = by.to_numpy(float, na_value=np.nan)
    by_level = [values[column.isin([level]).to_numpy()] for level in set(sum(pairs, ()))]
    if all(np.isfinite(level_values).sum() > MAX_DISCRETE_VALUES for level_values in by_level):
        low, high = max(map(np.nanmin, by_level)), min(map(np.nanmax, by_level))
        if low < high:
            return np.array([low, high])
    return np.array([np.nanmin(values), np.nanmax(values)])


def _compute_ratio_intervals(wald: Wald, alpha: float, level_count: int) -> dict[str, Array]:
    """Return ratios, intervals and p-values, Tukey-adjusted for `level_count` levels."""
    intervals, pvalue = np.array(wald.interval(alpha)), wald.pvalue()
    if level_count > 2:
        df = np.broadcast_to(wald.df, wald.se.shape)
        margin = wald.se * np.array([range_critical(alpha, level_count, row_df) for row_df in df])
        intervals[1:] = wald.estimate - margin, wald.estimate + margin
        t = wald.estimate / (wald.se + 1e-300)
        pvalue = np.array(
            [range_pvalue(z, level_count, row_df) for z, row_df in zip(t, df, strict=True)]
        )
    names = "time_ratio", "ci_lower", "ci_upper"
    return dict(zip(names, to_time(intervals, True), strict=True)) | {"pvalue": pvalue}


def compare_levels(
    records: Sequence[Record],
    column: str,
    by: str | None,
    pairwise: bool,
    levels: Any,
    at: Any,
    data: Any,
    alpha: float,
) -> Comparison:
    """Return the ratios of one fit, or pooled over fits to imputed data."""
    record = records[0]
    record.require_log_scale()
    compute_critical_value(alpha)
    for name in [column] if by is None else [column, by]:
        check_column([record], name)
    if by == column or (by is None and at is not None):
        raise InputError(f"by must name a column other than {column}, and at gives its values.")
    frame = None if record.training is None else record.training.frame
    if frame is None and data is not None:
        (frame,), _ = select_population([record], {}, "compare_levels", data)
    pairs, count = _list_level_pairs(record, column, levels, pairwise, frame)
    by_values = [None] if by is None else _list_levels(record, by, frame)
    test_points = None
    if by_values is None and by is not None and frame is not None:
        low, high = _find_common_support(frame[by], frame[column], pairs)
        by_values = np.linspace(low, high, 50).tolist()
        test_points = frame[by].quantile(_INTERACTION_QUANTILES).tolist()
    at = list(by_values or ()) if at is None else check_values(by or "at", at, MAX_ROWS)
    if len(at) * len(pairs) > MAX_ROWS:
        raise InputError(
            f"These are {len(at) * len(pairs):,} contrasts, past the limit of {MAX_ROWS:,}. "
            "Choose some with levels= or at=."
        )
    matrices = [
        _build_contrast_matrix(r, data, column, pairs, by, at + (test_points or []))
        for r in records
    ]
    blocks = [
        _estimate_contrasts(r, matrix[: len(at)].reshape(len(at) * len(pairs), -1))
        for r, matrix in zip(records, matrices, strict=True)
    ]
    block = pool_blocks(blocks, record)
    wald = to_wald(block)
    values = _compute_ratio_intervals(wald, alpha, count if pairwise else 2)
    if test_points:
        band = np.full((2, len(block.coef)), np.nan)
        if block.sample is not None:
            # All pairs are one family, and otherwise each curve has its own band.
            for rows in (
                [np.s_[:]] if pairwise else [np.s_[j :: len(pairs)] for j in range(len(pairs))]
            ):
                part = Wald(*(np.asarray(field)[rows] for field in wald))
                errors = (block.sample - block.sample.mean(0))[:, rows]
                band[:, rows] = part.band(errors, alpha)[1:]
        values["band_lower"] = np.minimum(to_time(band[0], True), values["ci_lower"])
        values["band_upper"] = np.maximum(to_time(band[1], True), values["ci_upper"])
    if by is not None:
        matrices = [matrix[len(at) :] if test_points else matrix for matrix in matrices]
        pvalues = [_test_interaction(records, matrices, pair) for pair in range(len(pairs))]
        values["interaction_pvalue"] = np.tile(pvalues, len(at))
    return Comparison(column, by, pairs, at, bool(test_points), pd.DataFrame(values))
