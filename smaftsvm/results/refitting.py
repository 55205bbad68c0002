"""The interface through which results obtain refits; the model supplies its implementation."""

from dataclasses import replace
from typing import NamedTuple, NoReturn, Protocol

from smaftsvm.data.columns import ColumnSelection
from smaftsvm.errors import InputError
from smaftsvm.metrics.observed import Observed
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Indices


class FoldFit(NamedTuple):
    """A fit to a subset of the training rows; `columns` is None if it has every design column."""

    record: Record
    columns: ColumnSelection | None = None

    def select_columns(self, rows: Observed) -> Observed:
        """Return `rows` with the design columns of this fit."""
        if self.columns is None:
            return rows
        return replace(rows, covariates=self.columns.select_covariates(rows.covariates))


class Refitter(Protocol):
    """Refits a model to subsets of its training rows, without standard errors."""

    def __call__(self, rows: Indices) -> FoldFit:
        """Return the fit to the training rows at the indices `rows`."""

    def fit_folds(self, fold_index: Indices, fold_count: int, n_jobs: int | None) -> list[FoldFit]:
        """Return one fit for each fold, to the rows whose `fold_index` is another fold."""


class UnavailableRefitter:
    """The refitter of results that have no model, as after loading or `remove_data`."""

    def __call__(self, rows: Indices) -> NoReturn:
        """Raise `InputError`."""
        raise InputError("Refitting needs the model, which is not saved. Fit it again first.")

    def fit_folds(self, fold_index: Indices, fold_count: int, n_jobs: int | None) -> NoReturn:
        """Raise `InputError`."""
        self(fold_index)
