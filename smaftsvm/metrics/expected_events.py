"""The events and risk that a fit expects along the observed paths of time-varying covariates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smaftsvm.data.outcome import to_response, to_time
from smaftsvm.metrics.curves import accumulate_hazard, integrate_mean_hazard
from smaftsvm.metrics.observed import Observed
from smaftsvm.metrics.residuals import residuals
from smaftsvm.prediction.predictor import Predictor

# Whole subjects, with the fit that predicts them.
Partition = tuple[Predictor, Observed]

GRID_SIZE = 100
_TIE_TOLERANCE = 1e-12


def count_events(partitions: Sequence[Partition], time: float) -> tuple[float, float]:
    """Return the observed and expected weight of events up to `time`, on the model's scale."""
    observed_count = expected_count = 0.0
    for model, rows in partitions:
        if not (has_entered := rows.entry < time).any():
            continue
        rows = rows.take(has_entered)
        outcome, is_later = rows.outcome, rows.outcome.recorded > time + _TIE_TOLERANCE
        censored = replace(
            outcome,
            lower=np.where(is_later, time, outcome.lower),
            upper=np.where(is_later, np.inf, outcome.upper),
        )
        martingale = residuals(model, replace(rows, outcome=censored)).martingale
        observed_count += rows.weights @ censored.event
        expected_count += rows.weights @ (censored.event - martingale)
    return float(observed_count), float(expected_count)


def compute_expected_risk(partitions: Sequence[Partition], onset: float, time: float) -> float:
    """Return the risk between two log times under the mean hazard of the rows at risk."""
    exits = np.concatenate([rows.outcome.recorded for _, rows in partitions])
    # The risk set must change little between grid points, so they include quantiles of the exits.
    quantiles = np.quantile(exits, np.linspace(0, 1, GRID_SIZE), method="lower")
    uniform = np.linspace(np.exp(onset), np.exp(time), GRID_SIZE)
    grid = np.union1d(quantiles.clip(onset, time), to_response(uniform, True))
    totals = np.sum([accumulate_hazard(model, rows, grid) for model, rows in partitions], axis=0)
    return float(-np.expm1(-integrate_mean_hazard(totals, to_time(grid, True))[-1]))
