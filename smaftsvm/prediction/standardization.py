"""Estimands of a whole population under each of several settings, and their contrasts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from smaftsvm.data.outcome import to_response
from smaftsvm.prediction.estimands import BoundedEstimand, Pointwise, Quantile, Survival
from smaftsvm.prediction.incidence import IncidenceGrid
from smaftsvm.prediction.intervals import Interval, compute_critical_value, compute_tail_interval
from smaftsvm.prediction.pooling import Wald, pool_estimates
from smaftsvm.prediction.population import Measure, Population, Values
from smaftsvm.prediction.survival import SurvivalDistribution
from smaftsvm.support.arrays import Array

# Log odds beyond this are rounding error, and represent a probability of 0 or 1.
_MAX_LOG_ODDS = 33.0
_GRID_POINTS = 64


class Linked(NamedTuple):
    """By setting and point, on a link scale: an estimate, and its draws on a first axis."""

    estimate: Array
    draws: Array | None


class Marginal(ABC):
    """An estimand of a population, computed on a link scale."""

    @abstractmethod
    def linked(self, population: Population) -> Linked:
        """Return the estimate and its draws."""

    @abstractmethod
    def reported(self, linked: Array) -> Array:
        """Apply the inverse link, which is non-decreasing."""


@dataclass(frozen=True)
class Value:
    """The measure that is a pointwise estimand of one fit, or 1 minus that."""

    estimand: Pointwise
    complement: bool = False

    @property
    def values_per_subject(self) -> int:  # noqa: D102
        return len(self.estimand.points)

    def build_evaluator(  # noqa: D102
        self, estimated: Sequence[SurvivalDistribution], is_coarse: bool = False
    ) -> Values:
        sign = -1.0 if self.complement else 1.0
        return lambda distributions: self.estimand.reported(
            sign * self.estimand.linked(distributions[0])
        )


@dataclass(frozen=True)
class Incidence:
    """The measure whose points are each cause's incidence at each time."""

    start: float
    end: Array
    values_per_subject: int = 100

    def build_evaluator(  # noqa: D102
        self, estimated: Sequence[SurvivalDistribution], is_coarse: bool = False
    ) -> Values:
        size = estimated[0].residual(np.zeros(1)).shape[-1]
        start, end = np.full(size, self.start), self.end[:, None].repeat(size, 1)
        cells = IncidenceGrid(estimated, start, end, 4 if is_coarse else 1)

        def values(distributions: Sequence[SurvivalDistribution]) -> Array:
            incidence = cells.incidence(distributions)
            return incidence.reshape(*incidence.shape[:-3], -1, size)

        return values


@dataclass(frozen=True)
class Average(Marginal):
    """The population's mean of a measure, which lies from 0 to `upper_bound` if that is given."""

    measure: Measure
    upper_bound: Array | float | None = 1.0

    @classmethod
    def of(cls, estimand: Pointwise, complement: bool = False) -> "Average":
        """Return the mean of a probability or of a restricted mean."""
        upper_bound = estimand.upper_bound if isinstance(estimand, BoundedEstimand) else None
        return cls(
            Value(estimand, complement), None if upper_bound is None else np.ravel(upper_bound)
        )

    def link(self, values: Array) -> Array:
        """Return the inverse of `reported`."""
        if self.upper_bound is None:
            return values
        return logit((values / (self.upper_bound + 1e-300)).clip(0, 1)).clip(
            -_MAX_LOG_ODDS, _MAX_LOG_ODDS
        )

    def reported(self, linked: Array) -> Array:  # noqa: D102
        if self.upper_bound is None:
            return linked
        return self.upper_bound * np.where(
            np.abs(linked) > _MAX_LOG_ODDS - 1e-6, linked > 0, expit(linked)
        )

    def linked(self, population: Population) -> Linked:  # noqa: D102
        settings = range(len(population.distributions))
        estimate = self.link(
            np.array([population.mean(self.measure, setting) for setting in settings])
        )
        if (means := population.drawn(self.measure)) is None:
            return Linked(estimate, None)
        return Linked(estimate, self.link(means.draws) + (estimate - self.link(means.centre)))


@dataclass(frozen=True)
class MarginalQuantile(Marginal):
    """The quantiles of the population's marginal survival distribution."""

    estimand: Quantile

    def reported(self, linked: Array) -> Array:  # noqa: D102
        return self.estimand.reported(linked)

    def _build_survival_measure(self, responses: Array) -> Value:
        estimand = self.estimand
        times = estimand.reported(responses)[:, None]
        return Value(Survival(estimand.logged, times, estimand.given))

    def _build_grid(self, population: Population) -> Array:
        """Return times that span every subject's distribution, densest where events are likely."""
        grids, start = [], self.estimand.start
        for (columns,) in population.cells:
            distribution = population.models[0].fixed(columns)
            grids.append(distribution.build_time_grid().ravel())
        points = np.sort(np.concatenate(grids))
        if start is not None and start[0] > -np.inf:
            points = np.append(start, points[points > start])
        return points[np.linspace(0, len(points) - 1, _GRID_POINTS).astype(np.intp)]

    def _solve_quantile(
        self, population: Population, setting: int, level: float, grid: Array
    ) -> float:
        def compute_excess(response: float) -> float:
            return population.mean(self._build_survival_measure(np.array([response])), setting)[
                0
            ] - (1 - level)

        low, high = grid[0] - np.ptp(grid) - 1, grid[-1] + np.ptp(grid) + 1
        if compute_excess(high) > 0:
            return np.inf
        return brentq(compute_excess, low, high, maxiter=500) if compute_excess(low) > 0 else low

    def linked(self, population: Population) -> Linked:  # noqa: D102
        grid, levels = self._build_grid(population), self.estimand.points[:, 0]
        settings = range(len(population.distributions))
        estimate = np.array(
            [[self._solve_quantile(population, s, q, grid) for q in levels] for s in settings]
        )
        curve = Average(self._build_survival_measure(grid))
        if (means := population.drawn(curve.measure)) is None:
            return Linked(estimate, None)

        def invert_curve(survival: Array) -> Array:
            odds = -curve.link(survival).reshape(-1, len(grid))
            quantiles = [np.interp(logit(levels), row, grid, right=np.inf) for row in odds]
            return np.reshape(quantiles, (*survival.shape[:-1], -1))

        with np.errstate(invalid="ignore"):
            shift = estimate - invert_curve(means.centre)
        return Linked(
            estimate, invert_curve(means.draws) + np.where(np.isfinite(shift), shift, 0.0)
        )


@dataclass(frozen=True)
class Contrast(Marginal):
    """Each later setting against the first: the difference, or else the ratio."""

    marginal: Marginal
    ratio: bool

    @np.errstate(divide="ignore", invalid="ignore")
    def _compute_contrast(self, linked: Array) -> Array:
        values = self.marginal.reported(linked)
        values = np.log(values) if self.ratio else values
        return values[..., 1:, :] - values[..., :1, :]

    def linked(self, population: Population) -> Linked:  # noqa: D102
        return self.between(self.marginal.linked(population))

    def between(self, settings: Linked) -> Linked:
        """Return the contrast of values that are already computed."""
        estimate, draws = settings
        return Linked(
            self._compute_contrast(estimate),
            None if draws is None else self._compute_contrast(draws),
        )

    @np.errstate(over="ignore")
    def reported(self, linked: Array) -> Array:  # noqa: D102
        return np.exp(linked) if self.ratio else linked


@np.errstate(invalid="ignore")
def standard_error(linked: Linked) -> Array:
    """Return the draws' standard deviation; NaN without draws, or if one is infinite."""
    if linked.draws is None:
        return np.full(linked.estimate.shape, np.nan)
    return (linked.draws - linked.draws[0]).std(axis=0, ddof=1)


def symmetric(parts: Sequence[Linked], df: float, residual_df: float) -> Wald:
    """Return the estimates with standard errors, pooled if there are several imputations."""
    return pool_estimates(
        [Wald(part.estimate, standard_error(part), df) for part in parts], residual_df
    )


def from_tails(linked: Linked, df: float, alpha: float) -> Interval:
    """Return the interval from the most extreme draws; a NaN draw counts in both tails."""
    estimate, draws = linked
    if draws is None or np.isnan(df):
        return Interval(estimate, *np.full((2, *estimate.shape), np.nan))
    critical = compute_critical_value(alpha, df)
    low, high = (
        compute_tail_interval(
            estimate, [np.where(np.isnan(draws), fill, draws)], len(draws), critical
        )
        for fill in (-np.inf, np.inf)
    )
    return Interval(estimate, low.lower, high.upper)


def incidence_of(logged: bool, times: Array, given: float | None) -> Average:
    """Return the estimand of the causes' incidences, at times that run from `given`."""
    start = -np.inf if given is None else float(to_response(np.array(given), logged))
    return Average(Incidence(start, to_response(times + (given or 0.0), logged)))
