"""The default estimator on data that no smooth accelerated failure time model generates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.survfunc import survdiff

from smaftsvm import InputError, SemiparamAFT

INTERVAL = "Surv(lower, upper, type='interval2')"


def censor_times(time, end, **columns):
    return pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, **columns})


def fit_model(terms, data, outcome="Surv(time, status)", **options):
    results = SemiparamAFT.from_formula(f"{outcome} ~ {terms}", data).fit(**options)
    assert results.converged
    return results


def make_generators(count):
    return (np.random.default_rng([seed, 2027]) for seed in range(count))


def assert_coverage(intervals, expected, probability):
    """Fail if a binomial test at the 1% level rejects a coverage of `probability`."""
    lower, upper = np.array(intervals, dtype=float).T
    covered_count = np.sum((lower < expected) & (expected < upper))
    assert covered_count >= stats.binom.ppf(0.01, len(intervals), probability)


def test_proportional_hazards_with_a_plateau_keep_the_power_of_the_log_rank_test():
    grid, arm = np.linspace(0, 30, 30001), np.arange(646) % 2
    hazard = 0.9 * (1 - np.exp(-((grid / 1.1) ** 1.2))) + 1e-9 * grid
    statistics, intervals = [], []
    for rng in make_generators(20):
        time = np.interp(rng.exponential(size=646) / 0.7**arm, hazard, grid, right=99)
        data = censor_times(time, rng.uniform(3, 6.5, 646), arm=arm)
        results, log_rank = fit_model("arm", data), survdiff(data.time, data.status, arm)[0]
        statistics.append([results.test_terms().statistic["arm"], log_rank])
        table = results.get_standardized({"arm": [0, 1]}).rmst(4, "difference")
        intervals.append(table[["ci_lower", "ci_upper"]].iloc[0])
    assert_allclose(*np.mean(statistics, axis=0), rtol=0.1)
    control = np.exp(-hazard[grid <= 4])
    assert_coverage(intervals, 4 * np.mean(control**0.7 - control), 0.9)


def test_heaped_times_do_not_attenuate_the_slope():
    fits, row_count = [], 2500
    for rng in make_generators(20):
        x, insured = rng.normal(size=row_count), rng.integers(0, 2, row_count)
        time = np.ceil(np.exp(1.1 + 0.2 * x + 1.4 * insured + 1.3 * rng.normal(size=row_count)))
        time -= (time % 2 == 0) & (time > 2) & (rng.uniform(size=row_count) < 0.55)
        end = np.ceil(rng.exponential(18, row_count)).clip(max=28)
        fits.append(fit_model("x + insured", censor_times(time, end, x=x, insured=insured)))
    assert np.mean([results.params["x"] for results in fits]) == pytest.approx(0.2, abs=0.02)
    assert_coverage([results.conf_int().loc["x"] for results in fits], 0.2, 0.95)


def test_the_median_is_covered_where_survival_curves_cross():
    intervals, row_count = [], 2000
    for rng in make_generators(30):
        group = (rng.uniform(size=row_count) < 0.75) * 1
        is_early = rng.uniform(size=row_count) < 0.35
        early = np.where(is_early, rng.lognormal(3.47, 0.7, row_count), np.inf)
        treated, control = 340 * rng.weibull(1.2, row_count), rng.exponential(950, row_count)
        time = np.where(group, treated, np.minimum(early, control))
        results = fit_model(
            "group", censor_times(time, rng.uniform(60, 340, row_count), group=group)
        )
        table = results.get_prediction({"group": 0}).quantile(0.5)
        intervals.append(table[["ci_lower", "ci_upper"]].iloc[0])
    assert_coverage(intervals, 250, 0.88)


def test_the_score_test_has_power_under_delayed_entry_and_a_falling_hazard():
    group = (np.arange(400) % 3 == 0) * 1
    for rng in make_generators(10):
        start = rng.uniform(3, 120, 400)
        time = (start**0.15 + rng.exponential(size=400) / (0.35 * 2.2**group)) ** (1 / 0.15)
        data = censor_times(time, 720, start=start, group=group)
        results = fit_model("group", data, "Surv(start, time, status)")
        assert results.test_terms().pvalue["group"] < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_survival_at_the_first_visit_has_the_binomial_interval(seed):
    time = np.random.default_rng(seed).exponential(56 / np.log(2), 2000)
    data = pd.DataFrame({"lower": 28 * (time // 28), "upper": 28 * (time // 28 + 1)})
    table = fit_model("1", data, INTERVAL).get_prediction(data[:1]).survival(28)
    expected = stats.binomtest(int((time > 28).sum()), len(time)).proportion_ci()
    assert_allclose(table[["ci_lower", "ci_upper"]].iloc[0], expected, atol=0.01)


def simulate_current_status(rng, visit_sd, row_count=2000):
    group, visit = rng.integers(0, 2, row_count), rng.lognormal(np.log(12), visit_sd, row_count)
    has_failed = rng.lognormal(2.2 + 0.5 * group, 2) <= visit
    lower, upper = np.where(has_failed, 0, visit), np.where(has_failed, visit, np.inf)
    return pd.DataFrame({"lower": lower, "upper": upper, "group": group})


def test_current_status_at_nearly_one_time_raises_an_error_whose_advice_works():
    data = simulate_current_status(np.random.default_rng(0), 0.02)
    with pytest.raises(InputError, match=r'not identified.*dist="exponential"'):
        fit_model("group", data, INTERVAL)
    # With a common visit, the rates are in the ratio of the cumulative hazards there.
    hazards = -np.log(np.isinf(data.upper).groupby(data.group).mean())
    slope = fit_model("group", data, INTERVAL, dist="exponential").params["group"]
    assert slope == pytest.approx(np.log(hazards[0] / hazards[1]), abs=0.01)


def test_current_status_at_varied_times_identifies_the_slope():
    datasets = (simulate_current_status(rng, 1.0) for rng in make_generators(10))
    intervals = [fit_model("group", data, INTERVAL).conf_int().loc["group"] for data in datasets]
    assert_coverage(intervals, 0.5, 0.95)
    assert np.diff(intervals).max() < 1
