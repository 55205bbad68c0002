"""Cross-validated comparison of fitted models."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.order import assign_folds
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.evaluation.cross_validation import CandidateModel, cross_validate
from smaftsvm.evaluation.likelihood_ratio import likelihood_columns
from smaftsvm.metrics.brier import BrierScorer
from smaftsvm.metrics.observed import Observed
from smaftsvm.results.aft_results import AFTResults
from smaftsvm.results.tables.diagnostics import select_score_times


def compare_models(
    results: Mapping[str, AFTResults] | Sequence[AFTResults],
    *,
    folds: int = 5,
    times: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare fits of the same rows by how well they predict held-out rows.

    Each model is fitted and tuned again without each fold, with the options of its first fit.
    Subjects and clusters are held out as units.

    Parameters
    ----------
    results : dict or list of AFTResults
        A dict's keys label the models; otherwise their formulas do.
    folds : int
    times : array_like, optional
        Where the Brier score is averaged; by default the deciles of the event times.
    seed : int
        Seeds the split, which all the models share.
    n_jobs : int, optional
        Number of joblib workers for the refits. It never changes the result.

    Returns
    -------
    DataFrame
        A row for each model: `concordance` (higher is better), `brier` (lower is better), its
        `difference` from the best model's, the standard error `difference_se`, and whether every
        refit `converged`. Under interval or left censoring, `log_loss` takes the place of
        `brier`: minus the mean held-out log likelihood. Likelihood fits without clusters or
        sampling weights also have `aic`. If one is nested with the model before it, its row has
        their likelihood-ratio test: `lr_statistic`, `lr_df` and `lr_pvalue`.
    """
    fits = list(results.values() if isinstance(results, Mapping) else results)
    if not fits:
        raise InputError("compare_models needs at least one fitted model.")
    labels = list(results) if isinstance(results, Mapping) else [fit.formula for fit in fits]
    dataset = _get_shared_dataset(fits)
    fold, scorer = assign_folds(dataset, folds, seed), None
    if dataset.outcome.kind != "interval" or times is not None:
        scorer = BrierScorer.of(Observed.of(dataset))
        times = select_score_times(scorer, times)
    rows = [Observed.of(fit.record.require_training("compare_models").dataset) for fit in fits]
    candidates = [
        CandidateModel(label, fit.refit, observed)
        for label, fit, observed in zip(labels, fits, rows, strict=True)
    ]
    held_out = cross_validate(candidates, fold, scorer, times, n_jobs)

    units, losses = np.arange(len(dataset)) if dataset.units is None else dataset.units, []
    for predicted, _, _ in held_out:
        if scorer is None:
            loss = -predicted * dataset.weights / dataset.weights.sum()
        else:
            loss = scorer.squared_errors(times, predicted).mean(axis=1)
        losses.append(np.bincount(units, loss))
    total = np.sum(losses, axis=1)
    excess = np.array(losses) - losses[total.argmin()]
    pairs = [predictions.pairs for predictions in held_out]
    columns = {
        "concordance": [
            concordant / comparable if comparable else np.nan for concordant, comparable in pairs
        ],
        "log_loss" if scorer is None else "brier": total,
        "difference": total - total.min(),
        "difference_se": excess.std(axis=1, ddof=1) * np.sqrt(excess.shape[1]),
        "converged": [predictions.converged for predictions in held_out],
    }
    columns |= likelihood_columns([fit.record for fit in fits], [fit.aic for fit in fits])
    return pd.DataFrame(columns, index=labels)


def _get_shared_dataset(fits: list[AFTResults]) -> SurvivalData:
    """Return the first fit's dataset, after checking that the others have the same rows."""
    first, *others = (fit.record.require_training("compare_models") for fit in fits)
    for other in others:
        is_same = other.frame.index.equals(first.frame.index) and all(
            np.array_equal(attrgetter(name)(other.dataset), attrgetter(name)(first.dataset))
            for name in ("outcome.lower", "outcome.upper", "outcome.entry", "weights", "units")
        )
        if not is_same:
            raise InputError(
                "The models must share their rows, outcome, weights and groups; two have "
                f"{len(first.frame)} and {len(other.frame)} rows. Drop rows with missing values "
                "before fitting, so that every model sees the same ones."
            )
    return first.dataset
