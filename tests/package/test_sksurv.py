"""`AFTSurvival` under scikit-survival's conventions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from smaftsvm import InputError, datasets
from smaftsvm.sklearn import AFTRegressor, AFTSurvival

GBSG = datasets.load_gbsg()
X = GBSG[["hormon", "nodes", "pgr", "size"]].assign(noise=np.sin(np.arange(len(GBSG))))
Y = np.rec.fromarrays([GBSG.status > 0, GBSG.rfstime * 1.0], names="event,time")
TIMES = np.array([400.0, 800.0, 1500.0])


@pytest.fixture
def metrics():
    return pytest.importorskip("sksurv.metrics", reason="scikit-survival needs Python 3.14")


def test_survival_estimator_shrinks_by_default_and_predicts_risks():
    model = AFTSurvival().fit(X, Y)
    times = AFTRegressor(shrink=True).fit(X, Y)
    assert_allclose(model.predict_survival(X, TIMES), times.predict_survival(X, TIMES))
    assert model.predict(X.assign(nodes=10)).mean() > model.predict(X.assign(nodes=1)).mean()
    assert "shrink=True" in model.results_.settings["caveat"]
    for options in (
        {"shrink": False},
        {"loss": "huber"},
        {"censoring": "km"},
        {"dist": "weibull"},
        {"model": "pls"},
    ):
        other = AFTSurvival(**options).fit(X, Y)
        assert "shrink=True" not in other.results_.settings.get("caveat", "")
        assert other.score(X, Y) > 0.6


def test_the_functions_are_the_models_curves():
    model, new = pickle.loads(pickle.dumps(AFTSurvival().fit(X, Y))), X.head(4).astype(float)
    survival = model.predict_survival_function(new)
    hazards = model.predict_cumulative_hazard_function(new)
    expected = model.predict_survival(new, TIMES)
    assert_allclose([item(TIMES) for item in survival], expected)
    assert_allclose([np.exp(-item(TIMES)) for item in hazards], expected)
    assert_allclose([item.y for item in survival], model.predict_survival_function(new, True))
    assert survival[0](0) == pytest.approx(1)
    with pytest.raises(InputError, match="not negative"):
        survival[0](-1)


@pytest.mark.parametrize(
    ("scorer", "options"),
    [
        ("as_concordance_index_ipcw_scorer", {"tau": 1500}),
        ("as_cumulative_dynamic_auc_scorer", {"times": TIMES}),
        ("as_integrated_brier_score_scorer", {"times": TIMES}),
    ],
)
def test_each_scorer_picks_the_better_pipeline(metrics, scorer, options):
    pipeline = getattr(metrics, scorer)(make_pipeline(StandardScaler(), AFTSurvival()), **options)
    grid, rows = {"estimator__aftsurvival__formula": ["x4", "x1 + x2"]}, Y.time < 2000
    outcome = np.array(Y)
    outcome["event"][~rows], outcome["time"][~rows] = False, 2000
    search = GridSearchCV(pipeline, grid, cv=KFold(2, shuffle=True, random_state=0))
    assert [*search.fit(X, outcome).best_params_.values()] == ["x1 + x2"]


def test_the_score_is_harrells_concordance_of_the_risks(metrics):
    model = AFTSurvival().fit(X, Y)
    expected = metrics.concordance_index_censored(Y.event, Y.time, model.predict(X))[0]
    assert model.score(X, Y) == pytest.approx(expected)


@pytest.mark.parametrize("event_type", [int, float])
def test_zero_one_events_may_come_first(event_type):
    records = np.rec.fromarrays([Y.event.astype(event_type), Y.time], names="event,time")
    model, expected = AFTSurvival().fit(X, records), AFTSurvival().fit(X, Y)
    assert_allclose(model.predict(X), expected.predict(X))
    assert model.score(X, records.tolist()) == expected.score(X, Y)


def test_sparse_input_gives_the_dense_fit():
    factors = GBSG[["grade", "meno", "hormon"]]
    from_sparse, from_dense = (
        make_pipeline(OneHotEncoder(sparse_output=is_sparse), AFTSurvival()).fit(factors, Y)
        for is_sparse in (True, False)
    )
    assert_allclose(from_sparse.predict(factors), from_dense.predict(factors))
    assert from_sparse.score(factors, Y) > 0.55
