"""Invariance of the fit, absence of side effects, and randomly generated formulas."""

import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from input_cases import changed, make_frame
from numpy.testing import assert_allclose

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT

CASES = {
    "irwls": (SemiparamAFT, "x + g + s(z)", {}),
    "quadprog": (SemiparamAFT, "x + g + s(z)", {"method": "quadprog"}),
    "km": (SemiparamAFT, "x + g + s(z)", {"censoring": "km"}),
    "buckley-james": (BuckleyJames, "x + g + z", {}),
    "pls": (PLSAFT, "x + g + z", {"n_components": 2}),
}
# On the log scale, where a standard error is about 0.1.
TOLERANCE = 1e-4


@pytest.fixture(params=CASES)
def fit(request):
    model, terms, options = CASES[request.param]

    def fit(frame, **design):
        built = model.from_formula(f"Surv(t, d) ~ {terms}", frame, **design)
        return built.fit(cov_type="none", **options)

    return fit


@pytest.fixture(params=range(3))
def frame(request):
    frame = make_frame(150, request.param)
    # The last dataset has ties in the times and in the smooth's input.
    return frame.assign(t=np.ceil(frame.t * 2), z=frame.z.round(1)) if request.param == 2 else frame


def predict_linear(result):
    return result.predict(which="linear")


def test_row_order_and_index(fit, frame):
    expected = predict_linear(fit(frame)).to_numpy()
    order = np.random.default_rng(0).permutation(len(frame))
    for index in (
        pd.Index(order // 3),
        pd.Index([f"p{row}" for row in order]),
        pd.MultiIndex.from_arrays([order % 2, order // 4]),
    ):
        predicted = predict_linear(fit(frame.iloc[order].set_axis(index)))
        assert predicted.index.equals(index)
        assert_allclose(predicted, expected[order], atol=TOLERANCE)


def test_time_unit(fit, frame):
    years, days = fit(frame), fit(frame.assign(t=frame.t * 365.25))
    assert_allclose(predict_linear(days) - np.log(365.25), predict_linear(years), atol=TOLERANCE)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_covariate_unit_and_origin(fit, frame, unit, origin):
    original = fit(frame)
    moved = frame.assign(x=frame.x * unit + origin, z=frame.z * unit + origin)
    result = fit(moved)
    assert result.params["x"] * unit == pytest.approx(original.params["x"], abs=TOLERANCE)
    assert_allclose(result.predict(moved, which="linear"), predict_linear(original), atol=TOLERANCE)


def test_frequency_weights_equal_repeated_rows(fit, frame):
    repeated = fit(frame.loc[frame.index.repeat(frame.k)])
    assert_allclose(
        fit(frame, weights="k", weight_type="frequency").params, repeated.params, atol=TOLERANCE
    )


def test_frame_and_global_state_are_unchanged(fit):
    frame = changed(make_frame(), "x", [3], np.nan)

    def snapshot():
        state = np.random.get_state(), random.getstate(), np.geterr()  # noqa: NPY002
        return pickle.dumps(state), list(warnings.filters)

    copy, before = frame.copy(deep=True), snapshot()
    result = fit(frame, weights=frame.z, groups="k")
    predicted = result.predict(frame)
    result.summary()
    pd.testing.assert_frame_equal(frame, copy)
    assert snapshot() == before
    frame.loc[:, "z"] = 0.5
    assert_allclose(result.predict(), predicted.dropna())


def test_a_function_that_writes_to_its_input_cannot_reach_the_frame():
    def clipped(values):
        values[values < 0] = 0
        return values

    frame = make_frame()
    dataset = BuckleyJames.from_formula("Surv(t, d) ~ clipped(x) + x", frame).prepared.dataset
    assert frame.x.min() == dataset.covariates.linear[:, 1].min() < 0


ATOMS = [*"xuzgk", "flag", "day", "text", "gap", "nothing", ".", "1", "0", "2.5", "'g'", "[1]"]
CALLS = [
    *("s({})", "s({}, {})", "s(z, by={})", "s(z, sigma2={})", "C({})", "C(g, {})", "I({} * {})"),
    *("C(k, levels={})", "np.log({})", "center({})", "standardize({})", "bs({}, df=4)", "Q({})"),
    *("bs(z, df={})", "cr({}, df=3, constraints='center')", "te({}, {})", "I({} > {})", "({})"),
    *("np.c_[{}, {}]", "{}.abs()", "{} + {}", "{} - {}", "{}:{}", "{} * {}", "{} / {}", "{}**2"),
]


def make_random_formula(rng):
    def term(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(ATOMS[:6] if rng.random() < 0.8 else ATOMS)
        return rng.choice(CALLS).format(term(depth - 1), term(depth - 1))

    outcome = "Surv(t, d)" if rng.random() < 0.9 else f"Surv({term(1)}, {term(1)})"
    formula = f"{outcome} ~ {' + '.join(term(2) for _ in range(rng.randint(1, 2)))}"
    if rng.random() < 0.2:
        typo = rng.randrange(len(formula))
        formula = formula[:typo] + rng.choice("()[]'\",=~+-*:.#\\ \t\0é") + formula[typo + 1 :]
    return formula


def make_mixed_frame():
    frame = make_frame()
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.k, unit="D")
    return frame.assign(day=day, text=frame.k.astype(str), gap=frame.u.where(frame.u < 1) ** 2)


@pytest.mark.parametrize("model", [SemiparamAFT, BuckleyJames, PLSAFT])
def test_a_random_formula_fits_or_raises(model):
    rng, frame, fitted = random.Random(model.__name__), make_mixed_frame(), 0
    options = {"n_components": 1} if model is PLSAFT else {}
    for _ in range(150):
        formula = make_random_formula(rng)
        try:
            result = model.from_formula(formula, frame).fit(cov_type="none", **options)
        except InputError:
            continue
        fitted += 1
        expected = predict_linear(result)[:1]
        assert np.isfinite(result.params).all(), formula
        assert_allclose(result.predict(frame.loc[expected.index], which="linear"), expected, 1e-6)
    assert fitted >= 15
