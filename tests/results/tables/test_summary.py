import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from known_fit import FOUR_STEPS, dataset, known_results, normal_draws
from statsmodels.iolib.summary import Summary

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import load_gbsg
from smaftsvm.inference.records import EQUAL_SCALE, TermTest

COEF, SD = [1, 0.3, -0.4, 0.5], [0.1, 0.1, 0.2, 0.25]


def collapse_whitespace(summary):
    return " ".join(str(summary).split())


def test_tables_hold_the_known_numbers():
    data = dataset().assign(x=lambda d: d["x"].mask(d.index < 2), ward=np.arange(60) // 5)
    results = known_results("g + x", COEF, data=data, draws=normal_draws(COEF, SD), groups="ward")
    summary = results.summary()
    assert isinstance(summary, Summary)
    assert summary.tables[1].data[-1] == "x 0.5000 0.2500 2.000 0.046 0.0100 0.9900".split()  # noqa: SIM905
    for part in (
        "Rows: 58",
        "Clusters: 12",
        "Dropped rows: 2 (missing values)",
        "Backend: irwls",
        "Censoring: buckley-james",
        "Replicates: 203 (3 failed)",
        "x 1.6487 1.0101 2.6912 0.046",
        "g no effect 13.00 2 0.002",
    ):
        assert part in collapse_whitespace(summary)


def test_a_real_fit_is_ascii_and_fits_a_terminal():
    formula = "Surv(rfstime, status) ~ hormon + np.log(nodes) + s(age)"
    results = SemiparamAFT.from_formula(formula, load_gbsg()).fit(n_boot=30)
    text = str(results.summary())
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 80
    for part in ("GACV", "s(age) gaussian", "s(age) no effect", "s(age) linear"):
        assert part in collapse_whitespace(text)
    for part in ("weighted log-rank", "hormon no effect", "Test of constant effects"):
        assert part in collapse_whitespace(text)


@pytest.mark.parametrize(
    ("term", "pvalue", "advice"),
    [("g[T.c]", 0.01, 'dispersion="g"'), ("z", 0.01, 'dispersion="z"'), ("x", 0.3, "no evidence")],
)
def test_the_equal_scale_test_names_the_formula(term, pvalue, advice):
    results = known_results("g + x", COEF, tests=[TermTest(term, EQUAL_SCALE, 7, 1, pvalue)])
    assert advice in collapse_whitespace(results.summary())
    assert results.spread_test.to_dict() == {
        "term": term,
        "statistic": 7,
        "df": 1,
        "pvalue": pvalue,
    }
    assert known_results("x", [1, 2]).spread_test.isna().all()


def test_the_intercept_is_flagged_when_the_median_is_in_the_tail():
    assert "(t)" not in collapse_whitespace(known_results("x", [1, 2]).summary())
    short = known_results("x", [1, 2], curve=replace(FOUR_STEPS, reach=-0.1))
    assert "Intercept (t)" in collapse_whitespace(short.summary())
    assert "rest on a parametric tail" in collapse_whitespace(short.summary())


@pytest.fixture
def unsafe_summary():
    data = dataset().rename(columns={"x": "=1+1"})
    data["g"] = data["g"].map({"a": "!", "b": "<b>&_%", "c": 'x,"\n=\\input{$#^~}'})
    return known_results(".", COEF, data=data, draws=normal_draws(COEF, SD)).summary(title="@<i>")


def test_html_keeps_text_as_text(unsafe_summary):
    page = ElementTree.fromstring(unsafe_summary.as_html())
    assert not page.findall(".//b") + page.findall(".//i")
    assert "g[T.<b>&_%]" in [cell.text for cell in page.iter("th")]


def test_latex_keeps_text_as_text(unsafe_summary):
    latex = unsafe_summary.as_latex()
    assert r"\textless{}b\textgreater{}\&\_\%" in latex
    assert r"\input" not in latex
    assert not re.search(r"(?<!\\)[%#_^~<>]", latex)


def test_no_csv_cell_starts_a_formula(unsafe_summary):
    cells = [cell for row in csv.reader(io.StringIO(unsafe_summary.as_csv())) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {
        *("-0.4000", "-2.000", "-0.7920", "-0.0080")
    }
