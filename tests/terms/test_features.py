"""Kernel features against kernel matrices written out in full."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from smaftsvm import SemiparamAFT
from smaftsvm.data.covariates import SmoothInput, SmoothSpec
from smaftsvm.datasets import simulate_study
from smaftsvm.terms.interface import Candidate
from smaftsvm.terms.kernel_term import Term


def compute_dense_kernel(kernel, z, other=None):
    other = z if other is None else other
    distance = np.sqrt(((z[:, None] - other[None]) ** 2).sum(axis=2))
    scaled = np.sqrt(5 / 0.8) * distance
    return {
        "gaussian": np.exp(-(distance**2) / 0.8),
        "matern": (1 + scaled + scaled**2 / 3) * np.exp(-scaled),
        "polynomial": (1 + z @ other.T) ** 3,
        "linear": z @ other.T,
    }[kernel]


def make_term(z, linear_inputs=(), **options):
    labels = tuple(f"z{k}" for k in range(z.shape[1]))
    return Term(
        SmoothInput("s", labels, z, SmoothSpec(**options)), np.ones(len(z)), list(linear_inputs)
    )


@pytest.mark.parametrize("inputs", [1, 3, 6])
@pytest.mark.parametrize("kernel", ["gaussian", "matern", "polynomial", "linear"])
def test_features_multiply_to_the_centred_kernel(kernel, inputs):
    z = np.random.default_rng(0).normal(size=(120, inputs))
    sigma2 = 0.8 if kernel in ("gaussian", "matern") else None
    block = make_term(z, kernel=kernel, sigma2=sigma2, scale=False).block(Candidate())
    centring = np.eye(120) - 1 / 120
    expected = compute_dense_kernel(kernel, z)
    if kernel == "matern" or (kernel == "gaussian" and inputs > 1):
        # The inducing points do not span these kernels, so expect the Nyström approximation.
        points = block.features.inducing_points
        factor = np.linalg.cholesky(compute_dense_kernel(kernel, points))
        root = np.linalg.solve(factor, compute_dense_kernel(kernel, points, z))
        expected = root.T @ root
    expected = centring @ expected @ centring
    assert_allclose(block.columns @ block.columns.T, expected, atol=1e-8 * expected.max())
    assert_allclose(block.features.transform(z[5:7]), block.columns[5:7], atol=1e-8)


@pytest.mark.parametrize("step", [-3, 0, 3])
def test_few_inducing_points_span_a_tuned_gaussian_kernel(step):
    z = np.random.default_rng(1).uniform(size=(1500, 1))
    columns = make_term(z).block(Candidate(step)).columns
    standard = (z - z.mean()) / z.std()
    kernel = np.exp(-((standard - standard.T) ** 2) / 3.0**step)
    expected = kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()
    assert_allclose(columns @ columns.T, expected, atol=1e-6)
    assert columns.shape[1] < 1500 / 20


def test_a_smooth_of_a_linear_covariate_has_no_linear_trend():
    z = np.random.default_rng(2).exponential(size=(300, 1))
    columns = make_term(z, linear_inputs=[0]).block(Candidate()).columns
    assert_allclose(np.c_[np.ones(300), z].T @ columns, 0, atol=1e-8)


def test_a_binding_rank_is_reported():
    data = simulate_study(200, seed=0)
    formula = "Surv(time, status) ~ s(x, z, sigma2=0.1, rank=15) + s(z)"
    smooths = SemiparamAFT.from_formula(formula, data).fit(cov_type="none").smooths
    assert smooths["capped"].tolist() == [True, False]
    assert smooths["rank"].iloc[0] <= 15


def test_memory_is_far_below_a_square_matrix():
    model = SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", simulate_study(20_000))
    tracemalloc.start()
    model.fit(n_boot=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 8 * 200
