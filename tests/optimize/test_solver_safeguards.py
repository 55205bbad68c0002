"""Each guard of the solvers against rounding and runaway steps, on a case that needs it."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from smaftsvm.optimize import irwls, quadprog
from smaftsvm.optimize.backends import count_interpolated
from smaftsvm.optimize.band import build_band
from smaftsvm.optimize.interior_point import Iterate, follow_path
from smaftsvm.optimize.linear import compute_initial_fit, solve_least_squares
from smaftsvm.optimize.losses import Loss
from smaftsvm.optimize.problem import Problem
from smaftsvm.optimize.working_set import _minimize_in_box, choose_rows, solve_rows


def build_absolute_problem(design, response, penalty=0.0, linear_term=0.0):
    ones, zeros = np.ones(len(response)), np.zeros(design.shape[1])
    return Problem(
        design, np.asarray(response, float), -ones, ones, zeros + penalty, zeros + linear_term
    )


def build_full_band(problem):
    near = np.ones(len(problem.response), dtype=bool)
    return build_band(problem, 0 * problem.linear_term, problem.response, near)


def build_iterate(fraction, normal_weights, progress):
    normal = np.array([[normal_weights.sum() / len(fraction) / 2]])
    return Iterate(
        np.zeros(1), fraction, np.minimum(fraction, 1 - fraction), normal_weights, normal, progress
    )


def test_least_squares_keeps_its_digits_on_nearly_collinear_columns():
    design = np.vander(np.linspace(1, 2, 50), 7)
    assert_allclose(
        solve_least_squares(build_absolute_problem(design, design.sum(axis=1)), np.ones(50)),
        1,
        rtol=3e-5,
    )


def test_rounding_in_a_constant_response_does_not_mask_the_penalty():
    response = 0.1 + np.spacing(0.1) * (np.arange(20) % 2)
    problem = build_absolute_problem(np.ones((20, 2)), response, np.array([0.0, 1.0]))
    assert_allclose(compute_initial_fit(problem), [0.1, 0], atol=1e-6)


def test_a_column_that_repeats_another_gets_a_bounded_basis():
    for seed in range(20):
        x, response = np.random.default_rng(seed).normal(size=(2, 30))
        assert (
            np.abs(build_full_band(build_absolute_problem(np.c_[x, 3 * x], response)).basis).max()
            < 3e5
        )


def test_the_normal_matrix_stays_positive_definite():
    band = build_full_band(build_absolute_problem(np.ones((2, 1)), [0, 1]))
    assert min(point.normal[0, 0] for point in follow_path(band)) > 1e-7


def test_the_path_ends_soon_after_it_leaves_the_band():
    band = replace(
        build_full_band(build_absolute_problem(np.ones((9, 1)), np.arange(9) + 100)), max_change=0.1
    )
    assert len(list(follow_path(band))) == 3


def test_an_optimum_far_beyond_every_residual_is_found():
    solution = quadprog.solve(
        build_absolute_problem(np.ones((5, 1)), np.arange(5), 1e-9, 6.0), np.zeros(1)
    )
    assert solution.converged
    assert_allclose(solution.coef, 1e9, rtol=1e-4)


def test_irwls_stops_at_a_fit_that_is_perfect_but_for_rounding():
    design = np.c_[np.ones(40), np.random.default_rng(0).normal(size=(40, 3))]
    problem = replace(build_absolute_problem(design, design @ [1e3, 0.1, 0.7, 3]), width=1e-14)
    assert irwls.solve(problem).iterations <= 10


def test_rows_tied_but_for_rounding_join_the_working_set_together_or_not_at_all():
    band, fraction = (
        build_full_band(build_absolute_problem(np.ones((40, 1)), np.arange(40))),
        np.full(40, 1e-3),
    )
    fraction = fraction * (1 + 1e-12 * np.arange(40))
    fraction[:3] = 0.5
    assert choose_rows(band, build_iterate(fraction, np.ones(40), 0.01))[0].tolist() == [0, 1, 2]


def test_a_row_whose_bounds_cannot_be_told_apart_is_left_out():
    problem, weights = (
        build_absolute_problem(np.ones((3, 1)), np.arange(3)),
        np.array([1, 1e-12, 1]),
    )
    band = build_full_band(replace(problem, lower=-weights, upper=weights))
    assert choose_rows(band, build_iterate(np.full(3, 0.5), np.ones(3), 0.01))[0].tolist() == [0, 2]


def test_dual_infeasibility_counts_in_the_gap():
    band, none = (
        build_full_band(build_absolute_problem(np.ones((3, 1)), [1, 2, 3])),
        np.empty(0, np.intp),
    )
    point = replace(build_iterate(np.ones(3), np.ones(3), 0.01), normal=np.array([[1e12]]))
    assert solve_rows(band, point, none, np.ones(3))[1] > 1e-3


def test_the_box_minimum_is_exact_under_large_linear_terms_and_small_bounds():
    hessian, ones = np.array([[2.0, 1.0], [1.0, 2.0]]), np.ones(2)
    assert_allclose(_minimize_in_box(hessian, np.array([1e17, 1.6]), -ones, ones)[0], [1, 0.3])
    tiny = _minimize_in_box(hessian, 1e-20 * np.array([9, 1.6]), -1e-20 * ones, 1e-20 * ones)[0]
    assert_allclose(tiny, [1e-20, 3e-21])


def test_copies_of_a_row_on_the_fit_spend_one_degree_of_freedom():
    problem = build_absolute_problem(np.c_[np.ones(4), [1, 1, 2, 3]], [1, 1, 5, 0])
    assert count_interpolated(problem, np.array([0.0, 1.0])) == 1


def test_a_wide_loss_still_has_a_window_for_its_slope():
    assert Loss(-2, 2, 1).window(1.0, 1000) > 0
