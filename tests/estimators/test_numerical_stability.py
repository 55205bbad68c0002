"""Numerical stability on extreme datasets, and the accuracy of approximations."""

import numpy as np
import pandas as pd
import pytest

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import load_veteran, simulate_study
from smaftsvm.estimators.semiparametric import rank_equations

FORMULA = "Surv(time, status) ~ x + s(z)"


def fit(data, formula=FORMULA, dispersion=None, **options):
    model = SemiparamAFT.from_formula(formula, data, dispersion=dispersion)
    results = model.fit(cov_type="none", **options)
    assert results.converged
    return results


@pytest.mark.parametrize("shift", [-8, 3, 8])
def test_a_level_of_one_far_off_row_is_fitted_through_it(shift):
    data = simulate_study(3000, "extreme", "early", seed=0).assign(lone=np.arange(3000) == 0)
    data.loc[0, ["time", "status"]] = np.exp(data.loc[0, "median"] + shift), 1
    assert abs(fit(data, FORMULA + " + lone").params["lone[T.True]"] - shift) < 0.6


def test_an_isolated_outlier_does_not_cause_undersmoothing():
    # One patient has a Karnofsky score of 10, and outlived the fit by far.
    results = fit(load_veteran(), "Surv(time, status) ~ celltype + s(karno)", dispersion="prior")
    assert results.smooths.edf.iloc[0] < 4


@pytest.mark.parametrize("method", ["irwls", "quadprog"])
def test_a_smooth_that_is_constant_over_the_events_stays_flat(method):
    data = simulate_study(80, seed=1)
    results = fit(data.assign(z=data.z * (1 - data.status)), method=method, censoring="km")
    assert results.smooth_frame().effect.abs().max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_censored_rows_of_huge_leverage_leave_quadprog_a_minimum(seed):
    data = simulate_study(120, censoring="very early", seed=seed)
    far = np.where(data.status == 0, np.arange(120) % 20 == 0, False)
    data["w"] = data.z * np.where(far, 1e3, 1)
    results = fit(data, FORMULA + " + w", method="quadprog")
    assert abs(results.params["x"] - 0.5) < 0.5


def test_smooths_do_not_use_up_the_last_events():
    data = simulate_study(15, censoring="none", seed=2).head(7).assign(w=[3, 1, 4, 1.5, 9, 2, 6])
    assert fit(data, FORMULA + " + I(x**2) + I(x**3) + s(w)", censoring="km").edf < 5.5


def test_copies_do_not_count_as_events_that_could_fix_a_slope():
    data = pd.DataFrame({"time": [1, 2, 5], "status": [1, 1, 0], "x": [0.1, 0.11, 3]})
    with pytest.raises(InputError, match="too few events: 2 distinct"):
        fit(data.loc[data.index.repeat(6)], "Surv(time, status) ~ x")


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("n", [500, 4000])
def test_approximations_move_no_estimate_by_a_twentieth_of_its_standard_error(
    n, skewed, monkeypatch
):
    data = simulate_study(n, "extreme", "early", seed=3)
    model = SemiparamAFT.from_formula(
        FORMULA, data.assign(z=np.exp(5 * data.z)) if skewed else data
    )
    approximate = model.fit(cov_type="sandwich")
    monkeypatch.setattr("smaftsvm.terms.bins.BINS", n)
    monkeypatch.setattr("smaftsvm.smoothing.tuner.NEGLIGIBLE_EDF", 0.0)
    monkeypatch.setattr(rank_equations, "TOLERANCE", 1e-7)
    tolerances, maximize = set(), rank_equations.maximize

    def record_tolerance(evaluate, start, derivatives, prior, control):
        tolerances.add(control.tolerance)
        return maximize(evaluate, start, derivatives, prior, control)

    monkeypatch.setattr(rank_equations, "maximize", record_tolerance)
    exact, curve = model.fit(cov_type="none"), approximate.smooth_frame()
    assert exact.converged
    assert 0 < max(tolerances) < 1e-6
    assert ((approximate.params - exact.params).abs() < 0.05 * approximate.bse).all()
    assert ((curve.effect - exact.smooth_frame().effect).abs() < 0.05 * curve.se).all()
