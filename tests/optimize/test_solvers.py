"""Both solvers against independent solutions and against the optimality conditions."""

from dataclasses import replace

import numpy as np
import pytest
from quadprog import solve_qp
from scipy.optimize import linprog, lsq_linear

from smaftsvm.optimize import irwls, quadprog, working_set
from smaftsvm.optimize.problem import Problem


def compute_kernel_features(z, sigma2):
    values, vectors = np.linalg.eigh(np.exp(-((z[:, None] - z) ** 2) / sigma2))
    return (vectors * np.sqrt(np.abs(values)))[:, values > 1e-10]


def build_problem(design, response, weights=1.0, penalty=0.0):
    rows, columns = design.shape
    upper = np.full(rows, 1.0) * weights
    return Problem(design, response, -upper, upper, np.zeros(columns) + penalty, np.zeros(columns))


def build_kernel_problem(rows, C, seed=0, linear=2):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(rows, linear)), rng.random(rows)
    features = compute_kernel_features(z, 0.2)
    response = 1 + x.sum(axis=1) / 2 + np.sin(6 * z) + 0.4 * rng.standard_t(3, rows)
    penalty = np.r_[np.zeros(1 + linear), np.full(features.shape[1], 1 / C)]
    design = np.column_stack([np.ones(rows), x, features])
    return build_problem(design, response, rng.uniform(0.5, 3, rows), penalty)


def redistribute_weights(problem, seed=0):
    """Give a third of the rows the bounds of censored ones: narrow, and often both positive."""
    rng = np.random.default_rng(seed)
    rows = len(problem.response)
    fraction = np.where(rng.random(rows) < 1 / 3, rng.random(rows) ** 6 + 1e-13, 1.0)
    return replace(problem, upper=0.3 * problem.upper, lower=(0.3 - fraction) * problem.upper)


def take_rows(problem, rows):
    names = ("design", "response", "lower", "upper")
    return replace(problem, **{name: getattr(problem, name)[rows] for name in names})


def compute_objective(problem, coef):
    residual = problem.response - problem.design @ coef
    loss = np.maximum(problem.upper * residual, problem.lower * residual).sum()
    return loss + problem.penalty @ coef**2 / 2 - problem.linear_term @ coef


def solve_dense_dual(problem, C):
    """Solve (3.7)-(3.8) on all rows; proximal steps make up for the singular kernel matrix."""
    linear = problem.design[:, problem.penalty == 0]
    features = problem.design[:, problem.penalty > 0]
    rows = len(linear)
    ridge = max(1e-5, 1e-9 * C)
    hessian = C * features @ features.T + ridge * np.eye(rows)
    constraints = np.hstack([linear, np.eye(rows), -np.eye(rows)])
    bounds = np.r_[np.zeros(linear.shape[1]), problem.lower, -problem.upper]
    slopes = np.zeros(rows)
    for _ in range(8):
        target = problem.response + ridge * slopes
        slopes = solve_qp(hessian, target, constraints, bounds, meq=linear.shape[1])[0]
    return slopes @ problem.response - C * np.sum((slopes @ features) ** 2) / 2


def solve_linear_program(problem):
    bounds = np.column_stack([problem.lower, problem.upper])
    zeros = np.zeros(problem.design.shape[1])
    return -linprog(-problem.response, A_eq=problem.design.T, b_eq=zeros, bounds=bounds).fun


def assert_optimal(problem, solution):
    """Rows on the fit must have slopes within their bounds that make the gradient zero."""
    assert solution.converged
    residual = problem.response - problem.design @ solution.coef
    on_fit = np.abs(residual) < 1e-9 * np.abs(problem.response).mean()
    slopes = np.where(residual > 0, problem.upper, problem.lower) * ~on_fit
    gradient = problem.penalty * solution.coef - problem.linear_term - slopes @ problem.design
    bounds = problem.lower[on_fit], problem.upper[on_fit]
    balance = lsq_linear(problem.design[on_fit].T, gradient, bounds, method="bvls", tol=1e-15)
    assert np.abs(balance.fun).max() < 1e-9 * problem.upper.sum()


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3, 1e6])
def test_quadprog_matches_the_dense_dual(C):
    problem = build_kernel_problem(120, C)
    value = compute_objective(problem, quadprog.solve(problem).coef)
    assert value == pytest.approx(solve_dense_dual(problem, C), rel=1e-7)


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3, 1e6])
@pytest.mark.parametrize("rows", [15, 500])
def test_quadprog_is_optimal_with_asymmetric_bounds_and_a_linear_term(rows, C):
    problem = redistribute_weights(build_kernel_problem(rows, C, linear=1))
    problem = replace(
        problem, linear_term=problem.penalty * np.cos(np.arange(len(problem.linear_term)))
    )
    assert (problem.lower > 0).any()
    assert_optimal(problem, quadprog.solve(problem))


def test_quadprog_solves_only_a_few_rows_of_many(monkeypatch):
    sizes = []

    def recording(hessian, *arguments):
        sizes.append(len(hessian))
        return solve_qp(hessian, *arguments)

    monkeypatch.setattr(working_set, "solve_qp", recording)
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(50_000), rng.normal(size=(50_000, 4))])
    problem = build_problem(design, design.sum(axis=1) + rng.standard_cauchy(50_000))
    assert_optimal(problem, quadprog.solve(problem))
    assert 0 < max(sizes) < 40


@pytest.mark.parametrize("distance", [0.0, 0.01, 1.0, 1e3])
def test_the_start_does_not_change_the_answer(distance):
    problem = build_kernel_problem(600, 10.0)
    best = quadprog.solve(problem).coef
    again = quadprog.solve(problem, best + distance * np.cos(np.arange(len(best))))
    np.testing.assert_allclose(problem.design @ again.coef, problem.design @ best, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(("solver", "width"), [(quadprog, 0.0), (irwls, 0.1)])
def test_any_unit_of_the_response(solver, width, unit):
    problem = replace(build_kernel_problem(300, 10.0), width=width)
    scaled = replace(
        problem,
        response=problem.response * unit,
        penalty=problem.penalty / unit,
        width=width * unit,
    )
    np.testing.assert_allclose(
        solver.solve(scaled).coef / unit, solver.solve(problem).coef, atol=1e-7
    )


def test_intercept_alone_is_a_weighted_median():
    problem = build_problem(np.ones((4, 1)), np.array([9.0, 1, 2, 4]), np.array([1.0, 1, 1, 2]))
    assert quadprog.solve(problem).coef == pytest.approx([4], abs=1e-10)


@pytest.mark.parametrize("level", [0.0, 3.0])
@pytest.mark.parametrize(("solver", "width"), [(quadprog, 0.0), (irwls, 1e-3)])
def test_constant_response(solver, width, level):
    problem = replace(build_kernel_problem(200, 1.0), response=np.full(200, level), width=width)
    solution = solver.solve(problem)
    assert solution.converged
    np.testing.assert_allclose(problem.design @ solution.coef, level, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_ties_and_repeated_rows_in_any_order(seed):
    rng = np.random.default_rng(seed)
    rows = [16, 200, 4000][seed % 3]
    x = rng.integers(0, 2, (rows, 3)) if seed % 2 else rng.normal(size=(rows, 3))
    response = np.clip(np.round(0.3 * x[:, 0] + rng.normal(size=rows)), -2, 2)
    problem = build_problem(np.column_stack([np.ones(rows), x - x.mean(axis=0)]), response)
    solution = quadprog.solve(problem)
    assert solution.converged
    assert compute_objective(problem, solution.coef) == pytest.approx(
        solve_linear_program(problem), 1e-9
    )
    shuffled = quadprog.solve(take_rows(problem, rng.permutation(rows)))
    np.testing.assert_allclose(shuffled.coef, solution.coef, atol=1e-6)


def test_a_flat_optimum_gives_its_middle():
    problem = build_problem(np.ones((2000, 1)), np.repeat([0.0, 1.0], 1000))
    assert quadprog.solve(problem).coef == pytest.approx([0.5], abs=1e-6)


def test_repeated_rows_equal_weights():
    problem = build_kernel_problem(40, 100.0)
    counts = np.random.default_rng(0).integers(1, 200, 40)
    weighted = replace(problem, lower=problem.lower * counts, upper=problem.upper * counts)
    repeated = take_rows(problem, np.repeat(np.arange(40), counts))
    difference = quadprog.solve(repeated).coef - quadprog.solve(weighted).coef
    assert np.abs(problem.design @ difference).max() < 1e-7


@pytest.mark.parametrize("seed", range(4))
def test_weights_over_ten_orders_of_magnitude(seed):
    problem = build_kernel_problem(400, 100.0, seed)
    weights = 10 ** np.random.default_rng(seed).uniform(-6, 4, 400)
    problem = replace(problem, lower=-weights, upper=weights)
    assert_optimal(problem, quadprog.solve(problem))


def test_two_hundred_columns():
    problem = build_kernel_problem(400, 1.0, linear=190)
    assert_optimal(problem, quadprog.solve(problem))


def test_a_rare_level_far_from_the_start():
    rng = np.random.default_rng(0)
    rare = (np.arange(5000) < 3) * 1.0
    design = np.column_stack([np.ones(5000), (rare - rare.mean()) / rare.std()])
    problem = build_problem(design, 50 * rare + rng.normal(size=5000))
    solution = quadprog.solve(problem, np.zeros(2))
    assert design[0] @ solution.coef == pytest.approx(np.median(problem.response[:3]))


def test_no_minimum_is_reported():
    problem = replace(build_kernel_problem(300, 1.0), lower=np.full(300, 0.1))
    solution = quadprog.solve(problem)
    assert not solution.converged
    assert np.isfinite(solution.coef).all()


@pytest.mark.parametrize(("solver", "width"), [(quadprog, 0.0), (irwls, 0.1), (irwls, np.inf)])
def test_read_only_column_major_arrays(solver, width):
    problem = replace(build_kernel_problem(300, 1.0), width=width)
    expected = solver.solve(problem).coef
    problem = replace(problem, design=np.asfortranarray(problem.design))
    start = expected + 0.01
    for array in (*list(vars(problem).values())[:-1], start):
        array.flags.writeable = False
    np.testing.assert_allclose(solver.solve(problem, start).coef, expected, atol=1e-8)


def test_squared_loss_is_ridge_regression():
    problem = build_kernel_problem(100, 5.0)
    problem = replace(problem, width=np.inf, linear_term=problem.penalty)
    root = np.sqrt(np.r_[problem.upper, problem.penalty])
    stacked = np.vstack([problem.design, np.eye(len(problem.linear_term))]) * root[:, None]
    expected = np.linalg.lstsq(
        stacked, np.r_[problem.response, np.ones(len(problem.linear_term))] * root, rcond=None
    )[0]
    np.testing.assert_allclose(irwls.solve(problem).coef, expected, atol=1e-10)


@pytest.mark.parametrize("C", [1e-3, 1.0, 1e6])
@pytest.mark.parametrize("width", [10.0, 0.5, 1e-3, 1e-6])
def test_irwls_reaches_a_zero_gradient(width, C):
    problem = replace(build_kernel_problem(300, C), width=width)
    solution = irwls.solve(problem)
    slopes = problem.upper * np.clip(
        (problem.response - problem.design @ solution.coef) / width, -1, 1
    )
    assert solution.converged
    assert solution.iterations < 50
    np.testing.assert_allclose(slopes @ problem.design, problem.penalty * solution.coef, atol=1e-6)


def test_irwls_needs_few_steps_from_a_warm_start():
    problem = replace(build_kernel_problem(500, 10.0), width=0.5)
    weights = problem.upper * np.random.default_rng(0).exponential(size=500)
    replicate = replace(problem, lower=-weights, upper=weights)
    assert irwls.solve(replicate, irwls.solve(problem).coef).iterations <= 6


def test_irwls_approaches_quadprog_as_the_width_shrinks():
    problem = build_kernel_problem(300, 10.0)
    exact = quadprog.solve(problem).coef
    for width in (1e-1, 1e-3, 1e-6):
        coef = irwls.solve(replace(problem, width=width)).coef
        # Huber's loss exceeds the absolute loss by at most half the width.
        excess = compute_objective(problem, coef) - compute_objective(problem, exact)
        assert 0 <= excess <= problem.upper.sum() * width / 2
    assert np.abs(problem.design @ (coef - exact)).max() < 1e-4
