"""Residuals and scores under delayed entry, intervals and time-varying covariates."""

import numpy as np
import pandas as pd
import pytest
from known_fit import EXTREME, known_results
from numpy.testing import assert_allclose
from scipy.integrate import quad

from smaftsvm import InputError

DELAYED, INTERVAL = "start, stop, status", "lower, upper, type='interval2'"


def build_exponential_results(data, outcome, **options):
    """Return the fit in which the hazard is exp(-x)."""
    return known_results("x", [0, 1], data=data, curve=EXTREME, outcome=outcome, **options)


def simulate_cohort(n, seed=0, decimals=12):
    rng = np.random.default_rng(seed)
    x, start = rng.normal(size=n).round(1), rng.uniform(-0.3, 1.5, n).clip(0).round(decimals)
    time, end = rng.exponential(np.exp(x)), start + rng.uniform(0.2, 3, n)
    stop = np.minimum(time, end).round(decimals)
    columns = {"x": x, "time": time, "start": start, "stop": stop, "status": time < end}
    return pd.DataFrame(columns).assign(w=rng.uniform(0.5, 2, n))


def compute_concordance(comparable, data):
    weights = comparable * np.outer(data["w"], data["w"])
    concordant = (1 + np.sign(data["x"].to_numpy() - data["x"].to_numpy()[:, None])) / 2
    return (weights * concordant).sum() / weights.sum()


def test_concordance_compares_a_failure_with_those_at_risk():
    data = simulate_cohort(300, decimals=1).query("stop > start")
    start, stop, event = (data[name].to_numpy() for name in ("start", "stop", "status"))
    survives_longer = (stop > stop[:, None]) | ((stop == stop[:, None]) & ~event)
    expected = compute_concordance(event[:, None] & survives_longer & (start < stop[:, None]), data)
    results = build_exponential_results(data, DELAYED, weights="w", id=range(len(data)))
    assert results.concordance() == pytest.approx(expected, abs=1e-12)


def test_concordance_compares_intervals_that_do_not_overlap():
    data = simulate_cohort(200)
    width = np.resize([0.5, 1.0, 2.0], 200)
    lower = np.floor(data["time"].to_numpy() / width) * width
    upper = np.where(lower >= 3, np.inf, lower + width)
    exact = (np.arange(200) % 5 == 0) & (lower < 3)
    lower[exact] = upper[exact]
    comparable = (upper[:, None] < lower) | ((upper[:, None] == lower) & ~exact)
    results = build_exponential_results(
        data.assign(lower=lower, upper=upper), INTERVAL, weights="w"
    )
    assert results.concordance() == pytest.approx(compute_concordance(comparable, data), abs=1e-12)
    with pytest.raises(InputError, match="interval or left censoring"):
        results.brier_score()
    with pytest.raises(InputError, match="interval or left censoring"):
        results.plot.residuals()


def test_the_brier_score_corrects_for_delayed_entry():
    population, times = simulate_cohort(60_000), np.array([0.3, 1, 2])
    survival = np.exp(-np.outer(np.exp(-population["x"]), times))
    observed = population.query("stop > start")
    actual = build_exponential_results(observed, DELAYED).brier_score(times=times)
    assert_allclose(actual, (survival * (1 - survival)).mean(axis=0), rtol=0.025)
    naive = build_exponential_results(observed, "stop, status").brier_score(times=times)
    assert naive.iloc[0] != pytest.approx(actual.iloc[0], rel=0.2)


def test_a_single_early_failure_does_not_take_all_the_weight():
    data = simulate_cohort(3000).query("stop > start > 0.2")
    early_event = pd.DataFrame({"x": 0.0, "start": 0.01, "stop": 0.02, "status": True}, [-1])
    scores = [
        build_exponential_results(rows, DELAYED).brier_score(times=1)
        for rows in (data, pd.concat([early_event, data]))
    ]
    assert_allclose(*scores)
    with pytest.raises(InputError, match="too few subjects had entered"):
        build_exponential_results(data, DELAYED).brier_score(times=0.1)


def test_martingale_residuals_count_the_hazard_since_entry():
    data = simulate_cohort(100).query("stop > start")
    expected = data["status"] - (data["stop"] - data["start"]) * np.exp(-data["x"])
    assert_allclose(
        build_exponential_results(data, DELAYED).residuals()["martingale"], expected, atol=2e-3
    )


def test_residuals_of_intervals():
    data = pd.DataFrame({"lower": [0, 1, 2, 3], "upper": [1, 3, 2, np.inf], "x": [0, 0, 0, 1]})
    table = build_exponential_results(data, INTERVAL).residuals()
    means = [
        quad(lambda t: (1 - t) * np.exp(-t), low, high)[0] / (np.exp(-low) - np.exp(-high))
        for low, high in ((0, 1), (1, 3))
    ]
    assert_allclose(table["martingale"], [*means, -1, -3 / np.e], atol=1e-3)
    middles = -np.log([(1 + np.exp(-1)) / 2, (np.exp(-1) + np.exp(-3)) / 2])
    assert_allclose(table["residual"], np.log([*middles, 2, 3 / np.e] / np.log(2)), atol=1e-3)


@pytest.mark.parametrize("ancillary", [{}, {"dispersion": (0.2, 0.3), "cure": (-1, 1)}])
def test_splitting_rows_changes_no_score(ancillary):
    data = simulate_cohort(150).query("stop > start").rename_axis("id").reset_index()
    cut = (data["start"] + data["stop"]) / 2
    episodes = pd.concat([data.assign(start=cut), data.assign(stop=cut, status=False)])
    unsplit = build_exponential_results(data, DELAYED, ancillary=ancillary)
    split = build_exponential_results(episodes, DELAYED, ancillary=ancillary, id="id")
    assert split.nobs == unsplit.nobs
    for new in (None, episodes):
        assert split.concordance(new) == pytest.approx(unsplit.concordance())
        assert_allclose(split.brier_score(new), unsplit.brier_score())
        table = split.residuals(new)
        assert_allclose(
            table["martingale"].groupby(level=0).sum(), unsplit.residuals()["martingale"]
        )
        assert_allclose(table["residual"][: len(data)], unsplit.resid)


def test_a_later_value_counts_in_concordance_but_cannot_leak_into_the_brier_score():
    data = simulate_cohort(200).assign(start=0.0).rename_axis("id").reset_index()
    late = data["stop"] > 0.5
    first = data.assign(stop=data["stop"].clip(upper=0.5), status=data["status"] & ~late)
    episodes = pd.concat([first, data[late].assign(start=0.5, x=5.0)])
    split, unsplit = (
        build_exponential_results(episodes, DELAYED, id="id"),
        build_exponential_results(data, "stop, status"),
    )
    assert_allclose(split.brier_score(), unsplit.brier_score())
    assert split.concordance() < unsplit.concordance()
    expected = episodes["status"] - (episodes["stop"] - episodes["start"]) * np.exp(-episodes["x"])
    assert_allclose(split.residuals()["martingale"], expected, atol=2e-3)
