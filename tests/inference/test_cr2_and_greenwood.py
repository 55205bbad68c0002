"""CR2, its degrees of freedom and Greenwood's variance, against clubSandwich and survfit."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose

from smaftsvm import BuckleyJames, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.inference import greenwood
from smaftsvm.likelihood.log_likelihood import LogLikelihood

CLUB_SANDWICH, CURVES = reference.answers("clusters"), reference.answers("greenwood")


def fit_least_squares(response="y", cov_type="bootstrap", **options):
    data = pd.DataFrame(CLUB_SANDWICH["data"]).assign(time=lambda rows: np.exp(rows[response]))
    model = BuckleyJames.from_formula("Surv(time) ~ g + treated + x", data, **options)
    return model.fit(cov_type=cov_type)


# Only the first has exactly clubSandwich's working model: the second estimates random
# intercepts, and in the third light rows share their degrees of freedom.
@pytest.mark.parametrize(
    ("case", "options", "tolerance"),
    [
        ("clusters", {"groups": "site"}, 1e-3),
        ("shifted", {"response": "shifted", "groups": "site"}, 0.04),
        ("weights", {"weights": "w"}, 0.01),
    ],
)
def test_errors_and_degrees_of_freedom_are_clubsandwichs(case, options, tolerance):
    results, answers = fit_least_squares(**options), CLUB_SANDWICH[case]
    assert results.use_t
    assert_allclose(results.bse, answers["se"], rtol=tolerance)
    assert_allclose(results.degrees_of_freedom, answers["df"], rtol=tolerance)
    factor = results.wald_test_terms().table.loc["g"]
    actual = {"factor": (factor["statistic"], factor["df_denom"])}
    for name, hypothesis in [("contrast", "g[T.b] = g[T.c]"), ("mixed", "g[T.b], treated, x")]:
        test = results.wald_test(hypothesis)
        actual[name] = test.statistic, test.df_denom
    for name, values in actual.items():
        assert_allclose(values, [answers[name]["statistic"], answers[name]["df"]], rtol=tolerance)
    singles = results.t_test("g[T.b] = g[T.c], treated")
    assert_allclose(singles.df_denom, [answers["contrast"]["df"], answers["df"][4]], rtol=tolerance)


def test_refits_do_not_undo_the_correction_for_heavy_clusters():
    ratios = (
        fit_least_squares(cov_type="full-bootstrap", groups="site").bse
        / CLUB_SANDWICH["clusters"]["se"]
    )
    assert ratios.between(0.97, 1.12).all(), ratios


def test_joint_tests_survive_saving_and_the_removal_of_rows():
    results, file = fit_least_squares(groups="site"), io.BytesIO()
    table, contrast = results.wald_test_terms().table, results.wald_test("g[T.b] = x").pvalue
    results.save(file)
    file.seek(0)
    assert type(results).load(file).wald_test("g[T.b] = x").pvalue == contrast
    results.remove_data()
    assert results.record.estimate.draws.reference.wishart is None
    pd.testing.assert_frame_equal(results.wald_test_terms().table, table)


@pytest.mark.parametrize("site_count", [10, 130])
def test_an_effect_identified_by_one_cluster_has_no_interval(site_count):
    data = simulate_study(4 * site_count, censoring="none").assign(
        site=np.arange(4 * site_count) // 4
    )
    model = BuckleyJames.from_formula("Surv(time) ~ x + C(site)", data, groups="site")
    results = model.fit()
    assert results.bse.drop("x").isna().all() and results.bse["x"] > 0
    assert np.isnan(results.t_test("C(site)[T.1] = C(site)[T.2]").pvalue)
    assert "rests on a single cluster" in " ".join(str(results.summary()).split())


def test_a_factor_with_more_levels_than_clusters_has_no_test():
    data = simulate_study(240).assign(site=np.arange(240) // 40, g=np.arange(240) % 10)
    results = SemiparamAFT.from_formula("Surv(time, status) ~ C(g)", data, groups="site").fit()
    assert np.isnan(results.wald_test_terms().table.loc["C(g)", "pvalue"])
    assert "No test of C(g)" in str(results.summary())


def predict_kaplan_meier(outcome="time, status", **options):
    data = pd.DataFrame(CURVES["data"])
    model = SemiparamAFT.from_formula(f"Surv({outcome}) ~ 1", data, resolution=0, **options)
    # At the default of 200 draws, an interval's Monte Carlo error can exceed the tolerance.
    return model.fit(n_boot=20_000).get_prediction(data.iloc[:1])


# survfit has no correction for few clusters, which adds 3% here.
@pytest.mark.parametrize(
    ("case", "options", "tolerance"),
    [
        ("plain", {}, 0.04),
        ("entry", {"outcome": "entry, time, status"}, 0.04),
        ("counts", {"weights": "count", "weight_type": "frequency"}, 0.04),
        ("weights", {"weights": "w"}, 0.05),
        ("clusters", {"groups": "site"}, 0.12),
    ],
)
def test_kaplan_meier_has_greenwood_and_brookmeyer_crowley_intervals(case, options, tolerance):
    prediction, answers = predict_kaplan_meier(**options), CURVES[case]
    table, curve = prediction.survival(CURVES["times"]), np.array(answers["survival"])
    assert_allclose(table["survival"], curve, atol=1e-7)
    for bound in ("lower", "upper"):
        assert_allclose(table[f"ci_{bound}"] - curve, answers[bound] - curve, rtol=tolerance)
    median = prediction.quantile()[["quantile", "ci_lower", "ci_upper"]].iloc[0]
    assert_allclose(median, answers["median"], rtol=0.03)


def test_a_cluster_may_span_the_chunks_of_a_long_dataset(monkeypatch):
    expected = predict_kaplan_meier(groups="site").survival(CURVES["times"])
    monkeypatch.setattr(greenwood, "CHUNK_ROWS", 6)
    assert_allclose(
        predict_kaplan_meier(groups="site").survival(CURVES["times"]).ci_lower,
        expected.ci_lower,
        1e-3,
    )


def test_pickling_a_result_fits_nothing(monkeypatch):
    results = SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", simulate_study(150)).fit()
    monkeypatch.delattr(LogLikelihood, "evaluate")
    monkeypatch.delattr(LogLikelihood, "iterate_scores")
    assert str(pickle.loads(pickle.dumps(results)).summary()) == str(results.summary())


@pytest.mark.parametrize(
    "options", [{"censoring": "km"}, {"method": "quadprog", "censoring": "km"}]
)
def test_kaplan_meier_weights_allow_clusters_without_events(options):
    data = simulate_study(600)
    pairs = np.arange(len(data)) // 2
    assert (data.groupby(pairs)["status"].sum() == 0).any()
    clustered, independent = (
        SemiparamAFT.from_formula("Surv(time, status) ~ x", data, groups=groups).fit(**options)
        for groups in (pairs, None)
    )
    assert_allclose(clustered.params, independent.params)
    # The pairs are arbitrary, so clustering should hardly change the standard errors.
    assert_allclose(clustered.bse, independent.bse, rtol=0.15)
