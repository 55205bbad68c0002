"""Each kind of outcome, subject and weight, as the arrays that an estimator receives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from input_cases import changed, make_frame
from numpy.testing import assert_allclose, assert_array_equal

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.data.survival_data import AncillaryFormula

FRAME = make_frame().assign(zero=0, person=lambda f: [f"p{row}" for row in f.index])
EPISODE_FORMULA = "Surv(start, t, d) ~ x"
INF = np.inf


def prepare_data(formula, frame, **options):
    return SemiparamAFT.from_formula(formula, frame, **options).prepared


def split_rows(frame, cuts):
    """Split each row at its cut time if it is still at risk; the second episodes come last."""
    frame = frame.assign(start=frame.get("start", 0.0), cut=cuts)
    cut = frame[(frame.start < frame.cut) & (frame.cut < frame.t)]
    parts = [frame.drop(cut.index), cut.assign(t=cut.cut, d=0), cut.assign(start=cut.cut)]
    return pd.concat(parts, ignore_index=True).drop(columns="cut")


SPLIT = split_rows(FRAME, FRAME.t * FRAME.z)


def assert_bounds(outcome, lower, upper):
    assert_allclose(np.exp([outcome.lower, outcome.upper]), [lower, upper])


@pytest.mark.parametrize(
    "outcome",
    [
        "Surv(a, b, e)",
        "Surv(a, b, event=e)",
        "Surv(time=a, time2=b, event=e)",
        "Surv(a, time2=b, event=e == 1)",
        "Surv(a, b, e, type='counting')",
        "Surv(start=a, stop=b, status=e)",
        "Surv(b, e, entry=a)",
    ],
)
def test_delayed_entry(outcome):
    data = {"a": [0, 1, 2.5], "b": [2, 3, 7], "e": [1, 0, 1]}
    actual = prepare_data(f"{outcome} ~ 1", data).dataset.outcome
    assert actual.kind == "delayed"
    assert_array_equal(actual.entry, [-INF, 0, np.log(2.5)])
    assert_bounds(actual, [2, 3, 7], [2, INF, 7])


@pytest.mark.parametrize(
    "outcome",
    ["Surv(zero, t, d)", "Surv(t, upper, type='interval2')", "Surv(t, d, type='right')"],
)
def test_right_censoring_in_another_form(outcome):
    frame = FRAME.assign(t=FRAME.t.round()).assign(upper=lambda f: f.t.where(f.d == 1))
    actual, expected = (
        prepare_data(f"{o} ~ x", frame).dataset.outcome for o in (outcome, "Surv(t, d)")
    )
    assert (actual.kind, actual.entry, actual.resolution) == ("right", None, 1)
    assert_array_equal([actual.lower, actual.upper], [expected.lower, expected.upper])


@pytest.mark.parametrize("dtype", [float, "Float64", object])
@pytest.mark.parametrize("bounds", ["a, b", "time=a, time2=b", "a * 1, b / 1"])
def test_empty_bounds_are_open_ends(bounds, dtype):
    data = {"a": [1, 0, None, 2, 3, 4, None, 0], "b": [2, 3, 5, None, INF, 4, None, None]}
    result = prepare_data(f"Surv({bounds}, type='interval2') ~ 1", pd.DataFrame(data).astype(dtype))
    assert (result.dataset.outcome.kind, result.dataset.outcome.resolution) == ("interval", 0)
    assert_bounds(result.dataset.outcome, [1, 0, 0, 2, 3, 4], [2, 3, 5, INF, INF, 4])
    assert result.dropped == {"missing values": 1, "censored at time 0": 1}
    encoded, is_observed = pickle.loads(pickle.dumps(result.encoder)).encode_outcome(data)
    assert is_observed.tolist() == [True] * 6 + [False] * 2
    assert_array_equal(encoded.upper[is_observed], result.dataset.outcome.upper)
    assert_bounds(result.encoder.encode_outcome({"a": 2, "b": None})[0], [2], [INF])


def test_left_censoring():
    data = {"t": [1, 2, 4], "d": [1, 0, 1]}
    assert_bounds(
        prepare_data("Surv(t, d, type='left') ~ 1", data).dataset.outcome, [1, 0, 4], [1, 2, 4]
    )
    unlogged = prepare_data(
        "Surv(t - 1, d, type='left') ~ 1", data, transform="identity"
    ).dataset.outcome
    assert_array_equal([unlogged.lower, unlogged.upper], [[0, -INF, 3], [0, 1, 3]])


@pytest.mark.parametrize(("resolution", "unit"), [("auto", 2), (0, 3), (0.5, 0.5)])
def test_an_event_at_time_0_failed_within_the_first_unit(resolution, unit):
    data = {"t": [0, 4, 6, 10, 3, 0], "d": [1, 1, 1, 1, 0, 0]}
    result = prepare_data(
        "Surv(t, d) ~ 1", data, resolution=resolution, rounding="up" if resolution else None
    )
    assert result.dataset.outcome.kind == "right"
    assert_bounds(result.dataset.outcome, [0, 4, 6, 10, 3], [unit, 4, 6, 10, INF])
    assert_bounds(result.encoder.encode_outcome({"t": 0, "d": 1})[0], [0], [unit])


def test_splitting_episodes_does_not_change_fitted_transforms():
    terms = "center(x) + standardize(k, ddof=1) + bs(z, df=6) + cr(u, df=3, constraints='center')"
    unsplit = prepare_data(f"Surv(t, d) ~ {terms}", FRAME)
    frame = split_rows(SPLIT, 1.0).sample(frac=1, random_state=0)
    formula = unsplit.encoder.formula.replace("Surv(", "Surv(start, ")
    result = prepare_data(formula, frame, id="person")
    subjects = frame.person.str[1:].astype(int)
    assert_allclose(
        result.dataset.covariates.linear, unsplit.dataset.covariates.linear[subjects], atol=1e-10
    )
    assert result.index.equals(frame.index)
    assert result.paths.labels[result.dataset.subjects].tolist() == frame.person.tolist()
    assert_array_equal(result.paths.starts, frame.start)


def test_sampling_weights_have_mean_one_over_subjects():
    dataset = prepare_data(
        EPISODE_FORMULA, split_rows(FRAME, 2.0), id="person", weights="z"
    ).dataset
    assert dataset.weights[
        np.unique(dataset.subjects, return_index=True)[1]
    ].mean() == pytest.approx(1)


def test_ids_as_values_and_the_dot():
    frame = SPLIT[["start", "t", "d", "x", "person"]]
    assert prepare_data("Surv(start, t, d) ~ .", frame, id="person").dataset.linear_names == ("x",)
    result = prepare_data("Surv(start, t, d) ~ .", frame.iloc[:, :4], id=frame.person.to_numpy())
    assert (result.dataset.linear_names, len(result.paths.labels)) == (("x",), 120)
    arrays = SemiparamAFT(frame.t, frame.d, frame.x, start=frame.start, id=frame.person).prepared
    assert_array_equal(arrays.dataset.subjects, result.dataset.subjects)
    assert_array_equal(arrays.dataset.outcome.entry, result.dataset.outcome.entry)


def test_a_dropped_row_leaves_a_gap_and_rounding_error_does_not():
    data = pd.DataFrame({"start": [0, 0.3, 1, 2, 0], "t": [0.1 + 0.2, 1, 2, 3, 5]})
    data = data.assign(d=[0, 0, 0, 1, 1], w=[1, 1, None, 1, 1], id=[7, 7, 7, 7, 3])
    outcome = prepare_data("Surv(start, t, d) ~ 1", data, id="id", weights="w").dataset.outcome
    assert outcome.entry[1] == outcome.lower[0]
    assert_allclose(np.exp(outcome.entry), [0, 0.3, 2, 0])


def test_new_rows_are_paths_only_with_the_id_and_the_start():
    model = SemiparamAFT.from_formula(EPISODE_FORMULA, SPLIT, id="person")
    encoder = pickle.loads(pickle.dumps(model.prepared.encoder))
    new = pd.DataFrame({"person": ["b", "a", "b"], "start": [2, 0, 0], "x": [1, None, 0]})
    paths = encoder.encode(new).paths
    assert (paths.subjects.tolist(), paths.starts.tolist()) == ([0, 1, 0], [2, 0, 0])
    assert paths.labels.tolist() == ["b", "a"]
    assert encoder.encode(new[["x", "start"]]).paths is None
    assert encoder.encode(new[["x", "person"]]).paths is None
    with pytest.raises(InputError, match="overlap"):
        encoder.encode(new.assign(start=0))
    part = model.restrict(SPLIT.person >= "p5").prepared
    assert part.paths.labels[part.paths.subjects].tolist() == part.frame.person.tolist()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            changed(changed(SPLIT, "start", [3], SPLIT.t[3]), "d", [3], 1),
            {},
            r"stop is not after the start in 1 row \(label 3\)",
        ),
        (changed(SPLIT, "start", [3], -1), {}, r"start is negative in 1 row \(label 3\)"),
        (changed(SPLIT, "start", [123], 1e-3), {}, r"overlap in time: 2 rows \(labels 3, 123\)"),
        (changed(SPLIT, "d", [3], 1), {}, r"before the subject's last row in 1 row \(label 3\)"),
        (changed(SPLIT, "z", [123], 0.5), {"weights": "z"}, r"weights must be the same.*123"),
        (changed(SPLIT, "z", [123], 0), {"weights": "z"}, "weights must be the same"),
        (changed(SPLIT, "k", [123], 9), {"groups": "k"}, r"groups must be the same.*123"),
        (changed(SPLIT, "u", [123], 9), {"dispersion": "u"}, "dispersion column u must be"),
        (changed(SPLIT, "u", [123], 9), {"cure": "u"}, "cure column u must be"),
        (SPLIT, {"transform": "identity"}, "untransformed times"),
        (SPLIT, {"cure": True}, "cure must be a formula"),
        (SPLIT, {"cure": "s(z)"}, "cure takes linear terms only"),
        (SPLIT, {"cure": "u + I(2 * u)"}, "cure columns u, I"),
        (SPLIT, {"resolution": -1}, "resolution must be"),
        (SPLIT, {"resolution": "days"}, "resolution must be"),
        (SPLIT, {"weights": "k"}, 'weight_type="frequency".*weight_type="sampling"'),
        (SPLIT, {"weights": "z", "weight_type": "frequency"}, "needs whole numbers"),
        (SPLIT, {"weights": "k", "weight_type": "survey"}, "weight_type must be one of"),
    ],
)
def test_invalid_histories_and_options_raise(frame, options, message):
    with pytest.raises(InputError, match=message):
        prepare_data(EPISODE_FORMULA, frame, id="person", **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(t, t / 2, type='interval2') ~ x", {}, r"reversed in 120 rows \(first labels"),
        ("Surv(t, zero, type='left') ~ x", {}, "Every row is left-censored"),
        ("Surv(t, g != 'a', type='left') ~ g", {}, "had failed when first seen"),
        ("Surv(t, d * (g != 'a')) ~ x", {"cure": "g"}, "no events where g = 'a'"),
        ("Surv(t) ~ x", {"cure": "1"}, "Every subject failed"),
        ("Surv(t, d) ~ x", {"id": "k"}, "groups='k'"),
        ("Surv(t, d) ~ offset(g)", {}, "one column of numbers"),
        ("Surv(t, d) ~ x", {"dispersion": "offset(u)"}, "main formula"),
    ],
)
def test_outcomes_without_an_estimate_raise(formula, options, message):
    with pytest.raises(InputError, match=message):
        SemiparamAFT.from_formula(formula, FRAME, **options).fit()


def test_ancillary_formulas():
    default, stated = (
        prepare_data("Surv(t, d) ~ x", FRAME, **options).dataset
        for options in ({}, {"dispersion": "1", "cure": "~ 1"})
    )
    assert (default.dispersion, default.cure) == (None, None)
    assert stated.dispersion == stated.cure == AncillaryFormula()
    assert prepare_data("Surv(t, d) ~ x", FRAME, cure=False).dataset.cure is None
    result = prepare_data("Surv(t, d) ~ x + offset(x) + offset(np.log(z))", FRAME, cure="flag + u")
    assert result.dataset.cure == AncillaryFormula(("flag[T.True]", "u"), {"flag": (0,), "u": (1,)})
    encoded = pickle.loads(pickle.dumps(result.encoder)).encode(FRAME)
    for covariates in (result.dataset.covariates, encoded.covariates):
        assert_array_equal(covariates.cure, FRAME[["flag", "u"]].astype(float))
        assert_array_equal(covariates.linear, FRAME[["x"]])
        assert_allclose(covariates.offset, FRAME.x + np.log(FRAME.z))


def test_integers_as_sampling_weights():
    dataset = prepare_data("Surv(t, d) ~ x", FRAME, weights="k", weight_type="sampling").dataset
    assert not dataset.has_frequency_weights
    assert_allclose(dataset.weights, FRAME.k / 2)


YEARLY = split_rows(split_rows(FRAME.assign(t=np.ceil(FRAME.t)), 1), 2)
LINKED_EPISODES = {
    "continuous, with no other sign": SPLIT[["start", "t", "d"]].sample(frac=1, random_state=0),
    "a few subjects": split_rows(FRAME, (FRAME.t * FRAME.z).where(FRAME.index < 8)),
    "whole years, shuffled": YEARLY.sample(frac=1, random_state=0),
    "whole years, in order": YEARLY.sort_values(["person", "start"])[["start", "t", "d"]],
    "whole days, with no other sign": split_rows(
        make_frame(600).assign(t=lambda f: np.ceil(f.t * 30), d=1), np.arange(600) % 40
    )[["start", "t", "d"]].sample(frac=1, random_state=0),
    "one cut for all": split_rows(FRAME, 1.5),
    "delayed entry too": split_rows(FRAME.assign(start=FRAME.t / 11), FRAME.t * FRAME.z),
}


@pytest.mark.parametrize("name", LINKED_EPISODES)
def test_linked_episodes_require_an_id(name):
    data = LINKED_EPISODES[name]
    with pytest.raises(InputError, match=r"rows chain.*id=range\(len\(data\)\)") as caught:
        prepare_data("Surv(start, t, d) ~ 1", data)
    assert ("id='person'" in str(caught.value)) == ("person" in data)
    assert len(
        prepare_data("Surv(start, t, d) ~ 1", data, id=range(len(data))).paths.labels
    ) == len(data)


def assert_id_is_optional(data, row_count):
    actual = prepare_data("Surv(start, t, d) ~ 1", data)
    expected = prepare_data("Surv(start, t, d) ~ 1", data, id=range(row_count))
    assert actual.index.equals(expected.index)
    assert_array_equal(actual.dataset.outcome.lower, expected.dataset.outcome.lower)


@pytest.mark.parametrize("rows", [12, 60, 400, 5000])
@pytest.mark.parametrize("unit", [5, 1, 0.1, 1 / 365.25])
def test_coincidental_ties_are_not_taken_for_episodes(rows, unit):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        start = np.floor(rng.uniform(50, 80, rows) / unit)
        years = rng.exponential(8, rows)
        frame = (
            pd.DataFrame({"start": start, "t": start + np.ceil(years.clip(0, 10) / unit)}) * unit
        )
        frame = frame.assign(d=years < 10, family=rng.integers(rows // 2, size=rows))
        frame = frame.assign(decade=frame.start // 10).sort_values(frame.columns[seed % 4])
        assert_id_is_optional(frame, rows)


@pytest.mark.parametrize("rows", [20, 300, 3000])
def test_delayed_entries_among_rows_from_the_origin_are_not_taken_for_episodes(rows):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        start = rng.geometric(0.1, rows) * (rng.random(rows) < 0.3)
        data = {"start": start, "t": start + rng.geometric(0.1, rows), "d": rng.random(rows) < 0.5}
        assert_id_is_optional(data, rows)
