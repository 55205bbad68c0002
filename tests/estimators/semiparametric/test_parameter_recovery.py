"""The default estimator on simulated data with known parameters, and its safeguards."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.regression.linear_model import OLS

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import load_gbsg, simulate_study
from smaftsvm.estimators.model_data import ModelData


def build_frame(log_time, end=np.inf, **columns):
    time = np.exp(log_time)
    return pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, **columns})


def fit(terms, data, cov_type="none", **options):
    model = SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options)
    results = model.fit(cov_type=cov_type)
    assert results.converged
    return results


def simulate_two_scales(seed, n, ratio, end):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, n)
    log_time = 1 + 0.5 * x + 0.7 * np.where(x, ratio, 1) * rng.normal(size=n)
    return build_frame(log_time, rng.uniform(end / 2, end, n), x=x)


def simulate_rounded_times(times, seed=0, n=4000):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, n)
    errors = 0.6 * stats.norm.ppf((rng.permutation(n) + 0.5) / n)
    errors -= pd.Series(errors).groupby(x).transform("mean").to_numpy()
    found = np.searchsorted(times, np.exp(0.75 + 0.3 * x + errors))
    time = np.take(times, found, mode="clip")
    return pd.DataFrame({"time": time, "status": found < len(times), "x": x})


def test_with_normal_errors_the_fit_is_least_squares():
    data = simulate_study(4000, censoring="none", seed=1).assign(z=0)
    data["time"] = np.exp(1 + 0.5 * data.x + 0.6 * np.random.default_rng(5).normal(size=4000))
    results, line = fit("x", data, "bootstrap"), stats.linregress(data.x, np.log(data.time))
    assert abs(results.params["x"] - line.slope) < 0.3 * line.stderr
    assert_allclose(results.bse["x"], line.stderr, rtol=0.05)
    residual = np.log(data.time) - line.intercept - line.slope * data.x
    normal = np.sum(stats.norm.logpdf(residual, scale=residual.std()) - np.log(data.time))
    assert -1 < results.llf - normal < 6


def test_unequal_scale_does_not_bias_the_median_effect():
    data = simulate_two_scales(0, 20_000, 1.5, 4)
    results = fit("x", data)
    median_effect = np.log(results.time_ratios(quantile=0.5)["time_ratio"])
    assert_allclose(median_effect, 0.5, atol=0.05)
    assert_allclose(results.predict({"x": 0}, which="linear"), 1, atol=0.05)
    assert_allclose(results.spread_ratios()["spread_ratio"], 1.5, rtol=0.06)
    assert fit("x", data, dispersion="1").params["x"] < 0.38
    assert "x, quantile 0.25" in str(results.summary())
    early = np.log(results.time_ratios(quantile=0.1)["time_ratio"])
    assert_allclose(early, 0.5 + 0.35 * stats.norm.ppf(0.1), atol=0.04)
    quantiles = np.log(results.predict_quantile(pd.DataFrame({"x": [0, 1]}), 0.1))
    assert_allclose(early, np.diff(quantiles))


def test_under_heavy_censoring_the_summary_shows_observed_quantiles():
    results = fit("x", simulate_two_scales(1, 40_000, 1.5, 2))
    for level in (0.05, 0.1):
        effect = np.log(results.time_ratios(quantile=level)["time_ratio"])
        assert_allclose(effect, 0.5 + 0.35 * stats.norm.ppf(level), atol=0.04)
    summary = str(results.summary())
    assert "x, quantile 0.1" in summary
    assert "x, quantile 0.5" not in summary


def test_the_intercept_is_the_median_under_heavy_censoring():
    results = fit("x", simulate_two_scales(2, 5000, 1, 2.2))
    assert_allclose(results.params["Intercept"], np.log(results.predict({"x": 0})), atol=0.02)


def test_the_regularized_scale_model_widens_intervals_under_equal_scale():
    fits = [
        [
            fit("x", simulate_two_scales(seed, 400, 1, 4), "bootstrap", dispersion=d)
            for d in (None, "1", "x")
        ]
        for seed in range(20)
    ]
    tables = [[one.time_ratios(quantile=0.5).loc["x"] for one in three] for three in fits]
    effects = np.log(
        [[row[["time_ratio", "ci_lower", "ci_upper"]] for row in three] for three in tables]
    )
    default, equal, free = effects[..., 0].T
    assert np.abs(default - equal).mean() < 0.7 * np.abs(free - equal).mean()
    default, equal, free = np.mean(effects[..., 2] - effects[..., 1], axis=0)
    # The default also allows for a departure in the hazard, which `free` assumes away.
    assert 1.15 * equal < default < 1.25 * free


def test_the_scale_acts_about_the_median_of_a_skewed_distribution():
    rng = np.random.default_rng(3)
    x = rng.uniform(-1.7, 1.7, 20_000)
    errors = np.where(rng.uniform(size=len(x)) < 0.3, -3, stats.norm.isf(2 / 7) / 2)
    errors += rng.normal(size=len(x)) / 2
    new = pd.DataFrame({"x": [-1.5, 0, 1.5]})
    results = fit("x", build_frame(0.5 * x + np.exp(0.5 * x) * errors, x=x))
    assert_allclose(results.predict(new, which="linear"), 0.5 * new.x, atol=0.05)
    assert_allclose(results.spread_ratios()["spread_ratio"], np.exp(0.5), rtol=0.015)


def test_the_scale_ignores_the_coding_and_is_bounded_for_a_far_row():
    gbsg = load_gbsg().rename(columns={"rfstime": "time"})
    first, second = (fit(f"C(grade, {c}) + pgr", gbsg) for c in ("Treatment(2)", "Sum"))
    assert_allclose(first.predict_quantile(q=0.2), second.predict_quantile(q=0.2), rtol=1e-5)
    far = pd.DataFrame({"grade": 2, "pgr": [gbsg.pgr.mean() + 3 * gbsg.pgr.std(), 2380]})
    widths = np.log(first.predict_quantile(far, [0.25, 0.75])).diff(axis=1).iloc[:, 1]
    assert_allclose(*widths)


def test_early_deaths_leave_the_median_in_the_later_mode():
    rng = np.random.default_rng(4)
    x = rng.normal(size=5000)
    log_time = 7 + 0.3 * x + 0.6 * rng.normal(size=5000) - 4 * (rng.uniform(size=5000) < 0.3)
    results = fit("x", build_frame(log_time, rng.uniform(1000, 4000, 5000), x=x))
    assert_allclose(results.predict({"x": 0}), 781, rtol=0.05)
    assert_allclose(results.predict_survival({"x": 0}, [150]), 0.7, atol=0.02)


def test_a_plateau_is_followed_and_the_distribution_stays_proper():
    rng = np.random.default_rng(5)
    log_time = np.where(rng.uniform(size=4000) < 0.4, 99, np.log(7 * rng.exponential(size=4000)))
    results = fit("x", build_frame(log_time, rng.uniform(40, 80, 4000), x=rng.normal(size=4000)))
    times = np.array([2, 12.5, 40, 70])
    expected = 0.4 + 0.6 * np.exp(-times / 7)
    assert_allclose(results.predict_survival({"x": 0}, times).iloc[0], expected, atol=0.02)
    late = np.exp([6, 10, 20])
    hazards = results.predict_hazard({"x": 0}, late).iloc[0] * late
    assert (np.diff(hazards) > -1e-2 * hazards.min()).all()


@pytest.mark.parametrize("unit", [1, 30.4375])
def test_times_found_at_regular_visits_are_intervals(unit):
    times = [1, 2, 3, 4, 5]
    data = simulate_rounded_times(times)
    results = fit("x", data.assign(time=data.time * unit))
    assert_allclose(results.params, [0.75 + np.log(unit), 0.3], atol=0.02)
    first = stats.norm.sf(np.log(times[0]), 0.75, 0.6)
    assert_allclose(results.predict_survival({"x": 0}, [times[0] * unit]), first, atol=0.015)
    assert "resolution=0" in " ".join(results.summary().notes)


def test_irregular_visits_given_as_intervals_recover_the_coefficients():
    times = np.array([0.7, 1.5, 2.4, 4, 6.1])
    data = simulate_rounded_times(times)
    previous = np.append(0, times)[times.searchsorted(data.time)]
    data = data.assign(
        lower=data.time.mask(data.status, previous), upper=data.time.where(data.status)
    )
    results = SemiparamAFT.from_formula("Surv(lower, upper, type='interval2') ~ x", data).fit()
    assert_allclose(results.params, [0.75, 0.3], atol=0.02)
    assert_allclose(
        results.predict_survival({"x": 0}, [0.7]), stats.norm.sf(np.log(0.7), 0.75, 0.6), atol=0.015
    )


def test_ties_that_are_stated_to_be_exact_get_no_spikes():
    results = fit("x", simulate_rounded_times([1, 2, 3, 4, 5]), "bootstrap", resolution=0)
    assert 0.15 < results.params["x"] < 0.28
    assert results.bse["x"] > 0.01


def test_narrow_intervals_agree_with_the_difference_of_survivals(monkeypatch):
    data = simulate_rounded_times(np.arange(1, 200) / 20, n=1500)
    approximate = fit("x", data, "bootstrap")
    monkeypatch.setattr(ModelData, "build", partial(ModelData.build, min_width=0.0))
    exact = fit("x", data)
    assert ((approximate.params - exact.params).abs() < 0.05 * approximate.bse).all()
    assert abs(approximate.llf - exact.llf) < 0.5


def simulate_many_columns(seed, n, p):
    rng = np.random.default_rng(seed)
    columns = {f"x{j}": rng.normal(size=n) for j in range(p)}
    return build_frame(0.3 * columns["x0"] + rng.normal(size=n), **columns)


def test_many_columns_do_not_shrink_the_standard_errors():
    fits = [
        fit(".", simulate_many_columns(seed, 1000, 60), "bootstrap", dispersion="1")
        for seed in range(4)
    ]
    assert_allclose([one.bse.mean() for one in fits], 1 / np.sqrt(1000 - 60), rtol=0.08)


def test_many_columns_do_not_shrink_the_distribution():
    fits = [fit(".", simulate_many_columns(seed, 100, 35), dispersion="1") for seed in range(12)]
    ranges = [np.log(one.predict_quantile(q=[0.1, 0.9]).iloc[0]).diff().iloc[1] for one in fits]
    assert_allclose(np.mean(ranges), 2 * stats.norm.ppf(0.9), rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_extreme_outliers_do_not_widen_the_central_quantiles(seed):
    rng = np.random.default_rng(seed)
    x, errors = rng.normal(size=2000), 0.05 * rng.normal(size=2000)
    errors += 60 * rng.normal(size=2000) * (rng.uniform(size=2000) < 0.1)
    results = fit("x", build_frame(0.5 * x + errors, x=x))
    quartiles = np.log(results.predict_quantile({"x": 0}, [0.25, 0.75]).iloc[0])
    assert_allclose(quartiles, 0.05 * stats.norm.ppf([2 / 9, 7 / 9]), rtol=0.25)


@pytest.mark.parametrize("clustered", [False, True])
def test_duplicated_rows_do_not_increase_the_distribution_edf(clustered):
    data = simulate_study(300, seed=7).assign(subject=range(300))
    copies = data.loc[data.index.repeat(5)]
    if clustered:
        noise = np.random.default_rng(0).lognormal(0, 1e-3, len(copies))
        copies = copies.assign(time=copies.time * noise)
    plain, copied = fit("x", data), fit("x", copies, groups="subject" if clustered else None)
    sizes = [float(results.record.fit.extras["all_edf"]) for results in (plain, copied)]
    assert abs(sizes[0] - sizes[1]) < 0.5


@pytest.mark.parametrize("option", [{"loss": "huber"}, {"delta": 1.0}, {"method": "quadprog"}])
def test_a_loss_selects_buckley_james_and_raises_with_the_likelihood(option):
    model = SemiparamAFT.from_formula("Surv(time, status) ~ x", simulate_study(100))
    assert model.fit(cov_type="none").settings["censoring"] == "likelihood"
    assert model.fit(cov_type="none", **option).settings["censoring"] == "buckley-james"
    with pytest.raises(InputError, match="has no loss"):
        model.fit(censoring="likelihood", **option)


@pytest.mark.parametrize("seed", range(4))
def test_the_interval_of_a_regularized_scale_ratio_covers_the_unregularized_estimate(seed):
    data = simulate_two_scales(seed, 3000, 1.04, 30)
    regularized, stated = (
        fit("x", data, "bootstrap", dispersion=formula).spread_ratios().loc["x"]
        for formula in (None, "x")
    )
    assert regularized["ci_lower"] < stated["spread_ratio"] < regularized["ci_upper"]
    assert np.log(regularized["ci_upper"] / regularized["ci_lower"]) < 1.5 * np.log(
        stated["ci_upper"] / stated["ci_lower"]
    )


def test_with_many_columns_errors_are_never_below_those_of_the_efficient_estimator():
    ratios = []
    for rng in map(np.random.default_rng, range(8)):
        x, y = pd.DataFrame(rng.normal(size=(400, 26))).add_prefix("x"), rng.normal(size=400)
        errors = fit(".", build_frame(y, **x), "bootstrap", dispersion="1").bse
        ratios.append((errors / OLS(y, x.assign(constant=1)).fit().bse).mean())
    # Under normal errors, Wilcoxon scores have an efficiency of 3 / π.
    assert 1 < np.mean(ratios) < 1.04 * np.sqrt(np.pi / 3)


def test_a_first_possible_day_does_not_shrink_the_effects():
    rng = np.random.default_rng(10)
    x, first = rng.normal(size=4000), np.log(rng.uniform(2, 2.2, 4000))
    log_time = np.maximum(2.5 + 0.8 * x + 1.2 * rng.normal(size=4000), first)
    results = fit("x", build_frame(log_time, rng.uniform(20, 100, 4000), x=x), "bootstrap")
    assert abs(results.params["x"] - stats.linregress(x, log_time).slope) < 0.05


def test_a_plateau_just_below_one_half_does_not_inflate_the_intercept_error():
    rng = np.random.default_rng(0)
    failures = np.log(stats.expon.ppf((np.arange(216) + 0.5) / 216))
    data = build_frame(np.append(failures, np.full(184, 9.0)), 200, x=rng.normal(size=400))
    # The binomial error of the curve, over the density of log time at its median.
    median = -np.log(1 - 0.5 / 0.54)
    expected = 0.5 / np.sqrt(400) / (0.04 * median)
    assert_allclose(fit("x", data, "bootstrap").bse["Intercept"], expected, rtol=0.4)


def test_episodes_do_not_trigger_the_confounding_adjustment():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=60) for name in "abcdefz"}
    rows = build_frame(rng.normal(size=60), id=np.arange(60), **columns).loc[
        np.arange(60).repeat(10)
    ]
    step = np.tile(np.arange(10), 60)
    rows = rows.assign(
        start=rows.time * step / 10,
        stop=rows.time * (step + 1) / 10,
        status=step == 9,
        w=rng.normal(size=600),
    )
    formula = "Surv(start, stop, status) ~ a + b + c + d + e + f + w + s(z)"
    results = SemiparamAFT.from_formula(formula, rows, id="id").fit(cov_type="none")
    assert results.edf < 8 + 2


def test_a_very_wide_factor_is_left_out_of_the_scale():
    rng = np.random.default_rng(0)
    data = build_frame(rng.normal(size=1200), x=rng.normal(size=1200), g=np.arange(1200) % 102)
    assert fit("x + C(g)", data).record.fit.ancillary["dispersion"].names == ("x",)
