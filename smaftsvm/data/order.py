"""The canonical order of a dataset's rows, and the assignment of cross-validation folds.

Random draws are assigned in this order, so results do not depend on the order of the input.
"""

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Indices


def _invert_permutation(order: Indices) -> Indices:
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order] = np.arange(len(order))
    return ranks


def rank_rows(dataset: SurvivalData) -> Indices:
    """Rank the rows by their values, in any units; duplicate rows get consecutive ranks."""
    outcome, columns = dataset.outcome, dataset.covariates.plain()
    projection = np.zeros(len(dataset))
    if columns.size:
        multipliers = np.cos(np.arange(columns.shape[1])) / (np.ptp(columns, axis=0) + 1e-300)
        projection = ((columns - columns.min(axis=0)) @ multipliers).round(9)
    entry = () if outcome.entry is None else (outcome.entry,)
    keys = dataset.weights, projection, *entry, outcome.lower, outcome.event, outcome.recorded
    return _invert_permutation(
        np.lexsort(keys if dataset.units is None else (dataset.units, *keys))
    )


def rank_units(dataset: SurvivalData) -> Indices:
    """Return for each row the rank of its independent unit: its cluster, its subject or itself."""
    ranks, units = rank_rows(dataset), dataset.units
    if units is None:
        return ranks
    lowest = np.full(units.max() + 1, len(ranks))
    np.minimum.at(lowest, units, ranks)
    return _invert_permutation(lowest.argsort())[units]


def assign_folds(dataset: SurvivalData, folds: int, seed: int) -> Indices:
    """Return each row's fold, keeping units together and stratifying by their event counts."""
    units = rank_units(dataset)
    events = np.bincount(units, dataset.outcome.event)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= len(events):
        kind = (
            "rows"
            if dataset.units is None
            else "subjects"
            if dataset.groups is None
            else "clusters"
        )
        raise InputError(
            f"folds must be an integer from 2 to {len(events)}, the number of {kind}; "
            f"got {folds!r}."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(events)), events))
    return (_invert_permutation(order) % folds)[units]
