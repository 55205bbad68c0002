"""How the ridge and the number of components are chosen, and the safeguards of those fits."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.linear_model import Ridge as PeerRidge
from sklearn.preprocessing import StandardScaler

from smaftsvm import PLSAFT, BuckleyJames, InputError, datasets
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized import estimator, gehan, leave_two_out, refits
from smaftsvm.estimators.regularized.imputation import Regression
from smaftsvm.estimators.regularized.rules import Components, Ridge
from smaftsvm.estimators.regularized.space import rotate

NO_COVARIANCE = {"cov_type": "none"}
FREQUENCY_WEIGHTS = {"weight_type": "frequency"}


def simulate_linear(rows, slopes, events=1.0, noise=1.0, seed=0):
    """Return a normal linear model whose follow-up ends once the fraction `events` has failed."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(slopes)))
    y = x @ slopes + noise * rng.normal(size=rows)
    end = np.quantile(y, events)
    return np.minimum(y, end), y <= end, x


def build_model(model, data, **options):
    return model(*data, transform="identity", **options)


def build_regression(model):
    dataset = model.prepared.dataset
    return Regression(Rows.of(dataset), rotate(dataset)[1])


def test_gehans_loss_and_its_influence_match_their_definitions():
    rng = np.random.default_rng(0)
    error, event, weights = rng.normal(size=30).round(1), rng.random(30) < 0.6, rng.random(30)

    def by_pairs(weights):
        known = event[:, None] * np.maximum(error - error[:, None], 0)
        return weights @ (known + known.T) @ weights / weights.sum() ** 2

    loss, influence = gehan.compute_gehan_loss(Rows(error, event, weights))
    assert loss == pytest.approx(by_pairs(weights))
    slopes = [(by_pairs(weights * (1 + 1e-7 * row)) - loss) / 1e-7 for row in np.eye(30)]
    np.testing.assert_allclose(influence, slopes, atol=1e-6)


def test_the_default_score_is_the_mean_difference_of_held_out_errors():
    y, _, x = data = simulate_linear(10, np.ones(3))
    chosen = (
        build_model(BuckleyJames, data).fit("cv", **NO_COVARIANCE).tuning.query("chosen").iloc[0]
    )
    x, errors = StandardScaler().fit_transform(x), []
    for out in np.eye(10, dtype=bool):
        slopes = PeerRidge(chosen["ridge"]).fit(x[~out], y[~out]).coef_
        errors.extend(y[out] - x[out] @ slopes)
    distance = np.abs(np.subtract.outer(errors, errors))
    assert chosen["score"] == pytest.approx(distance.mean(), rel=0.005)
    assert chosen["se"] == pytest.approx(2 * distance.mean(axis=1).std() / np.sqrt(10), rel=0.02)


def test_the_ridge_keeps_real_effects_under_heavy_censoring():
    model = build_model(BuckleyJames, simulate_linear(600, np.array([0.6, -0.6, 0.6]), events=0.15))
    np.testing.assert_allclose(
        model.fit("cv", **NO_COVARIANCE).params.iloc[1:].abs(), 0.6, atol=0.2
    )
    published = model.fit("cv", criterion="leave-two-out", **NO_COVARIANCE)
    assert published.settings["criterion"] == "10-fold"
    assert published.params.iloc[1:].abs().max() < 0.2


def test_pls_takes_a_needed_component_under_heavy_censoring():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4)) + 2 * rng.normal(size=(600, 1))
    y = x @ [0.8, -0.4, 0.4, -0.4] + rng.normal(size=600)
    end = np.quantile(y, 0.15)
    results = build_model(PLSAFT, (np.minimum(y, end), y <= end, x)).fit(**NO_COVARIANCE)
    np.testing.assert_allclose(results.params.iloc[1:], [0.8, -0.4, 0.4, -0.4], atol=0.2)


def test_a_further_component_needs_a_clear_improvement(monkeypatch):
    def mean_components():
        samples = [datasets.simulate_huang_harrington(seed=k, design_seed=k) for k in range(12)]
        training_sets = [sample.training.drop(columns="median") for sample in samples]
        fits = [
            PLSAFT.from_formula("Surv(time, status) ~ .", one).fit(**NO_COVARIANCE)
            for one in training_sets
        ]
        return np.mean([fit.settings["n_components"] for fit in fits])

    with_margin = mean_components()
    monkeypatch.setattr(Components, "has_coarse_grid", False)
    assert with_margin < mean_components()


def test_repeated_splits_reduce_the_dependence_on_the_seed(monkeypatch):
    model = build_model(BuckleyJames, simulate_linear(40, np.full(20, 0.3)))

    def compute_score_sd():
        return np.std(
            [model.fit("cv", seed=k, **NO_COVARIANCE).tuning["score"][5] for k in range(8)]
        )

    repeated = compute_score_sd()
    monkeypatch.setattr(gehan, "MAX_REPEATS", 1)
    assert repeated < 0.75 * compute_score_sd()


def test_capping_the_expansion_of_large_frequency_weights_keeps_the_scores(monkeypatch):
    model = build_model(
        BuckleyJames,
        simulate_linear(30, np.ones(2)),
        weights=np.full(30, 1000),
        **FREQUENCY_WEIGHTS,
    )
    whole = model.fit("cv", **NO_COVARIANCE).tuning
    monkeypatch.setattr(gehan, "MAX_COPIES", 3000)
    assert len(gehan.ExpandedRows.of(model.prepared.dataset).row) <= 3030
    capped = model.fit("cv", **NO_COVARIANCE).tuning
    np.testing.assert_allclose(capped[["score", "se"]][:3], whole[["score", "se"]][:3], rtol=0.02)


def test_copies_within_a_cluster_add_no_precision():
    data = simulate_linear(8, np.ones(2))
    once = build_model(BuckleyJames, data).fit("cv", **NO_COVARIANCE).tuning
    copies = [np.concatenate([part] * 4) for part in data]
    clustered = (
        build_model(BuckleyJames, copies, groups=np.arange(32) % 8)
        .fit("cv", **NO_COVARIANCE)
        .tuning
    )
    np.testing.assert_allclose(clustered["se"][:3], once["se"][:3], rtol=1e-3)


@pytest.mark.parametrize("criterion", ["gehan", "leave-two-out"])
def test_workers_do_not_change_the_curve(criterion, monkeypatch, worker_threads):
    model = build_model(PLSAFT, simulate_linear(30, np.ones(5), events=0.7))
    together = model.fit(criterion=criterion, **NO_COVARIANCE)
    monkeypatch.setattr(refits, "BATCH_CELLS", 600)
    serial = model.fit(criterion=criterion, **NO_COVARIANCE)
    with parallel_config("threading"):
        shared = model.fit(criterion=criterion, n_jobs=2, **NO_COVARIANCE)
    assert worker_threads
    pd.testing.assert_frame_equal(shared.tuning, serial.tuning, check_exact=True)
    pd.testing.assert_frame_equal(together.tuning, serial.tuning, rtol=1e-4)


def test_the_search_crosses_a_plateau_and_then_stops():
    rng = np.random.default_rng(0)
    unique_part = rng.normal(size=(80, 6))
    x = 100 * rng.normal(size=(80, 1)) + unique_part
    y = unique_part[:, 0] - unique_part[:, 1] + 0.5 * rng.normal(size=80)
    assert build_model(BuckleyJames, (y, np.ones(80), x)).fit("cv", **NO_COVARIANCE).edf > 5
    assert (
        len(build_model(PLSAFT, simulate_linear(80, np.zeros(30))).fit(**NO_COVARIANCE).tuning) < 10
    )


def test_leave_two_out_adds_pairs_until_the_best_score_is_known(monkeypatch):
    monkeypatch.setattr(leave_two_out, "FIRST_PAIRS", 20)
    model = build_model(PLSAFT, simulate_linear(40, np.ones(3)))
    best = model.fit(criterion="leave-two-out", **NO_COVARIANCE).tuning.query("chosen").iloc[0]
    assert best["se"] < 0.1 * best["score"]


def test_leave_two_out_imputes_censored_errors_and_their_squares():
    y, _, x = simulate_linear(400, np.array([0.01]))
    limit = np.random.default_rng(1).normal(0.5, 2, 400)
    model = build_model(PLSAFT, (np.minimum(y, limit), y <= limit, x))
    score = model.fit(criterion="leave-two-out", **NO_COVARIANCE).tuning["score"][0]
    assert score == pytest.approx(2 * y.var(), rel=0.12)


def test_held_out_rows_do_not_affect_the_imputation():
    regression = build_regression(build_model(PLSAFT, simulate_linear(20, np.ones(1), events=0.5)))
    residual, weights = regression.rows.response.copy(), np.append(0.0, np.ones(19))
    before = regression.impute(residual, weights)
    residual[0] = 100.0
    np.testing.assert_allclose(regression.impute(residual, weights)[1:], before[1:])


def test_a_flexible_fit_predicts_survival_where_new_subjects_fail():
    slopes, early = np.full(300, 0.04), []
    for seed in range(4):
        y, event, x = simulate_linear(2100, slopes, events=0.4, seed=seed)
        frame = pd.DataFrame(x).add_prefix("x").assign(time=np.exp(y), status=event)
        results = BuckleyJames.from_formula("Surv(time, status) ~ .", frame[:100]).fit(
            20.0, **NO_COVARIANCE
        )
        time = np.exp(np.quantile(y, 0.3))
        early.append(1 - results.predict_survival(frame[100:], [time]).to_numpy().mean())
    assert np.mean(early) == pytest.approx(0.3, abs=0.05)


def test_a_fit_through_every_event_stops_and_does_not_count_copies():
    data = simulate_linear(40, np.full(100, 0.1), events=0.6)
    once, twice = (
        build_regression(build_model(PLSAFT, [np.concatenate([part] * copies) for part in data]))
        for copies in (1, 2)
    )
    assert (
        once.compute_min_tolerance(Ridge(1e-3)) == twice.compute_min_tolerance(Ridge(1e-3)) > 0.01
    )
    assert once.compute_min_tolerance(Ridge(1e4)) < 1e-6
    rule, weights, start = Ridge(1e-3), once.rows.weights[None], np.zeros((1, 39))
    assert once.solve(rule, start, weights, 1.0, 1e-9).converged[0]


def test_a_given_setting_gives_the_fit_that_cross_validation_chose():
    model = build_model(BuckleyJames, simulate_linear(40, np.full(60, 0.3), events=0.6, noise=0.2))
    tuned = model.fit("cv", **NO_COVARIANCE)
    given = model.fit(tuned.settings["ridge"], **NO_COVARIANCE)
    np.testing.assert_allclose(given.params, tuned.params, atol=1e-9)
    regression = build_regression(model)
    strong, free = regression.fit_path([Ridge(50.0), Ridge(1.0)])
    warm_started = regression.fit(free.rule, strong.slopes, regression.rows.scale)
    np.testing.assert_array_equal(free.slopes, warm_started.slopes)


@pytest.mark.parametrize("noise", [1e-4, 0.0])
def test_precise_data_give_precise_slopes(noise):
    data = simulate_linear(60, np.array([1.0, -2, 3]), events=0.6, noise=noise)
    results = build_model(PLSAFT, data).fit(3, n_boot=10)
    np.testing.assert_allclose(results.params, [0, 1, -2, 3], atol=1e-4)
    assert (results.predict_quantile(q=0.9) - results.predict_quantile(q=0.1)).max() < 0.05


def test_many_components_stay_orthogonal():
    y, event, x = simulate_linear(50, np.ones(30))
    x = x * np.geomspace(1, 1e-3, 30) @ np.random.default_rng(1).normal(size=(30, 30))
    scores = build_model(PLSAFT, (y, event, x)).fit(25, **NO_COVARIANCE).scores
    np.testing.assert_allclose(np.corrcoef(scores.T), np.eye(25), atol=1e-6)


def test_pls_degrees_of_freedom_stay_within_the_rank():
    space = build_regression(build_model(PLSAFT, simulate_linear(30, np.ones(12), seed=1))).space
    responses = np.random.default_rng(0).normal(size=(200, 30))
    edf = [Components(4).edf(space, response) for response in responses]
    assert min(edf) >= 4
    assert max(edf) <= 12


def test_frequency_weights_have_the_standard_errors_of_repeated_rows():
    data = simulate_linear(20, np.full(15, 0.3))
    weighted = build_model(BuckleyJames, data, weights=np.full(20, 20), **FREQUENCY_WEIGHTS).fit(
        1.0, n_boot=300
    )
    repeated = build_model(BuckleyJames, [part.repeat(20, axis=0) for part in data]).fit(
        1.0, n_boot=300
    )
    assert weighted.bse.mean() == pytest.approx(repeated.bse.mean(), rel=0.1)


def test_few_clusters_widen_the_errors_and_are_not_held_out(monkeypatch):
    data, groups = simulate_linear(60, np.ones(2)), np.arange(60) % 3
    ridge = build_model(BuckleyJames, data, groups=groups).fit(1e-6, n_boot=300)
    plain = build_model(BuckleyJames, data, groups=groups).fit(n_boot=300)
    assert (ridge.bse > 0.8 * plain.bse).all()
    monkeypatch.setattr(estimator, "MAX_IN_SAMPLE_EDF", np.inf)
    from_residuals = build_model(BuckleyJames, data).fit(1e-6, **NO_COVARIANCE)
    np.testing.assert_allclose(
        ridge.predict_quantile(q=0.9), from_residuals.predict_quantile(q=0.9)
    )


def test_rows_with_tied_times_keep_their_folds_when_shuffled():
    y, event, x = simulate_linear(60, np.ones(3), events=0.5)
    first, second = (
        build_model(PLSAFT, (y[order], event[order], x[order])).fit(**NO_COVARIANCE).tuning["score"]
        for order in (np.arange(60), np.arange(60)[::-1])
    )
    np.testing.assert_allclose(second, first, rtol=1e-6)


def test_the_search_ignores_small_improvements_and_solves_to_the_error_scale(monkeypatch):
    model = build_model(BuckleyJames, simulate_linear(40, np.ones(2), noise=0.1))
    held_out = gehan.ExpandedRows.of(model.prepared.dataset).assign_held_out(1, seed=0)
    search, noises = refits.Refits(build_regression(model), held_out, None), []
    errors, scores = search.errors, iter(1 - 1e-6 * np.arange(10))
    monkeypatch.setattr(search, "errors", lambda *given: noises.append(given[1]) or errors(*given))
    tried = search.score_candidates([Ridge(0.01)] * 10, 1, lambda _: (next(scores), 0.0))
    assert len(tried) == 1 + refits.MAX_NON_IMPROVING
    assert noises[-1] == pytest.approx(0.1, rel=0.3)


def test_a_perfect_fit_has_finite_slopes_and_empty_further_components():
    x = np.array([[a, b] for a in (-1.0, 1) for b in (-1, 1)] * 64)
    exact = build_model(PLSAFT, (x[:, 0], np.ones(256), x)).fit(1, n_boot=5)
    np.testing.assert_allclose(exact.params, [0, 1, 0], atol=1e-12)
    further = build_model(PLSAFT, (x @ [0.3, 0.7] + np.cos(np.arange(256)), np.ones(256), x)).fit(
        2, **NO_COVARIANCE
    )
    assert not further.scores.iloc[:, 1].any()


@pytest.mark.parametrize("model", [PLSAFT, BuckleyJames])
def test_an_unknown_criterion_raises(model):
    with pytest.raises(InputError, match="'gehan'"):
        build_model(model, simulate_linear(20, np.ones(2))).fit(criterion="reml")


def test_too_few_events_or_clusters_raise():
    with pytest.raises(InputError, match="too few events"):
        build_model(PLSAFT, simulate_linear(20, np.ones(2), events=0.1))
    with pytest.raises(InputError, match="at least 4 clusters"):
        build_model(PLSAFT, simulate_linear(20, np.ones(2)), groups=np.arange(20) % 3).fit(
            criterion="leave-two-out"
        )
