"""Selected prior variances, against posteriors that are integrated directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.variances import LOG_SD_GRID, Hyperprior, VarianceBlock, select_variances

HYPERPRIOR = Hyperprior(median=0.3, between=0.8, within=0.6)


def select_precisions(design, response, blocks, precision, design_effect=1.0, params=None):
    params = np.zeros(design.shape[1]) if params is None else params
    gradient, information = (response - design @ params) @ design, design.T @ design
    prior = Prior.centred(design_effect * np.array(precision, dtype=float))
    return select_variances(
        params, design_effect * gradient, design_effect * information, prior, blocks, design_effect
    ).precision


def simulate_regression(effect_sd):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 6)) + rng.normal(size=(40, 1))
    return design, design @ rng.normal(0, effect_sd, 6) + rng.normal(size=40)


@pytest.mark.parametrize("effect_sd", [0.0, 0.3, 3.0])
def test_the_selected_variance_has_the_posterior_mean_degrees_of_freedom(effect_sd):
    design, response = simulate_regression(effect_sd)

    def compute_edf(variance):
        penalized = design.T @ design + np.diag([0.5, *[1 / variance] * 5])
        return np.linalg.solve(penalized, design.T @ design).diagonal()[1:].sum()

    def compute_log_marginal(variance):
        covariance = np.eye(40) + design * [2, *[variance] * 5] @ design.T
        return stats.multivariate_normal.logpdf(response, cov=covariance)

    log_sd = np.linspace(-6, 4, 201)
    variances = np.exp(2 * log_sd)
    log_posterior = stats.norm.logpdf(log_sd, np.log(2 * 0.3), np.hypot(0.8, 0.6))
    log_posterior += list(map(compute_log_marginal, variances))
    weights = np.exp(log_posterior - log_posterior.max())
    expected = np.average(list(map(compute_edf, variances)), weights=weights)

    block = VarianceBlock(slice(1, 6), 2.0, HYPERPRIOR)
    precision = select_precisions(design, response, [block], [0.5, *[7] * 5])
    assert precision[0] == 0.5
    assert compute_edf(1 / precision[1]) == pytest.approx(expected, abs=0.02)


def test_the_hierarchical_posterior_matches_a_bivariate_normal_prior():
    log_marginal = -0.5 * ((LOG_SD_GRID - np.array([[0.5], [-2.0]])) / [[0.4], [1.0]]) ** 2
    prior = stats.multivariate_normal([np.log(0.3)] * 2, 0.8**2 + 0.6**2 * np.eye(2))
    joint = prior.pdf(np.dstack(np.meshgrid(LOG_SD_GRID, LOG_SD_GRID, indexing="ij")))
    joint *= np.outer(*np.exp(log_marginal))
    expected = np.array([joint.sum(axis=1), joint.sum(axis=0)]) / joint.sum()
    assert_allclose(HYPERPRIOR.compute_posterior(log_marginal), expected, atol=1e-8)


def test_selection_is_invariant_to_the_expansion_point_and_the_design_effect():
    arguments = *simulate_regression(0.3), [VarianceBlock(slice(1, 6), 1.0, HYPERPRIOR)], [1] * 6
    expected = select_precisions(*arguments)
    assert_allclose(select_precisions(*arguments, params=np.arange(6.0)), expected)
    assert_allclose(select_precisions(*arguments, design_effect=3.0), 3 * expected)


def test_a_term_is_shrunk_more_among_null_terms():
    def select_variance(other_z_scores):
        z_scores = np.array([1.5, *other_z_scores])
        count = len(z_scores)
        blocks = [VarianceBlock(slice(j, j + 1), 1.0, HYPERPRIOR) for j in range(count)]
        return 1 / select_precisions(10 * np.eye(count), z_scores, blocks, [10] * count)[0]

    assert select_variance([0.3] * 10) < select_variance([]) / 2 < select_variance([4.0] * 10) / 4
