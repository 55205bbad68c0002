"""AIC and likelihood-ratio tests in `compare_models`."""

import numpy as np
import pytest
from effect_cases import DATA, fit_case, simulate_cohort
from numpy.testing import assert_allclose
from scipy.stats import chi2

import smaftsvm
from smaftsvm import SemiparamAFT


def fit_model(terms, data=DATA, **options):
    model = SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options)
    return model.fit(cov_type="none")


def test_only_nested_true_likelihoods_are_tested():
    fits = [fit_model(terms, dispersion="1") for terms in ("x", "x + g", "arm + g", "g")]
    table = smaftsvm.compare_models(fits, folds=2)
    assert list(table["aic"]) == [item.aic for item in fits]
    assert list(table["lr_pvalue"].notna()) == [False, True, False, True]
    assert table["lr_pvalue"].iloc[1] == pytest.approx(chi2.sf(2 * (fits[1].llf - fits[0].llf), 2))
    for options in ({"groups": "site"}, {"weights": "w"}):
        table = smaftsvm.compare_models([fit_model(t, **options) for t in ("x", "x + g")], folds=2)
        assert not {"aic", "lr_pvalue"} & set(table)
    assert np.isnan(fit_case("huber").aic)


def test_departures_and_penalties_count_in_lr_df():
    data = simulate_cohort(seed=1)
    fits = [fit_model(terms, data) for terms in ("x", "x + w", "s(x) + w")]
    # A new main effect has a departure in each of the location, the scale and the hazard.
    expected = np.diff([item.edf for item in fits]) + np.array([3, 1])
    assert_allclose(smaftsvm.compare_models(fits, folds=2)["lr_df"].iloc[1:], expected.clip(1))
