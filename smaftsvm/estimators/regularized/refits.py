"""Cross-validation refits, and their held-out errors along a path of candidate rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized.imputation import Regression, compute_residual_variance
from smaftsvm.estimators.regularized.rules import Rule
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.parallel import limit_blas_threads, run_tasks

MIN_UNITS = 4
MAX_NON_IMPROVING = 3  # Candidates tried after the best so far.
TOLERANCE = 0.01
BATCH_CELLS = 40_000


@dataclass(frozen=True)
class HeldOut:
    """Parallel arrays: entry i removes ``weight[i]`` of ``row[i]`` from fit ``refit[i]``."""

    refit: Indices
    row: Indices
    weight: Array

    def take(self, entries: Indices) -> "HeldOut":
        """Return the given entries, with their refits numbered from zero."""
        refit = self.refit[entries]
        return HeldOut(refit - refit.min(), self.row[entries], self.weight[entries])


def check_unit_count(rows: Rows, units: int, rule: Rule) -> None:
    """Raise if there are fewer than `MIN_UNITS` subjects or clusters to cross-validate."""
    if units < MIN_UNITS:
        kind = "subjects" if rows.groups is None else "clusters"
        raise InputError(
            f"Cross-validation needs at least {MIN_UNITS} {kind}, but there are {units}. "
            f"Pass a number as {rule.name}."
        )


@limit_blas_threads()
def _refit_slopes(
    regression: Regression, rule: Rule, held_out: HeldOut, start: Array, error_sd: float
) -> tuple[Array, Array]:
    """Return each refit's slopes, and each entry's prediction error without an intercept.

    The intercept is a mean, which under censoring is much less precise than the distribution of
    these errors.
    """
    rows = regression.rows
    weights = np.tile(rows.weights, (len(start), 1))
    np.subtract.at(weights, (held_out.refit, held_out.row), held_out.weight)
    slopes = regression.solve(rule, start, weights, error_sd, TOLERANCE).params
    return slopes, rows.response[held_out.row] - regression.fitted(slopes)[
        held_out.refit, held_out.row
    ]


class Refits:
    """The fits without each held-out set, in batches that depend on the data's size alone."""

    def __init__(self, regression: Regression, held_out: HeldOut, n_jobs: int | None) -> None:
        self.regression, self.held_out, self.n_jobs = regression, held_out, n_jobs
        batch = held_out.refit // max(BATCH_CELLS // len(regression.rows.response), 1)
        self.entries = [np.flatnonzero(batch == number) for number in range(batch.max() + 1)]
        self.batches = [held_out.take(entries) for entries in self.entries]
        # Starting from the full fit would leak the held-out rows into the imputation.
        rank = len(regression.space.squares)
        self.slopes = [np.zeros((batch.refit.max() + 1, rank)) for batch in self.batches]

    def errors(self, rule: Rule, error_sd: float) -> Rows:
        """Refit under `rule`, from the last rule's slopes, and return the held-out errors."""
        tasks = [
            (self.regression, rule, batch, start, error_sd)
            for batch, start in zip(self.batches, self.slopes, strict=True)
        ]
        results = run_tasks(_refit_slopes, tasks, self.n_jobs, "Cross-validation")
        self.slopes = [slopes for slopes, _ in results]
        errors = np.empty(len(self.held_out.row))
        errors[np.concatenate(self.entries)] = np.concatenate([error for _, error in results])
        rows = self.regression.rows
        groups = None if rows.groups is None else rows.groups[self.held_out.row]
        return Rows(
            errors,
            rows.event[self.held_out.row],
            self.held_out.weight,
            rows.has_frequency_weights,
            groups,
        )

    def score_candidates(
        self,
        candidates: Sequence[Rule],
        min_candidates: int,
        score: Callable[[Rows], tuple[float, float]],
    ) -> Array:
        """Return each candidate's score and its standard error, until they stop improving.

        At least `min_candidates` candidates are tried.
        """
        scores: list[tuple[float, float]] = []
        scale = self.regression.rows.scale
        best, error_sd = 0, scale
        for index, rule in enumerate(candidates):
            errors = self.errors(rule, error_sd)
            scores.append(score(errors))
            if index == 0 or scores[index][0] < (1 - 1e-4) * scores[best][0]:
                best = index
                error_sd = (
                    np.sqrt(compute_residual_variance(errors, errors.response)) + 1e-6 * scale
                )
            if index >= max(best, min_candidates - 1) + MAX_NON_IMPROVING:
                break
        return np.array(scores)
