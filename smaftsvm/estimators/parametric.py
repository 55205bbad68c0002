"""Maximum likelihood for a named distribution."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.links import ExtremeValueLink, Link, LogisticLink, NormalLink
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.errors import InputError
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.model_data import ModelData
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.smooths import build_initial_design, build_terms, tune_smooths
from smaftsvm.estimators.working_model import (
    WorkingModel,
    check_scale_identified,
    fit_working_model,
)
from smaftsvm.likelihood.contribution import CURE, LOCATION, SCALE
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.likelihood.free_shape import FreeShapeLikelihood
from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.tuner import Search, TuningResult
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design

TOLERANCE = 1e-12
MIN_INTERVAL_WIDTH = 1e-3  # In standard deviations of the times.
INITIAL_SHAPE = 0.1  # Near the log-normal fit that it starts from.


class Family(NamedTuple):
    """A value of ``dist``. `link` only gives the starting values if the shape is free."""

    link: Link
    transform: str = "log"
    has_unit_scale: bool = False
    has_free_shape: bool = False


FAMILIES = {
    "weibull": Family(ExtremeValueLink()),
    "exponential": Family(ExtremeValueLink(), has_unit_scale=True),
    "lognormal": Family(NormalLink()),
    "loglogistic": Family(LogisticLink()),
    "gengamma": Family(NormalLink(), has_free_shape=True),
    "normal": Family(NormalLink(), "identity"),
    "logistic": Family(LogisticLink(), "identity"),
}


def get_family(dist: object, dataset: SurvivalData) -> Family:
    """Return the family named `dist`, if it suits the model's transform and dispersion."""
    transform = "log" if dataset.outcome.logged else "identity"
    choices = [name for name, family in FAMILIES.items() if family.transform == transform]
    if not isinstance(dist, str) or dist not in choices:
        others = [name for name in FAMILIES if name not in choices]
        raise InputError(
            f"With transform={transform!r}, dist must be one of {', '.join(map(repr, choices))}, "
            f"not {dist!r}. With transform={FAMILIES[others[0]].transform!r} it may be "
            f"{', '.join(map(repr, others))}."
        )
    if FAMILIES[dist].has_unit_scale and dataset.dispersion_names:
        raise InputError(
            f'dist={dist!r} fixes the scale at 1, so it cannot take dispersion. Use dist="weibull".'
        )
    return FAMILIES[dist]


def _replace_location(fit: PenalizedFit, design: Design, coef: Array) -> PenalizedFit:
    """Return the state with another design of the location, whose coefficients are `coef`."""
    old = fit.likelihood.slices[LOCATION]
    likelihood = replace(fit.likelihood, designs=fit.likelihood.designs | {LOCATION: design.matrix})
    prior = Prior.centred(design.penalty).append(fit.prior.take(slice(old.stop, None)))
    start = PenalizedFit.start(likelihood, np.append(coef, fit.params[old.stop :]), prior)
    return replace(start, iterations=fit.iterations)


def fit_parametric(
    dataset: SurvivalData, search: Search, options: FitOptions
) -> LikelihoodSolution:
    """Maximize the likelihood of the family `options.dist`, penalizing only the smooths."""
    family, data = get_family(options.dist, dataset), ModelData.build(dataset, MIN_INTERVAL_WIDTH)
    linear, terms = build_terms(data.dataset)
    design = build_initial_design(linear, terms, data.rows.scale / np.sqrt(max(len(terms), 1)))
    cure, scale = data.submodels.get(CURE), data.submodels.get(SCALE)
    start = fit_working_model(
        data.observations,
        data.rows,
        design.matrix,
        design.penalty,
        family.link,
        offset=data.offset,
        cure_design=cure.matrix if cure else None,
    )
    data = data.estimate_design_effects(design, start.row_scores)
    if family.has_unit_scale:
        start = _start_exponential(data, start)
    else:
        check_scale_identified(data.observations, start)
    likelihood = data.build_likelihood(
        family.link, Transformation.linear(), design.matrix, start.scale, 0.0
    )
    if family.has_free_shape:
        likelihood = FreeShapeLikelihood(**vars(likelihood))
    scale_coef = np.zeros(0 if scale is None else len(scale.mixing))
    tail = [0.0, 0.0, *[INITIAL_SHAPE] * family.has_free_shape]
    params = np.concatenate([start.coef, scale_coef, start.cure_coef, tail])
    prior = Prior.centred(np.pad(design.penalty, (0, len(params) - len(start.coef))))
    prior.free[-len(tail) :][:2] = False, not family.has_unit_scale

    solve = partial(PenalizedFit.maximize, tolerance=TOLERANCE, max_iterations=options.maxiter)
    initial = PenalizedFit.start(likelihood, params, prior)
    model = AFTFit(
        data, linear, terms, design, initial.maximize() if terms else solve(initial), solve
    )

    def refit(model: AFTFit, tuned: TuningResult) -> AFTFit:
        fit = solve(_replace_location(model.fit, tuned.design, tuned.coef))
        return replace(model, design=tuned.design, fit=fit)

    penalties = options.penalties([term.smooth.name for term in terms])
    model, tuned = tune_smooths(
        model, refit, terms, penalties, replace(search, dataset=data.dataset)
    )
    return LikelihoodSolution(
        refit(model, tuned) if terms else model, None, tuned.candidate_scores, options
    )


def _start_exponential(data: ModelData, weibull: WorkingModel) -> WorkingModel:
    """Return the exponential model without covariates, whose likelihood cannot overflow."""
    rows, coef = data.rows, np.zeros(len(weibull.coef))
    coef[0] = logsumexp(
        rows.response - data.offset, b=rows.weights / data.observations.event_weight
    )
    return replace(weibull, coef=coef, scale=1.0)
