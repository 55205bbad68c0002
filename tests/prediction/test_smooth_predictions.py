"""Predictions under a smooth distribution, against closed forms and plain numerical integration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_fit import EXTREME, LOGISTIC, dataset, known_results, smooth_distribution, smooth_draws
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit, gamma

from smaftsvm import InputError
from smaftsvm.prediction import intervals, predictor
from smaftsvm.prediction.estimands import Estimand
from smaftsvm.results.subjects import encode

NEW = pd.DataFrame({"x": [-1.3, 0.0, 0.8]}, index=list("pqr"))
X = NEW["x"].to_numpy()
TWO_MODES = smooth_distribution(
    lambda u: -np.logaddexp(0, 2 * u) + np.log1p(-0.3 * expit(4 * (u + 3))),
    low=-12.0,
    high=16.0,
)
ANCILLARY_CASES = {
    "plain": {},
    "dispersion": {"dispersion": (-0.4, 0.3)},
    "power": {"dispersion": (-0.4, 0.3), "hazard": (-0.3, -0.9)},
    "all": {"dispersion": (-0.4, 0.3), "hazard": (0.2, 0.5), "cure": (-1.0, 1.5)},
}


def evaluate_ancillary(ancillary, name, x, absent=0.0):
    return ancillary[name][0] + ancillary[name][1] * x if name in ancillary else absent


def compute_survival(ancillary, x, time, distribution=LOGISTIC):
    """Return survival under ``known_results("x", [1, 0.5], origin=0.2)``, from the definition."""
    residual = (np.log(time + 1e-300) - 1.2 - 0.5 * x) / np.exp(
        evaluate_ancillary(ancillary, "dispersion", x)
    )
    base = expit(-residual) if distribution is LOGISTIC else distribution.survival_at(residual)
    cured = expit(evaluate_ancillary(ancillary, "cure", x, -np.inf))
    return cured + (1 - cured) * base ** np.exp(evaluate_ancillary(ancillary, "hazard", x))


def integrate(function, low, high):
    """Integrate by the midpoint rule, on a fine grid in log time."""
    edges = np.linspace(np.log(max(low, 1e-9)), np.log(high), 20_001)
    middles = np.exp((edges[1:] + edges[:-1]) / 2)
    return function(middles) @ np.diff(np.exp(edges))


def build_results(ancillary, distribution=LOGISTIC, **options):
    return known_results(
        "x", [1, 0.5], curve=distribution, ancillary=ancillary, origin=0.2, **options
    )


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
@pytest.mark.parametrize("given", [None, 2.0, 1e7])
def test_curves_and_quantiles_follow_the_definition(ancillary, given):
    results, start = build_results(ancillary), given or 0.0
    times = np.array([0, 0.1, 3, 40]) * max(start, 1)
    expected = compute_survival(ancillary, X[:, None], start + times) / compute_survival(
        ancillary, X[:, None], start
    )
    assert_allclose(results.predict_survival(NEW, times, given=given), expected, rtol=1e-9)

    floor = expit(evaluate_ancillary(ancillary, "cure", X, -np.inf)) / compute_survival(
        ancillary, X, start
    )
    for q in (0.01, 0.5, 0.9):
        actual = results.predict_quantile(NEW, q, given=given).to_numpy()
        assert list(np.isinf(actual)) == list(floor >= 1 - q)
        reached = compute_survival(ancillary, X, start + actual) / compute_survival(
            ancillary, X, start
        )
        assert_allclose(reached, np.maximum(1 - q, floor), rtol=1e-9)
    assert_allclose(results.predict(NEW), results.predict_quantile(NEW, 0.5))
    if "cure" in ancillary:
        assert_allclose(results.predict_cured(NEW, given=given), floor)


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
@pytest.mark.parametrize(
    "distribution", [LOGISTIC, EXTREME, TWO_MODES], ids=["logistic", "extreme", "two"]
)
@pytest.mark.parametrize("given", [None, 0.5, 12.0])
def test_restricted_means_match_numerical_integration(ancillary, distribution, given):
    start, horizons = given or 0.0, [0.001, 0.3, 4, 500]
    actual = build_results(ancillary, distribution).predict_rmst(NEW, horizons, given=given)
    for x, row in zip(X, actual.to_numpy(), strict=True):
        entry_survival = compute_survival(ancillary, x, start, distribution)
        areas = [
            integrate(
                lambda t, x=x: compute_survival(ancillary, x, start + t, distribution), 0, tau
            )
            for tau in horizons
        ]
        assert_allclose(row, np.array(areas) / entry_survival, rtol=1e-4)


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
def test_the_hazard_is_the_slope_of_minus_log_survival(ancillary):
    times = np.array([0.01, 1, 5, 300])
    after, before = (
        compute_survival(ancillary, X[:, None], times * (1 + step)) for step in (1e-4, -1e-4)
    )
    actual = build_results(ancillary).predict_hazard(NEW, times)
    assert_allclose(actual, np.log(before / after) / (2e-4 * times), rtol=1e-4, atol=1e-12)


def test_weibull_hazards_and_means():
    results, times = (
        build_results(ANCILLARY_CASES["dispersion"], EXTREME),
        np.linspace(0.01, 5, 400),
    )
    scale, shape = np.exp(1.2 + 0.5 * X)[:, None], np.exp(0.4 - 0.3 * X)[:, None]
    expected = shape / scale * (times / scale) ** (shape - 1)
    assert_allclose(results.predict_hazard(NEW, times), expected, rtol=2e-3)
    assert_allclose(results.predict_mean(NEW), (scale * gamma(1 + 1 / shape))[:, 0], rtol=2e-4)
    assert list(results.predict_hazard({"x": [0, 3]}, 0)[0]) == [0, np.inf]


def test_a_mean_is_infinite_where_the_tail_or_a_cure_fraction_makes_it_so():
    x = np.array([-1.0, 1.0, 1.3, 1.4])
    dispersion = np.exp(-0.4 + 0.3 * x)
    expected = np.where(dispersion < 1, np.exp(1.2 + 0.5 * x) / np.sinc(dispersion), np.inf)
    assert_allclose(
        build_results(ANCILLARY_CASES["dispersion"]).predict_mean({"x": x}), expected, rtol=1e-3
    )
    assert np.isinf(build_results(ANCILLARY_CASES["all"]).predict_mean(NEW)).all()
    # An exponential time has no memory.
    exponential = build_results({}, EXTREME)
    assert_allclose(exponential.predict_mean(NEW, given=9), np.exp(1.2 + 0.5 * X), rtol=2e-4)


def test_the_identity_scale():
    results = build_results(ANCILLARY_CASES["dispersion"], transform="identity")
    distribution = stats.logistic(1.2 + 0.5 * X, np.exp(-0.4 + 0.3 * X))
    assert_allclose(results.predict_mean(NEW), distribution.mean(), atol=1e-4)
    assert_allclose(results.predict_hazard(NEW, -1)[-1], distribution.pdf(-1) / distribution.sf(-1))
    capped = distribution.mean() - distribution.args[1] * np.logaddexp(
        0, (distribution.mean() + 2) / distribution.args[1]
    )
    assert_allclose(results.predict_rmst(NEW, -2), capped, atol=1e-4)


def test_an_offset_moves_the_location():
    data = dataset().assign(base=1.0)
    results = known_results("x + offset(base)", [1, 0.5], data=data, curve=LOGISTIC)
    assert_allclose(results.predict(NEW.assign(base=[0, 1, 2])), np.exp([1, 2, 3] + 0.5 * X))


def test_unavailable_estimands_raise():
    with pytest.raises(InputError, match="is a step function"):
        known_results("x", [1, 1]).predict_hazard(NEW, 1)
    with pytest.raises(InputError, match="no cure fraction"):
        build_results({}).predict_cured(NEW)


def test_tail_flags_cover_both_ends_of_the_distribution():
    results = build_results({}, replace(LOGISTIC, onset=-1.0, reach=1.0))
    table = results.get_prediction(NEW[1:2]).survival(np.exp(1.2 + np.array([-1.1, 0, 1.1])))
    assert list(table["parametric_tail"]) == [True, False, True]


PATHS = pd.DataFrame(
    {"id": list("babba"), "start": [4, 0, 1, 2, 3.0], "x": [-1, 0.5, 0, 2, 0.5]}, list("vwxyz")
).assign(stop=[9, 3, 2, 3, 5.0], status=[1, 0, 0, 0, 0])


def build_path_results(ancillary, **options):
    return build_results(ancillary, data=PATHS, outcome="start, stop, status", id="id", **options)


def compute_path_survival(ancillary, time):
    """Return subject b's survival, whose x is 0 up to time 2, 2 up to time 4, and then -1."""
    log_survival = exposure = 0.0
    for x, start, length in ((0, 0, 2), (2, 2, 2), (-1, 4, np.inf)):
        before = exposure
        exposure = exposure + np.clip(time - start, 0, length) * np.exp(-1.2 - 0.5 * x)
        shape, power = (
            np.exp(-evaluate_ancillary(ancillary, "dispersion", x)),
            np.exp(evaluate_ancillary(ancillary, "hazard", x)),
        )
        log_survival -= power * (np.log1p(exposure**shape) - np.log1p(before**shape))
    cured = expit(evaluate_ancillary(ancillary, "cure", 0, -np.inf))
    return cured + (1 - cured) * np.exp(log_survival)


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
@pytest.mark.parametrize("given", [None, 3.0])
def test_episodes_follow_the_cumulative_exposure_model(ancillary, given):
    results, times, start = (
        build_path_results(ancillary),
        np.array([0, 0.5, 2, 3.5, 20]),
        given or 0.0,
    )

    def expected(time):
        return compute_path_survival(ancillary, start + time) / compute_path_survival(
            ancillary, start
        )

    actual = results.predict_survival(None, times, given=given)
    assert list(actual.index) == ["b", "a"]
    assert_allclose(actual.loc["b"], expected(times))
    for q in (0.1, 0.4, 0.55):
        assert expected(results.predict_quantile(PATHS, q, given=given)["b"]) == pytest.approx(
            1 - q
        )
    area = quad(expected, 0, 20, points=[1, 2, 4])[0]
    assert results.predict_rmst(PATHS, 20, given=given)["b"] == pytest.approx(area, rel=1e-4)
    slopes = (
        np.log(
            compute_path_survival(ancillary, times[1:] - 1e-6)
            / compute_path_survival(ancillary, times[1:])
        )
        / 1e-6
    )
    assert_allclose(results.predict_hazard(PATHS, times[1:]).loc["b"], slopes, rtol=1e-4)
    if "cure" in ancillary:
        assert results.predict_cured(PATHS, given=given)["b"] == pytest.approx(expected(1e12))


@pytest.mark.parametrize("name", ["dispersion", "all"])
def test_splitting_a_row_changes_no_prediction(name, monkeypatch):
    results = build_path_results(
        ANCILLARY_CASES[name],
        draws=smooth_draws([1, 0.5], 0.1, LOGISTIC, ANCILLARY_CASES[name], 20),
    )
    assert (results.nobs, results.n_events) == (2, 1)
    monkeypatch.setattr(predictor, "CHUNK_SIZE", 300)
    split, unsplit = (
        results.get_prediction(),
        results.get_prediction(pd.DataFrame({"x": 0.5}, ["a"])),
    )
    for call in (
        lambda p: p.summary_frame(),
        lambda p: p.survival([0, 1, 8], given=2),
        lambda p: p.rmst([0, 1, 8]),
        lambda p: p.hazard([0, 1, 8]),
        lambda p: p.mean(),
    ):
        assert_allclose(
            call(split).loc[["a"]].astype(float), call(unsplit).astype(float), rtol=1e-4
        )


def test_a_path_with_a_missing_value_has_no_prediction():
    actual = build_path_results({}).predict(PATHS.assign(x=[-1, 0.5, np.nan, 2, 0.5]))
    assert_allclose(actual, [np.nan, np.exp(1.45)])


@pytest.mark.parametrize(
    ("count", "alpha", "df"), [(2000, 0.05, np.inf), (2000, 0.5, np.inf), (2000, 0.1, 6)]
)
def test_normal_draws_give_the_wald_interval(count, alpha, df):
    draws = smooth_draws([1.2, 0.5], np.array([0.1, 0]), LOGISTIC, count=count, df=df)
    prediction = build_results({}, draws=draws).get_prediction(NEW)
    margin = 0.1 * stats.t.ppf(1 - alpha / 2, min(df, 1e9))
    table = prediction.summary_frame(alpha)
    assert_allclose(np.log(table["ci_upper"] / table["median"]), margin, rtol=2e-3)
    table = prediction.survival(3, alpha=alpha)
    assert_allclose(table["ci_lower"], compute_survival({}, X, 3 * np.exp(margin)), rtol=1e-3)


def test_intervals_extrapolate_beyond_the_draws_at_small_alpha():
    draws = smooth_draws([1.2, 0.5], np.array([0.1, 0]), LOGISTIC, count=50)
    table = build_results({}, draws=draws).get_prediction(NEW).summary_frame(1e-6)
    assert_allclose(np.log(table["ci_upper"] / table["median"]), 0.489, rtol=0.05)


def build_noisy_results(ancillary):
    """Return a fit whose draws' curves cross, so that their variance changes fast with time."""
    rng = np.random.default_rng(0)
    draws = smooth_draws([1.2, 0.5], 0.3, LOGISTIC, ancillary, 60)
    knots = np.cumsum(np.diff(draws.knots, prepend=0) * rng.lognormal(0, 0.7, (60, 1)), axis=1)
    noisy = {name: coef + rng.normal(0, 0.5, coef.shape) for name, coef in draws.ancillary.items()}
    return build_results(ancillary, draws=replace(draws, knots=knots, ancillary=noisy))


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
@pytest.mark.parametrize("given", [None, 2])
def test_intervals_are_monotone_and_enclose_the_estimate(ancillary, given):
    prediction = build_noisy_results(ancillary).get_prediction(NEW[:1])
    times = np.append(0, np.geomspace(1e-4, 1e6, 80))
    tables = {
        -1: prediction.survival(times, given=given),
        1: prediction.rmst(times, given=given),
        2: prediction.quantile(expit(np.linspace(-9, 9, 80)), given=given),
    }
    for direction, table in tables.items():
        values = table.iloc[:, [2, 1, 3]].to_numpy()
        assert (values[:, :-1] <= values[:, 1:]).all()
        ordered = values[:: np.sign(direction)]
        # Restricted means are interpolated between scales, which shows where they level off.
        assert (ordered[1:] >= ordered[:-1] * (1 - 1e-7 * ("rmst" in table))).all()
    alone = prediction.survival(times[40], given=given)
    assert_allclose(alone["ci_upper"], tables[-1]["ci_upper"].iloc[40])
    assert list(tables[-1].iloc[0, 1:4]) == [1, 1, 1]


@pytest.mark.parametrize("ancillary", ANCILLARY_CASES.values(), ids=ANCILLARY_CASES)
def test_extreme_covariates_give_no_nan(ancillary):
    prediction = build_noisy_results(ancillary).get_prediction({"x": [1e6, -1e6, 40, -40, 0]})
    for given in (None, 0, 1e9):
        for table in (
            prediction.summary_frame(),
            prediction.survival([0, 2, 1e300], given=given),
            prediction.quantile([1e-9, 0.999], given=given),
            prediction.rmst([0, 2], given=given),
            prediction.mean(given=given),
            prediction.hazard([0, 2]),
        ):
            assert (table.astype(float) >= 0).all(axis=None)


def test_a_new_estimand_gets_a_confidence_interval():
    class MedianRatio(Estimand):
        def linked(self, distribution):
            return np.diff(distribution.quantile(None, np.array(0.5)))

        def reported(self, linked):
            return np.exp(linked)

    record = build_results({}, draws=smooth_draws([1, 0.5], 0.1, LOGISTIC, count=2000)).record
    profiles = encode(record, {"x": [0, 1]}).profiles
    actual = intervals.interval(MedianRatio(), record.build_predictor(), profiles, 0.05)
    assert_allclose(np.log(actual).ravel(), [0.5, 0.304, 0.696], atol=1e-3)
