"""Cross-validation of fits with a column that only the held-out rows identify."""

import numpy as np
import pytest
from input_cases import make_frame

from smaftsvm import PLSAFT, BuckleyJames, SemiparamAFT, compare_models

FRAME = make_frame(200)


def add_level(label, censored_count=0):
    rows = [FRAME.index[FRAME["d"] == 1][0], *FRAME.index[FRAME["d"] == 0][:censored_count]]
    return FRAME.assign(g=FRAME["g"].mask(FRAME.index.isin(rows), label))


@pytest.mark.parametrize("model", [SemiparamAFT, BuckleyJames, PLSAFT])
@pytest.mark.parametrize("censored_count", [0, 3])
@pytest.mark.parametrize("label", ["A_reference", "rare"])
def test_a_level_with_one_event_barely_changes_the_score(model, label, censored_count):
    fits = [
        model.from_formula("Surv(t, d) ~ g + x", data).fit(cov_type="none")
        for data in (FRAME, add_level(label, censored_count))
    ]
    table = compare_models(dict(zip(("merged", "rare"), fits, strict=True)))
    # At most 4 of 200 rows differ, and each squared error is at most about 1.
    assert table["difference"].max() < 4 / 200
    assert table["converged"].all()


def test_calibration_by_folds_with_a_level_of_one_row():
    formula = "Surv(t, d) ~ g + ridge(x, u) + s(z)"
    results = SemiparamAFT.from_formula(formula, add_level("rare")).fit(cov_type="none")
    table = results.calibration(3, folds=4, bins=1).iloc[0]
    assert table["size"] == len(FRAME)
    assert table["predicted"] == pytest.approx(
        table["observed"], abs=3 * np.sqrt(0.25 / len(FRAME))
    )
