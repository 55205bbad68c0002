"""The forest plot: ratios with confidence intervals, as markers and as text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots import canvas
from smaftsvm.results.tables.contrasts import Comparison, find_reference_level
from smaftsvm.storage.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_FOREST_ROWS = 40
REFERENCE = "1 (reference)"


class ForestRow(NamedTuple):
    """A ratio with its confidence interval, or a heading or reference level with a `note`."""

    label: str
    values: Sequence[float] | None = None
    note: str = ""
    heading: bool = False


def check_row_count(count: int) -> None:
    """Raise `InputError` unless `count` is between 1 and `MAX_FOREST_ROWS`."""
    if not 0 < count <= MAX_FOREST_ROWS:
        raise InputError(
            f"A forest plot takes 1 to {MAX_FOREST_ROWS} ratios; got {count}. Choose them with "
            "columns=, or for contrasts with levels= and at=."
        )


def build_coefficient_rows(record: Record, ratios: pd.DataFrame, labels: Labels) -> list[ForestRow]:
    """Return the rows of some time ratios; a factor's come under its name and reference level."""
    rows, current = [], None
    for name, values in zip(ratios.index, ratios.to_numpy()[:, :3].tolist(), strict=True):
        (code, suffix), *others = labels.parts(name)
        reference = find_reference_level(record, code)
        if others or reference is None or not (suffix or "").startswith("T."):
            rows.append(ForestRow(labels.term(name, tidy=True), values))
            current = None
            continue
        if code != current:
            level, current = (record.encoder.factors[code].levels or ())[reference], code
            rows.append(ForestRow(labels.column(code), heading=True))
            rows.append(ForestRow(f"   {labels.level(code, level)}", note=REFERENCE))
        rows.append(
            ForestRow(
                f"   {labels.get_exact_label(name) or labels.level(code, (suffix or '')[2:])}",
                values,
            )
        )
    return rows


def build_comparison_rows(comparison: Comparison, labels: Labels) -> list[ForestRow]:
    """Return a row for each contrast, or with `by` a heading and the subgroups of each."""
    names, table = comparison.names(labels), comparison.values
    values = table[["time_ratio", "ci_lower", "ci_upper"]].to_numpy().tolist()
    if comparison.by is None:
        contrast_rows = [
            ForestRow(f"   {name}", interval) for name, interval in zip(names, values, strict=True)
        ]
        return [ForestRow(labels.column(comparison.column), heading=True), *contrast_rows]
    rows = []
    for pair, name in enumerate(names):
        p, heading = table["interaction_pvalue"].iloc[pair], labels.column(comparison.by)
        note = f"Interaction p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"
        note = "No test of interaction" if np.isnan(p) else note
        rows.append(
            ForestRow(f"{heading}, {name}" if len(names) > 1 else heading, None, note, True)
        )
        for level, interval in zip(comparison.at, values[pair :: len(names)], strict=True):
            rows.append(ForestRow(f"   {labels.level(comparison.by, level)}", interval))
    return rows


def _format_interval(values: Sequence[float]) -> str:
    """Return a ratio and its confidence interval, with enough decimals to distinguish them."""
    ratio, lower, upper = values
    width = upper - lower if upper > lower else abs(ratio - 1) or 1.0
    decimals = int(np.clip(1 - np.floor(np.log10(min(width * 2, 1.0))), 2, 6))
    texts = [f"{v:.{decimals}f}" if 0.01 <= v < 1e3 else f"{v:.2g}" for v in values]
    return texts[0] if np.isnan(lower) else "{} ({} to {})".format(*texts)


def draw_forest(rows: list[ForestRow], title: str, alpha: float, ax: "Axes | None") -> "Axes":
    """Draw the rows from the top down, with labels on the left and values on the right."""
    check_row_count(sum(row.values is not None for row in rows))
    names = [canvas.wrap_label(row.label, 38) for row in rows]
    heights = np.array([1 + 0.6 * name.count("\n") for name in names])
    y_positions = heights.cumsum() - heights / 2
    longest = max(len(line) for name in names for line in name.split("\n"))
    ax = canvas.get_axes(ax, 1.1 + 0.27 * heights.sum(), 5.4 + 0.085 * longest)
    drawn = np.array([row.values is not None for row in rows])
    ratio, lower, upper = np.array([row.values for row in rows if row.values is not None]).T
    ax.plot(ratio, y_positions[drawn], "s", color="black", markersize=5)
    ax.hlines(y_positions[drawn], lower, upper, color="black", linewidth=1.2)
    reference_positions = y_positions[[row.note == REFERENCE for row in rows]]
    ax.plot(
        np.ones(len(reference_positions)),
        reference_positions,
        "s",
        color="black",
        markersize=5,
        markerfacecolor="w",
    )
    ax.axvline(1, **canvas.REFERENCE_LINE_STYLE)
    ax.set(
        ylim=(heights.sum() + 0.1, -0.1), xlabel=canvas.escape_math(canvas.wrap_label(title, 50))
    )
    canvas.set_ratio_axis(ax, "x")
    ax.set_yticks(
        y_positions, [canvas.escape_math(name) for name in names], horizontalalignment="left"
    )
    ticks = ax.get_yticklabels()
    for tick, row in zip(ticks, rows, strict=True):
        tick.set_fontweight("bold" if row.heading else "normal")
    width = max(tick.get_window_extent().width for tick in ticks) * 72 / ax.figure.dpi
    ax.tick_params(axis="y", length=0, pad=width + 8)
    ax.spines[["left", "right", "top"]].set_visible(False)
    notes = [row.note if row.values is None else _format_interval(row.values) for row in rows]
    interval_label = "" if np.isnan(lower).all() else f" ({100 * (1 - alpha):g}% CI)"
    transform = ax.get_yaxis_transform()
    for y, note in zip([-0.6, *y_positions], [f"Time ratio{interval_label}", *notes], strict=True):
        weight = "bold" if y < 0 else "normal"
        ax.annotate(
            note,
            (1, y),
            (8, 0),
            transform,
            "offset points",
            va="center",
            weight=weight,
            annotation_clip=False,
        )
    return ax
