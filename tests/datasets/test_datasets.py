"""The datasets have their published sizes, and the simulators their stated distributions."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from smaftsvm import InputError, datasets


@pytest.mark.parametrize(
    ("load", "shape", "event_code", "events"),
    [
        (datasets.load_gbsg, (686, 11), 1, 299),
        (datasets.load_lung, (228, 10), 2, 165),
        (datasets.load_veteran, (137, 8), 1, 128),
    ],
)
def test_dataset_has_its_published_size_and_credit(load, shape, event_code, events):
    frame = load()
    assert frame.shape == shape
    assert (frame["status"] == event_code).sum() == events
    assert "Therneau" in load.__doc__


@pytest.mark.parametrize("name", [name for name in datasets.__all__ if name.startswith("load_")])
def test_the_docstring_names_every_column(name):
    load = getattr(datasets, name)
    assert set(load().columns) <= set(re.findall(r"[\w.]+", load.__doc__))


def test_missing_values_load_as_missing_numbers():
    lung = datasets.load_lung()
    assert lung["meal.cal"].dtype == float
    assert lung["meal.cal"].isna().sum() == 47


@pytest.mark.parametrize(
    "simulate",
    [
        datasets.simulate_study,
        datasets.simulate_hwang_shim,
        lambda seed: datasets.simulate_huang_harrington(seed=seed).training,
    ],
)
def test_the_seed_determines_the_sample(simulate):
    pd.testing.assert_frame_equal(simulate(seed=3), simulate(seed=3))
    assert not simulate(seed=3).equals(simulate(seed=4))


@pytest.mark.parametrize(
    ("errors", "distribution"),
    [
        ("normal", stats.norm(scale=0.6)),
        ("t2", stats.t(2, scale=0.4)),
        ("extreme", stats.gumbel_l(loc=-0.6 * np.log(np.log(2)), scale=0.6)),
    ],
)
def test_errors_follow_their_distribution_around_the_median(errors, distribution):
    frame = datasets.simulate_study(20_000, errors, "none")
    assert frame["status"].all()
    assert distribution.median() == pytest.approx(0, abs=1e-9)
    assert stats.kstest(np.log(frame["time"]) - frame["median"], distribution.cdf).pvalue > 0.001
    truth = 1 + 0.5 * frame["x"] + 0.7 * np.sin(2 * np.pi * frame["z"])
    np.testing.assert_allclose(frame["median"], truth)


@pytest.mark.parametrize(
    ("censoring", "fraction"),
    [("long", 0.27), ("early", 0.5), ("very early", 0.75), ("dependent", 0.42)],
)
def test_censoring_cuts_the_same_times_short(censoring, fraction):
    full = datasets.simulate_study(20_000, censoring="none")
    frame = datasets.simulate_study(20_000, censoring=censoring)
    assert (frame["time"] <= full["time"]).all()
    np.testing.assert_array_equal(frame["status"], frame["time"] == full["time"])
    assert 1 - frame["status"].mean() == pytest.approx(fraction, abs=0.03)


@pytest.mark.parametrize("censored", [0.2, 0.4])
def test_hwang_shim_censors_the_stated_fraction(censored):
    frames = pd.concat(datasets.simulate_hwang_shim(censored, seed) for seed in range(100))
    assert 1 - frames["status"].mean() == pytest.approx(censored, abs=0.015)
    np.testing.assert_allclose(frames["median"], 1 + frames["x"] + np.sin(np.pi * frames["z"]))


def test_huang_harrington_holds_the_design_fixed():
    first, second = (datasets.simulate_huang_harrington(10, seed=seed) for seed in (0, 1))
    names = first.coefficients.index
    assert first.training[names].equals(second.training[names])
    assert first.coefficients.equals(second.coefficients)
    assert not first.validation[names].equals(second.validation[names])
    assert not np.isin(first.validation[names], first.training[names]).any()
    other = datasets.simulate_huang_harrington(10, design_seed=1)
    assert not first.coefficients.equals(other.coefficients)


@pytest.mark.parametrize(
    ("errors", "distribution"),
    [("extreme", stats.gumbel_l(scale=0.5)), ("normal", stats.norm(scale=np.sqrt(0.4)))],
)
def test_huang_harrington_follows_its_distributions(errors, distribution):
    training, validation, coefficients = datasets.simulate_huang_harrington(
        5, 0.3, errors, n=4000, n_validation=20_000
    )
    z = validation[coefficients.index]
    assert 1 - training["status"].mean() == pytest.approx(0.2, abs=0.02)
    assert validation["status"].all()
    np.testing.assert_allclose(z.cov(), 0.3 + 0.7 * np.eye(5), atol=0.04)
    np.testing.assert_allclose(
        validation["median"], z @ coefficients + distribution.median(), atol=1e-12
    )
    assert (
        stats.kstest(np.log(validation["time"]) - z @ coefficients, distribution.cdf).pvalue > 0.001
    )


@pytest.mark.parametrize(
    ("simulate", "option"),
    [
        (datasets.simulate_study, {"errors": "cauchy"}),
        (datasets.simulate_study, {"censoring": "late"}),
        (datasets.simulate_hwang_shim, {"censored": 0.3}),
        (datasets.simulate_huang_harrington, {"rho": -0.5}),
    ],
)
def test_an_unknown_option_raises_an_error_that_names_it(simulate, option):
    with pytest.raises(InputError, match=next(iter(option))):
        simulate(**option)
