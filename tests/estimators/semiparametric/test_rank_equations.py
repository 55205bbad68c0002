"""The default coefficients solve weighted log-rank equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcome_cases import CASES

from smaftsvm import SemiparamAFT
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.estimator import fit_semiparametric
from smaftsvm.smoothing.tuner import Search


def solve_model(model):
    dataset = model.prepared.dataset
    return fit_semiparametric(dataset, Search("reml", dataset, 0, None), FitOptions())


def build_model(errors, log_scale_slope=0.0, row_count=1500):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, row_count)
    noise = 0.5 * np.exp(log_scale_slope * x) * getattr(rng, errors)(size=row_count)
    time, end = np.exp(0.5 * x - noise), rng.uniform(0.5, 5, row_count)
    data = pd.DataFrame({"time": np.minimum(time, end), "status": time <= end, "x": x})
    return SemiparamAFT.from_formula("Surv(time, status) ~ x", data, dispersion="1"), data


def compute_harrington_fleming_z(residual, event, x, rho):
    """Return the classical statistic, from the risk sets and the Kaplan-Meier curve."""
    order = np.argsort(residual)
    event, x, at_risk = event[order], x[order], np.arange(len(x), 0, -1)
    mean = x[::-1].cumsum()[::-1] / at_risk
    weights = event * np.append(1, np.cumprod(1 - event / at_risk)[:-1]) ** rho
    return weights @ (x - mean) / np.sqrt(weights**2 @ (mean * (1 - mean)))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("terms", ["g + x", "g + x + s(z)"])
def test_the_penalized_equations_are_zero_at_the_solution(name, terms):
    solution = solve_model(CASES[name].model(terms, weights="w"))
    for fit in [solution.model.fit, *(solution.departures or ())[:1]]:
        exact = replace(fit, derivatives=fit.likelihood.evaluate(fit.params))
        equations = exact.derivatives.gradient + fit.prior.compute_gradient(fit.params)
        step = exact.inverse_information @ equations
        assert fit.converged
        # A further Newton step is negligible beside each parameter's standard error.
        assert (np.abs(step) <= 0.1 * np.sqrt(exact.inverse_information.diagonal())).all()


@pytest.mark.parametrize("errors", ["gumbel", "normal", "logistic"])
def test_row_scores_are_weighted_martingale_residuals(errors):
    model, data = build_model(errors)
    solution = solve_model(model)
    fit, record = solution.model.fit, replace(solution, fitted_df=1.0).fit
    rho, residual = record.settings["rho"], np.log(data.time) - record.coef @ [data.x**0, data.x]
    # The integral of S ** rho against dN - dH.
    weight = record.distribution.survival_at(residual.to_numpy()) ** rho
    expected = data.status * weight - (1 - weight) / rho
    scores = fit.likelihood.evaluate(fit.params).row_scores / fit.likelihood.rank_score_unit
    assert_allclose(-scores * solution.distribution.scale, expected, atol=2e-3)
    assert abs(expected @ data.x) < 0.02 * np.sqrt(expected**2 @ data.x)


@pytest.mark.parametrize("errors", ["gumbel", "normal", "logistic"])
@pytest.mark.parametrize("log_scale_slope", [0.0, 0.4])
def test_the_slope_is_a_root_of_the_classical_statistic(errors, log_scale_slope):
    model, data = build_model(errors, log_scale_slope)
    results, x, event = model.fit(), data.x.to_numpy(), data.status.to_numpy()
    low, estimate, high = (
        compute_harrington_fleming_z(
            np.log(data.time) - slope * x, event, x, results.settings["rho"]
        )
        for slope in results.params["x"] + np.array([-2, 0, 2]) * results.bse["x"]
    )
    assert abs(estimate) < 0.2
    assert_allclose([low - estimate, high - estimate], [-2, 2], rtol=0.25)


@pytest.mark.parametrize(("errors", "low", "high"), [("gumbel", 0, 0.25), ("logistic", 0.75, 1)])
def test_rho_adapts_to_the_error_distribution(errors, low, high):
    assert low < build_model(errors)[0].fit(cov_type="none").settings["rho"] <= high
