"""Fit a regularized linear model, choosing the amount of regularization by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import ESTIMATE_GRID_SIZE
from smaftsvm.errors import InputError
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.records import Fit
from smaftsvm.estimators.regularized import gehan, leave_two_out
from smaftsvm.estimators.regularized.imputation import (
    Regression,
    RuleFit,
    compute_residual_variance,
)
from smaftsvm.estimators.regularized.refits import MIN_UNITS, Refits
from smaftsvm.estimators.regularized.rules import Components, Rule
from smaftsvm.estimators.regularized.space import Space, rotate
from smaftsvm.estimators.semiparametric.residual_distribution import fit_error_distribution
from smaftsvm.support.arrays import Array
from smaftsvm.support.parallel import limit_blas_threads
from smaftsvm.terms.design import Linear

CRITERIA = {"gehan": gehan.cross_validate, "leave-two-out": leave_two_out.cross_validate}
MAX_IN_SAMPLE_EDF = 0.02  # Per event. Up to this edf, residuals approximate prediction errors.
CAVEAT = (
    "Coefficients are shrunk towards zero and towards correlated covariates. Intervals show how "
    "the regularized estimates vary between samples, with {} held fixed; they need not cover the "
    "true effects, and the p-values do not test them."
)


@dataclass(frozen=True)
class RegularizedFit:
    """A finished fit, with what a refit needs.

    Attributes
    ----------
    fit : Fit
    regression : Regression
    linear : Linear
    solved : RuleFit
    intercept : float
        The residuals' mean, at the mean of the covariates.
    distribution : LikelihoodSolution
        The distribution of the prediction errors, about that intercept.
    noise : float
        The standard deviation of the prediction errors.
    """

    fit: Fit
    regression: Regression
    linear: Linear
    solved: RuleFit
    intercept: float
    distribution: LikelihoodSolution
    noise: float


def _refine_solution(
    dataset: SurvivalData, regression: Regression, solved: RuleFit, seed: int, n_jobs: int | None
) -> tuple[RuleFit, Rows, float]:
    """Estimate the prediction errors, and solve to a tighter tolerance if they are small.

    Returns the fit, its errors and their standard deviation. A flexible fit biases its residuals
    towards the events, even their median, so it uses the errors of held-out rows.
    """
    rows, errors = regression.rows, None
    variance = compute_residual_variance(rows, rows.response - solved.fitted)
    if solved.edf > MAX_IN_SAMPLE_EDF * rows.n_events:
        expanded = gehan.ExpandedRows.of(dataset)
        if expanded.n_units >= MIN_UNITS:
            refits = Refits(regression, expanded.assign_held_out(1, seed), n_jobs)
            errors = refits.errors(solved.rule, 0.1 * rows.scale)
            variance = compute_residual_variance(errors, errors.response)
    error_sd = np.sqrt(variance) + 1e-6 * rows.scale
    if error_sd < rows.scale / 2:
        solved = regression.fit(solved.rule, solved.slopes, error_sd)
    # Leave 1e-9 of the fit in the residuals, so that a perfect fit has a positive scale.
    residuals = replace(rows, response=rows.response - (1 - 1e-9) * solved.fitted)
    return solved, errors or residuals, error_sd


def _build_settings(rule: Rule, chosen_by: str | None) -> dict[str, str | float]:
    fixed_setting = "the number of components" if isinstance(rule, Components) else "the penalty"
    settings: dict[str, str | float] = {"censoring": "buckley-james", "loss": "squared"}
    if chosen_by:
        settings["criterion"] = chosen_by
    return settings | {rule.name: rule.value, "caveat": CAVEAT.format(fixed_setting)}


def _build_tuning_table(tried: list[RuleFit], scores: Array, chosen: int) -> dict[str, np.ndarray]:
    return {
        tried[0].rule.name: np.array([candidate.rule.value for candidate in tried]),
        "score": scores[:, 0],
        "se": scores[:, 1],
        "edf": np.array([candidate.edf for candidate in tried]),
        "gacv": np.array([candidate.gacv for candidate in tried]),
        "chosen": np.arange(len(tried)) == chosen,
    }


def _build_component_arrays(space: Space, linear: Linear, solved: RuleFit) -> dict[str, Array]:
    if not isinstance(solved.rule, Components):
        return {}
    scores, loadings, weights = solved.rule.decompose(space, solved.fitted + solved.error)
    loadings, weights = np.split(space.to_columns(linear, np.vstack([loadings, weights])), 2)
    return {"scores": scores.T, "loadings": loadings.T, "x_weights": weights.T}


@limit_blas_threads()
def fit_regularized(
    dataset: SurvivalData, rule: Rule | type[Rule], criterion: str, seed: int, n_jobs: int | None
) -> RegularizedFit:
    """Fit under `rule`; if it is a class, under its best candidate by `criterion`."""
    name = "PLSAFT" if rule.name == Components.name else "BuckleyJames"
    rows, (linear, space) = Rows.of(dataset, name), rotate(dataset)
    if isinstance(rule, Components) and rule.value > len(space.squares):
        raise InputError(
            f"n_components={rule.value} is more than the {len(space.squares)} independent "
            "directions that these covariates have. Ask for fewer, or leave it out."
        )
    regression, (candidates, min_candidates) = Regression(rows, space), rule.candidates(space)
    if isinstance(rule, type):
        scores, chosen_by = CRITERIA[criterion](
            dataset, regression, candidates, min_candidates, seed, n_jobs
        )
        tried, chosen = regression.fit_path(candidates[: len(scores)]), int(scores[:, 0].argmin())
    else:
        scores, chosen_by = np.full((1, 2), np.nan), None
        tried, chosen = (
            regression.fit_path([*filter(rule.is_less_regularized_than, candidates), rule])[-1:],
            0,
        )
    solved, errors, error_sd = _refine_solution(dataset, regression, tried[chosen], seed, n_jobs)
    tried[chosen] = solved
    curve = rows.curve(rows.response - solved.fitted)
    intercept = float(curve.mean(curve.values))
    distribution = fit_error_distribution(replace(errors, response=errors.response - intercept))
    about_mean = distribution.report(
        np.zeros((1, distribution.size)), ESTIMATE_GRID_SIZE, origins=np.zeros(2)
    )
    fit = Fit(
        coef=space.to_original_units(linear, np.append(intercept, solved.slopes)[None])[0],
        ancillary={},
        smooths=(),
        distribution=distribution.get_estimate_fields(about_mean)["distribution"],
        converged=solved.converged,
        iterations=solved.iterations,
        edf=solved.edf,
        gacv=solved.gacv,
        tuning=_build_tuning_table(tried, scores, chosen),
        settings=_build_settings(solved.rule, chosen_by),
        extras=_build_component_arrays(space, linear, solved),
    )
    return RegularizedFit(fit, regression, linear, solved, intercept, distribution, error_sd)
