"""New values outside the training range are flagged, and raise for a two-valued column."""

import pickle

import numpy as np
import pandas as pd
import pytest
from input_cases import make_frame

import smaftsvm
from smaftsvm import InputError, SemiparamAFT

FRAME = make_frame(240).assign(
    sex=lambda frame: 1 + frame["flag"], dose=np.resize([0.25, 0.5, 0.75, 1], 240)
)


def fit_model(terms, data=FRAME, **options):
    return SemiparamAFT.from_formula(f"Surv(t, d) ~ {terms}", data, **options).fit()


@pytest.mark.parametrize("terms", ["sex", "sex * x", "center(sex)"])
def test_a_value_that_a_two_valued_column_never_takes_raises(terms):
    results = fit_model(terms)
    for call in (
        lambda: results.get_standardized({"sex": [0, 1]}),
        lambda: results.get_standardized({"sex": [1, 1.5]}),
        lambda: results.compare_levels("sex", levels=[0, 1]),
        lambda: results.predict({"sex": 0, "x": 0}),
    ):
        with pytest.raises(InputError, match="only the values 1 and 2"):
            call()
    assert not results.get_standardized({"sex": [1, 2]}).risk(2)["extrapolated"].any()


def test_a_two_valued_column_may_be_predicted_at_its_mean():
    low, middle, high = fit_model("sex", dispersion="1").predict({"sex": [1, 1.5, 2]})
    assert middle == pytest.approx(np.sqrt(low * high))


def test_the_next_value_of_a_sparse_count_is_flagged():
    results = fit_model("count", FRAME.assign(count=(FRAME.index % 12 == 0) * 1))
    table = results.get_prediction({"count": [1, 2]}).survival(2)
    assert table["extrapolated"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("dose", {}),
        ("np.log(dose)", {}),
        ("dose:g", {}),
        ("I(center(dose) ** 2)", {}),
        ("I(dose / sex)", {}),
        ("s(dose)", {}),
        ("x", {"dispersion": "dose"}),
    ],
)
def test_an_input_outside_its_range_is_flagged(terms, options):
    results = fit_model(terms, **options)
    new = pd.DataFrame({"dose": [0.625, 25, np.nan, 1], "g": "a", "sex": 1, "x": 0})
    flags = results.get_prediction(new).survival(2)["extrapolated"]
    assert flags.tolist() == [False, True, False, False]
    assert not results.get_prediction(FRAME).survival(2)["extrapolated"].any()
    population = results.get_standardized({"dose": [0.5, 25, 1]})
    assert population.risk([1, 2])["extrapolated"].tolist() == [0, 0, 1, 1, 0, 0]
    assert population.risk(2, "difference")["extrapolated"].tolist() == [True, False]
    assert population.quantile(0.3)["extrapolated"].tolist()[::2] == [False, False]


def test_the_ranges_are_saved_without_the_data(tmp_path):
    results = fit_model("dose + sex")
    results.save(tmp_path / "model", remove_data=True)
    for loaded in (smaftsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(results))):
        table = loaded.get_prediction({"dose": [0.5, 25], "sex": [1, 1]}).survival(2)
        assert table["extrapolated"].tolist() == [False, True]
        with pytest.raises(InputError, match="only the values 1 and 2"):
            loaded.predict({"dose": 1, "sex": 0})
