"""Standardized risk and calibration when covariates vary over time."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from smaftsvm import InputError, SemiparamAFT

SUBJECT_COUNT, TIME = 2000, 4.0


def simulate_episodes():
    """Subjects progress at a random time, after which time is accelerated by a factor of 5."""
    rng = np.random.default_rng(0)
    arm, onset = rng.integers(0, 2, SUBJECT_COUNT), rng.exponential(2, SUBJECT_COUNT)
    baseline = rng.lognormal(1.4 + 0.5 * arm, 0.7)
    time = np.minimum(baseline, onset + (baseline - onset) / 5)
    time = np.where(baseline > onset, time, baseline)
    subjects = pd.DataFrame({"id": range(SUBJECT_COUNT), "arm": arm, "time": time})
    before = subjects.assign(start=0.0, stop=np.minimum(time, onset), status=time <= onset)
    after = subjects.assign(start=onset, stop=time, status=True, progressed=1)[time > onset]
    return pd.concat([before.assign(progressed=0), after], ignore_index=True)


DATA = simulate_episodes()
BASELINE = DATA.query("start == 0")


@pytest.fixture(scope="module")
def results():
    formula = "Surv(start, stop, status) ~ arm + progressed"
    return SemiparamAFT.from_formula(formula, DATA, id="id").fit()


@pytest.mark.parametrize("data", [None, DATA], ids=["training", "data"])
def test_standardization_needs_every_time_varying_column(results, data):
    with pytest.raises(InputError, match="'progressed' must be in the settings") as error:
        results.get_standardized({"arm": [0, 1]}, data=data)
    suggestion = ast.literal_eval(re.search(r"{.*}", str(error.value))[0])
    table = results.get_standardized({"arm": [0, 1]} | suggestion, data=data).risk(TIME)
    expected = 1 - results.predict_survival({"arm": [0, 1], "progressed": [0, 0]}, [TIME])
    assert_allclose(table["estimate"], expected.iloc[:, 0], atol=1e-3)
    held = results.get_standardized({"arm": [0, 1]}, data=BASELINE).risk(TIME)
    assert_allclose(held["estimate"], table["estimate"])


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"new": DATA}], ids=["fit", "folds", "new"])
def test_calibration_follows_the_observed_paths(results, options):
    table = results.calibration(TIME, bins=1, **options).iloc[0]
    has_failed = BASELINE["time"] <= TIME
    standard_error = has_failed.std() / np.sqrt(SUBJECT_COUNT)
    assert table["observed"] == pytest.approx(has_failed.mean())
    assert table["predicted"] == pytest.approx(has_failed.mean(), abs=3 * standard_error)
    assert table["observed_events"] == has_failed.sum()
    assert table["expected_events"] == pytest.approx(
        has_failed.sum(), abs=3 * has_failed.sum() ** 0.5
    )


def test_calibration_detects_a_population_that_fails_sooner(results):
    table = results.calibration(TIME / 2, DATA.assign(start=DATA.start / 2, stop=DATA.stop / 2))
    assert (table["observed_events"] > 1.5 * table["expected_events"]).all()
    assert (table["ci_lower"] > table["predicted"]).all()
