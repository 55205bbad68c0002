"""Plots of predicted curves show where follow-up ends."""

import pytest
from matplotlib.figure import Figure

import smaftsvm
from smaftsvm import SemiparamAFT, datasets

DATA = datasets.load_gbsg()
END = DATA.rfstime.max()


def fit_model(event="status == 1"):
    return SemiparamAFT.from_formula(f"Surv(rfstime, {event}) ~ hormon", DATA).fit(n_boot=30)


def get_shading(plot, *args, **options):
    ax = plot(*args, ax=Figure().subplots(), **options)
    return [(patch.get_label(), patch.get_x(), patch.get_bbox().x1) for patch in ax.patches]


def test_times_beyond_follow_up_are_shaded():
    results, times = fit_model(), [100, 10_000]
    standardized = results.get_standardized({"hormon": [0, 1]})
    causes = {k: fit_model(f"(status == 1) & (age % 2 == {k})") for k in (0, 1)}
    expected = [("Beyond follow-up", pytest.approx(END), pytest.approx(10_000))]
    assert get_shading(results.plot.survival, DATA[:1], times) == expected
    assert get_shading(results.plot.hazard, DATA[:1], times) == expected
    assert get_shading(standardized.plot, times) == expected
    assert get_shading(smaftsvm.plot_cumulative_incidence, causes, DATA[:1], times) == expected
    assert get_shading(standardized.plot, times, given=365)[0][1] == pytest.approx(END - 365)
    assert get_shading(results.plot.survival, DATA[:1]) == []


def test_shading_starts_at_the_last_event_after_remove_data():
    results = fit_model()
    results.remove_data()
    ((label, start, _),) = get_shading(results.plot.survival, DATA[:1], [100, 10_000])
    assert label == "Beyond the last event"
    assert start == pytest.approx(DATA.rfstime[DATA.status == 1].max())
