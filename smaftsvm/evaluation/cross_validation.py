"""Refit models without each fold in turn, and predict the rows that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smaftsvm.evaluation.refitting import fit_without_fold
from smaftsvm.metrics.brier import BrierScorer
from smaftsvm.metrics.concordance import count_ranked_pairs
from smaftsvm.metrics.observed import Observed
from smaftsvm.metrics.residuals import compute_log_likelihoods
from smaftsvm.results.refitting import Refitter
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.parallel import run_tasks


class CandidateModel(NamedTuple):
    """A model to cross-validate: its label in messages, its refitter and its training rows."""

    label: str
    refit: Refitter
    observed: Observed


class HeldOutPredictions(NamedTuple):
    """Predictions for held-out rows: survival probabilities, or else log likelihoods.

    `pairs` holds the total weight of the concordant pairs, and that of the comparable pairs.
    """

    values: Array
    pairs: Array
    converged: bool


def _predict_fold(
    candidate: CandidateModel,
    fold: int,
    is_held_out: Mask,
    scorer: BrierScorer | None,
    times: Array,
) -> HeldOutPredictions:
    fit = fit_without_fold(candidate.label, candidate.refit, fold, is_held_out)
    record, rows = fit.record, fit.select_columns(candidate.observed.take(is_held_out))
    model = record.build_predictor()
    values = (
        compute_log_likelihoods(model, rows)
        if scorer is None
        else scorer.forecast(model, rows, times)
    )
    pairs = count_ranked_pairs(model, rows, record.sample_info.last_event)
    return HeldOutPredictions(values, np.array(pairs), record.fit.converged)


def cross_validate(
    candidates: Sequence[CandidateModel],
    fold_index: Indices,
    scorer: BrierScorer | None,
    times: Array,
    n_jobs: int | None,
) -> list[HeldOutPredictions]:
    """Return each model's held-out predictions for all rows, given each row's fold."""
    folds, original_order = (
        np.unique(fold_index).tolist(),
        np.argsort(fold_index, kind="stable").argsort(),
    )
    tasks = [
        (candidate, fold, fold_index == fold, scorer, times)
        for candidate in candidates
        for fold in folds
    ]
    by_fold, by_candidate = run_tasks(_predict_fold, tasks, n_jobs, "Cross-validation"), []
    for first in range(0, len(by_fold), len(folds)):
        values, pairs, converged = zip(*by_fold[first : first + len(folds)], strict=True)
        by_candidate.append(
            HeldOutPredictions(
                np.concatenate(values)[original_order], np.sum(pairs, axis=0), all(converged)
            )
        )
    return by_candidate
