"""Time ratios between levels, from `compare_levels`."""

import copy

import numpy as np
import pandas as pd
import pytest
from effect_cases import CASES, DATA, fit_case
from numpy.testing import assert_allclose

from smaftsvm import InputError, SemiparamAFT, compare_models

RATIO_COLUMNS = ["time_ratio", "ci_lower", "ci_upper", "pvalue"]


def fit_model(terms, data=DATA, **options):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options).fit()


@pytest.mark.parametrize("case", CASES)
def test_without_interactions_contrasts_are_the_time_ratios(case):
    results = fit_case(case)
    actual = pd.concat([results.compare_levels("g"), results.compare_levels("arm")])
    expected = results.time_ratios().loc[["g[T.b]", "g[T.c]", "arm"]]
    assert_allclose(actual[RATIO_COLUMNS], expected, rtol=1e-7, atol=1e-12)
    assert results.compare_levels("arm", by="g")["interaction_pvalue"].isna().all()


@pytest.mark.parametrize("case", ["plain", "clusters"])
def test_subgroups_are_sums_of_coefficients(case):
    results = fit_case(case, "arm * g + x")
    table = results.compare_levels("arm", by="g")
    test = results.t_test("arm, arm + arm:g[T.b], arm + arm:g[T.c]")
    assert list(table["g"]) == ["a", "b", "c"]
    assert_allclose(np.log(table["time_ratio"]), test.effect)
    assert_allclose(
        np.log(table.loc[2, ["ci_lower", "ci_upper"]].astype(float)),
        results.t_test("arm + arm:g[T.c]").conf_int()[0],
    )
    joint = results.wald_test("arm:g[T.b], arm:g[T.c]").pvalue
    assert_allclose(table["interaction_pvalue"], joint)


def test_the_reference_is_the_formulas_own():
    results = fit_model("C(g, Treatment('b')) + x")
    assert list(results.compare_levels("g")["contrast"]) == ["a vs b", "c vs b"]
    tenfold = results.compare_levels("x", levels=[1, 11])["time_ratio"][0]
    assert tenfold == pytest.approx(np.exp(10 * results.params["x"]))


def test_a_ratio_along_a_covariate_is_that_of_the_medians():
    data = DATA.assign(time=DATA["time"] * np.exp(DATA["arm"] * DATA["x"] ** 2))
    results = fit_model("arm + s(x, by=arm)", data, dispersion="1")
    table = results.compare_levels("arm", by="x")
    medians = [results.predict(table[["x"]].assign(arm=arm)) for arm in (0, 1)]
    assert_allclose(table["time_ratio"], medians[1] / medians[0], rtol=1e-6)
    assert (np.diff(table[["band_lower", "ci_lower", "ci_upper", "band_upper"]]) > 0).all()
    assert table["interaction_pvalue"][0] < 0.001
    assert table["x"].min() == data.query("arm == 1")["x"].min()


def test_invalid_contrasts_raise():
    results = copy.copy(fit_case("plain"))
    for arguments, message in (
        ({"column": "G"}, "no covariate 'G'"),
        ({"column": "arm", "by": "site"}, "no covariate 'site'"),
        ({"column": "arm", "by": "arm"}, "other than arm"),
        ({"column": "x"}, "levels="),
        ({"column": "g", "levels": ["a", "z"]}, "unseen level 'z'"),
    ):
        with pytest.raises(InputError, match=message):
            results.compare_levels(**arguments)
    expected = results.compare_levels("arm", by="g")
    results.remove_data()
    with pytest.raises(InputError, match="data="):
        results.compare_levels("arm", by="g")
    pd.testing.assert_frame_equal(results.compare_levels("arm", by="g", data=DATA), expected)


def test_random_terms_have_effects_but_no_likelihood_ratio():
    data = DATA.assign(time=DATA["time"] * np.exp(DATA["site"] % 2))
    results = fit_model("arm + ridge(x, w) + re(site)", data)
    risk = 1 - results.predict_survival(data.assign(arm=1), [3]).mean(axis=None)
    row = results.get_standardized({"arm": 1}).risk(3).iloc[0]
    assert row["ci_lower"] < row["estimate"] == pytest.approx(risk) and risk < row["ci_upper"]
    assert_allclose(
        results.compare_levels("arm")[RATIO_COLUMNS], results.time_ratios().loc[["arm"]]
    )
    assert results.compare_levels("site", levels=[0, 1])["ci_lower"][0] > 1
    assert "lr_pvalue" not in compare_models([fit_model("arm", data), results], folds=2)
