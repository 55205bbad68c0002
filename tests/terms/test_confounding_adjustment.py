"""A smooth's penalty must not bias the linear coefficients or the levels' main effects."""

import numpy as np
import pandas as pd
import pytest
import reference
from known_model import errors, smoother, tune
from numpy.testing import assert_allclose

from smaftsvm import SemiparamAFT


def compute_relative_bias(tuned, truth):
    """Return the first slope's bias, in standard errors, for the noiseless response `truth`."""
    row = smoother(tuned.design)[1]
    return abs(row @ truth) / np.linalg.norm(row) / 0.5


def count_unpenalized_columns(tuned):
    return [block.features.free for block in tuned.design.blocks]


def test_curves_by_level_agree_with_mgcv():
    expected = reference.answers("curves_by_level")
    data = pd.DataFrame(expected["data"]).assign(time=lambda frame: np.exp(frame.y), status=1)
    model = SemiparamAFT.from_formula("Surv(time, status) ~ g + s(z, by=g)", data)
    results = model.fit(loss="squared", cov_type="none")
    assert (
        np.abs(results.params.to_numpy()[:2] - expected["coef"]) < 0.5 * np.array(expected["se"])
    ).all()
    for level, curve in expected["curves"].items():
        name = f"s(z):g[{level}]"
        assert_allclose(results.smooth_frame(name, at=expected["at"]).effect, curve, atol=0.04)
        assert abs(results.smooth_frame(name, at=data.z).effect.mean()) < 1e-9


def test_a_level_with_a_shifted_input_has_an_unpenalized_slope():
    rng = np.random.default_rng(0)
    g = rng.integers(0, 2, 400)
    for shift, free in ((2, [1, 1]), (0, [0, 0])):
        z = rng.normal(shift * g)
        tuned = tune("g + s(z, by=g)", z / 20 + errors(rng, 400), g=g, z=z)
        assert count_unpenalized_columns(tuned) == free
        assert compute_relative_bias(tuned, z / 20) < 0.15


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("right_side", ["x + s(z)", "x + z + s(z)", "x + I(g * w) + w + s(z)"])
def test_a_covariate_confounded_with_a_curve_is_unbiased(right_side, seed):
    rng = np.random.default_rng(seed)
    z, w = rng.uniform(-1.5, 1.5, (2, 300))
    x, truth = 0.8 * np.sin(3 * z) + 0.3 * rng.normal(size=300), 0.3 * np.sin(3 * z)
    tuned = tune(right_side, truth + errors(rng, 300), x=x, z=z, w=w, g=rng.integers(0, 6, 300))
    assert count_unpenalized_columns(tuned) == [1]
    assert compute_relative_bias(tuned, truth) < 0.25


@pytest.mark.parametrize(("n", "inputs"), [(400, "z, w"), (6000, "z, w"), (6000, "z, w, v")])
def test_a_covariate_confounded_with_a_surface_is_unbiased(n, inputs):
    rng = np.random.default_rng(0)
    z, w, v = rng.uniform(-1.5, 1.5, (3, n))
    x, truth = z * w + 0.3 * rng.normal(size=n), 3 * z * w / n**0.5
    tuned = tune(f"x + s({inputs}, rank=60)", truth + errors(rng, n), x=x, z=z, w=w, v=v)
    assert count_unpenalized_columns(tuned) == [1]
    assert compute_relative_bias(tuned, truth) < 0.35


@pytest.mark.parametrize(
    ("n", "repeat_count", "column"),
    [(40, 1, "w"), (40, 6, "w"), (3000, 1, "I(w + z / 2)"), (300, 1, "I(z ** 2)")],
    ids=["independent", "independent with duplicates", "weakly correlated", "a function of z"],
)
def test_no_adjustment_is_made_without_material_confounding(n, repeat_count, column):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        z, w, y = np.tile([rng.uniform(-1, 1, n), rng.normal(size=n), errors(rng, n)], repeat_count)
        tuned = tune(f"{column} + a + b + s(z)", y, z=z, w=w, a=np.sin(9 * w), b=np.cos(7 * w))
        assert count_unpenalized_columns(tuned) == [0]


def test_a_fixed_penalty_or_gacv_disables_the_adjustment():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=200)
    x, y = z + 0.1 * rng.normal(size=200), 2 * (z > 0.5) + errors(rng, 200)
    for options in ({"C": 1.0}, {"criterion": "gacv"}):
        (block,) = tune("x + s(z)", y, x=x, z=z, **options).design.blocks
        assert (block.features.free, block.features.kernel) == (0, "gaussian")


def test_adjustment_and_bias_columns_respect_the_rank_limit():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=300)
    tuned = tune("x + s(z, rank=4)", np.sin(9 * z), x=z + 0.1 * rng.normal(size=300), z=z)
    (block,) = tuned.design.blocks
    assert (block.features.size, block.features.free) == (4, 1)
    assert_allclose(block.features.transform(z[:, None]), block.columns, atol=1e-8)
