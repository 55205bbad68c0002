"""Equivalent representations of a dataset must give the same fit, and the same standard errors."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcome_cases import (
    CASES,
    START_STOP,
    Case,
    add_time_varying_x,
    simulate_subjects,
    split_episodes,
)

every_case = pytest.mark.parametrize("name", CASES)
NEW = pd.DataFrame({"g": [0, 1], "x": [0.5, -1.0], "z": [0.2, 0.7]})


def assert_same_fit(one, other, unit=1.0, tolerance=1e-7):
    assert (one.nobs, one.n_events, one.quantile) == (other.nobs, other.n_events, other.quantile)
    assert_allclose(one.params.iloc[1:], other.params.iloc[1:], atol=tolerance)
    assert_allclose(one.bse, other.bse, atol=tolerance)
    survival = other.predict_survival(NEW, [2 * unit, 4 * unit])
    assert_allclose(one.predict_survival(NEW, [2, 4]), survival, atol=tolerance)
    if unit == 1:
        assert one.llf == pytest.approx(other.llf, abs=100 * tolerance)


@pytest.mark.parametrize("name", ["right", "cure"])
@pytest.mark.parametrize("id", [None, "id"])
def test_an_entry_at_zero_changes_nothing(name, id):
    case = CASES[name]
    assert_same_fit(case.model().fit(), case._replace(outcome=START_STOP).model(id=id).fit())


@pytest.mark.parametrize("name", ["right", "delayed", "rounded changing", "cure changing"])
@pytest.mark.parametrize(
    ("terms", "options"),
    [("g + x", {}), ("g + s(x)", {"weights": "w"}), ("g + x + s(z)", {"groups": "site"})],
)
def test_splitting_rows_changes_nothing(name, terms, options):
    case = CASES[name]
    cuts = np.random.default_rng(0).uniform(0, 4, len(case.data))
    episodes = case._replace(outcome=START_STOP, data=split_episodes(case.data, cuts))
    assert len(episodes.data) > len(case.data) + 50
    assert_same_fit(
        case.model(terms, **options).fit(), episodes.model(terms, id="id", **options).fit()
    )


@every_case
def test_the_order_of_rows_changes_nothing(name):
    case = CASES[name]
    shuffled = case.data.sample(frac=1, random_state=0)
    assert_same_fit(case.model("g + x + s(z)").fit(), case.model("g + x + s(z)", shuffled).fit())


@every_case
def test_the_unit_of_time_changes_nothing(name):
    case, unit = CASES[name], 365.25
    times = case.data.filter(["start", "stop", "lower", "upper"]) * unit
    options = {key: value * unit for key, value in case.options.items() if key == "resolution"}
    assert_same_fit(
        case.model().fit(), case.model(data=case.data.assign(**times), **options).fit(), unit
    )


@every_case
def test_frequency_weights_are_repeated_subjects(name):
    case = CASES[name]
    copies = pd.concat(
        [
            case.data[case.data["count"] > k].assign(id=lambda d, k=k: 3 * d["id"] + k)
            for k in range(3)
        ]
    )
    weighted = case.model(weights="count", weight_type="frequency").fit()
    assert_same_fit(weighted, case.model(data=copies).fit(), tolerance=1e-6)


def test_sampling_weights_average_one_over_the_subjects_that_are_taken():
    dataset = CASES["changing"].model(weights="w").prepared.dataset
    taken = dataset.take(np.flatnonzero(dataset.subjects % 2))
    assert taken.weights[np.unique(taken.subjects, return_index=True)[1]].mean() == pytest.approx(1)


def test_memory_is_linear_in_the_episodes_of_subjects_with_many_gaps():
    def measure_peak_per_row(episode_count):
        data = add_time_varying_x(simulate_subjects(0, 30), gaps=False)
        for time in 4 * np.arange(1, episode_count) / episode_count:
            data = split_episodes(data, time)
        data = data.assign(start=data["start"] + (data["stop"] - data["start"]) / 2)
        model = Case(START_STOP, data, {"id": "id"}).model()
        tracemalloc.start()
        model.fit(cov_type="none")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / len(data)

    assert measure_peak_per_row(200) < 1.5 * measure_peak_per_row(50)


@pytest.mark.parametrize("groups", [None, "site"])
def test_splitting_into_many_episodes_keeps_the_edf_and_standard_errors(groups):
    data = simulate_subjects(0, 400)
    data = data.assign(stop=data["stop"] * np.exp(0.4 * np.sin(6 * data["z"])))
    whole = Case(START_STOP, data, {"id": "id", "groups": groups})
    for time in np.arange(1, 16) / 2:
        data = split_episodes(data, time)
    # So slight a change keeps the rows from being merged.
    data = data.assign(x=data["x"] + 1e-6 * data["start"])
    one, many = (whole.model("g + x + s(z)", rows).fit() for rows in (None, data))
    assert many.edf == pytest.approx(one.edf, abs=0.4)
    assert_allclose(many.bse, one.bse, rtol=0.1)


def test_rounded_times_among_intervals_are_intervals_too():
    case = CASES["interval"]
    exact, upper = case.data["lower"] == case.data["upper"], np.ceil(4 * case.data["upper"]) / 4
    rounded = case.data.assign(upper=case.data["upper"].mask(exact, upper))
    points, intervals = (
        rounded.assign(lower=rounded["lower"].mask(exact, upper - width)) for width in (0, 0.25)
    )
    one, other = case.model(data=points, rounding="up").fit(), case.model(data=intervals).fit()
    assert one.settings["resolution"] == 0.25
    assert_allclose((one.params - other.params) / one.bse, 0, atol=0.05)
