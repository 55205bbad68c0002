"""The subjects' survival distributions under one draw of a fit: the input of every estimand."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from smaftsvm.data.outcome import to_time
from smaftsvm.prediction.profiles import Chain
from smaftsvm.support.arrays import Array, Indices


def as_time(response: Array, logged: bool) -> Array:
    """Return `response` as times, which are finite unless `response` is infinite."""
    return np.where(response == np.inf, np.inf, to_time(response, logged))


def to_log_odds(log_probability: Array) -> Array:
    """Return the log odds of a probability, given its log."""
    with np.errstate(divide="ignore"):
        return log_probability - np.log(np.abs(np.expm1(log_probability)))


class SurvivalDistribution(ABC):
    """The distribution of each subject's time.

    Subjects run along the last axis, and `start` and `end` are on the model's scale. Where a
    `start` is given, the result is conditional on survival to it. Several draws at once
    take a first axis, before the points and the subjects.
    """

    logged: bool

    @abstractmethod
    def residual(self, end: Array) -> Array:
        """Return the value of ε that a failure at `end` would have."""

    @abstractmethod
    def log_survival(self, end: Array) -> Array:
        """Return the log of the probability of surviving past `end`."""

    @abstractmethod
    def log_odds(self, start: Array | None, end: Array) -> Array:
        """Return the log odds of surviving past `end`."""

    @abstractmethod
    def quantile(self, start: Array | None, q: Array) -> Array:
        """Return the q-quantile on the model's scale; infinite if it is never reached."""

    @abstractmethod
    def restricted_mean(self, start: Array | None, end: Array) -> Array:
        """Return the mean survival time from `start`, or 0, up to `end`, which may be infinite."""

    @abstractmethod
    def log_hazard(self, end: Array) -> Array:
        """Return the log of the hazard per unit of time."""

    @abstractmethod
    def build_time_grid(self) -> Array:
        """Return increasing times on the model's scale, with little probability between them."""

    def compute_cure_log_odds(self, start: Array | None) -> Array | None:
        """Return the log odds of never failing, or None if every subject fails."""
        return None


@dataclass(frozen=True)
class ScaledSurvival(SurvivalDistribution):
    """Survival distributions of ``location + scale * ε``, for time-constant covariates."""

    logged: bool
    location: Array
    scale: Array

    def take(self, subjects: Indices) -> Self:
        """Return the survival distributions of the given subjects."""
        arrays: dict[str, Any] = {
            k: v[subjects] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)

    def to_episodes(self, chain: Chain, begin: Array, finish: Array) -> Self:
        """Return these distributions as episodes, each running from `begin` to `finish`."""
        return self

    def residual(self, end: Array) -> Array:  # noqa: D102
        return (end - self.location) / self.scale

    def response(self, residual: Array) -> Array:
        """Return the inverse of `residual`."""
        return self.location + self.scale * residual

    def cumulative_hazard(self, end: Array) -> Array:
        """Return the cumulative hazard at `end`."""
        return -self.log_survival(end)

    def compute_error_median(self) -> Array:
        """Return the median of ε among those who fail."""
        return self.residual(self.quantile(None, np.array(0.5)))
