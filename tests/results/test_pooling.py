"""Pooling of fits to imputed data by Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
from effect_cases import DATA, fit_case
from numpy.testing import assert_allclose
from scipy.stats import t
from statsmodels.imputation import mice

from smaftsvm import InputError, SemiparamAFT, pool
from smaftsvm.results.pooled import PooledResults

RATIO_COLUMNS = ["time_ratio", "ci_lower", "ci_upper", "pvalue"]


def fit_model(terms, data=DATA, **options):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options).fit()


@pytest.fixture(scope="module")
def imputations():
    noises = np.random.default_rng(0).normal(size=(3, len(DATA)))
    return [fit_model("arm * g + s(x)", DATA.assign(x=DATA["x"] + noise)) for noise in noises]


def test_effects_and_curves_follow_rubins_rules(imputations):
    def difference(results):
        return results.get_standardized({"arm": [0, 1]}).rmst(5, "difference", alpha=0.3173105)

    pooled, tables = pool(imputations), pd.concat(map(difference, imputations))
    variance = ((tables["ci_upper"] - tables["estimate"]) ** 2).mean()
    variance += tables["estimate"].var() * 4 / 3
    actual = difference(pooled).iloc[0]
    assert actual["estimate"] == pytest.approx(tables["estimate"].mean())
    df = 2 / (tables["estimate"].var() * 4 / 3 / variance) ** 2
    margin = t.isf(0.3173105 / 2, df) * np.sqrt(variance)
    assert actual["ci_upper"] - actual["estimate"] == pytest.approx(margin, rel=0.02)

    curves = pd.concat([item.smooth_frame(at=[1.0]) for item in imputations])
    variance = (curves["se"] ** 2).mean() + curves["effect"].var() * 4 / 3
    assert pooled.smooth_frame(at=[1.0])["se"][0] == pytest.approx(np.sqrt(variance))

    survival = np.array([item.predict_survival(DATA[:2], [3]) for item in imputations])
    odds = np.exp(np.log(survival / (1 - survival)).mean(axis=0))
    assert_allclose(pooled.predict_survival(DATA[:2], [3]), odds / (1 + odds))
    table = pooled.get_prediction(DATA[:2]).survival(3)
    assert_allclose(table["survival"], (odds / (1 + odds)).ravel())
    assert (np.diff(table[["ci_lower", "survival", "ci_upper"]]) > 0.02).all()
    subgroup = pooled.compare_levels("arm", by="g").loc[0, RATIO_COLUMNS].astype(float)
    assert_allclose(subgroup, pooled.time_ratios().loc["arm"])
    assert f"{pooled.params['arm']:.4f}" in pooled.summary().as_text()


def test_pooled_clusters_keep_their_few_degrees_of_freedom():
    results = fit_case("clusters")
    df = results.degrees_of_freedom
    assert_allclose(
        PooledResults([results.record] * 2).degrees_of_freedom, df * (df + 1) / (df + 3)
    )


def test_pool_raises_for_incompatible_fits(imputations):
    first = imputations[0]
    without_covariance = SemiparamAFT.from_formula(first.formula, DATA).fit(cov_type="none")
    for fits, message in (
        ([first], "two or more"),
        (first, "two or more"),
        ([first, fit_case("plain")], "terms"),
        ([first, fit_model("arm * g + s(x)", DATA[1:])], "number of subjects"),
        ([first, without_covariance], "standard errors"),
    ):
        with pytest.raises(InputError, match=message):
            pool(fits)


@pytest.mark.filterwarnings("ignore:::statsmodels", "ignore:::patsy")
def test_statsmodels_mice_agrees_with_pool():
    data = DATA[["time", "status", "arm", "x"]].astype(float)
    data.loc[::4, "x"] = np.nan
    chain = mice.MICE("Surv(time, status) ~ arm + x", SemiparamAFT, mice.MICEData(data), n_skip=0)
    mice_results, pooled = chain.fit(n_burnin=1, n_imputations=3), pool(chain.results_list)
    assert_allclose(mice_results.params, pooled.params)
    assert_allclose(mice_results.bse, pooled.bse)
    assert "arm" in str(mice_results.summary())
    for item in chain.results_list:
        training = item.record.training
        assert_allclose(training.frame["x"], training.dataset.covariates.linear[:, 1])
