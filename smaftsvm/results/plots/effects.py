"""The plots of effects, which single and pooled results share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots import canvas, forest
from smaftsvm.results.tables import coefficients, smooths
from smaftsvm.results.tables.contrasts import Comparison, compare_levels
from smaftsvm.results.tables.pooled_coefficients import pool_coefficients
from smaftsvm.storage.record import Record
from smaftsvm.terms.features import select_term_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class EffectPlots:
    """The plots of effects.

    Each method draws on `ax`, or on a new figure, and returns the axes. `labels` is as in
    `AFTResults.summary`.
    """

    def __init__(self, records: Sequence[Record]) -> None:
        self._records, self._record = records, records[0]

    def smooth(
        self,
        term: str | None = None,
        *,
        reference: float | None = None,
        alpha: float = 0.05,
        rug: bool = True,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a smooth of one input with its pointwise and simultaneous bands and a rug.

        `term` and `reference` are as in `AFTResults.smooth_frame`. A `by` term gives a curve for
        each level, with pointwise bands.
        """
        labeler, indices = Labels(self._record, labels), self._find_smooths(term, inputs=1)
        curves = [smooths.compute_curve(self._records, i, None, reference, alpha) for i in indices]
        drawn = []
        for entry in curves:
            by, level = labeler.parts(entry.name)[-1]
            name = entry.name if level is None else labeler.setting(by, level)
            drawn.append(
                (labeler.get_exact_label(entry.name) or name, entry.inputs.iloc[:, 0], entry.values)
            )
        ax, lines = _draw_curves(drawn, alpha, ax)
        for index, line in zip(indices, lines, strict=True):
            if rug and self._record.training is not None:
                canvas.draw_rug(ax, self._get_inputs(index), line.get_color())
        label = labeler.term(curves[0].inputs.columns[0])
        ax.axhline(0 if reference is None else 1, **canvas.REFERENCE_LINE_STYLE)
        if reference is None:
            canvas.set_axis_labels(ax, label, self._get_effect_label())
        else:
            canvas.set_ratio_axis(ax, "y")
            canvas.set_axis_labels(ax, label, f"Time ratio (reference: {np.ravel(reference)[0]:g})")
        return ax

    def forest(
        self,
        columns: Any = None,
        *,
        alpha: float = 0.05,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw and print the time ratios of some coefficients or terms, by default all."""
        record, labeler = self._record, Labels(self._record, labels)
        record.require_log_scale()
        table = pool_coefficients(self._records).table(alpha).iloc[1:]
        if columns is not None:
            selected: list[int] = []
            for column in [columns] if isinstance(columns, str) else columns:
                if column in table.index:
                    selected.append(table.index.get_loc(column))
                elif column in record.encoder.terms:
                    selected += record.encoder.terms[column]
                else:
                    raise InputError(f"{column!r} is not among the labels of time_ratios().")
            table = table.iloc[selected]
        forest.check_row_count(len(table))
        rows = forest.build_coefficient_rows(
            record, coefficients.tabulate_ratios(table, "ratio"), labeler
        )
        return forest.draw_forest(rows, "Time ratio", alpha, ax)

    def contrasts(
        self,
        column: str,
        by: str | Sequence[str] | None = None,
        pairwise: bool = False,
        *,
        levels: Any = None,
        at: Any = None,
        data: Any = None,
        alpha: float = 0.05,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw `AFTResults.compare_levels`: a forest plot, or a curve along a continuous `by`.

        Several columns as `by` give each one's subgroups in turn, and `at` may then be a dict of
        values by column. A continuous `by` with `at` gives a forest plot.
        """
        labeler, comparisons = Labels(self._record, labels), []
        by_columns: list[Any] = list(by) if isinstance(by, list | tuple) and by else [by]
        if isinstance(at, dict) and not set(at) <= set(by_columns):
            raise InputError(
                f"at must name columns among by, which are {by_columns}; got {list(at)}."
            )
        for by_column in by_columns:
            values = at.get(by_column) if isinstance(at, dict) else at
            comparisons.append(
                compare_levels(
                    self._records, column, by_column, pairwise, levels, values, data, alpha
                )
            )
            if comparisons[-1].continuous and values is None:
                if len(by_columns) > 1:
                    raise InputError(
                        f"{by_column} is continuous. "
                        f"Give values, as in at={{{by_column!r}: [1, 2]}}."
                    )
                return self._draw_along_covariate(comparisons[0], labeler, alpha, ax)
        rows = [
            row
            for by_column in comparisons
            for row in forest.build_comparison_rows(by_column, labeler)
        ]
        title = "Time ratio" if by is None else _format_ratio_title(comparisons[0], labeler)
        return forest.draw_forest(rows, title, alpha, ax)

    def _draw_along_covariate(
        self, comparison: Comparison, labeler: Labels, alpha: float, ax: "Axes | None"
    ) -> "Axes":
        names, by = comparison.names(labeler), str(comparison.by)
        drawn = [
            (name, comparison.at, comparison.values[j :: len(names)])
            for j, name in enumerate(names)
        ]
        ax, _ = _draw_curves(drawn, alpha, ax)
        if self._record.training is not None:
            canvas.draw_rug(ax, self._record.training.frame[by].dropna().to_numpy(float), "0.3")
        ax.axhline(1, **canvas.REFERENCE_LINE_STYLE)
        canvas.set_ratio_axis(ax, "y")
        canvas.set_axis_labels(ax, labeler.column(by), _format_ratio_title(comparison, labeler))
        return ax

    def _find_smooths(self, term: str | None, inputs: int) -> list[int]:
        """Return the smooths that `term` names, which must have `inputs` inputs."""
        indices = smooths.find_smooths(self._record, term)
        count = len(self._record.sample_info.smooth_labels[indices[0]])
        if count != inputs:
            method_name = {1: "plot.smooth()", 2: "plot.surface()"}.get(
                count, "smooth_frame(at=...)"
            )
            raise InputError(
                f"This smooth has {count} input{'s' * (count > 1)}; use {method_name}."
            )
        return indices

    def _get_inputs(self, index: int) -> np.ndarray:
        smooth = self._record.require_training("A rug").dataset.covariates.smooths[index]
        return select_term_rows(smooth.values, smooth)

    def _get_effect_label(self) -> str:
        return "Effect on log time" if self._record.logged else "Effect on the response"


def _format_ratio_title(comparison: Comparison, labeler: Labels) -> str:
    ((level, base), *others), column = comparison.pairs, comparison.column
    if others:
        return f"Time ratio of {labeler.column(column)}"
    return f"Time ratio, {labeler.setting(column, level)} vs {labeler.level(column, base)}"


def _draw_curves(curves: list[tuple], alpha: float, ax: "Axes | None") -> tuple["Axes", list[Any]]:
    """Draw named curves with pointwise bands, and for a single curve its simultaneous band."""
    names, level = [name for name, *_ in curves], f"{100 * (1 - alpha):g}%"
    ax = canvas.get_axes(ax, entries=names if len(names) > 1 else ())
    lines = [canvas.draw_band(ax, x, v.iloc[:, 0], v.ci_lower, v.ci_upper) for _, x, v in curves]
    (_, x, values), *others = curves
    if others:
        canvas.add_legend(ax, list(zip(lines, names, strict=True)))
    elif values.ci_lower.notna().any():
        inner, style = ax.collections[-1], {"color": lines[0].get_color(), "lw": 0, "alpha": 0.12}
        outer = ax.fill_between(x, values.band_lower, values.band_upper, **style)
        inner.set_alpha(0.25)
        canvas.add_legend(ax, [(inner, f"{level} pointwise"), (outer, f"{level} simultaneous")])
    return ax, lines
