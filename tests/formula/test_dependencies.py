"""Changing a variable that a formula's function reads raises, and never moves predictions."""

import pickle
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from input_cases import make_frame
from numpy.testing import assert_array_equal

import smaftsvm
from smaftsvm import InputError, SemiparamAFT

FRAME, MODULE = make_frame(), sys.modules[__name__]
CUTOFF, UNUSED, CALLS = 0.0, 0, []
CONFIG = SimpleNamespace(scale=1.0, unused=0)
SCORES = {"a": 1.0, "b": 2.0, "c": 4.0}


def clip_values(values):
    CALLS.append(len(values))
    return np.maximum(values, CUTOFF)


def transform_values(values):
    return CONFIG.scale * clip_values(values)


def score_levels(levels):
    return levels.map(lambda level: SCORES[level])


class Scaler:
    def __init__(self):
        self.factor = 2.0

    def apply(self, values):
        return self.factor * values

    __call__ = apply


SCALER, clip_partially = Scaler(), partial(clip_values)


def fit_model(terms):
    return SemiparamAFT.from_formula(f"Surv(t, d) ~ {terms}", FRAME, eval_env=1).fit(
        cov_type="none"
    )


@pytest.mark.parametrize(
    ("terms", "namespace", "name", "value"),
    [
        ("clip_values(x)", vars(MODULE), "CUTOFF", 1e-3),
        ("transform_values(x)", vars(MODULE), "CUTOFF", 1.0),
        ("transform_values(x)", vars(MODULE), "clip_values", lambda values: values),
        ("transform_values(x)", vars(CONFIG), "scale", 2.0),
        ("clip_partially(x)", vars(MODULE), "CUTOFF", 1.0),
        ("I(x * CONFIG.scale)", vars(CONFIG), "scale", 2.0),
        ("score_levels(g)", SCORES, "c", 3.0),
        ("SCALER(x)", vars(SCALER), "factor", 3.0),
        ("SCALER.apply(x)", vars(SCALER), "factor", 3.0),
    ],
)
def test_a_changed_variable_raises_until_it_is_restored(terms, namespace, name, value, monkeypatch):
    results = fit_model(terms)
    expected = results.predict(FRAME)
    with monkeypatch.context() as patch:
        patch.setitem(namespace, name, value)
        with pytest.raises(InputError, match="has changed since the model was built"):
            results.predict(FRAME)
    assert_array_equal(results.predict(FRAME), expected)


def test_a_changed_closure_variable_raises_but_an_argument_is_stored():
    cutoff = 0.0

    def clip_locally(values):
        return np.maximum(values, cutoff)

    implicit, explicit = fit_model("clip_locally(x)"), fit_model("np.maximum(x, cutoff)")
    expected = implicit.predict(FRAME)
    cutoff = 1.0
    with pytest.raises(InputError, match="reads cutoff"):
        implicit.predict(FRAME)
    assert_array_equal(explicit.predict(FRAME), expected)


def test_a_changed_lookup_series_raises():
    scores = pd.Series(SCORES)
    results = fit_model("g.map(scores)")
    scores["c"] = 9.0
    with pytest.raises(InputError, match="reads scores"):
        results.predict(FRAME)


def test_variables_that_are_no_inputs_may_change(monkeypatch):
    results = fit_model("transform_values(x)")
    expected = results.predict(FRAME)
    monkeypatch.setattr(MODULE, "UNUSED", 1)
    monkeypatch.setattr(CONFIG, "unused", 1)
    CALLS.clear()
    assert_array_equal(results.predict(FRAME), expected)


def test_loaded_models_detect_the_change(tmp_path, monkeypatch):
    results = fit_model("transform_values(x)")
    results.save(tmp_path / "model", remove_data=True)
    for loaded in (smaftsvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(results))):
        assert_array_equal(loaded.predict(FRAME), results.predict(FRAME))
        with monkeypatch.context() as patch:
            patch.setattr(MODULE, "CUTOFF", 1.0)
            with pytest.raises(InputError, match="CUTOFF, which has changed"):
                loaded.predict(FRAME)
