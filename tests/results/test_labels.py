"""User-supplied labels in tables and plots."""

import io

import pytest
from effect_cases import fit_case
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from smaftsvm import InputError

# Matplotlib cannot typeset this, so drawing fails unless it stays text.
UNSAFE_LABEL = r"=<b>&_% $\nonsense{$"
LABELS = {
    "arm": UNSAFE_LABEL,
    "g": "Group",
    ("g", "a"): "First",
    ("arm", 1): "Drug",
    "time": "Years",
}


@pytest.fixture
def ax():
    figure = Figure(figsize=(5, 4), dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")


def test_labels_rename_terms_and_stay_text():
    results = fit_case("plain", "arm * g + s(x)")
    labels = LABELS | {"x": "Dose", "g[T.c]": "Third"}
    names = list(results.time_ratios(labels=labels).index)
    assert names == [
        "Group: b",
        "Third",
        UNSAFE_LABEL,
        f"{UNSAFE_LABEL} × Group: b",
        f"{UNSAFE_LABEL} × Group: c",
    ]
    summary = results.summary(labels=labels)
    assert UNSAFE_LABEL in summary.as_text() and "s(Dose)" in summary.as_text()
    assert "<b>" not in summary.as_html() and r"\nonsense" not in summary.as_latex()
    assert f"\n'{UNSAFE_LABEL}" in summary.as_csv()
    table = results.compare_levels("arm", by="g", labels=labels)
    assert table.iloc[0, :2].to_dict() == {"contrast": "Drug vs 0", "Group": "First"}
    assert list(results.get_standardized({"arm": [0, 1]}).risk(1, labels=labels)[UNSAFE_LABEL]) == [
        "0",
        "Drug",
    ]
    for invalid, message in (
        ({"amr": "A"}, "'amr'"),
        ({("g", "z"): "Z"}, "level 'z'"),
        (["A"], "dict"),
    ):
        with pytest.raises(InputError, match=message):
            results.summary(labels=invalid)


def test_the_forest_prints_ratios_and_reference_levels(ax):
    results = fit_case("plain")
    results.plot.forest(["g", "arm"], labels=LABELS, ax=ax)
    ticks = [tick.get_text().strip().replace(r"\$", "$") for tick in ax.get_yticklabels()]
    assert ticks == ["Group", "First", "b", "c", UNSAFE_LABEL]
    printed = "{:.2f} ({:.2f} to {:.2f})".format(*results.time_ratios().loc["arm"])
    notes = [text.get_text() for text in ax.texts]
    assert (notes[2], notes[-1]) == ("1 (reference)", printed)


def test_plots_draw_their_tables(ax):
    results = fit_case("plain", "arm * g + s(x)")
    population = results.get_standardized({"arm": [0, 1]})
    for draw, expected, axis in (
        (
            lambda **o: results.plot.contrasts("arm", "g", **o),
            results.compare_levels("arm", "g"),
            0,
        ),
        (
            lambda **o: results.plot.contrasts("arm", "x", **o),
            results.compare_levels("arm", "x"),
            1,
        ),
        (
            lambda **o: population.plot([1, 2], "ratio", **o),
            population.survival([1, 2], "ratio"),
            1,
        ),
        (lambda **o: results.plot.calibration(4, **o), results.calibration(4), 1),
    ):
        ax.clear()
        assert draw(labels=LABELS, ax=ax) is ax
        column = expected.filter(["time_ratio", "estimate", "observed"]).iloc[:, 0]
        assert_allclose(ax.lines[0].get_data()[axis], column)
        ax.figure.savefig(io.BytesIO(), format="raw")
