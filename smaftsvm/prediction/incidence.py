"""Cumulative incidence of competing risks, from the cause-specific survival distributions."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from smaftsvm.data.outcome import to_response
from smaftsvm.prediction.intervals import (
    Interval,
    bound_unobserved_fraction,
    compute_critical_value,
    compute_tail_interval,
)
from smaftsvm.prediction.pointwise import iterate_blocks
from smaftsvm.prediction.predictor import Predictor, pair_draws
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.prediction.survival import SurvivalDistribution
from smaftsvm.support.arrays import Array


class IncidenceGrid:
    """A time grid for each subject, on whose cells the cause-specific hazards are proportional.

    The decrease in overall survival within a cell is allocated in proportion to each cause's
    cumulative hazard increment. The grid does not depend on the requested times, so neither does
    any estimate.
    """

    def __init__(
        self, causes: Sequence[SurvivalDistribution], start: Array, end: Array, step: int = 1
    ) -> None:
        cuts = np.sort(np.vstack([cause.build_time_grid() for cause in causes]), axis=0)[::-step][
            ::-1
        ]
        self.end, cuts = end, np.vstack([start, np.maximum(cuts, start)])
        indices = [np.searchsorted(grid, times) for grid, times in zip(cuts.T, end.T, strict=True)]
        self.cell = (np.array(indices).T - 1).clip(0, len(cuts) - 2)
        self.cuts = cuts[: self.cell.max() + 2]

    def incidence(self, causes: Sequence[SurvivalDistribution]) -> Array:
        """Return an array of causes, times and subjects, after any axis of draws."""
        logs = np.stack([cause.log_survival(self.cuts) for cause in causes], axis=-3)
        hazard_increments = np.maximum(-np.diff(logs, axis=-2), 1e-200)
        fractions = hazard_increments / hazard_increments.sum(axis=-3, keepdims=True)
        overall = logs.sum(axis=-3, keepdims=True)
        origin = overall[..., :1, :]
        failed = -np.expm1(overall - origin)
        increments = fractions * np.diff(failed, axis=-2)
        at_end = np.sum([cause.log_survival(self.end) for cause in causes], axis=0)
        by_end = -np.expm1(at_end[..., None, :, :] - origin)
        index = ..., self.cell, np.arange(self.cell.shape[1])
        earlier = (np.cumsum(increments, axis=-2) - increments)[index]
        return (earlier + fractions[index] * (by_end - failed[index])).clip(0, 1)


def incidences(
    models: Sequence[Predictor],
    profiles: Sequence[Profiles],
    times: Array,
    given: Array | None,
    alpha: float,
) -> Interval:
    """Return each cause's incidence and its interval, as arrays of subjects, causes and times.

    `profiles` has the same subjects, encoded for each model.
    """
    logged, size = models[0].logged, len(profiles[0])
    draws = [model.draws for model in models if model.draws is not None]
    pairing = pair_draws(models)
    count = len(pairing[0])
    critical = compute_critical_value(
        alpha, min((fit_draws.df for fit_draws in draws), default=np.inf)
    )
    start = np.full(size, -np.inf) if given is None else to_response(given, logged)
    offset = np.zeros(size) if given is None else given
    out = np.full((3, size, len(models), len(times)), np.nan)
    # Memory per subject: a value for each cell, and one for each time under each draw.
    cuts = sum(2_000 if model.stepped else 100 for model in models)
    values_per_point = len(models) * max(count, 64, 16 * cuts // len(times))
    for subjects, points in iterate_blocks(profiles[0].counts, len(times), values_per_point, 1_000):
        causes = [
            (model, cause_profiles.take(subjects))
            for model, cause_profiles in zip(models, profiles, strict=True)
        ]
        estimated = [model.estimated(cause_profiles) for model, cause_profiles in causes]
        end = to_response(times[points, None] + offset[subjects], logged)
        cells = IncidenceGrid(estimated, start[subjects], end)
        outputs = [value := cells.incidence(estimated)]
        if count:
            batch = min(
                m.batch(len(cells.cuts) * cause_profiles.counts.sum())
                for m, cause_profiles in causes
            )
            drawn = [
                m.drawn(cause_profiles, batch, draw_indices)
                for (m, cause_profiles), draw_indices in zip(causes, pairing, strict=True)
            ]
            sample = (
                _compute_log_odds(cells.incidence(distributions))
                for distributions in zip(*drawn, strict=True)
            )
            odds = compute_tail_interval(_compute_log_odds(value), sample, count, critical)
            is_step = np.array([model.stepped for model in models])[:, None, None]
            is_after_start = end > start[subjects]
            unobserved = bound_unobserved_fraction(alpha, models[0].nobs) * is_step
            outputs.append(np.minimum(expit(odds.lower), value - unobserved).clip(0))
            outputs.append(
                np.where(
                    is_after_start, np.maximum(expit(odds.upper), value + unobserved), value
                ).clip(0, 1)
            )
        for index, values in enumerate(outputs):
            out[index][subjects, :, points] = values.transpose(2, 0, 1)
    return Interval(*out)


def _compute_log_odds(probability: Array) -> Array:
    return logit(probability.clip(1e-15, 1 - 1e-15))
