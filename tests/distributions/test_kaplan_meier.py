"""The product-limit routine against R, closed forms, and its own definition."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from smaftsvm.distributions.kaplan_meier import compute_censoring_weights, fit_product_limit

R_CASES = reference.answers("kaplan_meier")


def to_arrays(time, status, weights=None):
    weights = np.ones(len(time)) if weights is None else weights
    return np.array(time, float), np.array(status, bool), np.array(weights, float)


def compute_survival_curve(time, event, weights):
    curve = fit_product_limit(time, event, weights)
    last_of_tie = np.append(curve.values[1:] > curve.values[:-1], True)
    return curve.values[last_of_tie], curve.survival[last_of_tie]


def simulate_tied_sample(seed, rows=40):
    rng = np.random.default_rng(seed)
    return to_arrays(
        rng.integers(1, 9, rows), rng.uniform(size=rows) < 0.6, rng.integers(1, 4, rows)
    )


@pytest.mark.parametrize("case", R_CASES.values(), ids=R_CASES)
def test_curve_matches_survfit(case):
    times, survival = compute_survival_curve(
        *to_arrays(case["time"], case["status"], case["weights"])
    )
    assert_allclose(times, case["curve_time"])
    assert_allclose(survival, case["curve_survival"], rtol=0, atol=1e-12)


@pytest.mark.parametrize("case", R_CASES.values(), ids=R_CASES)
def test_weights_match_rttright(case):
    weights = compute_censoring_weights(*to_arrays(case["time"], case["status"], case["weights"]))
    assert_allclose(weights, case["rttright"], rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("time", "status", "survival", "weights"),
    [
        # The row censored at 2 is still at risk then, and hands its weight to the row at 3.
        ([1, 2, 2, 3], [1, 1, 0, 1], [3 / 4, 1 / 2, 0], [1, 1, 0, 2]),
        ([3, 2, 1, 2], [1, 0, 1, 1], [3 / 4, 1 / 2, 0], [2, 0, 1, 1]),
        # Half of the weight from time 2 goes to the censored last row, and is lost.
        ([1, 2, 3, 3], [1, 0, 0, 1], [3 / 4, 3 / 4, 3 / 8], [1, 0, 0, 3 / 2]),
        ([1, 2, 3], [1, 1, 1], [2 / 3, 1 / 3, 0], [1, 1, 1]),
        ([1, 2], [0, 0], [1, 1], [0, 0]),
        ([5], [1], [0], [1]),
    ],
)
def test_small_cases_match_closed_forms(time, status, survival, weights):
    assert_allclose(compute_survival_curve(*to_arrays(time, status))[1], survival, atol=1e-15)
    assert_allclose(compute_censoring_weights(*to_arrays(time, status)), weights, atol=1e-15)


def test_imputation_matches_the_closed_form():
    # The curve puts 1/5 at 1, and 4/15 on each of 3, 4 and the censored last row, 8.
    curve = fit_product_limit(*to_arrays([4, 2, 8, 1, 3], [1, 0, 0, 1, 1]))
    assert_allclose(curve.unsort(curve.impute(curve.values)), [4, 5, 8, 1, 3])


@pytest.mark.parametrize("seed", range(5))
def test_imputation_is_the_mean_strictly_beyond(seed):
    time, event, weights = simulate_tied_sample(seed)
    times, survival = compute_survival_curve(time, event, weights)
    mass = -np.diff(np.r_[1, survival[:-1], 0])  # what is left over goes to the last time
    expected = np.sin(time)
    for row in np.flatnonzero(~event & (time < time.max())):
        later = times > time[row]
        expected[row] = np.average(np.sin(times[later]), weights=mass[later])
    curve = fit_product_limit(time, event, weights)
    assert_allclose(curve.unsort(curve.impute(np.sin(curve.values))), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_integer_weights_act_as_repeated_rows(seed):
    time, event, weights = simulate_tied_sample(seed)
    rows = np.repeat(np.arange(len(time)), weights.astype(int))
    repeated = to_arrays(time[rows], event[rows])
    assert_allclose(
        compute_survival_curve(time, event, weights), compute_survival_curve(*repeated), atol=1e-13
    )
    assert_allclose(
        compute_censoring_weights(time, event, weights),
        np.bincount(rows, compute_censoring_weights(*repeated)),
    )


def test_rows_without_weight_change_nothing():
    weights = compute_censoring_weights(
        *to_arrays([1, 2, 2, 3, 1.5, 9], [1, 1, 0, 1, 1, 1], [1] * 4 + [0] * 2)
    )
    assert_allclose(weights, [1, 1, 0, 2, 0, 0])


def test_tolerance_restores_a_tie_that_rounding_broke():
    curve = fit_product_limit(*to_arrays([1, 2, 2 - 1e-13, 3], [1, 1, 0, 1]), tolerance=1e-9)
    assert_allclose(curve.unsort(curve.mass), [1 / 4, 1 / 4, 0, 1 / 2])


@pytest.mark.parametrize("tolerance", [0, 1e-9])
def test_a_stack_of_curves_equals_each_alone(tolerance):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(6, size=(3, 30)).astype(float), rng.exponential(size=(3, 30))
    event = rng.uniform(size=30) < 0.6
    stack = fit_product_limit(values, event, weights, tolerance)
    for row in range(3):
        single = fit_product_limit(values[row], event, weights[row])
        assert_allclose(stack.unsort(stack.mass)[row], single.unsort(single.mass), atol=1e-14)
        assert_allclose(
            stack.unsort(stack.impute(stack.values))[row],
            single.unsort(single.impute(single.values)),
        )
