"""The plot of one coefficient across quantile regression fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from smaftsvm.results.plots import canvas
from smaftsvm.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_quantile_coefficients(
    column: str, levels: Sequence[float], estimates: Array, alpha: float, ax: "Axes | None"
) -> "Axes":
    """Draw `estimates`, whose rows hold the coefficient and its confidence bounds at `levels`."""
    coef, lower, upper = estimates.T
    ax = canvas.get_axes(ax)
    (line,) = ax.plot(levels, coef, marker="o")
    if not np.isnan(lower).all():
        band = ax.fill_between(levels, lower, upper, color=line.get_color(), alpha=0.25, lw=0)
        canvas.add_legend(ax, [(band, f"{100 * (1 - alpha):g}% pointwise")])
    if column != "Intercept":
        ax.axhline(0, **canvas.REFERENCE_LINE_STYLE)
    ax.set(xlabel="Quantile of time", ylabel=canvas.escape_math(f"Coefficient of {column}"))
    return ax
