"""What ``remove_data`` leaves of single subjects in a file or a pickle."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT, datasets, load
from smaftsvm.terms import candidates
from smaftsvm.terms.bins import spaced

GBSG = datasets.load_gbsg()
INPUTS = ["age", "size", "nodes", "pgr", "er"]
LEVEL_SIZES = {"large-a": 300, "large-b": 300, "large-c": 10, "small-nine": 9, "small-one": 1}
LEVEL_SIZES |= {f"small-{index}": 2 for index in range(33)}
SITES = GBSG.assign(site=np.repeat(list(LEVEL_SIZES), list(LEVEL_SIZES.values())))


def fit_model(terms, data, **options):
    return SemiparamAFT.from_formula(f"Surv(rfstime, status) ~ {terms}", data, **options).fit()


def save_without_rows(results):
    results.save(buffer := io.BytesIO(), remove_data=True)
    return buffer.getvalue()


def get_inducing_points(results):
    features = results.record.fit.smooths[0].features
    return features.inputs.undo(features.inducing_points[:, : len(features.low)])


@pytest.mark.parametrize("row_count", [150, 343])
@pytest.mark.parametrize("kernel", ["gaussian", "matern", "polynomial"])
def test_inducing_points_are_no_closer_to_training_rows_than_to_others(row_count, kernel):
    shuffled = GBSG.sample(frac=1, random_state=0)
    training, held_out = shuffled.head(row_count), shuffled.tail(row_count)
    results = fit_model(f"s({', '.join(INPUTS)}, kernel='{kernel}')", training)
    loaded = load(save_without_rows(results))
    to_training, to_held_out = (
        cdist(get_inducing_points(loaded), rows[INPUTS], "seuclidean", V=GBSG[INPUTS].var()).min(1)
        for rows in (training, held_out)
    )
    assert to_training.min() > 1e-6
    assert np.median(to_training) > 0.8 * np.median(to_held_out)
    assert_array_equal(loaded.predict(GBSG), results.predict(GBSG))


@pytest.mark.parametrize("kernel", ["gaussian", "matern", "cubic"])
def test_a_curve_stores_no_values_of_its_input_but_the_range(kernel):
    data = GBSG.head(120).assign(income=np.random.default_rng(0).lognormal(size=120))
    loaded = load(save_without_rows(fit_model(f"s(income, kernel='{kernel}')", data)))
    inner_values = np.sort(data["income"])[1:-1, None]
    assert cdist(get_inducing_points(loaded), inner_values).min() > 1e-9


def test_rows_as_inducing_points_are_an_error(monkeypatch):
    monkeypatch.setattr(candidates, "make_inducing_points", spaced)
    with pytest.raises(InputError, match=r"s\(age, size\).*Fit the model again"):
        fit_model("s(age, size)", GBSG).remove_data()


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("terms", ["re(site)", "re(site.str.lower()) + re(grade) + s(age)"])
def test_small_levels_lose_their_labels_and_predict_as_unseen(terms, dtype):
    data = SITES.astype({"site": dtype})
    results = fit_model(f"hormon + ridge(pgr, er) + {terms}", data)
    content = save_without_rows(results)
    loaded, term = load(content), terms.split(" + ")[0]
    assert b"small-" not in content + pickle.dumps(loaded)
    expected_effects = results.random_effects(term).loc[["large-a", "large-b", "large-c"]]
    assert_frame_equal(loaded.random_effects(term), expected_effects)
    assert len(loaded.record.fit.coef) == len(results.record.fit.coef) - 35
    unseen = SITES.assign(site=SITES["site"].mask(SITES["site"].str.startswith("small"), "new"))
    assert_allclose(
        loaded.get_prediction(data).summary_frame().to_numpy(float),
        results.get_prediction(unseen).summary_frame().to_numpy(float),
    )
    assert str(loaded.summary()) == str(results.summary())
    assert save_without_rows(loaded) == content


@pytest.mark.parametrize(
    "identifiers", [7_000_001 + GBSG.index // 2, "P" + (GBSG.index // 2).astype(str)]
)
def test_a_term_may_lose_every_level(identifiers):
    data = GBSG.assign(patient=identifiers)
    results = fit_model("hormon + re(patient)", data)
    content = save_without_rows(results)
    loaded = load(content)
    for identifier in identifiers[[0, 300, -1]]:
        assert str(identifier).encode() not in content.partition(b".npy")[0]
    assert loaded.random_effects().empty
    unseen = data.assign(patient=data["patient"] * 2)
    assert_allclose(loaded.predict(data), results.predict(unseen))


def test_a_frequency_weight_counts_as_that_many_rows():
    weights = np.where(SITES["site"] == "small-one", 10, 1)
    results = fit_model("re(site)", SITES, weights=weights, weight_type="frequency")
    results.remove_data()
    assert results.random_effects().index.tolist() == ["large-a", "large-b", "large-c", "small-one"]


def test_a_subjects_episodes_count_once():
    episodes = SITES.reset_index(names="patient").loc[SITES.index.repeat(2)]
    is_second = np.arange(len(episodes)) % 2
    episodes = episodes.assign(
        start=episodes["rfstime"] * is_second / 2,
        stop=episodes["rfstime"] * (1 + is_second) / 2,
        status=episodes["status"] * is_second,
    )
    formula = "Surv(start, stop, status) ~ hormon + site.str.endswith('a')"
    model = SemiparamAFT.from_formula(formula, episodes.astype({"site": "category"}), id="patient")
    content = save_without_rows(model.fit())
    assert b"large-c" in content
    assert b"small-nine" not in content


def test_categories_stay_if_an_expression_depends_on_their_order():
    data = SITES.assign(site=pd.Categorical(SITES["site"], [*LEVEL_SIZES][::-1], ordered=True))
    results = fit_model("I(site > 'large-b')", data)
    assert_array_equal(load(save_without_rows(results)).predict(data), results.predict(data))


def test_inputs_with_few_values_are_not_mistaken_for_stored_rows():
    data = GBSG.assign(count=(GBSG["nodes"] - 8).clip(0, 2))
    results = fit_model("s(grade, count)", data)
    assert_array_equal(load(save_without_rows(results)).predict(data), results.predict(data))


@pytest.mark.parametrize(
    ("model_class", "terms", "options"),
    [
        (SemiparamAFT, "x + s(z)", {}),
        (SemiparamAFT, "s(x, z)", {"shrink": True}),
        (SemiparamAFT, "ridge(x, z) + re(group)", {}),
        (SemiparamAFT, "x + s(z, by=group)", {"censoring": "buckley-james"}),
        (SemiparamAFT, "x + s(z)", {"method": "quadprog"}),
        (SemiparamAFT, "x + z", {"method": "quadprog", "censoring": "km"}),
        (SemiparamAFT, "x + z", {"loss": "gehan"}),
        (BuckleyJames, "x + z", {"ridge": 1.0}),
        (PLSAFT, "x + z", {"n_components": 1}),
    ],
)
def test_no_array_holds_a_column_or_the_residuals(model_class, terms, options):
    rng, row_count = np.random.default_rng(0), 173
    data = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["x", "z"])
    data["time"] = np.exp(data["x"] + np.sin(data["z"]) + rng.normal(size=row_count))
    data["status"], data["group"] = rng.uniform(size=row_count) < 0.8, data.index % 2
    model = model_class.from_formula(f"Surv(time, status) ~ {terms}", data, groups=data.index // 4)
    results = model.fit(**options)
    with np.load(io.BytesIO(save_without_rows(results))) as members:
        arrays = [members[name] for name in members if name.isdigit()]
    assert not any({row_count, data["status"].sum()} & {*array.shape} for array in arrays)
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype == float]).round(10)
    log_time, columns = np.log(data["time"]), data[["x", "z", "time"]]
    standardized = (columns - columns.mean()) / columns.std(ddof=0)
    residual = log_time - np.log(results.predict())
    for values in np.column_stack([columns, standardized, log_time, residual]).T:
        # The ends of each curve's range are observed values.
        assert len(np.intersect1d(values.round(10), stored)) <= 4
