"""R's answers, from results that are given R's own coefficients and covariance."""

from dataclasses import replace

import numpy as np
import pytest
from known_fit import LOGISTIC, known_results, smooth_draws
from numpy.testing import assert_allclose
from reference import answers
from scipy.stats import studentized_range

from smaftsvm import datasets, pool
from smaftsvm.inference.draws import standardized
from smaftsvm.prediction.studentized_range import range_critical, range_pvalue

R = answers("effects")
GBSG = datasets.load_gbsg()


def draw_normal(mean, covariance, count=400):
    normal = standardized(np.random.default_rng(0).standard_normal((count, len(mean))))
    return np.array(mean) + normal @ np.linalg.cholesky(covariance).T


def build_results_from_r(terms, coef, coef_draws, data=GBSG, shape=1.0, shape_draws=1.0):
    draws = smooth_draws(np.array(coef), 0.0, LOGISTIC, count=len(coef_draws))
    draws = replace(draws, coef=coef_draws, knots=draws.knots / shape_draws, refitted=False)
    distribution = replace(LOGISTIC, knots=LOGISTIC.knots / shape)
    return known_results(
        terms, coef, data=data, curve=distribution, draws=draws, outcome="rfstime, status"
    )


@pytest.mark.parametrize("quantity", ["survival", "survival_ratio", "rmst", "quantile"])
def test_standardized_effects_match_standsurv(quantity):
    reference = R["standsurv"]
    (log_shape, *coef), draws = reference["coef"], draw_normal(reference["coef"], reference["vcov"])
    shapes = np.exp(log_shape), np.exp(draws[:, :1])
    results = build_results_from_r("hormon + nodes + age", coef, draws[:, 1:], GBSG, *shapes)
    # standsurv takes the population as known, which very large frequency weights reproduce.
    large_weights = {"weights": np.full(len(GBSG), 1e9), "weight_type": "frequency"}
    population = results.get_standardized({"hormon": [0, 1]}, GBSG, **large_weights)
    name, _, contrast = quantity.partition("_")
    method, expected = getattr(population, name), reference[quantity]
    points = [0.25, 0.5] if name == "quantile" else reference["times"]
    for table, keys in (
        (method(points), ["at1", "at2"]),
        (method(points, contrast or "difference"), ["contrast2_1"]),
    ):
        estimate, lower, upper = (
            np.concatenate([expected[key + end] for key in keys]) for end in ("", "_lci", "_uci")
        )
        assert_allclose(table["estimate"], estimate, rtol=1e-5)
        assert_allclose(table["ci_upper"] - table["ci_lower"], upper - lower, rtol=0.07)


def test_contrasts_match_emmeans():
    reference = R["emmeans"]
    terms = "C(grade) * C(meno) + age + C(grade):age"
    order = [0, 1, 2, 3, 5, 6, 4, 7, 8]
    coef, vcov = (
        np.array(reference["coef"])[order],
        np.array(reference["vcov"])[np.ix_(order, order)],
    )
    results = build_results_from_r(terms, coef, draw_normal(coef, vcov))
    for table, expected in (
        (results.compare_levels("grade", by="meno", pairwise=True), reference["pairs"]),
        (results.compare_levels("grade"), reference["overall"]),
    ):
        ratios = table[["time_ratio", "ci_lower", "ci_upper"]]
        assert_allclose(np.log(ratios), np.array(expected)[:, :3], atol=1e-5)
        assert_allclose(table["pvalue"], np.array(expected)[:, 3], atol=1e-7)
    table = results.compare_levels("grade", by="meno", pairwise=True)
    assert list(table["contrast"]) == ["2 vs 1", "3 vs 1", "3 vs 2"] * 2
    assert_allclose(table["interaction_pvalue"], reference["interaction"] * 2, rtol=1e-6)


@pytest.mark.parametrize(("levels", "df"), [(3, 2.5), (6, 11.0), (40, np.inf)])
def test_tukeys_distribution_matches_scipys(levels, df):
    t = range_critical(0.05, levels, df)
    assert studentized_range.sf(t * np.sqrt(2), levels, df) == pytest.approx(0.05, rel=1e-4)
    assert range_pvalue(0.0, levels, df) == pytest.approx(1.0)


def test_pooling_matches_mice():
    reference = R["mice"]
    pooled = pool(
        build_results_from_r(
            "hormon + nodes + age", coef, draw_normal(coef, vcov), GBSG[: reference["rows"]]
        )
        for coef, vcov in zip(reference["coef"], reference["vcov"], strict=True)
    )
    actual = {
        "estimate": pooled.params,
        "se": pooled.bse,
        "df": pooled.degrees_of_freedom,
        "pvalue": pooled.pvalues,
        "lower": pooled.conf_int()[0],
        "upper": pooled.conf_int()[1],
        "fmi": pooled.frac_miss_info,
    }
    for name, values in actual.items():
        assert_allclose(values, reference[name], rtol=1e-6, err_msg=name)
