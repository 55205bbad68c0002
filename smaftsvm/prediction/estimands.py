"""Estimands: each defines one quantity under one draw of a fit.

`smaftsvm.prediction.intervals.interval` gives any of them a confidence interval. One that averages
over the last axis describes a population, and one that compares slices of that axis is a contrast.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from smaftsvm.data.outcome import to_response
from smaftsvm.distributions.step import LEVELS
from smaftsvm.errors import InputError
from smaftsvm.prediction.survival import SurvivalDistribution, as_time
from smaftsvm.support.arrays import Array, Indices


class Estimand(ABC):
    """A quantity, computed on a link scale on which its draws are roughly normal."""

    @abstractmethod
    def linked(self, distribution: SurvivalDistribution) -> Array:
        """Return the quantity on the link scale."""

    def reported(self, linked: Array) -> Array:
        """Apply the inverse link, which is non-decreasing."""
        return linked


class BoundedEstimand(Estimand):
    """An estimand from 0 to `upper_bound`, whose interval under a step distribution is widened."""

    @property
    @abstractmethod
    def upper_bound(self) -> Array | float | None:
        """The largest possible value, or None if the estimand is unbounded."""

    @abstractmethod
    def log_odds(self, linked: Array) -> Array:
        """Return the logit of value / `upper_bound`, clipped to the range of step draws."""

    @abstractmethod
    def get_unobserved_range(self, value: Array) -> Array | float:
        """Return the largest change in `value` per unit probability of an unobserved outcome."""


@dataclass(frozen=True)
class Pointwise(Estimand):
    """An estimand with a value for each point, on the first axis, and each subject.

    Attributes
    ----------
    logged : bool
        Whether the model's scale is the logarithm of time.
    points : ndarray of shape (points, 1)
        Times or levels.
    given : ndarray or None
        The time that each subject has already survived, from which `points` are measured.
    """

    name: ClassVar[str]
    argument: ClassVar[str | None] = "time"

    logged: bool
    points: Array
    given: Array | None = None

    def take(self, points: slice, subjects: Indices) -> Self:
        """Return the estimand restricted to `points` and `subjects`."""
        given = None if self.given is None else self.given[subjects]
        return replace(self, points=self.points[points], given=given)

    @cached_property
    def start(self) -> Array | None:
        """`given` on the model's scale."""
        return None if self.given is None else to_response(self.given, self.logged)

    @cached_property
    def end(self) -> Array:
        """The points, taken as times, on the model's scale."""
        return to_response(self.points + (0.0 if self.given is None else self.given), self.logged)

    @property
    def is_nonnegative(self) -> bool:
        """Whether no time can be negative."""
        return self.logged or self.given is not None

    def horizon(self, distribution: SurvivalDistribution) -> Array:
        """Return the latest time, on the model's scale, on which each estimate depends."""
        return self.end


class Survival(Pointwise, BoundedEstimand):
    """The probability of surviving past each time."""

    name, upper_bound = "survival", 1.0
    _RANGE = logit(LEVELS[[0, -1]])

    def linked(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        return distribution.log_odds(self.start, self.end)

    def reported(self, linked: Array) -> Array:  # noqa: D102
        return expit(linked)

    def log_odds(self, linked: Array) -> Array:  # noqa: D102
        return linked.clip(*self._RANGE)

    def get_unobserved_range(self, value: Array) -> Array:  # noqa: D102
        return 1.0 - (self.is_nonnegative & (self.points == 0))


class Quantile(Pointwise):
    """The quantiles of the survival time."""

    name, argument = "quantile", "q"

    def linked(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        return distribution.quantile(self.start, self.points)

    def reported(self, linked: Array) -> Array:  # noqa: D102
        times = as_time(linked, self.logged)
        return times if self.given is None else np.maximum(times - self.given, 0)

    def horizon(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        return self.linked(distribution)


class Mean(Pointwise):
    """The mean survival time up to each point, which may be infinite."""

    name = "mean"
    argument: ClassVar[str | None] = None

    def linked(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        mean_time = distribution.restricted_mean(self.start, self.end)
        return to_response(np.maximum(mean_time, 0), True) if self.is_nonnegative else mean_time

    def reported(self, linked: Array) -> Array:  # noqa: D102
        return np.minimum(as_time(linked, self.is_nonnegative), self.points)


class RestrictedMean(Mean, BoundedEstimand):
    """The restricted mean survival time up to each horizon."""

    name, argument = "rmst", "tau"

    @property
    def upper_bound(self) -> Array | None:
        """The horizon, unless times may be negative."""
        return self.points if self.is_nonnegative else None

    def log_odds(self, linked: Array) -> Array:  # noqa: D102
        fraction = np.exp(linked) / np.where(self.points > 0, self.points, 1)
        return logit(fraction.clip(1e-12, LEVELS[-1]))

    def get_unobserved_range(self, value: Array) -> Array:  # noqa: D102
        return value


class HazardRate(Pointwise):
    """The rate of failure at each time, among those still alive."""

    name = "hazard"

    def linked(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        return distribution.log_hazard(self.end)

    def reported(self, linked: Array) -> Array:  # noqa: D102
        return as_time(linked, True)


class Cured(Pointwise):
    """The probability of never failing."""

    name, argument = "cured", None

    def linked(self, distribution: SurvivalDistribution) -> Array:  # noqa: D102
        if (odds := distribution.compute_cure_log_odds(self.start)) is None:
            raise InputError(
                'This fit has no cure fraction. Specify one in from_formula, with cure="1" or a '
                "formula of covariates."
            )
        return np.atleast_2d(odds)

    def reported(self, linked: Array) -> Array:  # noqa: D102
        return expit(linked)
