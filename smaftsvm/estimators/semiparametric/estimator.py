"""The three stages of the default estimator: working model, rank equations and departures."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.aft_fit import AFTFit, build_working_rows
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.model_data import ModelData
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.baseline import (
    build_baseline_prior,
    build_linear_likelihood,
    fit_baseline,
    start_baseline,
)
from smaftsvm.estimators.semiparametric.departures import fit_departures
from smaftsvm.estimators.semiparametric.rank_equations import solve_rank_equations
from smaftsvm.estimators.semiparametric.ridge import select_ridge_penalties
from smaftsvm.estimators.smooths import build_initial_design, build_terms, tune_smooths
from smaftsvm.estimators.working_model import check_scale_identified, fit_working_model
from smaftsvm.likelihood.contribution import CURE, LOCATION, SCALE, TRANSFORMATION
from smaftsvm.likelihood.fitting import MAX_ITERATIONS, PenalizedFit
from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.tuner import Search, TuningResult
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design, Linear
from smaftsvm.terms.kernel_term import Term
from smaftsvm.terms.ridge import RidgeLinear

# Of each standardized coefficient about the working model's, in units of its scale. Bounded
# scores need not have a root without it, and it is negligible where they do.
COEFFICIENT_PRIOR_SD = 10.0
RIDGE_ROUNDS = 2


@dataclass(frozen=True)
class BaselineFit:
    """The baseline fitted to the location ``design.matrix @ coef``, with that location's `edf`."""

    data: ModelData
    design: Design
    coef: Array
    edf: Array
    fit: PenalizedFit

    @property
    def scale(self) -> float:
        """That of the working model."""
        return float(np.exp(self.fit.likelihood.offsets[SCALE]))

    @cached_property
    def rank_score_unit(self) -> float:
        """The factor at which the rank scores' variance equals their slope, as a likelihood's."""
        working, weights = (
            build_working_rows(self.data.rows, self.fit.derivatives),
            self.data.rows.weights,
        )
        return float(weights @ working.curvature / (weights @ working.score**2 + 1e-6))

    @cached_property
    def working(self) -> WorkingRegression:
        """The working linear model of the rank equations."""
        working, unit = (
            build_working_rows(self.data.rows, self.fit.derivatives),
            self.rank_score_unit,
        )
        return replace(working, score=unit * working.score, curvature=unit * working.curvature)

    def solve_location(
        self, linear: Linear, terms: list[Term], design: Design, coef: Array, max_iterations: int
    ) -> AFTFit:
        """Solve the rank equations of `design`, starting from `coef`."""
        data, baseline = self.data, self.fit
        if not np.array_equal(coef, self.coef):
            offsets = baseline.likelihood.offsets | {LOCATION: data.offset + design.matrix @ coef}
            start = PenalizedFit.start(
                replace(baseline.likelihood, offsets=offsets), baseline.params, baseline.prior
            )
            baseline = fit_baseline(data, start, max_iterations)
        likelihood = replace(
            baseline.likelihood,
            designs=baseline.likelihood.designs | {LOCATION: design.matrix},
            offsets=baseline.likelihood.offsets | {LOCATION: data.offset},
            rank_score_unit=self.rank_score_unit,
        )
        is_penalized = design.penalty > 0
        precision = np.where(
            is_penalized, design.penalty, (COEFFICIENT_PRIOR_SD * self.scale) ** -2
        )
        # The transformation has the intercept.
        prior = Prior(precision, np.where(is_penalized, 0.0, coef), np.arange(len(coef)) > 0)
        prior = prior.append(baseline.prior.take(slice(1, None)))
        solve = partial(solve_rank_equations, max_iterations=max_iterations)
        fit = solve(PenalizedFit.start(likelihood, np.append(coef, baseline.params[1:]), prior))
        return AFTFit(data, linear, terms, design, fit, solve)


def _fit_first_stage(
    data: ModelData, design: Design, max_iterations: int, previous_scale: float | None = None
) -> BaselineFit:
    cure = data.submodels.get(CURE)
    model = fit_working_model(
        data.observations,
        data.rows,
        design.matrix,
        design.penalty,
        offset=data.offset,
        cure_design=cure.matrix if cure else None,
        previous_scale=previous_scale,
    )
    if design.matrix.shape[1] > 1:
        check_scale_identified(data.observations, model)
    if previous_scale is None:
        data = data.estimate_design_effects(design, model.row_scores)
    likelihood, size = build_linear_likelihood(data, design.matrix, model), len(model.coef)
    params = np.zeros(likelihood.slices[TRANSFORMATION].stop)
    params[:size], params[likelihood.slices.get(CURE, slice(0))] = model.coef, model.cure_coef
    # The scale acts about the location, which must therefore be the median.
    params[-2] = model.logistic_median
    params[0] += model.scale * model.logistic_median
    if SCALE in data.submodels:
        prior = build_baseline_prior(data, likelihood)
        prior.precision[:size], prior.free[:size], prior.free[-2] = design.penalty, True, False
        params = PenalizedFit.start(likelihood, params, prior).maximize().params
        model = replace(model, scale=model.scale * np.exp(-params[-1]))
        likelihood = build_linear_likelihood(data, design.matrix, model)
    fit = fit_baseline(data, start_baseline(data, likelihood, params), max_iterations)
    return BaselineFit(data, design, params[:size], np.array([model.edf]), fit)


def fit_rank_model(other: AFTFit, dispersion: float) -> AFTFit:
    """Solve the rank equations on the columns of another estimator, with the same priors.

    `dispersion` is what converts that estimator's loss to a log likelihood.
    """
    design = other.design.penalized(other.design.penalty * other.data.design_effect / dispersion)
    first = _fit_first_stage(other.data, design, MAX_ITERATIONS, other.distribution.scale)
    return first.solve_location(other.linear, other.terms, design, first.coef, MAX_ITERATIONS)


def fit_semiparametric(
    dataset: SurvivalData,
    search: Search,
    options: FitOptions,
    is_location_scale: bool = False,
) -> LikelihoodSolution:
    """Fit the model, with the departures of `fit_departures` unless a submodel is stated."""
    data, maxiter = ModelData.build(dataset), options.maxiter
    linear, terms = build_terms(data.dataset, options.shrink)
    penalties = options.penalties([term.smooth.name for term in terms])
    is_tuned = [options.criterion == "reml" and not C for C in penalties]

    def fit_first_stage(design: Design, previous_scale: float | None = None) -> BaselineFit:
        first = _fit_first_stage(data, design, maxiter, previous_scale)
        if isinstance(linear, RidgeLinear):
            design = select_ridge_penalties(
                linear, design, first.coef, first.working, first.scale, is_tuned
            )
        return replace(first, design=design) if options.shrink else first

    def refit(previous: BaselineFit, tuned: TuningResult) -> BaselineFit:
        return fit_first_stage(tuned.design, previous.scale)

    first = fit_first_stage(
        build_initial_design(linear, terms, data.rows.scale / np.sqrt(max(len(terms), 1)))
    )
    data = first.data
    first, tuned = tune_smooths(
        first, refit, terms, penalties, replace(search, dataset=data.dataset)
    )
    model = first.solve_location(linear, terms, tuned.design, tuned.coef, maxiter)
    for _ in range(RIDGE_ROUNDS * options.shrink):
        assert isinstance(linear, RidgeLinear)
        design = select_ridge_penalties(
            linear, model.design, model.coef, model.working, first.scale, is_tuned
        )
        model = first.solve_location(linear, terms, design, model.coef, maxiter)
    if SCALE in data.submodels:
        model = model.centre_errors()
    if dataset.dispersion is None and dataset.cure is None:
        return LikelihoodSolution(
            model,
            fit_departures(model, is_location_scale, maxiter),
            tuned.candidate_scores,
            options,
        )
    return LikelihoodSolution(model, None, tuned.candidate_scores, options, float(model.edf.sum()))
