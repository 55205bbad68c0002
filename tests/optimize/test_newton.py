"""Damped Newton iterations on objectives and equations whose solutions are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from smaftsvm.optimize.newton import Prior, StepControl, maximize


def run_newton(function, start, prior=None, max_step=np.inf, max_iterations=100):
    """Return the result, and every point at which `function` was evaluated."""
    start, points = np.array(start, dtype=float), []

    def evaluate(params, _=None):
        points.append(params)
        value, gradient, information = function(params)
        return SimpleNamespace(value=value, gradient=gradient, information=information)

    ones = np.ones(len(start))
    control = StepControl(ones, max_step * ones, 1e-12, max_iterations)
    result = maximize(evaluate, start, evaluate(start), prior or Prior.centred(0 * ones), control)
    return result, np.array(points)


def evaluate_rosenbrock(params):
    return -optimize.rosen(params), -optimize.rosen_der(params), optimize.rosen_hess(params)


def evaluate_cauchy(x):
    return -np.log1p(x @ x), -2 * x / (1 + x * x), np.diag(2 * (1 - x * x) / (1 + x * x) ** 2)


def test_the_maximum_of_the_negative_rosenbrock_function_is_found():
    result, _ = run_newton(evaluate_rosenbrock, [-1.2, 1])
    assert result.converged
    assert_allclose(result.params + result.step, 1, atol=1e-7)


@pytest.mark.parametrize("start", [0.5, 1.0, 30.0])
def test_steps_from_a_convex_region_respect_max_step(start):
    result, points = run_newton(evaluate_cauchy, [start], max_step=3.0)
    assert result.converged
    assert abs(result.params + result.step) < 1e-6
    assert np.abs(points).max() <= start + 3


def test_a_penalized_quadratic_takes_one_iteration_and_keeps_fixed_parameters():
    rng = np.random.default_rng(0)
    design, response = rng.normal(size=(20, 3)), rng.normal(size=20)

    def evaluate(params):
        residual = response - design @ params
        return -residual @ residual / 2, residual @ design, design.T @ design

    prior = Prior(np.array([4.0, 0, 0]), np.array([1.0, 0, 0]), np.array([True, True, False]))
    result, _ = run_newton(evaluate, [0, 0, 0.7], prior)
    augmented = np.vstack([design[:, :2], [2, 0]]), np.append(response - 0.7 * design[:, 2], 2)
    assert (result.converged, result.iterations) == (True, 1)
    assert_allclose(result.params + result.step, [*np.linalg.lstsq(*augmented)[0], 0.7])


@pytest.mark.parametrize("start", [[0, 0], [6, -5], [-20, 20]])
def test_equations_with_a_nonsymmetric_jacobian_are_solved(start):
    matrix, expected = np.array([[2.0, 1.0], [-0.5, 1.0]]), np.array([1.0, -2.0])

    def evaluate(params):
        distance = params - expected
        return np.nan, -matrix @ np.arctan(distance), matrix / (1 + distance**2)

    result, _ = run_newton(evaluate, start)
    assert result.converged
    assert_allclose(result.params + result.step, expected, atol=1e-6)


def test_a_step_outside_the_domain_is_rejected():
    def evaluate(x):
        return np.log(x[0]) - x[0] if x[0] > 0 else -np.inf, 1 / x - 1, np.diag(x**-2)

    result, points = run_newton(evaluate, [10])
    assert points.min() < 0
    assert result.converged
    assert_allclose(result.params + result.step, 1)


@pytest.mark.parametrize("max_iterations", [0, 3])
def test_reaching_max_iterations_is_not_convergence(max_iterations):
    result, _ = run_newton(evaluate_rosenbrock, [-1.2, 1], max_iterations=max_iterations)
    assert (result.converged, result.iterations) == (False, max_iterations)
    assert result.derivatives.value == -optimize.rosen(result.params)
    assert not result.step.any()
