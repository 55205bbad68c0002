"""Propagation of missing values through expressions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from input_cases import make_frame, prepared
from numpy.testing import assert_allclose, assert_array_equal

from smaftsvm import BuckleyJames, InputError, datasets
from smaftsvm.formula import prepare

ROW = np.arange(120)
FRAME = make_frame().assign(
    a=lambda f: f.x.where(ROW % 3 > 0),
    b=lambda f: f.u.where(ROW % 4 > 0),
    count=lambda f: f.k.where(ROW % 5 > 0),
    word=lambda f: f.g.where(ROW % 7 > 0),
    sure=lambda f: f.flag.astype(object).where(ROW % 8 > 0),
    coded=lambda f: f.x.where(ROW % 9 > 0, -99),
    day=lambda f: (pd.Timestamp("2020-01-01") + pd.to_timedelta(f.k, "D")).where(ROW % 3 > 0),
)
A, B, X, K, WORD = FRAME.a, FRAME.b, FRAME.x, FRAME["count"], FRAME.word
FIRST = A.fillna(B)


def mask_missing(values, *columns):
    return pd.Series(values).astype(float).where(pd.concat(columns, axis=1).notna().all(axis=1))


CASES = {
    "a.fillna(0)": A.fillna(0),
    "a.fillna(b)": FIRST,
    "a.fillna(value=b).fillna(u)": FIRST.fillna(FRAME.u),
    "a.combine_first(b)": FIRST,
    "np.where(a.isna(), b, a)": FIRST,
    "np.where(pd.notna(a), a, b)": FIRST,
    "np.where(np.isnan(a), b, a)": FIRST,
    "a.where(a.notna(), b)": FIRST,
    "a.mask(a.isnull(), other=b)": FIRST,
    "np.select([a.notna(), b.notna()], [a, b], np.nan)": FIRST,
    "np.nan_to_num(a)": A.fillna(0),
    "a.replace(np.nan, 0)": A.fillna(0),
    "a.add(b, fill_value=0)": A.add(B, fill_value=0),
    "np.fmax(a, b)": np.fmax(A, B),
    "np.fmin(a, 0)": np.fmin(A, 0),
    "pd.concat([a, b], axis=1).max(axis=1)": np.fmax(A, B),
    "np.max([a, b], axis=0)": np.maximum(A, B),
    "np.maximum(a, b)": np.maximum(A, B),
    "np.exp(a).fillna(1)": np.exp(A.fillna(0)),
    "np.exp(a.fillna(b))": np.exp(FIRST),
    "a.isna()": A.isna(),
    "day.notna()": A.notna(),
    "I((a + b).isna())": (A + B).isna(),
    "I(a > 0)": mask_missing(A > 0, A),
    "I(a.fillna(b) > 0)": mask_missing(FIRST > 0, FIRST),
    "I((a > 0).fillna(True))": ~(A <= 0),
    "np.where(a > 0, 1, 0)": mask_missing(A > 0, A),
    "np.where(a > 0, a, 0)": A.clip(lower=0),
    "np.where(a.isna(), np.nan, a > 0)": mask_missing(A > 0, A),
    "np.where(flag, a, b)": A.where(FRAME.flag, B),
    "np.where(sure, a, x)": mask_missing(A.where(FRAME.flag, X), FRAME.sure),
    "np.select([count == 1, count == 2], [a, b], default=0)": mask_missing(
        np.select([K == 1, K == 2], [A, B], 0), K
    ),
    "I(a.notna() & (a > 0))": A > 0,
    "I(~sure.fillna(False))": ~FRAME.sure.isin([True]),
    "sure.fillna(0)": FRAME.sure.isin([True]),
    "np.logical_and(a.notna(), a > 0)": A > 0,
    "a.apply(lambda v: 0 if pd.isna(v) else v)": A.fillna(0),
    "a.apply(lambda v: v > 0)": mask_missing(A > 0, A),
    "I(word.astype('category').fillna('none') == 'none')": WORD.isna(),
    "I(count != 2)": mask_missing(K != 2, K),
    "I(~count.isin([1]))": mask_missing(K != 1, K),
    "count.fillna(0).astype(int)": K.fillna(0),
    "I(word != 'a')": mask_missing(WORD != "a", WORD),
    "I(word.fillna('a') == 'a')": ~WORD.isin(["b", "c"]),
    "word.str.contains('a')": mask_missing(WORD == "a", WORD),
    "word.str.contains('a', na=False)": WORD == "a",
    "center(a).fillna(0)": (A - A.mean()).fillna(0),
    "np.where(a.isna(), 0, standardize(a))": ((A - A.mean()) / A.std(ddof=0)).fillna(0),
    "center(a.fillna(b))": FIRST - FIRST.mean(),
    "coded.replace(-99, np.nan)": X.where(ROW % 9 > 0),
    "coded.where(coded > -99)": X.where(ROW % 9 > 0),
    "coded.mask(coded == -99).fillna(b)": X.where(ROW % 9 > 0, B),
}


@pytest.mark.parametrize("term", CASES)
def test_rows_are_kept_where_the_value_is_not_missing(term):
    expected = CASES[term].astype(float)
    for frame in (FRAME, FRAME.convert_dtypes(), FRAME.convert_dtypes(dtype_backend="pyarrow")):
        result = prepared(term, frame)
        assert result.index.equals(expected.dropna().index)
        assert_allclose(result.dataset.covariates.linear[:, 0], expected.dropna(), atol=1e-12)
    encoder = pickle.loads(pickle.dumps(result.encoder))
    for row in (0, 1, 3, 4, 5, 7, 8, 9):
        single_row = {name: None if pd.isna(v) else v for name, v in FRAME.iloc[row].items()}
        encoded = encoder.encode(single_row)
        assert_allclose(encoded.covariates.linear[:, 0], expected[[row]].dropna(), atol=1e-12)


def test_boolean_operators_follow_three_valued_logic():
    cells = pd.DataFrame(itertools.product([0, 1, np.nan], repeat=4), columns=[*"pqrs"])
    frame, rng = cells.assign(t=np.arange(1, 82), d=1), np.random.default_rng(0)
    for _ in range(12):
        parts = [f"({name} {rng.choice(['==', '!='])} 1)" for name in rng.permutation([*"pqrs"])]
        while len(parts) > 1:
            joined = (
                f"{rng.choice(['', '~'])}({parts.pop()} {rng.choice(['&', '|'])} {parts.pop()})"
            )
            parts.insert(rng.integers(len(parts) + 1), joined)
        fillings = [dict(zip("pqrs", v, strict=True)) for v in itertools.product([0, 1], repeat=4)]
        values = np.array([eval(parts[0], dict(cells.fillna(f).items())) for f in fillings])
        is_determined = values.all(axis=0) | ~values.any(axis=0)
        result = prepared(f"I({parts[0]})", frame)
        assert_array_equal(result.index, np.flatnonzero(is_determined))
        assert_array_equal(result.dataset.covariates.linear[:, 0], values[0, is_determined])


@pytest.mark.parametrize("term", ["a.fillna(a.mean())", "a.fillna(x.min())", "a.ffill()"])
def test_filling_from_other_rows_raises(term):
    with pytest.raises(InputError, match="depends on the other rows"):
        prepared(term, FRAME)


def test_an_undefined_value_is_not_a_missing_one():
    with pytest.raises(InputError, match="undefined"):
        prepared("np.where(flag, np.sqrt(x), 0)", FRAME)


def test_a_column_is_needed_wherever_one_term_needs_it():
    assert prepared("a.fillna(0) + I(a**2)", FRAME).dropped == {"missing values": 40}
    with pytest.raises(InputError, match=r"10 in a.fillna\(b\)"):
        prepared("a.fillna(b)", FRAME, missing="raise")


GBSG = datasets.load_gbsg().assign(
    to_event=lambda f: f.rfstime.where(f.status == 1),
    follow_up=lambda f: f.rfstime.where(f.status == 0),
    entered=pd.Timestamp("1984-07-01"),
    ended=lambda f: (f.entered + pd.to_timedelta(f.rfstime, "D")).where(f.status == 1),
    seen=lambda f: f.entered + pd.to_timedelta(f.rfstime, "D"),
)


@pytest.mark.parametrize(
    "outcome",
    [
        "np.where(status == 1, to_event, follow_up), status",
        "to_event.fillna(follow_up), status",
        "np.fmin(to_event, follow_up), to_event.notna()",
        "to_event.combine_first(follow_up), ~to_event.isna()",
        "(ended.fillna(seen) - entered).dt.days, ended.notna()",
    ],
)
def test_a_time_in_two_columns(outcome):
    actual, expected = (
        BuckleyJames.from_formula(f"Surv({text}) ~ hormon", GBSG).fit(cov_type="none")
        for text in (outcome, "rfstime, status")
    )
    assert (actual.nobs, actual.n_events) == (686, 299)
    assert_allclose(actual.params, expected.params)
    assert actual.concordance(GBSG) == expected.concordance()


@pytest.mark.parametrize("time", ["to_event", "status * to_event + (1 - status) * rfstime"])
def test_a_time_that_only_events_have_raises(time):
    with pytest.raises(InputError, match=r"missing in 387 of the 387 censored rows.*fillna"):
        prepare(f"Surv({time}, status) ~ hormon", GBSG, environment={})
