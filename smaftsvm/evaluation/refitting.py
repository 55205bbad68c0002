"""Refits of a model to subsets of its training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.results.refitting import FoldFit, Refitter
from smaftsvm.support.arrays import Indices, Mask
from smaftsvm.support.parallel import run_tasks


@dataclass(frozen=True)
class ModelRefitter:
    """The `Refitter` that a model passes to its results, with the options of the original fit."""

    model: Any
    fit_options: dict[str, Any]

    def __call__(self, rows: Indices) -> FoldFit:
        """Return the fit to the training rows at the indices `rows`."""
        options = self.fit_options | {"cov_type": "none"}
        try:
            return FoldFit(self.model.restrict(rows).fit(**options).record)
        except InputError:
            # The omitted rows may be all that identify a column, such as that of a rare level.
            reduced_model, columns = self.model._restrict_to_estimable(rows)
            return FoldFit(reduced_model.fit(**options).record, columns)

    def fit_folds(self, fold_index: Indices, fold_count: int, n_jobs: int | None) -> list[FoldFit]:
        """Return one fit for each fold, to the rows whose `fold_index` is another fold."""
        tasks = [("The model", self, fold, fold_index == fold) for fold in range(fold_count)]
        return run_tasks(fit_without_fold, tasks, n_jobs, "Cross-validation")


def fit_without_fold(label: str, refit: Refitter, fold: int, is_held_out: Mask) -> FoldFit:
    """Refit without the rows in `is_held_out`; an error names the model's `label` and `fold`."""
    try:
        return refit(np.flatnonzero(~is_held_out))
    except InputError as error:
        raise InputError(f"{label}, without fold {fold + 1}: {error}") from error
