"""Repeated ten-fold cross-validation, scored by Gehan's loss.

Squared errors cannot be compared under heavy censoring. They are known only up to the largest
residual, and a fit that explains more has a wider range of residuals, so it appears worse. Gehan's
loss uses only comparable pairs, and is minimized at the true slopes under any censoring.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.order import assign_folds, rank_rows
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized.imputation import Regression
from smaftsvm.estimators.regularized.refits import HeldOut, Refits, check_unit_count
from smaftsvm.estimators.regularized.rules import Rule
from smaftsvm.support.arrays import Array, Indices

FOLDS = 10
# Small datasets get repeated splits, to reduce the variance due to fold assignment.
MAX_REPEATS, TARGET_ERROR_COUNT = 5, 1000
MAX_COPIES = 100_000


@dataclass(frozen=True)
class ExpandedRows:
    """A dataset's rows in canonical order, with frequency weights expanded into subjects.

    Attributes
    ----------
    dataset : SurvivalData
        The expanded rows, without covariates.
    row, unit : ndarray of int
        Each expanded row's index in the original dataset, and its independent unit.
    subjects : ndarray or float
        The number of subjects per unit: one, unless the weights sum to over `MAX_COPIES`.
    """

    dataset: SurvivalData
    row: Indices
    unit: Indices
    subjects: Array | float

    @classmethod
    def of(cls, dataset: SurvivalData) -> "ExpandedRows":
        """Expand `dataset`, so that frequency weights are assigned to folds like repeated rows."""
        weights, copies = dataset.weights, np.ones(len(dataset), dtype=np.intp)
        split = dataset.has_frequency_weights and dataset.units is None
        if split:
            copies = np.ceil(weights * min(MAX_COPIES / weights.sum(), 1)).astype(np.intp)
        order = rank_rows(dataset).argsort()
        row = order.repeat(copies[order])
        no_covariates = replace(dataset.covariates, linear=np.empty((len(dataset), 0)))
        expanded = replace(dataset, covariates=no_covariates, weights=weights / copies).take(row)
        unit = np.arange(len(row)) if expanded.units is None else expanded.units
        return cls(expanded, row, unit, expanded.weights if split else 1.0)

    @property
    def n_units(self) -> int:
        """The number of independent units."""
        return int(self.unit.max()) + 1

    def assign_held_out(self, repeats: int, seed: int) -> HeldOut:
        """Return a held-out entry for each row in each of `repeats` fold assignments."""
        folds = min(FOLDS, self.n_units)
        seeds = np.random.SeedSequence(seed).generate_state(repeats)
        refit = [
            k * folds + assign_folds(self.dataset, folds, int(seeds[k])) for k in range(repeats)
        ]
        return HeldOut(
            np.concatenate(refit),
            np.tile(self.row, repeats),
            np.tile(self.dataset.weights, repeats),
        )

    def standard_error(self, influence: Array) -> float:
        """Return the standard error of a statistic, from each held-out entry's influence."""
        by_unit = np.bincount(self.unit, influence.reshape(-1, len(self.row)).sum(axis=0))
        return float(np.sqrt(np.sum(by_unit**2 / self.subjects)))


def compute_gehan_loss(errors: Rows) -> tuple[float, Array]:
    """Return the mean over pairs of how far one error is known to exceed the other.

    That is their distance if the smaller is an event, and otherwise zero. Also returns each row's
    influence on the mean.
    """
    order = errors.response.argsort()
    value, weight = errors.response[order], errors.weights[order] / errors.total
    event = errors.event[order]
    above = (weight * value)[::-1].cumsum()[::-1] - value * weight[::-1].cumsum()[::-1]
    below = value * (weight * event).cumsum() - (weight * event * value).cumsum()
    distance = np.empty(len(order))
    distance[order] = event * above + below
    loss = float(errors.weights @ distance / errors.total)
    return loss, 2 * (distance - loss) * errors.weights / errors.total


def cross_validate(
    dataset: SurvivalData,
    regression: Regression,
    candidates: Sequence[Rule],
    min_candidates: int,
    seed: int,
    n_jobs: int | None,
) -> tuple[Array, str]:
    """Return the score and standard error of each candidate tried, and the criterion's name.

    A rule with a coarse grid is penalized by the standard error of its improvement over the first
    candidate.
    """
    expanded = ExpandedRows.of(dataset)
    check_unit_count(regression.rows, expanded.n_units, candidates[0])
    repeats = TARGET_ERROR_COUNT // expanded.n_units if expanded.n_units > FOLDS else 1
    held_out = expanded.assign_held_out(min(max(repeats, 1), MAX_REPEATS), seed)
    influences: list[Array] = []

    def score(errors: Rows) -> tuple[float, float]:
        loss, influence = compute_gehan_loss(errors)
        if not influences:
            influences.append(influence)
        if candidates[0].has_coarse_grid:
            loss += expanded.standard_error(influence - influences[0])
        return loss, expanded.standard_error(influence)

    return Refits(regression, held_out, n_jobs).score_candidates(
        candidates, min_candidates, score
    ), "gehan"
