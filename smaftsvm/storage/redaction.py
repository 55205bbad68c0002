"""Removal of what an estimate and its encoder say about single subjects, for ``remove_data``."""

from dataclasses import replace

import numpy as np
import pandas as pd

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.formula import Encoder
from smaftsvm.formula.factors import Factor
from smaftsvm.formula.table import Table
from smaftsvm.inference.records import Estimate
from smaftsvm.support.arrays import Indices
from smaftsvm.terms.features import select_term_rows

MIN_LEVEL_SIZE = 10


def remove_small_levels(
    estimate: Estimate, encoder: Encoder, dataset: SurvivalData
) -> tuple[Estimate, Encoder]:
    """Remove the label, effect and draws of each ``re()`` level under `MIN_LEVEL_SIZE` subjects."""
    if not dataset.covariates.levels:
        return estimate, encoder
    fit, draws, factors = estimate.fit, estimate.draws, dict(encoder.factors)
    coefficient_indices = {term.name: term.indices for term in fit.shrunken}
    is_kept = np.ones(len(fit.coef), dtype=bool)
    for term in dataset.covariates.levels:
        is_large = _count_subjects(term.codes, term.size, dataset) >= MIN_LEVEL_SIZE
        is_kept[coefficient_indices[term.name]] = is_large
        labels = factors[term.name].levels or ()
        kept_labels = tuple(labels[index] for index in np.flatnonzero(is_large))
        factors[term.name] = replace(factors[term.name], levels=kept_labels)
    # The re() coefficients come last, so the other terms' indices do not move.
    new_indices = is_kept.cumsum() - 1
    terms = tuple(
        replace(
            term,
            indices=new_indices[term.indices[is_kept[term.indices]]],
            removed_count=int((~is_kept[term.indices]).sum()),
        )
        for term in fit.shrunken
    )
    fit = replace(fit, coef=fit.coef[is_kept], shrunken=terms)
    if draws is not None:
        draws = replace(draws, coef=draws.coef.compress(is_kept, axis=1))
    return replace(estimate, fit=fit, draws=draws), replace(encoder, factors=factors)


def remove_small_categories(
    encoder: Encoder, dataset: SurvivalData, frame: pd.DataFrame
) -> Encoder:
    """Remove small categories from the column types that the formula's expressions store.

    An expression such as ``id.str[:2]`` stores every category of a categorical `id`. They stay only
    if the expression's values depend on the list, as a comparison of ordered categories does.
    """
    factors, table = dict(encoder.factors), Table(frame)
    for code, factor in encoder.factors.items():
        for column, column_type in factor.expression.types.items():
            if not (labels := column_type.get("levels")):
                continue
            codes = pd.Index(labels).get_indexer(factor.expression.read(table, column))
            is_large = _count_subjects(codes, len(labels), dataset) >= MIN_LEVEL_SIZE
            if is_large.all():
                continue
            if is_large.any():
                reduced = column_type | {"levels": [labels[i] for i in np.flatnonzero(is_large)]}
            else:
                reduced = {"kind": "text" if isinstance(labels[0], str) else "other"}
            expression = factors[code].expression
            expression = replace(expression, types=expression.types | {column: reduced})
            candidate = replace(factor, expression=expression)
            if _is_same_encoding(candidate, factor, table):
                factors[code] = candidate
    return replace(encoder, factors=factors)


def check_inducing_points(estimate: Estimate, dataset: SurvivalData) -> None:
    """Raise if a smooth of several inputs stores training rows, as fits of version 0.2 do."""
    for smooth, inputs in zip(estimate.fit.smooths, dataset.covariates.smooths, strict=True):
        if (input_count := len(inputs.labels)) == 1:
            continue
        features = smooth.features
        rows = features.inputs.apply(select_term_rows(inputs.values, inputs))
        points = features.inducing_points[:, :input_count]
        # A synthetic coordinate equals an observed value only at an end of the input's range.
        is_observed = np.all([np.isin(points[:, j], rows[:, j]) for j in range(input_count)], 0)
        is_interior = ((points > rows.min(axis=0)) & (points < rows.max(axis=0))).any(axis=1)
        if (is_observed & is_interior).any():
            raise InputError(
                f"remove_data cannot remove the training rows from {smooth.name}, because this "
                "fit is from smaftsvm 0.2 or earlier and uses them as inducing points. "
                "Fit the model again."
            )


def _count_subjects(codes: Indices, level_count: int, dataset: SurvivalData) -> np.ndarray:
    """Return the number of subjects in each level; a code of -1 belongs to no level."""
    counts = dataset.weights if dataset.has_frequency_weights else np.ones(len(codes))
    if dataset.subjects is not None:
        first_rows = np.unique(np.column_stack([dataset.subjects, codes]), True, axis=0)[1]
        codes, counts = codes[first_rows], counts[first_rows]
    return np.bincount(codes + 1, counts, level_count + 1)[1:]


def _is_same_encoding(candidate: Factor, factor: Factor, table: Table) -> bool:
    try:
        return np.array_equal(candidate.encode(table), factor.encode(table))
    except InputError:
        return False
