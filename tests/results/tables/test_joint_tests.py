"""Wald tests of several coefficients."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm import SemiparamAFT, datasets

DATA = datasets.load_gbsg().assign(site=np.arange(686) % 8, clinic=np.arange(686) // 40)


def build_model(terms, **options):
    return SemiparamAFT.from_formula(f"Surv(rfstime, status) ~ {terms}", DATA, **options)


def test_main_effect_includes_its_interactions():
    results = build_model("hormon * age").fit()
    table = results.wald_test_terms().table
    assert table.df_constraint.tolist() == [1, 2, 2, 1]
    expected = results.wald_test("hormon = 0, hormon:age = 0")
    assert_allclose(table.loc["hormon"].iloc[:2], [expected.statistic, expected.pvalue])
    centred = build_model("hormon * I(age - 50)").fit().wald_test_terms().table
    assert_allclose(centred.loc["hormon"], table.loc["hormon"], rtol=0.02)


def test_clustered_term_tests_survive_remove_data():
    results = build_model("hormon * age", groups="clinic").fit()
    expected = results.wald_test_terms().table
    results.remove_data()
    pd.testing.assert_frame_equal(results.wald_test_terms().table, expected)


@pytest.mark.parametrize("options", [{}, {"dist": "weibull", "cov_type": "nonrobust"}])
def test_many_restrictions_return_walds_statistic(options):
    results = build_model("C(site) + nodes").fit(**options)
    coef, covariance = results.params.iloc[1:8], results.cov_params().iloc[1:8, 1:8]
    statistic = coef @ np.linalg.solve(covariance, coef)
    df = results.n_events - results.edf
    pvalue = stats.f.sf(statistic / 7 * df / (df - 2), 7, df)
    expected = [statistic, stats.chi2.sf(statistic, 7) if options else pvalue]
    test = results.wald_test(np.eye(9)[1:8])
    assert_allclose([test.statistic, test.pvalue], expected)
    assert_allclose(results.wald_test_terms().table.loc["C(site)"].iloc[:2], expected)
