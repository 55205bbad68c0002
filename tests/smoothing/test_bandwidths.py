"""The selection of kernels and bandwidths, and the smoothing-bias covariance."""

import numpy as np
import pytest
from known_model import covariance, curve_with_se, errors, tune
from numpy.testing import assert_allclose

from smaftsvm import SemiparamAFT, datasets


def compute_mse(tuned, truth):
    return np.mean((tuned.design.matrix @ tuned.coef - truth) ** 2)


def get_kernels(tuned):
    return {entry.candidate.kernel for entry in tuned.candidate_scores[0]}


@pytest.mark.parametrize("seed", range(4))
def test_a_high_frequency_sinusoid_is_recovered(seed):
    rng = np.random.default_rng(seed)
    z = rng.uniform(size=3000)
    truth = 0.5 * np.sin(40 * np.pi * z)
    assert compute_mse(tune("s(z)", truth + errors(rng, 3000), z=z), truth) < 0.1 * truth.var()


def test_rough_kernels_are_selected_for_a_step_and_skipped_for_a_smooth_curve():
    rng = np.random.default_rng(0)
    z, noise = rng.uniform(size=2000), errors(rng, 2000)
    (block,) = tune("s(z)", (z > 0.5) + noise, z=z).design.blocks
    assert block.features.kernel == "exponential"
    assert get_kernels(tune("s(z)", 3 * z**2 + noise / 2, z=z)) == {None}


def test_no_bandwidth_is_narrower_than_the_gaps_between_values():
    rng = np.random.default_rng(0)
    z = rng.integers(0, 8, 800).astype(float)
    tuned = tune("s(z)", (z % 2) + errors(rng, 800), z=z)
    smooth = [
        entry.candidate.step for entry in tuned.candidate_scores[0] if not entry.candidate.kernel
    ]
    assert 3.0 ** min(smooth) * z.var() > 1
    # The rough kernel follows the zigzag instead, and does not overshoot between values.
    assert compute_mse(tuned, z % 2) < 0.01
    assert np.abs(curve_with_se(tuned, np.linspace(0, 7, 71))[0]).max() < 0.65


def test_a_count_has_no_spurious_peak_between_its_first_values():
    model = SemiparamAFT.from_formula("Surv(rfstime, status) ~ s(nodes)", datasets.load_gbsg())
    curve = model.fit(cov_type="none").smooth_frame(at=np.linspace(1, 2, 11)).effect
    assert curve.max() < max(curve.iloc[0], curve.iloc[-1]) + 0.005


def test_a_wide_bandwidth_beyond_the_first_range_is_reached():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=3000)
    tuned = tune("s(z)", 30 * z + 4 * z**2 + errors(rng, 3000), z=z)
    assert 4 in [entry.candidate.step for entry in tuned.candidate_scores[0]]


def test_a_linear_effect_usually_selects_the_linear_candidate():
    linear_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        z = rng.uniform(size=300)
        linear_count += (
            tune("s(z)", z + errors(rng, 300), z=z).design.blocks[0].features.sigma2 > 700
        )
    assert linear_count >= 5


@pytest.mark.parametrize(
    ("draw", "shape", "min_coverage"),
    [
        (lambda rng: rng.uniform(-2, 2, 600), lambda z: 0.6 * np.maximum(z - 0.3, 0), 0.93),
        (lambda rng: rng.uniform(-2, 2, 600), lambda z: 0.1 * np.sin(1.6 * z), 0.93),
        (lambda rng: rng.normal(rng.choice([-2, 2], 600), 0.3), lambda z: 0.5 * np.cos(z), 0.88),
    ],
    ids=["a threshold", "a weak sinusoid", "a bimodal input"],
)
def test_the_smoothing_bias_covariance_covers_curves_that_the_prior_alone_misses(
    draw, shape, min_coverage
):
    grid, covered = np.linspace(-1.9, 1.9, 40), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        z = draw(rng)
        tuned = tune("s(z)", shape(z) + errors(rng, 600), z=z)
        penalty = tuned.design.penalty
        prior = np.diag(1 / np.where(penalty > 0, penalty, np.inf))
        for prior_covariance in (None, prior):
            curve, se = curve_with_se(tuned, grid, prior_covariance)
            covered.append(np.mean(np.abs(curve - shape(grid) + shape(z).mean()) < 1.96 * se))
    assert np.mean(covered[::2]) > min_coverage > np.mean(covered[1::2])


def test_smoothing_bias_columns_do_not_affect_the_fit():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=300)
    design = tune("s(z)", z + errors(rng, 300), z=z).design
    (block,) = design.blocks
    extra = block.features.mixing[:, -1] != 0
    assert extra.any() and (block.C * (block.columns[:, extra] ** 2).sum(axis=0) < 1e-4).all()
    assert np.linalg.eigvalsh(covariance(design, design.prior_covariance)).min() > 0


@pytest.mark.parametrize(("inputs", "max_mse"), [("z, w", 0.004), ("z, w, v", 0.008)])
def test_a_large_surface_is_fitted_well_in_any_order_of_rows(inputs, max_mse):
    rng = np.random.default_rng(0)
    z, w, v = rng.uniform(size=(3, 6000))
    truth, order = np.sin(5 * z) * np.cos(3 * w), rng.permutation(6000)
    y = truth + errors(rng, 6000)
    tuned = tune(f"s({inputs}, rank=100)", y, z=z, w=w, v=v)
    shuffled = tune(f"s({inputs}, rank=100)", y[order], z=z[order], w=w[order], v=v[order])
    assert compute_mse(tuned, truth) < max_mse
    fitted = tuned.design.matrix @ tuned.coef
    assert_allclose(shuffled.design.matrix @ shuffled.coef, fitted[order], atol=1e-6)


def test_curvature_undetectable_in_a_subsample_is_retained():
    rng = np.random.default_rng(0)
    z, w, v = rng.uniform(-1, 1, (3, 40_000))
    interaction = 0.04 * z * w
    tuned = tune("s(z, w, v, rank=30)", z / 5 + interaction + errors(rng, 40_000), z=z, w=w, v=v)
    assert tuned.design.blocks[0].features.sigma2 < 100
