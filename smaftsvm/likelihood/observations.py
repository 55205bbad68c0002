"""The times at which the likelihood evaluates each row, in batches that fit the CPU cache."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smaftsvm.data.outcome import Outcome
from smaftsvm.likelihood.episodes import Episodes
from smaftsvm.support.arrays import Array, Indices, Mask

BATCH_SIZE = 4096


class EvaluationTimes(NamedTuple):
    """A finite time for some rows of a batch, on the model's scale."""

    rows: Indices | slice
    time: Array


class Batch(NamedTuple):
    """Consecutive rows, which never divide a subject.

    Attributes
    ----------
    rows : slice
    lower, upper, entry : EvaluationTimes or None
        Only an interval has an `upper`. None means that no row has that time.
    is_exact : ndarray
        1 for each of `lower` that is an exact event, and otherwise 0.
    """

    rows: slice
    lower: EvaluationTimes | None
    upper: EvaluationTimes | None
    entry: EvaluationTimes | None
    is_exact: Array


@dataclass(frozen=True)
class Observations:
    """An outcome as the likelihood reads it.

    Attributes
    ----------
    batches : tuple of Batch
    midpoints : ndarray
        One time for each row: the middle of a finite interval, or else its finite bound.
    entry : ndarray or None
    constants : ndarray
        The part of each row's log likelihood that no parameter changes.
    episodes : Episodes or None
    event_weight : float
        The total weight of the events.
    is_current_status : bool
        Whether every row is left- or right-censored.
    """

    batches: tuple[Batch, ...]
    midpoints: Array
    entry: Array | None
    constants: Array
    episodes: Episodes | None
    event_weight: float
    is_current_status: bool


def _select_times(time: Array, mask: Mask) -> EvaluationTimes | None:
    if mask.all():
        return EvaluationTimes(slice(None), time)
    return EvaluationTimes(np.flatnonzero(mask), time[mask]) if mask.any() else None


def build_observations(
    outcome: Outcome, weights: Array, episodes: Episodes | None, min_width: float
) -> Observations:
    """Return the observations of an outcome.

    An interval narrower than `min_width` standard deviations of the times contributes its width
    times the density at its midpoint, since a difference of survival values would lose digits.
    """
    # A rounded event's probability is per unit of time, so that it compares with a density.
    log_resolution = np.log(outcome.resolution or 1.0) * (outcome.lower == outcome.upper)
    outcome = outcome.to_intervals()
    lower, upper, entry = outcome.lower, outcome.upper, outcome.entry
    is_bounded = outcome.event & (lower > -np.inf)
    width = np.where(is_bounded, upper, 0) - np.where(is_bounded, lower, 0)
    midpoints = outcome.recorded - width / 2
    deviations = midpoints - np.average(midpoints, weights=weights)
    is_exact = is_bounded & (
        width <= min_width * np.sqrt(np.average(deviations**2, weights=weights))
    )
    is_interval, lower = outcome.event & ~is_exact, np.where(is_exact, midpoints, lower)
    # A density on the time scale has the Jacobian of the logarithm.
    constants = np.where(is_exact & (width == 0), -midpoints * outcome.logged, 0.0)
    np.log(width, out=constants, where=is_exact & (width > 0))
    constants -= log_resolution

    starts = np.arange(0, len(lower), BATCH_SIZE)
    starts = starts if episodes is None else np.unique(episodes.first[starts])
    batches = []
    for rows in map(slice, starts, [*starts[1:], len(lower)], strict=True):
        has_lower = lower[rows] > -np.inf
        batches.append(
            Batch(
                rows,
                _select_times(lower[rows], has_lower),
                _select_times(upper[rows], is_interval[rows]),
                None if entry is None else _select_times(entry[rows], entry[rows] > -np.inf),
                is_exact[rows][has_lower].astype(float),
            )
        )
    event_weight = float(weights @ outcome.event)
    return Observations(
        tuple(batches), midpoints, entry, constants, episodes, event_weight, not is_bounded.any()
    )
