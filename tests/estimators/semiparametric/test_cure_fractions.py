"""Cure fractions, which a model has only if ``cure=`` gives their formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcome_cases import (
    INTERVAL,
    START_STOP,
    Case,
    add_delayed_entry,
    censor_at_visits,
    simulate_subjects,
)

RIGHT, LONG = "Surv(stop, status)", (15, 30)
GROUPS = pd.DataFrame({"g": [0, 1], "x": 0.0})
OBSERVATION_SCHEMES = {
    "exactly": lambda data: Case(RIGHT, data, {}),
    "to a tenth": lambda data: Case(RIGHT, data.assign(stop=np.ceil(10 * data["stop"]) / 10), {}),
    "after entry": lambda data: Case(START_STOP, add_delayed_entry(data), {}),
    "at visits": lambda data: Case(INTERVAL, censor_at_visits(data, exact=0, gap=0.5), {}),
}


def has_cure(results):
    return "cure" in results.record.fit.ancillary


@pytest.mark.parametrize("scheme", OBSERVATION_SCHEMES)
def test_cure_fractions_that_differ_by_group_are_recovered(scheme):
    cases = (
        OBSERVATION_SCHEMES[scheme](simulate_subjects(seed, 500, (0.3, 0.6), LONG))
        for seed in range(6)
    )
    fits = [case.model(cure="g").fit() for case in cases]
    assert_allclose(np.mean([fit.predict_cured(GROUPS) for fit in fits], 0), [0.3, 0.6], atol=0.04)
    assert np.mean([fit.params["g"] for fit in fits]) == pytest.approx(0.5, abs=0.08)
    assert "those who will fail" in " ".join(str(fits[0].summary()).split())


@pytest.mark.parametrize("scheme", OBSERVATION_SCHEMES)
def test_predictions_follow_unequal_plateaus_without_a_cure_formula(scheme):
    fits = [
        OBSERVATION_SCHEMES[scheme](simulate_subjects(seed, 500, (0.3, 0.6), LONG)).model().fit()
        for seed in range(6)
    ]
    plateaus = np.mean([fit.predict_survival(GROUPS, [15]) for fit in fits], axis=0)
    assert_allclose(plateaus.ravel(), [0.3, 0.6], atol=0.04)


def test_a_plateau_may_follow_a_continuous_covariate():
    for seed in range(4):
        data = simulate_subjects(seed, 300, end=LONG)
        cured = np.random.default_rng(seed + 100).logistic(size=300) < data["x"]
        data = data.assign(stop=data["stop"].mask(cured, 25.0), status=data["status"] & ~cured)
        assert Case(RIGHT, data, {"cure": "x"}).model().fit().cure_ratios().loc["x", "ci_lower"] > 1


@pytest.mark.parametrize("options", [{}, {"cure": False}], ids=str)
def test_there_is_no_cure_fraction_without_a_formula(options):
    case = Case(RIGHT, simulate_subjects(0, 500, (0.3, 0.6), LONG), options)
    assert not has_cure(case.model().fit(cov_type="none"))


def test_short_follow_up_gives_a_wide_interval_for_the_cure_fraction():
    def compute_intervals(end):
        fits = (
            Case(RIGHT, simulate_subjects(s, 500, (0.3, 0.6), end), {"cure": "g"}) for s in range(8)
        )
        tables = [case.model().fit().get_prediction(GROUPS).cured() for case in fits]
        return np.array([table[["ci_lower", "ci_upper"]].iloc[1] for table in tables])

    assert np.diff(compute_intervals(LONG)).max() < 0.15
    assert np.median(np.diff(compute_intervals((1.5, 3)))) > 0.45


def test_short_follow_up_does_not_rule_out_that_nobody_is_cured():
    cases = (
        Case(RIGHT, simulate_subjects(seed, 400, end=(2, 5)), {"cure": "1"}) for seed in range(10)
    )
    lowest = [case.model().fit().get_prediction(GROUPS).cured()["ci_lower"][0] for case in cases]
    assert np.count_nonzero(lowest) <= 2
