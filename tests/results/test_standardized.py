import numpy as np
import pandas as pd
import pytest
from effect_cases import CASES, DATA, TRUNCATED, fit_case
from known_fit import LOGISTIC, known_results, smooth_draws
from numpy.testing import assert_allclose
from scipy.stats import t

import smaftsvm
from smaftsvm import InputError, SemiparamAFT
from smaftsvm.prediction import population as cells
from smaftsvm.results.pooled import PooledResults

ARMS = {"arm": [0, 1]}
INTERVAL_COLUMNS = ["ci_lower", "estimate", "ci_upper"]


def compute_widths(table):
    return (table["ci_upper"] - table["ci_lower"]).to_numpy()


@pytest.mark.parametrize("case", CASES)
def test_effects_are_means_of_the_subjects_predictions(case):
    results, (_, _, data, options, _) = fit_case(case), CASES[case]
    data = (TRUNCATED if case == "subjects" else data).drop(columns="id")
    weights = data[options["weights"]] if "weights" in options else None
    population, times = results.get_standardized(ARMS), [0, 2, 5]

    def means(predict, *points, **given):
        tables = (predict(data.assign(arm=arm), *points, **given) for arm in (0, 1))
        return np.array([np.average(table, axis=0, weights=weights) for table in tables])

    survival, rmst = (
        means(results.predict_survival, times),
        means(results.predict_rmst, [5], given=1),
    )
    quartiles = population.quantile(0.25)
    for table, expected in (
        (population.survival(times), survival),
        (population.risk(times), 1 - survival),
        (population.risk(times[1:], "ratio"), (1 - survival[1, 1:]) / (1 - survival[0, 1:])),
        (population.rmst(5, "difference", given=1), rmst[1] - rmst[0]),
        (population.quantile(0.25, "difference"), np.diff(quartiles["estimate"])),
    ):
        assert_allclose(table["estimate"], np.ravel(expected), atol=1e-9)
        assert (np.diff(table[INTERVAL_COLUMNS]) >= 0).all() and np.isfinite(
            table[INTERVAL_COLUMNS]
        ).all(axis=None)
    at_quartiles = means(results.predict_survival, quartiles["estimate"]).diagonal()
    assert_allclose(at_quartiles, 0.75, atol=1e-8)
    assert (
        0.05
        < compute_widths(population.survival(5)).min()
        < compute_widths(population.survival(5)).max()
        < 0.3
    )


def test_binned_population_matches_unbinned_intervals(monkeypatch):
    large_weights = {"weights": np.full(len(DATA), 1e9), "weight_type": "frequency"}
    results = fit_case("plain", "arm + g + s(x)")
    binned = results.get_standardized(ARMS, DATA, **large_weights).risk([1, 4])
    monkeypatch.setattr(cells, "MAX_CELLS", len(DATA))
    assert_allclose(
        compute_widths(binned),
        compute_widths(results.get_standardized(ARMS, DATA, **large_weights).risk([1, 4])),
        rtol=0.01,
    )


@pytest.mark.parametrize("kind", ["plain", "sampling", "frequency", "clusters"])
def test_intervals_include_population_sampling_variance(kind):
    coef = np.array([1.0, 0.5, 1.0])
    draws = smooth_draws(coef, 0.0, LOGISTIC, count=1000)
    results = known_results("arm + x", coef, data=DATA, curve=LOGISTIC, draws=draws)
    data = DATA.assign(cluster=DATA["x"].rank() // 5)
    options = {
        "sampling": {"weights": "w"},
        "frequency": {"weights": "count", "weight_type": "frequency"},
        "clusters": {"groups": "cluster"},
    }.get(kind, {})
    weights = data[options["weights"]] if "weights" in options else pd.Series(1.0, data.index)
    survival = results.predict_survival(data.assign(arm=1), [3]).iloc[:, 0]
    parts = weights * (survival - np.average(survival, weights=weights)) / weights.sum()
    parts = parts.groupby(data["cluster"]).sum() if kind == "clusters" else parts
    se = np.sqrt((parts**2 / (weights if kind == "frequency" else 1)).sum())
    actual = results.get_standardized({"arm": 1}, data, **options).survival(3)
    assert compute_widths(actual)[0] == pytest.approx(2 * 1.96 * se, rel=0.08)


def test_frequency_weights_are_repeated_rows_in_any_order():
    results = fit_case("plain")
    weighted = results.get_standardized(ARMS, DATA, weights="count", weight_type="frequency")
    repeated = DATA.loc[DATA.index.repeat(DATA["count"])].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        weighted.rmst(4), results.get_standardized(ARMS, repeated).rmst(4)
    )


def test_bounds_are_monotone_and_a_quantile_may_be_infinite():
    population = fit_case("cure").get_standardized({"arm": 1})
    assert (
        np.diff(population.survival(np.linspace(0, 90, 80))[INTERVAL_COLUMNS], axis=0) <= 0
    ).all()
    assert (np.diff(population.rmst([0, 1, 9])[INTERVAL_COLUMNS], axis=0) > 0).all()
    quantiles = population.quantile([0.2, 0.9])
    assert list(np.isinf(quantiles["estimate"])) == list(quantiles["extrapolated"]) == [False, True]


def test_few_treated_clusters_widen_or_remove_the_interval():
    def difference(treated):
        data = DATA.assign(arm=1 * (DATA["site"] < treated))
        results = SemiparamAFT.from_formula(
            "Surv(time, status) ~ arm + x", data, groups="site"
        ).fit()
        return results, results.get_standardized(ARMS).risk(3, "difference")

    results, table = difference(2)
    inner = results.get_standardized(ARMS).risk(3, "difference", alpha=0.2)
    multiples = t.isf([0.025, 0.1], results.degrees_of_freedom["arm"])
    assert compute_widths(table) / compute_widths(inner) == pytest.approx(
        multiples[0] / multiples[1]
    )
    assert difference(1)[1][["ci_lower", "ci_upper", "pvalue"]].isna().all(axis=None)


def test_incidences_are_means_of_the_subjects():
    data = DATA.assign(cause=DATA["status"] * (1 + DATA["id"] % 2))
    fits = {
        name: SemiparamAFT.from_formula(f"Surv(time, cause == {code}) ~ {terms}", data).fit(
            n_boot=40
        )
        for name, code, terms in (("relapse", 1, "arm + x"), ("death", 2, "x + g"))
    }
    table = smaftsvm.standardized_incidence(fits, ARMS).risk([2, 5])
    by_subject = pd.concat(
        smaftsvm.cumulative_incidence(fits, data.assign(arm=arm), [2, 5]).assign(arm=arm)
        for arm in (0, 1)
    )
    expected = by_subject.groupby(["arm", "cause", "time"], sort=False)["incidence"].mean()
    assert_allclose(table.set_index(["arm", "cause", "time"])["estimate"][expected.index], expected)
    assert (
        (np.diff(table[INTERVAL_COLUMNS]) > 0.01) & (np.diff(table[INTERVAL_COLUMNS]) < 0.15)
    ).all()
    pools = {name: PooledResults([fit.record] * 2) for name, fit in fits.items()}
    pooled = smaftsvm.standardized_incidence(pools, ARMS).risk([2, 5])
    assert_allclose(pooled[INTERVAL_COLUMNS], table[INTERVAL_COLUMNS], atol=0.04)


def test_a_response_that_is_not_logged_and_a_fit_without_errors():
    data = DATA.assign(y=np.log(DATA["time"]))
    model = SemiparamAFT.from_formula("Surv(y, status) ~ arm + x", data, transform="identity")
    results = model.fit(cov_type="none")
    population = results.get_standardized({"arm": [0, 1], "x": 0.0})
    medians = results.predict(pd.DataFrame({"arm": [0, 1], "x": 0.0}))
    assert_allclose(population.quantile()["estimate"], medians, atol=1e-8)
    assert population.rmst(1, "difference")["ci_lower"].isna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.get_standardized({"amr": [0, 1]}), "no covariate 'amr'"),
        (lambda r: r.get_standardized({"g": ["a", "z"]}), "unseen level 'z'"),
        (lambda r: r.get_standardized({"arm": [0, np.nan]}), "one level or number"),
        (lambda r: r.get_standardized({"arm": [1, 1]}), "repeat"),
        (lambda r: r.get_standardized("arm"), "must map columns"),
        (lambda r: r.get_standardized(ARMS, weights="w"), "data="),
        (lambda r: r.get_standardized(ARMS, DATA, weights="count"), "weight_type"),
        (lambda r: r.get_standardized(ARMS, DATA.drop(columns="x")), "no column 'x'"),
        (lambda r: r.get_standardized({"arm": 1}).risk(1, "ratio"), "two or more settings"),
        (lambda r: r.get_standardized(ARMS).risk(1, "odds"), "contrast must be"),
        (lambda r: r.get_standardized(ARMS).risk(np.arange(6000)), "past the limit"),
    ],
)
def test_invalid_inputs_raise(call, message):
    with pytest.raises(InputError, match=message):
        call(fit_case("plain"))
