"""Censored quantile regression against quantreg, linear programs and known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import load_gbsg, simulate_study
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.quantile.check_loss import CheckLoss, RowDistributions

FORMULAS = {
    "gbsg": "Surv(rfstime, status) ~ hormon + nodes + age",
    "lung": "Surv(time, status == 2) ~ sex + age",
    "veteran": "Surv(time, status) ~ trt + karno + age",
}
LINEAR, CURVED = "Surv(time, status) ~ x + z", "Surv(time, status) ~ x + s(z)"


def simulate_unequal_scales(n, seed, end=(0, 14), late=0.0):
    """Return a dataset whose scales are 0.6 and 0.9; `late` lifts x's errors above their median."""
    rng = np.random.default_rng(seed)
    x, z, error = rng.integers(0, 2, n), rng.uniform(-0.5, 0.5, n), rng.normal(size=n)
    time = np.exp(1 + 0.5 * x + 0.5 * z + (0.6 + 0.3 * x) * error + late * x * error.clip(0))
    end = rng.uniform(*end, n)
    return pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, "x": x, "z": z})


def fit(data, quantile=None, formula=LINEAR, model=None, **options):
    built = SemiparamAFT.from_formula(formula, data, **(model or {}))
    return built.fit("quadprog", quantile=quantile, **options)


@pytest.mark.parametrize("name", FORMULAS)
def test_linear_fits_agree_with_crq(name):
    expected = reference.answers("quantiles")[name]
    for portnoy, peng in zip(expected["Portnoy"], expected["PengHuang"], strict=True):
        results = fit(reference.dataset(name), portnoy["quantile"], FORMULAS[name])
        for reference_fit in (portnoy, peng):
            assert (np.abs(results.params - reference_fit["params"]) < reference_fit["bse"]).all()


@pytest.mark.parametrize("level", [0.1, 0.5, 0.8])
def test_without_censoring_the_fit_solves_the_linear_program(level):
    data = simulate_study(81, censoring="none", seed=1)
    design, identity = np.c_[np.ones(81), data.x, data.z], np.eye(81)
    exact = optimize.linprog(
        np.r_[np.zeros(3), np.full(81, level), np.full(81, 1 - level)],
        A_eq=np.c_[design, identity, -identity],
        b_eq=np.log(data.time),
        bounds=[(None, None)] * 3 + [(0, None)] * 162,
    )
    results = fit(data, level, cov_type="none")
    assert_allclose(results.params, exact.x[:3], atol=1e-7)
    assert_allclose(results.gacv, 2 * exact.fun / (81 - 3))


def test_the_uncensored_median_with_a_given_penalty_is_the_published_svm():
    data, formula = simulate_study(80, censoring="none"), "Surv(time) ~ x + s(z, sigma2=0.5)"
    explicit, plain = (fit(data, level, formula, C=2.0, cov_type="none") for level in (0.5, None))
    assert_allclose(explicit.predict(), plain.predict(), rtol=1e-4)


def test_censored_rows_get_their_mean_loss_and_the_solver_minimizes_the_total():
    data, knots = simulate_unequal_scales(40, 0, end=(0, 8)), np.linspace(-25, 25, 2001)
    y, event, design = (
        np.log(data.time.to_numpy()),
        data.status.to_numpy(),
        np.c_[np.ones(40), data.z],
    )
    distributions = RowDistributions(
        1 + 0.5 * data.x.to_numpy(), np.full(40, 0.4), TabulatedDistribution(knots, -knots)
    )

    def loss_at(coef):
        return CheckLoss(Rows(y, event, np.ones(40)), 0.3, distributions, design @ coef)

    def check(residual):
        return 2 * np.maximum(0.3 * residual, -0.7 * residual)

    start, total = np.array([1.2, 0.0]), check(y - 1.2)[event].sum()
    for row in np.flatnonzero(~event):
        distribution, grid = (
            stats.logistic(distributions.location[row], 0.4),
            np.linspace(y[row], 12, 4000),
        )
        total += integrate.trapezoid(
            check(grid - 1.2) * distribution.pdf(grid), grid
        ) / distribution.sf(y[row])
    assert_allclose(loss_at(start).total_loss, total, rtol=1e-3)

    penalty = np.array([0.0, 3.0])
    best = optimize.minimize(
        lambda coef: loss_at(coef).total_loss + penalty @ coef**2 / 2, start, method="Nelder-Mead"
    )
    solved = loss_at(start).solve(design, penalty, start, 1e-4)
    assert solved.converged[0]
    assert_allclose(solved.params[0], best.x, atol=3e-3)


@pytest.mark.parametrize("level", [0.1, 0.25, 0.5, None])
def test_each_quantile_has_its_own_effect_under_unequal_scale(level):
    results, z = (
        fit(simulate_unequal_scales(20_000, 1, end=(0, 7)), level),
        stats.norm.ppf(level or 0.5),
    )
    assert results.quantile == (level or 0.5)
    assert (np.abs(results.params - [1 + 0.6 * z, 0.5 + 0.3 * z, 0.5]) < 3 * results.bse).all()
    assert results.bse["x"] < 0.025


def test_a_change_above_the_quantile_that_no_scale_can_mimic_leaves_its_slope_alone():
    data = simulate_unequal_scales(20_000, 2, end=(4, 40), late=1.5)
    assert abs(fit(data, 0.5).params["x"] - 0.5) < 0.04


def test_the_curve_is_the_quantiles_own():
    data = simulate_study(3000, censoring="none", seed=3)
    error, wave = np.random.default_rng(30).normal(size=3000), np.sin(2 * np.pi * data.z)
    time = np.exp(0.5 * data.x + (0.6 + 0.4 * wave) * error)
    data = data.assign(time=np.minimum(time, 3), status=time <= 3)
    expected = 0.5 * data.x + (0.6 + 0.4 * wave) * stats.norm.ppf(0.1)
    fitted = np.log(fit(data, 0.1, CURVED, cov_type="none").predict_quantile(data, 0.1))
    assert np.mean((fitted - expected) ** 2) < 0.1 * np.var(0.4 * wave * stats.norm.ppf(0.1))


@pytest.mark.parametrize("model", [{}, {"dispersion": "x"}, {"dispersion": "1"}], ids=str)
def test_the_predicted_quantile_is_the_fitted_function_with_its_intervals(model):
    data = simulate_unequal_scales(600, 4)
    results = pickle.loads(pickle.dumps(fit(data, 0.2, model=model)))
    design = np.c_[np.ones(600), data.x, data.z]
    assert_allclose(np.log(results.predict_quantile(data, 0.2)), design @ results.params, atol=1e-9)
    origin = results.get_prediction(pd.DataFrame({"x": [0], "z": [0.0]})).quantile(0.2)
    interval = np.log(origin[["ci_lower", "ci_upper"]].to_numpy()[0])
    assert_allclose(interval, results.conf_int().iloc[0], atol=0.4 * results.bse.iloc[0])
    assert "0.2 quantile of time alone" in str(results.summary())
    with pytest.raises(InputError, match=r"quantile=0\.3"):
        results.time_ratios(quantile=0.3)


@pytest.mark.parametrize("model", [{}, {"dispersion": "1"}], ids=str)
def test_short_follow_up_lowers_the_level_and_leaves_the_intercept_a_median(model):
    data = simulate_study(6000, censoring="none", seed=5)
    time = np.exp(1 + 0.3 * data.x + 0.6 * np.random.default_rng(50).normal(size=6000))
    end = np.quantile(time, 0.3)
    results = fit(data.assign(time=np.minimum(time, end), status=time <= end), model=model)
    assert results.quantile == 0.25
    assert (np.abs(results.params - [1, 0.3, 0]) < 3 * results.bse).all()
    assert results.bse.iloc[0] < 0.1


def test_a_quantile_beyond_follow_up_raises_and_the_suggested_one_fits():
    # The Kaplan-Meier curve ends at 0.343, with a step that more than five patients are at risk of.
    with pytest.raises(InputError, match=r"highest that it reaches is 0\.65:") as error_info:
        fit(load_gbsg(), 0.8, FORMULAS["gbsg"])
    highest = float(str(error_info.value).split("reaches is ")[1].split(":")[0])
    results = fit(load_gbsg(), highest, FORMULAS["gbsg"])
    assert results.converged
    assert "lies beyond follow-up" in " ".join(str(results.summary()).split())


def test_standard_errors_include_the_uncertainty_of_the_pilot_fit():
    fits = [
        fit(simulate_unequal_scales(300, seed, end=(0, 6)), 0.4, n_boot=50) for seed in range(40)
    ]
    empirical_sd = np.std([results.params for results in fits], axis=0)
    assert_allclose(np.mean([results.bse for results in fits], axis=0), empirical_sd, rtol=0.25)


def test_one_step_is_steady_between_seeds_and_near_full_refits():
    data = simulate_unequal_scales(1500, 6, end=(0, 7))
    first, second = (fit(data, 0.3, seed=seed).bse for seed in (1, 2))
    assert_allclose(first, second, rtol=0.01)
    assert_allclose(first, fit(data, 0.3, cov_type="full-bootstrap", n_boot=60).bse, rtol=0.2)


def test_an_offset_is_a_known_slope():
    data = simulate_unequal_scales(500, 7)
    moved = data.assign(time=data.time * np.exp(0.1 * data.z), known=0.1 * data.z)
    plain, offset = fit(data, 0.25), fit(moved, 0.25, LINEAR + " + offset(known)")
    assert_allclose(offset.params, plain.params, atol=1e-3)


def test_the_plot_draws_each_quantiles_own_fit():
    model = SemiparamAFT.from_formula(FORMULAS["gbsg"], load_gbsg())
    ax = model.plot_quantiles("hormon", ax=Figure().subplots())
    levels, coef = ax.lines[0].get_data()
    assert list(levels[:5]) == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert max(levels) < 0.7
    results = model.fit("quadprog", quantile=0.2)
    assert coef[1] == results.params["hormon"]
    vertices = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(vertices[vertices[:, 0] == 0.2, 1]), results.conf_int().loc["hormon"])
    with pytest.raises(InputError, match="hormon"):
        model.plot_quantiles("treatment")
    with pytest.raises(InputError, match="1 to 100"):
        model.plot_quantiles("hormon", [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "quadprog", "quantile": 25}, "between 0 and 1"),
        ({"method": "quadprog", "quantile": [0.1, 0.2]}, "between 0 and 1"),
        ({"method": "quadprog", "quantile": np.nan}, "between 0 and 1"),
        ({"quantile": 0.25}, r'fit\("quadprog", quantile=0.25\)'),
        ({"method": "quadprog", "quantile": 0.25, "censoring": "km"}, "censoring left out"),
    ],
)
def test_bad_quantiles_raise(options, message):
    with pytest.raises(InputError, match=message):
        SemiparamAFT.from_formula(LINEAR, simulate_unequal_scales(60, 0)).fit(**options)


@pytest.mark.parametrize("options", [{"method": "quadprog"}, {"loss": "gehan"}], ids=str)
@pytest.mark.parametrize(
    ("outcome", "model", "message"),
    [
        ("Surv(time / 2, time, status)", {}, "delayed entry"),
        ("Surv(time, status, type='left')", {}, "left censoring"),
        ("Surv(time, status)", {"cure": "x"}, "cure="),
    ],
)
def test_other_outcomes_raise_an_error_that_names_them(options, outcome, model, message):
    with pytest.raises(InputError, match=message) as error_info:
        SemiparamAFT.from_formula(f"{outcome} ~ x", simulate_unequal_scales(200, 0), **model).fit(
            **options
        )
    assert next(iter(options.values())) in str(error_info.value)
