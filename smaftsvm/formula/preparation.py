"""Conversion of a formula and a data frame to validated `SurvivalData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.survival_data import AncillaryFormula, SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.formula.design import build_layout
from smaftsvm.formula.encoder import Encoder
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.factors import FittedFactor
from smaftsvm.formula.hierarchy import list_tested_columns
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.ids import check_constant_within_subjects, group_episodes, resolve_id_column
from smaftsvm.formula.messages import find_unquoted_column, quote_name
from smaftsvm.formula.outcome import Surv
from smaftsvm.formula.parsing import EXAMPLE, Factors, split_formula
from smaftsvm.formula.ranges import InputRanges
from smaftsvm.formula.right_side import RightSide
from smaftsvm.formula.rounding import infer_rounding, validate_rounding_options
from smaftsvm.formula.rows import select_rows
from smaftsvm.formula.smooths import check_curve
from smaftsvm.formula.table import Table, as_frame
from smaftsvm.formula.times import Times
from smaftsvm.support.arrays import Mask
from smaftsvm.support.checks import check_choice


@dataclass(frozen=True)
class Prepared:
    """A validated dataset with its encoder and row labels.

    Attributes
    ----------
    dataset : SurvivalData
    encoder : Encoder
    index : pandas.Index
        Of the rows used.
    frame : pandas.DataFrame
        A copy of the rows and columns used.
    dropped : dict
        The number of rows left out for each reason that applied: "missing values",
        "zero weight", "censored at time 0" or "censored at entry".
    eventless : tuple of str
        The levels and interaction cells that have rows but no events, for `check_estimable`
        to name.
    paths : Paths or None
        The rows' subjects and start times, for time-varying covariates.
    """

    dataset: SurvivalData
    encoder: Encoder
    index: pd.Index
    frame: pd.DataFrame
    dropped: dict[str, int]
    eventless: tuple[str, ...] = ()
    paths: Paths | None = None


def prepare(
    formula: str,
    data: Any,
    *,
    environment: Environment,
    subset: Any = None,
    weights: Any = None,
    groups: Any = None,
    missing: str = "drop",
    transform: str = "log",
    dispersion: str | None = None,
    cure: str | bool | None = None,
    id: Any = None,
    resolution: float | str = "auto",
    rounding: str | None = None,
    weight_type: str | None = None,
) -> Prepared:
    """Validate a dataset that is given as a formula and a data frame.

    Parameters
    ----------
    formula : str
        Such as ``"Surv(time, status) ~ x + s(z)"``.
    data : DataFrame or mapping
    environment : mapping
        The user's functions and constants, from `capture_environment`.
    subset, weights, groups, missing, transform, dispersion, cure, id, weight_type
        As in `AFTModel.from_formula`.
    resolution, rounding
        Likewise.

    Returns
    -------
    Prepared

    Raises
    ------
    InputError
        If the formula or the data cannot be used.
    """
    check_choice("missing", missing, ("drop", "raise"))
    check_choice("transform", transform, ("log", "identity"))
    if weight_type is not None:
        check_choice("weight_type", weight_type, ("frequency", "sampling"))
    validate_rounding_options(resolution, rounding)
    source, id = resolve_id_column(Table(as_frame(data)), id)
    ids = [] if id is None else [id]
    roles = [value for value in (subset, weights, groups, id) if isinstance(value, str)]
    try:
        left, right = _parse_sides(formula)
        dispersion_text = _parse_submodel("dispersion", dispersion)
        cure_text = _parse_submodel("cure", None if cure is False else cure)
        surv = Surv.bind(left, transform, source, environment)
        right_side = RightSide.bind(
            right, dispersion_text, cure_text, source, surv, roles, environment
        )
    except InputError as error:
        name = find_unquoted_column(f"{formula} {dispersion} {cure}", source.positions)
        if name and quote_name(name) not in str(error):
            raise InputError(f"{error} Write the column {name!r} as {quote_name(name)}.") from None
        raise

    def flag_missing(table: Table) -> dict[str, Mask]:
        masks = surv.flag_missing(table)
        surv.check_censored_times_present(table, masks)
        return masks | right_side.flag_missing(table) | table.missing(ids)

    columns = [*surv.columns, *right_side.columns, *ids]
    rows, incomplete = select_rows(source, columns, flag_missing, subset, weights, groups, missing)
    if id is not None and weights is not None:  # before zero-weight episodes are dropped
        subjects = Paths.read(rows.table, id, np.zeros(len(rows.table)))
        subjects.check_constant(rows.weights, "weights", rows.table.index)
    dropped = {"missing values": incomplete}
    if weights is not None:
        dropped["zero weight"] = int(np.sum(rows.weights == 0))
        rows = rows.where(rows.weights > 0)
    surv, times = surv.fit(rows.table)
    has_frequency_weights = weights is None or rows.has_frequency_weights(weight_type)
    frequencies = rows.weights if weights is not None and has_frequency_weights else None
    _check_information(surv, times)
    scheme = infer_rounding(times, frequencies, resolution, rounding)
    surv, times = replace(surv, **scheme._asdict()), times.restore_zeros(scheme.zero_placeholder)
    uninformative = times.flag_uninformative(surv.max_zero_time)
    dropped |= {reason: int(flags.sum()) for reason, flags in uninformative.items()}
    if not (informative := ~rows.table.combine_masks(uninformative)).all():
        rows, times = rows.where(informative), times.where(informative)
        _check_information(surv, times)
    table, paths = rows.table, group_episodes(source, rows, times, id)
    if times.logged:
        first_unit = scheme.resolution / (1 if scheme.rounding == "up" else 2)
        surv = replace(surv, first_unit=first_unit or times.find_min_positive_time())

    counts = rows.weights if has_frequency_weights else np.ones(len(table))
    fractions = None if paths is None else paths.compute_follow_up_fractions(times.lower)
    linear, fitted = right_side.fit(table, counts if fractions is None else counts * fractions)
    encoder = Encoder(
        formula,
        None if dispersion_text == "1" else dispersion_text,
        surv,
        {code: factor.factor for code, factor in fitted.items()},
        build_layout(linear, fitted, len(table)),
        right_side.smooths,
        build_layout(right_side.dispersion, fitted, len(table)),
        cure_text,
        build_layout(right_side.cure, fitted, len(table)),
        right_side.offsets,
        None if paths is None else id,
    )
    values = {code: factor.values for code, factor in fitted.items()}
    covariates = encoder.assemble(table, values)
    inputs = encoder.iterate_inputs(table, values, covariates)
    encoder = replace(encoder, ranges=InputRanges.from_inputs(inputs, counts))
    for curve in covariates.smooths:
        check_curve(curve)
    dataset = SurvivalData(
        replace(
            surv.build_outcome(times, paths),
            is_resolution_stated=resolution != "auto" or bool(rounding),
        ),
        covariates,
        encoder.linear_names,
        {name: encoder.terms[name] for name, *others in linear if not others},
        rows.weights
        if has_frequency_weights
        else rows.weights / np.average(rows.weights, weights=fractions),
        has_frequency_weights,
        rows.encode_clusters(),
        None if paths is None else paths.subjects,
        None
        if dispersion_text is None
        else AncillaryFormula(encoder.dispersion_layout.names, encoder.dispersion_layout.terms),
        None
        if cure_text is None
        else AncillaryFormula(encoder.cure_layout.names, encoder.cure_layout.terms),
        tested_terms=list_tested_columns(encoder.linear),
        ridges={
            name: tuple(sorted(j for term in terms for j in encoder.terms.get(":".join(term), ())))
            for name, terms in right_side.ridges.items()
        },
    )
    if paths is not None:
        check_constant_within_subjects(dataset, paths, table.index)
    dropped = {reason: count for reason, count in dropped.items() if count}
    ridge_terms = {term for terms in right_side.ridges.values() for term in terms}
    unpenalized = [term for term in linear if term not in ridge_terms]
    eventless = _find_eventless_cells(
        [*unpenalized, *right_side.dispersion, *right_side.cure], fitted, dataset.outcome.event
    )
    return Prepared(dataset, encoder, table.index, table.frame, dropped, eventless, paths)


def _parse_sides(formula: Any) -> tuple[str, ...]:
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text like {EXAMPLE}, not {type(formula).__name__}.")
    if len(split_formula(formula)) != 2:
        raise InputError(f"The formula must have one ~ between outcome and terms, like {EXAMPLE}.")
    return split_formula(formula)


def _parse_submodel(name: str, formula: Any) -> str | None:
    if formula is None:
        return None
    if (
        not isinstance(formula, str)
        or split_formula(formula)[:-1] not in ((), ("",))
        or not formula
    ):
        raise InputError(
            f'{name} must be a formula without a left side, like "group + age", or "1" for the '
            "same in all rows."
        )
    return split_formula(formula)[-1]


def _check_information(surv: Surv, times: Times) -> None:
    event = times.event
    if not event.any():
        hint = "an upper bound is given" if "upper" in surv.parts else "the status is 1 or True"
        raise InputError(
            f"{surv.name} has no events in the rows used, so nothing can be estimated. "
            f"Check that {hint} for an event."
        )
    lower, upper = times.lower, times.upper
    if times.has_intervals:
        lower = np.concatenate([lower[lower > times.origin], upper[event]])
    if lower.min() == lower.max():
        label = surv.parts["time"].code if "time" in surv.parts else "The time"
        raise InputError(
            f"{label} is identical in all {len(event):,} rows used, so "
            "nothing can be estimated. Check that the order is Surv(time, status)."
        )


def _find_eventless_cells(
    terms: Sequence[Factors], fitted: Mapping[str, FittedFactor], event: Mask
) -> tuple[str, ...]:
    """Return the levels and interaction cells of categorical factors that have no events."""
    levels = {code: factor.levels for code, factor in fitted.items() if factor.levels}
    crossings = {tuple(code for code in term if code in levels) for term in terms} if levels else ()
    names: list[str] = []
    for codes in sorted(filter(None, crossings), key=lambda codes: (len(codes), codes)):
        shape = [len(levels[code]) for code in codes]
        cells = np.ravel_multi_index([fitted[code].values for code in codes], shape)
        occupied = pd.unique(cells)
        for cell in np.sort(occupied[~np.isin(occupied, pd.unique(cells[event]))]):
            cell_levels = zip(codes, np.unravel_index(cell, shape), strict=True)
            names.append(
                " and ".join(
                    f"{fitted[c].factor.expression.code} = {levels[c][i]!r}" for c, i in cell_levels
                )
            )
    return tuple(dict.fromkeys(names))
