"""Plots of the candidates that tuning evaluated."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.estimators.records import Fit
from smaftsvm.results.plots.canvas import escape_math, get_axes
from smaftsvm.support.checks import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_search(fit: Fit, index: int, value: str, ax: "Axes | None") -> "Axes":
    """Draw one column of a smooth's candidates over σ² and C."""
    check_choice("value", value, ("gacv", "score", "edf"))
    smooth = fit.smooths[index]
    table = pd.DataFrame(fit.tuning)
    table = table[(table["term"] == smooth.name) & (table["warped"] == smooth.features.warped)]
    if "kernel" in table:
        table = table[table["kernel"] == smooth.features.kernel]
    selected, table = table[table["chosen"].astype(bool)], table[np.isfinite(table[value])]
    table = table[table["allowed"] | table["chosen"]]
    # A choice refined between the grid's bandwidths has no strip of its own.
    in_strip = table.duplicated("sigma2", keep=False)
    table = table[in_strip] if in_strip.any() else table
    if table.empty:
        raise InputError(f"No candidate of {smooth.name} has a finite {value} to draw.")
    name = {"gacv": "GACV", "score": f"Score ({fit.settings.get('criterion')})"}
    label, ax = name.get(value, "Effective df"), get_axes(ax)
    if table["sigma2"].nunique() > 1:
        # The worst candidates would otherwise take up the whole colour scale.
        top = table[value].quantile(1.0 if value == "edf" else 0.75)
        style = {"vmin": table[value].min(), "vmax": top, "cmap": "viridis_r"}
        ax.set(xscale="log", yscale="log", xlabel=r"$\sigma^2$", ylabel="C")
        sigma2_edges = _compute_cell_edges(np.unique(table["sigma2"]))
        for column, (_, strip) in enumerate(table.groupby("sigma2")):
            strip = strip.drop_duplicates("C").sort_values("C")
            cells = sigma2_edges[column : column + 2], _compute_cell_edges(strip["C"].to_numpy())
            mesh = ax.pcolormesh(*cells, strip[[value]], **style)
        ax.set_ylim(table["C"].min() / 1.5, table["C"].max() * 1.5)
        ax.figure.colorbar(mesh, ax=ax, label=label, extend="neither" if value == "edf" else "max")
        point = selected["sigma2"], selected["C"]
    else:
        table = table.sort_values("C")
        ax.plot(table["C"], table[value], ".-")
        ax.set(xscale="log", xlabel="C", ylabel=label)
        point = selected["C"], selected[value]
    ax.set_title(escape_math(smooth.name))
    _mark_selected(ax, *point)
    return ax


def draw_cv_curve(fit: Fit, ax: "Axes | None") -> "Axes":
    """Draw the cross-validated error over components or ridge penalties."""
    table = pd.DataFrame(fit.tuning)
    parameter = next((name for name in ("n_components", "ridge") if name in table), None)
    if parameter is None or table.empty:
        raise InputError(
            "This fit has no cross-validation curve, which comes with a number of components "
            "or a ridge penalty chosen from the data. For a smooth, use plot.tuning()."
        )
    table, ax = table.sort_values(parameter), get_axes(ax)
    ax.errorbar(table[parameter], table["score"], table["se"], fmt=".-", elinewidth=0.8)
    if parameter == "ridge":
        ax.set(xscale="log", xlabel="Ridge penalty")
    else:
        ax.set_xlabel("Components")
        ax.locator_params(axis="x", integer=True)
    ax.set_ylabel("Cross-validated error, with one standard error")
    selected = table[table["chosen"].astype(bool)]
    _mark_selected(ax, selected[parameter], selected["score"])
    return ax


def _compute_cell_edges(centers: np.ndarray) -> np.ndarray:
    """Return the edges of cells around increasing positive values, even on a log scale."""
    if len(centers) == 1:
        return centers * np.array([0.5, 2.0])
    padded = np.pad(np.log(centers), 1, mode="reflect", reflect_type="odd")
    return np.exp((padded[1:] + padded[:-1]) / 2)


def _mark_selected(ax: "Axes", x: Any, y: Any) -> None:
    ax.plot(x, y, "*", color="crimson", markeredgecolor="white", markersize=15, zorder=5)
    box = {"boxstyle": "round", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for point in zip(x, y, strict=True):
        ax.annotate("chosen", point, (9, 9), textcoords="offset points", size="small", bbox=box)
