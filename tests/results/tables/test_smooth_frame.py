import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.errors import InputError

DATA = simulate_study(400).assign(g=np.resize(["a", "b"], 400))


def fit_model(right_side, **options):
    """Fit a pure AFT model, whose predictions have no departures from the curves."""
    formula = f"Surv(time, status) ~ {right_side}"
    return SemiparamAFT.from_formula(formula, DATA, dispersion="1").fit(**options)


@pytest.fixture(scope="module")
def results():
    return fit_model("x + s(z)")


def test_the_curve_is_the_centred_part_of_the_predictions(results):
    curve = results.smooth_frame(at=DATA["z"])
    rest = results.params["Intercept"] + results.params["x"] * DATA["x"]
    assert_allclose(curve["effect"] + rest, results.predict(which="linear"), atol=1e-8)
    assert abs(curve["effect"].mean()) < 1e-3


def test_simultaneous_band_covers_the_stated_fraction_of_draws(results):
    curve = results.smooth_frame("s(z)", alpha=0.1)
    (smooth,) = results.record.fit.smooths
    sample = results.record.estimate.draws.coef[:, smooth.columns]
    curves = (sample - sample.mean(axis=0)) @ smooth.features.transform(curve[["z"]].to_numpy()).T
    curves += smooth.bumps.missed(curve[["z"]].to_numpy(), len(curves)).draws
    inside = np.abs(curves) <= (curve["band_upper"] - curve["effect"]).to_numpy()
    assert inside.all(axis=1).mean() == pytest.approx(0.9, abs=0.01)
    assert (curve["band_lower"] < curve["ci_lower"]).all()
    assert_allclose(curve["z"].iloc[[0, -1]], [DATA["z"].min(), DATA["z"].max()])
    assert not curve["extrapolated"].any()


@pytest.mark.parametrize("right_side", ["x + s(z)", "x + z + s(z)"])
def test_time_ratios_are_ratios_of_predictions(right_side):
    results, z = fit_model(right_side, n_boot=20), [0.5, 0.2, 1.5]
    curve = results.smooth_frame("z", at=z, reference=0.5)
    medians = results.predict({"x": [1] * 3, "z": z})
    assert_allclose(curve["time_ratio"], medians / medians[0])
    assert_allclose(curve.loc[0, ["ci_lower", "band_upper"]].astype(float), 1)
    assert list(curve["extrapolated"]) == [False, False, True]


def test_a_by_term_gives_a_curve_for_each_level():
    results = fit_model("x + g + s(z, by=g)", cov_type="none")
    curves = results.smooth_frame("s(z)", at=[0.25, 0.75])
    assert list(curves["term"].unique()) == list(results.smooths.index)
    linear = results.predict({"x": [0] * 4, "g": list("aabb"), "z": [0.25, 0.75] * 2}, "linear")
    assert_allclose(np.diff(curves["effect"])[::2], np.diff(linear)[::2])
    assert curves["band_lower"].isna().all()


def test_a_surface_takes_points_by_name():
    results = fit_model("s(x, z)", cov_type="none")
    assert len(results.smooth_frame()) == 1600
    points = pd.DataFrame({"z": [0.2, 0.7], "x": [1, 0]})
    ratio = results.smooth_frame(at=points, reference=(1, 0.2))["time_ratio"]
    assert_allclose(ratio, results.predict(points) / results.predict(points)[0])


def test_invalid_inputs_raise(results):
    with pytest.raises(InputError, match=r"among s\(z\); got 's\(w\)'"):
        results.smooth_frame("s(w)")
    with pytest.raises(InputError, match="finite values of z"):
        results.smooth_frame(at=[np.nan])
    with pytest.raises(InputError, match="no smooth"):
        fit_model("x", cov_type="none").smooth_frame()
