"""The spline transformation, against numerical integration and dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from smaftsvm.distributions.basis import BasisWeights
from smaftsvm.distributions.transformation import Transformation, build_spline

SPLINE = Transformation(np.array([-2.0, -1.2, -0.3, 0.1, 0.9, 1.7]))
every_transformation = pytest.mark.parametrize(
    "transformation", [SPLINE, Transformation.linear()], ids=["spline", "linear"]
)


def evaluate_random(transformation, residual):
    params = np.random.default_rng(0).normal(size=transformation.size)
    coef, _ = transformation.compute_coefficients(params)
    return transformation.evaluate(residual, coef), coef


@every_transformation
def test_identity_params_give_the_identity(transformation):
    residual = np.linspace(-5, 5, 41)
    coef, _ = transformation.compute_coefficients(transformation.get_identity_params(0.4))
    assert_allclose(transformation.evaluate(residual, coef).values[0], residual + 0.4, atol=1e-12)


def test_the_spline_increases_and_each_derivative_integrates_to_the_previous():
    residual = np.linspace(-4, 4, 80_001)
    values = evaluate_random(SPLINE, residual)[0].values
    assert values[1].min() > 0
    for order, tolerance in enumerate([1e-7, 1e-7, 2e-3]):
        integral = cumulative_trapezoid(values[order + 1], residual, initial=0)
        assert_allclose(integral, values[order] - values[order][0], atol=tolerance)


@pytest.mark.parametrize("residual", [[-2.0, -3, -50], [1.7, 3, 50]])
def test_the_spline_is_linear_outside_its_knots(residual):
    value, slope, *_ = evaluate_random(SPLINE, np.array(residual))[0].values
    assert_allclose(np.diff(value) / np.diff(residual), slope[0])


@every_transformation
@pytest.mark.parametrize("order_count", [1, 2, 3])
def test_basis_products_match_dense_matrices(transformation, order_count):
    rng, identity = np.random.default_rng(1), np.eye(transformation.size)
    residual, weights, columns = rng.normal(0, 2, 50), rng.random((3, 50)), rng.normal(size=(50, 3))
    basis, coef = evaluate_random(transformation, residual)
    # Indexed by the order of the derivative, the point and the basis function.
    dense = np.dstack(
        [np.broadcast_arrays(*transformation.evaluate(residual, unit).values) for unit in identity]
    )
    combined = np.einsum("ki,kij->ij", weights[:order_count], dense[:order_count])
    basis_weights = BasisWeights(*weights[:order_count])
    assert_allclose(basis.expand(basis_weights, identity), combined, atol=1e-12)
    assert_allclose(basis.project(basis_weights, columns), combined.T @ columns, atol=1e-12)
    assert_allclose(basis.project(basis_weights), combined.sum(axis=0), atol=1e-12)
    assert_allclose(dense[0] @ coef, basis.values[0], atol=1e-12)
    expected = np.einsum("ki,kij,kil->jl", weights[:2], dense[:2], dense[:2])
    assert_allclose(basis.compute_gram(*weights[:2]), expected, atol=1e-10)


def test_values_do_not_depend_on_the_number_of_points():
    residual = np.append(SPLINE.knots, np.linspace(-3, 3, 5000))
    many, few = (evaluate_random(SPLINE, points)[0] for points in (residual, residual[:1000]))
    assert_allclose(np.array(many.values)[:, :1000], few.values)


@pytest.mark.parametrize(
    "quantiles", [stats.norm.ppf(np.linspace(0.01, 0.99, 66)), np.zeros(66)], ids=["normal", "tied"]
)
def test_knots_are_distinct_cover_the_data_and_concentrate_at_the_events(quantiles):
    knots = build_spline(quantiles, 20.0, 500).knots
    assert np.diff(knots).min() > 0.01
    assert knots[0] < quantiles[0] and knots[-1] > 20
    assert np.mean(knots < 3) > 0.7
