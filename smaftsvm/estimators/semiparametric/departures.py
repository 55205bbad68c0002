"""Regularized departures from the accelerated failure time model, for predictions."""

from dataclasses import fields, replace

import numpy as np

from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.likelihood_solution import Departures
from smaftsvm.estimators.semiparametric.baseline import get_roughness_block
from smaftsvm.estimators.submodels import Submodel, build_main_effect_submodel
from smaftsvm.likelihood.contribution import HAZARD, LOCATION, SCALE, TRANSFORMATION
from smaftsvm.likelihood.coupled import CoupledLikelihood
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.likelihood.log_likelihood import LogLikelihood
from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.variances import Hyperprior, VarianceBlock
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_inverse_root, compute_row_norms, compute_weighted_cross

# Of the standard deviation of the sum of the main effects' departures in one predictor.
MAIN_EFFECT_HYPERPRIORS = {
    LOCATION: Hyperprior(median=0.05, between=1.0, within=0.7),
    SCALE: Hyperprior(median=0.2, between=0.7, within=0.7),
    HAZARD: Hyperprior(median=0.15, between=0.7, within=0.7),
}
# Of a departure that is proportional to the fitted predictor.
PREDICTOR_PRIOR_SD = {LOCATION: 0.2, SCALE: 0.1, HAZARD: 0.3}


def _compute_leave_one_out_change(model: AFTFit) -> Array:
    """Return about how much each row's location changes if the row is left out of the fit."""
    working, design, rows = model.working, model.design, model.data.rows
    if model.data.observations.episodes is not None:
        return np.zeros(len(rows.weights))  # An episode is not an independent unit.
    gram = compute_weighted_cross(design.matrix, rows.weights * working.curvature, design.matrix)
    variance = compute_row_norms(
        design.matrix, compute_inverse_root(gram + np.diag(design.penalty)).T
    )
    variance *= 1.0 if rows.has_frequency_weights else rows.weights
    return -variance * working.score / np.maximum(1 - variance * working.curvature, 0.5)


def _build_submodels(model: AFTFit, is_location_scale: bool) -> dict[str, Submodel]:
    dataset, coef = model.data.dataset, model.linear.to_original_units(model.coef)
    columns = build_main_effect_submodel(dataset)
    if is_location_scale:
        submodels = dict.fromkeys((LOCATION, SCALE), columns)
    else:
        location = model.design.matrix @ model.coef
        columns = columns.append_predictor(dataset, location, coef, model.distribution.scale)
        submodels = dict.fromkeys((LOCATION, SCALE, HAZARD), columns)
    if model.data.observations.episodes is not None:
        submodels[SCALE] = build_main_effect_submodel(dataset, time_invariant=True)
    return {name: submodel for name, submodel in submodels.items() if submodel.matrix.size}


def _build_prior(
    model: AFTFit, likelihood: LogLikelihood, submodels: dict[str, Submodel], optimism: Array
) -> tuple[Prior, list[VarianceBlock]]:
    """Return the departures' initial prior, and the blocks whose variances are to be selected."""
    prior, blocks = Prior.centred(np.zeros(likelihood.slices[TRANSFORMATION].start)), []
    design_effect = model.data.shape_design_effect
    for (name, submodel), bias in zip(submodels.items(), optimism, strict=True):
        first, count = likelihood.slices[name].start, len(submodel.side.names)
        unit = model.distribution.scale if name == LOCATION else 1.0
        if count:
            indices = slice(first, first + count)
            blocks.append(VarianceBlock(indices, unit, MAIN_EFFECT_HYPERPRIORS[name]))
            prior.precision[indices] = design_effect * blocks[-1].median_precision
        if submodel.side.predictor is not None:
            precision = design_effect / (unit * PREDICTOR_PRIOR_SD[name]) ** 2
            # Subtracting a constant from a score is the same as moving the mean of a normal prior.
            prior.mean[first + count] = -bias * submodel.mixing[-1, -1] / precision
            prior.precision[first + count] = precision
    return prior, blocks


def fit_departures(
    model: AFTFit, is_location_scale: bool, max_iterations: int
) -> Departures | None:
    """Fit departures in the location, the log scale and the log hazard, beside those of `model`.

    With `is_location_scale`, only the main effects enter, and only in the location and the scale.

    A departure in the scale or the hazard brings with it the change of location that keeps the rank
    equations at zero, so its prior concerns only the shape of the survival curves.

    A fitted location is closer to its own row than to a new one. So the offset is the leave-one-out
    location, and the scores of the fitted predictor's columns are corrected for that optimism.
    """
    if len(model.coef) == 1 or not (submodels := _build_submodels(model, is_location_scale)):
        return None
    fit, change, pivot = model.fit, _compute_leave_one_out_change(model), model.pivot
    baseline, count = fit.likelihood.slices[TRANSFORMATION], len(submodels)
    likelihood = replace(
        fit.likelihood.fix_location(model.design.matrix @ model.coef + pivot),
        transformation=fit.likelihood.transformation.translate(pivot / model.distribution.scale),
        designs=dict.fromkeys(submodels, np.array([np.ones(len(change)), -change]).T),
    )
    # Its columns give the rank equations' slope in each predictor, and each score's optimism.
    probe = likelihood.evaluate(np.append(np.zeros(2 * count), fit.params[baseline]))
    slopes, optimism = probe.information[0, : 2 * count : 2], probe.gradient[1 : 2 * count : 2]
    couplings = {
        name: -slope / max(slopes[0], model.working.curvature @ likelihood.weights)
        for name, slope in zip(submodels, slopes, strict=True)
        if name != LOCATION and submodels[name] is submodels[LOCATION]
    }
    optimism = optimism + optimism[0] * np.array([couplings.get(name, 0.0) for name in submodels])
    designs = {name: submodel.matrix for name, submodel in submodels.items()}
    likelihood = replace(likelihood.fix_location(change), designs=designs, rank_score_unit=None)
    likelihood = CoupledLikelihood(
        **{one.name: getattr(likelihood, one.name) for one in fields(likelihood)},
        couplings=couplings,
    )

    prior, blocks = _build_prior(model, likelihood, submodels, optimism)
    params = np.append(np.zeros(len(prior.mean)), fit.params[baseline])
    start = PenalizedFit.start(likelihood, params, prior.append(fit.prior.take(baseline)))
    blocks.append(get_roughness_block(likelihood))
    fitted = start.maximize_with_variances(blocks, model.data.shape_design_effect, max_iterations)
    return Departures(fitted, submodels, pivot)
