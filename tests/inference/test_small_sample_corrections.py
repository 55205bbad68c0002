"""Each small-sample correction, on a case whose answer is known without it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.regression.linear_model import OLS

from smaftsvm import BuckleyJames, SemiparamAFT
from smaftsvm.datasets import load_gbsg, simulate_study
from smaftsvm.estimators.choice import choose_estimator
from smaftsvm.estimators.options import FitOptions
from smaftsvm.inference.covariance import Covariance
from smaftsvm.inference.score_statistics import compute_sign_flip_pvalue
from smaftsvm.smoothing.tuner import Search


def fit_covariance(formula, data, **options):
    dataset = SemiparamAFT.from_formula(formula, data, **options).prepared.dataset
    return Covariance(choose_estimator(FitOptions())(dataset, Search("reml", dataset, 0, None)))


def test_least_squares_has_hc2_errors_with_students_variance():
    data = simulate_study(300, censoring="none").assign(arm=np.arange(300) % 2)
    results = BuckleyJames.from_formula("Surv(time) ~ arm", data).fit(cov_type="sandwich")
    expected = OLS(np.log(data.time), np.c_[np.ones(300), data.arm]).fit(cov_type="HC2").bse
    assert_allclose(results.bse["arm"], expected.iloc[1] * np.sqrt(298 / 296), rtol=5e-4)


def test_a_small_level_with_small_residuals_keeps_the_model_based_standard_error():
    rng, rare = np.random.default_rng(0), np.arange(300) < 16
    time = np.exp(0.6 * rng.normal(size=300) * np.where(rare, 0.02, 1))
    data = pd.DataFrame({"time": time, "rare": rare * 1})
    results = SemiparamAFT.from_formula("Surv(time) ~ rare", data, dispersion="1").fit()
    assert results.bse["rare"] > 0.7 * 0.6 / 4


def test_the_robust_variance_is_moderated_by_the_model_based_variance():
    data = simulate_study(400, censoring="none").assign(arm=np.arange(400) % 2)
    plain = fit_covariance("Surv(time) ~ arm", data, dispersion="1")
    model_only, unit_scores = Covariance(plain.solution), np.zeros((400, len(plain.bread)))
    vars(model_only)["equations"] = replace(
        plain.equations, influence=lambda: [(slice(None), unit_scores)]
    )
    prior_event_count = 20 * plain.equations.design.matrix.shape[1]
    assert_allclose(
        model_only.matrix[1, 1] / plain.matrix[1, 1],
        prior_event_count / (prior_event_count + 400),
        rtol=0.15,
    )


def test_estimating_the_error_distribution_increases_the_slope_variance():
    data = simulate_study(300, "extreme", "very early")
    estimated = fit_covariance("Surv(time, status) ~ x", data, dispersion="1")
    known, free = Covariance(estimated.solution), estimated.equations.free.copy()
    free[2:] = False
    vars(known)["equations"] = replace(estimated.equations, free=free)
    assert estimated.matrix[1, 1] > 1.5 * known.matrix[1, 1]


@pytest.mark.parametrize("options", [{}, {"loss": "squared"}], ids=str)
def test_standard_errors_are_insensitive_to_the_seed(options):
    model = SemiparamAFT.from_formula("Surv(rfstime, status) ~ hormon + size", load_gbsg())
    errors = pd.DataFrame(model.fit(seed=seed, **options).bse for seed in range(6))
    assert (errors.std() / errors.mean() < 0.015).all()


def test_the_beta_approximation_has_nominal_size_under_sign_flips():
    unit_scores = np.random.default_rng(0).normal(size=(14, 2)) * np.geomspace(1, 2, 14)[:, None]
    sums = np.array(list(product([-1, 1], repeat=14))) @ unit_scores
    pvalues = [compute_sign_flip_pvalue(total, unit_scores, 0.0) for total in sums[::7]]
    assert 0.04 < np.mean(np.array(pvalues) < 0.05) < 0.06
    statistics = np.einsum("ij,ij->i", sums @ np.linalg.inv(unit_scores.T @ unit_scores), sums)
    assert np.mean(stats.chi2.sf(statistics, 2) < 0.05) < 0.04


def test_a_cluster_level_slope_matches_the_regression_on_cluster_means():
    rng, site = np.random.default_rng(0), np.arange(400) // 50
    z = np.tile([-1.0, 1.0], 4)
    means = 0.5 * z + np.array([0.4, 0.3, -0.5, -0.4, 0.5, 0.4, -0.3, -0.3])
    noise = rng.normal(size=(8, 50))
    log_time = means[site] + (noise - noise.mean(axis=1, keepdims=True)).ravel() * 2
    data = pd.DataFrame({"time": np.exp(log_time), "z": (z + np.arange(8) * 1e-3)[site]})
    model = SemiparamAFT.from_formula("Surv(time) ~ s(z, kernel='linear')", data, groups=site)
    # Only normal scores are linear, so that a cluster's score is its mean.
    pvalue = model.fit(dist="lognormal").smooths["p_no_effect"].iloc[0]
    exact = stats.linregress(z, means).pvalue
    assert exact / 1.5 < pvalue < 1.5 * exact


def test_concurvity_does_not_inflate_the_size_of_a_smooth_test():
    pvalues = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=300)
        time = np.exp(0.3 * np.sin(2 * z) + 0.6 * rng.normal(size=300))
        data = pd.DataFrame({"time": time, "z": z, "unrelated": z + 0.1 * rng.normal(size=300)})
        results = SemiparamAFT.from_formula("Surv(time) ~ s(z) + s(unrelated)", data).fit()
        pvalues.append(results.smooths.loc["s(unrelated)", "p_no_effect"])
    assert stats.kstest(pvalues, "uniform", alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("options", [{}, {"loss": "squared"}], ids=str)
def test_many_levels_are_referred_to_the_f_distribution(options):
    data = simulate_study(120, censoring="none").assign(g=np.arange(120) % 20)
    results = SemiparamAFT.from_formula("Surv(time) ~ C(g)", data, dispersion="1").fit(**options)
    slopes = results.params.iloc[1:]
    wald = slopes @ np.linalg.solve(results.cov_params().iloc[1:, 1:], slopes)
    row = results.wald_test_terms().table.loc["C(g)"]
    assert_allclose(row["statistic"], wald, rtol=1e-3)
    assert_allclose(row["pvalue"], stats.f.sf(row["statistic"] / 19 * 100 / 98, 19, 100))
    assert_allclose(results.wald_test(np.eye(20)[1:]).pvalue, row["pvalue"])


def test_standard_errors_account_for_residual_degrees_of_freedom():
    data = simulate_study(200, censoring="none").assign(g=np.arange(200) % 100)
    results = BuckleyJames.from_formula("Surv(time) ~ C(g)", data).fit()
    exact = OLS(np.log(data.time), np.c_[np.ones(200), np.eye(100)[data.g][:, 1:]]).fit().bse
    assert_allclose(results.bse.iloc[1:].mean(), exact.iloc[1:].mean(), rtol=0.08)
