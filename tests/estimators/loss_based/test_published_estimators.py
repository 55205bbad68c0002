"""The papers' special cases, against the programs that implement them."""

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.interpolate import make_smoothing_spline

from smaftsvm import BuckleyJames, SemiparamAFT

DATASETS = reference.answers("studies")
KQR = reference.answers("kqr")


@pytest.mark.parametrize("name", DATASETS)
def test_buckley_james_matches_rms(name):
    expected = DATASETS[name]["bj"]
    model = BuckleyJames.from_formula(DATASETS[name]["formula"], reference.dataset(name))
    results = model.fit(cov_type="none")
    assert results.converged
    distance = (results.params - pd.Series(expected["params"])) / pd.Series(expected["bse"])
    assert (distance.abs() < 0.1).all()


@pytest.mark.parametrize("C", [10.0, 1e3, 1e5])
def test_cubic_kernel_is_the_smoothing_spline(C):
    rng = np.random.default_rng(0)
    z = np.sort(rng.random(80))
    dataset = pd.DataFrame({"y": np.sin(6 * z) + 0.3 * rng.normal(size=80), "event": 1, "z": z})
    formula = "Surv(y, event) ~ s(z, kernel='cubic', scale=False)"
    model = SemiparamAFT.from_formula(formula, dataset, transform="identity")
    results = model.fit(loss="squared", C=C, cov_type="none")
    new = pd.DataFrame({"z": np.linspace(z[0], z[-1], 200)})
    # Predictions are medians, and the spline is a mean.
    mean = results.predict(new) + (dataset["y"] - results.predict(dataset)).mean()
    np.testing.assert_allclose(
        mean, make_smoothing_spline(z, dataset["y"], lam=1 / C)(new["z"]), atol=1e-4
    )


@pytest.mark.parametrize("case", KQR["cases"], ids=lambda case: f"C={case['C']}")
def test_median_regression_matches_kernlab(case):
    dataset = pd.DataFrame(KQR["data"]).assign(event=1)
    formula = (
        f"Surv(y, event) ~ s({', '.join(case['inputs'])}, sigma2={case['sigma2']}, scale=False)"
    )
    model = SemiparamAFT.from_formula(formula, dataset, transform="identity")
    results = model.fit("quadprog", C=case["C"], cov_type="none")
    np.testing.assert_allclose(results.predict(dataset), case["fitted"], atol=1e-3)
