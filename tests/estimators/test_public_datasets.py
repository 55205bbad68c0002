"""Six public datasets, with default settings on both backends, against R's survreg."""

import numpy as np
import pandas as pd
import pytest
import reference

from smaftsvm import SemiparamAFT

DATASETS = reference.answers("studies")


@pytest.mark.parametrize("method", ["irwls", "quadprog"])
@pytest.mark.parametrize("name", DATASETS)
def test_effects_agree_with_the_likeliest_parametric_fit(name, method):
    answers = DATASETS[name]
    model = SemiparamAFT.from_formula(answers["smooth_formula"], reference.dataset(name))
    results = model.fit(method=method, cov_type="none")
    assert results.converged
    assert (results.nobs, results.n_events) == (answers["nobs"], answers["n_events"])
    # The families differ by four standard errors on flchain, so use the best-fitting one.
    reference_fit = max(answers["survreg_pspline"].values(), key=lambda fit: fit["loglik"])
    gaps = (results.params.drop("Intercept") - pd.Series(reference_fit["params"])) / pd.Series(
        reference_fit["bse"]
    )
    # The models differ, so the estimates need only lie inside each other's 95% intervals.
    assert (gaps.abs() < 1.96).all(), gaps


@pytest.mark.parametrize("name", DATASETS)
def test_standard_errors_are_near_those_of_survreg_under_its_equal_scale(name):
    answers = DATASETS[name]
    model = SemiparamAFT.from_formula(answers["formula"], reference.dataset(name), dispersion="1")
    ratios = model.fit(n_boot=100).bse / pd.Series(answers["survreg"]["loglogistic"]["bse"])
    assert (np.abs(np.log(ratios)) < np.log(1.6)).all(), ratios


@pytest.mark.parametrize("name", DATASETS)
def test_default_standard_errors_are_near_those_from_leaving_out_a_fifth(name):
    formula, data = DATASETS[name]["formula"], reference.dataset(name)
    parts = (data.sample(frac=0.8, random_state=seed) for seed in range(50))
    refits = [SemiparamAFT.from_formula(formula, part).fit(cov_type="none") for part in parts]
    # Such estimates vary about the whole dataset's by half its standard error.
    empirical_sd = 2 * pd.DataFrame([refit.params for refit in refits]).std()
    ratios = SemiparamAFT.from_formula(formula, data).fit().bse / empirical_sd
    assert (np.abs(np.log(ratios)) < np.log(1.6)).all(), ratios


def test_kaplan_meier_weights_shrink_effects_when_follow_up_is_short():
    answers = DATASETS["gbsg"]
    model = SemiparamAFT.from_formula(answers["smooth_formula"], reference.dataset("gbsg"))
    weighted = model.fit(censoring="km", cov_type="none").params["np.log(nodes)"]
    parametric = answers["survreg_pspline"]["loglogistic"]["params"]["np.log(nodes)"]
    assert 0.2 < weighted / parametric < 0.8
