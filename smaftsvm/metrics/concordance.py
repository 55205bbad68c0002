"""Harrell's concordance in n log n time, with ties as in R's survival package."""

import numpy as np

from smaftsvm.metrics.observed import Observed, append_entry_rows
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.support.arrays import Array, Indices, Mask


def count_ranked_pairs(model: Predictor, observed: Observed, horizon: float) -> tuple[float, float]:
    """Return the weight of the concordant pairs, and of all comparable pairs.

    An event is compared with each row that was under observation and known to survive longer. Rows
    are ranked by their medians, or by their restricted means up to `horizon` if the fit has a cure
    fraction or a hazard multiplier.
    """
    distribution, outcome, weights = (
        model.fixed(observed.covariates),
        observed.outcome,
        observed.weights,
    )
    if not {"cure", "hazard"} & model.fit.ancillary.keys():
        score = distribution.quantile(None, np.array(0.5))
    else:
        score = distribution.restricted_mean(None, np.array([horizon]))
    is_interval = outcome.event & (outcome.lower < outcome.upper)
    time, event, surviving = append_entry_rows(
        outcome.recorded, outcome.event, weights, outcome.entry
    )
    surviving = np.append(weights * ~is_interval, surviving[len(weights) :])
    failing = np.append(weights * outcome.event, np.zeros(len(time) - len(weights)))
    # As the survivor of a pair, an interval-censored row counts as censored at its lower bound.
    has_lower_bound = is_interval & (outcome.lower > -np.inf)
    return count_pairs(
        np.append(time, outcome.lower[has_lower_bound]),
        np.append(event, ~has_lower_bound[has_lower_bound]),
        np.concatenate([score, score[observed.entry > -np.inf], score[has_lower_bound]]),
        np.append(failing, np.zeros(has_lower_bound.sum())),
        np.append(surviving, weights[has_lower_bound]),
    )


def count_pairs(
    time: Array, event: Mask, score: Array, failing: Array, surviving: Array
) -> tuple[float, float]:
    """Return the weight of concordant pairs and of all comparable pairs.

    A pair is comparable if one subject's event comes before the other's time, or at the time of
    the other's censoring. It is concordant if the survivor has the higher score; tied scores
    count half. A pair weighs the first's `failing` weight times the second's `surviving` weight.
    """
    # Equal covariates can give scores that differ in their last bits.
    score_range = np.ptp(score) if len(score) else 0.0
    rank = _compute_ranks(score, 1e-11 * score_range)
    time_rank = 2 * _compute_ranks(time, 0.0) + ~event
    # Tied events go in decreasing order of score, so that none counts another as concordant.
    order = np.lexsort((-rank, time_rank))
    higher = _count_concordant_pairs(rank[order], failing[order], surviving[order])
    tied = _count_pairs_in_groups(rank, time_rank, failing, surviving)
    return higher + tied / 2, _count_pairs_in_groups(
        np.zeros_like(rank), time_rank, failing, surviving
    )


def _compute_ranks(values: Array, tolerance: float) -> Indices:
    """Return dense ranks, in which values no more than `tolerance` apart are equal."""
    order = np.argsort(values)
    ranks = np.zeros(len(values), dtype=np.intp)
    ranks[order[1:]] = np.cumsum(np.diff(values[order]) > tolerance)
    return ranks


def _sum_rest_of_run(keys: Indices, weights: Array) -> Array:
    """Return the weight that follows each row within its run of equal keys."""
    ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]), len(keys) - 1)
    cumulative = np.cumsum(weights)
    return np.repeat(cumulative[ends], np.diff(ends, prepend=-1)) - cumulative


def _count_pairs_in_groups(
    group: Indices, time_rank: Indices, failing: Array, weights: Array
) -> float:
    """Return the weight of comparable pairs that share a group."""
    key = group * (time_rank.max() + 1) + time_rank
    order = np.argsort(key)
    weights = weights[order]
    later = _sum_rest_of_run(group[order], weights) - _sum_rest_of_run(key[order], weights)
    return float(failing[order] @ later)


def _count_concordant_pairs(rank: Indices, failing: Array, weights: Array) -> float:
    """Return the weight of pairs in which the later row has the higher rank.

    Each pair is counted at the highest bit where its ranks differ. Stable partitions by bit keep
    rows that agree on all higher bits together and in their original order.
    """
    total = 0.0
    for bit in reversed(range(int(rank.max()).bit_length())):
        high = (rank >> bit & 1).astype(bool)
        total += (failing * ~high) @ _sum_rest_of_run(rank >> bit + 1, weights * high)
        order = np.argsort(high, kind="stable")
        rank, failing, weights = rank[order], failing[order], weights[order]
    return float(total)
