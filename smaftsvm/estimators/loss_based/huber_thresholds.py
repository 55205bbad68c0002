"""Huber thresholds that are nearly efficient for the distributions that fit the residuals."""

import numpy as np

from smaftsvm.distributions.kaplan_meier import ProductLimit
from smaftsvm.distributions.reference_families import average_huber_thresholds
from smaftsvm.estimators.loss_based.bins import Bins
from smaftsvm.support.arrays import Array


def _count_reliable_rows(curve: ProductLimit, unit: float) -> int:
    """Count the rows before the risk set is small and inverse censoring weights exceed 3."""
    values, at_risk, total = curve.values, curve.at_risk, curve.at_risk[0]
    min_count = max(len(values) - int(at_risk[::-1].searchsorted(np.sqrt(total) + 1e-9)), 1)
    before = curve.survival[min_count - 1 : -1]
    is_unreliable = (3 * at_risk[min_count:] < (1 - 1e-9) * total * before) & (before < 1)
    # Only a step between distinct values counts, so that repeated rows act as one weighted row.
    is_unreliable &= values[min_count:] - values[min_count - 1 : -1] > 1e-7 * unit
    return min_count + int(is_unreliable.argmax()) if is_unreliable.any() else len(values)


def compute_efficient_thresholds(curve: ProductLimit, bins: Bins, n_events: float) -> Array:
    """Return the lower and upper Huber thresholds, for `n_events` effective events."""
    starts = bins.starts(curve.values)
    filled = starts[1:] > starts[:-1]
    events, totals = np.zeros((2, len(bins.points)))
    events[filled] = np.add.reduceat(curve.weights * curve.event, starts[:-1][filled])
    totals[filled] = np.add.reduceat(curve.weights, starts[:-1][filled])
    failed = 1 - curve.survival
    levels = failed[_count_reliable_rows(curve, bins.unit) - 1] * np.array([0.2, 0.8]) - 1e-12
    quantiles = curve.values[failed.searchsorted(levels)]
    event_weight, censored = n_events / events.sum(), np.maximum(totals - events, 0)
    return average_huber_thresholds(
        bins.points,
        events * event_weight,
        censored * event_weight,
        levels,
        quantiles,
        bins.unit / 7,
    )
