"""Shared plotting helpers: axes, escaped labels, legends and ratio axes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from smaftsvm.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More markers than this overlap, and only slow the rendering.
MAX_MARKERS = 2_000
MAX_CURVES = 20
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "0.5", "linewidth": 0.8, "linestyle": ":"}
_LEGEND_WIDTH = 32


def check_curve_count(count: int, item_name: str) -> None:
    """Raise `InputError` unless `count` is between 1 and `MAX_CURVES`."""
    if not 0 < count <= MAX_CURVES:
        raise InputError(f"This plot takes 1 to {MAX_CURVES} {item_name}; got {count:,}.")


def _needs_outside_legend(labels: Sequence[object]) -> bool:
    """Return whether a legend would hide the curves, and so belongs beside the axes."""
    return len(labels) > 6 or any(len(str(entry)) > _LEGEND_WIDTH for entry in labels)


def get_axes(
    ax: "Axes | None", height: float = 4.2, width: float = 6.4, entries: Sequence[object] = ()
) -> "Axes":
    """Return `ax`, or the axes of a new figure with room for a legend of `entries`."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Plots need matplotlib, which comes with the plot extra: pip install ".[plot]"'
        ) from error
    if entries and _needs_outside_legend([*entries, "", ""]):
        lines = "\n".join(wrap_label(entry, _LEGEND_WIDTH) for entry in entries).split("\n")
        width += 0.7 + 0.065 * max(map(len, lines))
        height = max(height, height - 3.3 + 0.18 * len(lines))
    new_ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    if len(entries) > 10:
        colors = plt.get_cmap("tab20")(np.r_[0:20:2, 1:20:2])
        new_ax.set_prop_cycle(color=list(map(tuple, colors)))
    new_ax.spines[["top", "right"]].set_visible(False)
    return new_ax


def wrap_label(text: object, width: int) -> str:
    """Return a label broken into lines, which keep its indent."""
    text = str(text)
    indent = " " * (len(text) - len(text.lstrip(" ")))
    return textwrap.fill(text, width, subsequent_indent=indent)


def set_axis_labels(ax: "Axes", x: object, y: object) -> None:
    """Label both axes."""
    ax.set(xlabel=escape_math(wrap_label(x, 60)), ylabel=escape_math(wrap_label(y, 45)))


def draw_band(ax: "Axes", x: Any, estimate: Any, lower: Any, upper: Any) -> Any:
    """Draw a curve with its confidence band, and return the line."""
    (line,) = ax.plot(x, estimate)
    ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.15, lw=0)
    return line


def draw_rug(ax: "Axes", values: np.ndarray, color: Any) -> None:
    """Draw a rug of `values` along the bottom of the axes."""
    ticks, transform = downsample_rows(np.unique(values)), ax.get_xaxis_transform()
    ax.vlines(ticks, 0, 0.025, transform=transform, color=color, linewidth=0.6)


def escape_math(text: object) -> str:
    """Return a label that matplotlib will not typeset as mathematics."""
    return str(text).replace("$", r"\$")


def add_legend(ax: "Axes", entries: Sequence[tuple[Any, object]]) -> None:
    """Add a legend of artists and their labels, if there are any."""
    if entries:
        artists, names = zip(*entries, strict=True)
        outside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        placement = outside if _needs_outside_legend(names) else {}
        box = ax.legend(
            artists, ["label"] * len(names), fontsize="small", frameon=False, **placement
        )
        # Set afterwards, since a legend leaves out labels that start with an underscore.
        for artist, name, text in zip(artists, names, box.get_texts(), strict=True):
            artist.set_label(escape_math(name))
            text.set_text(escape_math(wrap_label(name, _LEGEND_WIDTH)))


def set_ratio_axis(ax: "Axes", which: str) -> None:
    """Make the x or y axis logarithmic, with ticks at round ratios written as plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    else:
        subs = (1, 1.5, 2, 3, 5, 7) if high < 10 * low else (1, 2, 5) if high < 2e2 * low else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def downsample_rows(values: np.ndarray) -> np.ndarray:
    """Return at most `MAX_MARKS` evenly spaced rows, the first and last among them."""
    return values[
        np.linspace(0, len(values) - 1, min(len(values), MAX_MARKERS)).round().astype(int)
    ]
