"""The selection criteria, against the same fits computed with dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from known_model import NOISE, dataset_of, errors, smoother, tune, tune_terms
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from smaftsvm import SemiparamAFT
from smaftsvm.support.linalg import compute_inverse_root, compute_weighted_cross
from smaftsvm.terms.columns_term import ColumnsTerm
from smaftsvm.terms.design import standardize_columns
from smaftsvm.terms.kernel_term import make_terms

RNG = np.random.default_rng(0)
N = 90
X, Z, W = RNG.normal(size=(3, N))
G = np.arange(N) % 3
Y = X + np.sin(2 * Z) + errors(RNG, N)
LINEAR = np.c_[np.ones(N), X]


def compute_dense_kernel(sigma2):
    return np.exp(-((Z[:, None] - Z) ** 2) / Z.var() / sigma2)


def compute_dense_gacv(sigma2, C):
    """Return the edf and the GACV of kernel ridge regression with free linear terms."""
    precision = np.linalg.inv(np.eye(N) + C * compute_dense_kernel(sigma2))
    weighted_linear = precision @ LINEAR
    residual = precision - weighted_linear @ np.linalg.solve(
        LINEAR.T @ weighted_linear, weighted_linear.T
    )
    edf = N - residual.trace()
    return edf, np.mean((residual @ Y) ** 2) / 2 / (1 - edf / N) ** 2


@pytest.mark.parametrize("criterion", ["reml", "gacv", "acv", "cv"])
def test_the_tuning_table_is_that_of_kernel_ridge_regression(criterion):
    data = {"time": np.exp(Y), "status": np.ones(N), "x": X, "z": Z}
    model = SemiparamAFT.from_formula("Surv(time, status) ~ x + s(z)", data)
    results = model.fit(loss="squared", criterion=criterion, cov_type="none")
    table = results.tuning.query("kernel == 'gaussian' and C < 1e3 and not warped")
    assert table.chosen.sum() == 1
    for row in [*table[::9].itertuples(), *table[table.chosen].itertuples()]:
        assert_allclose([row.edf, row.gacv], compute_dense_gacv(row.sigma2, row.C), rtol=2e-3)


def test_scores_are_restricted_log_likelihoods():
    contrasts = np.linalg.svd(LINEAR)[0][:, 2:]
    for entry in tune("x + s(z)", Y, x=X, z=Z).candidate_scores[0][:3]:
        kernel = contrasts.T @ compute_dense_kernel(3.0**entry.candidate.step) @ contrasts
        null, *likelihoods = (
            multivariate_normal(cov=NOISE * (np.eye(N - 2) + C * kernel)).logpdf(Y @ contrasts)
            for C in (0, *entry.C[:15:4])
        )
        assert_allclose(-entry.score[:15:4], np.array(likelihoods) - null, atol=1e-4)


@pytest.mark.parametrize("right_side", ["x + s(z) + s(w)", "x + s(w) + C(g) + s(z, by=g)"])
def test_the_coefficients_solve_the_tuned_problem(right_side):
    tuned = tune(right_side, Y, x=X, z=Z, w=W, g=G)
    matrix = tuned.design.matrix
    assert_allclose(matrix @ tuned.coef, matrix @ smoother(tuned.design) @ Y, atol=1e-7)


def test_any_columns_can_be_a_term():
    """Random effects of 30 levels recover their variance and posterior second moments."""
    rng = np.random.default_rng(1)
    level, effects = np.arange(600) % 30, 0.4 * rng.normal(size=30)
    y = effects[level] + errors(rng, 600)
    dataset = dataset_of("s(z, kernel='linear')", y, z=rng.normal(size=600))
    (term,) = make_terms(dataset, standardize_columns(dataset.covariates.linear, dataset.weights))
    block = term.rough_block(0).materialize(600)
    features = replace(block.features, mixing=np.ones((30, 1)))
    block = replace(block, features=features, columns=np.eye(30)[level])
    tuned = tune_terms([ColumnsTerm(block, np.ones(600))], [block], np.ones((600, 1)), y)
    assert pytest.approx(effects.var(), rel=0.3) == tuned.design.blocks[0].C * NOISE
    assert (
        np.corrcoef(tuned.design.prior_covariance.diagonal()[1:], tuned.coef[1:] ** 2)[0, 1] > 0.99
    )


def test_edf_is_limited_to_half_the_events():
    z = np.linspace(0, 1, 24)
    tuned = tune("s(z, sigma2=0.01)", 30 * np.sin(40 * z), z=z)
    assert 10 < np.trace(smoother(tuned.design) @ tuned.design.matrix) <= 12.01


def test_the_prior_variance_is_bounded_relative_to_the_response():
    for entry in tune("x + s(z)", Y, x=X, z=Z).candidate_scores[0]:
        kernel = compute_dense_kernel(3.0**entry.candidate.step)
        if not entry.candidate.kernel:
            variance = NOISE * entry.C[entry.allowed].max() * (1 - kernel.mean())
            assert variance <= 1001 * Y.var()


def test_a_smooth_that_other_terms_span_has_no_information():
    z = (np.arange(N) % 3).astype(float)
    for entry in tune("C(z) + s(z)", Y, z=z).candidate_scores[0]:
        assert_allclose(entry.edf, 3, atol=1e-6)
        assert_allclose(entry.score, 0, atol=1e-6)


def test_a_singular_matrix_is_inverted_on_its_span():
    columns = np.c_[LINEAR, 1e6 * X, np.zeros(N)]
    gram = columns.T @ columns
    root = compute_inverse_root(gram)
    assert len(root) == 2
    assert_allclose(gram @ root.T @ root @ gram, gram, rtol=1e-8)


@pytest.mark.parametrize("weights", [np.abs(X), X], ids=["positive", "signed"])
def test_wide_cross_products(weights):
    wide = np.random.default_rng(2).normal(size=(N, 40))
    assert_allclose(
        compute_weighted_cross(wide, weights, wide), wide.T * weights @ wide, atol=1e-11
    )
