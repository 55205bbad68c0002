"""The features of the results and of the scikit-learn estimators, under ``dist=``."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from reference import answers
from sklearn.base import clone

import smaftsvm
from smaftsvm import InputError, SemiparamAFT
from smaftsvm.sklearn import AFTRegressor, AFTSurvival

DATA = pd.DataFrame(answers("parametric")["data"], dtype=float)
FORMULA = "Surv(time, status) ~ g + x"
EVENTS = DATA[DATA.status == 1]
IS_CURED = np.arange(len(EVENTS)) % 4 == 0
CURE_DATA = EVENTS.assign(time=EVENTS.time.mask(IS_CURED, 100), status=~IS_CURED)
MODELS = {
    "smooth": ("Surv(time, status) ~ g + s(x)", DATA, {}),
    "clusters": (FORMULA, DATA, {"groups": "cluster"}),
    "random effect": (FORMULA + " + re(cluster)", DATA, {}),
    "cure": (FORMULA, CURE_DATA, {"cure": "1"}),
    "intercept": ("Surv(time, status) ~ 1", DATA, {}),
}


def fit_model(dist="weibull", formula=FORMULA, data=DATA, **options):
    return SemiparamAFT.from_formula(formula, data, **options).fit(dist=dist)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dist", ["weibull", "gengamma"])
def test_results_summarize_save_standardize_and_plot(dist, name):
    formula, data, options = MODELS[name]
    results = fit_model(dist, formula, data, **options)
    assert results.converged
    assert f"Distribution: {dist}" in " ".join(results.summary().as_text().split())

    results.save(buffer := io.BytesIO())
    loaded = smaftsvm.load(buffer.getvalue())
    assert loaded.summary().as_text() == results.summary().as_text()
    survival = results.get_prediction(data).survival(4)
    pd.testing.assert_frame_equal(loaded.get_prediction(data).survival(4), survival)

    standardized = results.get_standardized().survival(4).iloc[0]
    assert_allclose(standardized.estimate, survival.survival.mean(), atol=1e-3)
    ax = results.plot.survival(data[:1], [2, 4], ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata()[-1], survival.survival.iloc[0])


def test_cure_fraction_is_recovered():
    results = fit_model(data=CURE_DATA, cure="1")
    row = results.get_prediction(DATA[:1]).cured().iloc[0]
    assert row.ci_lower < IS_CURED.mean() < row.ci_upper


@pytest.mark.parametrize("dist", ["weibull", "gengamma"])
def test_splitting_subjects_into_episodes_changes_nothing(dist):
    data = DATA.assign(id=DATA.index)
    first = data.assign(start=0, time=data.time / 2, status=0)
    episodes = pd.concat([first, data.assign(start=data.time / 2)], ignore_index=True)
    split = fit_model(dist, "Surv(start, time, status) ~ g + x", episodes, id="id", resolution=0)
    expected = fit_model(dist, resolution=0)
    assert_allclose([*split.params, split.llf], [*expected.params, expected.llf], atol=1e-5)
    assert_allclose(split.bse, expected.bse, rtol=0.02)


def test_compare_models_refits_each_distribution():
    fits = {dist: fit_model(dist) for dist in ("exponential", "lognormal")}
    table = smaftsvm.compare_models(fits)
    assert table.loc["lognormal", "brier"] < table.loc["exponential", "brier"]


def test_pool_averages_fits_of_one_distribution():
    noise = np.random.default_rng(0).normal(0, 0.1, (3, len(DATA)))
    fits = [fit_model(data=DATA.assign(x=DATA.x + errors)) for errors in noise]
    assert_allclose(smaftsvm.pool(fits).params, np.mean([fit.params for fit in fits], axis=0))
    with pytest.raises(InputError, match="model"):
        smaftsvm.pool([*fits, fit_model("lognormal")])


@pytest.mark.parametrize("estimator_class", [AFTRegressor, AFTSurvival])
def test_sklearn_estimators_take_dist_and_maxiter(estimator_class):
    X, y = DATA[["g", "x"]], DATA[["time", "status"]]
    estimator = clone(estimator_class(dist="gengamma"))
    assert_allclose(estimator.fit(X, y).results_.params, fit_model("gengamma").params)
    with pytest.warns(Warning, match="maxiter"):
        assert not estimator.set_params(maxiter=1).fit(X, y).results_.converged
    with pytest.raises(InputError, match='Pass model="semiparametric"'):
        estimator.set_params(model="pls").fit(X, y)
