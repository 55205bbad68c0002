"""Coefficients, their tests and the statsmodels interface."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from known_fit import dataset, known_results, normal_draws
from numpy.testing import assert_allclose
from scipy.stats import chi2, norm
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col
from statsmodels.tools.sm_exceptions import ValueWarning

from smaftsvm.distributions.step import LEVELS, tabulate
from smaftsvm.errors import InputError
from smaftsvm.inference.records import Draws, TermTest

NAMES = ["Intercept", "g[T.b]", "g[T.c]", "x"]
COEF, SD = np.array([1, 0.3, -0.4, 0.5]), np.array([0.1, 0.1, 0.2, 0.25])


@pytest.fixture
def results():
    tests = [TermTest("s(z)", "no effect", 9, 2, 0.02), TermTest("s(z)", "linear", 1, 1, 0.4)]
    return known_results("g + x", COEF, draws=normal_draws(COEF, SD), tests=tests)


def test_coefficients(results):
    assert isinstance(results, LikelihoodModelResults)
    assert list(results.params.index) == NAMES
    assert_allclose(results.bse, SD)
    assert_allclose(results.tvalues, [10, 3, -2, 2])
    assert_allclose(results.pvalues, 2 * norm.sf([10, 3, 2, 2]))
    assert_allclose(results.cov_params().loc[NAMES, NAMES], np.diag(SD**2), atol=1e-12)
    assert_allclose(results.conf_int(0.1)[1], COEF + norm.ppf(0.95) * SD)
    assert_allclose(results.conf_int(0.1, "percentile"), results.draws.quantile([0.05, 0.95]).T)
    expected = [*np.exp(0.5 + np.array([0, -1, 1]) * norm.ppf(0.975) / 4), 2 * norm.sf(2)]
    assert_allclose(results.time_ratios().loc["x"], expected)
    assert (results.n_failed, results.cov_type) == (3, "bootstrap")


def test_outputs_are_copies(results):
    for output in (results.params, results.bse, results.draws):
        output.iloc[0] = 99
    assert_allclose([results.params.iloc[0], results.bse.iloc[0]], [1, 0.1])
    assert_allclose(results.draws.mean(), COEF)


def test_contrasts(results):
    contrast = results.t_test("g[T.b] - g[T.c] = 0.2")
    assert_allclose(contrast.pvalue, 2 * norm.sf(0.5 / np.hypot(0.1, 0.2)))
    assert "c0" in str(contrast)
    joint = results.wald_test("g[T.b] = 0, g[T.c] = 0")
    assert_allclose([joint.statistic, joint.pvalue], [13, chi2.sf(13, 2)])
    assert_allclose(results.f_test(np.eye(4)[1:3]).fvalue, 6.5)
    assert_allclose(results.wald_test("x = 0", cov_p=np.eye(4)).statistic, 0.25)
    with pytest.warns(ValueWarning, match="does not have full rank"):
        repeated = results.wald_test(np.eye(4)[[3, 3]])
    assert_allclose([repeated.statistic, repeated.pvalue], [4, chi2.sf(4, 1)])


def test_joint_tests_do_not_depend_on_units():
    units = np.array([1, 1e-9, 1e6, 1])
    results = known_results("g + x", COEF * units, draws=normal_draws(COEF * units, SD * units))
    assert_allclose(results.wald_test(np.eye(4)[1:3]).statistic, 13)
    assert_allclose(results.wald_test_terms().table.loc["g", "statistic"], 13)


def test_each_term_has_a_test(results):
    table = results.wald_test_terms().table
    assert list(table.index) == ["Intercept", "g", "x", "s(z)"]
    # Hotelling's T² for two columns and n draws has the tail (1 + T² / (n - 1)) ** (1 - n / 2).
    n = len(results.draws)
    assert_allclose(table.loc["g"], [13, (1 + 13 / (n - 1)) ** (1 - n / 2), 2])
    assert_allclose(table.loc["s(z)"], [9, 0.02, 2])
    chosen = results.wald_test_terms(True, [("mine", "x = 0.25")], ["x"])
    assert list(chosen.table.index) == ["g", "x", "s(z)", "mine"]
    assert_allclose(chosen.table.loc["mine", "statistic"], 1)
    assert "P>chi2" in str(chosen)


def test_summary_col(results):
    table = summary_col([results, results], stars=True, info_dict={"N": lambda fit: fit.nobs})
    assert table.tables[0].loc["g[T.b]"].tolist() == ["0.3000***"] * 2
    assert table.tables[0].loc["N"].tolist() == [60, 60]


def test_without_standard_errors():
    results = known_results("x", [1, 2])
    assert results.bse.isna().all()
    assert results.conf_int(method="percentile").isna().all(axis=None)
    assert "cov_type='none'" in str(results.summary())
    for call in (results.cov_params, results.wald_test_terms, lambda: results.t_test("x = 0")):
        with pytest.raises(InputError, match="cov_type='none'"):
            call()


def test_frequency_weights_count_as_subjects():
    data = dataset()
    counts = np.resize([1, 2, 3], len(data))
    weighted = known_results("x", [1, 2], data=data, weights=counts, weight_type="frequency")
    assert (weighted.nobs, weighted.n_events) == (
        120,
        counts @ data["status"],
    )
    sampled = known_results("x", [1, 2], data=data, weights=counts + 0.5)
    assert (sampled.nobs, sampled.n_events) == (60, data["status"].sum())


def test_scale_and_time_ratios():
    options = {"spread_coef": np.log([2, 0.5]), "dispersion": "g", "transform": "identity"}
    results = known_results("x", [1, 2], **options)
    assert_allclose(results.spread_ratios()["spread_ratio"], [2, 0.5])
    with pytest.raises(InputError, match="transform='log'"):
        results.time_ratios()
    assert "time ratio" not in str(results.summary())


def test_many_columns_never_make_a_square_matrix():
    rng, p = np.random.default_rng(0), 6_000
    data = (
        pd.DataFrame(rng.standard_normal((20, p)))
        .add_prefix("v")
        .join(dataset(20)[["time", "status"]])
    )
    coef = np.zeros(p + 1)
    coef[4321] = 9
    sample = coef + rng.standard_normal((30, p + 1))
    tables = tabulate(np.tile(norm.ppf(LEVELS), (30, 1)))
    draws = Draws(sample, np.zeros(30), {}, *tables, "bootstrap")
    results = known_results(".", coef, data=data, draws=draws)
    tracemalloc.start()
    text = str(results.summary(max_rows=5))
    results.get_prediction().summary_frame()
    assert len(results.wald_test_terms().table) == p + 1
    assert_allclose(results.t_test(coef).tvalue, results.tvalues["v4320"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * p**2 / 10
    assert "v4320" in text
    assert "5 of 6,000 coefficients" in text
    with pytest.raises(InputError, match="limit of 5,000"):
        results.cov_params()
    with pytest.raises(InputError, match="n_boot"):
        results.wald_test(np.eye(40, p + 1))
