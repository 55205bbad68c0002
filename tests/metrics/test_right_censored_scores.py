"""Concordance, Brier scores and residuals of right-censored rows."""

import numpy as np
import pandas as pd
import pytest
import reference
from known_fit import dataset, known_results
from numpy.testing import assert_allclose

from smaftsvm.errors import InputError

CASES = reference.answers("concordance")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_concordance_matches_r(case):
    new = {"time": case["time"], "status": case["status"], "x": case["score"]}
    actual = known_results("x", [0, 1]).concordance(new, weights=case["weights"])
    assert actual == pytest.approx(case["concordance"], abs=1e-12)


def test_brier_score_matches_the_closed_form():
    # Everyone survives 2.5 with probability 1/2 and 1.5 with probability 3/4. The censoring at 2
    # comes after the event there, and takes the censoring curve to 2/3.
    results = known_results("x", np.log([2, 3]))
    new = pd.DataFrame({"time": [1, 2, 2, 3, 5], "status": [1, 1, 0, 1, 0], "x": [0, 0, 0, 0, 1]})
    early = (0.75**2 + 3 * 0.25**2 + 0) / 5
    late = (0.5**2 + 0.5**2 + 1.5 * 0.5**2 + 0) / 5
    assert_allclose(results.brier_score(new, [1.5, 2.5]), [early, late])
    with pytest.raises(InputError, match="end of follow-up, 5"):
        results.brier_score(new, 5)


def test_frequency_weights_score_like_repeated_rows():
    data = dataset()
    counts = np.resize([1, 4, 2], len(data))
    weighted = known_results("x", [1, 0.3], data=data, weights=counts, weight_type="frequency")
    repeated = data.loc[data.index.repeat(counts)]
    assert weighted.concordance() == pytest.approx(weighted.concordance(repeated))
    pd.testing.assert_series_equal(weighted.brier_score(), weighted.brier_score(repeated))


def test_residuals_match_closed_forms():
    results = known_results("x", np.log([2, 3]), spread_coef=[np.log(2)], dispersion="x")
    new = pd.DataFrame({"time": [2, 54, np.nan], "status": [1, 0, 1], "x": [0, 1, 0]}, list("aab"))
    table = results.residuals(new)
    assert table.index.equals(new.index)
    assert_allclose(table["residual"], [0, np.log(9), np.nan], atol=1e-12)
    assert_allclose(table["standardized"], [0, np.log(3), np.nan], atol=1e-12)
    assert_allclose(table["martingale"], [1 - 1 / 4 - 1 / 3, -1 / 4 - 1 / 3 - 1 / 2, np.nan])
    assert list(table["event"]) == [True, False, False]


def test_scores_without_events_raise():
    results, new = known_results("x", [1, 1]), dataset().assign(status=0)
    for score in (results.concordance, results.brier_score):
        with pytest.raises(InputError, match="needs an event"):
            score(new)
