"""The default bootstrap reweights the units, and one Newton step approximates a refit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcome_cases import CASES
from scipy import stats

from smaftsvm import BuckleyJames
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.estimator import fit_semiparametric
from smaftsvm.inference.covariance import Covariance
from smaftsvm.smoothing.tuner import Search


def test_draws_have_the_skewness_of_a_reweighted_mean():
    # With this many rows, the normal noise that supplies small-sample corrections is negligible.
    x, errors = (
        np.arange(1000) % 2,
        stats.lognorm.ppf((np.arange(1000) + 0.5) / 1000, 1.5, scale=0.1),
    )
    data = pd.DataFrame({"time": np.exp(errors * np.where(x, 1, 0.1)), "x": x})
    model = BuckleyJames.from_formula("Surv(time) ~ x", data)
    bootstrap, sandwich = (
        stats.skew(model.fit(cov_type=cov_type, n_boot=4000).record.estimate.draws.coef[:, 1])
        for cov_type in ("bootstrap", "sandwich")
    )
    # Exponential weights have a skewness of 2.
    influence = (2 * x - 1) * (np.log(data.time) - np.log(data.time).groupby(x).transform("mean"))
    expected = 2 * np.sum(influence**3) / np.sum(influence**2) ** 1.5
    assert expected > 0.8
    assert bootstrap == pytest.approx(expected, rel=0.3)
    assert abs(sandwich) < 3 * np.sqrt(6 / 200)


@pytest.mark.parametrize("name", ["right", "changing", "interval", "cure"])
def test_one_newton_step_approximates_a_refit(name):
    dataset = CASES[name].model().prepared.dataset
    solution = fit_semiparametric(dataset, Search("reml", dataset, 0, None), FitOptions())
    covariance = Covariance(solution)
    weights = np.random.default_rng(0).exponential(size=(30, len(covariance.unit_scores)))
    steps = (weights - 1) @ covariance.unit_scores @ covariance.bread.T
    refits, converged = solution.build_refitter()(weights[:, covariance.units.codes])
    assert converged.all()
    assert ((refits - steps)[:, 1:3].std(axis=0) < 0.35 * refits[:, 1:3].std(axis=0)).all()


@pytest.mark.parametrize("groups", [None, "site"])
def test_standard_errors_equal_the_sandwich_and_agree_with_refits(groups):
    model = CASES["right"].model(groups=groups)
    expected = model.fit(cov_type="sandwich").bse
    for seed in range(2):
        assert_allclose(model.fit(seed=seed).bse, expected, rtol=1e-6)
    assert_allclose(model.fit(cov_type="full-bootstrap", n_boot=60).bse, expected, rtol=0.1)
