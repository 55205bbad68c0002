"""Survival distributions of subjects with time-varying covariates."""

from dataclasses import replace

import numpy as np

from smaftsvm.data.outcome import to_response
from smaftsvm.prediction.profiles import Chain
from smaftsvm.prediction.survival import ScaledSurvival, SurvivalDistribution, as_time, to_log_odds
from smaftsvm.support.arrays import Array


class PathSurvival(SurvivalDistribution):
    """The cumulative exposure model: operational time accrues at the rate exp(-location).

    Attributes
    ----------
    rows : ScaledSurvival
        The survival distribution within each episode, in operational time.
    """

    def __init__(self, rows: ScaledSurvival, chain: Chain) -> None:
        self.chain, self.logged = chain, rows.logged
        # Rates are relative to the first episode's, to avoid overflow and underflow.
        first = rows.location[..., chain.first[chain.subject_index]]
        self._rate = np.exp((first - rows.location).clip(-200, 200))
        self._exposure_before = chain.sum_before(self._rate * chain.lengths)
        self._begin, finish = (
            self._accumulate_exposure(0.0),
            self._accumulate_exposure(chain.lengths),
        )
        self.rows = replace(rows, location=first).to_episodes(chain, self._begin, finish)
        self._log_begin = self.rows.log_survival(self._begin)
        self._log_before = chain.sum_before(self.rows.log_survival(finish) - self._log_begin)

    @np.errstate(over="ignore")
    def _accumulate_exposure(self, elapsed: Array | float) -> Array:
        return to_response(self._exposure_before + elapsed * self._rate, self.logged)

    def to_operational_time(self, responses: Array) -> Array:
        """Return each row's operational time at `responses`, clipped to its episode."""
        elapsed = as_time(responses, self.logged) - self.chain.starts
        return self._accumulate_exposure(elapsed.clip(0, self.chain.lengths))

    def _expand_to_rows(self, values: Array) -> Array:
        return values if values.shape[-1:] in ((), (1,)) else values[..., self.chain.subject_index]

    @np.errstate(over="ignore")
    def _to_calendar_time(self, operational_time: Array) -> Array:
        """Return each subject's calendar time, given the operational time on each row."""
        elapsed = (as_time(operational_time, self.logged) - self._exposure_before) / self._rate
        return to_response(self.chain.total(elapsed.clip(0, self.chain.lengths)), self.logged)

    def _select_current(self, values: Array, end: Array) -> Array:
        """Return the values of the episodes that contain `end`."""
        # An episode includes its right endpoint, up to rounding error.
        has_started = as_time(self._expand_to_rows(end), self.logged) > self.chain.starts * (
            1 + 1e-12
        )
        rows = self.chain.first + np.maximum(self.chain.total(has_started.astype(np.intp)) - 1, 0)
        indices = np.broadcast_to(rows.astype(np.intp), (*values.shape[:-1], len(self.chain.first)))
        return np.take_along_axis(values, indices, axis=-1)

    def residual(self, end: Array) -> Array:  # noqa: D102
        return self._select_current(
            self.rows.residual(self.to_operational_time(self._expand_to_rows(end))), end
        )

    def log_survival(self, end: Array) -> Array:  # noqa: D102
        within = (
            self.rows.log_survival(self.to_operational_time(self._expand_to_rows(end)))
            - self._log_begin
        )
        return self.chain.total(within)

    def _get_log_entry_survival(self, start: Array | None) -> Array:
        return np.zeros(1) if start is None else self.log_survival(start)

    def log_odds(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        return to_log_odds(
            np.minimum(self.log_survival(end) - self._get_log_entry_survival(start), 0)
        )

    def compute_cure_log_odds(self, start: Array | None) -> Array | None:  # noqa: D102
        start = np.full(1, -np.inf) if start is None else start
        odds = self.rows.compute_cure_log_odds(
            self.to_operational_time(self._expand_to_rows(start))
        )
        return None if odds is None else self._select_current(odds, start)

    def quantile(self, start: Array | None, q: Array) -> Array:  # noqa: D102
        remaining = (
            self._expand_to_rows(self._get_log_entry_survival(start) + np.log1p(-q))
            - self._log_before
        )
        within = self.rows.quantile(self._begin, -np.expm1(np.minimum(remaining, 0)))
        return self._to_calendar_time(np.where(remaining < 0, within, self._begin))

    def build_time_grid(self) -> Array:  # noqa: D102
        return self._to_calendar_time(self.rows.build_time_grid())

    def log_hazard(self, end: Array) -> Array:  # noqa: D102
        within = self.rows.log_hazard(self.to_operational_time(self._expand_to_rows(end))) + np.log(
            self._rate
        )
        return self._select_current(within, end)

    def restricted_mean(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        low = (
            self._begin if start is None else self.to_operational_time(self._expand_to_rows(start))
        )
        log_survival = self._log_before + self.rows.log_survival(low) - self._log_begin
        survival = np.exp(
            (log_survival - self._expand_to_rows(self._get_log_entry_survival(start))).clip(-700, 0)
        )
        mean_time = self.rows.restricted_mean(
            low, self.to_operational_time(self._expand_to_rows(end))
        )
        return self.chain.total(survival * mean_time / self._rate)
