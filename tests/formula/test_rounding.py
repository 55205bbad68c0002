"""How rounded times are inferred, converted to bounds, fitted, reported and saved."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import smaftsvm
from smaftsvm import InputError, SemiparamAFT

RECORDERS = {
    "up": np.ceil,
    "down": np.floor,
    "nearest": np.round,
    "midpoint": lambda time: np.floor(time) + 0.5,
}


def simulate_data(record_time, median=5.0, row_count=5000, sigma=1.3):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, row_count)
    time, end = median * rng.lognormal(0.7 * group, sigma), rng.uniform(0, 12 * median, row_count)
    columns = {"time": record_time(np.minimum(time, end)), "status": time <= end, "group": group}
    return pd.DataFrame(columns)


def build_model(data, outcome="Surv(time, status)", terms="group", **options):
    return SemiparamAFT.from_formula(f"{outcome} ~ {terms}", data, **options)


def get_outcome(data, *arguments, **options):
    return build_model(data, *arguments, **options).prepared.dataset.outcome


def assert_near_truth(results, expected):
    assert (np.abs(results.params - expected) < 3 * results.bse).all(), results.params


@pytest.mark.parametrize(
    ("recorder", "median", "rounding", "note"),
    [
        ("up", 5, None, "rounded up"),
        ("up", 1.5, "up", "rounded up"),
        ("down", 5, "down", "rounded down"),
        ("down", 1.5, "down", "rounded down"),
        ("nearest", 5, None, "nearest 1"),
        ("nearest", 1.5, "nearest", "nearest 1"),
        ("midpoint", 1.5, None, "midpoints"),
    ],
)
def test_coefficients_are_recovered_and_the_rounding_is_reported(recorder, median, rounding, note):
    results = build_model(simulate_data(RECORDERS[recorder], median), rounding=rounding).fit()
    assert_near_truth(results, [np.log(median), 0.7])
    assert note in " ".join(results.summary().notes)


@pytest.mark.parametrize("unit", [1, 30.4375, 1 / 12])
@pytest.mark.parametrize(
    ("recorder", "median", "expected"),
    [
        ("up", 5, "up"),
        ("up", 15, "up"),
        ("up", 300, "nearest"),
        ("nearest", 5, "nearest"),
        ("down", 30, "nearest"),
        ("midpoint", 5, "midpoint"),
    ],
)
def test_the_default_rounding_does_not_depend_on_the_unit(recorder, median, expected, unit):
    outcome = get_outcome(simulate_data(lambda time: unit * RECORDERS[recorder](time), median))
    assert (outcome.rounding, outcome.resolution) == (expected, pytest.approx(unit))


def test_many_zeros_raise_an_error_whose_suggestions_work():
    data = simulate_data(np.floor)
    with pytest.raises(InputError, match="events are at time 0") as error:
        build_model(data)
    suggestions = re.findall(r'rounding="(\w+)"', str(error.value))
    assert suggestions == ["down", "nearest"]
    assert [get_outcome(data, rounding=name).rounding for name in suggestions] == suggestions


@pytest.mark.parametrize("placeholder", [0.001, 0.1, 0.5])
@pytest.mark.parametrize(("median", "rounding"), [(2, "down"), (2, "nearest"), (20, None)])
def test_a_placeholder_for_zero_equals_zero(placeholder, median, rounding):
    data = simulate_data(np.floor, median)
    replaced = data.assign(time=data["time"].replace(0, placeholder))
    expected = get_outcome(data, rounding=rounding)
    prepared = build_model(replaced, rounding=rounding).prepared
    replayed, known = prepared.encoder.encode_outcome(replaced)
    for outcome in (prepared.dataset.outcome, replayed.take(known)):
        assert (outcome.resolution, outcome.rounding) == (1, expected.rounding)
        assert_array_equal([outcome.lower, outcome.upper], [expected.lower, expected.upper])


@pytest.mark.parametrize(
    ("rounding", "lower", "upper"),
    [
        ("up", [0, 0, 2, 2, 5], [1, 1, 3, np.inf, np.inf]),
        ("nearest", [0, 0.5, 2.5, 2, 5], [0.5, 1.5, 3.5, np.inf, np.inf]),
        ("down", [0, 1, 3, 2.5, 5], [1, 2, 4, np.inf, np.inf]),
    ],
)
def test_bounds_of_events_and_censored_rows(rounding, lower, upper):
    data = {"time": [0, 1, 3, 2, 5, 0], "status": [1, 1, 1, 0, 0, 0]}
    outcome = get_outcome(data, terms="1", resolution=1, rounding=rounding).to_intervals()
    assert_allclose(np.exp([outcome.lower, outcome.upper]), [lower, upper])


@pytest.mark.parametrize(("rounding", "shift"), [("up", 0), ("nearest", 0.5), ("down", 1)])
def test_entries_move_to_the_end_of_their_unit_and_episodes_stay_contiguous(rounding, shift):
    data = {"id": [1, 1, 2, 3], "start": [0, 2, 1, 3], "stop": [2, 3, 4, 6], "status": [0, 1, 1, 1]}
    options = {"id": "id", "resolution": 1, "rounding": rounding}
    outcome = get_outcome(data, "Surv(start, stop, status)", "1", **options).to_intervals()
    assert_allclose(np.exp(outcome.entry), [0, 2 + shift, 1 + shift, 3 + shift])
    assert_allclose(np.exp(outcome.lower), np.array([2, 2, 3, 5]) + shift)
    assert outcome.lower[0] == outcome.entry[1]


@pytest.mark.parametrize("rounding", ["down", "nearest"])
def test_survival_is_recovered_under_rounded_delayed_entry(rounding):
    rng, record_time = np.random.default_rng(0), RECORDERS[rounding]
    group, start = rng.integers(0, 2, 12_000), rng.uniform(-3, 6, 12_000).clip(0)
    time, end = 4 * rng.lognormal(0.7 * group, 0.8), start + rng.uniform(0, 15, 12_000)
    data = pd.DataFrame({"group": group, "status": time <= end, "id": range(12_000)})
    # A late entry within the first unit would be recorded as the origin.
    start = np.where(start > 0, start + 1, 0)
    data = data.assign(start=record_time(start), stop=record_time(np.minimum(time, end)))
    data = data.query("stop > start or start == 0")
    results = build_model(data, "Surv(start, stop, status)", id="id", rounding=rounding).fit()
    assert_near_truth(results, [np.log(4), 0.7])
    survival = results.predict_survival({"group": 0}, [3, 8]).iloc[0]
    assert_allclose(survival, stats.lognorm.sf([3, 8], 0.8, scale=4), atol=0.025)


def test_integer_measurements_are_rounded_to_the_nearest():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 2000)
    data = {"y": np.round(3 + group + 1.5 * rng.normal(size=2000)), "group": group}
    assert_near_truth(build_model(data, "Surv(y)", transform="identity").fit(), [3, 1])


def test_arrays_and_saved_files_keep_the_rounding(tmp_path):
    data = simulate_data(np.floor, row_count=400)
    expected = build_model(data, rounding="down").fit()
    results = SemiparamAFT(data["time"], data["status"], data["group"], rounding="down").fit()
    assert_allclose(results.params, expected.params)
    results.save(tmp_path / "model")
    loaded = smaftsvm.load(tmp_path / "model")
    assert loaded.summary().notes == expected.summary().notes
    pd.testing.assert_frame_equal(loaded.residuals(), expected.residuals())
    pd.testing.assert_frame_equal(loaded.residuals(data), expected.residuals(data))


def test_invalid_rounding_options():
    data = simulate_data(lambda time: time, row_count=200)
    with pytest.raises(InputError, match="rounding must be"):
        build_model(data, rounding="floor")
    with pytest.raises(InputError, match="contradicts"):
        build_model(data, rounding="up", resolution=0)
    with pytest.raises(InputError, match="such as resolution=1"):
        build_model(data, rounding="down")
    assert get_outcome(data, rounding="down", resolution=1).resolution == 1


@pytest.mark.parametrize("id_column", [None, "id"])
def test_a_row_censored_at_entry_is_dropped_and_counted(id_column):
    data = simulate_data(np.ceil, 100, 300).query("time > 8").assign(start=8.0)
    extra = pd.DataFrame({"time": 8.0, "status": False, "group": [0, 1], "start": 8.0})
    padded = pd.concat([data, extra], ignore_index=True).assign(id=lambda frame: frame.index)
    results = build_model(padded, "Surv(start, time, status)", id=id_column).fit()
    expected = build_model(data, "Surv(start, time, status)").fit()
    assert results.dropped == {"censored at entry": 2}
    assert_allclose(results.params, expected.params)
    assert results.concordance(padded) == pytest.approx(expected.concordance())


@pytest.mark.parametrize("rounding", ["up", "down", "nearest"])
def test_episodes_may_hold_events_at_time_0_and_splitting_them_changes_nothing(rounding):
    data = simulate_data(np.floor, row_count=500).assign(start=0.0, id=range(500))
    long_rows = data.query("time > 3")
    parts = [
        data.query("time <= 3"),
        long_rows.assign(time=3, status=False),
        long_rows.assign(start=3),
    ]
    model = build_model(pd.concat(parts), "Surv(start, time, status)", id="id", rounding=rounding)
    assert_allclose(model.fit().params, build_model(data, rounding=rounding).fit().params)


def test_person_periods_are_read_as_rounded_up_without_events_in_the_first_unit():
    subjects = simulate_data(np.ceil, row_count=300, sigma=0.3).rename_axis("id").reset_index()
    periods = subjects.loc[subjects.index.repeat(subjects["time"].astype(int))]
    stop = periods.groupby("id").cumcount() + 1
    periods = periods.assign(start=stop - 1, stop=stop)
    periods["status"] &= periods["stop"] == periods["time"]
    actual = build_model(periods, "Surv(start, stop, status)", id="id").fit(dist="lognormal")
    expected = build_model(subjects, rounding="up").fit(dist="lognormal")
    assert_allclose(actual.params, expected.params, atol=1e-5)
