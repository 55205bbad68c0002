"""Diagnostic plots that compare a fit with the observed outcomes."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smaftsvm.data.outcome import to_response, to_time
from smaftsvm.errors import InputError
from smaftsvm.metrics import curves
from smaftsvm.metrics.observed import Observed, build_risk_sets
from smaftsvm.metrics.residuals import compute_common_errors
from smaftsvm.prediction.population import PopulationWeights
from smaftsvm.results.arguments import align_to_rows
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots import canvas
from smaftsvm.results.request import validate_points
from smaftsvm.results.tables.calibration import estimate_observed_curve
from smaftsvm.results.tables.diagnostics import get_held_out_covariates
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array, Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_HEIGHT = 13  # Points from one line of the numbers at risk to the next.


def _split_groups(record: Record, by: Any, labels: Any) -> tuple[list[tuple[str, Indices]], Labels]:
    """Return each group's label and rows."""
    frame = record.require_training("This plot").frame
    if by is None:
        return [("All rows", np.arange(len(frame)))], Labels(record, labels)
    if isinstance(by, str):
        if by not in frame:
            raise InputError(
                f"The model does not use a column {by!r}, so it was not kept. "
                f"Pass its values, as in by=data[{by!r}]."
            )
        by = frame[by]
    values = align_to_rows("by", by, frame.index).reset_index(drop=True)
    labeler, name = Labels(record, labels, [values.name]), values.name
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 6:
        numbers = values.astype(float)
        values = pd.qcut(numbers, 3, duplicates="drop", labels=False)
        ends = numbers.groupby(values).agg(["min", "max"])
        spans = [f"{low:.4g} to {high:.4g}" for low, high in ends.to_numpy()]
        groups = list(zip(spans, values.groupby(values).indices.values(), strict=True))
    else:
        groups = list(values.groupby(values, observed=True).indices.items())
    canvas.check_curve_count(len(groups), "groups")
    if name is None:
        return [(str(level), rows) for level, rows in groups], labeler
    return [(labeler.setting(str(name), level), rows) for level, rows in groups], labeler


def draw_residuals(record: Record, by: Any, labels: Any, ax: "Axes | None") -> "Axes":
    """Draw Kaplan-Meier curves of the residuals by group, over the fitted error distribution."""
    dataset = record.require_training("The residual plot").dataset
    outcome, weights = dataset.outcome, dataset.weights
    if outcome.kind == "interval":
        raise InputError(
            "The residual plot draws Kaplan-Meier curves, which interval or left censoring "
            "does not allow. Use plot.observed() instead."
        )
    # The fitted distribution is that of a new row's error.
    observed = replace(Observed.of(dataset), covariates=get_held_out_covariates(record))
    errors, entry = compute_common_errors(record.build_predictor(), observed)
    groups, _ = _split_groups(record, by, labels)
    ax, entries = canvas.get_axes(ax, entries=[label for label, _ in groups]), []
    for label, rows in groups:
        entry_times = None if entry is None else entry[rows]
        risk_sets = build_risk_sets(errors[rows], outcome.event[rows], weights[rows], entry_times)
        x_values, survival = risk_sets.values, risk_sets.survival
        steps = canvas.downsample_rows(
            np.column_stack([np.append(x_values[0], x_values), np.append(1.0, survival)])
        )
        entries.append((ax.step(*steps.T, where="post")[0], label))
    curve, x_values = record.fit.distribution, np.linspace(errors.min(), errors.max(), 400)
    (distribution,) = ax.plot(
        x_values, curve.survival_at(x_values + curve.quantile(0.5)), "k--", linewidth=0.8
    )
    ax.set(
        xlabel="Standardized residual", ylabel="Survival function of the residuals", ylim=(0, 1.02)
    )
    canvas.add_legend(ax, [*entries, (distribution, "Fitted distribution")])
    return ax


def draw_observed(record: Record, by: Any, times: Any, labels: Any, ax: "Axes | None") -> "Axes":
    """Draw each group's observed and fitted curves, with the numbers at risk beneath."""
    from matplotlib.ticker import MaxNLocator

    dataset, logged = record.require_training("plot.observed").dataset, record.logged
    groups, labeler = _split_groups(record, by, labels)
    observed = replace(Observed.of(dataset), covariates=get_held_out_covariates(record))
    model = record.build_predictor()
    population_weights = PopulationWeights(
        dataset.weights, dataset.has_frequency_weights, dataset.groups
    )
    first = 0.0 if logged else dataset.outcome.recorded.min()
    if dataset.outcome.entry is not None:
        first = max(first, float(to_time(dataset.outcome.entry, logged).min()))
    last = float(to_time(dataset.outcome.recorded, logged).max())
    if times is None:
        times = np.array(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(first, last))
        times = times[(times >= first) & (times <= last)]
    times = validate_points("time", times, logged)
    names = [label for label, _ in groups]
    ax = canvas.get_axes(ax, 4.4 + _LINE_HEIGHT / 72 * len(groups), entries=names)
    entries, numbers = [], []
    for label, rows in groups:
        group = observed.take(rows)
        onset = curves.find_onset(group)
        begin = max(first, float(to_time(np.array(onset), logged)))
        end = float(to_time(group.outcome.recorded, logged).max())
        step_times, survival = estimate_observed_curve(
            observed, population_weights, rows, onset
        ).steps
        x_values, heights = np.r_[begin, to_time(step_times, logged), end], np.append(1.0, survival)
        steps = canvas.downsample_rows(np.column_stack([x_values, np.append(heights, heights[-1])]))
        (line,) = ax.step(*steps.T, where="post", linewidth=1.2)
        grid = np.linspace(begin, end, 200)
        fitted = curves.expected_curve(model, group, to_response(grid, logged))
        ax.plot(grid, fitted, "--", color=line.get_color(), linewidth=1.6)
        entries.append((line, label))
        counts = group.weights if dataset.has_frequency_weights else np.ones(len(rows))
        numbers.append(curves.at_risk(group, counts, to_response(times, logged)))
    estimator_name = "Turnbull" if dataset.outcome.kind == "interval" else "Kaplan-Meier"
    keys = [
        (ax.plot([], [], s, color="0.3")[0], k)
        for s, k in (("-", estimator_name), ("--", "Fitted"))
    ]
    ax.set(ylim=(0, 1.02), xticks=times)
    ax.set_xlim(min(first, times.min()), max(last, times.max()))
    canvas.set_axis_labels(ax, labeler.time, "Survival probability")
    canvas.add_legend(ax, entries * (by is not None) + keys)
    _draw_risk_table(ax, times, entries, numbers)
    return ax


def _draw_risk_table(ax: "Axes", times: Array, entries: list[tuple], numbers: list[Array]) -> None:
    def add_text(text: str, x: float, left: float, line: int, frame: Any, **style: Any) -> None:
        offset = left, -42 - _LINE_HEIGHT * line
        ax.annotate(
            text,
            (x, 0),
            offset,
            frame,
            "offset points",
            size="small",
            annotation_clip=False,
            **style,
        )

    add_text("Number at risk", 0, -20, 0, "axes fraction", weight="bold")
    # Long labels would squeeze the plot, so the legend's colours then stand for them.
    has_short_labels = max(len(label) for _, label in entries) <= 20
    for line, ((curve, label), counts) in enumerate(zip(entries, numbers, strict=True), 1):
        color, name = curve.get_color(), canvas.escape_math(label) if has_short_labels else "■"
        add_text(name, 0, -24, line, "axes fraction", ha="right", color=color)
        for time, count in zip(times, counts, strict=True):
            add_text(f"{count:.0f}", time, 0, line, ax.get_xaxis_transform(), ha="center")


def draw_calibration(table: pd.DataFrame, time: float, labels: Labels, ax: "Axes | None") -> "Axes":
    """Draw observed against predicted risk, with the identity line."""
    ax = canvas.get_axes(ax, 4.6, 4.8)
    ax.plot(table["predicted"], table["observed"], "o", color="black", markersize=5)
    ax.vlines(table["predicted"], table["ci_lower"], table["ci_upper"], color="black", lw=1.2)
    max_risk = min(1.0, 1.08 * np.nanmax(table[["predicted", "ci_upper"]].to_numpy()) + 1e-6)
    ax.plot([0, max_risk], [0, max_risk], **canvas.REFERENCE_LINE_STYLE)
    ax.set(xlim=(0, max_risk), ylim=(0, max_risk), aspect="equal")
    when = f"time {time:g}" if labels.time == "Time" else f"{time:g} ({labels.time})"
    canvas.set_axis_labels(ax, f"Predicted risk by {when}", "Observed risk")
    return ax
