"""Gehan's estimator against linear programs on all pairs, and against known truths."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.estimators.loss_based.gehan import GehanScheme
from smaftsvm.estimators.loss_based.rows import Rows

LINEAR, CURVED = "Surv(time, status) ~ x + z", "Surv(time, status) ~ x + s(z)"


def fit(data, formula=LINEAR, model=None, **options):
    return SemiparamAFT.from_formula(formula, data, **(model or {})).fit(loss="gehan", **options)


def compute_pair_loss(residual, event, weights):
    return (weights * event) @ np.maximum(residual - residual[:, None], 0) @ weights


@pytest.mark.parametrize(
    ("name", "time", "status", "columns"),
    [
        ("gbsg", "rfstime", "status == 1", ["hormon", "nodes", "age"]),
        ("lung", "time", "status == 2", ["sex", "age"]),
        ("veteran", "time", "status == 1", ["trt", "karno", "age"]),
    ],
)
def test_real_datasets_reach_the_minimum_that_quantreg_finds(name, time, status, columns):
    data, expected = reference.dataset(name), reference.answers("quantiles")[name]["gehan"]
    slopes = fit(data, f"Surv({time}, {status}) ~ {' + '.join(columns)}").params.iloc[1:]
    residual = (np.log(data[time]) - data[columns] @ slopes).to_numpy()
    loss = compute_pair_loss(residual, data.eval(status).to_numpy(), np.ones(len(data)))
    assert_allclose(loss, expected["loss"], rtol=1e-9)
    assert_allclose(slopes, expected["params"], atol=1e-5)


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_weighted_small_datasets_solve_the_linear_program(seed, rounded):
    data, weights = simulate_study(40, "extreme", seed=seed), np.random.default_rng(seed).random(40)
    if rounded:
        data = data.assign(time=np.ceil(2 * data.time / data.time.median()), x=data.x.round())
    x, y, event = data[["x", "z"]].to_numpy(), np.log(data.time.to_numpy()), data.status.to_numpy()
    low, high = np.nonzero(np.outer(event, np.ones(40)))
    exact = optimize.linprog(
        np.r_[0, 0, weights[low] * weights[high]],
        A_ub=-sparse.hstack([sparse.csr_array(x[high] - x[low]), sparse.identity(len(low))]),
        b_ub=y[low] - y[high],
        bounds=[(None, None)] * 2 + [(0, None)] * len(low),
    )
    model = {"weights": weights, "resolution": 0}
    slopes = fit(data, model=model, cov_type="none").params.iloc[1:].to_numpy()
    assert_allclose(compute_pair_loss(y - x @ slopes, event, weights), exact.fun, rtol=1e-8)


def test_running_sums_are_the_sums_over_pairs():
    rng = np.random.default_rng(0)
    residual, event, weights = rng.integers(9, size=30) / 4, rng.random(30) < 0.6, rng.random(30)
    design = np.c_[np.ones(30), rng.normal(size=(30, 2))]
    scheme, total = GehanScheme(Rows(residual, event, weights), 1.0, residual), weights.sum()
    assert_allclose(scheme.working.total_loss, compute_pair_loss(residual, event, weights) / total)
    gaps, steps = residual - residual[:, None], design - design[:, None]
    gradients = (event[:, None] * (np.sign(gaps) + 1) / 2)[:, :, None] * steps
    both_ways = np.einsum("ijk,j->ik", gradients, weights) + np.einsum(
        "ijk,i->jk", gradients, weights
    )
    assert_allclose(scheme.influence(design), both_ways / total, atol=1e-12)
    width = 1.5 * (weights @ event) ** (-1 / 3)
    near = np.outer(weights * event, weights) * (np.abs(gaps) <= width) / (2 * width * total)
    slope = np.einsum("ij,ijk,ijl->kl", near, steps, steps)
    assert_allclose(scheme.slope(design)[1:], slope[1:], atol=1e-12)


@pytest.mark.parametrize("censoring", ["none", "early", "very early", "dependent"])
def test_the_effect_and_the_curve_are_recovered(censoring):
    data = simulate_study(6000, "extreme", censoring, seed=3)
    results = fit(data, CURVED)
    assert results.converged
    assert abs(results.params["x"] - 0.5) < 3.5 * results.bse["x"] < 0.12
    assert np.mean((results.predict(which="linear") - data["median"]) ** 2) < 0.015


def test_one_step_is_steady_between_seeds_and_near_full_refits():
    data = simulate_study(800, censoring="early", seed=1)
    first, second = (fit(data, seed=seed).bse for seed in (1, 2))
    assert_allclose(first, second, rtol=0.01)
    assert_allclose(first, fit(data, cov_type="full-bootstrap").bse, rtol=0.08)


def test_clustered_duplicates_add_no_precision_and_frequency_weights_equal_duplicates():
    data = simulate_study(300, seed=2).assign(subject=range(300))
    once, copies = fit(data), data.loc[data.index.repeat(4)]
    clustered = fit(copies, model={"groups": "subject"})
    weighted = fit(data, model={"weights": np.full(300, 4), "weight_type": "frequency"})
    assert_allclose(clustered.bse.iloc[1:], once.bse.iloc[1:], rtol=0.08)
    assert_allclose(weighted.bse, fit(copies).bse, rtol=0.02)
    assert (np.abs(weighted.params - fit(copies).params) < 0.03 * weighted.bse).all()


def test_a_level_of_one_far_off_row_is_fitted_through_it():
    data = simulate_study(2000, "extreme", "early", seed=0).assign(lone=np.arange(2000) == 0)
    data.loc[0, ["time", "status"]] = np.exp(data.loc[0, "median"] - 8), 1
    results = fit(data, CURVED + " + lone")
    assert results.converged
    assert abs(results.params["lone[T.True]"] + 8) < 2 * results.bse["lone[T.True]"] < 4


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"dispersion": "x"}, {}, "dispersion is not supported"),
        ({}, {"censoring": "km"}, "no weights"),
    ],
)
def test_unsupported_options_raise(model, options, message):
    with pytest.raises(InputError, match=message):
        fit(simulate_study(60), model=model, **options)
