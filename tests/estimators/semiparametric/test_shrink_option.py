"""``fit(shrink=True)``, against known effects and survival curves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smaftsvm
from smaftsvm import InputError, SemiparamAFT, datasets

GBSG = datasets.load_gbsg()


def build_linear_model(seed, rows, effects):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(effects)))
    time, limit = np.exp(x @ effects + rng.normal(size=rows)), np.exp(rng.normal(1, 1, rows))
    frame = pd.DataFrame(x).add_prefix("x").assign(t=np.minimum(time, limit), d=time <= limit)
    return SemiparamAFT.from_formula("Surv(t, d) ~ .", frame)


def test_null_columns_are_shrunk_and_strong_ones_are_not():
    effects = np.append([1.0, -1.0], np.zeros(18))
    model = build_linear_model(0, 200, effects)
    plain, shrunk = (model.fit(shrink=shrink).params.to_numpy()[1:] for shrink in (False, True))
    assert_allclose(shrunk[:2], plain[:2], rtol=0.12)
    assert np.sum(shrunk[2:] ** 2) < np.sum(plain[2:] ** 2) / 2


def test_a_few_strong_columns_are_found_among_more_than_there_are_rows():
    effects = np.append([1.0, -1.0], np.zeros(598))
    model = build_linear_model(1, 150, effects)
    results = model.fit(shrink=True)
    assert np.sum((results.params.to_numpy()[1:] - effects) ** 2) < 0.2
    assert "for prediction" in str(results.summary())
    with pytest.raises(InputError, match=r"too few events.*shrink=True"):
        model.fit()


def test_proportional_hazards_are_a_special_case():
    rng = np.random.default_rng(2)
    x, times = rng.normal(size=1500), np.array([0.05, 0.3, 1.0, 2.0])
    grid = np.linspace(0, 12, 5000)
    bathtub = 0.3 * grid**0.3 + (grid / 2) ** 5
    frame = pd.DataFrame(
        {"x": x, "t": np.interp(rng.exponential(size=1500) / np.exp(x), bathtub, grid)}
    )
    expected = np.exp(-np.outer(np.exp(x), np.interp(times, grid, bathtub)))

    def compute_squared_error(dispersion=None, shrink=False):
        model = SemiparamAFT.from_formula("Surv(t) ~ x", frame, dispersion=dispersion)
        survival = model.fit(shrink=shrink).predict_survival(frame, times).to_numpy()
        return np.mean((survival - expected) ** 2)

    bound = min(compute_squared_error(dispersion="1") / 2, 0.03**2)
    assert compute_squared_error(shrink=True) < bound
    assert compute_squared_error() < bound


def test_predictions_ignore_units_and_coding():
    first, second = (
        SemiparamAFT.from_formula(f"Surv(rfstime, status) ~ {terms}", GBSG)
        .fit(shrink=True, cov_type="none")
        .predict_survival(GBSG, [500, 1500])
        for terms in ("nodes + C(grade) + hormon", "I(9 - 100 * nodes) + C(grade, Sum) + C(hormon)")
    )
    # Damped steps depend on a factor's coordinates, so its fits agree only as far as they converge.
    assert_allclose(first, second, atol=1e-3)


def test_a_constant_column_and_a_level_without_events_are_harmless():
    frame = GBSG.assign(one=1.0, rare=(GBSG.status == 0) & (GBSG.index < 20))
    model = SemiparamAFT.from_formula("Surv(rfstime, status) ~ nodes + one + rare", frame)
    params = model.fit(shrink=True).params
    assert params["one"] == 0
    assert 0 < params["rare[T.True]"] < 2


def test_smooths_are_tuned_and_the_fit_can_be_saved(tmp_path):
    model = SemiparamAFT.from_formula("Surv(rfstime, status) ~ hormon + s(age) + s(nodes)", GBSG)
    results = model.fit(shrink=True)
    assert results.tuning.chosen.sum() == 2
    assert model.fit(shrink=True, C={"s(age)": 0.5}).smooths.C["s(age)"] == 0.5
    results.save(tmp_path / "fit")
    assert_allclose(smaftsvm.load(tmp_path / "fit").predict(GBSG), results.predict(GBSG))
