"""The default estimator on randomized trials, against R's survival package."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import answers, dataset

from smaftsvm import SemiparamAFT

REFERENCE = answers("trials")


@cache
def fit_trial(name):
    trial, *covariates = name.split("_")
    formula = "Surv(time, status) ~ " + " + ".join(["treated", *covariates])
    return SemiparamAFT.from_formula(formula, dataset(trial)).fit()


@pytest.mark.parametrize("name", REFERENCE)
def test_time_ratio_is_within_a_standard_error_of_the_loglogistic_fit(name):
    results, expected = fit_trial(name), REFERENCE[name]
    assert results.converged
    assert (
        abs(results.params["treated"] - expected["loglogistic_coef"]) < expected["loglogistic_se"]
    )
    assert results.conf_int().loc["treated"].iloc[0] > 0


@pytest.mark.parametrize("name", REFERENCE)
def test_term_test_agrees_with_cox_and_logrank(name):
    z = np.sqrt(fit_trial(name).test_terms().loc["treated", "statistic"])
    assert_allclose(z, abs(REFERENCE[name]["cox_z"]), rtol=0.1)
    assert_allclose(z, np.sqrt(REFERENCE[name]["logrank_chisq"]), rtol=0.1)


@pytest.mark.parametrize("name", ["udca", "colon", "cgd", "myeloid"])
def test_rmst_difference_is_near_kaplan_meier(name):
    expected, population = REFERENCE[name], fit_trial(name).get_standardized({"treated": [0, 1]})
    row = population.rmst(expected["horizon"], "difference").iloc[0]
    assert abs(row.estimate - expected["rmst_difference"]) < expected["rmst_se"] / 2
    assert 0 < row.ci_lower < expected["rmst_difference"] < row.ci_upper


def test_adjusting_for_a_balanced_covariate_keeps_the_effect():
    crude, adjusted = fit_trial("colon"), fit_trial("colon_node4")
    assert abs(adjusted.params["treated"] - crude.params["treated"]) < crude.bse["treated"]


def test_deleting_one_row_barely_moves_the_estimate():
    data, results = dataset("udca"), fit_trial("udca")
    for row in data.index[::10]:
        model = SemiparamAFT.from_formula("Surv(time, status) ~ treated", data.drop(row))
        change = model.fit(cov_type="none").params["treated"] - results.params["treated"]
        assert abs(change) < results.bse["treated"] / 2, row
