"""Calibration tables and observed survival curves."""

import io

import numpy as np
import pandas as pd
import pytest
from effect_cases import CASES, DATA, TRUNCATED, fit_case
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

from smaftsvm import InputError, SemiparamAFT


@pytest.fixture
def ax():
    figure = Figure(figsize=(5, 4), dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")


def fit_model(terms, data=DATA, **options):
    model = SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options)
    return model.fit(cov_type="none")


def test_calibration_is_kaplan_meier_with_greenwoods_variance():
    results = fit_case("plain")
    row, curve = results.calibration(6, bins=1).iloc[0], SurvfuncRight(DATA.time, DATA.status)
    last = curve.surv_times.searchsorted(6) - 1
    risk, se = 1 - curve.surv_prob[last], curve.surv_prob_se[last]
    size = risk * (1 - risk) / se**2
    bounds = proportion_confint(risk * size, size, method="wilson")
    predicted = 1 - results.predict_survival(times=[6]).mean(axis=None)
    assert_allclose(row, [len(DATA), predicted, risk, *bounds])


@pytest.mark.parametrize("case", CASES)
def test_a_true_model_is_calibrated_and_follows_the_observed_curves(case, ax):
    results = fit_case(case)
    table = results.calibration(4, bins=3, alpha=0.005)
    assert table["size"].sum() == results.nobs
    assert table["predicted"].between(table["ci_lower"], table["ci_upper"]).all()
    assert (table["ci_upper"] - table["ci_lower"] < 0.5).all()
    results.plot.observed("arm", ax=ax)
    for observed, expected in (ax.lines[:2], ax.lines[2:4]):
        at = np.arange(1, 7)
        steps = observed.get_ydata()[np.searchsorted(observed.get_xdata(), at + 1e-9) - 1]
        assert_allclose(np.interp(at, *expected.get_data()), steps, atol=0.09)


def test_turnbulls_curve_of_shared_visits_is_kaplan_meiers():
    curve = SurvfuncRight(DATA["upper"].fillna(DATA["lower"]), DATA["status"])
    row = fit_case("interval").calibration(5, bins=1).iloc[0]
    assert row["observed"] == pytest.approx(1 - curve.surv_prob[4], abs=1e-6)
    assert row["ci_upper"] - row["ci_lower"] == pytest.approx(3.92 * curve.surv_prob_se[4], rel=0.3)


def test_splitting_episodes_changes_no_diagnostic(ax):
    unsplit, episodes = fit_case("delayed"), fit_case("subjects")
    assert_allclose(episodes.calibration(4), unsplit.calibration(4), atol=0.03)
    episodes.plot.observed(times=[0, 1, 4], ax=ax)
    entered = [(TRUNCATED["start"].le(t) & TRUNCATED["time"].ge(t)).sum() for t in (0, 1, 4)]
    assert [int(text.get_text()) for text in ax.texts[2:]] == entered


def test_held_out_calibration_shows_overfitting():
    def compute_risk_difference(results, **options):
        return np.diff(results.calibration(4, bins=2, **options)["observed"])[0]

    optimism = []
    for rng in map(np.random.default_rng, range(3)):
        noise = pd.DataFrame(rng.normal(size=(len(DATA), 30))).add_prefix("n")
        results = fit_model(" + ".join(noise), DATA.join(noise), dispersion="1")
        in_sample = compute_risk_difference(results)
        optimism.append(in_sample - compute_risk_difference(results, folds=3))
        assert compute_risk_difference(results, new=DATA.join(noise)) == in_sample
    assert np.mean(optimism) > 0.1
    with pytest.raises(InputError, match="end of follow-up"):
        results.calibration(99)
    with pytest.raises(InputError, match="either new or folds"):
        results.calibration(4, DATA, folds=3)
