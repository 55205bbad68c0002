"""Survival under a continuous error distribution, with a hazard multiplier and a cure fraction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from smaftsvm.data.outcome import to_time
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.prediction.integration import SurvivalIntegrator
from smaftsvm.prediction.profiles import Chain
from smaftsvm.prediction.survival import ScaledSurvival, as_time, to_log_odds
from smaftsvm.support.arrays import Array

_GRID_LOG_ODDS = np.sinh(np.linspace(4.1, -4.1, 101))[:, None]


def _compute_softplus(values: Array) -> Array:
    """Return log(1 + exp(values)); ``np.logaddexp`` takes several times as long."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


@dataclass(frozen=True)
class SmoothSurvival(ScaledSurvival):
    """Survival is ``cured + (1 - cured) * S ** power``, where `cure` is the logit of cured."""

    distribution: TabulatedDistribution
    power: Array | None = None
    cure: Array | None = None

    def _log_uncured_survival(self, end: Array | None) -> Array:
        """Return the log survival of the uncured subjects."""
        if end is None:
            return np.zeros(())
        log_survival = -_compute_softplus(-self.distribution.log_odds_at(self.residual(end)))
        return log_survival if self.power is None else self.power * log_survival

    def _log_survival(self, start: Array | None, end: Array) -> Array:
        before = self._log_uncured_survival(start)
        uncured = np.minimum(self._log_uncured_survival(end) - before, 0)
        if self.cure is None:
            return uncured
        cure = self.cure - before
        return _compute_softplus(uncured - cure) - _compute_softplus(-cure)

    def to_episodes(self, chain: Chain, begin: Array, finish: Array) -> Self:
        """Return episodes whose odds of cure are conditional on surviving the earlier ones."""
        if self.cure is None:
            return self
        at_begin = self._log_uncured_survival(begin)
        before = chain.sum_before(self._log_uncured_survival(finish) - at_begin)
        return replace(
            self, cure=self.cure[..., chain.first[chain.subject_index]] - before + at_begin
        )

    def log_survival(self, end: Array) -> Array:  # noqa: D102
        return self._log_survival(None, end)

    def log_odds(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        if start is None and self.power is None and self.cure is None:
            return self.distribution.log_odds_at(self.residual(end))
        return to_log_odds(np.minimum(self._log_survival(start, end), 0))

    def compute_cure_log_odds(self, start: Array | None) -> Array | None:  # noqa: D102
        return None if self.cure is None else self.cure - self._log_uncured_survival(start)

    def quantile(self, start: Array | None, q: Array) -> Array:  # noqa: D102
        if (cure := self.compute_cure_log_odds(start)) is not None:
            q = np.minimum(q / (expit(-cure) + 1e-300), 1)
        with np.errstate(divide="ignore"):
            target = self._log_uncured_survival(start) + np.log1p(-q)
        target = target if self.power is None else target / self.power
        response = self.response(self.distribution.residual_at(to_log_odds(target)))
        return response if start is None else np.maximum(response, start)

    def compute_error_median(self) -> Array:  # noqa: D102
        return ScaledSurvival.compute_error_median(replace(self, cure=None))

    def log_hazard(self, end: Array) -> Array:  # noqa: D102
        log_hazard = self.distribution.log_hazard_at(self.residual(end)) - np.log(self.scale)
        if self.power is not None:
            log_hazard += np.log(self.power)
        if (cure := self.compute_cure_log_odds(end)) is not None:
            log_hazard -= _compute_softplus(cure)
        if not self.logged:
            return log_hazard
        # Near time zero the hazard is a power of time.
        at_zero = np.where(self.distribution.slopes[..., 0] > self.scale, -np.inf, np.inf)
        return np.where(end == -np.inf, at_zero, log_hazard - end)

    def build_time_grid(self) -> Array:  # noqa: D102
        return self.response(self.distribution.residual_at(_GRID_LOG_ODDS))

    def restricted_mean(self, start: Array | None, end: Array) -> Array:  # noqa: D102
        logged, integrator = self.logged, SurvivalIntegrator.from_distribution(self.distribution)
        first = 0.0 if start is None else to_time(start, logged)
        last = as_time(end, logged)
        # Survival is 1 below the first knot.
        edge = to_time(self.response(self.distribution.knots[..., 0]), logged)
        mean_time = np.minimum(last, edge) - (0.0 if start is None else np.minimum(first, edge))
        mean_time += integrator.integrate(
            None if start is None else self.residual(start),
            self.residual(end),
            rate=self.scale if logged else None,
            power=self.power,
            shift=np.log(self.scale) + logged * self.location - self._log_uncured_survival(start),
        )
        mean_time = np.minimum(mean_time, last - first)
        if (cure := self.compute_cure_log_odds(start)) is None:
            return mean_time
        cured = expit(cure).clip(1e-300, 1 - 1e-16)
        return cured * (last - first) + (1 - cured) * mean_time
