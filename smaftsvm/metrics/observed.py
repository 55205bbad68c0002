"""Rows with observed outcomes: the input of every metric."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.outcome import Outcome, to_time
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.kaplan_meier import ProductLimit, fit_product_limit
from smaftsvm.prediction.path_survival import PathSurvival
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.prediction.profiles import Chain
from smaftsvm.prediction.survival import ScaledSurvival
from smaftsvm.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Observed:
    """Covariates, outcomes and weights; `subjects` groups the rows that are episodes."""

    covariates: Covariates
    outcome: Outcome
    weights: Array
    subjects: Indices | None = None

    @classmethod
    def of(cls, dataset: SurvivalData) -> "Observed":
        """Return a dataset's rows."""
        return cls(dataset.covariates, dataset.outcome, dataset.weights, dataset.subjects)

    def take(self, rows: Indices | Mask) -> "Observed":
        """Return the given rows."""
        subjects = None if self.subjects is None else self.subjects[rows]
        parts = self.covariates.take(rows), self.outcome.take(rows), self.weights[rows]
        return Observed(*parts, subjects)

    @property
    def entry(self) -> Array:
        """When each row came under observation; minus infinity is the origin."""
        entry = self.outcome.entry
        return np.full(len(self.weights), -np.inf) if entry is None else entry

    def _build_chain(self, subjects: Indices) -> tuple[Chain, Indices]:
        return Chain.of(subjects, to_time(self.entry, self.outcome.logged))

    def get_entry_covariates(self) -> Covariates:
        """Return for each row the covariates of its subject's first row."""
        if self.subjects is None:
            return self.covariates
        chain, order = self._build_chain(self.subjects)
        return self.covariates.take(order[chain.first][chain.subject_index][order.argsort()])

    def has_time_varying_covariates(self) -> bool:
        """Return whether any subject's linear columns or smooth inputs differ between its rows."""
        if self.subjects is None:
            return False
        return not np.array_equal(self.get_entry_covariates().plain(), self.covariates.plain())

    def find_continuations(self) -> Mask:
        """Return which rows start where the previous episode of their subject ends."""
        is_continuation = np.zeros(len(self.weights), dtype=bool)
        if self.subjects is not None:
            chain, order = self._build_chain(self.subjects)
            joined = self.entry[order[1:]] <= self.outcome.recorded[order[:-1]] + 1e-12
            is_continuation[order[1:]] = joined & (np.diff(chain.subject_index) == 0)
        return is_continuation

    def build_time_transform(
        self, model: Predictor
    ) -> tuple[ScaledSurvival, Callable[[Array], Array]]:
        """Return each episode's survival distribution, and the map to operational time."""
        rows = model.fixed(self.covariates)
        if self.subjects is None:
            return rows, lambda responses: responses
        chain, order = self._build_chain(self.subjects)
        path, inverse_order = PathSurvival(rows.take(order), chain), order.argsort()

        def transform_time(responses: Array) -> Array:
            return np.where(
                responses == np.inf,
                np.inf,
                path.to_operational_time(responses[..., order])[..., inverse_order],
            )

        return path.rows.take(inverse_order), transform_time

    def transform_outcome(
        self, model: Predictor, outcome: Outcome
    ) -> tuple[ScaledSurvival, Outcome]:
        """Return each episode's survival distribution, and `outcome` in operational time."""
        distribution, transform_time = self.build_time_transform(model)
        if self.subjects is None:
            return distribution, outcome
        lower, upper, entry = map(transform_time, (outcome.lower, outcome.upper, self.entry))
        return distribution, replace(outcome, lower=lower, upper=upper, entry=entry)


def append_entry_rows(
    time: Array, event: Mask, weights: Array, entry: Array | None
) -> tuple[Array, Mask, Array]:
    """Return right-censored rows with the same risk sets as rows that enter late.

    Each late row is cancelled, up to its entry, by a censored row of negative weight.
    """
    if entry is None:
        return time, event, weights
    is_delayed = entry > -np.inf
    no_event = np.zeros(is_delayed.sum(), dtype=bool)
    return (
        np.append(time, entry[is_delayed]),
        np.append(event, no_event),
        np.append(weights, -weights[is_delayed]),
    )


def build_risk_sets(time: Array, event: Mask, weights: Array, entry: Array | None) -> ProductLimit:
    """Return the Kaplan-Meier curve under delayed entry; the input rows precede the added ones."""
    return fit_product_limit(*append_entry_rows(time, event, weights, entry))
