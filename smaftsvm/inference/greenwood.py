"""Draws of a Kaplan-Meier curve that have Greenwood's variance at every step."""

import numpy as np
from scipy.special import logit, ndtri

from smaftsvm.estimators.interface import Sample
from smaftsvm.estimators.product_limit import ProductLimitSolution
from smaftsvm.inference.leverage import build_sum_matrix
from smaftsvm.inference.units import Units
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_square_root

MAX_STEPS, MAX_TAIL_STEPS = 200, 60  # The numbers of steps at which the draws are evaluated.
CHUNK_ROWS = 4096


def _select_indices(count: int, max_count: int) -> Indices:
    """Return at most `max_count` of `count` indices, more densely near both ends."""
    if count <= max_count:
        return np.arange(count)
    return np.unique(
        np.rint((count - 1) * np.sin(np.linspace(0, np.pi / 2, max_count)) ** 2)
    ).astype(int)


def _compute_log_covariance(solution: ProductLimitSolution, units: Units, steps: Indices) -> Array:
    """Return the covariance of the curve's logarithm after some steps.

    It is Greenwood's formula, or the infinitesimal jackknife with clusters or sampling weights.
    """
    (times, events, at_risk), dataset = solution.table, solution.dataset
    survivors = at_risk - events
    per_survivor = 1 / np.where(survivors > 1e-9 * at_risk, survivors, np.inf)
    greenwood_sum = np.append(0.0, (events / at_risk * per_survivor).cumsum())
    ends, outcome = greenwood_sum[steps + 1], dataset.outcome
    if units.is_iid:
        return np.minimum.outer(ends, ends)
    exits = times.searchsorted(outcome.recorded, "right")
    entries = 0 * exits if outcome.entry is None else times.searchsorted(outcome.entry, "right")
    jumps, order = outcome.event * per_survivor[exits - 1], np.argsort(units.codes, kind="stable")
    codes, sizes = units.codes[order], units.sum_by_unit(dataset.weights)
    weights = dataset.weights / np.sqrt((1 - sizes / sizes.sum()).clip(0.1))[units.codes]
    covariance, carried_total = np.zeros((len(steps),) * 2), np.zeros(len(steps))
    for first in range(0, len(order), CHUNK_ROWS):
        rows, chunk_codes = order[first : first + CHUNK_ROWS], codes[first : first + CHUNK_ROWS]
        influence = np.minimum(greenwood_sum[exits[rows], None], ends)
        influence -= np.minimum(greenwood_sum[entries[rows], None], ends)
        influence -= jumps[rows, None] * (exits[rows, None] <= steps + 1)
        # The last unit may go on in the next chunk.
        totals = build_sum_matrix(chunk_codes - codes[max(first - 1, 0)], weights[rows]) @ influence
        totals[0] += carried_total
        covariance, carried_total = covariance + totals[:-1].T @ totals[:-1], totals[-1]
    return covariance + np.outer(carried_total, carried_total)


def _draw_log_odds_changes(
    solution: ProductLimitSolution, units: Units, steps: Indices, normal: Array
) -> Array:
    """Return each draw's change in the log odds of survival after some steps.

    The draws at each step are normal scores, so pointwise intervals do not depend on the seed.
    """
    covariance = _compute_log_covariance(solution, units, steps)
    errors = np.sqrt(covariance.diagonal()) / (1 - solution.curve.survival[steps])
    normal_scores = ndtri((np.arange(len(normal)) + 0.5) / len(normal))
    ranks = (normal @ compute_square_root(covariance)).argsort(axis=0).argsort(axis=0)
    return (normal_scores / normal_scores.std(ddof=1))[ranks] * errors


def draw_kaplan_meier_curves(
    solution: ProductLimitSolution, units: Units, smooth: Sample, rng: np.random.Generator
) -> Sample:
    """Return draws of the curve, extrapolated beyond the data by the `smooth` draws."""
    curve, fit, count = solution.curve, solution.smooth.fit, len(solution.table[0])
    steps, tail = (
        _select_indices(count, MAX_STEPS),
        _select_indices(len(curve.values) - count, MAX_TAIL_STEPS),
    )
    changes = _draw_log_odds_changes(
        solution, units, steps, rng.standard_normal((len(smooth.coef), len(steps)))
    )
    if len(tail):
        tail_times = np.append(curve.reach, curve.values[count + tail])
        locations = smooth.coef[:, 0] + smooth.origin
        distributions = zip(locations, smooth.knots, smooth.log_odds, strict=True)
        tail_log_odds = np.array(
            [np.interp(tail_times - location, *table) for location, *table in distributions]
        )
        tail_log_odds -= fit.distribution.log_odds_at(tail_times - fit.coef[0] - fit.origin)
        changes = np.hstack(
            [changes, changes[:, -1:] + (tail_log_odds[:, 1:] - tail_log_odds[:, :1]).clip(-10, 10)]
        )
    kept = np.append(steps, count + tail)
    # Each step has a knot on either side; the left knot takes the previous step's value.
    values, is_consecutive = curve.values[kept], np.diff(kept, prepend=-1) == 1
    knots = np.column_stack([values - 1e-9 * (np.abs(values) + 1), values]).ravel()
    survival = np.column_stack([np.append(1.0, curve.survival)[kept], curve.survival[kept]]).ravel()
    changes = np.stack(
        [np.where(is_consecutive, np.roll(changes, 1, axis=1), changes), changes], axis=2
    )
    log_odds = logit(survival.clip(1e-13, 1 - 1e-13)) + changes.reshape(len(changes), -1)
    log_odds, knots = -np.sort(-log_odds, axis=1), np.maximum.accumulate(knots)
    coef = smooth.coef + (solution.fit.coef - fit.coef)
    if solution.median:
        coef = np.array([[np.interp(0.0, -row, knots)] for row in log_odds])
    return Sample(coef, np.zeros(len(coef)), {}, knots - coef, log_odds)
