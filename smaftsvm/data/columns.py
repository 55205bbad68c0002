"""Removal of the design columns that a subset of the rows cannot estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.survival_data import AncillaryFormula, SurvivalData, TermColumns
from smaftsvm.data.validation import find_dependent_columns
from smaftsvm.support.arrays import Array, Indices, Mask


class ColumnSelection(NamedTuple):
    """Masks of the linear, dispersion and cure columns to keep."""

    linear: Mask
    dispersion: Mask
    cure: Mask

    def select_covariates(self, covariates: Covariates) -> Covariates:
        """Return the selected columns."""
        return replace(
            covariates,
            linear=covariates.linear[:, self.linear],
            dispersion=covariates.dispersion[:, self.dispersion],
            cure=covariates.cure[:, self.cure],
        )

    def select_dataset(self, dataset: SurvivalData) -> SurvivalData:
        """Return the dataset with the selected columns."""
        return replace(
            dataset,
            covariates=self.select_covariates(dataset.covariates),
            linear_names=_select_names(dataset.linear_names, self.linear),
            main_effects=_select_terms(dataset.main_effects, self.linear),
            tested_terms=_select_terms(dataset.tested_terms, self.linear),
            ridges=_select_terms(dataset.ridges, self.linear),
            dispersion=_select_formula(dataset.dispersion, self.dispersion),
            cure=_select_formula(dataset.cure, self.cure),
        )


def find_estimable_columns(dataset: SurvivalData) -> ColumnSelection:
    """Select columns that have full rank on the events, and on the rows with a lower bound."""
    outcome, covariates = dataset.outcome, dataset.covariates
    row_sets = [np.flatnonzero(outcome.event), np.flatnonzero(outcome.lower > -np.inf)]
    ridge_columns = [index for indices in dataset.ridges.values() for index in indices]
    return ColumnSelection(
        _find_independent_columns(covariates.linear, row_sets, ridge_columns),
        _find_independent_columns(covariates.dispersion, row_sets[:1], []),
        _find_independent_columns(covariates.cure, row_sets[:1], []),
    )


def _find_independent_columns(matrix: Array, row_sets: list[Indices], exempt: list[int]) -> Mask:
    is_kept = np.ones(matrix.shape[1], dtype=bool)
    is_kept[exempt] = False
    for rows in filter(len, row_sets):
        is_kept &= np.ptp(matrix[rows], axis=0) > 0
        # With more columns than rows, the dependence is no property of particular columns.
        while 0 < is_kept.sum() < len(rows) - 1:
            if not (dependent := find_dependent_columns(matrix[:, is_kept], rows)):
                break
            is_kept[np.flatnonzero(is_kept)[dependent[-1]]] = False
    is_kept[exempt] = True
    return is_kept


def _select_names(names: tuple[str, ...], is_kept: Mask) -> tuple[str, ...]:
    return tuple(names[index] for index in np.flatnonzero(is_kept))


def _select_terms(terms: TermColumns, is_kept: Mask) -> TermColumns:
    new_indices = (is_kept.cumsum() - 1).tolist()
    return {
        term: selected
        for term, indices in terms.items()
        if (selected := tuple(new_indices[index] for index in indices if is_kept[index]))
    }


def _select_formula(formula: AncillaryFormula | None, is_kept: Mask) -> AncillaryFormula | None:
    if formula is None:
        return None
    return AncillaryFormula(
        _select_names(formula.names, is_kept), _select_terms(formula.terms, is_kept)
    )
