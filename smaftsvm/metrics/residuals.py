"""Each row's residuals and log likelihood contribution."""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.metrics.observed import Observed
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.support.arrays import Array


class Residuals(NamedTuple):
    """See `AFTResults.residuals`."""

    residual: Array
    standardized: Array
    martingale: Array


def residuals(model: Predictor, observed: Observed) -> Residuals:
    """Return each row's residuals."""
    survival, outcome = observed.transform_outcome(model, observed.outcome)
    response = outcome.recorded
    if (is_interval := outcome.event & (outcome.lower < outcome.upper)).any():
        low, high = survival.log_survival(outcome.lower), survival.log_survival(outcome.upper)
        middle = survival.quantile(outcome.lower, -np.expm1(np.minimum(high - low, 0)) / 2)
        response = np.where(is_interval, middle.clip(outcome.lower, outcome.upper), response)
    standardized = survival.residual(response) - survival.compute_error_median()

    if outcome.resolution and not model.stepped:
        survival, outcome = observed.transform_outcome(model, observed.outcome.to_intervals())
    low, high = (
        survival.cumulative_hazard(outcome.lower),
        survival.cumulative_hazard(outcome.recorded),
    )
    entry_hazard = 0.0 if outcome.entry is None else survival.cumulative_hazard(outcome.entry)
    # The mean of 1 minus the cumulative hazard, given that the failure lay between the bounds.
    martingale = outcome.event / exprel(high - low) - (low - entry_hazard)
    return Residuals(standardized * survival.scale, standardized, martingale)


def compute_common_errors(model: Predictor, observed: Observed) -> tuple[Array, Array | None]:
    """Return each row's exit and entry time on the median-centred scale of the errors.

    Without a cure fraction or a hazard multiplier, the exit values are the standardized residuals.
    """
    survival, outcome = observed.transform_outcome(model, observed.outcome)
    distribution = model.fit.distribution

    def compute_error(responses: Array) -> Array:
        values = survival.residual(responses)
        if isinstance(distribution, TabulatedDistribution):
            values = distribution.residual_at(survival.log_odds(None, responses))
        return np.where(responses == -np.inf, -np.inf, values - distribution.quantile(0.5))

    return compute_error(outcome.recorded), None if outcome.entry is None else compute_error(
        outcome.entry
    )


def compute_log_likelihoods(model: Predictor, observed: Observed) -> Array:
    """Return each row's log likelihood; rows must be subjects observed from the origin."""
    outcome = observed.outcome.to_intervals()
    survival, exact = model.fixed(observed.covariates), outcome.lower == outcome.upper
    low, high = survival.log_survival(outcome.lower), survival.log_survival(outcome.recorded)
    event_term = np.where(outcome.event, np.log(np.maximum(-np.expm1(high - low), 1e-300)), 0.0)
    if exact.any():
        event_term[exact] = survival.take(np.flatnonzero(exact)).log_hazard(outcome.upper[exact])
    return low + event_term
