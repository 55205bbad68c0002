"""Estimands for many subjects and points, computed in blocks of bounded size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from smaftsvm.prediction import predictor
from smaftsvm.prediction.estimands import Pointwise
from smaftsvm.prediction.intervals import Interval, interval
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.support.arrays import Array, Indices, Mask


def iterate_blocks(
    counts: Indices, points: int, values_per_point: int, min_points: int
) -> Iterator[tuple[Indices, slice]]:
    """Yield blocks of subjects and points, of about `CHUNK_SIZE` values each.

    `counts` is each subject's number of rows. A block has at least `min_points` points, if there
    are that many.
    """
    if not len(counts):
        return
    capacity = max(1, predictor.CHUNK_SIZE // values_per_point)
    width = min(points, max(min_points, capacity // int(counts.sum())))
    block_index = (np.cumsum(counts) - 1) // max(1, capacity // width)
    for subjects in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(block_index)) + 1):
        for start in range(0, points, width):
            yield subjects, slice(start, start + width)


def _fill_by_block(
    evaluate: Callable[[Pointwise, Profiles], Any],
    estimand: Pointwise,
    profiles: Profiles,
    out: np.ndarray,
    values_per_point: int = 64,
) -> np.ndarray:
    """Fill `out`, whose last axes are subjects and points, by calling `evaluate` per block."""
    for subjects, points in iterate_blocks(
        profiles.counts, len(estimand.points), values_per_point, 10
    ):
        values = evaluate(estimand.take(points, subjects), profiles.take(subjects))
        out[..., subjects[0] : subjects[-1] + 1, points] = np.swapaxes(values, -1, -2)
    return out


def estimates(
    estimand: Pointwise, model: Predictor, profiles: Profiles, linked: bool = False
) -> Array:
    """Return the estimates, with a row for each subject and a column for each point."""

    def evaluate(block_estimand: Pointwise, block: Profiles) -> Array:
        values = block_estimand.linked(model.estimated(block))
        return values if linked else block_estimand.reported(values)

    return _fill_by_block(
        evaluate, estimand, profiles, np.empty((len(profiles), len(estimand.points)))
    )


def intervals(
    estimand: Pointwise,
    model: Predictor,
    profiles: Profiles,
    alpha: float,
    rule: Callable[[Pointwise, Predictor, Profiles, float], Interval] = interval,
) -> Interval:
    """Return the estimates and their confidence limits, laid out like `estimates`."""
    out = np.empty((3, len(profiles), len(estimand.points)))
    values_per_point = max(64, 0 if model.draws is None else len(model.draws.coef))

    def evaluate(block_estimand: Pointwise, block: Profiles) -> Array:
        # Interpolation is several times faster when the values are nearly sorted.
        survival = model.estimated(block)
        residuals = survival.residual(block_estimand.horizon(survival))
        order = np.argsort(residuals[len(residuals) // 2])
        bounds = rule(block_estimand.take(slice(None), order), model, block.take(order), alpha)
        return np.array(bounds)[..., order.argsort()]

    return Interval(*_fill_by_block(evaluate, estimand, profiles, out, values_per_point))


def marks(
    estimand: Pointwise, model: Predictor, profiles: Profiles, last_event: float
) -> tuple[Mask, Mask]:
    """Flag the estimates that are extrapolated, and those outside the residuals' range."""
    distribution = model.fit.distribution
    onset = getattr(distribution, "onset", -np.inf)

    def compute_flags(block_estimand: Pointwise, block: Profiles) -> tuple[Mask, Mask]:
        survival = model.estimated(block)
        end = block_estimand.horizon(survival)
        residual = survival.residual(end)
        is_extrapolated = model.outside_range(block) | (end > last_event + 1e-12)
        return is_extrapolated, (residual > distribution.reach + 1e-12) | (residual < onset)

    out = np.empty((2, len(profiles), len(estimand.points)), dtype=bool)
    extrapolated, in_tail = _fill_by_block(compute_flags, estimand, profiles, out)
    return extrapolated, in_tail
