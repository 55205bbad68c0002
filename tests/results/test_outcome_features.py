"""Everything on the results works for each kind of outcome, or raises an error that names it."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from outcome_cases import CASES

import smaftsvm
from smaftsvm import PLSAFT, BuckleyJames, InputError

NEW = pd.DataFrame({"g": [0, 1], "x": [0.0, 0.0], "z": [0.5, 0.5]})
INTERVALS = {"interval", "one visit", "left", "cure interval"}
NOT_RIGHT = CASES.keys() - {"right", "cure"}
CURE_CASES = {name for name in CASES if "cure" in name}


@cache
def fit_case(name):
    return CASES[name].model("g + x + s(z)").fit()


def standardize(name):
    time_varying = {"x": 0} if "changing" in name else {}
    return fit_case(name).get_standardized({"g": [0, 1]} | time_varying)


def check_intervals(table):
    """Return a table's estimates, after checking that its confidence intervals contain them."""
    index = table.columns.get_loc("ci_lower")
    estimate, lower, upper = table.iloc[:, index - 1 : index + 2].to_numpy().T
    assert ((lower <= estimate) & (estimate <= upper) & (lower < upper)).all()
    return estimate


def check_similar_fit(name, fit=None, **options):
    """Fit with other options, which must leave the effect of g within its sampling error."""
    options["cure"] = CASES[name].options.get("cure", False)  # Or g may have another meaning.
    results, plain = CASES[name].model(**options).fit(**fit or {}), fit_case(name)
    assert abs(results.params["g"] - plain.params["g"]) < 1.5 * plain.bse["g"]
    assert 0.5 < results.bse["g"] / plain.bse["g"] < 2
    return results.bse


def check_round_trip(name):
    file = io.BytesIO()
    fit_case(name).save(file)
    loaded = smaftsvm.load(file.getvalue())
    assert str(loaded.summary()) == str(fit_case(name).summary())
    assert_allclose(loaded.residuals()["martingale"], fit_case(name).residuals()["martingale"])
    return loaded.predict_survival(NEW, 3)


def build_plot_check(plot, *arguments):
    def draw(name):
        ax = getattr(fit_case(name).plot, plot)(*arguments, ax=Figure().subplots())
        heights = np.concatenate([line.get_ydata() for line in ax.lines])
        return heights[~np.isnan(heights)]  # NaN separates the solid from the dashed line.

    return draw


def check_martingale_residuals(name):
    residuals = fit_case(name).residuals()["martingale"]
    assert abs(residuals.sum()) < 0.1 * fit_case(name).n_events
    return residuals


def check_concordance(name):
    value = fit_case(name).concordance()
    assert 0.6 < value < 0.95
    return value


def compare_with_reduced_model(name):
    reduced = CASES[name].model("z").fit(cov_type="none")
    table = smaftsvm.compare_models({"full": fit_case(name), "bare": reduced}, folds=3)
    return table.select_dtypes("number").loc["full"].dropna()


# Each feature gives finite numbers, except for the outcomes that it does not support.
FEATURES = {
    "time ratios": (lambda name: check_intervals(fit_case(name).time_ratios(quantile=0.25)), ()),
    "cure ratios": (
        lambda name: check_intervals(fit_case(name).cure_ratios()),
        CASES.keys() - CURE_CASES,
    ),
    "smooth": (lambda name: fit_case(name).smooth_frame()[["effect", "band_upper"]], ()),
    "smooth's tests": (lambda name: fit_case(name).smooths[["p_no_effect", "p_linear"]], ()),
    "joint test": (lambda name: fit_case(name).wald_test("g = 0, x = 0").pvalue, ()),
    "equal scale test": (lambda name: fit_case(name).spread_test["pvalue"], ()),
    "dispersion": (lambda name: check_similar_fit(name, dispersion="g"), ()),
    "weights": (lambda name: check_similar_fit(name, weights="w"), ()),
    "clusters": (lambda name: check_similar_fit(name, groups="site"), ()),
    "refits": (
        lambda name: check_similar_fit(name, {"cov_type": "full-bootstrap", "n_boot": 20}),
        (),
    ),
    "cross-validation": (
        lambda name: check_similar_fit(name, {"criterion": "cv"}, terms="g + x + s(z)"),
        (),
    ),
    "survival": (
        lambda name: check_intervals(fit_case(name).get_prediction(NEW).survival(2, given=1)),
        (),
    ),
    "quantile": (
        lambda name: check_intervals(fit_case(name).get_prediction(NEW).quantile(0.2)),
        (),
    ),
    "restricted mean": (
        lambda name: check_intervals(fit_case(name).get_prediction(NEW).rmst(5)),
        (),
    ),
    "hazard": (lambda name: check_intervals(fit_case(name).get_prediction(NEW).hazard(3)), ()),
    "cured": (
        lambda name: check_intervals(fit_case(name).get_prediction(NEW).cured()),
        CASES.keys() - CURE_CASES,
    ),
    "training rows": (lambda name: fit_case(name).predict_survival(times=3), ()),
    "residuals": (check_martingale_residuals, ()),
    "concordance": (check_concordance, ()),
    "Brier score": (lambda name: fit_case(name).brier_score(times=[2, 4]), INTERVALS),
    "plot of the smooth": (build_plot_check("smooth"), ()),
    "plot of survival": (build_plot_check("survival", NEW), ()),
    "plot of the hazard": (build_plot_check("hazard", NEW), ()),
    "plot of residuals": (build_plot_check("residuals"), INTERVALS),
    "plot of the observed": (build_plot_check("observed", "g"), ()),
    "plot of calibration": (build_plot_check("calibration", 3), ()),
    "standardised": (lambda name: check_intervals(standardize(name).risk(3)), ()),
    "comparison": (compare_with_reduced_model, ()),
    "saving": (check_round_trip, ()),
    "quadprog": (
        lambda name: CASES[name].model().fit("quadprog", cov_type="none").params,
        NOT_RIGHT | CURE_CASES,
    ),
    "Kaplan-Meier weights": (
        lambda name: CASES[name].model().fit(censoring="km", cov_type="none").params,
        NOT_RIGHT | CURE_CASES,
    ),
    "BuckleyJames": (
        lambda name: CASES[name].model(model=BuckleyJames).fit(cov_type="none").params,
        NOT_RIGHT | CURE_CASES,
    ),
    "PLSAFT": (
        lambda name: CASES[name].model(model=PLSAFT).fit(cov_type="none").params,
        NOT_RIGHT | CURE_CASES,
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_works_or_names_the_unsupported_outcome(feature, name):
    run_feature, unsupported = FEATURES[feature]
    if name in unsupported:
        with pytest.raises(InputError, match=r"interval|delayed entry|cure"):
            run_feature(name)
    else:
        values = np.asarray(run_feature(name), dtype=float)
        assert values.size
        assert np.isfinite(values).all()
