"""Input with two possible meanings raises an error whose suggestion works."""

import re

import numpy as np
import pandas as pd
import pytest
from input_cases import make_frame
from numpy.testing import assert_allclose, assert_array_equal

from smaftsvm import InputError, SemiparamAFT

FRAME = make_frame(200)


def build_model(formula, data=FRAME):
    return SemiparamAFT.from_formula(formula, data)


def get_error_message(formula, data):
    with pytest.raises(InputError) as error:
        build_model(formula, data)
    return str(error.value)


@pytest.mark.parametrize("terms", ["x - (1)", "x - ((1))", "x + u - (1 + u)", "x + (0)", "(x - 1)"])
def test_removing_the_intercept_raises_in_every_spelling(terms):
    expected = get_error_message("Surv(t, d) ~ x - 1", FRAME)
    assert get_error_message(f"Surv(t, d) ~ {terms}", FRAME) == expected


@pytest.mark.parametrize("terms", ["x + (1)", "x - (0)", "x + u - (u)"])
def test_parentheses_that_keep_the_intercept(terms):
    assert build_model(f"Surv(t, d) ~ {terms}").exog_names == ["Intercept", "x"]


@pytest.mark.parametrize("name", ["CNSR", "censored", "cens", "os_censor", "isCensored", "censrec"])
@pytest.mark.parametrize(
    "flags",
    [
        1 - FRAME["d"],
        FRAME["d"] == 0,
        (1 - FRAME["d"]) * FRAME["k"].clip(upper=2),
        FRAME["d"].map({1: "no", 0: "yes"}),
        FRAME["d"].map({1: "died", 0: "censored"}),
    ],
    ids=["0/1", "boolean", "0/1/2", "no/yes", "labels"],
)
def test_a_status_named_after_censoring_needs_a_comparison(name, flags):
    data = FRAME.assign(**{name: flags})
    message = get_error_message(f"Surv(t, {name}) ~ x", data)
    first, second = (
        build_model(f"Surv(t, {comparison}) ~ x", data).prepared.dataset.outcome.event
        for comparison in re.findall(rf"{name} == \S+", message)
    )
    assert_array_equal(first, FRAME["d"] == 1)
    assert second.any() and not (first & second).any()


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "license_revoked", "census_death"])
def test_other_status_names_mark_events(name):
    model = build_model(f"Surv(t, {name}) ~ x", FRAME.assign(**{name: FRAME["d"]}))
    assert_array_equal(model.prepared.dataset.outcome.event, FRAME["d"] == 1)


def test_a_series_named_after_censoring_needs_a_comparison():
    flags = (1 - FRAME["d"]).rename("CNSR")
    with pytest.raises(InputError, match="CNSR == 0"):
        SemiparamAFT(FRAME["t"], flags, FRAME["x"])
    model = SemiparamAFT(FRAME["t"], flags == 0, FRAME["x"])
    assert_array_equal(model.prepared.dataset.outcome.event, FRAME["d"] == 1)


@pytest.mark.parametrize(
    ("level", "mismatch", "unseen"), [(701, "701", 999), ("701", 701.0, "999")]
)
def test_a_random_effect_level_of_another_type_raises(level, mismatch, unseen):
    codes = (700 + FRAME["k"]).astype(type(level))
    data = FRAME.assign(code=codes, t=FRAME["t"] * FRAME["k"] ** 2)
    results = build_model("Surv(t, d) ~ re(code)", data).fit(cov_type="none")
    with pytest.raises(InputError, match="unseen level") as error:
        results.predict({"code": mismatch})
    conversion = re.search(r"as in (.*)\.$", str(error.value))[1]
    converted = eval(conversion, {"pd": pd, "code": pd.Series([mismatch])})
    expected = results.predict({"code": level}).iloc[0]
    assert results.predict({"code": converted}).iloc[0] == expected
    assert results.predict({"code": unseen}).iloc[0] > 1.5 * expected


def test_a_random_effect_level_with_stray_spaces_raises():
    results = build_model("Surv(t, d) ~ re(g)").fit(cov_type="none")
    with pytest.raises(InputError, match="spell 'a'"):
        results.predict({"g": "a "})
    data = FRAME.assign(g=FRAME["g"].mask(FRAME.index == 0, "a "))
    assert "g.str.strip()" in get_error_message("Surv(t, d) ~ re(g)", data)


def make_text_dates(date_format):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2001-01-01") + pd.to_timedelta(rng.integers(0, 900, len(FRAME)), "D")
    days = np.ceil(100 * FRAME["t"])
    end = start + pd.to_timedelta(days.to_numpy(), "D")
    return FRAME.assign(start=start.strftime(date_format), end=end.strftime(date_format), days=days)


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d%b%Y", "%b %d, %Y"],
)
def test_the_suggested_conversion_of_text_dates_gives_the_durations(date_format):
    data = make_text_dates(date_format)
    message = get_error_message("Surv(end - start, d) ~ x", data)
    end, start = re.findall(r"pd\.to_datetime\(.*?\)", message)
    unit = re.search(r"pd\.Timedelta\(.*?\)", message)[0]
    model = build_model(f"Surv(({end} - {start}) / {unit}, d) ~ x", data)
    assert_allclose(np.exp(model.prepared.dataset.outcome.recorded), data["days"])


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d.%m.%Y"])
@pytest.mark.parametrize(
    "formula", ["Surv(end, d) ~ x", "Surv(start, end, d) ~ x", "Surv(t, d) ~ start"]
)
def test_text_dates_are_never_taken_for_numbers(formula, date_format):
    message = get_error_message(formula, make_text_dates(date_format))
    assert "pd.to_datetime(" in message and "to_numeric" not in message


def test_ambiguous_text_dates_show_both_orders():
    data = FRAME.assign(end=[f"0{k}/0{k + 1}/2020" for k in FRAME["k"]])
    message = get_error_message("Surv(end, d) ~ x", data)
    assert '"%d/%m/%Y") if the day comes first' in message and '"%m/%d/%Y"' in message


@pytest.mark.parametrize("spelling", ["1 282", "1\u202f282", "1'282", "１２８２"])
def test_the_suggested_conversion_keeps_grouped_and_fullwidth_numbers(spelling):
    days = np.ceil(100 * FRAME["t"]).astype(int).mask(FRAME.index < 5, 1282)
    data = FRAME.assign(days=days.astype(str).replace("1282", spelling))
    call = re.search(r"pd\.to_numeric\(.*\)", get_error_message("Surv(days, d) ~ x", data))[0]
    model = build_model(f"Surv({call}, d) ~ x", data)
    assert_allclose(np.exp(model.prepared.dataset.outcome.recorded), days)
