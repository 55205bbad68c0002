"""The estimators against published formulas, optimality conditions and known parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import load_lung, simulate_study
from smaftsvm.distributions.kaplan_meier import compute_censoring_weights
from smaftsvm.distributions.reference_families import DISTRIBUTIONS, average_huber_thresholds

FORMULA = "Surv(time, status) ~ x + s(z)"
SCHEMES = [
    {"method": method, "censoring": censoring}
    for method in ("irwls", "quadprog")
    for censoring in ("buckley-james", "km")
] + [{}]


def fit(data, formula=FORMULA, model=None, **options):
    built = SemiparamAFT.from_formula(formula, data, **(model or {}))
    return built.fit(**{"cov_type": "none"} | options)


def compute_mse(results, data):
    return np.mean((results.predict(which="linear") - data["median"]) ** 2)


def test_without_covariates_the_fit_is_the_kaplan_meier_curve():
    lung = load_lung()
    results = fit(lung, "Surv(time, status == 2) ~ 1")
    event = (lung.status == 2).to_numpy()
    curve = stats.ecdf(stats.CensoredData.right_censored(lung.time, ~event)).sf
    times, survival = curve.quantiles, curve.probabilities
    assert_allclose(results.predict().iloc[0], 310)  # The median that R's survfit prints.
    predicted = results.predict_survival(lung.head(1), times[:-1] + 0.5)
    assert_allclose(predicted.iloc[0], survival[:-1], atol=1e-8)


def test_the_weighted_fit_is_the_papers_svm1_and_svm2_approaches_it():
    data = simulate_study(60, seed=1)
    formula = "Surv(time, status) ~ x + s(z, sigma2=0.2, scale=False)"
    y, event = np.log(data.time.to_numpy()), data.status.to_numpy() == 1
    u = compute_censoring_weights(y, event, np.ones(60))
    kernel = np.exp(-(np.subtract.outer(data.z.to_numpy(), data.z.to_numpy()) ** 2) / 0.2)
    linear = np.c_[np.ones(60), data.x]
    dual = optimize.minimize(
        lambda a: (a @ kernel @ a / 2 - a @ y, kernel @ a - y),
        np.zeros(60),
        jac=True,
        bounds=list(zip(-3 * u, 3 * u, strict=True)),
        constraints={"type": "eq", "fun": lambda a: a @ linear, "jac": lambda a: linear.T},
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    svm1 = fit(data, formula, method="quadprog", censoring="km", C=3)
    residual = y - svm1.predict(which="linear").to_numpy()
    w = svm1.record.fit.coef[2:]
    assert_allclose(w @ w / 2 + 3 * u @ np.abs(residual), -dual.fun, rtol=1e-6)
    on_fit = np.sum(np.abs(residual[event]) < 1e-7)
    assert svm1.edf == on_fit
    assert_allclose(svm1.gacv, u @ np.abs(residual) / (60 - on_fit))
    gaps = [
        np.abs(
            fit(data, formula, censoring="km", C=3, delta=d).predict() / svm1.predict() - 1
        ).max()
        for d in (0.3, 0.01, 1e-5)
    ]
    assert gaps[0] > gaps[1] > gaps[2] < 1e-3


def test_svm2_gacv_is_the_papers_formula():
    data = simulate_study(50, seed=2)
    formula = "Surv(time, status) ~ x + s(z, sigma2=0.2, scale=False)"
    results = fit(data, formula, censoring="km", C=2, delta=0.3)
    y, z = np.log(data.time.to_numpy()), data.z.to_numpy()
    u = compute_censoring_weights(y, data.status.to_numpy() == 1, np.ones(50))
    r = np.abs(y - results.predict(which="linear").to_numpy())
    values, vectors = np.linalg.eigh(np.exp(-(np.subtract.outer(z, z) ** 2) / 0.2))
    design = np.c_[np.ones(50), data.x, vectors * np.sqrt(values.clip(0))]
    gram = design.T * (u / np.maximum(r, 0.3)) @ design
    trace = np.trace(np.linalg.solve(gram + np.diag([0, 0] + [1 / 2] * 50), gram))
    loss = np.where(r < 0.3, r**2 / 0.6 + 0.15, r)
    assert_allclose([results.edf, results.gacv], [trace, u @ loss / (50 - trace)], rtol=1e-6)


@pytest.mark.parametrize("method", ["irwls", "quadprog"])
@pytest.mark.parametrize("censoring", ["long", "early", "very early", "dependent"])
def test_the_default_scheme_recovers_the_effect(method, censoring):
    data = simulate_study(6000, "extreme", censoring, seed=3)
    results = fit(data, method=method, cov_type="sandwich")
    assert results.converged
    assert abs(results.params["x"] - 0.5) < 3.5 * results.bse["x"] < 0.1
    assert compute_mse(results, data) < 0.015


def test_the_papers_weights_shrink_the_effect_when_follow_up_ends_early():
    assert fit(simulate_study(3000, censoring="early"), censoring="km").params["x"] < 0.4


@pytest.mark.parametrize("options", SCHEMES, ids=str)
@pytest.mark.parametrize("criterion", ["reml", "gacv", "acv", "cv"])
def test_every_criterion_finds_the_curve_without_interpolating(criterion, options):
    data = simulate_study(150, seed=4)
    results = fit(data, criterion=criterion, **options)
    table = results.tuning
    (chosen,) = table[table.chosen].itertuples()
    assert compute_mse(results, data) < 0.6 * compute_mse(fit(data, "Surv(time, status) ~ x"), data)
    assert results.edf <= results.n_events / 2
    assert np.isfinite(table[["sigma2", "C", "edf", "gacv"]]).all(axis=None)
    if criterion != "reml":
        assert chosen.score == table.score[table.allowed].min()


def test_the_bandwidth_search_extends_to_a_high_frequency_curve():
    data = simulate_study(3000, censoring="none", seed=5)
    wave = 0.7 * (np.sin(24 * np.pi * data.z) - np.sin(2 * np.pi * data.z))
    data = data.assign(time=data.time * np.exp(wave), median=data["median"] + wave)
    results = fit(data)
    assert results.tuning.sigma2.min() < results.smooths.sigma2.iloc[0] < 1 / 9
    assert compute_mse(results, data) < 0.015


def test_a_skewed_input_is_warped_when_that_fits_better():
    data = simulate_study(1500, seed=6)
    results = fit(data.assign(z=np.exp(6 * data.z)))
    assert results.smooths.warped.iloc[0]
    assert compute_mse(results, data) < 0.012


def test_each_smooth_takes_its_own_penalty():
    data, formula = simulate_study(200, seed=7), "Surv(time, status) ~ s(x) + s(z)"
    assert fit(data, formula, C=[0.5, 2]).smooths.C.tolist() == [0.5, 2]
    smooths = fit(data, formula, C={"s(z)": 1e-6}).smooths
    assert smooths.edf["s(z)"] < 0.01 < 0.9 < smooths.edf["s(x)"]


@pytest.mark.parametrize("options", SCHEMES, ids=str)
def test_frequency_weights_equal_repeated_rows(options):
    data = simulate_study(150, seed=8)
    counts = np.random.default_rng(8).integers(1, 4, 150)
    weighted = fit(data, model={"weights": counts, "weight_type": "frequency"}, **options)
    repeated = fit(data.loc[data.index.repeat(counts)], **options)
    assert_allclose(weighted.predict(data), repeated.predict(data), rtol=1e-6)
    assert_allclose([weighted.edf, weighted.gacv], [repeated.edf, repeated.gacv], rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_frequency_weights_do_not_increase_the_edf(seed):
    data = simulate_study(100, seed=seed)
    assert (
        abs(
            fit(data, model={"weights": np.full(100, 4), "weight_type": "frequency"}).edf
            - fit(data).edf
        )
        < 1
    )


def test_clustered_errors_do_not_increase_the_edf():
    subjects = simulate_study(80, censoring="none", seed=9).assign(subject=range(80))
    data = subjects.loc[subjects.index.repeat(8)]
    data = data.assign(time=data.time * np.random.default_rng(9).lognormal(0, 0.1, len(data)))
    assert fit(data, model={"groups": "subject"}).edf < 9


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"method": "quadprog"}], ids=str)
def test_dispersion_recovers_the_median_effect_and_the_scale(options):
    rng = np.random.default_rng(10)
    group = rng.integers(0, 2, 8000)
    time = np.exp(1 + 0.5 * group + (0.5 + 0.5 * group) * rng.standard_normal(8000))
    end = rng.uniform(1.5, 4, 8000)
    data = pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, "group": group})
    formula = "Surv(time, status) ~ group"
    results = fit(data, formula, {"dispersion": "group"}, **options)
    assert fit(data, formula, {"dispersion": "1"}).params["group"] < 0.4
    assert_allclose(results.params, [1, 0.5], atol=0.06)
    assert_allclose(results.spread_ratios()["spread_ratio"], 2, rtol=0.08)


@pytest.mark.parametrize(
    ("index", "distribution"),
    list(enumerate([stats.norm, stats.logistic, stats.gumbel_l, stats.gumbel_r, stats.t(2)])),
)
def test_each_distribution_is_recognized_from_its_censored_histogram(index, distribution):
    edges = np.linspace(-30, 1, 621)
    points = (edges[1:] + edges[:-1]) / 2
    events = 1e4 * np.diff(distribution.cdf(edges))
    censored = np.where(points == points[-1], 1e4 * distribution.sf(1), 0)
    levels = np.array([0.15, 0.6])
    start = 2 + 3.5 * distribution.ppf(levels)
    corners = average_huber_thresholds(2 + 3 * points, events, censored, levels, start, 0.01)
    assert_allclose(corners, 2 + 3 * np.array(DISTRIBUTIONS[index].corners), atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "newton"}, "method must be one of"),
        ({"censoring": "ipcw"}, "censoring must be one of"),
        ({"method": "quadprog", "loss": "huber"}, "absolute loss"),
        ({"loss": "squared", "delta": 1}, "width of Huber"),
        ({"C": -1}, "C must be a positive"),
        ({"C": [1, 2]}, "C has 2 values"),
        ({"C": {"s(age)": 1}}, r"s\(age\)"),
        ({"delta": np.nan}, "delta must be a positive"),
        ({"cov_type": "bootstrap", "n_boot": 1}, "n_boot must be"),
        ({"shrink": True, "loss": "huber"}, "needs the default estimator"),
        ({"shrink": "yes"}, "True or False"),
        ({"seed": -1}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_options_raise_an_error_that_names_them(options, message):
    with pytest.raises(InputError, match=message):
        fit(simulate_study(60), **options)
