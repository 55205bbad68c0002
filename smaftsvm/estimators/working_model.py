"""A parametric fit in which the covariates shift the link's argument, so that it is concave.

It gives starting values to every estimator.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from smaftsvm.data.outcome import Outcome
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.distributions.links import Link, LogisticLink
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.errors import InputError
from smaftsvm.likelihood.contribution import (
    CURE,
    HAZARD,
    LOCATION,
    SCALE,
    SHIFT,
    TRANSFORMATION,
    Values,
)
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.likelihood.log_likelihood import LogLikelihood
from smaftsvm.likelihood.observations import Observations, build_observations
from smaftsvm.optimize.newton import Prior
from smaftsvm.support.arrays import Array

LOG_RHO_PRIOR_SD = 1.5
CURE_PRIOR_SD = 2.5  # Of the log odds of cure, per standard deviation of a column.
# These two only keep the fit finite where the data separate perfectly.
SHIFT_PRIOR_SD, LOG_SCALE_PRIOR_SD = 100.0, 5.0
TOLERANCE = 0.1
NORMAL_CRITICAL_VALUE = 1.96


@dataclass(frozen=True)
class WorkingModel:
    """The response is ``design @ coef + scale * z``, where z follows the link.

    Attributes
    ----------
    coef : ndarray
    scale : float
    log_multiplier : float
        The logarithm of 1 / ρ, which multiplies the link's hazard.
    cure_coef : ndarray
    edf : float
        Of `coef`.
    row_scores : ndarray
    log_scale_se : float
    """

    coef: Array
    scale: float
    log_multiplier: float
    cure_coef: Array
    edf: float
    row_scores: Array
    log_scale_se: float

    @property
    def logistic_median(self) -> float:
        """The median of z under the logistic link."""
        return float(np.log(np.expm1(np.log(2) * np.exp(-self.log_multiplier))))


def fit_working_model(
    observations: Observations,
    rows: WeightedResponse,
    design: Array,
    precision: Array,
    link: Link | None = None,
    *,
    offset: Values = 0.0,
    log_scale_offset: Values = 0.0,
    cure_design: Array | None = None,
    previous_scale: float | None = None,
) -> WorkingModel:
    """Fit the working model.

    Parameters
    ----------
    observations : Observations
    rows : WeightedResponse
    design, precision : ndarray
        The location's columns, starting with the intercept, and their prior precisions.
    link : Link, optional
        By default survival is (1 + ρ exp z) ** (-1 / ρ), with ρ estimated between 0 and 1.
    offset, log_scale_offset : ndarray or float
        Known parts of the location and of the log scale.
    cure_design : ndarray, optional
    previous_scale : float, optional
        Converts `precision` to units of the scale. By default the columns are taken to explain
        half of the response's variance.
    """
    errors = replace(rows, response=(rows.response - offset) * np.exp(-log_scale_offset))
    origin = float(np.average(errors.response, weights=rows.weights))
    sd = max(errors.scale, 1e-7 * rows.scale) or 1.0
    designs = {SHIFT: design}
    if cure_design is not None:
        designs[CURE] = cure_design
    if link is None:
        designs[HAZARD] = design[:, :1]
    offsets = {
        LOCATION: offset + origin * np.exp(log_scale_offset),
        SCALE: np.log(sd) + log_scale_offset,
    }
    likelihood = LogLikelihood(
        observations,
        rows.weights,
        link or LogisticLink(),
        Transformation.linear(),
        designs,
        offsets,
    )
    slices, size = likelihood.slices, likelihood.slices[TRANSFORMATION].stop
    cure, hazard = slices.get(CURE, slice(0)), slices.get(HAZARD, slice(0))
    params, prior = np.zeros(size), Prior.centred(np.zeros(size))
    prior.precision[slices[SHIFT]] = precision * (previous_scale or sd / np.sqrt(6)) ** 2
    prior.precision[slices[SHIFT]] += SHIFT_PRIOR_SD**-2
    prior.precision[cure], prior.precision[hazard] = CURE_PRIOR_SD**-2, LOG_RHO_PRIOR_SD**-2
    prior.precision[-1], prior.free[-2], prior.free[hazard] = LOG_SCALE_PRIOR_SD**-2, False, False
    event_fraction = observations.event_weight / rows.total
    if cure_design is None:
        params[0] = -logit(event_fraction / 2)
    params[-1] = np.log(2.0 if link is None or isinstance(link, LogisticLink) else 0.5)

    fit = PenalizedFit.start(likelihood, params, prior).maximize(TOLERANCE)
    # The bound ρ ≤ 1 is active unless the profile likelihood rises as ρ falls from it.
    if (fit.derivatives.gradient[hazard] > 0).any():
        free = prior.free.copy()
        free[hazard] = True
        fit = replace(fit, prior=replace(prior, free=free)).maximize(TOLERANCE)
    scale = sd * float(np.exp(-fit.params[-1]))
    coef = scale * fit.get_params(SHIFT)
    coef[0] += origin
    return WorkingModel(
        coef,
        scale,
        float(fit.get_params(HAZARD).sum().clip(0)),
        fit.get_params(CURE),
        float(fit.edf[slices[SHIFT]].sum()),
        fit.derivatives.row_scores,
        float(np.sqrt(np.abs(fit.inverse_information[-1, -1]))),
    )


def fit_logistic_model(rows: WeightedResponse, design: Array, precision: Array) -> WorkingModel:
    """Fit the working model with logistic errors to right-censored responses."""
    outcome = Outcome.right_censored(rows.response, rows.event, logged=False)
    observations = build_observations(outcome, rows.weights, None, 0.0)
    return fit_working_model(observations, rows, design, precision, LogisticLink())


def check_scale_identified(observations: Observations, model: WorkingModel) -> None:
    """Raise an error if current-status data leave Fieller's interval for the effects unbounded."""
    if observations.is_current_status and model.log_scale_se > 1 / NORMAL_CRITICAL_VALUE:
        raise InputError(
            "The scale of the errors is not identified: each subject is observed once, and the "
            "fraction failed does not rise clearly with the time of that visit. Time ratios then "
            "have no finite confidence interval. Use visits at a wider range of times, fix the "
            'scale with dist="exponential", or model failure by the visit with logistic regression.'
        )
