"""Columns and names against patsy, and the encoder's saved state."""

import copy
import pickle
import subprocess
import sys
from statistics import fmean

import numpy as np
import pandas as pd
import patsy
import pytest
from input_cases import changed, make_frame, prepared, reload_encoder, serialize_encoder
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit  # noqa: F401

from smaftsvm import InputError
from smaftsvm.data.covariates import SmoothSpec
from smaftsvm.formula import prepare, prepare_arrays

FRAME = make_frame().assign(
    o=lambda f: pd.Categorical(f.k.map({1: "low", 2: "mid", 3: "high"}), ["low", "mid", "high"]),
    **{"a b": lambda f: f.x**3},
)
KNOTS = [0.3, 0.6]
FORMULAS = [
    "1",
    "x + g + u + flag + o",
    "x*g",
    "g:x",
    "g:flag",
    "g/x + g/flag",
    "g*o*flag",
    "x:u:g + u + C(k):x",
    "(x + g + flag)**2 - x:flag",
    "x + u - x + (g + k - k) - 0",
    "x +\n u + 1 + x",
    "np.log( z )+I(x**2+1e-3)+I(x>0)",
    'Q("a b") + Q("a b"):g + np.log(Q(\'z\'))',
    "C(k) + C(g, Treatment('b')) + C(o, Poly)",
    "C(g, Sum)*x + C(k, Helmert) + C(o, Diff):u",
    "C(g, levels=['c', 'a', 'b']) + C(k, [[1], [2], [4]]) + C(k * 0.5)",
    "center(x) + standardize(u) + scale(z, ddof=1) + standardize(k, center=False)",
    "I(center(x)**2) + center(np.exp(standardize(u)))",
    "bs(z, df=5)*g",
    "bs(z, knots=KNOTS, degree=2) + bs(x, 4, lower_bound=-9, upper_bound=9, degree=1)",
    "bs(k, df=4, include_intercept=True):x",
    "cr(z, df=4) + cr(x, df=3, constraints='center') + cr(z, knots=KNOTS)",
    "cc(z, df=3, constraints='center') + cc(x, df=4)",
    "te(cr(x, df=3), cr(z, df=3), constraints='center')",
    "pd.cut(z, [0, 0.5, 1]) + expit(x) + np.c_[u, z]",
]


def assert_equals_patsy(terms):
    expected = patsy.dmatrix(terms, FRAME)
    result = prepared(terms, FRAME)
    info = expected.design_info
    assert ["Intercept", *result.dataset.linear_names] == info.column_names, terms
    assert_allclose(result.dataset.covariates.linear, np.asarray(expected)[:, 1:], atol=1e-11)
    spans = {
        name: tuple(range(s.start - 1, s.stop - 1)) for name, s in info.term_name_slices.items()
    }
    assert {"Intercept": (-1,), **result.encoder.terms} == spans
    return result


@pytest.mark.parametrize("terms", FORMULAS)
def test_columns_equal_patsys_before_and_after_saving(terms):
    result = assert_equals_patsy(terms)
    assert all(array.dtype.kind in "fib" for array in serialize_encoder(result.encoder)[1])
    loaded, linear = reload_encoder(result.encoder), result.dataset.covariates.linear
    assert loaded.terms == result.encoder.terms
    assert_array_equal(loaded.encode(result.frame).covariates.linear, linear)
    assert_allclose(loaded.encode(FRAME.iloc[[7]]).covariates.linear, linear[[7]], atol=1e-13)


def test_random_term_algebra_equals_patsys():
    rng = np.random.default_rng(0)
    atoms = ["x", "u", "g", "flag", "C(k, Sum)", "np.c_[z, u]"]

    def expression(depth):
        if depth == 0:
            return str(rng.choice(atoms))
        operator = rng.choice([":", "*", "/", "+"])
        return f"({expression(rng.integers(depth))} {operator} {expression(depth - 1)})"

    for _ in range(25):
        assert_equals_patsy(" + ".join(expression(rng.integers(3)) for _ in range(3)))


def test_frequency_weights_give_the_columns_of_repeated_rows():
    counts = np.random.default_rng(1).integers(0, 4, len(FRAME))
    terms = (
        "center(x) + standardize(u, ddof=1) + bs(z, df=6) + cr(x, df=3, constraints='center')"
        " + te(cr(u, df=3), cr(z, df=3), constraints='center')"
    )
    weighted = prepared(terms, FRAME, weights=counts, weight_type="frequency")
    repeated = prepared(terms, FRAME.loc[FRAME.index.repeat(counts)])
    assert weighted.dataset.has_frequency_weights
    assert weighted.dropped == {"zero weight": (counts == 0).sum()}
    assert_allclose(
        weighted.dataset.covariates.linear.repeat(counts[counts > 0], axis=0),
        repeated.dataset.covariates.linear,
        atol=1e-11,
    )


def test_sampling_weights_have_mean_one():
    dataset = prepared("x", FRAME, weights="z").dataset
    assert not dataset.has_frequency_weights
    assert_allclose(dataset.weights, FRAME.z / FRAME.z.mean())


def test_dot_is_every_column_without_another_role():
    frame = FRAME[["x", "t", "a b", "d", "g", "k", "z", "u"]].assign(id=range(len(FRAME)))
    result = prepared(". - id + s(u)", frame, weights="z", groups="k")
    assert result.dataset.linear_names == ("g[T.b]", "g[T.c]", "x", 'Q("a b")', "u")
    assert "id" not in result.frame
    crossed = prepared("(. - g)**2 - Q('a b')", frame[["t", "d", "g", "x", "a b"]])
    assert crossed.dataset.linear_names == ("x", 'x:Q("a b")')


@pytest.mark.parametrize("explicit", [False, True])
def test_twenty_thousand_columns(explicit):
    matrix = np.random.default_rng(0).normal(size=(10, 20_000))
    frame = pd.DataFrame(matrix).add_prefix("gene")
    terms = " + ".join(frame.columns) if explicit else "."
    result = prepared(terms, frame.assign(t=np.arange(1, 11), d=1))
    assert_array_equal(result.dataset.covariates.linear, matrix)
    loaded = pickle.loads(pickle.dumps(result.encoder))
    assert_array_equal(loaded.encode(frame.iloc[:, ::-1]).covariates.linear, matrix)


def test_smooths_are_named_without_their_options():
    width = 2.0  # noqa: F841
    terms = "s(np.log(z), kernel='matern', sigma2=width) + s(x, u, scale=False, rank=30)"
    first, second = prepared(terms, FRAME).dataset.covariates.smooths
    assert (first.name, first.spec) == ("s(np.log(z))", SmoothSpec("matern", 2.0))
    assert (second.name, second.labels) == ("s(x, u)", ("x", "u"))
    assert second.spec == SmoothSpec(scale=False, rank=30)
    assert_array_equal(first.values[:, 0], np.log(FRAME.z))
    assert_array_equal(second.values, FRAME[["x", "u"]])


@pytest.mark.parametrize(
    ("terms", "by", "names"),
    [
        ("s(z, by=g)", "g", ("g[T.b]", "g[T.c]")),
        ("s(z, by='g') + C(g, Sum)", "g", ("C(g, Sum)[S.a]", "C(g, Sum)[S.b]")),
        ("s(z, by=k)", "k", ("C(k)[T.2]", "C(k)[T.3]")),
        ("k + s(z, by=C(k))", "k", ("C(k)[T.2]", "C(k)[T.3]")),
        ("arm + s(z, by=arm)", "arm", ("arm",)),
    ],
)
def test_by_gives_a_curve_and_a_main_effect_for_each_level(terms, by, names):
    frame = FRAME.assign(arm=FRAME.flag.astype(int))
    dataset = prepared(terms, frame).dataset
    assert dataset.linear_names == names
    for curve, level in zip(dataset.covariates.smooths, sorted(set(frame[by])), strict=True):
        assert curve.name == f"s(z):{by}[{level}]"
        assert_array_equal(curve.rows, frame[by] == level)


@pytest.mark.parametrize("dispersion", ["g + center(u)", "~ g + center(u)"])
def test_dispersion_shares_the_missing_value_mask(dispersion):
    result = prepared("center(x)", changed(FRAME, "u", [0], np.nan), dispersion=dispersion)
    expected = patsy.dmatrix("g + center(u) + center(x)", FRAME[1:])
    assert result.encoder.dispersion_terms == {"g": (0, 1), "center(u)": (2,)}
    covariates = result.dataset.covariates
    assert_allclose(np.c_[covariates.dispersion, covariates.linear], expected[:, 1:], atol=1e-13)


def test_new_outcomes_keep_their_rows():
    encoder = prepare("Surv(t, k == 2) ~ 1", FRAME, environment={}).encoder
    outcome, known = encoder.encode_outcome({"t": [1, None, 3, 4, 0], "k": [2, 2, None, 1, 1]})
    assert known.tolist() == [True, False, False, True, False]
    assert_array_equal(outcome.recorded[known], [0, np.log(4)])
    assert outcome.event[known].tolist() == [True, False]


def test_state_loads_in_a_new_process(tmp_path):
    terms = "center(x)*C(g, Sum) + bs(z, knots=KNOTS) + expit(u) + s(standardize(u), by=flag)"
    result = prepared(terms, FRAME)
    path = tmp_path / "state.pickle"
    path.write_bytes(pickle.dumps((serialize_encoder(result.encoder), FRAME.to_dict("list"))))
    assert b"patsy" not in path.read_bytes() and b"smaftsvm" not in path.read_bytes()
    script = (
        "import json, pickle, sys\n"
        "from smaftsvm.storage import schema, state\n"
        "(text, arrays), new = pickle.load(open(sys.argv[1], 'rb'))\n"
        "encoder = schema.from_saved(state.rebuild(json.loads(text), arrays), None)\n"
        "pickle.dump(encoder.encode(new).covariates, sys.stdout.buffer)"
    )
    output = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    loaded, original = pickle.loads(output.stdout), result.dataset.covariates
    assert_array_equal(loaded.linear, original.linear)
    assert_array_equal(loaded.smooths[1].values, original.smooths[1].values)
    assert_array_equal(loaded.smooths[1].rows, original.smooths[1].rows)


def test_state_does_not_grow_with_the_rows():
    terms = "center(x)*g + bs(z, df=5) + cr(u, df=3, constraints='center') + s(z, by=k)"
    small, large = (prepared(terms, make_frame(rows)).encoder for rows in (60, 3000))
    assert len(pickle.dumps(small)) == len(pickle.dumps(large))


def test_local_function_survives_a_copy_and_is_supplied_at_load():
    def cube(values):
        return values**3

    encoder = prepared("cube(x)", FRAME).encoder
    supplied = reload_encoder(encoder, {"cube": cube})
    for working in (copy.deepcopy(encoder), supplied):
        assert working.encode({"x": 2.0}).covariates.linear == 8
    with pytest.raises(InputError, match=r"environment=\{'cube': cube\}"):
        pickle.loads(pickle.dumps(encoder)).encode(FRAME)


def test_constants_are_recorded_by_value():
    scores, cap = {"a": 0, "b": 1, "c": 5}, np.inf  # noqa: F841
    encoder = prepared("g.map(scores) + np.minimum(x, cap)", FRAME).encoder
    scores["c"] = -1
    loaded = reload_encoder(encoder, {"cap": 0})
    for same in (encoder, loaded):
        assert same.encode({"g": "c", "x": 7}).covariates.linear.tolist() == [[5, 7]]


@pytest.mark.parametrize(
    "selected",
    [{1, 3}, frozenset([1, 3]), (1, 3), [np.int32(1), 3], range(1, 4, 2), np.array([1, 3])],
    ids=lambda selected: type(selected).__name__,
)
def test_container_constants_survive_saving_and_pickling(selected):
    encoder = prepared("k.isin(selected)", FRAME).encoder
    for loaded in (reload_encoder(encoder), pickle.loads(pickle.dumps(encoder))):
        assert loaded.encode({"k": [1, 2, 3]}).covariates.linear.ravel().tolist() == [1, 0, 1]


def test_callers_variables_do_not_hide_the_formulas_functions():
    names = {"C": 1.0, "s": "text", "I": np.eye(2), "np": None, "scale": 2, "bs": patsy.bs}
    formula = "Surv(t, d) ~ C(k) + I(x * scale) + scale(u) + bs(z, df=3) + s(np.log(z))"
    linear = prepare(formula, FRAME, environment=names).dataset.covariates.linear
    assert_array_equal(linear[:, 2], 2 * FRAME.x)
    assert_allclose(linear[:, 3], patsy.standardize(FRAME.u))


def test_integers_do_not_overflow():
    frame = FRAME.assign(small=(FRAME.k * 40).astype("int8"), large=FRAME.k * 10**10)
    linear = prepared("I(small + small) + I(large**2)", frame).dataset.covariates.linear
    assert_allclose(linear, np.c_[FRAME.k * 80, FRAME.k**2 * 1e20])


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / max(x))",
        "I(x > np.median(x))",
        "I(x - fmean(x))",
        "np.minimum(x, x.quantile(0.99))",
        "np.add.accumulate(x)",
        "pd.qcut(z, 3)",
        "pd.cut(z, 3, labels=False)",
        "pd.get_dummies(g)",
        "x.groupby(g).transform('mean')",
        "x.shift()",
        "s(z.rank())",
        "center(z.rank())",
    ],
)
def test_values_that_depend_on_other_rows_raise(term):
    with pytest.raises(InputError, match=r"depends on the other rows.*center\(\)"):
        prepare(f"Surv(t, d) ~ {term}", FRAME, environment={"fmean": fmean})


def test_arrays_are_named_and_encoded_again():
    x, z = FRAME[["x", "u"]].to_numpy(copy=True), FRAME.z.to_numpy()
    result = prepare_arrays(FRAME.t.tolist(), FRAME.d.to_numpy(), x, z, sigma2=np.float64(2))
    x[:] = 0
    assert result.encoder.formula == "Surv(time, status) ~ x1 + x2 + s(z1, sigma2=2.0)"
    assert_array_equal(result.frame[["x1", "x2"]], FRAME[["x", "u"]])
    named = {"z1": [3], "x2": [2], "x1": [1]}
    for new in (np.array([[1, 2, 3]]), [1, 2, 3], named, pd.DataFrame([[1, 2, 3]])):
        covariates = result.encoder.encode(new).covariates
        assert (covariates.linear.tolist(), covariates.smooths[0].values) == ([[1, 2]], 3)
    with pytest.raises(InputError, match="3 columns of x and then z"):
        result.encoder.encode(np.ones((4, 2)))


def test_pandas_arrays_keep_their_names_and_are_aligned():
    result = prepare_arrays(FRAME.t, FRAME.d[::-1], FRAME[["g", "z"]][::-1], FRAME.z)
    expected = prepared("g + z + s(z)", FRAME).dataset
    assert result.dataset.linear_names == expected.linear_names
    assert_array_equal(result.dataset.covariates.linear, expected.covariates.linear)
    assert_array_equal(result.dataset.outcome.event, expected.outcome.event)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones(5)}, "x has 5 rows, but time has 120"),
        ({"x": np.ones((120, 2, 2))}, "dense vector or a matrix"),
        ({"x": FRAME.x[5:]}, "index of x lacks"),
        ({"x": FRAME.x, "z": FRAME.u.rename("x")}, "Different columns are named 'x'"),
        ({"x": FRAME.x, "kernel": "cubic"}, "need z"),
        ({"z": FRAME.z, "bandwidth": 1}, "no option 'bandwidth'"),
    ],
)
def test_invalid_arrays_raise(arguments, message):
    with pytest.raises(InputError, match=message):
        prepare_arrays(FRAME.t, FRAME.d, **arguments)


def test_a_design_past_the_limit_raises_before_it_is_built():
    frame = pd.DataFrame({"t": np.arange(1, 300_001), "d": 1})
    with pytest.raises(InputError, match="limit is 250,000,000 cells"):
        prepared("C(a)", frame.assign(a=frame.t % 1000))
    with pytest.raises(InputError, match="1,001 levels, but the limit is 1,000"):
        prepared("C(a)", frame.assign(a=frame.t % 1001))
    wide = pd.DataFrame(np.eye(3, 100)).add_prefix("x").assign(t=[1, 2, 3], d=1)
    with pytest.raises(InputError, match="limit of 50,000 terms"):
        prepared("(.)**5", wide)
