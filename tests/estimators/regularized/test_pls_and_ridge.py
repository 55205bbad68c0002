"""Partial least squares and ridge, against scikit-learn and against their own definitions."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from smaftsvm import PLSAFT, BuckleyJames, InputError, datasets
from smaftsvm.estimators.regularized import space

ALL_COLUMNS = "Surv(time, status) ~ ."
REGULARIZED = pytest.mark.parametrize(
    ("model", "options"), [(PLSAFT, {}), (BuckleyJames, {"ridge": "cv"})], ids=["pls", "ridge"]
)


def simulate_uncensored(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = x @ rng.normal(size=columns) / np.sqrt(columns) + 0.5 * rng.normal(size=rows)
    return x * rng.uniform(0.1, 10, columns) + 5, y


def from_arrays(model, x, y, **options):
    return model(y, np.ones(len(y)), x, transform="identity", **options)


def simulate_censored(p=25, seed=0, **options):
    return datasets.simulate_huang_harrington(p, seed=seed, **options).training.drop(
        columns="median"
    )


@pytest.mark.parametrize(
    ("rows", "columns", "k"), [(60, 8, 1), (60, 8, 8), (30, 400, 4), (50, 49, 12)]
)
def test_uncensored_pls_matches_scikit_learn(rows, columns, k):
    x, y = simulate_uncensored(rows, columns)
    results = from_arrays(PLSAFT, x, y).fit(k, cov_type="none")
    reference_fit = PLSRegression(k).fit(x, y)
    np.testing.assert_allclose(results.params.iloc[1:], reference_fit.coef_[0], atol=1e-8)
    assert results.params.iloc[0] == pytest.approx(
        reference_fit.predict(np.zeros((1, columns))).item()
    )
    signs = np.sign((results.x_weights.to_numpy() * reference_fit.x_weights_).sum(axis=0))
    np.testing.assert_allclose(results.x_weights * signs, reference_fit.x_weights_, atol=1e-7)
    np.testing.assert_allclose(results.loadings * signs, reference_fit.x_loadings_, atol=1e-7)
    # scikit-learn standardises with n - 1.
    scores = results.scores * signs * np.sqrt(1 - 1 / rows)
    np.testing.assert_allclose(scores, reference_fit.x_scores_, atol=1e-7)


@pytest.mark.parametrize("columns", [8, 200])
def test_uncensored_ridge_matches_scikit_learn(columns):
    x, y = simulate_uncensored(40, columns)
    results = from_arrays(BuckleyJames, x, y).fit(ridge=7.0, cov_type="none")
    reference_fit = make_pipeline(StandardScaler(), Ridge(7.0)).fit(x, y)
    np.testing.assert_allclose(
        results.params.iloc[0] + x @ results.params.iloc[1:], reference_fit.predict(x)
    )


def test_pls_degrees_of_freedom_are_the_trace_of_the_derivative():
    x, y = simulate_uncensored(25, 12)

    def fitted(response):
        return PLSRegression(2).fit(x, response).predict(x)

    trace = sum((fitted(y + 1e-6 * row) - fitted(y)) @ row / 1e-6 for row in np.eye(25))
    assert from_arrays(PLSAFT, x, y).fit(2, cov_type="none").edf == pytest.approx(trace, abs=1e-3)


@pytest.mark.parametrize("columns", [4, 30])
def test_the_cv_curve_is_leave_two_out(columns):
    x, y = simulate_uncensored(11, columns)
    standard = StandardScaler().fit_transform(x)

    def leave_two_out(reference_fit):
        squares = []
        for pair in map(list, combinations(range(11), 2)):
            reference_fit.fit(np.delete(standard, pair, axis=0), np.delete(y, pair))
            squares.append(np.diff(y[pair] - reference_fit.predict(standard[pair])) ** 2)
        return np.mean(squares)

    published = {"criterion": "leave-two-out", "cov_type": "none"}
    pls = from_arrays(PLSAFT, x, y).fit(**published)
    assert pls.tuning["score"][1] == pytest.approx(leave_two_out(PLSRegression(2, scale=False)))
    assert pls.settings["n_components"] == pls.tuning["score"].argmin() + 1
    ridge = from_arrays(BuckleyJames, x, y).fit("cv", **published).tuning.query("chosen").iloc[0]
    assert ridge["score"] == pytest.approx(leave_two_out(Ridge(ridge["ridge"])), rel=0.01)


def test_censored_pls_is_a_fixed_point_of_imputing_and_refitting():
    dataset = simulate_censored(10, n=300)
    results = PLSAFT.from_formula(ALL_COLUMNS, dataset).fit(2, cov_type="none")
    x, y = dataset.filter(like="z").to_numpy(), np.log(dataset["time"].to_numpy())
    fitted = x @ results.params.iloc[1:].to_numpy()
    residual, mass = y - fitted, np.ones(300)
    order = [row for row in np.argsort(residual)[:-1] if not dataset["status"][row]]
    for row in order:  # Efron's redistribution to the right
        later = residual > residual[row]
        mass[later] += mass[row] / later.sum()
        mass[row] = 0
    for row in order:
        later = residual > residual[row]
        y[row] = fitted[row] + np.average(residual[later], weights=mass[later])
    reference_fit = PLSRegression(2).fit(x, y)
    np.testing.assert_allclose(results.params.iloc[0] + fitted, reference_fit.predict(x), atol=2e-3)


def test_no_shrinkage_is_plain_buckley_james():
    formula, dataset = "Surv(rfstime, status) ~ hormon + nodes + age", datasets.load_gbsg()
    plain = BuckleyJames.from_formula(formula, dataset).fit(n_boot=400)
    pls = PLSAFT.from_formula(formula, dataset).fit(3, n_boot=400)
    ridge = BuckleyJames.from_formula(formula, dataset).fit(1e-6, n_boot=400)
    for results in (pls, ridge):
        assert (abs(results.params - plain.params) < 0.05 * plain.bse).all()
        np.testing.assert_allclose(results.bse, plain.bse, rtol=0.2)


@REGULARIZED
def test_shrinkage_halves_the_error_of_plain_buckley_james(model, options):
    errors = np.zeros(2)
    for seed in range(5):
        expected = datasets.simulate_huang_harrington(30).coefficients
        fits = [
            kind.from_formula(ALL_COLUMNS, simulate_censored(30, seed)).fit(
                **given, cov_type="none"
            )
            for kind, given in ((model, options), (BuckleyJames, {}))
        ]
        errors += [((fit.params.iloc[1:] - expected) ** 2).sum() for fit in fits]
    assert errors[0] < errors[1] / 2


@REGULARIZED
def test_order_and_units_do_not_matter(model, options):
    dataset = simulate_censored(60, rho=0.3)
    first = model.from_formula(ALL_COLUMNS, dataset).fit(**options, n_boot=20)
    changed = dataset.sample(frac=1, random_state=1)
    changed = changed.assign(time=changed["time"] * 365, z1=changed["z1"] * 1000 + 1e6)
    second = model.from_formula(ALL_COLUMNS, changed).fit(**options, n_boot=20)
    np.testing.assert_allclose(second.tuning["score"], first.tuning["score"], rtol=1e-6)
    np.testing.assert_allclose(
        second.predict(changed).sort_index(), 365 * first.predict(dataset), 1e-6
    )
    np.testing.assert_allclose(second.bse.iloc[2:], first.bse.iloc[2:], rtol=1e-5)


@REGULARIZED
@pytest.mark.parametrize("max_weight", [3, 40], ids=["pairs", "blocks"])
def test_frequency_weights_are_repeated_rows(model, options, max_weight):
    dataset = simulate_censored(12, n=40)
    counts = np.random.default_rng(0).integers(1, max_weight + 1, 40)
    weighted = model.from_formula(
        ALL_COLUMNS, dataset, weights=counts, weight_type="frequency"
    ).fit(**options, cov_type="none")
    repeated = model.from_formula(ALL_COLUMNS, dataset.loc[dataset.index.repeat(counts)])
    repeated = repeated.fit(**options, cov_type="none")
    np.testing.assert_allclose(weighted.tuning["score"], repeated.tuning["score"], rtol=1e-6)
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-7)


def test_workers_and_pickling_change_nothing(worker_threads):
    dataset = simulate_censored(60)
    model = PLSAFT.from_formula(ALL_COLUMNS, dataset)
    serial = model.fit(2, n_boot=60)
    with parallel_config("threading"):
        restored = pickle.loads(pickle.dumps(model.fit(2, n_boot=60, n_jobs=2)))
    assert worker_threads
    pd.testing.assert_series_equal(restored.bse, serial.bse)
    pd.testing.assert_frame_equal(restored.loadings, serial.loadings)
    pd.testing.assert_series_equal(restored.predict(dataset), serial.predict(dataset))


def test_clusters_are_left_out_and_resampled_whole():
    x, y = simulate_uncensored(30, 100)
    once = from_arrays(PLSAFT, x, y).fit(cov_type="none")
    x, y, groups = np.tile(x, (4, 1)), np.tile(y, 4), np.tile(np.arange(30), 4)
    clustered, naive = from_arrays(PLSAFT, x, y, groups=groups), from_arrays(PLSAFT, x, y)
    np.testing.assert_allclose(clustered.fit(cov_type="none").tuning["score"], once.tuning["score"])
    results = clustered.fit(1)
    assert results.bse.mean() > 1.4 * naive.fit(1).bse.mean()
    assert results.use_t
    widths = results.conf_int().diff(axis=1).iloc[:, 1]
    np.testing.assert_allclose(widths, 2 * stats.t.ppf(0.975, 29) * results.bse)


@pytest.mark.parametrize(("model", "setting"), [(PLSAFT, 2), (BuckleyJames, 1e-6)])
def test_unregularized_predictions_have_the_intervals_of_plain_buckley_james(model, setting):
    dataset = datasets.simulate_study(1500, censoring="early", seed=1)
    formula, new = "Surv(time, status) ~ x + z", dataset.head(8)
    plain, regularized = (
        np.log(
            results.get_prediction(new)
            .summary_frame()[["median", "ci_lower", "ci_upper"]]
            .to_numpy()
        )
        for results in (
            BuckleyJames.from_formula(formula, dataset).fit(),
            model.from_formula(formula, dataset).fit(setting),
        )
    )
    np.testing.assert_allclose(regularized[:, 0], plain[:, 0], atol=0.01)
    np.testing.assert_allclose(np.ptp(regularized, axis=1), np.ptp(plain, axis=1), rtol=0.25)


@pytest.mark.parametrize(("model", "setting"), [(PLSAFT, 5), (BuckleyJames, 1.0)])
def test_a_fit_through_every_row_still_shows_its_uncertainty(model, setting):
    samples = [
        datasets.simulate_huang_harrington(200, seed=seed, errors="normal") for seed in range(4)
    ]
    covered = []
    for sample in samples:
        results = model.from_formula(ALL_COLUMNS, sample.training.drop(columns="median")).fit(
            setting, n_boot=40
        )
        low, high = (results.predict_quantile(sample.validation, q) for q in (0.1, 0.9))
        covered.append(sample.validation["time"].between(low, high).mean())
        assert results.converged
    assert 0.65 < np.mean(covered) < 0.92
    assert results.bse.iloc[1:].mean() > 0.5 * results.params.iloc[1:].std()


def test_predictions_are_conditional_medians_and_the_summary_warns():
    dataset = simulate_censored(5, n=3000)
    results = PLSAFT.from_formula(ALL_COLUMNS, dataset).fit(n_boot=10)
    mean = results.params.iloc[0] + dataset.filter(like="z") @ results.params.iloc[1:]
    # The extreme value distribution's median lies above its mean.
    expected = 0.5 * (np.log(np.log(2)) + np.euler_gamma)
    np.testing.assert_allclose(results.predict(dataset, which="linear") - mean, expected, atol=0.03)
    assert results.settings["criterion"] == "gehan"
    assert "need not cover" in " ".join(str(results.summary()).split())


def test_collinear_columns_share_their_effect():
    dataset = simulate_censored(3).assign(copy=lambda frame: 2 * frame["z1"])
    model = PLSAFT.from_formula(ALL_COLUMNS, dataset)
    params = model.fit(cov_type="none").params
    assert params["z1"] == pytest.approx(2 * params["copy"])
    with pytest.raises(InputError, match="more than the 3 independent"):
        model.fit(4)


def test_components_that_the_response_does_not_need_change_nothing():
    x = np.array([[a, b, c] for a in (0.0, 1) for b in (0, 1) for c in (0, 1)] * 3)
    y = x @ [1, 2, 3] + np.cos(np.arange(24))
    one, three = (from_arrays(PLSAFT, x, y).fit(k, cov_type="none") for k in (1, 3))
    np.testing.assert_allclose(three.params, one.params)
    assert np.isfinite(three.scores.to_numpy()).all()


@REGULARIZED
@pytest.mark.parametrize(
    ("right", "given", "message"),
    [
        ("z1 + s(z2)", {}, r"cannot fit s\(z2\)"),
        ("z1", {"dispersion": "z1"}, "constant scale"),
        ("z1 + flat", {}, "flat"),
        ("1", {}, "at least one covariate"),
        ("z1 + outcome", {}, "no events where outcome = 'alive'"),
        ("z1", {"groups": np.arange(50) % 3}, "at least 4 clusters"),
    ],
)
def test_unusable_models_raise(model, options, right, given, message):
    dataset = simulate_censored(3).assign(flat=0.1)
    dataset["outcome"] = pd.Series(np.where(dataset["status"], "dead", "alive"))
    with pytest.raises(InputError, match=message):
        model.from_formula(f"Surv(time, status) ~ {right}", dataset, **given).fit(**options)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PLSAFT, {"n_components": 0}, "n_components"),
        (PLSAFT, {"n_components": 1.5}, "n_components"),
        (PLSAFT, {"cov_type": "sandwich"}, "sandwich"),
        (BuckleyJames, {"ridge": -1}, "ridge"),
        (BuckleyJames, {"ridge": "gcv"}, "'cv'"),
    ],
)
def test_bad_options_raise(model, options, message):
    with pytest.raises(InputError, match=message):
        model.from_formula(ALL_COLUMNS, simulate_censored(3)).fit(**options)


def test_exceeding_the_maximum_dimension_raises(monkeypatch):
    monkeypatch.setattr(space, "MAX_DIMENSION", 20)
    with pytest.raises(InputError, match="at most 20 rows or at most 20 columns"):
        PLSAFT.from_formula(ALL_COLUMNS, simulate_censored(25))
