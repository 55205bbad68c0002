"""The grid on which times lie, and times that are tied but for rounding error."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from smaftsvm.data.resolution import find_resolution, tie_times

MONTH = 30.4375


def simulate_times(rows, seed, median=300.0):
    return median * np.exp(0.8 * np.random.default_rng(seed).normal(size=rows))


def add_off_grid_times(times, seed):
    count = len(times) // 25
    return np.append(times[count:], np.random.default_rng(seed).uniform(0.1, 5, count))


GRIDS = {
    "days": (lambda t, seed: np.ceil(t), 1),
    "days as years": (lambda t, seed: np.ceil(t) / 365.25, 1 / 365.25),
    "single precision": (lambda t, seed: np.float32(np.ceil(t) / 365.25), 1 / 365.25),
    "days as months to two decimals": (lambda t, _: (np.ceil(t / 5) / MONTH).round(2), 1 / MONTH),
    "months as years to two decimals": (lambda t, seed: (np.ceil(t / 30) / 12).round(2), 1 / 12),
    "half-years": (lambda t, seed: np.ceil(t / 182) / 2, 0.5),
    "five years": (lambda t, seed: np.ceil(t / 200).clip(1, 5), 1),
    "two years": (lambda t, seed: np.ceil(t / 300).clip(1, 2), 1),
    "midpoints": (lambda t, seed: np.ceil(t / 200) - 0.5, 1),
    "a few off-grid times": (
        lambda t, seed: add_off_grid_times(np.ceil(t / 200).clip(1, 5), seed),
        1,
    ),
    "a few halves": (lambda t, seed: np.append(np.ceil(t / 200), [0.5, 0.5, 1.5]), 1),
    "mostly the second year": (lambda t, seed: np.digitize(t, [90, 800, 1200]) + 1, 1),
    "uneven visits": (lambda t, seed: np.take([3, 6, 12, 24], np.digitize(t, [150, 300, 600])), 3),
}


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("rows", [200, 3000, 30_000])
def test_the_grid_is_found_in_any_unit_and_order(name, rows):
    record, step = GRIDS[name]
    for seed in range(4):
        times = record(simulate_times(rows, seed), seed).astype(float)
        actual = find_resolution(times)
        assert actual == pytest.approx(step, rel=2e-3)
        assert find_resolution(np.sort(times)[::-1]) == actual
        assert find_resolution(times * 7.3e-5) == pytest.approx(actual * 7.3e-5, rel=1e-9)


@pytest.mark.parametrize("rows", [2, 3, 5, 12, 60, 500, 40_000])
def test_continuous_times_have_no_grid_even_with_duplicates(rows):
    for seed in range(25 if rows < 1000 else 1):
        times = simulate_times(rows, seed)
        counts = np.random.default_rng(seed).geometric(0.3, rows)
        assert find_resolution(times) == find_resolution(times.repeat(counts)) == 0
        if rows > 10:
            assert find_resolution(np.append(times, [100, 200, 300, 300])) == 0


def test_counts_equal_repeated_rows():
    times, counts = np.array([1, 2, 3, 0.37, 1.81, 2.2, 2.93]), np.array([40, 30, 20, 1, 1, 1, 1])
    assert find_resolution(times, counts * 1.0) == find_resolution(times.repeat(counts)) == 1
    assert find_resolution(times) < 0.02


@pytest.mark.parametrize("rows", [300, 50_000])
def test_differences_of_calendar_years_are_tied(rows):
    rng = np.random.default_rng(0)
    days, entry = rng.integers(1, 60, rows), rng.uniform(1990, 2020, rows)
    times = (entry + days / 365.25) - entry
    times[::2] = days[::2] / 365.25
    assert len(np.unique(times)) > len(np.unique(days))
    codes = [np.unique(values, return_inverse=True)[1] for values in (tie_times(times), days)]
    assert_array_equal(*codes)


def test_times_of_very_different_sizes_stay_apart():
    times = np.array([1e-12, 2e-12, 0, 1, 1 + 1e-7, 1e12, np.inf, np.inf, -np.inf])
    assert_array_equal(tie_times(times), times)


def test_a_time_beyond_integer_precision_does_not_change_the_grid():
    times = np.append(np.ceil(simulate_times(300, 0) / 30), 1e40)
    assert find_resolution(times) == 1
