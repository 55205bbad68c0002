"""Results obtain refits through the callable that the model supplies."""

import copy
import pickle

import numpy as np
import pytest
from effect_cases import DATA, fit_case
from numpy.testing import assert_allclose, assert_array_equal

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT


def test_pickled_refit_keeps_the_model_and_its_options():
    results, rows = fit_case("huber"), np.arange(200)
    record = pickle.loads(pickle.dumps(results.refit))(rows).record
    expected = results.model.restrict(rows).fit(loss="huber", cov_type="none")
    assert_allclose(record.fit.coef, expected.params)
    assert record.estimate.draws is None


def test_refitting_without_the_model_raises():
    results = fit_case("plain")
    assert copy.copy(results).calibration(4, folds=2)["size"].sum() == len(DATA)
    loaded = pickle.loads(pickle.dumps(results))
    with pytest.raises(InputError, match="needs the model"):
        loaded.calibration(4, folds=2)
    with pytest.raises(InputError, match="needs the model"):
        loaded.refit(np.arange(200))


@pytest.mark.parametrize("model_class", [SemiparamAFT, BuckleyJames, PLSAFT])
def test_start_params_is_accepted_and_ignored(model_class):
    model = model_class.from_formula("Surv(time, status) ~ arm + x", DATA)
    results = model.fit(cov_type="none", start_params=[9, 9, 9])
    assert_array_equal(results.params, model.fit(cov_type="none").params)
