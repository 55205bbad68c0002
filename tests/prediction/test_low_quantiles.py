"""Confidence intervals of Kaplan-Meier quantiles near the first event."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from smaftsvm import SemiparamAFT

TIMES = np.sort(1000 * np.random.default_rng(0).weibull(1.5, 70))
DATA = pd.DataFrame({"time": TIMES, "status": 1, "weight": 10})
# The largest q at which 70 subjects have no event with probability 0.025.
THRESHOLD = 1 - 0.025 ** (1 / 70)


def predict_quantiles(q, given=None, **options):
    results = SemiparamAFT.from_formula("Surv(time, status) ~ 1", DATA, **options).fit()
    results.remove_data()
    return results.get_prediction(DATA[:1]).quantile(q, given=given)


@pytest.mark.parametrize(("transform", "origin"), [("log", 0), ("identity", -np.inf)])
def test_lower_bound_is_the_origin_unless_the_data_exclude_it(transform, origin):
    table = predict_quantiles([0.001, 0.99 * THRESHOLD, 1.01 * THRESHOLD], transform=transform)
    assert_allclose(table.ci_lower, [origin, origin, TIMES[0]])


def test_upper_bound_is_the_first_event_only_if_that_event_is_improbable():
    # One event or more among 70 has probability 0.007 and 0.068.
    assert_allclose(predict_quantiles([0.0001, 0.001]).ci_upper, TIMES[:2])


@pytest.mark.parametrize(("weight_type", "is_zero"), [("frequency", False), ("sampling", True)])
def test_only_frequency_weights_add_subjects(weight_type, is_zero):
    table = predict_quantiles(0.04, weights="weight", weight_type=weight_type)
    assert (table.ci_lower.iloc[0] == 0) == is_zero


def test_remaining_life_counts_the_subjects_still_at_risk():
    assert predict_quantiles(0.2, given=TIMES[9] + 1e-3).ci_lower.iloc[0] > 0
    assert predict_quantiles(0.2, given=TIMES[59] + 1e-3).ci_lower.iloc[0] == pytest.approx(0)
