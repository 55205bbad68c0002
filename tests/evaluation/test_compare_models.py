"""Cross-validated comparison of models."""

import numpy as np
import pandas as pd
import pytest
from cohort_cases import CASES, fit_candidates, simulate_cohort

from smaftsvm import BuckleyJames, InputError, SemiparamAFT, compare_models
from smaftsvm.datasets import simulate_study


@pytest.mark.parametrize(("outcome", "data", "options"), CASES.values(), ids=CASES)
def test_the_true_model_wins_in_any_order_of_rows(outcome, data, options):
    table = compare_models(fit_candidates(outcome, data, options), folds=3)
    true, noise = table.itertuples()
    assert true.difference == 0
    assert noise.difference > 3 * noise.difference_se > 0
    assert true.concordance > 0.75 > 0.6 > noise.concordance
    shuffled = fit_candidates(outcome, data.sample(frac=1, random_state=1), options)
    pd.testing.assert_frame_equal(compare_models(shuffled, folds=3), table, rtol=1e-5)


def test_brier_times_raise_under_interval_censoring():
    results = fit_candidates(*CASES["interval"])[0]
    with pytest.raises(InputError, match="interval or left censoring"):
        compare_models([results], folds=2, times=1)


def test_n_jobs_does_not_change_the_result_even_with_a_local_function():
    def cube(x):
        return x**3

    fit = SemiparamAFT.from_formula("Surv(stop, status) ~ cube(x)", simulate_cohort()).fit(
        cov_type="none"
    )
    tables = (compare_models([fit], folds=2, n_jobs=n_jobs) for n_jobs in (None, 2))
    pd.testing.assert_frame_equal(*tables)


def test_cross_validation_prefers_the_true_model():
    data = simulate_study(300)
    fits = {
        "line": BuckleyJames.from_formula("Surv(time, status) ~ x", data).fit(cov_type="none"),
        "curve": SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", data).fit(n_boot=20),
    }
    table = compare_models(fits)
    assert table.loc["curve", "difference"] == 0
    assert table.loc["line", "difference"] > 3 * table.loc["line", "difference_se"] > 0
    assert table.loc["curve", "concordance"] > table.loc["line", "concordance"]
    assert table.loc["curve", "brier"] > fits["curve"].brier_score().mean()
    pd.testing.assert_frame_equal(table, compare_models(fits))

    fewer = BuckleyJames.from_formula("Surv(time, status) ~ x", data[1:]).fit(cov_type="none")
    with pytest.raises(InputError, match="300 and 299 rows"):
        compare_models([fits["line"], fewer])


def test_clusters_are_held_out_whole(monkeypatch):
    data = simulate_study(120).assign(ward=np.arange(120) % 12)
    model = SemiparamAFT.from_formula("Surv(time, status) ~ x", data, groups="ward")
    kept, restrict = [], model.restrict
    monkeypatch.setattr(model, "restrict", lambda rows: kept.append(rows) or restrict(rows))
    compare_models([model.fit(cov_type="none")], folds=4)
    assert [sorted(data["ward"][rows].value_counts()) for rows in kept] == [[10] * 9] * 4
    assert (np.bincount(np.concatenate(kept)) == 3).all()
