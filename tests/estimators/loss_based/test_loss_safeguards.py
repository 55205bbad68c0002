"""Each correction and safeguard of the estimators that minimize a loss, on a case that needs it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.distributions.kaplan_meier import compute_censoring_weights
from smaftsvm.estimators.choice import choose_estimator
from smaftsvm.estimators.loss_based import huber_thresholds, outer_iteration, schemes
from smaftsvm.estimators.loss_based.bins import Bins, build_bins, compute_event_quantiles
from smaftsvm.estimators.loss_based.equations import compute_scale_jacobian
from smaftsvm.estimators.loss_based.fixed_point import IterationResult
from smaftsvm.estimators.loss_based.gehan import GehanScheme
from smaftsvm.estimators.loss_based.outer_iteration import shift_origin
from smaftsvm.estimators.loss_based.rows import Rows, estimate_dispersion
from smaftsvm.estimators.loss_based.solution import _refit_replicates
from smaftsvm.estimators.options import FitOptions
from smaftsvm.optimize.backends import solve
from smaftsvm.smoothing.tuner import Search
from smaftsvm.terms.design import Design

SQUARED = FitOptions(censoring="buckley-james", loss="squared")


def build_rows(response, event=True, dispersion=None):
    response = np.asarray(response, float)
    dispersion = np.empty((len(response), 0)) if dispersion is None else dispersion
    event = np.ones(len(response), bool) & event
    return Rows(response, event, np.ones(len(response)), dispersion=dispersion)


def simulate_censored_rows(n, dispersion=False):
    """Return rows, their design and the true parameters; censoring cuts deeper as x grows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    response, end = x + rng.normal(size=n), rng.normal(size=n)
    rows = build_rows(
        np.minimum(response, end), response <= end, x[:, None] if dispersion else None
    )
    return rows, np.c_[np.ones(n), x], np.array([0.0, 1.0, 0.0][: 2 + dispersion])


def compute_normal_scores(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize(
    ("values", "unit"),
    [([-5] * 10 + [0] * 80 + [5] * 10, 1.0), ([0] * 99 + [8], 2.0), ([3] * 100, 1e-6)],
)
def test_tied_residuals_still_have_a_unit(values, unit):
    rows = build_rows(values)
    assert build_bins(rows.curve(rows.response), 1.0).unit == pytest.approx(unit)


def test_the_end_bins_take_the_outliers():
    assert Bins(0.0, 1.0).starts(np.array([-1e3, 0, 1e3]))[[0, -1]].tolist() == [0, 3]


def test_a_tie_that_rounding_broke_still_puts_the_event_first():
    rows = build_rows([1, 2, 2 - 1e-13, 3], np.array([True, True, False, True]))
    curve = rows.curve(rows.response)
    assert_allclose(curve.unsort(curve.mass), [1 / 4, 1 / 4, 0, 1 / 2])


def test_extreme_scales_and_perfect_fits_stay_finite():
    rows = build_rows([1, 2], dispersion=np.array([[-1.0], [1.0]]))
    assert np.isfinite(rows.residuals(np.ones((2, 1)), np.array([0, 1e4]))).all()
    assert estimate_dispersion(rows, np.zeros(2), np.ones(2)) > 0


def test_an_outlier_has_bounded_influence_on_the_scale():
    assert compute_scale_jacobian(np.array([-50.0, 1, 50]), Bins(0.0, 2.0)).tolist() == [-6, 1, 6]


def test_shifting_the_origin_lowers_every_residual_equally():
    group = np.arange(10) % 2 - 0.5
    rows, design = build_rows(np.arange(10), dispersion=group[:, None]), np.c_[np.ones(10), group]
    params = np.array([1.0, 2.0, 0.7])
    moved = shift_origin(rows, design, params, 0.3)
    assert_allclose(rows.residuals(design, moved), rows.residuals(design, params) - 0.3)


def test_a_step_of_the_log_scale_is_short_and_its_slopes_have_a_prior():
    rows, design, params = simulate_censored_rows(300, dispersion=True)
    scheme = schemes.build_scheme(rows, SQUARED, design, params, 2)
    assert scheme.penalty(np.zeros(2))[2] == scheme.working.noise
    far = scheme.solver(design, np.zeros(2)).solve(np.array([[0, 1, 1.5]]), np.ones((1, 300)), 0.01)
    assert far.converged[0]
    assert abs(far.params[0, 2]) < 0.2


@pytest.mark.parametrize("dispersion", [False, True])
def test_buckley_james_slope_and_influence_are_the_equations_derivatives(dispersion):
    rows, design, params = simulate_censored_rows(20_000, dispersion)
    scheme = schemes.build_scheme(rows, SQUARED, design, params, 2)
    equations, weights = scheme.solver(design, np.zeros(2))._equations, rows.weights[None]
    slope = scheme.slope(design)
    for index, step in list(enumerate(0.02 * np.eye(len(params))))[1:]:
        decrease = equations(params - step[None], weights) - equations(params + step[None], weights)
        assert_allclose(slope[index, index], decrease[0, index] / 0.04, rtol=0.1)
    # The influence is the large-sample one, so it matches a group's effect only roughly.
    for group in (rows.event & (design[:, 1] < -1), rows.residuals(design, params) > 1):
        increase = equations(params[None], weights + 1e-4 * group) - equations(
            params[None], weights
        )
        assert_allclose((group @ scheme.influence(design))[1], increase[0, 1] / 1e-4, rtol=0.15)


def compute_squared_curvature(response, event):
    rows, design = build_rows(response, event), np.ones((len(response), 1))
    return schemes.build_scheme(rows, SQUARED, design, np.zeros(1), 1).working.curvature


def test_a_censored_row_between_steps_of_the_curve_has_curvature():
    response = np.repeat([-1, 1, 3, 0.5], [50, 45, 5, 1])
    assert compute_squared_curvature(response, np.arange(101) < 100)[-1] > 0.9


def test_censored_rows_past_the_last_event_still_move_with_the_fit():
    errors = compute_normal_scores(1000)
    assert compute_squared_curvature(np.minimum(errors, -1), errors < -1)[-1] > 0.3


def test_the_scale_equation_uses_the_centred_score():
    x, errors = np.linspace(-1, 1, 50), 2 + np.cos(np.arange(50))
    rows, design = build_rows(errors, dispersion=x[:, None]), np.ones((50, 1))
    solver = schemes.build_scheme(rows, SQUARED, design, np.zeros(2), 1).solver(design, np.zeros(1))
    value = solver._equations(np.zeros((1, 2)), np.ones((1, 50)))[0, 1]
    assert_allclose(value, x @ ((errors - errors.mean()) * errors))


def test_the_weights_influence_includes_that_on_the_censoring_curve():
    rows, design, params = simulate_censored_rows(40)
    scheme = schemes.build_scheme(rows, FitOptions(censoring="km"), design, params, 2)
    parts = design * scheme.loss.score(rows.residuals(design, params))[:, None]
    perturbed = compute_censoring_weights(rows.response, rows.event, 1 + 1e-7 * np.eye(40))
    increases = (
        perturbed - compute_censoring_weights(rows.response, rows.event, rows.weights)
    ) @ parts
    assert_allclose(scheme.influence(design), increases / 1e-7, atol=1e-4)


def test_the_weighted_slope_follows_each_groups_own_density():
    narrow = np.arange(4000) < 2000
    rows = build_rows(np.append(compute_normal_scores(2000), 4 * compute_normal_scores(2000)))
    design, options = np.c_[narrow, ~narrow] * 1.0, FitOptions("quadprog", "km", "absolute")
    slope = schemes.build_scheme(rows, options, design, np.zeros(2), 2).slope(design)
    assert_allclose(slope.diagonal(), 4000 * stats.norm.pdf(0) / np.array([1, 4]), rtol=0.1)


@pytest.mark.parametrize("censoring", ["km", "buckley-james"])
def test_a_loss_with_no_residual_near_its_threshold_still_has_curvature(censoring):
    rows, design = build_rows(compute_normal_scores(50), np.arange(50) < 49), np.ones((50, 1))
    options = FitOptions(censoring=censoring, delta=0.1)
    scheme = schemes.build_scheme(rows, options, design, np.zeros(1), 1)
    assert scheme.at(design, np.array([-30.0])).working.curvature[:-1].min() > 1e-6


def build_adaptive_loss(rows, edf):
    options, design = FitOptions(censoring="buckley-james"), np.ones((len(rows.event), 1))
    return schemes.build_scheme(rows, options, design, np.zeros(1), edf).loss


def test_residuals_shrunk_by_the_fit_do_not_narrow_the_thresholds():
    errors = compute_normal_scores(200)
    rows = build_rows(errors - 0.5 * errors.clip(-1, 1))
    corrected, uncorrected = build_adaptive_loss(rows, 50), build_adaptive_loss(rows, 0.01)
    assert corrected.upper - corrected.lower > 1.5 * (uncorrected.upper - uncorrected.lower)


def test_the_thresholds_stay_among_the_events():
    errors = stats.gumbel_l.ppf((np.arange(4000) + 0.5) / 4000)
    rows = build_rows(np.minimum(errors, -3), errors < -3)
    assert (
        build_adaptive_loss(rows, 1).lower
        <= compute_event_quantiles(rows.curve(rows.response), [0.7])[0]
    )


def test_a_fixed_loss_is_centred_among_the_events_under_heavy_censoring():
    errors = compute_normal_scores(200)
    rows, design = build_rows(np.where(errors < -1, errors, 9), errors < -1), np.ones((200, 1))
    options = FitOptions(censoring="buckley-james", delta=0.1)
    assert schemes.build_scheme(rows, options, design, np.zeros(1), 1).loss.lower < -1


def test_a_rare_level_with_no_row_near_the_fit_still_has_a_slope():
    rows, rare = build_rows(np.append(compute_normal_scores(50), [-3, 3])), np.arange(52) >= 50
    design, options = np.c_[~rare, rare] * 1.0, FitOptions("quadprog", "km", "absolute")
    assert schemes.build_scheme(rows, options, design, np.zeros(2), 2).slope(design)[1, 1] > 0.02


def test_the_thresholds_stay_apart(monkeypatch):
    monkeypatch.setattr(schemes, "compute_efficient_thresholds", lambda *_: np.zeros(2))
    loss = build_adaptive_loss(build_rows(compute_normal_scores(100)), 1)
    assert loss.upper - loss.lower > 0.4


def fit_skewed_heteroscedastic():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    rows = build_rows(np.exp(0.7 * x) * (rng.exponential(size=1000) - 1), dispersion=x[:, None])
    design = Design.of(np.c_[np.ones(1000), x], [])
    return rows, outer_iteration.tune_and_solve(rows, design, [], SQUARED, None)


def test_the_scale_acts_about_the_centre_of_skewed_errors():
    rows, solved = fit_skewed_heteroscedastic()
    assert abs(rows.residuals(solved.design.matrix, solved.params).mean()) < 0.03


def test_the_outer_iteration_stops_after_a_failed_solve(monkeypatch):
    monkeypatch.setattr("smaftsvm.estimators.loss_based.fixed_point.MAX_STEPS", 1)
    solved = fit_skewed_heteroscedastic()[1]
    assert (solved.converged, solved.iterations) == (False, 1)


def test_a_tail_with_a_small_risk_set_is_excluded():
    rows = build_rows(np.arange(100), (np.arange(100) < 20) | (np.arange(100) > 94))
    assert huber_thresholds._count_reliable_rows(rows.curve(rows.response), 1.0) == 90
    assert (
        huber_thresholds._count_reliable_rows(
            replace(rows, event=rows.response >= 0).curve(rows.response), 1
        )
        == 100
    )


def test_a_failed_replicate_stays_at_the_fit():
    class DivergingSolver:
        def solve(self, start, weights, tolerance):
            return IterationResult(start + np.array([[1], [np.inf]]), np.array([True, False]), 1)

    assert _refit_replicates(DivergingSolver(), np.zeros(1), np.ones((2, 5)))[0].tolist() == [
        [1],
        [0],
    ]


CURVED = "Surv(time, status) ~ x + s(z)"
LOSSES = pytest.mark.parametrize("options", [{"loss": "huber"}, {"method": "quadprog"}], ids=str)


@LOSSES
def test_clustered_errors_do_not_cause_undersmoothing(options):
    subjects = simulate_study(80, seed=9).assign(subject=range(80))
    data = subjects.loc[subjects.index.repeat(10)]
    data = data.assign(time=data.time * np.random.default_rng(90).lognormal(0, 0.05, len(data)))
    model = SemiparamAFT.from_formula(CURVED, data, groups="subject")
    assert model.fit(cov_type="none", **options).edf < 9


@LOSSES
def test_a_heavily_penalized_smooth_keeps_its_prior_variance(options):
    model = SemiparamAFT.from_formula(CURVED, simulate_study(200, seed=1))
    results = model.fit(C=1e-4, cov_type="sandwich", **options)
    (smooth,), draws = results.record.fit.smooths, results.record.estimate.draws
    assert_allclose(draws.coef[:, smooth.columns].var(axis=0).mean(), smooth.variance, rtol=0.2)


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"loss": "squared"}, {"method": "quadprog"}], ids=str
)
def test_the_intercepts_influence_is_what_a_refit_shows(options):
    """The intercept moves with the slopes, and a censored row's score with the distributions."""
    data = simulate_study(4000, censoring="early", seed=2)
    dataset = SemiparamAFT.from_formula("Surv(time, status) ~ x", data).prepared.dataset
    settings = FitOptions(**{"censoring": "buckley-james", "loss": "absolute"} | options)
    estimator, search = choose_estimator(settings), Search("reml", dataset, 0, None)
    solution = estimator(dataset, search)
    equations, extra = (
        solution.build_equations(),
        1.0 * (dataset.outcome.event & (data.x > 0.5).to_numpy()),
    )
    gradient = sum(extra[rows] @ parts for rows, parts in equations.influence())
    free, step = equations.free, np.zeros(len(gradient))
    slope = (equations.slope + np.diag(equations.penalty))[np.ix_(free, free)]
    step[free] = np.linalg.solve(slope, 0.4 * gradient[free])
    up, down = (
        estimator(
            replace(dataset, weights=1 + sign * extra, has_frequency_weights=False), search
        ).fit
        for sign in (0.2, -0.2)
    )
    ends = solution.report(np.array([0 * step, step]), grid_size=0).coef
    moved = up.coef - down.coef
    assert_allclose(ends[1] - ends[0], moved, atol=0.2 * np.abs(moved).max())


@pytest.mark.parametrize("loss", ["huber", "squared"])
def test_the_reported_intercept_is_invariant_to_the_solver_intercept(loss):
    data = simulate_study(1000, censoring="early", seed=2)
    dataset = SemiparamAFT.from_formula("Surv(time, status) ~ x", data).prepared.dataset
    estimator = choose_estimator(FitOptions(censoring="buckley-james", loss=loss))
    solution = estimator(dataset, Search("reml", dataset, 0, None))
    equations = solution.build_equations()
    slope = equations.slope + np.diag(equations.penalty)
    step = np.append([1, 0], -np.linalg.solve(slope[2:, 2:], slope[2:, 0]))
    ends = solution.report(np.array([0 * step, step]), grid_size=0).coef
    assert abs(ends[1, 0] - ends[0, 0]) < 0.1


def test_a_plateau_leaves_the_predicted_quantile_linear_in_the_coefficients():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 1500)
    time = np.where(rng.random(1500) < 0.2 + 0.4 * x, np.inf, rng.weibull(2, 1500))
    data = pd.DataFrame({"time": np.minimum(time, 6), "status": time < 6, "x": x})
    results = SemiparamAFT.from_formula("Surv(time, status) ~ x", data).fit(
        "quadprog", quantile=0.2
    )
    assert_allclose(
        np.log(results.predict_quantile(data, 0.2)), results.params @ np.array([x**0, x])
    )


def test_a_scale_model_that_does_not_converge_raises(monkeypatch):
    data = simulate_study(300, seed=1)
    data = data.assign(time=data.time * np.exp(data.x * np.random.default_rng(10).normal(size=300)))
    monkeypatch.setattr(outer_iteration, "MAX_OUTER_ITERATIONS", 1)
    model = SemiparamAFT.from_formula(CURVED, data, dispersion="I(abs(x))")
    with pytest.raises(InputError, match="cannot distinguish a larger scale"):
        model.fit(loss="huber", cov_type="none")


def build_gehan_solver(column, residual):
    design = np.c_[np.ones(len(column)), column]
    return GehanScheme(build_rows(residual), 1.0, residual).solver(design, np.zeros(2))


def test_ranks_take_a_bounded_step_for_a_level_with_no_close_pair():
    assert (
        0
        < build_gehan_solver(
            np.arange(51) == 50, np.append(compute_normal_scores(50), 9)
        ).inverse_information[1, 1]
        < 1e4
    )


def test_the_gehan_step_has_a_minimum_when_distant_pairs_dominate():
    solver = build_gehan_solver(compute_normal_scores(1000), compute_normal_scores(1000))
    ranking, _, gradient = solver._evaluate(np.zeros(2), np.ones(1000))
    assert solve(solver._build_step_problem(ranking, gradient), np.zeros(1)).converged


def test_gehan_scores_treat_rounding_error_as_a_tie():
    residual = np.array([0.1 + 0.2, 0.3, 1])
    score = GehanScheme(build_rows(residual), 1.0, residual).working.score
    assert score[0] == score[1]
