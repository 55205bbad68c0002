"""Event times that are tied at a few uneven values, because events were found at visits."""

from dataclasses import replace

import numpy as np

from smaftsvm.data.outcome import Outcome, to_time
from smaftsvm.support.arrays import Array

# A visit has at least this fraction and this number of the events. Together the visits must hold
# half of them, or else the ties are heaps among exact times.
MIN_EVENT_FRACTION, MIN_EVENT_COUNT = 0.02, 5


def _count_ties(outcome: Outcome, counts: Array) -> tuple[Array, Array]:
    """Return the distinct exact event times, and the number of events at each."""
    is_exact = outcome.lower == outcome.upper
    times, codes = np.unique(outcome.upper[is_exact], return_inverse=True)
    return times, np.bincount(codes, counts[is_exact])


def compute_mean_tie_size(outcome: Outcome, counts: Array) -> float:
    """Return the mean, over exact events, of the number of events tied at that time."""
    ties = _count_ties(outcome, counts)[1]
    return float(ties @ ties / ties.sum()) if len(ties) else 1.0


def read_visits(outcome: Outcome, counts: Array) -> tuple[Outcome, int]:
    """Return the outcome with each event at a visit as an interval, and the number of such visits.

    The interval starts at the previous event time. `counts` is the subjects in each row.
    """
    if outcome.is_resolution_stated:
        return outcome, 0
    times, ties = _count_ties(outcome, counts)
    is_visit = ties >= max(MIN_EVENT_FRACTION * ties.sum(), MIN_EVENT_COUNT)
    if ties @ is_visit < counts @ outcome.event / 2:
        return outcome, 0
    visits, previous = times[is_visit], np.append(-np.inf, times[:-1])[is_visit]
    if outcome.resolution:
        # Rounding explains a tie that is one step after the previous time, and the first of a run.
        gaps = to_time(visits, outcome.logged) - to_time(previous, outcome.logged)
        is_wide = gaps > 1.5 * outcome.resolution
        is_wide[0] &= bool(previous[0] > -np.inf or is_wide[1:2].any())
        visits, previous = visits[is_wide], previous[is_wide]
    rows = np.flatnonzero((outcome.lower == outcome.upper) & np.isin(outcome.upper, visits))
    lower, start = outcome.lower.copy(), previous[visits.searchsorted(outcome.upper[rows])]
    lower[rows] = start if outcome.entry is None else np.maximum(start, outcome.entry[rows])
    return replace(outcome, lower=lower), len(visits)
