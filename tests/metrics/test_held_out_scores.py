"""Scores of the training rows never use an effect that was fitted to the scored row."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smaftsvm
from smaftsvm import SemiparamAFT


def simulate_patients(ids, seed):
    """Return one row for each of `ids`; a patient's effect does not depend on `seed`."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.7, 1000)
    time = rng.lognormal(0.5 * (ids % 2) + effects[ids])
    return pd.DataFrame({"time": time.clip(max=5), "status": time < 5, "arm": ids % 2, "id": ids})


def fit_model(data, terms="arm + re(id)"):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data).fit(cov_type="none")


def test_training_scores_are_near_those_of_new_rows():
    ids = np.arange(2000) // 2
    data, new = simulate_patients(ids, 1), simulate_patients(ids, 2)
    results = fit_model(data)
    # A new row is predicted by two rows of its patient, and a training row by one.
    assert results.concordance(new) - 0.05 < results.concordance() < results.concordance(new) + 0.02
    assert_allclose(results.brier_score(times=1), results.brier_score(new, 1), rtol=0.1)
    table = results.calibration(1, bins=3)
    assert_allclose(table.observed, table.predicted, atol=0.06)


def test_patients_with_one_row_are_ranked_by_their_covariates_alone():
    ids = np.append(np.arange(400), np.arange(100))
    data, weights = simulate_patients(ids, 1), (ids >= 100) * 1.0
    expected = fit_model(data, "arm").concordance(weights=weights)
    assert fit_model(data).concordance(weights=weights) == pytest.approx(expected)


def test_ridge_of_noise_does_not_discriminate():
    data = simulate_patients(np.arange(200), 1)
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(200, 100))).add_prefix("x")
    results = fit_model(data.join(noise), f"ridge({', '.join(noise)})")
    assert results.concordance() < 0.56


def test_held_out_effects_are_saved_and_removed_with_the_rows():
    results = fit_model(simulate_patients(np.arange(200) // 2, 1))
    results.save(buffer := io.BytesIO())
    assert smaftsvm.load(buffer.getvalue()).concordance() == results.concordance()
    assert any(values.size >= 200 for values in results.record.fit.extras.values())
    results.remove_data()
    assert all(values.size < 200 for values in results.record.fit.extras.values())
