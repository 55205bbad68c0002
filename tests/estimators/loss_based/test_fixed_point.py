"""Convergence, cycles and divergence of the fixed-point iteration."""

import numpy as np
from numpy.testing import assert_allclose

from smaftsvm.estimators.loss_based.fixed_point import find_fixed_point


def run_iteration(step, start, tolerance=1e-3):
    return find_fixed_point(lambda x, _: step(x), np.array([start], float), lambda x: x, tolerance)


def test_the_iteration_lengthens_steps_that_fall_short():
    assert run_iteration(lambda x: -0.3 * x, [5]).iterations < 6


def test_a_wide_oscillation_is_not_convergence():
    assert not run_iteration(lambda x: np.where(x < 0, 10.0, -10.0), [1]).converged[0]


def test_the_iteration_stops_on_divergence():
    result = run_iteration(lambda x: x**3, [2])
    assert not result.converged[0]
    assert np.isfinite(result.params).all()


def test_the_step_size_recovers_after_an_early_cycle():
    calls = iter(range(1000))
    result = run_iteration(
        lambda x: 0 * x + (-1.0) ** k if (k := next(calls)) < 14 else -0.3 * x, [2]
    )
    assert result.converged[0]
    assert abs(result.params[0, 0]) < 0.05


def test_the_iteration_converges_to_the_point_inside_a_cycle():
    # Plain iteration would jump between 0.9 and 1.3 for ever.
    result = find_fixed_point(
        lambda x, _: np.where(x < 1, 1.3, 0.9) - x, np.array([[5.0], [0.0]]), lambda x: x, 1e-3
    )
    assert result.converged.all()
    assert_allclose(result.params, 1, atol=0.01)


def test_the_iteration_reports_nonconvergence():
    assert not find_fixed_point(
        lambda x, _: x * 0 + 1, np.zeros((1, 1)), lambda x: x, 1e-3
    ).converged[0]
