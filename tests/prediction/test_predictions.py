from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_fit import FOUR_STEPS, dataset, known_results, normal_curve, normal_draws
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.errors import InputError
from smaftsvm.prediction import predictor

Z = norm.ppf(0.975)
NEW = pd.DataFrame({"x": [0.0, 1.0]}, index=["p", "q"])


@pytest.fixture
def step_results():
    """Row p survives 1, 2, 4 or 8 with equal probability, and row q three times as long."""
    return known_results("x", np.log([2, 3]))


@pytest.fixture
def lognormal():
    draws = normal_draws([1, 0.5], [0.03, 0.04])
    return known_results("x", [1, 0.5], data=dataset(2000), curve=normal_curve(), draws=draws)


@pytest.fixture(scope="module")
def fitted():
    data = simulate_study(300, censoring="early")
    return SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", data, dispersion="x").fit()


def test_step_predictions_match_closed_forms(step_results):
    assert_allclose(step_results.predict(NEW), [2, 6])
    assert_allclose(step_results.predict(NEW, which="linear"), np.log([2, 6]))
    assert_allclose(step_results.predict_quantile(NEW, [0.25, 0.6]), [[1, 4], [3, 12]])
    survival = step_results.predict_survival(NEW, [0, 1.5, 5, 99])
    assert_allclose(survival, [[1, 0.75, 0.25, 0], [1, 1, 0.75, 0]])
    assert list(survival.index) == ["p", "q"]
    assert list(survival.columns) == [0, 1.5, 5, 99]
    means = step_results.predict_rmst(NEW, [0, 0.5, 5, 1e9])
    assert_allclose(means, [[0, 0.5, 3, 3.75], [0, 0.5, 4.5, 11.25]])


def test_conditional_predictions_match_closed_forms(step_results):
    # After 1.5, row p has 0.5, 2.5 or 6.5 left; after 7, row q has 5 or 17.
    given = pd.Series({"q": 7, "p": 1.5})
    assert_allclose(step_results.predict_quantile(NEW, 0.5, given=given), [2.5, 5])
    assert_allclose(step_results.predict_survival(NEW, [0, 6], given=given), [[1, 1 / 3], [1, 0.5]])
    assert_allclose(step_results.predict_rmst(NEW, 6, given=given), [3, 5.5])
    assert_allclose(step_results.predict_rmst(NEW, 5, given=0), step_results.predict_rmst(NEW, 5))
    assert_allclose(step_results.predict_quantile(NEW, 0.5, given=[np.nan, 7]), [np.nan, 5])


def test_conditioning_beyond_the_last_step_is_finite_and_flagged(step_results):
    table = step_results.get_prediction(NEW).quantile(given=100)
    assert_allclose(table["quantile"], 0, atol=1e-10)
    assert table["extrapolated"].all()
    assert_allclose(step_results.predict_rmst(NEW, 5, given=100), 0, atol=1e-10)


def test_identity_scale_allows_negative_responses():
    curve = replace(FOUR_STEPS, values=np.array([-1.0, 0, 1, 2]))
    results = known_results("x", [-1, 3], curve=curve, transform="identity")
    assert_allclose(results.predict(NEW), [-1, 2])
    assert_allclose(results.predict_survival(NEW, -1.5), [[0.75], [1]])
    assert_allclose(results.predict_rmst(NEW, 0.5), [-0.625, 0.5])
    assert_allclose(results.predict_rmst(NEW, 2, given=-1.5), [4 / 3, 2])


def test_a_mean_intercept_is_moved_to_the_median():
    curve = replace(FOUR_STEPS, values=FOUR_STEPS.values + np.log(5))
    assert_allclose(known_results("x", [0, 0], curve=curve).predict(NEW), 5)


def test_restricted_mean_under_unequal_scale_matches_the_direct_sum():
    curve = normal_curve(500)
    results = known_results("x", [1, 0.5], curve=curve, spread_coef=[0.4], dispersion="x")
    x = np.random.default_rng(1).uniform(-3, 3, 200)
    times = np.exp((1 + 0.5 * x)[:, None] + np.exp(0.4 * x)[:, None] * curve.values)
    for tau in (0.5, 4, 1e6):
        expected = np.minimum(times, tau).mean(axis=1)
        assert_allclose(results.predict_rmst({"x": x}, tau), expected, rtol=1e-5)


def test_intervals_match_the_lognormal_formulas(lognormal):
    location, se = np.array([1, 1.5]), np.array([0.03, 0.05])
    prediction = lognormal.get_prediction(NEW)
    table = prediction.summary_frame()
    assert_allclose(table["ci_lower"], np.exp(location - Z * se))
    assert_allclose(table["ci_upper"], np.exp(location + Z * se))
    assert_allclose(np.log(table["obs_ci_upper"]), location + Z * np.hypot(1, se), rtol=2e-2)
    assert (np.log(table["obs_ci_lower"]) < location - Z).all()

    table = prediction.quantile(0.9, alpha=0.1)
    assert_allclose(np.log(table["ci_upper"]), location + 1.28155 + 1.64485 * se, rtol=1e-3)
    table = prediction.survival(3)
    assert_allclose(table["ci_lower"], norm.sf(np.log(3) - location + Z * se), atol=2e-3)
    assert_allclose(table["ci_upper"], norm.sf(np.log(3) - location - Z * se), atol=2e-3)

    def rmst(m):
        return np.exp(m + 0.5) * norm.cdf(np.log(3) - m - 1) + 3 * norm.sf(np.log(3) - m)

    table = prediction.rmst(3)
    assert_allclose(table["rmst"], rmst(location), rtol=1e-4)
    assert_allclose(table["ci_upper"], rmst(location + Z * se), rtol=2e-3)

    def remaining(m):
        return np.exp(m + norm.isf(norm.sf(np.log(2) - m) / 2)) - 2

    table = prediction.quantile(0.5, given=2)
    assert_allclose(table["ci_lower"], remaining(location - Z * se), rtol=5e-3)


def test_intervals_have_positive_width_outside_the_observed_times(lognormal):
    early, late = lognormal.get_prediction(NEW[:1]).survival([1e-6, 1e6]).itertuples()
    assert (early.survival, late.survival) == (1, 0)
    assert_allclose([1 - early.ci_lower, late.ci_upper], 3 / 2000, rtol=1e-2)


def test_extrapolation_and_tail_flags(step_results):
    # The last event is just before 9, and the tail starts at 6 for row p and at 18 for row q.
    table = step_results.get_prediction(NEW).survival([5, 7, 20])
    assert list(table.index) == ["p"] * 3 + ["q"] * 3
    assert list(table["parametric_tail"]) == [False, True, True, False, False, True]
    assert list(table["extrapolated"]) == [False, False, True] * 2
    assert table["ci_lower"].isna().all()
    table = step_results.get_prediction({"x": [0, 2]}).summary_frame()
    assert list(table["extrapolated"]) == [False, True]
    assert list(table["parametric_tail"]) == [False, False]
    assert table["obs_parametric_tail"].all()


def test_outside_the_range_of_a_smooth_is_finite_and_flagged(fitted):
    table = fitted.get_prediction({"x": [-2] * 3, "z": [0.7, -3, 1e6]}).summary_frame()
    assert np.isfinite(table.astype(float)).all(axis=None)
    assert list(table["extrapolated"]) == [False, True, True]


def test_an_extreme_dispersion_covariate_does_not_overflow(fitted):
    prediction = fitted.get_prediction({"x": [1e6, -1e6], "z": [0.5, 0.5]})
    for table in (prediction.summary_frame(), prediction.rmst(2), prediction.survival([0, 2])):
        assert np.isfinite(table.astype(float)).all(axis=None)


CALLS = {
    "median": lambda results, new: results.predict(new),
    "survival": lambda results, new: results.predict_survival(new, [1, 3]),
    "quantile": lambda results, new: results.predict_quantile(new, 0.3, given=1),
    "rmst": lambda results, new: results.predict_rmst(new, [2, 9]),
    "frame": lambda results, new: results.get_prediction(new).summary_frame().iloc[:, :5],
    "interval": lambda results, new: results.get_prediction(new).survival(2, given=1).iloc[:, 1:4],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_rows_do_not_affect_one_another(fitted, call, monkeypatch):
    new = simulate_study(7, seed=5)[["x", "z"]].set_axis(list("aabbccd"))
    expected = call(fitted, new)
    assert expected.index.equals(new.index)
    assert_allclose(call(fitted, new.iloc[[4]]), expected.iloc[[4]], rtol=1e-8)
    assert len(call(fitted, new.iloc[:0])) == 0
    assert call(fitted, new.assign(z=np.nan)).isna().all(axis=None)

    new.iloc[1, 0] = expected.iloc[1] = np.nan
    monkeypatch.setattr(predictor, "CHUNK_SIZE", 400)
    assert_allclose(call(fitted, new), expected, rtol=1e-8)


def test_no_new_data_means_the_training_rows(fitted):
    assert_allclose(fitted.fittedvalues, fitted.predict(simulate_study(300, censoring="early")))


def test_intervals_are_ordered_and_in_range(fitted):
    prediction = fitted.get_prediction(simulate_study(30, seed=2))
    times = [0, 0.01, 1, 3, 50, 1e9]
    for given in (None, 0, 2):
        survival = prediction.survival(times, given=given)
        rmst = prediction.rmst(times[:4], given=given)
        quantile = prediction.quantile([1e-6, 0.5, 1 - 1e-9], given=given)
        for table, upper_bound in ((survival, 1), (rmst, rmst["tau"]), (quantile, 1e305)):
            ordered = np.broadcast_arrays(
                0, table.ci_lower, table.iloc[:, 1], table.ci_upper, upper_bound
            )
            assert (np.diff(ordered, axis=0) >= 0).all()
    assert_array_equal(prediction.survival(0)[["ci_lower", "ci_upper"]], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.predict(NEW, which="mean"), "which must be one of"),
        (lambda r: r.predict_quantile(NEW, 50), "between 0 and 1.*50"),
        (lambda r: r.predict_survival(NEW, [1, -2]), "at least 0; got -2"),
        (lambda r: r.predict_survival(NEW), "times is missing"),
        (lambda r: r.predict_survival(NEW, pd.to_timedelta([1], unit="D")), "plain numbers"),
        (lambda r: r.predict_rmst(NEW, np.inf), "tau must be finite"),
        (lambda r: r.predict_rmst(NEW, 1, given=[1, 2, 3]), "there are 2 rows"),
        (lambda r: r.predict_rmst(NEW, 1, given=pd.Series([1, 2])), "index of given"),
        (lambda r: r.get_prediction(NEW).summary_frame(alpha=95), "alpha"),
        (lambda r: r.predict_survival(None, np.ones(10**6)), "limit of 50,000,000"),
        (lambda r: r.get_prediction().survival(np.ones(10**5)), "limit of 5,000,000"),
    ],
)
def test_invalid_arguments_raise(step_results, call, message):
    with pytest.raises(InputError, match=message):
        call(step_results)
