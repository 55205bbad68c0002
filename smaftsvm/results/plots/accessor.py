"""The ``results.plot`` accessor; matplotlib is imported only when one is drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.prediction.estimands import HazardRate, Pointwise, Quantile, Survival
from smaftsvm.results.arguments import align_to_rows
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots import canvas, diagnostics
from smaftsvm.results.plots.canvas import add_legend, downsample_rows, escape_math, get_axes
from smaftsvm.results.plots.effects import EffectPlots
from smaftsvm.results.plots.extrapolation import shade_extrapolation
from smaftsvm.results.plots.tuning import draw_cv_curve, draw_search
from smaftsvm.results.refitting import Refitter
from smaftsvm.results.request import PredictionRequest, build_time_grid
from smaftsvm.results.subjects import encode
from smaftsvm.results.tables import smooths
from smaftsvm.results.tables.calibration import tabulate_calibration
from smaftsvm.storage.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plots(EffectPlots):
    """The plots of a fit, reached as ``results.plot``.

    Each method draws on `ax`, or on a new figure, and returns the axes. `labels` is as in
    `AFTResults.summary`.
    """

    def __init__(self, record: Record, refit: Refitter) -> None:
        super().__init__([record])
        self._refit = refit

    def surface(
        self, term: str | None = None, *, labels: Any = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the contours of a smooth of two inputs, with the training rows as dots."""
        labeler, index = (
            Labels(self._record, labels),
            self._require_single_smooth(self._find_smooths(term, inputs=2)),
        )
        curve = smooths.compute_curve(self._records, index, None, None, 0.05)
        grid_size = round(len(curve.inputs) ** 0.5)
        first, second = curve.inputs.to_numpy().T.reshape(2, grid_size, grid_size)
        effect = curve.values["effect"].to_numpy().reshape(grid_size, grid_size)
        ax, max_effect = get_axes(ax), np.abs(effect).max() + 1e-12
        filled = ax.contourf(
            first, second, effect, 14, cmap="RdBu", vmin=-max_effect, vmax=max_effect
        )
        ax.figure.colorbar(filled, ax=ax, label=self._get_effect_label())
        if self._record.training is not None:
            points = downsample_rows(self._get_inputs(index))
            ax.scatter(points[:, 0], points[:, 1], s=4, color="0.15", alpha=0.5, linewidths=0)
        canvas.set_axis_labels(ax, *map(labeler.term, curve.inputs.columns))
        ax.set_title(escape_math(canvas.wrap_label(labeler.term(curve.name), 55)))
        return ax

    def tuning(
        self, term: str | None = None, *, value: str = "gacv", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a smooth's GACV over σ² and C, with the choice marked.

        ``value="score"`` draws the criterion that made the choice instead. A term with one
        bandwidth gives a curve over C. Only candidates warped like the choice are drawn.
        """
        index = self._require_single_smooth(smooths.find_smooths(self._record, term))
        return draw_search(self._record.fit, index, value, ax)

    def cv(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the cross-validation curve over PLS components or ridge penalties."""
        return draw_cv_curve(self._record.fit, ax)

    def residuals(self, by: Any = None, *, labels: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw Kaplan-Meier curves of the standardized residuals, which should coincide.

        `by` is the name of a column that the model uses, or a value for each training row. A
        number with more than six values is cut into thirds. The fitted distribution is dashed.
        """
        return diagnostics.draw_residuals(self._record, by, labels, ax)

    def observed(
        self, by: Any = None, *, times: Any = None, labels: Any = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw each group's fitted curve over Kaplan-Meier's, with the numbers at risk at `times`.

        `by` is as in `residuals`. Under interval censoring the observed curve is Turnbull's.
        """
        return diagnostics.draw_observed(self._record, by, times, labels, ax)

    def calibration(
        self,
        time: float,
        new: Any = None,
        *,
        folds: int | None = None,
        bins: int | None = None,
        weights: Any = None,
        alpha: float = 0.05,
        seed: int = 0,
        n_jobs: int | None = None,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw `AFTResults.calibration`: observed against predicted risk by a time."""
        record, labeler = self._record, Labels(self._record, labels)
        table = tabulate_calibration(
            record, self._refit, time, new, folds, bins, weights, alpha, seed, n_jobs
        )
        return diagnostics.draw_calibration(table, float(np.ravel(time)[0]), labeler, ax)

    def survival(
        self,
        new: Any,
        times: Any = None,
        *,
        labels: Any = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each row's survival curve with a confidence band, dashed on the parametric tail.

        `times` runs by default up to the last event, and any beyond follow-up are shaded.
        `labels` is a label for each row, by default its index, or a dict that renames rows and
        the column of time.
        """
        ax = self._draw_predictions(Survival, new, times, labels, alpha, ax)
        ax.set(ylabel="Survival probability", ylim=(0, 1.02))
        return ax

    def hazard(
        self,
        new: Any,
        times: Any = None,
        *,
        labels: Any = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each row's predicted hazard, with the arguments and band of `survival`."""
        ax = self._draw_predictions(HazardRate, new, times, labels, alpha, ax)
        ax.set(ylabel="Hazard", ylim=(0, None))
        return ax

    def _draw_predictions(
        self,
        estimand_class: type[Pointwise],
        new: Any,
        times: Any,
        labels: Any,
        alpha: float,
        ax: "Axes | None",
    ) -> "Axes":
        record = self._record
        subjects = encode(record, new)
        names, time_label = get_curve_labels(record, subjects.index, labels)
        if times is None:
            last_event = record.sample_info.last_event
            if record.logged:
                # A hazard may be infinite at time zero.
                times = build_time_grid([record], 200)[int(estimand_class is HazardRate) :]
            else:
                first = (
                    PredictionRequest(record, subjects, Quantile, 0.01)
                    .estimates()
                    .min(initial=last_event)
                )
                times = np.linspace(first, last_event, 200)
        request = PredictionRequest(record, subjects, estimand_class, times, intervals=True)
        table, size = request.to_long_frame(alpha), len(request.points)
        ax, entries = get_axes(ax, entries=names), []
        for row, name in enumerate(names):
            curve = table.iloc[row * size : (row + 1) * size].sort_values("time")
            time, values = curve["time"].to_numpy(), curve[estimand_class.name].to_numpy()
            tail = curve["parametric_tail"].to_numpy()
            (line,) = ax.plot(time[~tail], values[~tail])
            # Each dashed segment extends one point further, to meet the solid line.
            joined, color = (
                tail | np.append(tail[1:], False) | np.append(False, tail[:-1]),
                line.get_color(),
            )
            dashed = np.where(joined, values, np.nan)
            ax.plot(time[joined.argmax() :], dashed[joined.argmax() :], "--", color=color)
            ax.fill_between(time, curve.ci_lower, curve.ci_upper, color=color, alpha=0.15, lw=0)
            entries.append((line, name))
        if table["parametric_tail"].any():
            entries.append((ax.plot([], [], "--", color="0.4")[0], "Parametric tail"))
        entries += shade_extrapolation(ax, [record], request.points)
        canvas.set_axis_labels(ax, time_label, "")
        ax.margins(x=0)
        add_legend(ax, entries)
        return ax

    def _require_single_smooth(self, indices: list[int]) -> int:
        if len(indices) > 1:
            names = ", ".join(self._record.fit.smooths[index].name for index in indices)
            raise InputError(f"This plot shows one level at a time; give one of {names} as term.")
        return indices[0]


def get_curve_labels(record: Record, index: pd.Index, labels: Any) -> tuple[list[Any], str]:
    """Return the label of each subject's curve, if there are few enough, and that of time."""
    canvas.check_curve_count(len(index), "rows")
    if isinstance(labels, Mapping):
        column_labels = {key: label for key, label in labels.items() if key not in list(index)}
        return [labels.get(key, key) for key in index], Labels(record, column_labels).time
    return list(index if labels is None else align_to_rows("labels", labels, index)), "Time"
