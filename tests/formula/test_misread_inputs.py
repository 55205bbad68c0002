"""Easily misread input gives the correct value, or an error whose suggestion works."""

import re
import unicodedata

import numpy as np
import pandas as pd
import patsy
import pytest
from input_cases import changed, make_frame, prepared, reload_encoder
from numpy.testing import assert_allclose, assert_array_equal

from smaftsvm import BuckleyJames, InputError, SemiparamAFT, datasets

RISKS = ["low", "medium", "high"]
FRAME = make_frame().assign(
    risk=lambda f: pd.Categorical.from_codes(f.k - 1, RISKS, ordered=True),
    text=lambda f: f.risk.astype(str),
    fate=lambda f: np.where(f.d, "dead", np.where(f.flag, "alive", "lost")),
    coded=lambda f: f.d + 1,
    day=lambda f: pd.Timestamp("2020-01-01") + pd.to_timedelta(f.k, unit="D"),
    real=lambda f: f.k * 1.0,
)
GBSG = datasets.load_gbsg()


def prepare_model(formula, frame, **options):
    return SemiparamAFT.from_formula(formula, frame, **options).prepared


def get_error_message(formula, frame, **options):
    with pytest.raises(InputError) as caught:
        SemiparamAFT.from_formula(formula, frame, **options).fit(cov_type="none")
    return str(caught.value)


@pytest.mark.parametrize(
    ("term", "column", "values"),
    [
        ("I(risk >= 'medium')", "risk", FRAME.text),
        ("I(risk >= 'medium')", "risk", FRAME.text.astype("category")),
        ("I(risk >= 'medium')", "risk", pd.Categorical(FRAME.text, RISKS[::-1], ordered=True)),
        ("I(risk >= 'medium')", "risk", FRAME.text.str.encode("ascii")),
        ("I(risk.fillna('low') > 'low')", "risk", FRAME.text.mask(FRAME.k == 1)),
        ("I(text >= 'low')", "text", FRAME.risk),
        ("I(~flag)", "flag", FRAME.flag * 1),
        ("I(k.astype(str) == '2')", "k", FRAME.real),
        ("I(real.astype(str) == '2.0')", "real", FRAME.k),
        ("day.dt.day", "day", FRAME.day.astype(str)),
        ("day.dt.day", "day", FRAME.day.dt.date),
    ],
)
def test_new_data_take_the_training_type(term, column, values):
    result = prepared(term, FRAME)
    encoder, new = reload_encoder(result.encoder), FRAME.assign(**{column: values})
    for rows in (slice(None), slice(0, 1), FRAME.k == 3):
        assert_array_equal(
            encoder.encode(new[rows]).covariates.linear, result.dataset.covariates.linear[rows]
        )


@pytest.mark.parametrize(
    ("term", "new", "message"),
    [
        ("I(risk >= 'medium')", {"risk": "High"}, "unseen level 'High'"),
        ("I(risk == 'medium')", {"risk": 2}, "unseen level 2"),
        ("I(~flag)", {"flag": 2}, "True or False"),
        ("day.dt.day", {"day": "01/02/2020"}, "held dates"),
    ],
)
def test_new_data_that_cannot_be_cast_raise(term, new, message):
    with pytest.raises(InputError, match=message):
        prepared(term, FRAME).encoder.encode(new)


@pytest.mark.parametrize(
    "status",
    [
        "coded != 0",
        "coded > 0",
        "coded >= 1",
        "~coded.isin([0, 9])",
        "coded != '1'",
        "coded.astype(bool)",
        "np.where(coded == 0, 0, 1)",
        "1 - (coded == 0)",
        "fate != 'censored'",
        "fate != 0",
        "fate.fillna('lost') != 'censored'",
        "coded == 3",
        "~fate.str.startswith('A')",
    ],
)
def test_a_constant_status_expression_raises(status):
    message = get_error_message(f"Surv(t, {status}) ~ x", FRAME)
    assert re.search("values of (coded are 1, 2|fate are 'alive', 'dead', 'lost')", message)
    advice = re.search("as in (.*) if it is that one", message)[1]
    assert_array_equal(
        prepare_model(f"Surv(t, {advice}) ~ x", FRAME).dataset.outcome.event, FRAME.d
    )


@pytest.mark.parametrize(
    "status",
    [
        "fate != 'Alive'",
        "~fate.isin(['Alive', 'lost'])",
        "~np.isin(fate, ('alive', 'lost '))",
        "(fate != 'alive') & fate.ne('LOST')",
        "~fate.isin(LIVING)",
    ],
)
def test_a_misspelt_status_raises_though_some_rows_are_censored(status):
    with pytest.raises(InputError, match="values are 'alive', 'dead', 'lost'"):
        SemiparamAFT.from_formula(f"Surv(t, {status}) ~ x", FRAME)


LIVING = ["Alive", "lost"]
SLOPPY = FRAME.assign(fate=FRAME.fate.mask(FRAME.x > 0, FRAME.fate.str.upper()))


@pytest.mark.parametrize(
    ("status", "frame"),
    [
        ("~fate.isin(['alive', 'lost', 'moved'])", FRAME),
        ("fate.str.lower() == 'dead'", SLOPPY),
        ("fate.isin(['dead', 'DEAD'])", SLOPPY),
        ("fate != ''", FRAME.assign(fate=np.where(FRAME.d, "stroke", ""))),
        ("fate.notna()", FRAME.assign(fate=FRAME.g.where(FRAME.d == 1))),
        ("coded == 2", FRAME[FRAME.d == 1]),
        ("t < 1e9", FRAME[FRAME.d == 1]),
        ("fate == 'dead'", FRAME.assign(fate=FRAME.fate.str.encode("ascii"))),
        ("fate == b'dead'", FRAME.assign(fate=FRAME.fate.str.encode("ascii"))),
        ("fate == 'dead'", FRAME.assign(fate=FRAME.fate.str.encode("ascii").astype("category"))),
        ("d != 0", FRAME.assign(d=FRAME.d.replace(0, 16.0**-65))),
    ],
)
def test_valid_status_expressions_are_accepted(status, frame):
    result = prepare_model(f"Surv(t, {status}) ~ x", frame)
    assert_array_equal(result.dataset.outcome.event, frame.coded == 2)
    events = frame[frame.coded == 2]
    assert result.encoder.encode_outcome(events)[0].event.all()


def test_a_file_read_with_the_wrong_separator():
    assert "sep=';'" in get_error_message("Surv(t, d) ~ x", {"t;d;x": ["1;1;0", "2;0;1"]})


def test_bytes_are_text():
    frame = FRAME.assign(g=FRAME.g.str.encode("ascii"))
    result = prepared("g", frame)
    assert result.dataset.linear_names == ("g[T.b]", "g[T.c]")
    assert_array_equal(
        result.encoder.encode(FRAME).covariates.linear, result.dataset.covariates.linear
    )
    assert "both 'a' and 'a '" in get_error_message(
        "Surv(t, d) ~ g", changed(frame, "g", [0], b"a ")
    )


@pytest.mark.parametrize("terms", ["{}", "x:{}", "s(z, by={})"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_labels_that_differ_in_case_need_c(terms, dtype):
    frame = FRAME.assign(gene=np.take(["aa", "Aa", "AA"], FRAME.k - 1)).astype({"gene": dtype})
    assert "C(gene)" in get_error_message(f"Surv(t, d) ~ {terms.format('gene')}", frame)
    assert (
        len(prepare_model(f"Surv(t, d) ~ {terms.format('C(gene)')}", frame).dataset.linear_names)
        >= 2
    )


def mix_spellings(first, second):
    return np.where(FRAME.flag, "other", np.where(FRAME.x > 0, first, second))


IS_OTHER, CAFE = FRAME.flag, "café"
DAYS = (FRAME.day - pd.Timestamp("2000-01-01")).dt.days
SPELLING, CONVERT = r"as (v\..*) does", r"(?:Convert it|missing) with (.*?\))(?: if|;|\.$)"
SUCH_AS = r"such as (I\(.*days=1\)\))"
# A column, the invalid term, the pattern that extracts the advice, and the expected values.
ADVICE = [
    (mix_spellings("Control", "CONTROL"), "v", SPELLING, IS_OTHER),
    (mix_spellings("a", "a "), "v", SPELLING, IS_OTHER),
    (mix_spellings("a", "a."), "v", SPELLING, IS_OTHER),
    (mix_spellings("a", " A"), "v", SPELLING, IS_OTHER),
    (mix_spellings("a b", "a  b"), "v", SPELLING, IS_OTHER),
    (mix_spellings("a b", "a\u00a0b"), "v", SPELLING, IS_OTHER),
    (mix_spellings("a", "a\u200b"), "v", SPELLING, IS_OTHER),
    (mix_spellings(CAFE, unicodedata.normalize("NFD", CAFE)), "v", SPELLING, IS_OTHER),
    (pd.Categorical(mix_spellings("a", "a\ufeff")), "v", SPELLING, IS_OTHER),
    (mix_spellings("a", " "), "v", r"use (.*\)), or", IS_OTHER[FRAME.flag | (FRAME.x > 0)]),
    (pd.Series(mix_spellings(CAFE, CAFE)).str.encode("latin-1"), "v", r"as in (.*\))", IS_OTHER),
    (FRAME.x.astype(str), "v", CONVERT, FRAME.x),
    (FRAME.x.astype(str).str.replace(".", ","), "v", CONVERT, FRAME.x),
    (changed(FRAME, "x", [0], "?").x, "v", CONVERT, FRAME.x[1:]),
    (FRAME.x.astype("category"), "v", CONVERT, FRAME.x),
    (FRAME.k.astype("category"), "s(v)", CONVERT, FRAME.k),
    (FRAME.k.astype("category"), "np.log(v)", r"write (.*)\.$", FRAME.k),
    (changed(FRAME, "k", [0], "unknown").k.astype("category"), "v", CONVERT, FRAME.k[1:]),
    (FRAME.day, "v", SUCH_AS, DAYS),
    (FRAME.day.dt.date, "v", SUCH_AS, DAYS),
    (FRAME.day.dt.tz_localize("UTC"), "v", SUCH_AS, DAYS),
    (FRAME.day.dt.to_period("D"), "v", SUCH_AS, DAYS),
    (pd.to_timedelta(FRAME.k, "D"), "v", SUCH_AS, FRAME.k),
    (pd.to_timedelta(FRAME.k, "D").astype(object), "v", SUCH_AS, FRAME.k),
    (FRAME.flag * 5, "strata(v)", r"Write (.*) as a term", FRAME.flag),
    (FRAME.flag * 5, "factor(v)", r"Write (.*)\.$", FRAME.flag),
    (FRAME.x, "v**2", r"Write (.*)\.$", FRAME.x**2),
    (FRAME.x, "poly(v, 2)", r"Write (.*), or", FRAME.x - FRAME.x.mean()),
    (FRAME.x, "tanh(v)", r"Write (np.tanh)", None),
]


@pytest.mark.parametrize(("values", "term", "where", "expected"), ADVICE)
def test_the_suggested_term_gives_the_expected_column(values, term, where, expected):
    frame = FRAME.assign(v=values)
    advice = re.search(where, get_error_message(f"Surv(t, d) ~ {term}", frame))[1]
    if expected is None:
        advice, expected = f"{advice}(v)", np.tanh(values)
    result = prepare_model(f"Surv(t, d) ~ {advice}", frame)
    assert result.index.equals(expected.index)
    assert_allclose(result.dataset.covariates.linear[:, 0], expected)


@pytest.mark.parametrize(
    ("invalid", "options", "advice", "corrected", "corrected_options"),
    [
        ("Surv(x, d) ~ u", {}, 'transform="identity"', None, {"transform": "identity"}),
        ("Surv(np.log(t), d) ~ u", {}, 'transform="identity"', None, {"transform": "identity"}),
        ("Surv(t, d) ~ cluster(k)", {}, 'groups="k"', "Surv(t, d) ~ 1", {"groups": "k"}),
        ("Surv(t, d) ~ x", {"id": "k"}, "groups='k'", None, {"groups": "k"}),
        ("Surv(t, d) ~ g - 1", {}, "~ g", "Surv(t, d) ~ g", {}),
        ("Surv(t, d) ~ s(z):g", {}, "s(z, by=g)", "Surv(t, d) ~ s(z, by=g)", {}),
        ("Surv(t, d) ~ s(g)", {}, "s(z, by=g)", "Surv(t, d) ~ s(z, by=g)", {}),
        ("Surv(t, d) ~ te(x, z)", {}, "s(x, z)", "Surv(t, d) ~ s(x, z)", {}),
        ("Surv(t, d) ~ te(x, z, k=5)", {}, "s(x, z)", "Surv(t, d) ~ s(x, z)", {}),
        ("Surv(t, d) ~ pspline(z, df=4)", {}, "s(z)", "Surv(t, d) ~ s(z)", {}),
        ("Surv(t, d) ~ I(x - x.mean())", {}, "center()", "Surv(t, d) ~ center(x)", {}),
        ("Surv(t, coded > 0) ~ x", {}, "Surv(time)", "Surv(t) ~ x", {}),
        (
            "Surv(t, d) ~ cr(z, df=4)",
            {},
            'constraints="center"',
            'Surv(t, d) ~ cr(z, df=4, constraints="center")',
            {},
        ),
        (
            "Surv(t, d) ~ strata(k)",
            {},
            'dispersion="C(k)"',
            "Surv(t, d) ~ C(k)",
            {"dispersion": "C(k)"},
        ),
        (
            "Surv(t, d) ~ x",
            {"dispersion": "s(z)"},
            "bs(z, df=4)",
            None,
            {"dispersion": "bs(z, df=4)"},
        ),
        (
            "Surv(t, d) ~ x",
            {"weights": "z", "weight_type": "frequency"},
            'weight_type="sampling"',
            None,
            {"weights": "z", "weight_type": "sampling"},
        ),
        (
            "Surv(t, d) ~ x",
            {"weights": FRAME.z.set_axis(FRAME.index + 1)},
            ".to_numpy()",
            None,
            {"weights": FRAME.z.set_axis(FRAME.index + 1).to_numpy()},
        ),
    ],
)
def test_advice_about_the_call_works(invalid, options, advice, corrected, corrected_options):
    assert advice in get_error_message(invalid, FRAME, **options)
    assert len(prepare_model(corrected or invalid, FRAME, **corrected_options).index) == len(FRAME)


@pytest.mark.parametrize("term", ["bs(pgr, df=20)", "bs(nodes, df=9)", "bs(-er, df=30, degree=2)"])
def test_coinciding_knots_name_a_df_that_works(term):
    message = get_error_message(f"Surv(rfstime, status) ~ {term}", GBSG)
    lower = re.search(r"knots coincide.*(df=\d+), or use s\(\)", message)[1]
    prepare_model(f"Surv(rfstime, status) ~ {re.sub('df=[0-9]+', lower, term)}", GBSG)


@pytest.mark.parametrize(
    "term",
    [
        "C(v, Treatment(2))",
        "C(v, Treatment(-2))",
        "C(v, Treatment('c'))",
        "C(w, Treatment(2), levels=['a', 'b', 'c', 'd'])",
    ],
)
def test_a_reference_by_position_counts_levels_without_rows(term):
    frame = FRAME.assign(w=np.take([*"bcd"], FRAME.k - 1))
    frame = frame.assign(v=pd.Categorical(frame.w, [*"abcd"]))
    patsys = patsy.dmatrix(term, frame).design_info.column_names
    assert (
        patsys[2:]
        == [*prepared(term, frame).dataset.linear_names]
        == [f"{term}[T.{v}]" for v in "bd"]
    )
    assert "is 'a', which has no rows" in get_error_message("Surv(t, d) ~ C(v, Sum(0))", frame)


def test_times_that_differ_by_rounding_error_are_tied():
    frame = GBSG.assign(time=np.ceil(GBSG.rfstime / 30) / 10, entry=GBSG.age / 10)
    frame = frame.assign(exit=frame.entry + frame.time)
    result = BuckleyJames.from_formula("Surv(exit - entry, status) ~ nodes", frame)
    result = result.fit(cov_type="none")
    assert result.concordance() == result.concordance(frame) == pytest.approx(0.64590, abs=5e-6)
