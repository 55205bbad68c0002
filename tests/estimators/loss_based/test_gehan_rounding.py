"""Gehan's estimator on rounded times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from smaftsvm import InputError, SemiparamAFT, datasets

FORMULA = "Surv(time, status) ~ group"


def test_whole_periods_raise_and_both_suggestions_work():
    rng, group = np.random.default_rng(0), np.arange(1000) % 2
    time = np.ceil(rng.lognormal(1.1 + 1.4 * group, 1.3))
    data = pd.DataFrame({"time": time.clip(max=28), "status": time <= 28, "group": group})
    model = SemiparamAFT.from_formula(FORMULA, data)
    with pytest.raises(InputError, match=r"resolution=1, .* coefficient of group .* resolution=0"):
        model.fit(loss="gehan")
    lower, upper = model.fit().conf_int().loc["group"]
    assert lower < 1.4 < upper
    assert SemiparamAFT.from_formula(FORMULA, data, resolution=0).fit(loss="gehan").converged


def test_whole_numbers_on_the_identity_scale_raise():
    """The estimate would be a whole number too, where the effect is 0.4."""
    group = np.arange(1000) % 2
    time = np.random.default_rng(0).normal(10 + 0.4 * group).round()
    data = pd.DataFrame({"time": time, "status": 1, "group": group})
    with pytest.raises(InputError, match="takes times as exact"):
        SemiparamAFT.from_formula(FORMULA, data, transform="identity").fit(loss="gehan")


@pytest.mark.parametrize("terms", ["hormon + age", "hormon + s(age) + offset(size / 100)"])
def test_days_fit_as_exact_times_do(terms):
    formula, data = f"Surv(rfstime, status) ~ {terms}", datasets.load_gbsg()
    rounded, exact = (
        SemiparamAFT.from_formula(formula, data, resolution=resolution).fit(loss="gehan")
        for resolution in ("auto", 0)
    )
    assert_allclose(rounded.params.iloc[1:], exact.params.iloc[1:], rtol=1e-3)
