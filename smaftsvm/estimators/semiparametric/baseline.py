"""Fit the spline transformation, and any stated scale and cure, to a given location."""

from dataclasses import replace

import numpy as np

from smaftsvm.distributions.links import LogisticLink
from smaftsvm.distributions.transformation import Transformation, build_spline
from smaftsvm.estimators.model_data import ModelData
from smaftsvm.estimators.working_model import CURE_PRIOR_SD, WorkingModel
from smaftsvm.likelihood.contribution import CURE, LOCATION, SCALE, TRANSFORMATION
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.likelihood.log_likelihood import LogLikelihood
from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.variances import Hyperprior, VarianceBlock
from smaftsvm.support.arrays import Array

# Of the random walk in the log slope of h, from the first knot to the last.
ROUGHNESS_HYPERPRIOR = Hyperprior(median=0.7, between=1.0, within=0.7)
DISPERSION_PRIOR_SD = 1.0  # Of the log scale, per standard deviation of a stated column.
# Of the intercept and the mean log slope of h about the working model. Under delayed entry, a
# hazard that is constant in log time leaves the intercept undetermined.
LINEAR_PART_PRIOR_SD = 5.0
_QUANTILE_LEVELS = np.concatenate([[2e-9], (np.arange(64) + 0.5) / 64, [1.0]])


def get_roughness_block(likelihood: LogLikelihood) -> VarianceBlock:
    """Return the increments of the spline's log slope."""
    spline = likelihood.slices[TRANSFORMATION]
    return VarianceBlock(slice(spline.start + 2, spline.stop), 1.0, ROUGHNESS_HYPERPRIOR)


def build_baseline_prior(data: ModelData, likelihood: LogLikelihood) -> Prior:
    """Return the priors of the transformation, the scale and the cure; the location is fixed."""
    slices, roughness = likelihood.slices, get_roughness_block(likelihood)
    precision = np.zeros(slices[TRANSFORMATION].stop)
    precision[slices.get(SCALE, slice(0))] = DISPERSION_PRIOR_SD**-2
    precision[slices.get(CURE, slice(0))] = CURE_PRIOR_SD**-2
    precision[slices[TRANSFORMATION]][:2] = LINEAR_PART_PRIOR_SD**-2
    prior = Prior.centred(data.design_effect * precision)
    prior.precision[roughness.indices] = data.shape_design_effect * roughness.median_precision
    prior.free[slices.get(LOCATION, slice(0))] = False
    return prior


def build_linear_likelihood(data: ModelData, design: Array, model: WorkingModel) -> LogLikelihood:
    """Return the working model's likelihood in terms of a location and a scale."""
    return data.build_likelihood(
        LogisticLink(), Transformation.linear(), design, model.scale, model.log_multiplier
    )


def start_baseline(data: ModelData, likelihood: LogLikelihood, params: Array) -> PenalizedFit:
    """Replace the linear transformation by a spline with knots at the residuals.

    The result's location has the intercept as its only column, with the rest in the offset.
    """
    rows, design = data.rows, likelihood.designs[LOCATION]
    residuals = likelihood.compute_residuals(params, rows.response)
    quantiles = rows.event_quantiles(residuals, _QUANTILE_LEVELS)
    # Under a cure model the plateau belongs to the cure fraction, so the knots stop at the events.
    max_residual = quantiles[-1] if CURE in likelihood.designs else residuals.max()
    spline = build_spline(quantiles, max_residual, rows.n_events / data.shape_cluster_effect)
    offset = likelihood.offsets[LOCATION] + design @ params[: design.shape[1]]
    likelihood = replace(
        likelihood,
        transformation=spline,
        designs=likelihood.designs | {LOCATION: design[:, :1]},
        offsets=likelihood.offsets | {LOCATION: offset},
        rank_score_unit=1.0,
    )
    params = np.concatenate(
        [[0.0], params[design.shape[1] : -2], spline.get_identity_params(params[-2])]
    )
    prior, intercept = build_baseline_prior(data, likelihood), -spline.size
    prior.mean[intercept] = params[intercept]
    return PenalizedFit.start(likelihood, params, prior)


def fit_baseline(data: ModelData, start: PenalizedFit, max_iterations: int) -> PenalizedFit:
    """Maximize over the free parameters, selecting the spline's smoothing parameter."""
    blocks = [get_roughness_block(start.likelihood)]
    return start.maximize_with_variances(blocks, data.shape_design_effect, max_iterations)
