import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from smaftsvm import PLSAFT, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.errors import InputError

# Matplotlib cannot typeset the second level, so drawing fails unless it stays text.
LEVELS = ["<b>&_%", r"_$\nonsense{$"]
DATA = simulate_study(200, censoring="early").assign(g=np.resize(LEVELS, 200))


def fit_model(right_side, **options):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {right_side}", DATA).fit(**options)


@pytest.fixture(scope="module")
def results():
    return fit_model("g + x + s(z)", n_boot=30)


@pytest.fixture
def ax():
    settings = matplotlib.rcParams.copy()
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


def get_legend_labels(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_smooth(results, ax):
    assert results.plot.smooth(reference=0.5, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), results.smooth_frame(reference=0.5)["time_ratio"])
    assert get_legend_labels(ax) == ["95% pointwise", "95% simultaneous"]
    assert len(ax.collections[-1].get_segments()) == 200


def test_smooth_by_level(ax):
    results = fit_model("g + s(z, by=g)", cov_type="none")
    assert get_legend_labels(results.plot.smooth(ax=ax)) == [f"g: {level}" for level in LEVELS]


def test_surface(ax):
    results = fit_model("s(x, z)", cov_type="none")
    assert results.plot.surface(ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "z")
    assert ax.collections[0].zmax == pytest.approx(results.smooth_frame()["effect"].max())
    with pytest.raises(InputError, match=r"plot\.surface"):
        results.plot.smooth(ax=ax)


def test_forest(results, ax):
    results.plot.forest(ax=ax)
    ratios = results.time_ratios()
    assert_allclose(ax.lines[0].get_xdata(), ratios["time_ratio"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, ratios[["ci_lower", "ci_upper"]])


def test_tuning_marks_the_choice(results, ax):
    results.plot.tuning(ax=ax)
    assert_allclose(ax.lines[-1].get_xydata(), results.smooths[["sigma2", "C"]])


def test_tuning_with_one_bandwidth_is_a_curve(ax):
    results = fit_model("s(z, kernel='cubic')", cov_type="none")
    results.plot.tuning(ax=ax)
    assert_allclose(ax.lines[-1].get_xdata(), results.smooths["C"])
    assert ax.get_ylabel() == "GACV"


def test_cv_curve(results, ax):
    pls = PLSAFT.from_formula("Surv(time, status) ~ x + z + g", DATA).fit(cov_type="none")
    pls.plot.cv(ax=ax)
    assert_allclose(np.asarray(ax.lines[0].get_ydata(), dtype=float), pls.tuning["score"])
    assert list(ax.lines[-1].get_xdata()) == [pls.settings["n_components"]]
    assert list(pls.loadings.index) == list(pls.x_weights.index) == list(pls.params.index[1:])
    with pytest.raises(InputError, match="no cross-validation curve"):
        results.plot.cv(ax=ax)


def test_residuals_by_group(ax):
    # Without a departure in the hazard, the plot shows the standardized residuals themselves.
    model = SemiparamAFT.from_formula("Surv(time, status) ~ g + x + s(z)", DATA, dispersion="1")
    results = model.fit(cov_type="none")
    assert get_legend_labels(results.plot.residuals("g", ax=ax))[:2] == [
        f"g: {level}" for level in LEVELS
    ]
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(results.residuals().standardized[::2].max())
    assert len(get_legend_labels(results.plot.residuals(DATA["median"][::-1], ax=ax))) == 4
    assert get_legend_labels(ax)[-1] == "Fitted distribution"
    with pytest.raises(InputError, match="by=data"):
        results.plot.residuals("median", ax=ax)


def test_survival_is_dashed_on_the_tail(results, ax):
    results.plot.survival(DATA[:2], [1, 2, 1e3], labels=LEVELS, ax=ax)
    assert get_legend_labels(ax) == [*LEVELS, "Parametric tail", "Beyond follow-up"]
    solid, dashed = ax.lines[:2]
    assert_allclose(solid.get_ydata(), results.predict_survival(DATA[:1], [1, 2]).iloc[0])
    assert list(dashed.get_xdata()) == [2, 1e3]
    with pytest.raises(InputError, match="1 to 20 rows"):
        results.plot.survival(DATA, ax=ax)


def test_hazard(results, ax):
    results.plot.hazard(DATA[:1], [0.5, 1], ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), results.predict_hazard(DATA[:1], [0.5, 1]).iloc[0])
    assert ax.get_ylabel() == "Hazard"
