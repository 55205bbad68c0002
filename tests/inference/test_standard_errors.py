"""Standard errors and score tests against classical formulas and against each other."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.linear_model import OLS

from smaftsvm import BuckleyJames, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.inference import bootstrap
from smaftsvm.inference.options import InferenceOptions

FORMULA = "Surv(time, status) ~ x + s(z)"


def build_model(data, formula=FORMULA, **options):
    return SemiparamAFT.from_formula(formula, data, **options)


@pytest.mark.parametrize("cov_type", ["bootstrap", "sandwich"])
@pytest.mark.parametrize("clustered", [False, True])
def test_uncensored_least_squares_has_the_classical_robust_errors(cov_type, clustered):
    data = simulate_study(1500, censoring="none", seed=0).sort_values("z", ignore_index=True)
    groups = data.index.to_numpy() // 10 if clustered else None
    linear = BuckleyJames.from_formula("Surv(time, status) ~ x + z", data, groups=groups)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if clustered else {}
    expected = OLS(np.log(data.time), np.c_[np.ones(1500), data[["x", "z"]]])
    expected = expected.fit(**{"cov_type": "HC1"} | robust)
    results = linear.fit(cov_type=cov_type, n_boot=1000)
    assert_allclose(results.params, expected.params, atol=1e-9)
    assert_allclose(results.bse, expected.bse, rtol=0.08)


@pytest.mark.parametrize("options", [{}, {"method": "quadprog"}, {"censoring": "km"}], ids=str)
def test_the_sandwich_agrees_with_a_case_resampling_bootstrap(options):
    # The built-in bootstrap is moment-matched to the sandwich, so the reference refits resamples.
    data, formula = simulate_study(250, seed=1), "Surv(time, status) ~ x + z"
    resamples = np.random.default_rng(0).integers(len(data), size=(120, len(data)))
    estimates = [
        build_model(data.iloc[rows].reset_index(drop=True), formula)
        .fit(cov_type="none", **options)
        .params
        for rows in resamples
    ]
    results = build_model(data, formula).fit(cov_type="sandwich", **options)
    assert_allclose(results.bse, np.std(estimates, axis=0, ddof=1), rtol=0.25)


def test_standard_errors_match_the_standard_deviation_over_replicates():
    fits = [
        build_model(simulate_study(300, censoring="early", seed=seed)).fit(n_boot=30)
        for seed in range(100)
    ]
    empirical_sd = np.std([fit.params["x"] for fit in fits])
    assert_allclose(np.mean([fit.bse["x"] for fit in fits]), empirical_sd, rtol=0.2)


def get_draws(data, **options):
    return build_model(data).fit(**options).record.estimate.draws.coef[:, :2]


def test_worker_processes_reproduce_the_serial_bootstrap(monkeypatch):
    run_tasks, process_ids = bootstrap.run_tasks, set()

    def run_and_record(function, *arguments):
        outputs = run_tasks(lambda *task: (os.getpid(), function(*task)), *arguments)
        process_ids.update(process_id for process_id, _ in outputs)
        return [result for _, result in outputs]

    # Only the full bootstrap uses workers. These replicates make two tasks.
    data, options = simulate_study(300, seed=2), {"cov_type": "full-bootstrap", "n_boot": 60}
    expected = get_draws(data, **options)
    monkeypatch.setattr(bootstrap, "run_tasks", run_and_record)
    assert_array_equal(get_draws(data, n_jobs=2, **options), expected)
    assert process_ids and os.getpid() not in process_ids


def test_the_bootstrap_depends_on_the_seed_and_not_on_the_row_order():
    data = simulate_study(300, seed=2)
    first = get_draws(data)
    assert_allclose(get_draws(data.iloc[::-1]), first, rtol=1e-6)
    assert not np.allclose(get_draws(data, seed=1), first, rtol=1e-3)


@pytest.mark.parametrize("cov_type", ["bootstrap", "sandwich"])
def test_frequency_weights_reduce_errors_but_sampling_weights_and_duplicated_clusters_do_not(
    cov_type,
):
    data = simulate_study(400, seed=3).assign(subject=range(400))

    def compute_standard_error(frame, **options):
        model = build_model(frame, "Surv(time, status) ~ x", **options)
        return model.fit(cov_type=cov_type, n_boot=600).bse["x"]

    plain = compute_standard_error(data)
    weighted = compute_standard_error(data, weights=np.full(400, 4), weight_type="frequency")
    assert_allclose(weighted, compute_standard_error(data.loc[data.index.repeat(4)]), rtol=0.03)
    assert weighted < 0.7 * plain
    assert_allclose(compute_standard_error(data, weights=np.full(400, 4.5)), plain, rtol=0.15)
    assert_allclose(
        compute_standard_error(data.loc[data.index.repeat(4)], groups="subject"), plain, rtol=0.15
    )


def fail_every_fourth_replicate(weights, rng):
    return weights[:, :2], np.arange(len(weights)) % 4 > 0


def test_failed_replicates_are_counted_and_only_long_runs_show_progress(monkeypatch, capsys):
    dataset = build_model(simulate_study(50)).prepared.dataset
    arguments = fail_every_fourth_replicate, bootstrap.Resampler.of(dataset)
    estimates, failed = bootstrap.bootstrap(*arguments, InferenceOptions(n_boot=40))
    assert (len(estimates), failed, capsys.readouterr().err) == (30, 10, "")
    with pytest.raises(ValueError, match="Only 1 of 2 bootstrap replicates"):
        bootstrap.bootstrap(*arguments, InferenceOptions(n_boot=2))
    monkeypatch.setattr("smaftsvm.support.parallel.QUIET_SECONDS", 0)
    bootstrap.bootstrap(*arguments, InferenceOptions(n_boot=40))
    assert "Bootstrap" in capsys.readouterr().err


def test_score_tests_distinguish_nonlinear_linear_and_null_effects():
    pvalues = []
    for seed in range(30):
        data = simulate_study(250, censoring="early", seed=seed)
        data["unrelated"] = np.random.default_rng([seed, 1]).uniform(size=250)
        results = build_model(data, "Surv(time, status) ~ s(z) + s(x) + s(unrelated)").fit(
            cov_type="none"
        )
        pvalues.append(results.smooths[["p_no_effect", "p_linear"]])
    rejected = np.mean(np.array(pvalues) < 0.05, axis=0)
    assert (rejected[0] > 0.9).all() and rejected[1, 0] > 0.9
    assert rejected[1, 1] <= 0.2 and (rejected[2] <= 0.2).all()


def test_unequal_scale_is_reported_unless_dispersion_models_it():
    data = simulate_study(1200, censoring="none", seed=4)
    data["arm"] = np.arange(1200) % 2
    data["time"] = np.exp(data["median"] + (np.log(data.time) - data["median"]) * (1 + data.arm))
    formula = "Surv(time, status) ~ x + arm + s(z)"
    plain = build_model(data, formula, dispersion="1").fit(cov_type="none")
    assert 'dispersion="arm"' in str(plain.summary())
    adjusted = build_model(data, formula, dispersion="arm").fit(cov_type="none")
    assert plain.spread_test["pvalue"] < 1e-6 < 1e-3 < adjusted.spread_test["pvalue"]


@pytest.mark.parametrize("cov_type", ["bootstrap", "sandwich"])
def test_a_singleton_levels_standard_error_is_the_error_standard_deviation(cov_type):
    data = simulate_study(300, censoring="none", seed=5).assign(singleton=np.arange(300) == 0)
    results = build_model(data, "Surv(time, status) ~ x + singleton + s(z)").fit(cov_type=cov_type)
    assert_allclose(results.bse["singleton[T.True]"], 0.6, rtol=0.25)


def test_a_linear_curve_by_group_leaves_the_standard_error_of_the_group_effect():
    # A wide kernel's leading feature is nearly collinear with the level's unpenalized slope.
    for seed in range(15):
        rng = np.random.default_rng(seed)
        group = rng.integers(0, 2, 600)
        z = rng.normal(group, 1)
        data = pd.DataFrame({"time": np.exp(0.5 * z + rng.normal(0, 0.6, 600)), "g": group, "z": z})
        smooth, linear = (
            SemiparamAFT.from_formula(f"Surv(time) ~ g + {term}", data).fit(cov_type="sandwich")
            for term in ("s(z, by=g)", "z")
        )
        assert smooth.bse["g"] < 1.5 * linear.bse["g"]
