"""``ridge()`` and ``re()``: their algebra, their estimates and their intervals."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import smaftsvm
from smaftsvm import SemiparamAFT
from smaftsvm.data.covariates import LevelInput
from smaftsvm.estimators.random_terms import split_random_terms
from smaftsvm.smoothing.mixed import Mixed, Posterior

MIXED = "Surv(t, d) ~ x + w + re(g)"


def censor_times(rng, log_time, **columns):
    time, limit = np.exp(log_time), np.exp(rng.normal(1, 1, len(log_time)))
    return pd.DataFrame({"t": np.minimum(time, limit), "d": time <= limit, **columns})


def simulate_groups(seed, levels=40, size=10, sd=0.8):
    rng, g = np.random.default_rng(seed), np.arange(levels).repeat(size)
    x, w = rng.normal(size=len(g)), g % 2
    log_time = 0.5 * (x + w) + rng.normal(0, sd, levels)[g] + rng.normal(size=len(g))
    return censor_times(rng, log_time, x=x, w=w, g=g, full=np.exp(log_time))


def simulate_genes(seed, rows=120, columns=400):
    """The genes and x both follow a confounder, which must not bias x's effect."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=rows)
    values = np.outer(hidden, rng.normal(size=columns)) + rng.normal(size=(rows, columns))
    x = hidden + rng.normal(size=rows)
    frame = censor_times(rng, 0.5 * x + hidden + 0.7 * rng.normal(size=rows), x=x)
    return frame.join(pd.DataFrame(values).add_prefix("gene"))


def fit(formula, frame, shrink=False, **options):
    return SemiparamAFT.from_formula(formula, frame, **options).fit(shrink=shrink)


def test_eliminating_the_levels_gives_the_dense_answers():
    rng = np.random.default_rng(0)
    dense, weights, linear_term = rng.normal(size=(50, 3)), rng.random(50), rng.normal(size=9)
    levels = LevelInput("g", rng.integers(6, size=50), 6).indicators()
    precision, whole = np.array([0, 1, 1, *[3.0] * 6]), np.hstack([dense, levels.toarray()])
    covariance = np.linalg.inv(whole.T * weights @ whole + np.diag(precision))
    posterior = Posterior(Mixed.of(dense, levels, weights), precision)
    assert_allclose(posterior.solve(linear_term), covariance @ linear_term)
    assert_allclose(posterior.edf, 1 - covariance.diagonal() * precision)
    log_marginal = (
        linear_term @ covariance @ linear_term + np.linalg.slogdet(covariance)[1] + 6 * np.log(3)
    )
    assert_allclose(posterior.evidence(linear_term), log_marginal / 2)


def test_a_held_out_prediction_is_independent_of_its_row():
    frame = simulate_groups(0, levels=300, size=2)
    split = split_random_terms(
        SemiparamAFT.from_formula("Surv(full) ~ x + w + re(g)", frame).prepared.dataset, False
    )
    held_out = split.rest.covariates.offset
    error = np.log(frame.full) - 0.5 * (frame.x + frame.w)
    sibling = error.to_numpy().reshape(-1, 2)[:, ::-1].ravel()
    own, other = np.linalg.lstsq(np.c_[error, sibling], held_out, rcond=None)[0]
    assert abs(own) < 0.02
    assert other == pytest.approx(0.64 / 1.64, abs=0.1)


def test_without_censoring_it_agrees_with_a_linear_mixed_model():
    frame = simulate_groups(1)
    results = fit("Surv(full) ~ x + w + re(g)", frame, dispersion="1")
    expected = smf.mixedlm("np.log(full) ~ x + w", frame, groups="g").fit()
    slopes = ["x", "w"]
    assert (abs(results.params - expected.params)[slopes] < 0.4 * expected.bse[slopes]).all()
    assert_allclose(results.bse[slopes], expected.bse[slopes], rtol=0.15)
    assert results.shrunken.variance["re(g)"] == pytest.approx(expected.cov_re.iloc[0, 0], rel=0.1)
    effects = [one.iloc[0] for one in expected.random_effects.values()]
    assert_allclose(results.random_effects().coef, effects, atol=0.2)
    assert f"{results.shrunken.variance.iloc[0]:.4f}" in str(results.summary())


@pytest.mark.parametrize(("levels", "size"), [(24, 12), (150, 2)])
def test_standard_errors_are_calibrated_within_and_between_levels(levels, size):
    fits = [fit(MIXED, simulate_groups(seed, levels, size)) for seed in range(30)]
    scores = np.array([((one.params - 0.5) / one.bse)[["x", "w"]] for one in fits])
    assert_allclose(np.sqrt((scores**2).mean(axis=0)), 1, atol=0.3)
    assert np.mean([one.shrunken.sd.iloc[0] for one in fits]) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("kind", [int, str, "category"])
def test_an_unseen_level_has_no_effect(kind):
    frame = simulate_groups(2).astype({"g": kind})
    results, new = fit(MIXED, frame), pd.DataFrame({"x": 0, "w": 0, "g": [3, 999]})
    seen, unseen = np.log(results.predict(new.astype({"g": kind})))
    assert seen - unseen == pytest.approx(results.random_effects("g").coef[frame.g[30]])


def test_crossed_factors_get_a_variance_each():
    rng = np.random.default_rng(3)
    g, h = rng.integers(80, size=2000), rng.integers(30, size=2000)
    by_g, by_h = rng.normal(0, 1, 80), rng.normal(0, 0.4, 30)
    frame = censor_times(rng, by_g[g] + by_h[h] + rng.normal(size=2000), g=g, h=h)
    results = fit("Surv(t, d) ~ re(g) + re(h)", frame)
    assert_allclose(results.shrunken.sd, [by_g.std(), by_h.std()], rtol=0.15)
    assert np.corrcoef(results.random_effects("re(h)").coef, by_h)[0, 1] > 0.85


def test_a_clinical_effect_is_calibrated_beside_many_genes():
    fits = [fit("Surv(t, d) ~ x + ridge(.)", simulate_genes(seed)) for seed in range(20)]
    assert np.mean([one.params["x"] for one in fits]) == pytest.approx(0.5, abs=0.08)
    scores = np.array([(one.params["x"] - 0.5) / one.bse["x"] for one in fits])
    assert np.sqrt(np.mean(scores**2)) == pytest.approx(1, abs=0.35)


def test_a_ridge_ignores_units_and_a_factors_coding():
    frame = simulate_groups(4, levels=6, size=30)
    first = fit("Surv(t, d) ~ ridge(x, C(g))", frame)
    second = fit("Surv(t, d) ~ ridge(I(1000 * x + 5), C(g, Sum))", frame)
    assert_allclose(first.predict(), second.predict(), rtol=1e-5)


def test_frequency_weights_repeat_rows():
    frame = simulate_groups(5).assign(count=lambda f: 1 + f.index % 3)
    weighted = fit(MIXED, frame, weights="count", weight_type="frequency")
    repeated = fit(MIXED, frame.loc[frame.index.repeat(frame["count"])])
    assert_allclose(weighted.params, repeated.params, atol=2e-3)
    assert_allclose(weighted.shrunken, repeated.shrunken, rtol=2e-3)


def test_memory_is_not_quadratic_in_columns_or_levels():
    models = [
        SemiparamAFT.from_formula("Surv(t, d) ~ x + ridge(.)", simulate_genes(0, 40, 5000)),
        SemiparamAFT.from_formula(MIXED, simulate_groups(0, 5000, 2)),
    ]
    for model in models:
        tracemalloc.start()
        model.fit(n_boot=50).predict()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * 5000**2 / 4


def test_a_saved_fit_predicts_the_same(tmp_path):
    frame = simulate_genes(6).assign(g=lambda f: f.index % 9, z=lambda f: np.sin(f.index))
    results = fit("Surv(t, d) ~ x + s(z) + ridge(.) + re(g)", frame)
    results.save(tmp_path / "fit")
    loaded, new = smaftsvm.load(tmp_path / "fit"), frame.head(5).assign(g=[0, 1, 2, 3, 77])
    assert_allclose(loaded.predict_survival(new, [1, 2]), results.predict_survival(new, [1, 2]))
    assert str(loaded.summary()) == str(results.summary())
    assert "\nx " in str(results.summary(max_rows=1))


def test_random_effects_do_not_make_a_smooth_significant():
    pvalues = []
    for seed in range(12):
        frame = simulate_groups(seed, sd=1.5)
        frame["z"] = np.random.default_rng([seed, 1]).random(40)[frame.g]
        pvalues.append(fit("Surv(t, d) ~ x + w + s(z) + re(g)", frame).record.tests[0].pvalue)
    assert np.sum(np.array(pvalues) < 0.1) <= 2
    assert fit("Surv(t, d) ~ s(x) + re(g)", frame).record.tests[0].pvalue < 1e-4
