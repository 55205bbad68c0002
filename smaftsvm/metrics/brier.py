"""The Brier score, with inverse probability weights for censoring and delayed entry."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.data.outcome import to_response, to_time
from smaftsvm.errors import InputError
from smaftsvm.metrics.observed import Observed, build_risk_sets
from smaftsvm.prediction.estimands import Survival
from smaftsvm.prediction.pointwise import estimates
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.support.arrays import Array

# Under delayed entry, scoring begins once the risk set has this fraction of its maximum size.
# Before that, a single event could receive most or all of the weight.
_MIN_FRACTION_AT_RISK = 0.05
# An event within this distance of an evaluation time counts as occurring by then.
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class BrierScorer:
    """Weights under which the rows represent the population that was alive at `onset`.

    Attributes
    ----------
    observed : Observed
    onset : float
        On the model's scale; minus infinity is the origin.
    mass : ndarray
        The fraction of that population that each row's event represents.
    """

    observed: Observed
    onset: float
    mass: Array

    @classmethod
    def of(cls, observed: Observed) -> "BrierScorer":
        """Return the scorer of `observed`."""
        outcome, weights = observed.outcome, observed.weights
        if outcome.kind == "interval":
            raise InputError(
                "The Brier score requires each subject's status at each time, which is unknown "
                "under interval or left censoring. "
                "Use concordance, or compare_models, which scores such fits by "
                "their held-out likelihood."
            )
        time, onset = outcome.recorded, -np.inf
        curve = build_risk_sets(time, outcome.event, weights, outcome.entry)
        if outcome.entry is not None:
            distinct = np.append(True, curve.values[1:] > curve.values[:-1])
            values, at_risk = curve.values[distinct], curve.at_risk[distinct]
            if first_stable := np.argmax(at_risk >= _MIN_FRACTION_AT_RISK * at_risk.max()):
                onset = values[first_stable - 1]
                curve = build_risk_sets(
                    time, outcome.event & (time > onset), weights, outcome.entry
                )
        return cls(observed, onset, curve.unsort(curve.mass)[: len(time)])

    def times(self, times: Array | None) -> Array:
        """Return the times to score at, which are by default the deciles of the event times."""
        outcome, logged = self.observed.outcome, self.observed.outcome.logged
        time, last = outcome.recorded, outcome.recorded.max()
        if times is None:
            is_scored_event = outcome.event & (time > self.onset) & (time < last)
            if not is_scored_event.any():
                raise InputError("The Brier score needs an event before the end of follow-up.")
            order = np.argsort(time[is_scored_event])
            cumulative = np.cumsum(self.observed.weights[is_scored_event][order])
            deciles = order[np.searchsorted(cumulative, cumulative[-1] * np.arange(1, 10) / 10)]
            return to_time(np.unique(time[is_scored_event][deciles]), logged)
        if to_response(times, logged).max() >= last:
            raise InputError(
                "times must come before the end of follow-up, "
                f"{to_time(np.array(last), logged):g}, "
                f"after which no outcome is known; got {times.max():g}."
            )
        if to_response(times, logged).min() < self.onset:
            raise InputError(
                f"times must not come before {to_time(np.array(self.onset), logged):g}, when "
                f"too few subjects had entered; got {times.min():g}."
            )
        return times

    def forecast(self, model: Predictor, rows: Observed, times: Array) -> Array:
        """Return the predicted survival, from each subject's covariates at entry.

        Later values would leak the outcome, since only survivors have them.
        """
        survival = Survival(model.logged, times[:, None])
        if self.onset > -np.inf:
            given = to_time(np.full(len(rows.weights), self.onset), model.logged)
            survival = Survival(model.logged, np.maximum(times - given[0], 0)[:, None], given)
        return estimates(survival, model, Profiles(rows.get_entry_covariates()))

    def squared_errors(self, times: Array, survival: Array) -> Array:
        """Return each row's contribution to the score at each time."""
        observed = self.observed
        responses = to_response(times, observed.outcome.logged) + _TIE_TOLERANCE
        alive = observed.outcome.recorded[:, None] > responses
        at_risk = observed.weights[:, None] * (alive & (observed.entry[:, None] <= responses))
        # The weight that remains after earlier events is divided among the rows at risk.
        survivor_weights = (
            at_risk / np.maximum(at_risk.sum(axis=0), 1e-300) * (1 - self.mass @ ~alive)
        )
        return np.where(alive, survivor_weights, self.mass[:, None]) * (alive - survival) ** 2

    def score(self, model: Predictor, times: Array) -> Array:
        """Return the score at each time."""
        survival = self.forecast(model, self.observed, times)
        batches = np.array_split(np.arange(len(times)), -(-len(times) // 10))
        return np.hstack(
            [
                self.squared_errors(times[indices], survival[:, indices]).sum(0)
                for indices in batches
            ]
        )
