"""The density estimate and the solver of the censored check loss."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.quantile.check_loss import CheckLoss, RowDistributions

LOGISTIC = TabulatedDistribution(np.array([-30.0, 30.0]), np.array([30.0, -30.0]))


def build_check_loss(response, scale, event=True):
    distributions = RowDistributions(
        np.zeros(len(response)), np.full(len(response), scale), LOGISTIC
    )
    rows = Rows(response, np.ones(len(response), bool) & event, np.ones(len(response)))
    return CheckLoss(rows, 0.5, distributions, np.zeros(len(response)))


def test_the_quantiles_slope_follows_many_rows_and_else_the_distribution():
    errors = stats.logistic.ppf((np.arange(20_000) + 0.5) / 20_000)
    # The distribution's density at the median is 1/8, and the rows' own is 1/4.
    many = build_check_loss(errors, 2.0).slope(np.ones((20_000, 1)), 1)
    assert_allclose(many, 2 * 20_000 / 4, rtol=0.03)
    few = build_check_loss(np.array([-9.0, -8, 8, 9]), 2.0).slope(np.ones((4, 1)), 1)
    assert_allclose(few, 2 * 4 / 8, rtol=0.3)


def test_interpolated_rows_do_not_affect_the_density_estimate():
    loss = build_check_loss(np.append(np.zeros(998), [-9, 9]), 1.0)
    assert_allclose(loss.slope(np.ones((1000, 1)), 1), 2 * 1000 / 4, rtol=0.02)
    assert not loss.score[:998].any()


def test_each_step_has_a_minimum_when_censored_rows_dominate():
    loss = build_check_loss(np.array([-1.0, 6, 6, 6, 6]), 1.0, np.arange(5) == 0)
    solved = loss.solve(np.ones((5, 1)), np.zeros(1), np.zeros(1), 1e-3)
    assert solved.converged[0]
    # The median is where 3/8 of the censored rows have failed.
    assert_allclose(solved.params[0], stats.logistic.isf(stats.logistic.sf(6) * 5 / 8), atol=0.03)
