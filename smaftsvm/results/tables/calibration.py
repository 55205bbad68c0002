"""Predicted and observed risk, in groups of similar predicted risk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.order import assign_folds
from smaftsvm.data.outcome import to_response
from smaftsvm.errors import InputError
from smaftsvm.metrics.brier import BrierScorer
from smaftsvm.metrics.curves import ObservedCurve, find_onset
from smaftsvm.metrics.expected_events import Partition, compute_expected_risk, count_events
from smaftsvm.metrics.observed import Observed
from smaftsvm.prediction.population import PopulationWeights
from smaftsvm.results.arguments import compute_critical_value
from smaftsvm.results.refitting import FoldFit, Refitter
from smaftsvm.results.request import validate_points
from smaftsvm.results.tables.diagnostics import build_observed, select_score_times
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.checks import check_integer

EVENTS_PER_BIN = 30


def estimate_observed_curve(
    observed: Observed, population_weights: PopulationWeights, rows: Indices, onset: float
) -> ObservedCurve:
    """Return the nonparametric survival curve of `rows`."""
    groups = observed.subjects if population_weights.groups is None else population_weights.groups
    row_weights = PopulationWeights(
        population_weights.weights[rows],
        population_weights.has_frequency_weights,
        None if groups is None else groups[rows],
    )
    return ObservedCurve(observed.take(rows), row_weights, onset)


def _assign_bins(risk: Array, counts: Array, bins: int) -> Indices:
    """Return each row's bin. Tied risks share one; up to `bins` distinct risks get one each."""
    risks, risk_index = np.unique(risk.round(10), return_inverse=True)
    if len(risks) <= bins:
        return risk_index
    totals = np.bincount(risk_index, counts)
    midpoints = (totals.cumsum() - totals / 2) / totals.sum()
    return np.unique((midpoints * bins + 1e-9).astype(np.intp), return_inverse=True)[1][risk_index]


def tabulate_calibration(
    record: Record,
    refit: Refitter,
    time: Any,
    new: Any,
    folds: int | None,
    bins: int | None,
    weights: Any,
    alpha: float,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return a row for each group; see `AFTResults.calibration`."""
    compute_critical_value(alpha)
    times = validate_points("time", time, record.logged)
    if len(times) > 1:
        raise InputError(f"Calibration is at one time; got {len(times)}.")
    if folds is not None and new is not None:
        raise InputError("New rows are held out already. Give either new or folds.")
    observed, _ = build_observed(record, new, weights, hold_out=folds is None)
    outcome, response = observed.outcome, float(to_response(times, record.logged)[0])
    population_weights = PopulationWeights(
        observed.weights, weights is None or record.sample_info.weights == "frequency"
    )
    if new is None:
        dataset = record.require_training("Calibration").dataset
        if len(dataset) > len(outcome):
            raise InputError("weights must be positive. To leave rows out, pass the others as new.")
        population_weights = PopulationWeights(
            observed.weights,
            population_weights.has_frequency_weights and dataset.has_frequency_weights,
            dataset.groups,
        )
    if outcome.kind != "interval":
        select_score_times(BrierScorer.of(observed), times)
    elif response > outcome.recorded.max():
        raise InputError(f"time must not come after the end of follow-up; got {times[0]:g}.")
    scorer = BrierScorer(observed, find_onset(observed), np.empty(0))
    if folds is None:
        fold, fits = np.zeros(len(outcome), np.intp), [FoldFit(record)]
    else:
        fold = assign_folds(dataset, folds, seed)
        fits = refit.fit_folds(fold, folds, n_jobs)

    def partition_rows(rows: Indices) -> Iterator[tuple[Indices, Partition]]:
        for number, fit in enumerate(fits):
            if len(selected := rows[fold[rows] == number]):
                data = fit.select_columns(observed.take(selected))
                yield selected, (fit.record.build_predictor(), data)

    risk = np.empty(len(outcome))
    for rows, partition in partition_rows(np.arange(len(risk))):
        risk[rows] = 1 - scorer.forecast(*partition, times)[:, 0]
    is_time_varying = observed.has_time_varying_covariates()
    is_first_row = np.ones(len(risk), dtype=bool)
    if observed.subjects is not None:
        is_first_row = np.isin(np.arange(len(risk)), np.unique(observed.subjects, True)[1])
    counts = (
        population_weights.weights
        if population_weights.has_frequency_weights
        else np.ones(len(risk))
    )
    if bins is None:
        bins = int(np.clip(counts @ (outcome.upper <= response) // EVENTS_PER_BIN, 3, 10))
    check_integer("bins", bins, 1, 100)
    group, table_rows = _assign_bins(risk, population_weights.weights * is_first_row, bins), []
    for rows in (np.flatnonzero(group == number) for number in range(group.max() + 1)):
        observed_risk = estimate_observed_curve(
            observed, population_weights, rows, scorer.onset
        ).risk(response, alpha)
        predicted = float(
            np.average(risk[rows], weights=(population_weights.weights * is_first_row)[rows])
        )
        events: tuple[float, ...] = ()
        if is_time_varying:
            partitions = [partition for _, partition in partition_rows(rows)]
            predicted = compute_expected_risk(partitions, scorer.onset, response)
            events = count_events(partitions, response)
        table_rows.append(
            (round((counts * is_first_row)[rows].sum()), predicted, *observed_risk, *events)
        )
    columns = ["size", "predicted", "observed", "ci_lower", "ci_upper"]
    columns += ["observed_events", "expected_events"] * is_time_varying
    return pd.DataFrame(table_rows, pd.RangeIndex(1, len(table_rows) + 1, name="group"), columns)
