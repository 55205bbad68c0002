"""The error distribution, for estimators that find their coefficients by other means."""

from dataclasses import replace

import numpy as np

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.outcome import Outcome
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.model_data import ModelData
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.baseline import (
    build_linear_likelihood,
    fit_baseline,
    start_baseline,
)
from smaftsvm.estimators.working_model import fit_working_model
from smaftsvm.likelihood.contribution import LOCATION, SCALE
from smaftsvm.likelihood.fitting import MAX_ITERATIONS, PenalizedFit
from smaftsvm.optimize.newton import Prior
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design, Linear, standardize_columns
from smaftsvm.terms.kernel_term import Term


def fit_residual_distribution(
    dataset: SurvivalData,
    linear: Linear,
    design: Design,
    terms: list[Term],
    params: Array,
    edf: float,
) -> LikelihoodSolution:
    """Fit the transformation alone, given a study's other parameters.

    `params` holds the design's coefficients, then those of the standardized dispersion columns.
    The solution's `fit` has the same slopes, and its intercept is moved to the errors' median.
    """
    data, size = ModelData.build(dataset), design.matrix.shape[1]
    log_scale = data.submodels[SCALE].matrix @ params[size:] if len(params) > size else 0.0
    model = fit_working_model(
        data.observations,
        data.rows,
        design.matrix[:, :1],
        np.zeros(1),
        offset=data.offset + design.matrix @ params[:size],
        log_scale_offset=log_scale,
    )
    origin = float(model.coef[0]) + model.scale * model.logistic_median
    likelihood = build_linear_likelihood(data, design.matrix, model)
    offsets = likelihood.offsets | {LOCATION: data.offset + origin * np.exp(log_scale)}
    likelihood = replace(likelihood, offsets=offsets)
    start = start_baseline(data, likelihood, np.append(params, [model.logistic_median, 0.0]))
    fixed_count = 1 + len(params) - size
    start.prior.free[:fixed_count] = False
    baseline = fit_baseline(data, start, MAX_ITERATIONS)

    prior = Prior(0 * params, 0 * params, np.zeros(len(params), bool))
    fit = PenalizedFit.start(
        replace(likelihood, transformation=baseline.likelihood.transformation),
        np.append(params, baseline.params[fixed_count:]),
        prior.append(baseline.prior.take(slice(fixed_count, None))),
    )
    fit = replace(fit, converged=baseline.converged)
    model_fit = AFTFit(data, linear, terms, design, fit, PenalizedFit.maximize, origin)
    return LikelihoodSolution(model_fit, None, [], FitOptions(), edf)


def fit_error_distribution(errors: WeightedResponse) -> LikelihoodSolution:
    """Fit the distribution of right-censored errors, such as those of held-out predictions.

    The solution's `fit.coef[0]` is their median, on which `fit.distribution` is centred.
    """
    empty = np.empty((len(errors.weights), 0))
    outcome = Outcome.right_censored(errors.response, errors.event, logged=False)
    covariates = Covariates(empty, (), empty, empty)
    dataset = SurvivalData(
        outcome, covariates, (), {}, errors.weights, errors.has_frequency_weights, errors.groups
    )
    linear = standardize_columns(empty, errors.weights)
    return fit_residual_distribution(
        dataset, linear, Design.of(linear.columns, []), [], np.zeros(1), 1.0
    )
