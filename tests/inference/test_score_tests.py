"""The size and power of ``test_terms`` and ``test_constant_effects``, and their summary."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm import SemiparamAFT


def simulate_data(seed, effect=0.0, scale_ratio=1.0, interaction=0.0, site_sd=0.0, row_count=300):
    """Return normal errors in 30 sites, of which each is in one `arm`."""
    rng, site = np.random.default_rng(seed), np.arange(row_count) % 30
    arm, x = site % 2, rng.normal(size=row_count)
    errors = rng.normal(0, 0.6, row_count) + rng.normal(0, site_sd, 30)[site]
    time = np.exp(effect * arm + (0.3 + interaction * arm) * x + scale_ratio**arm * errors)
    end, level = rng.lognormal(1, 0.7, row_count), rng.choice(list("abc"), row_count)
    columns = {"arm": arm, "x": x, "site": site, "level": level}
    return pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, **columns})


def fit_model(terms, data, **options):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options).fit(
        n_boot=50
    )


def assert_uniform(pvalues):
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    assert np.sum(np.array(pvalues) < 0.05) <= stats.binom.ppf(0.99, len(pvalues), 0.05)


@pytest.mark.parametrize(("site_sd", "groups"), [(0.0, None), (0.5, "site")])
def test_pvalues_are_uniform_under_the_null_hypothesis(site_sd, groups):
    datasets = (simulate_data(seed, site_sd=site_sd) for seed in range(60))
    fits = [fit_model("arm + x + level", data, groups=groups) for data in datasets]
    for term in ("arm", "level"):
        assert_uniform([results.test_terms().pvalue[term] for results in fits])
    for term in ("arm", "global"):
        assert_uniform([results.test_constant_effects().pvalue[term] for results in fits])


def test_ignoring_clusters_inflates_the_statistic():
    data = simulate_data(0, effect=0.5, site_sd=0.5)
    independent, clustered = (
        fit_model("arm + x", data, groups=groups).test_terms().statistic["arm"]
        for groups in (None, "site")
    )
    assert independent > 2 * clustered


def test_the_score_test_has_the_power_of_the_wald_test():
    fits = [fit_model("arm + x", simulate_data(seed, effect=0.25)) for seed in range(10)]
    statistics = [results.test_terms().statistic["arm"] for results in fits]
    assert_allclose(statistics, [results.tvalues["arm"] ** 2 for results in fits], rtol=0.2)
    assert np.median(statistics) > stats.chi2.isf(0.05, 1)


def test_a_main_effect_is_tested_with_its_interactions():
    data = simulate_data(0, interaction=0.5)
    table = fit_model("arm * x + level", data).test_terms()
    assert table.df.to_dict() == {"level": 2, "arm": 2, "x": 2, "arm:x": 1}
    assert table.pvalue[["arm", "arm:x"]].max() < 1e-3
    assert_allclose(table.pvalue, stats.chi2.sf(table.statistic, table.df))
    recoded = fit_model("arm * x + C(level, Sum)", data.assign(x=data.x + 5)).test_terms()
    assert_allclose(recoded.statistic, table.statistic, rtol=0.01)


@pytest.mark.parametrize("dispersion", [None, "1", "arm", "x"])
def test_unequal_scales_reject_a_constant_effect(dispersion):
    datasets = (simulate_data(seed, scale_ratio=1.8) for seed in range(10))
    fits = [fit_model("arm + x", data, dispersion=dispersion) for data in datasets]
    tables = [results.test_constant_effects() for results in fits]
    assert tables[0].df.to_dict() == {"arm": 1, "x": 1, "global": 2}
    assert max(table.pvalue[["arm", "global"]].max() for table in tables) < 0.01
    assert_uniform([table.pvalue["x"] for table in tables])


def test_a_stated_dispersion_term_has_its_wald_test():
    results = fit_model("arm + x", simulate_data(0, scale_ratio=1.2), dispersion="arm")
    expected = results.spread_ratios().pvalue["arm"]
    assert results.test_constant_effects().pvalue["arm"] == pytest.approx(expected, rel=0.1)


def test_the_summary_tabulates_only_the_effects_that_vary_by_quantile():
    results = fit_model("arm + x", simulate_data(0, 0.3, scale_ratio=1.8, row_count=3000))
    summary = str(results.summary())
    rows = re.findall(r"^(\w+), quantile (\S+) +(\S+) +(\S+) +(\S+)", summary, re.MULTILINE)
    assert [row[:2] for row in rows] == [("arm", "0.25"), ("arm", "0.5"), ("arm", "0.75")]
    for level, *values in np.array(rows)[:, 1:].astype(float):
        table = results.time_ratios(quantile=level)[["time_ratio", "ci_lower", "ci_upper"]]
        assert_allclose(values, table.loc["arm"], atol=1e-3)
        assert np.log(values[0]) == pytest.approx(0.3 + 0.48 * stats.norm.ppf(level), abs=0.1)
    assert "average over the observed events" in " ".join(summary.split())
    assert ", quantile" not in str(fit_model("arm + x", simulate_data(0, 0.3)).summary())


def test_the_statistic_of_a_factor_with_small_levels_has_the_chi_square_mean():
    statistics, level_count = [], 40
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"time": rng.lognormal(size=400), "g": np.arange(400) % level_count})
        results = SemiparamAFT.from_formula("Surv(time) ~ C(g)", data).fit(cov_type="sandwich")
        statistics.append(results.test_terms()["statistic"].item())
    df = level_count - 1
    assert abs(np.mean(statistics) - df) < 3 * np.sqrt(2 * df / len(statistics))
