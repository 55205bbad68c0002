"""`pool` accepts only fits to different, completed copies of a dataset."""

import numpy as np
import pytest
from input_cases import make_frame

from smaftsvm import InputError, SemiparamAFT, pool

FRAME = make_frame(200)
INCOMPLETE = FRAME.assign(x=FRAME["x"].mask(FRAME.index < 80), u=FRAME["u"].mask(FRAME.index > 190))


def fit_imputations(columns, **options):
    pytest.importorskip("sklearn", "1.10", "IterativeImputer is experimental before 1.10")
    from sklearn.impute import IterativeImputer

    fits = []
    for seed in range(5):
        data = INCOMPLETE.copy()
        data[columns] = IterativeImputer(random_state=seed, **options).fit_transform(data[columns])
        fits.append(SemiparamAFT.from_formula("Surv(t, d) ~ x + u", data).fit(seed=seed))
    return fits


def test_deterministic_imputations_raise_and_random_ones_pool():
    with pytest.raises(InputError, match=r"identical.*sample_posterior=True"):
        pool(fit_imputations(["x", "u", "z"]))
    fits = fit_imputations(["x", "u", "z"], sample_posterior=True)
    assert pool(fits).bse["x"] > np.mean([fit.bse["x"] for fit in fits])


def test_fits_that_dropped_incomplete_rows_raise():
    with pytest.raises(InputError, match="dropped 9 rows with missing values"):
        pool(fit_imputations(["x", "z"], sample_posterior=True))
