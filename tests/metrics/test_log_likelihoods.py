"""Log likelihood contributions, against closed forms and the fit's predictions."""

import numpy as np
import pandas as pd
import pytest
from cohort_cases import CASES, fit_candidates
from known_fit import EXTREME, known_results
from numpy.testing import assert_allclose

from smaftsvm.metrics.observed import Observed
from smaftsvm.metrics.residuals import compute_log_likelihoods


def test_intervals_are_scored_by_their_likelihood():
    data = pd.DataFrame({"lower": [0, 1, 2, 3], "upper": [1, 3, 2, np.inf], "x": [0, 0, 1, 1]})
    results = known_results(
        "x", [0, 1], data=data, curve=EXTREME, outcome=CASES["interval"][0], resolution=0
    )
    record = results.record
    actual = compute_log_likelihoods(record.build_predictor(), Observed.of(record.training.dataset))
    probabilities = [
        1 - np.exp(-1),
        np.exp(-1) - np.exp(-3),
        np.exp(-1 - 2 / np.e),
        np.exp(-3 / np.e),
    ]
    assert_allclose(actual, np.log(probabilities), atol=1e-3)


@pytest.mark.parametrize(("outcome", "data", "options"), CASES.values(), ids=CASES)
def test_predictions_reproduce_the_likelihood(outcome, data, options):
    results = fit_candidates(outcome, data, options)[0]
    rows = (
        data.drop_duplicates("id")
        .drop(columns="id")
        .assign(start=data.groupby("id")["start"].min())
    )

    def predict_per_row(predict, times):
        return np.diag(predict(rows, times))

    if "interval" in outcome:
        beyond = predict_per_row(results.predict_survival, rows["upper"].fillna(0)) * rows["status"]
        probabilities = predict_per_row(results.predict_survival, rows["lower"]) - beyond
    else:
        probabilities = predict_per_row(results.predict_survival, rows["stop"])
        probabilities = (
            probabilities * predict_per_row(results.predict_hazard, rows["stop"]) ** rows["status"]
        )
    if "start" in outcome:
        probabilities /= predict_per_row(results.predict_survival, rows["start"])
    assert results.llf == pytest.approx(np.log(probabilities).sum(), abs=0.3)
    total_edf = float(results.record.fit.extras["all_edf"])
    assert total_edf > results.edf + 1
    assert results.aic == -2 * results.llf + 2 * total_edf
    assert results.quantile == 0.5
