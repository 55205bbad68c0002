"""The likelihood of every kind of outcome, against finite differences and a direct evaluation."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outcome_cases import CASES
from scipy.special import expit

from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.estimator import fit_semiparametric
from smaftsvm.likelihood.contribution import HAZARD, LOCATION
from smaftsvm.smoothing.tuner import Search

every_case = pytest.mark.parametrize("name", CASES)


@cache
def fit_weighted_model(name):
    dataset = CASES[name].model(dispersion="g", weights="w").prepared.dataset
    return fit_semiparametric(dataset, Search("reml", dataset, 0, None), FitOptions()).model.fit


@pytest.fixture
def perturbed_fit(name):
    """A weighted likelihood with a scale and a hazard multiplier, and perturbed parameters."""
    fit = fit_weighted_model(name)
    designs = fit.likelihood.designs | {HAZARD: fit.likelihood.designs[LOCATION][:, 1:2]}
    likelihood = replace(fit.likelihood, designs=designs, rank_score_unit=None)
    params = np.insert(fit.params, likelihood.slices[HAZARD].start, 0.3)
    return likelihood, params + np.random.default_rng(0).normal(0, 0.05, len(params))


@every_case
def test_derivatives_match_finite_differences(perturbed_fit):
    likelihood, params = perturbed_fit
    derivatives, step_size = likelihood.evaluate(params), 1e-3
    # In these units the information is about one, so each parameter has the same tolerance.
    unit = (np.abs(derivatives.information.diagonal()) + 1) ** -0.5
    pairs = [
        (likelihood.evaluate(params + step), likelihood.evaluate(params - step))
        for step in np.diag(unit * step_size / 2)
    ]
    gradient = [(high.value - low.value) / step_size for high, low in pairs]
    information = [(low.gradient - high.gradient) / step_size for high, low in pairs]
    assert_allclose(derivatives.gradient * unit, gradient, atol=0.002)
    assert_allclose(derivatives.information * np.outer(unit, unit), information * unit, atol=0.002)


@every_case
@pytest.mark.parametrize("rank_score_unit", [None, 1.5])
def test_row_scores_are_the_derivatives_of_the_equations_in_the_weights(
    perturbed_fit, rank_score_unit
):
    likelihood, params = perturbed_fit
    likelihood = replace(likelihood, rank_score_unit=rank_score_unit)
    scores = np.vstack([scores for _, scores in likelihood.iterate_scores(params)])
    weights = np.random.default_rng(1).exponential(size=len(scores))
    expected = replace(likelihood, weights=weights).evaluate(params).gradient
    assert_allclose(weights @ scores, expected, 1e-8)


@every_case
@pytest.mark.parametrize("rank_score_unit", [None, 1.5])
def test_row_scores_sum_to_the_location_equations(perturbed_fit, rank_score_unit):
    likelihood, params = perturbed_fit
    derivatives = replace(likelihood, rank_score_unit=rank_score_unit).evaluate(params)
    total = (likelihood.weights * derivatives.row_scores) @ likelihood.designs[LOCATION]
    assert_allclose(total, derivatives.gradient[likelihood.slices[LOCATION]])


def compute_subject_log_likelihood(rows, results, unit):
    """Return the log likelihood of one subject's ordered rows, from the reported fit."""
    fit, first, last = results.record.fit, rows[0], rows[-1]
    speeds = np.exp([-fit.origin - results.params @ [1, row["g"], row["x"]] for row in rows])
    changes = np.array([0, *(row["start"] for row in rows[1:]), np.inf])
    spread, cure = fit.ancillary["dispersion"], fit.ancillary.get("cure")
    scale = np.exp(spread.coef[0] * (first["g"] - spread.centre[0]))
    cured = expit(cure.coef @ [1, first["g"] - cure.centre[0]]) if cure else 0.0

    def exposure(time):
        return speeds @ np.diff(np.minimum(changes, time))

    def failing_later(time):
        return (1 - cured) * (
            fit.distribution.survival_at(np.log(exposure(time)) / scale) if time else 1
        )

    def alive(time):
        return cured + failing_later(time)

    entries = sum(np.log(alive(row["start"])) for row in rows)
    total = sum(np.log(alive(row["stop"])) for row in rows[:-1]) - entries
    lower, upper = last["lower"], last["upper"]
    if np.isnan(upper):
        return total + np.log(alive(lower))
    if lower < upper:
        return total + np.log(alive(lower) - alive(upper))
    if unit:
        return total + np.log((alive(upper - unit) - alive(upper)) / unit)
    log_hazard = fit.distribution.log_hazard_at(np.log(exposure(upper)) / scale)
    return total + log_hazard + np.log(failing_later(upper) * speeds[-1] / exposure(upper) / scale)


@every_case
def test_llf_is_the_log_likelihood_of_the_reported_model(name):
    case = CASES[name]
    model, data = case.model(dispersion="g", cure=case.options.get("cure", False)), case.data
    results = model.fit(cov_type="none")
    if name == "left":
        data = data.assign(lower=data["stop"] * data["status"], upper=data["stop"])
    elif "lower" not in data:
        data = data.assign(lower=data["stop"], upper=data["stop"].where(data["status"]))
    unit = case.options.get("resolution")
    total = sum(
        compute_subject_log_likelihood(rows.to_dict("records"), results, unit)
        for _, rows in data.fillna({"lower": 0.0}).sort_values("start").groupby("id")
    )
    assert results.llf == pytest.approx(total, abs=0.1)


def test_a_resolution_leaves_the_probability_of_an_interval_alone():
    case = CASES["interval"]
    rounded = case.model(resolution=1e-4).fit(cov_type="none")
    assert rounded.llf == pytest.approx(case.model().fit(cov_type="none").llf, abs=0.05)
