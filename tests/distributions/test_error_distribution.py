"""Quantiles and tables of an error distribution, against SciPy and root finding."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from smaftsvm.distributions.error_distribution import ESTIMATE_GRID_SIZE, ErrorDistribution
from smaftsvm.distributions.links import ExtremeValueLink, LogisticLink, NormalLink
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.distributions.transformation import Transformation

LEVELS = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
SPLINE = Transformation(np.array([-2.0, -1.2, -0.3, 0.1, 0.9, 1.7]))
PARAMS = np.array([0.2, 0.5, 0.8, -1.0, 0.6, 0.3])
DISTRIBUTION = ErrorDistribution(lambda _: LogisticLink(), SPLINE, PARAMS, np.log(2), 0.7, 1.7)


def compute_survival(error, params=PARAMS):
    coef, _ = SPLINE.compute_coefficients(params)
    return expit(-SPLINE.evaluate(np.atleast_1d(error / 0.7), coef).values[0]) ** 2


def build_table(distribution, change=0.0):
    changes = change + np.zeros((1, len(distribution.params)))
    errors, log_odds = distribution.tabulate(changes, ESTIMATE_GRID_SIZE)
    return TabulatedDistribution(errors[0], log_odds[0])


@pytest.mark.parametrize(
    ("link", "family"),
    [
        (ExtremeValueLink(), stats.gumbel_l),
        (LogisticLink(), stats.logistic),
        (NormalLink(), stats.norm),
    ],
)
def test_a_linear_transformation_gives_a_location_scale_family(link, family):
    params, expected = np.array([1.0, np.log(2)]), family(-0.35, 0.35).ppf(LEVELS)
    distribution = ErrorDistribution(lambda _: link, Transformation.linear(), params, 0, 0.7, 3)
    quantiles = [distribution.compute_quantile(level)[0] for level in LEVELS]
    assert_allclose(quantiles, expected, atol=1e-6)
    assert_allclose(build_table(distribution).survival_at(expected), 1 - LEVELS, atol=1e-4)


@pytest.mark.parametrize("level", LEVELS)
def test_quantiles_and_their_gradients_match_root_finding(level):
    def find_quantile(params):
        return optimize.brentq(lambda e: compute_survival(e, params)[0] - 1 + level, -50, 50)

    quantile, gradient = DISTRIBUTION.compute_quantile(level)
    assert quantile == pytest.approx(find_quantile(PARAMS), abs=1e-6)
    assert_allclose(gradient, optimize.approx_fprime(PARAMS, find_quantile, 1e-6), atol=1e-3)


@pytest.mark.parametrize("change", [0.0, 0.01])
def test_the_table_matches_the_survival_function(change):
    errors = np.linspace(-5, 3, 200)
    expected = compute_survival(errors, PARAMS + change)
    assert_allclose(build_table(DISTRIBUTION, change).survival_at(errors), expected, atol=1e-4)


def test_tables_are_monotone_under_large_changes():
    changes = np.random.default_rng(0).normal(0, 3, (50, len(PARAMS)))
    errors, log_odds = DISTRIBUTION.tabulate(changes, 101)
    assert np.isfinite(log_odds).all()
    assert (np.diff(errors) > 0).all()
    assert (np.diff(log_odds) <= 0).all()


def test_a_plateau_is_not_extrapolated_beyond_max_residual():
    params = np.array([0.0, -1.0, 0, 0, -3, -6])
    distribution = replace(DISTRIBUTION, params=params, log_multiplier=0.0, max_residual=5.0)
    survival = build_table(distribution).survival_at(0.7 * np.array([2.0, 4, 6, 8]))
    observed_slope, _, tail_slope = np.diff(np.log(1 / survival - 1)) / 2
    assert observed_slope < 0.05
    assert tail_slope == pytest.approx(1)
