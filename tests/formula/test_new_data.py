"""Validation and encoding of new data, through each model's public interface."""

import numpy as np
import pandas as pd
import pytest
from input_cases import changed, make_frame
from numpy.testing import assert_allclose

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT

FRAME = make_frame().assign(arm=lambda frame: np.where(frame.flag, "1", "2"))
TERMS = "center(x)*g + C(k, Sum) + bs(u, df=3) + I(arm == '1')"


@pytest.fixture(scope="module", params=[SemiparamAFT, BuckleyJames, PLSAFT])
def result(request):
    smooth = "s(z, by=g)" if request.param is SemiparamAFT else "np.log(z)"
    options = {"n_components": 2} if request.param is PLSAFT else {}
    model = request.param.from_formula(f"Surv(t, d) ~ {TERMS} + {smooth}", FRAME)
    return model.fit(cov_type="none", **options)


def test_one_row_in_any_form(result):
    row = FRAME.iloc[7]
    for new in (FRAME.iloc[[7]], row, row.to_dict(), [row.to_dict()]):
        assert_allclose(result.predict(new), [result.predict()[7]])


def test_fewer_levels_and_no_outcome(result):
    new = FRAME.query("g == 'c' and k == 2").drop(columns=["t", "d"])
    pd.testing.assert_series_equal(result.predict(new), result.predict()[new.index])


def test_levels_are_matched_by_value(result):
    new = FRAME.assign(g=pd.Categorical(FRAME.g, ["c", "other", "b", "a"]), k=FRAME.k * 1.0)
    assert_allclose(result.predict(new), result.predict())


@pytest.mark.parametrize("column", ["x", "g", "k", "u", "z", "arm"])
def test_a_missing_value_gives_nan_in_its_row_only(result, column):
    new = changed(FRAME, column, [1, 4], None).set_axis(FRAME.index // 2)
    expected = result.predict().mask(FRAME.index.isin([1, 4])).set_axis(new.index)
    pd.testing.assert_series_equal(result.predict(new), expected)
    curves = result.predict_survival(new, [1.0, 2.0])
    assert curves.isna().all(axis=1).tolist() == expected.isna().tolist()


def test_no_rows_or_no_complete_rows(result):
    assert result.predict(FRAME[:0]).empty
    assert result.predict(FRAME[:3].assign(g=None)).isna().tolist() == [True] * 3


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (changed(FRAME, "g", [2], "q"), r"g has the unseen level 'q' in 1 row.*'a', 'b', 'c'"),
        (changed(FRAME, "k", [2], 7), r"unseen level 7 .*known levels are 1, 2, 3"),
        (changed(FRAME, "x", [2], np.inf), r"infinite in 1 row \(label 2\)"),
        (changed(FRAME, "z", [2], np.inf), r"infinite in 1 row \(label 2\)"),
        (changed(FRAME, "u", [2], 99), "such as 99, lie outside its outer knots"),
        (changed(FRAME, "x", [2], "1,5"), "x must hold numbers.*'1,5'"),
        (FRAME.assign(arm=1), "arm held text"),
        (FRAME.rename(columns={"x": "X"}), "no column 'x'. Did you mean X"),
        (FRAME.to_numpy(), "must be a data frame"),
    ],
)
def test_invalid_new_data_raise(result, new, message):
    with pytest.raises(InputError, match=message):
        result.predict(new)


def test_a_smooth_extrapolates_to_finite_predictions(result):
    assert np.isfinite(result.predict(FRAME[:2].assign(z=[0.01, 3.0]))).all()


@pytest.mark.parametrize("model", [SemiparamAFT, BuckleyJames, PLSAFT])
def test_arrays_give_the_fit_and_predictions_of_the_formula(model):
    options = {"cov_type": "none", **({"n_components": 1} if model is PLSAFT else {})}
    columns = FRAME[["x", "u"]].to_numpy()
    result = model(FRAME.t.to_numpy(), FRAME.d.to_numpy(), columns).fit(**options)
    expected = model.from_formula("Surv(t, d) ~ x + u", FRAME).fit(**options)
    assert_allclose(result.params, expected.params)
    assert_allclose(result.predict(columns[:5]), expected.predict()[:5])
