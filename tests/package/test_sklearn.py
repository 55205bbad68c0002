import pickle
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.errors import InputError
from smaftsvm.sklearn import AFTRegressor, AFTSurvival

DATA = simulate_study(200).set_axis(np.arange(200)[::-1] // 2)
X = DATA[["x", "z"]]
# The layout of scikit-survival: the event flag, then the time.
Y = np.array(
    list(zip(DATA["status"], DATA["time"], strict=True)), dtype=[("dead", "?"), ("days", "f8")]
)


@pytest.fixture(scope="module")
def direct():
    return SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", DATA).fit(cov_type="none")


@pytest.mark.parametrize(
    ("formula", "features", "outcome"),
    [
        ("x + s(z)", X, Y),
        ("x + s(z)", pl.DataFrame(X.to_dict("list")), DATA[["time", "status"]]),
        ("x0 + s(x1)", X.to_numpy(), DATA[["time", "status"]].to_numpy()),
    ],
)
def test_estimator_matches_the_direct_fit(direct, formula, features, outcome):
    estimator = pickle.loads(pickle.dumps(AFTRegressor(formula).fit(features, outcome)))
    assert_allclose(estimator.predict(features), direct.predict())
    assert_allclose(estimator.predict_survival(features, [2]), direct.predict_survival(None, [2]))
    assert estimator.score(features, outcome) == pytest.approx(direct.concordance())


def test_pipeline_and_cross_validation(direct):
    pipeline = make_pipeline(StandardScaler(), AFTRegressor("x0 + s(x1)"))
    assert_allclose(pipeline.fit(X, Y).predict(X), direct.predict(), rtol=1e-4)
    scores = cross_val_score(pipeline, X, Y, cv=3, error_score="raise")
    assert scores.mean() == pytest.approx(direct.concordance(), abs=0.03)


def test_grid_search_finds_the_curve():
    grid = [
        {"formula": ["x", "x + s(z)"]},
        {"model": ["buckley-james"]},
        {"model": ["pls"], "n_components": [1]},
    ]
    search = GridSearchCV(AFTRegressor(), grid, cv=3, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"formula": "x + s(z)"}
    assert clone(search.best_estimator_).formula == "x + s(z)"


def test_sample_weights_are_repeated_rows():
    counts = np.resize([1, 2], 200)
    rows = np.repeat(np.arange(200), counts)
    weighted = AFTRegressor().fit(X, Y, sample_weight=counts)
    assert_allclose(weighted.predict(X), AFTRegressor().fit(X.iloc[rows], Y[rows]).predict(X), 1e-4)
    assert weighted.score(X, Y, counts) == pytest.approx(weighted.score(X.iloc[rows], Y[rows]))


def test_invalid_inputs_raise():
    with pytest.raises(NotFittedError):
        AFTRegressor().predict(X)
    with pytest.raises(InputError, match="a time and a status"):
        AFTRegressor().fit(X, DATA["time"])
    with pytest.raises(InputError, match="right-hand side"):
        AFTRegressor("Surv(time, status) ~ x").fit(X, Y)
    with pytest.raises(ValueError, match="expecting 2 features"):
        AFTRegressor().fit(X.to_numpy(), Y).predict(X.to_numpy()[:, :1])


def doubled(values):
    return 2 * values


def test_user_functions_survive_clone_and_pickle(direct):
    with pytest.raises(InputError, match="environment="):
        AFTRegressor("doubled(x)").fit(X, Y)
    estimator = AFTRegressor("doubled(x - a) + s(z)", environment={"doubled": doubled, "a": 0})
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(X, Y)))
    assert_allclose(fitted.predict(X), direct.predict(), rtol=1e-5)


@pytest.mark.parametrize(
    ("column", "role"),
    [
        (DATA["time"], "time"),
        (DATA["time"] / 365.25, "time"),
        (DATA["status"] == 1, "status"),
        (DATA["status"] + 1, "status"),
    ],
)
def test_outcome_among_the_covariates_raises(column, role):
    leaky = X.assign(left=column.to_numpy())
    with pytest.raises(InputError, match=f"column left of X is the {role} in y"):
        AFTRegressor().fit(leaky, Y)
    with pytest.raises(InputError, match=f"column x2 of X is the {role} in y"):
        AFTRegressor().fit(leaky.to_numpy(dtype=float), Y)
    assert AFTRegressor("x + z").fit(leaky, Y).score(leaky, Y) < 0.9


def test_integer_sample_weights_are_frequencies_by_default():
    counts = np.arange(200) % 3 + 1
    assert AFTRegressor().fit(X, Y, counts).results_.nobs == counts.sum()
    assert AFTRegressor(weight_type="sampling").fit(X, Y, counts).results_.nobs == 200


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({"n_components": 2}, "pls"),
        ({"ridge": 1.0}, "buckley-james"),
        ({"model": "pls", "loss": "huber"}, "semiparametric"),
    ],
)
def test_an_option_of_another_model_names_that_model(options, model):
    with pytest.raises(InputError, match=f'Pass model="{model}"'):
        AFTRegressor(**options).fit(X, Y)
    assert AFTRegressor(**options | {"model": model}).fit(X, Y).score(X, Y) > 0.5


def test_estimators_returned_by_worker_processes_keep_local_functions():
    estimator = AFTRegressor("triple(x) + z", environment={"triple": lambda values: 3 * values})
    serial, parallel = (
        cross_validate(estimator, X, Y, cv=2, n_jobs=n_jobs, return_estimator=True)["estimator"]
        for n_jobs in (1, 2)
    )
    for actual, expected in zip(parallel, serial, strict=True):
        assert_allclose(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("estimator_class", [AFTRegressor, AFTSurvival])
def test_a_pickle_holds_no_training_row(estimator_class):
    features = X.set_axis([f"patient-{index}" for index in range(len(X))])
    estimator = estimator_class("x + s(x, z)").fit(features, Y)
    content = pickle.dumps(estimator)
    assert b"patient-" not in content
    for column in (X["x"], X["z"]):
        assert not any(value.tobytes() in content for value in np.sort(column)[1:-1])
    assert_array_equal(pickle.loads(content).predict(features), estimator.predict(features))


@pytest.mark.parametrize("estimator_class", [AFTRegressor, AFTSurvival])
def test_missing_covariates_are_an_error_that_an_imputer_fixes(estimator_class):
    incomplete = X.assign(z=np.where(np.arange(len(X)) < 50, np.nan, X["z"]))
    fitted = estimator_class("x + z").fit(X, Y)
    assert not get_tags(fitted).input_tags.allow_nan
    for call in (
        lambda: clone(fitted).fit(incomplete, Y),
        lambda: fitted.score(incomplete, Y),
        lambda: fitted.predict_survival(incomplete, [1]),
        lambda: fitted.predict(incomplete),
    ):
        with pytest.raises(InputError, match=r"missing values \(NaN\) in 'z'") as error:
            call()
    suggestion = re.search(r"make_pipeline\(.*estimator\)", str(error.value))[0]
    names = {"make_pipeline": make_pipeline, "SimpleImputer": SimpleImputer, "estimator": fitted}
    assert eval(suggestion, names).fit(incomplete, Y)[-1].results_.nobs == len(X)


@pytest.mark.parametrize("formula", ["x", "x + z.fillna(0)"])
def test_missing_values_that_exclude_no_row_are_accepted(formula):
    incomplete = X.assign(z=np.where(np.arange(len(X)) < 50, np.nan, X["z"]))
    estimator = AFTRegressor(formula).fit(incomplete, Y)
    assert estimator.results_.nobs == len(X)
    assert np.isfinite(estimator.predict(incomplete)).all()


def test_a_missing_outcome_or_weight_is_an_error():
    fitted, outcome, weights = AFTRegressor().fit(X, Y), Y.copy(), np.ones(len(X))
    outcome["days"][3] = weights[3] = np.nan
    for method in (clone(fitted).fit, fitted.score):
        with pytest.raises(InputError, match="y has missing values"):
            method(X, outcome)
        with pytest.raises(InputError, match="sample_weight has missing values"):
            method(X, Y, weights)


def test_a_status_column_named_after_censoring_is_ambiguous():
    outcome = DATA[["time"]].assign(CNSR=1 - DATA["status"].to_numpy())
    with pytest.raises(InputError, match="CNSR in y is ambiguous") as error:
        AFTRegressor().fit(X, outcome)
    corrected = eval(
        re.search(r"np\.column_stack\(.*\)", str(error.value))[0], {"np": np, "y": outcome}
    )
    expected = AFTRegressor().fit(X, Y.astype([("cens", "?"), ("time", "f8")])).predict(X)
    assert_array_equal(AFTRegressor().fit(X, corrected).predict(X), expected)
