"""Confidence bands for a curve with one sharp local feature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from smaftsvm import SemiparamAFT
from smaftsvm.results.tables.smooths import compute_curve


def fit_smooth(log_time, z):
    data = pd.DataFrame({"z": z, "time": np.exp(log_time), "status": True})
    return SemiparamAFT.from_formula("Surv(time, status) ~ s(z)", data).fit()


@pytest.mark.parametrize(
    "shape",
    [lambda z: 1.5 * z / (z + 0.1), lambda z: -6 * np.maximum(z - 0.85, 0)],
    ids=["a steep boundary", "a kink"],
)
def test_the_band_covers_a_sharp_feature_that_normal_errors_would_miss(shape):
    grid, covered = np.linspace(0.005, 0.995, 50), []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        z = rng.uniform(size=500)
        results = fit_smooth(shape(z) + 0.6 * rng.normal(size=500), z=z)
        record, truth = results.record, shape(grid) - shape(z).mean()
        plain = replace(record.fit, smooths=(replace(record.fit.smooths[0], bumps=None),))
        without = replace(record, estimate=replace(record.estimate, fit=plain))
        for variant in (record, without):
            band = compute_curve([variant], 0, grid, None, 0.05).values
            covered.append(((band.band_lower < truth) & (truth < band.band_upper)).all())
    assert np.mean(covered[::2]) > max(0.9, np.mean(covered[1::2]) + 0.05)


def test_the_likeliest_bump_lies_at_the_feature():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=4000)
    results = fit_smooth(z + 0.4 * (abs(z - 0.3) < 0.02) + 0.6 * rng.normal(size=4000), z=z)
    bumps = results.record.fit.smooths[0].bumps
    best = bumps.probability.argmax()
    assert abs(bumps.smoothed.inputs.undo(bumps.centres[best])[0] - 0.3) < 0.03
    assert bumps.mean[best] > 0
