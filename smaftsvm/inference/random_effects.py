"""Estimation with random effects and ridge terms, and their contribution to the uncertainty.

The fixed terms are fitted conditionally on the random terms. By the law of total variance, each
draw also samples the random terms from their posterior, and adjusts the fixed terms to them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtrc

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.interface import Estimator
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.product_limit import ProductLimitSolution
from smaftsvm.estimators.random_terms import RandomTermSplit, split_random_terms, with_pool
from smaftsvm.inference.estimate import estimate
from smaftsvm.inference.options import InferenceOptions
from smaftsvm.inference.records import (
    LINEAR,
    NO_EFFECT,
    DegreesOfFreedom,
    Draws,
    Estimate,
    LazyTests,
    TermTest,
)
from smaftsvm.smoothing.mixed import sum_by_level
from smaftsvm.smoothing.tuner import Search
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix
from smaftsvm.support.parallel import limit_blas_threads

RIDGE_CAVEAT = (
    "Coefficients in a ridge() are shrunk towards zero. Their intervals cover on average over the "
    "ridge, but not for its largest effects."
)
SHRINK_CAVEAT = (
    "This fit is for prediction: shrink=True biases every effect towards zero. To report effects, "
    "fit again without shrink."
)


def _compute_sensitivity(split: RandomTermSplit, solution: LikelihoodSolution) -> Array:
    """Return minus the derivative of the fixed coefficients in each random coefficient."""
    random_fit, design = split.latent, solution.model.design
    weights, matrix = (
        random_fit.rows.weights * random_fit.curvature / random_fit.scale**2,
        design.matrix,
    )
    on_levels = sum_by_level(random_fit.levels, weights, matrix).T
    cross = np.hstack([compute_weighted_cross(matrix, weights, random_fit.dense), on_levels])
    cross[:, : random_fit.first] = 0.0
    sensitivity = (
        invert_matrix(compute_weighted_cross(matrix, weights, matrix) + np.diag(design.penalty))
        @ cross
    )
    return random_fit.scale * solution.model.linear.to_original_units(sensitivity.T)


def _add_random_effect_draws(
    split: RandomTermSplit, solution: LikelihoodSolution, draws: Draws, seed: int
) -> Draws:
    random_fit, rng, count = split.latent, np.random.default_rng([seed, 1]), len(draws.coef)
    posterior, sensitivity, coef = (
        random_fit.posterior,
        _compute_sensitivity(split, solution),
        solution.fit.coef,
    )
    root = solve_triangular(posterior.factor[0], np.eye(posterior.size), lower=True)
    dense = rng.standard_normal((count, posterior.size)) @ root
    levels = rng.standard_normal((count, len(posterior.own))) * np.sqrt(posterior.own)
    changes = np.hstack([dense, levels - dense @ posterior.lean.T])
    # The variance component is estimated, so inflate to the variance of Student's t.
    df = max(posterior.edf[random_fit.first :].sum(), 4.0)
    changes = (changes - changes.mean(axis=0)) * np.sqrt(df / (df - 2))

    # The fixed terms were fitted to leave-one-out residuals, which exceed the conditional ones.
    residual_scale = np.sqrt(1 - random_fit.mean_leverage)
    conditional, added = draws.coef - coef, changes @ sensitivity
    deviations = residual_scale * conditional - added
    # Rescale to the exact standard errors, which removes their Monte Carlo error.
    size = len(split.kept) + 1
    on_dense, on_levels = np.split(sensitivity[:, :size], [posterior.size])
    variance = ((root @ (on_dense - posterior.lean.T @ on_levels)) ** 2).sum(axis=0)
    variance = (variance + posterior.own @ on_levels**2) * df / (df - 2)
    conditional_variance = (
        conditional.var(axis=0, ddof=1) if draws.covariance is None else draws.covariance.diagonal()
    )
    variance += residual_scale**2 * conditional_variance[:size]
    ratios = np.sqrt(variance / (deviations[:, :size].var(axis=0, ddof=1) + 1e-300))
    linear = solution.model.linear
    deviations[:, 0] -= (deviations[:, 1:size] * (ratios[1:] - 1)) @ linear.centre
    deviations[:, 1:size] *= ratios[1:]

    joint_coef = split.joined(coef + deviations, random_fit.coef + changes, rng)
    if reference := draws.reference:
        single = np.full(len(split.dataset.linear_names) + 1, draws.df)
        indices, effects = split.indices(size)[0], split.rest.main_effects.values()
        single[indices] = reference.single
        joint = reference.without_units([tuple(j + 1 for j in term) for term in effects]).joint
        joint = {tuple(indices[list(term)].tolist()): df for term, df in joint.items()}
        reference = DegreesOfFreedom(single, None, joint)
    return replace(draws, coef=joint_coef, covariance=None, reference=reference)


def _apply_rao_scott_correction(
    split: RandomTermSplit, tests: Sequence[TermTest]
) -> tuple[TermTest, ...]:
    """Divide each smooth's statistic by the random terms' design effect (first-order Rao-Scott)."""
    random_fit, effects = split.latent, {}
    for smooth in split.dataset.covariates.smooths:
        row_mask = np.ones(len(smooth.values), dtype=bool) if smooth.rows is None else smooth.rows
        inputs = smooth.values - smooth.values[row_mask].mean(axis=0)
        basis = (
            np.hstack([inputs, inputs**2 - (inputs[row_mask] ** 2).mean(axis=0)])
            * row_mask[:, None]
        )
        effects[smooth.name] = max(
            random_fit.design_effect(basis) * (1 - random_fit.mean_leverage), 1.0
        )
    result = []
    for test in tests:
        if test.hypothesis in (NO_EFFECT, LINEAR) and test.df > 0:
            statistic = test.statistic / effects[test.term]
            test = replace(test, statistic=statistic, pvalue=float(chdtrc(test.df, statistic)))
        result.append(test)
    return tuple(result)


@limit_blas_threads()
def estimate_with_shrinkage(
    dataset: SurvivalData,
    estimator: Estimator,
    criterion: str,
    inference: InferenceOptions,
    shrink: bool,
) -> Estimate:
    """Extend `estimate` to random effects, ridge terms and ``shrink=True``."""
    dataset = with_pool(dataset) if shrink else dataset
    if dataset.ridges or dataset.covariates.levels:
        split = split_random_terms(dataset, shrink)
        search = Search(criterion, split.rest, inference.seed, inference.n_jobs)
        solution = estimator(split.rest, search)
        solution = solution.smooth if isinstance(solution, ProductLimitSolution) else solution
        assert isinstance(solution, LikelihoodSolution)
        result = estimate(split.rest, lambda *_: solution, criterion, inference)
        draws = result.draws and _add_random_effect_draws(
            split, solution, result.draws, inference.seed
        )
        tests = partial(_apply_rao_scott_correction, split, result.tests)
        result = Estimate(
            split.whole_fit(result.fit), draws, tests() if draws else LazyTests(tests)
        )
    else:
        result = estimate(dataset, estimator, criterion, inference)
    if shrink or dataset.ridges:
        settings = result.fit.settings | {"caveat": SHRINK_CAVEAT if shrink else RIDGE_CAVEAT}
        result = replace(result, fit=replace(result.fit, settings=settings))
    return result
