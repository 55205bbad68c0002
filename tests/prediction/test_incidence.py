import numpy as np
import pandas as pd
import pytest
import reference
from known_fit import EXTREME, dataset, known_results, smooth_draws
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import logit

from smaftsvm import InputError, SemiparamAFT, cumulative_incidence, plot_cumulative_incidence

DATA = dataset().assign(cause=np.resize([0, 1, 2], 60))
NEW = pd.DataFrame({"x": [0.0, np.nan, 1.0]}, list("pqr"))
TIMES = np.array([0, 0.01, 0.7, 3, 1e4])


def build_cause_results(number, coef, data=DATA, **options):
    outcome = f"time, cause == {number}"
    return known_results("x", coef, data=data, curve=EXTREME, outcome=outcome, **options)


@pytest.mark.parametrize("given", [None, 1.5])
def test_weibull_causes_match_their_integrals(given):
    fits = {
        "wear": build_cause_results(1, [1, 0.5], ancillary={"dispersion": (-0.7, 0)}),
        "shock": build_cause_results(2, [1.5, -1]),
    }
    table = cumulative_incidence(fits, NEW, TIMES, given=given)
    assert list(table) == ["cause", "time", "incidence", "ci_lower", "ci_upper"]
    assert list(table.index) == [label for label in "pqr" for _ in range(10)]
    actual, start = table["incidence"].to_numpy().reshape(3, 2, -1), given or 0
    survival = np.prod([fit.predict_survival(NEW, TIMES, given=given) for fit in fits.values()], 0)
    assert_allclose(actual.sum(axis=1), 1 - survival, atol=1e-12)

    def compute_survival(t):
        return np.exp(-((t / np.exp(1.5)) ** np.exp(0.7)) - t / np.exp(0.5))

    shocks = [quad(compute_survival, start, start + min(t, 50))[0] / np.exp(0.5) for t in TIMES]
    assert_allclose(actual[2, 1], np.array(shocks) / compute_survival(start), atol=2e-4)
    assert_allclose(
        cumulative_incidence(fits, NEW, 3, given=given)["incidence"], actual[..., 3].ravel()
    )


def test_causes_drawn_from_one_seed_are_still_independent():
    draws = smooth_draws([1, 0], np.array([0.1, 0]), EXTREME, count=1000)
    fits = {number: build_cause_results(number, [1, 0], draws=draws) for number in (1, 2)}
    table = cumulative_incidence(fits, NEW[:1], TIMES).query("cause == 1")
    # In the end the log odds of either cause are the difference of the two intercepts.
    assert logit(table["ci_upper"].iloc[-1]) == pytest.approx(1.96 * 0.1 * np.sqrt(2), rel=0.1)
    assert list(table.iloc[0, 2:]) == [0, 0, 0]
    assert (np.diff(table.iloc[:, 2:], axis=0) > 0).all()

    ax = plot_cumulative_incidence(fits, NEW[:1], TIMES, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), table["incidence"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "1",
        "2",
        "Beyond follow-up",
    ]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (DATA.drop(7), r"only one has.*\b7\b"),
        (DATA.assign(time=DATA["time"].mask(DATA.index == 8, 3.3)), r"different times.*\b8\b"),
        (DATA.assign(cause=DATA["cause"].mask(DATA.index == 4, 2)), r"both have an event.*\b4\b"),
    ],
)
def test_fits_of_different_rows_raise(other, message):
    with pytest.raises(InputError, match=message):
        cumulative_incidence(
            {"a": build_cause_results(1, [1, 0]), "b": build_cause_results(2, [1, 0], other)},
            NEW,
            1,
        )


def test_the_same_rows_may_come_in_any_order_and_fail_at_time_zero():
    data = DATA.assign(time=DATA["time"].mask(DATA.index == 1, 0)).set_axis(np.arange(60) // 2)
    fits = {
        "a": build_cause_results(1, [1, 0], data),
        "b": build_cause_results(2, [1, 0], data[::-1]),
    }
    assert_allclose(cumulative_incidence(fits, NEW[:1], 1e4)["incidence"], 0.5)
    fits["b"].remove_data()
    assert_allclose(cumulative_incidence(fits, NEW[:1], 1e4)["incidence"], 0.5)
    with pytest.raises(InputError, match="two or more causes"):
        cumulative_incidence(list(fits.values()), NEW, 1)


@pytest.mark.parametrize(("right_side", "case"), [("1", "everyone"), ("oedema", "no oedema")])
def test_incidence_agrees_with_cmprsk(right_side, case):
    answers = reference.answers("incidence")
    data, expected = reference.dataset("pbc").eval("oedema = edema > 0"), answers[case]
    fits = {
        number: SemiparamAFT.from_formula(
            f"Surv(time, status == {number}) ~ {right_side}", data
        ).fit()
        for number in (1, 2)
    }
    table = cumulative_incidence(fits, {"oedema": [False]}, answers["times"])
    incidence, se = np.ravel(expected["incidence"]), np.ravel(expected["se"])
    if right_side == "1":
        # Without covariates both are Aalen and Johansen's estimate, but for ties between causes.
        assert_allclose(table["incidence"], incidence, atol=1e-4)
        widths = (table["ci_upper"] - table["ci_lower"]) / (2 * 1.96)
        assert_allclose(widths[incidence > 0.05], se[incidence > 0.05], rtol=0.2)
    # Before the first event R gives no standard error, so the rule of three is used.
    assert (np.abs(table["incidence"] - incidence) < np.maximum(2 * se, 3 / len(data))).all()
