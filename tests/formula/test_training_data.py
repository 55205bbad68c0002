"""Training data in many containers and dtypes, through each model's public interface."""

import re
import time  # noqa: F401  (a misspelt column must not find it)
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from input_cases import changed, make_frame
from numpy.testing import assert_allclose

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT, datasets

FRAME = make_frame()
FORMULA = "Surv(t, d) ~ x + g + C(k)"
ARROW_NAN = pd.arrays.ArrowExtensionArray(pa.array([np.nan, *FRAME.x[1:]], from_pandas=False))


@pytest.fixture(params=[SemiparamAFT, BuckleyJames, PLSAFT])
def model(request):
    return request.param


def fit(model, data, formula=FORMULA, **options):
    components = {"n_components": 1} if model is PLSAFT else {}
    return model.from_formula(formula, data, **options).fit(cov_type="none", **components)


@cache
def fit_reference(model, first_row=0):
    return fit(model, FRAME[first_row:])


def assert_same_fit(result, expected):
    assert_allclose(result.params, expected.params, rtol=1e-7, atol=1e-9)
    assert (result.nobs, result.n_events) == (expected.nobs, expected.n_events)


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        ("Surv(t, e)", FRAME.d.astype(float)),
        ("Surv(t, e)", FRAME.d.astype(bool)),
        ("Surv(t, e)", FRAME.d.astype("boolean")),
        ("Surv(t, e)", FRAME.d.astype("category")),
        ("Surv(t, e == 2)", FRAME.d + 1),
        ("Surv(t, 1 - e)", 1 - FRAME.d),
        ("Surv(t, e == 'Dead')", FRAME.d.map({0: "Alive", 1: "Dead"})),
        ("Surv(t, e.isin(['Dead']))", FRAME.d.map({0: "Alive", 1: "Dead"}).astype("category")),
        ("Surv(event=e, time=t)", FRAME.d),
        ("Surv(span / pd.Timedelta(days=1), e)", FRAME.d),
    ],
)
def test_every_way_to_write_the_outcome_gives_the_same_fit(model, outcome, status):
    frame = FRAME.assign(e=status, span=pd.to_timedelta(FRAME.t, unit="D"))
    assert_same_fit(fit(model, frame, f"{outcome} ~ x + g + C(k)"), fit_reference(model))


def test_no_status_means_no_censoring(model):
    expected = fit(model, FRAME.assign(d=1))
    assert_same_fit(fit(model, FRAME, "Surv(t) ~ x + g + C(k)"), expected)


def test_identity_allows_any_finite_response(model):
    shift = np.log(FRAME.t[FRAME.d == 1].iloc[0])
    result = fit(model, FRAME.assign(t=np.log(FRAME.t) - shift), transform="identity")
    assert_allclose(result.params + np.eye(6)[0] * shift, fit_reference(model).params, atol=1e-7)


CONTAINERS = {
    "nullable": FRAME.convert_dtypes(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "objects": FRAME.astype(object),
    "narrow": FRAME.astype({"k": "uint8", "d": "float32", "g": "category"}),
    "decimals": FRAME.assign(x=FRAME.x.map(Decimal)),
    "sparse": FRAME.astype({"x": "Sparse[float]", "k": "Sparse[int]"}),
    "arrays": {name: column.to_numpy() for name, column in FRAME.items()},
    "lists": FRAME.to_dict("list"),
    "records": FRAME.to_records(),
    "polars": pl.DataFrame(FRAME.to_dict("list")),
    "arrow table": pa.table(FRAME.to_dict("list")),
    "unused level": FRAME.assign(g=pd.Categorical(FRAME.g, ["none", "a", "b", "other", "c"])),
    "missing but unused": changed(FRAME, "u", [0, 1], np.nan),
    "repeated but unused": pd.concat([FRAME, FRAME.u], axis=1),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_and_dtypes_give_the_same_fit_and_predictions(model, name):
    result, expected = fit(model, CONTAINERS[name]), fit_reference(model)
    assert_same_fit(result, expected)
    assert list(result.params.index) == list(expected.params.index)
    assert_allclose(expected.predict(CONTAINERS[name]), expected.predict())


def test_a_polars_enum_keeps_its_reference_level():
    frame = CONTAINERS["polars"].cast({"g": pl.Enum(["c", "a", "b"])})
    assert list(fit(BuckleyJames, frame, "Surv(t, d) ~ g").params.index[1:]) == ["g[T.a]", "g[T.b]"]


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (changed(FRAME, "t", [0], np.nan), {}),
        (changed(FRAME, "d", [0], None), {}),
        (changed(FRAME, "x", [0], pd.NA), {}),
        (changed(FRAME, "g", [0], None), {}),
        (changed(FRAME, "k", [0], None).convert_dtypes(), {}),
        (changed(FRAME, "g", [0], None).convert_dtypes(dtype_backend="pyarrow"), {}),
        (FRAME.assign(x=ARROW_NAN), {}),
        (FRAME, {"weights": [None] + [1] * 119}),
        (FRAME, {"weights": np.ma.masked_equal([9] + [1] * 119, 9)}),
        (changed(FRAME.assign(site=FRAME.index), "site", [0], pd.NA), {"groups": "site"}),
    ],
)
def test_a_missing_value_drops_its_row_or_raises(model, frame, options):
    result = fit(model, frame, **options)
    assert_same_fit(result, fit_reference(model, 1))
    assert result.dropped == {"missing values": 1}
    with pytest.raises(InputError, match=r"missing values in 1 row \(label 0\)"):
        model.from_formula(FORMULA, frame, missing="raise", **options)


def test_rows_are_dropped_before_comparisons_and_transforms(model):
    formula = "Surv(t, e == 2) ~ center(x) + bs(z, df=3)"
    frame = FRAME.assign(e=FRAME.d + 1)
    for row, column in enumerate(["e", "x", "z"]):
        frame = changed(frame, column, [row], np.nan)
    frame = changed(changed(frame, "t", [3], 0), "e", [3], 1)
    result = fit(model, frame, formula, weights=frame.index != 4)
    assert_same_fit(result, fit(model, frame[5:], formula))
    assert result.dropped == {"missing values": 3, "censored at time 0": 1, "zero weight": 1}
    assert "3 (missing values)" in str(result.summary())


@pytest.mark.parametrize(
    "subset",
    [
        "later",
        FRAME.index > 0,
        pd.Series(FRAME.index > 0)[::-1],
        pd.array([None] + [True] * 119, dtype="boolean"),
        [0] + [1] * 119,
        FRAME.index[1:],
        range(1, 120),
    ],
)
def test_subset(model, subset):
    frame = changed(FRAME, "t", [0], -1).assign(later=FRAME.index > 0)
    assert_same_fit(fit(model, frame, subset=subset), fit_reference(model, 1))


def test_weights_and_groups_are_aligned_by_label(model):
    frame = FRAME.set_axis([f"p{row}" for row in FRAME.index])
    shuffled = frame.sample(frac=1, random_state=0)
    result = fit(model, frame, weights=shuffled.k, weight_type="frequency", groups=shuffled.g)
    assert_same_fit(result, fit(model, frame, weights="k", weight_type="frequency", groups="g"))
    assert result.model.prepared.dataset.groups.tolist() == ["abc".index(g) for g in frame.g]


@pytest.mark.parametrize("name", ["s", "C", "Q", "np", "time", "lambda", "a.b", "a b", "âge", "µ"])
def test_column_names_that_are_not_identifiers(model, name):
    frame = FRAME.rename(columns={"x": name})
    spellings = [f'Q("{name}")'] + [name] * (name.isidentifier() and name != "lambda")
    for spelling in spellings:
        formula = f"Surv(t, d) ~ np.positive({spelling}) + g + C(k)"
        assert_same_fit(fit(model, frame, formula), fit_reference(model))
    dotted = fit(model, frame[["t", "d", name, "g", "k"]], "Surv(t, d) ~ . - k + C(k)")
    assert_same_fit(dotted, fit_reference(model))


def test_a_smooth_of_a_column_named_s():
    result = fit(SemiparamAFT, FRAME.rename(columns={"z": "s", "k": "C"}), "Surv(t,d) ~ C(C)+s(s)")
    assert_same_fit(result, fit(SemiparamAFT, FRAME, "Surv(t, d) ~ C(k) + s(z)"))


def test_a_users_own_function_and_constant(model):
    def stretch(values, by):
        return values * by

    factor = 2  # noqa: F841
    built = model.from_formula("Surv(t, d) ~ stretch(x, factor) + g + C(k)", FRAME)
    result = built.fit(cov_type="none", **({"n_components": 1} if model is PLSAFT else {}))
    assert_allclose(result.predict(FRAME), fit_reference(model).predict())


@pytest.mark.parametrize(
    "terms",
    ["1", "x", "s(z)", "z + s(z)", "x*g + s(np.log(z))", "s(z, by=g)", "s(z) + s(z, by=flag)"],
)
def test_common_formulas_fit(terms):
    result = fit(SemiparamAFT, FRAME, f"Surv(t, d) ~ {terms}")
    assert result.converged and np.isfinite(result.params).all()
    assert_allclose(result.predict(FRAME), result.predict())


IRREGULAR = FRAME.assign(
    coded=FRAME.d + 1,
    three=FRAME.d * (1 + FRAME.flag),
    fate=FRAME.d.map({0: "Alive", 1: "Dead"}),
    sloppy=np.where(FRAME.d == 0, "Alive", np.where(FRAME.flag, "Dead", "dead ")),
    endless=changed(FRAME, "t", [5], np.inf).t,
    span=pd.to_timedelta(FRAME.t, unit="D"),
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(FRAME.k, unit="D"),
    date=lambda frame: frame.day.dt.date,
    comma=FRAME.k.map({1: "1,5", 2: "2,5", 3: "3"}),
    assay=FRAME.k.map({1: "<0.1", 2: " 12", 3: "3"}),
    stray=changed(FRAME, "x", [3], "?").x,
    padded=changed(FRAME, "g", [3], "a ").g,
    hidden=changed(FRAME, "g", [3], "a\u200b").g,
    blank=changed(FRAME, "g", [3], "").g,
    patient=[f"P{row}" for row in FRAME.index],
    same="a",
    one=1.0,
    empty=np.nan,
    Intercept=FRAME.u,
    **{"ph.ecog": FRAME.k, "tumour size": FRAME.z, "lambda": FRAME.u},
)
OUTSIDE = FRAME.x.to_numpy()


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("Surv(t, coded)", r"values are 1, 2.*coded == 2"),
        ("Surv(t, three)", r"values are 0, 1, 2.*three == 2"),
        ("Surv(t, fate)", "fate == 'Dead'"),
        ("Surv(t, sloppy == 'Dead')", "both 'Dead' and 'dead '"),
        ("Surv(d, t)", r"order is Surv\(time, status\)"),
        ("Surv(x, d)", r"x is negative in \d+ rows \(first labels"),
        ("Surv(endless, d)", r"endless is infinite in 1 row \(label 5\)"),
        ("Surv(span, d)", r"span / pd.Timedelta\(days=1\)"),
        ("Surv(comma, d)", "comma must hold numbers.*'1,5'"),
        ("Surv(t, z, d)", "stop is before the start"),
        ("Surv(t, d, type='interval')", 'type="interval2"'),
        ("Surv(t, d == 2)", "no events"),
        ("Surv(one, d)", "identical in all 120 rows"),
        ("Surv(np.log(t), d)", "logged twice"),
        ("Surv(time, d)", "no column 'time'"),
        ("Surv(time * 365, d)", "no column 'time'"),
        ("t", r"must be Surv\(time, status\)"),
    ],
)
def test_invalid_outcomes_raise(model, outcome, message):
    with pytest.raises(InputError, match=message):
        model.from_formula(f"{outcome} ~ u", IRREGULAR)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("endless", r"endless is infinite in 1 row \(label 5\)"),
        ("np.log(k - 1)", r"np.log\(k - 1\) is infinite in 40 rows \(first labels"),
        ("center(endless)", r"infinite in 1 row \(label 5\)"),
        ("np.sqrt(x)", r"np.sqrt\(x\) is undefined"),
        ("pd.cut(z, [0, 0.5])", "undefined in"),
        ("day", "day holds dates.*pd.Timestamp"),
        ("date", "date holds dates"),
        ("comma", r"comma holds numbers as text.*'1,5'.*C\(comma\)"),
        ("assay", r"assay holds numbers as text.*'<0.1'"),
        ("stray", r"stray holds numbers as text, such as '\?'"),
        ("np.log(comma)", "comma holds text"),
        ("padded", "both 'a' and 'a '"),
        ("hidden", r"both 'a' and 'a\\u200b'"),
        ("blank", "blank value"),
        ("patient", r"patient has 120 levels.*C\(patient\)"),
        ("same", "same is constant"),
        ("x + empty", "120 in empty"),
        ("Intercept", "named Intercept"),
        ("x + t", "t is the outcome"),
        ("ph.ecog", r'Q\("ph.ecog"\)'),
        ("s(tumour size)", r'Q\("tumour size"\)'),
        ("lambda", r'Q\("lambda"\)'),
        ("flagg", "Did you mean flag"),
        ("np.log(Z)", "Did you mean z"),
        (". - patien", "Did you mean patient"),
        ("OUTSIDE", "no column 'OUTSIDE'"),
        ("I(x * OUTSIDE)", "no column 'OUTSIDE'"),
        ("I(x * time)", "no column 'time'"),
        ("FRAME.x", "must be a column"),
        ("g - 1", "always has an intercept"),
        ("0 + g", "always has an intercept"),
        ("x - u", r"I\(a - b\)"),
        ("x**2", r"I\(x\*\*2\)"),
        ("I(k^2)", r"I\(x\*\*2\)"),
        ("x + (1 | k)", "groups="),
        ("cluster(k)", "groups="),
        ("strata(g)", r'C\(g\) as a term.*dispersion="C\(g\)"'),
        ("factor(k)", r"C\(k\)"),
        ("as.factor(k)", r"C\(g\)"),
        ("offset(x):g", "term of its own"),
        ("pspline(z)", r"s\(z\)"),
        ("C(g, Treatment('q'))", "level 'q' not found"),
        ("x +", "term is missing"),
        ("x ~ u", "one ~"),
        ("s(z):g", "by=g"),
        ("s(z)*g", "by=g"),
        ("I(2 * s(z))", "term of its own"),
        ("s(g)", "g is categorical.*linear term"),
        ("s(flag)", "binary.*linear term"),
        ("s(k % 2)", "binary.*linear term"),
        ("s(z, one)", "one is constant.*linear term"),
        ("s(k, by=three * 0 + k)", "at least 3 distinct"),
        ("s(z, by=x)", "limit is 50"),
        ("s(z) + s(z, kernel='cubic')", "repeated"),
        ("s(z, x) + s(x, z)", "repeated"),
        ("s(z, x, kernel='cubic')", "takes one input"),
        ("s(z, kernel='rbf')", "kernel must be one of"),
        ("s(z, k=5)", "no option 'k'"),
        ("s(z, sigma2=0)", "sigma2 must be positive"),
        ("s(z, degree=2)", "does not apply to the gaussian"),
        ("s(z, kernel='linear', sigma2=1)", "does not apply to the linear"),
        ("s(z, rank=2001)", "limit of 2,000"),
    ],
)
def test_invalid_terms_raise(model, terms, message):
    with pytest.raises(InputError, match=message):
        model.from_formula(f"Surv(t, d) ~ {terms}", IRREGULAR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": FRAME.k.set_axis(FRAME.index + 1)}, "index of weights lacks"),
        ({"groups": FRAME.k.set_axis(FRAME.index // 2)}, "index of groups differs"),
        ({"weights": [1, 2]}, "one value for each of the 120 rows"),
        ({"weights": "x"}, "weights is negative"),
        ({"weights": "g"}, "weights must hold numbers"),
        ({"weights": np.zeros(120)}, "All weights are zero"),
        ({"groups": np.ones(120)}, "only 1 cluster"),
        ({"groups": "flg"}, "Did you mean flag"),
        ({"subset": "k"}, "True or False"),
        ({"subset": [0, 0, 500]}, "df.index.isin"),
        ({"subset": FRAME.x > 99}, "selects no rows"),
        ({"missing": "none"}, "one of 'drop', 'raise'"),
        ({"transform": "sqrt"}, "one of 'log', 'identity'"),
        ({"dispersion": "s(z)"}, "linear terms only"),
        ({"dispersion": "t ~ g"}, "without a left side"),
        ({"data": FRAME[:0]}, "no rows"),
        ({"data": "study.csv"}, "must be a data frame"),
        ({"data": {"t": [1, 2], "d": [1]}}, "one length"),
        ({"data": pd.concat([FRAME, FRAME.x], axis=1)}, "several columns named 'x'"),
    ],
)
def test_invalid_options_raise(model, options, message):
    with pytest.raises(InputError, match=message):
        model.from_formula(FORMULA, **{"data": FRAME, **options})


def test_c_says_that_text_is_meant_as_categories(model):
    assert_same_fit(fit(model, IRREGULAR, "Surv(t, d) ~ x + g + C(comma)"), fit_reference(model))


@pytest.mark.parametrize("labels", [("<20", "20-50", ">50"), ("1a", "2", "2b")])
def test_bands_and_codes_are_categories(labels):
    frame = FRAME.assign(band=np.take(labels, FRAME.k - 1))
    assert len(fit(BuckleyJames, frame, "Surv(t, d) ~ band").params) == 3


def test_the_lung_dataset_needs_its_comparison(model):
    lung = datasets.load_lung()
    with pytest.raises(InputError, match="status == 2"):
        model.from_formula("Surv(time, status) ~ age", lung)
    result = fit(model, lung, 'Surv(time, status == 2) ~ age + Q("ph.ecog")')
    assert (result.nobs, result.n_events) == (227, 164)


@pytest.mark.parametrize("model", [SemiparamAFT, BuckleyJames])
@pytest.mark.parametrize(
    ("terms", "frame", "message"),
    [
        ("x + z + u + I(x - u + 1e9)", FRAME, r"columns x, u, I\(x - u \+ 1e9\) are collinear"),
        ("g*C(k)*x", FRAME[:18], "too few events.*PLSAFT"),
    ],
)
def test_coefficients_without_an_estimate_raise(model, terms, frame, message):
    with pytest.raises(InputError, match=message):
        fit(model, frame, f"Surv(t, d) ~ {terms}")


def test_a_constant_column_raises(model):
    with pytest.raises(InputError, match=r"\bone\b.*constant|constant.*\bone\b"):
        fit(model, IRREGULAR, "Surv(t, d) ~ x + one")


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_without_events_raises(model, level):
    with pytest.raises(InputError, match=r"no events.*no finite estimate") as caught:
        fit(model, FRAME.assign(d=FRAME.d * (FRAME.g != level)))
    assert re.search(rf"g = '{level}'", str(caught.value))


def make_extreme_dataset(kind):
    frame = make_frame({"15 rows": 15, "95% censored": 2000}.get(kind, 300), seed=3)
    if kind == "no censoring":
        return frame[frame.d == 1]
    if kind == "95% censored":
        end = frame.t[frame.d == 1].nsmallest(100).max()
        return frame.assign(t=frame.t.clip(upper=end), d=frame.d * (frame.t <= end))
    if kind == "5 times":
        return frame.assign(t=2.0 ** np.log2(frame.t).round().clip(-1, 3))
    return frame


@pytest.mark.parametrize("kind", ["no censoring", "95% censored", "15 rows", "5 times"])
def test_extreme_datasets_converge_near_the_true_slope(model, kind):
    terms = "x + s(z)" if model is SemiparamAFT else "x"
    options = {"rounding": "nearest"} if kind == "5 times" else {}
    result = fit(model, make_extreme_dataset(kind), f"Surv(t, d) ~ {terms}", **options)
    assert result.converged and np.isfinite(result.predict()).all()
    # The true slope is 0.5; its standard error is about 0.2 with 15 rows and 0.05 otherwise.
    assert result.params["x"] == pytest.approx(0.5, abs=0.45 if kind == "15 rows" else 0.15)
