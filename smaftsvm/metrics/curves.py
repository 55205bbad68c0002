"""Nonparametric survival curves, and the corresponding curves that a fit predicts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from smaftsvm.data.outcome import to_time
from smaftsvm.distributions.kaplan_meier import build_risk_table, compute_product_limit
from smaftsvm.distributions.turnbull import fit_turnbull_mass
from smaftsvm.metrics.brier import BrierScorer
from smaftsvm.metrics.observed import Observed
from smaftsvm.prediction.population import PopulationWeights
from smaftsvm.prediction.predictor import BATCH_SIZE, Predictor
from smaftsvm.support.arrays import Array, Indices

_MAX_BOUNDS = 60
_EM_ITERATIONS = 300
_HALF_SAMPLE_COUNT = 20
# An event within this distance of an evaluation time counts as occurring by then.
_TIE_TOLERANCE = 1e-12


def find_onset(observed: Observed) -> float:
    """Return the time from which survival is estimable; minus infinity is the origin."""
    return -np.inf if observed.outcome.entry is None else BrierScorer.of(observed).onset


def at_risk(observed: Observed, counts: Array, responses: Array) -> Array:
    """Return the number at risk at each of `responses`, which are times on the model's scale."""
    outcome, entry = observed.outcome, observed.entry
    # A row is at risk at its entry time, unless it continues an episode that ends then.
    begins = entry + np.where(observed.find_continuations(), 2 * _TIE_TOLERANCE, -_TIE_TOLERANCE)
    return np.array(
        [
            counts @ ((begins <= point) & (outcome.lower + _TIE_TOLERANCE >= point))
            for point in responses
        ]
    )


@dataclass(frozen=True)
class ObservedCurve:
    """Kaplan-Meier's curve from `onset` on, or Turnbull's under interval censoring.

    `population_weights` has the rows' weights, with their clusters or subjects as its groups.
    """

    observed: Observed
    population_weights: PopulationWeights
    onset: float = -np.inf

    @cached_property
    def _risk_table(self) -> tuple[Array, Array, Array]:
        outcome = self.observed.outcome
        event = outcome.event & (outcome.recorded > self.onset)
        return build_risk_table(
            outcome.recorded, event, self.population_weights.weights, outcome.entry
        )

    @cached_property
    def _turnbull_grid(self) -> tuple[Array, Indices, Indices, Indices]:
        """The grid's bounds; each distinct interval's first and last cell; each row's interval."""
        outcome = self.observed.outcome
        ends = np.concatenate([outcome.lower, outcome.upper])
        ends = np.sort(ends[np.isfinite(ends)])
        if len(bounds := np.unique(ends)) > _MAX_BOUNDS:
            bounds = np.unique(ends[np.linspace(0, len(ends) - 1, _MAX_BOUNDS).astype(np.intp)])
        # Cell k ends at bound k, and the last is unbounded. Intervals are rounded to the nearest
        # bounds.
        middles = np.r_[-np.finfo(float).max, (bounds[1:] + bounds[:-1]) / 2]
        last = np.where(outcome.event, middles.searchsorted(outcome.upper) - 1, len(bounds))
        first = middles.searchsorted(outcome.lower)
        containing = np.minimum(bounds.searchsorted(outcome.recorded), len(bounds) - 1)
        first, last = (
            np.where(first > last, containing, first),
            np.where(first > last, containing, last),
        )
        codes, interval_index = np.unique(first * (len(bounds) + 1) + last, return_inverse=True)
        return bounds, *np.divmod(codes, len(bounds) + 1), interval_index

    def _fit_turnbull(self, fractions: Array) -> Array:
        """Return Turnbull's curve at the bounds, for each row of interval weights."""
        bounds, first, last, _ = self._turnbull_grid
        cells = np.arange(len(bounds) + 1)
        coverage = ((cells >= first[:, None]) & (cells <= last[:, None])).astype(float)
        mass = fit_turnbull_mass(fractions, coverage, _EM_ITERATIONS)
        return (1 - mass.cumsum(axis=1)[:, :-1]).clip(0, 1)

    @cached_property
    def steps(self) -> tuple[Array, Array]:
        """The times of the curve's jumps, and its value after each."""
        if self.observed.outcome.kind == "interval":
            bounds, *_, interval_index = self._turnbull_grid
            fractions = np.bincount(interval_index, self.population_weights.shares).astype(float)
            return bounds, self._fit_turnbull(fractions[None])[0]
        responses, events, risk_counts = self._risk_table
        return responses, compute_product_limit(events / risk_counts)

    def risk(self, response: float, alpha: float) -> tuple[float, float, float]:
        """Return the probability of an event by `response`, with Wilson's confidence interval."""
        outcome, population_weights = self.observed.outcome, self.population_weights
        responses, curve = self.steps
        if outcome.kind == "interval":
            # The curve is not identified between two visits, so it is interpolated linearly.
            interval_index, times = self._turnbull_grid[-1], to_time(responses, outcome.logged)
            half_samples = population_weights.draw_half_samples(
                interval_index, _HALF_SAMPLE_COUNT
            ).reshape(2 * _HALF_SAMPLE_COUNT, -1)
            point = to_time(np.array(response), outcome.logged)
            origin = min(0.0, times[0])
            survival, *replicates = (
                np.interp(point, np.append(origin, times), np.append(1.0, values))
                for values in (curve, *self._fit_turnbull(half_samples))
            )
            variance = float(np.var(replicates))
        else:
            survival = np.append(1.0, curve)[responses.searchsorted(response + _TIE_TOLERANCE)]
            if survival > 0 and outcome.recorded.max() + _TIE_TOLERANCE < response:
                return np.nan, np.nan, np.nan
            variance = survival**2 * self._compute_log_variance(response + _TIE_TOLERANCE)
        risk, z = float(1 - survival), -ndtri(alpha / 2)
        if 1e-9 < risk < 1 - 1e-9 and variance > 0:
            effective_size = risk * survival / variance
        else:
            known = population_weights.weights * (
                outcome.event | (outcome.lower + _TIE_TOLERANCE >= response)
            )
            known = known * (self.observed.entry < response)
            effective_size = known.sum() ** 2 / (
                self._sum_unit_squares(known, np.ones(len(known))) + 1e-300
            )
        margin = z * np.sqrt(effective_size * risk * survival + z**2 / 4)
        lower, upper = (effective_size * risk + z**2 / 2 + np.array([-margin, margin])) / (
            effective_size + z**2
        )
        return risk, min(max(lower, 0.0), risk), max(min(upper, 1.0), risk)

    def _sum_unit_squares(self, weights: Array, contributions: Array) -> float:
        """Return the sum of squares of the independent units' weighted contributions."""
        population_weights = self.population_weights
        if population_weights.groups is None:
            return float(
                (weights if population_weights.has_frequency_weights else weights**2)
                @ contributions**2
            )
        _, first, units = np.unique(
            population_weights.groups, return_index=True, return_inverse=True
        )
        totals = np.bincount(units, weights * contributions)
        frequencies = np.ones(len(first))
        if population_weights.has_frequency_weights and np.array_equal(
            population_weights.groups,
            self.observed.subjects,  # type: ignore[arg-type]
        ):
            frequencies = population_weights.weights[first]
        return float(np.sum(totals**2 / frequencies))

    def _compute_log_variance(self, response: float) -> float:
        """Return the variance of the log of Kaplan-Meier's curve; Greenwood's, for iid rows."""
        (responses, events, risk_counts), outcome = self._risk_table, self.observed.outcome
        inverse = np.where(responses <= response, 1 / np.maximum(risk_counts - events, 1e-12), 0.0)
        cumulative = np.append(0.0, np.cumsum(inverse * events / risk_counts))
        last, first = (
            responses.searchsorted(ends, side="right")
            for ends in (outcome.recorded, self.observed.entry)
        )
        failed = outcome.event * np.append(0.0, inverse)[last]
        return self._sum_unit_squares(
            self.population_weights.weights, failed - cumulative[last] + cumulative[first]
        )


def expected_curve(model: Predictor, observed: Observed, responses: Array) -> Array:
    """Return the fit's marginal survival curve for these rows, at increasing `responses`.

    It is the mean of their curves. Rows with delayed entry or time-varying covariates are selected
    on survival, so their curve integrates the mean hazard of the risk set from the first time.
    """
    weights, outcome = observed.weights, observed.outcome
    if outcome.entry is None and observed.subjects is None:
        distribution, parts = (
            model.fixed(observed.covariates),
            _split_times(responses, len(weights)),
        )
        means = [np.exp(distribution.log_survival(part)) @ weights for part in parts]
        return np.concatenate(means) / weights.sum()
    totals = accumulate_hazard(model, observed, responses)
    return np.exp(-integrate_mean_hazard(totals, to_time(responses, outcome.logged)))


def accumulate_hazard(model: Predictor, observed: Observed, times: Array) -> Array:
    """Return the rows' total cumulative hazard and time at risk at `times`, up to constants."""
    weights, outcome = observed.weights, observed.outcome
    distribution, transform_time = observed.build_time_transform(model)
    hazards, exposures = [], []
    for part in _split_times(times, len(weights)):
        clipped = part.clip(observed.entry, outcome.recorded)
        hazards.append(distribution.cumulative_hazard(transform_time(clipped)) @ weights)
        exposures.append(to_time(clipped, outcome.logged) @ weights)
    return np.array([np.concatenate(hazards), np.concatenate(exposures)])


def integrate_mean_hazard(totals: Array, times: Array) -> Array:
    """Return the integral of the risk set's mean hazard, given `accumulate_hazard` at `times`."""
    hazard, exposure = np.diff(totals)
    rates = np.divide(hazard, exposure, out=np.zeros(len(hazard)), where=exposure > 0)
    return np.cumsum(np.append(0.0, rates * np.diff(times)))


def _split_times(times: Array, row_count: int) -> list[Array]:
    return np.array_split(
        times[:, None], np.clip(len(times) * row_count // BATCH_SIZE, 1, len(times))
    )
