"""Goodness of fit: residuals, concordance and the Brier score."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.weights import validate_weights
from smaftsvm.errors import InputError
from smaftsvm.metrics import residuals as metric
from smaftsvm.metrics.brier import BrierScorer
from smaftsvm.metrics.concordance import count_ranked_pairs
from smaftsvm.metrics.observed import Observed
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.results.arguments import align_to_rows, to_float_array
from smaftsvm.results.request import validate_points
from smaftsvm.results.subjects import Subjects, check_size, encode_rows
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array


def get_held_out_covariates(record: Record) -> Covariates:
    """Return the training rows, with an offset that leaves each out of ``re()`` and ``ridge()``."""
    covariates = record.require_training("A diagnostic without new data").dataset.covariates
    if (shift := record.fit.extras.get("held_out_shift")) is None:
        return covariates
    offset = shift if covariates.offset is None else covariates.offset + shift
    return replace(covariates, offset=offset)


def build_observed(
    record: Record, new: Any, weights: Any = None, *, hold_out: bool = True
) -> tuple[Observed, Subjects]:
    """Return the usable rows of `new`, or the training rows, and their selection among all rows.

    With `hold_out`, the training rows are those of `get_held_out_covariates`.
    """
    rows = encode_rows(record, new)
    covariates = get_held_out_covariates(record) if new is None and hold_out else rows.covariates
    if new is None:
        dataset = record.require_training("A diagnostic without new data").dataset
        outcome, row_weights, has_outcome = dataset.outcome, dataset.weights, rows.complete
    else:
        outcome, has_outcome = record.encoder.encode_outcome(new)
        row_weights = np.ones(len(has_outcome))
    if weights is not None:
        row_weights = to_float_array("weights", align_to_rows("weights", weights, rows.index))
        validate_weights(row_weights)
    selection = Subjects(Profiles(covariates), rows.complete, rows.index)
    selection = selection.keep(has_outcome & (row_weights > 0))
    if not (used := selection.complete).any():
        raise InputError("No row has both its outcome and all its covariates.")
    subjects = None if rows.paths is None else rows.paths.subjects[used]
    observed = Observed(
        selection.profiles.covariates, outcome.take(used), row_weights[used], subjects
    )
    return observed, selection


def tabulate_residuals(record: Record, new: Any) -> pd.DataFrame:
    """Return each row's residuals and event flag."""
    observed, selection = build_observed(record, new, hold_out=False)
    columns = metric.residuals(record.build_predictor(), observed)._asdict()
    columns["event"] = observed.outcome.event
    return pd.DataFrame({k: selection.expand(v) for k, v in columns.items()}, selection.index)


def compute_concordance(record: Record, new: Any, weights: Any) -> float:
    """Return Harrell's C."""
    observed, _ = build_observed(record, new, weights)
    concordant, comparable = count_ranked_pairs(
        record.build_predictor(), observed, record.sample_info.last_event
    )
    if comparable <= 0:
        raise InputError("Concordance needs an event that another subject outlives; there is none.")
    return concordant / comparable


def select_score_times(scorer: BrierScorer, times: Any) -> Array:
    """Return the validated evaluation times, or the default ones."""
    outcome = scorer.observed.outcome
    times = scorer.times(None if times is None else validate_points("time", times, outcome.logged))
    check_size(len(outcome), len(times), intervals=False)
    return times


def compute_brier_score(record: Record, new: Any, times: Any, weights: Any) -> pd.Series:
    """Return the Brier score at each time."""
    scorer = BrierScorer.of(build_observed(record, new, weights)[0])
    times = select_score_times(scorer, times)
    scores = scorer.score(record.build_predictor(), times)
    return pd.Series(scores, pd.Index(times, name="time"), name="brier")
