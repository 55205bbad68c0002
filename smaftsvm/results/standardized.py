"""Survival, risk, restricted means and quantiles of a population under each setting."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.outcome import to_response
from smaftsvm.errors import InputError
from smaftsvm.prediction import estimands
from smaftsvm.prediction import standardization as marginal
from smaftsvm.prediction.intervals import Interval, compute_critical_value
from smaftsvm.prediction.population import Population
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.results.arguments import to_finite_vector
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots import canvas
from smaftsvm.results.plots.extrapolation import shade_extrapolation
from smaftsvm.results.populations import (
    encode_with_setting,
    read_settings,
    select_population,
    validate_time_varying_columns,
)
from smaftsvm.results.request import build_time_grid, validate_points
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.support.checks import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 10_000  # Settings times points; each value is stored for every draw.


class PopulationEffects:
    """Base class of the standardized results for one outcome and for competing risks.

    `imputations` has, for each data set, the fit of each cause.
    """

    def __init__(
        self, imputations: Sequence[Sequence[Record]], settings: Any, **population_options: Any
    ) -> None:
        self._records = first = imputations[0]
        self._settings, self._populations = read_settings(first, settings), []
        self._cached: tuple[list[Any], list[marginal.Linked]] = [], []
        self._logged, self._df = first[0].logged, np.inf
        self._residual_df = min(record.residual_df for record in first)
        self._is_out_of_range = np.zeros(len(self._settings), dtype=bool)
        for records in imputations:
            frames, population_weights = select_population(
                records, self._settings[0], "Standardizing", **population_options
            )
            models = [record.build_predictor() for record in records]
            rows: list[list[Covariates]] = [[] for _ in self._settings]
            for record, model, frame in zip(records, models, frames, strict=True):
                validate_time_varying_columns(
                    record, self._settings[0], population_options.get("data")
                )
                for index, setting in enumerate(self._settings):
                    encoded = encode_with_setting(record, frame, setting)
                    rows[index].append(encoded.covariates)
                    flags = model.outside_range(Profiles(encoded.covariates))
                    flags |= np.asarray(encoded.is_out_of_range)
                    self._is_out_of_range[index] |= population_weights.shares @ flags > 0.5
            self._populations.append(Population(models, rows, population_weights))
            for record, *by_setting in zip(records, *rows, strict=True):
                self._df = np.minimum(
                    self._df,
                    _compute_degrees_of_freedom(record, by_setting, population_weights.shares),
                )

    def _validate_points(
        self, argument: str, points: Any, given: Any
    ) -> tuple[Array, Array | None]:
        if given is not None:
            given = to_finite_vector("given", given, 0.0 if self._logged else -np.inf)
            if len(given) > 1:
                raise InputError("given must be one time, which the whole population has survived.")
        points = validate_points(argument, points, self._logged or given is not None)
        if (size := len(points) * len(self._settings)) > MAX_POINTS:
            raise InputError(
                f"{len(self._settings)} settings at {len(points):,} points are {size:,} values, "
                f"past the limit of {MAX_POINTS:,}. Ask for fewer."
            )
        return points, given

    def _tabulate_estimand(
        self,
        estimand: marginal.Marginal,
        points: dict[str, Any],
        cache_key: tuple[Any, ...],
        contrast: str | None,
        alpha: float,
        labels: Any,
        make_monotone: Callable[[Interval], Interval] | None,
    ) -> pd.DataFrame:
        """Return a row for each setting and point.

        `cache_key` and `points` identify the estimand. `make_monotone` makes a curve's confidence
        bounds monotone. It is None for quantiles, whose contrasts are too skewed for a p-value.
        """
        compute_critical_value(alpha)
        request = [np.asarray(key).tolist() for key in (*cache_key, *points.values())]
        settings, labeler = self._settings, self._build_labels(labels)
        if contrast is not None:
            check_choice("contrast", contrast, ("difference", "ratio"))
            if len(settings) < 2:
                raise InputError('A contrast needs two or more settings, as in {"arm": [0, 1]}.')
        # A quantity's difference and ratio are usually requested right after it.
        key, parts = self._cached
        if key != request:
            parts = [estimand.linked(population) for population in self._populations]
            self._cached = request, parts
        if contrast is not None:
            compared, settings = marginal.Contrast(estimand, contrast == "ratio"), settings[1:]
            estimand, parts = compared, [compared.between(part) for part in parts]
        has_pvalue = contrast is not None and make_monotone is not None
        wald = marginal.symmetric(parts, self._df, self._residual_df)
        is_step_function = any(record.build_predictor().stepped for record in self._records)
        if has_pvalue or is_step_function or len(parts) > 1:
            interval = wald.interval(alpha)
        else:
            interval = marginal.from_tails(parts[0], self._df, alpha)
        interval = Interval(*map(estimand.reported, interval))
        interval = (
            make_monotone(interval) if make_monotone is not None and contrast is None else interval
        )
        values = dict(
            zip(("estimate", "ci_lower", "ci_upper"), map(np.ravel, interval), strict=True)
        )
        if has_pvalue:
            values["pvalue"] = wald.pvalue().ravel()
        size = interval.estimate.shape[1]
        table = pd.DataFrame({k: np.tile(v, len(settings)) for k, v in points.items()} | values)
        for index, column in enumerate(settings[0]):
            levels = [setting[column] for setting in settings]
            level_labels = (
                levels if labels is None else [labeler.level(column, level) for level in levels]
            )
            name = column if labels is None else labeler.column(column)
            name = f"{name} (set)" if name in table else name
            table.insert(index, name, pd.Index(level_labels).repeat(size))
        return table

    def _flag_late_times(
        self, table: pd.DataFrame, argument: str, given: Array | None, contrast: str | None
    ) -> pd.DataFrame:
        end = to_response(
            table[argument].to_numpy() + (0.0 if given is None else given), self._logged
        )
        last = max(record.sample_info.last_event for record in self._records)
        return self._flag_extrapolation(table, end > last + 1e-12, contrast)

    def _flag_extrapolation(
        self, table: pd.DataFrame, is_late: Mask, contrast: str | None
    ) -> pd.DataFrame:
        """Add `extrapolated`: the rows in `is_late`, and those of out-of-range settings."""
        flags = self._is_out_of_range
        flags = flags if contrast is None else flags[1:] | flags[0]
        return table.assign(extrapolated=is_late | flags.repeat(len(table) // len(flags)))

    def _build_labels(self, labels: Any) -> Labels:
        others = [column for record in self._records[1:] for column in record.encoder.columns]
        return Labels(self._records[0], labels, others)

    def _draw(
        self,
        table: Callable[[Array], pd.DataFrame],
        times: Any,
        quantity: str,
        contrast: str | None,
        given: float | None,
        labels: Any,
        ax: "Axes | None",
        causes: Sequence[Any] = (None,),
    ) -> "Axes":
        labeler = self._build_labels(labels)
        names = [
            ", ".join(labeler.setting(*pair) for pair in setting.items()) or "All subjects"
            for setting in self._settings
        ]
        names = names if contrast is None else [f"{name} vs {names[0]}" for name in names[1:]]
        names = [name if c is None else f"{c}, {name}" for name in names for c in causes]
        canvas.check_curve_count(len(names), "settings")
        if times is None:
            times = build_time_grid(self._records, 101)[int(contrast == "ratio") :]
        times = np.sort(validate_points("time", times, False))
        curves = table(times)[["estimate", "ci_lower", "ci_upper"]].to_numpy()
        ax = canvas.get_axes(ax, entries=names)
        lines = [
            canvas.draw_band(ax, times, *curve.T) for curve in curves.reshape(len(names), -1, 3)
        ]
        canvas.set_axis_labels(ax, labeler.time, f"Standardized {quantity} {contrast or ''}")
        ax.margins(x=0)
        if contrast is None:
            ax.set_ylim(0, 1.02 if quantity == "survival" else None)
        else:
            ax.axhline(float(contrast == "ratio"), **canvas.REFERENCE_LINE_STYLE)
            if contrast == "ratio":
                canvas.set_ratio_axis(ax, "y")
        shading = shade_extrapolation(ax, self._records, times, given)
        canvas.add_legend(ax, [*zip(lines, names, strict=True), *shading])
        return ax


def _compute_degrees_of_freedom(
    record: Record, settings: Sequence[Covariates], fractions: Array
) -> float:
    """Return the fit's degrees of freedom, or fewer if a contrast depends on fewer clusters."""
    if (draws := record.estimate.draws) is None or draws.reference is None:
        return np.inf if draws is None else draws.df
    first, *others = (np.append(1.0, fractions @ covariates.linear) for covariates in settings)
    changes = [(other - first)[None] for other in others if (other != first).any()]
    return float(np.min([draws.df, *map(draws.reference.of, changes)]))


def build_monotone_adjustment(points: Array, is_increasing: bool) -> Callable[[Interval], Interval]:
    """Return a function that makes bounds monotone in `points`, tiled along the last axis."""
    order = np.argsort(points if is_increasing else -points, kind="stable")

    def make_monotone(interval: Interval) -> Interval:
        estimate, lower, upper = (values.reshape(-1, len(order))[:, order] for values in interval)
        lower = np.minimum(np.maximum.accumulate(lower, axis=1), estimate)
        upper = np.maximum(np.minimum.accumulate(upper[:, ::-1], axis=1)[:, ::-1], estimate)
        bounds = (
            values[:, order.argsort()].reshape(interval.estimate.shape) for values in (lower, upper)
        )
        return Interval(interval.estimate, *bounds)

    return make_monotone


class Standardized(PopulationEffects):
    """A population with some columns set to each value, as `AFTResults.get_standardized` gives it.

    Each method gives a row for each setting and point, with `estimate`, `ci_lower` and `ci_upper`.
    The confidence intervals include the sampling variance of the population. The methods share
    these arguments:

    - `contrast` is None, or "difference" or "ratio" for each later setting against the first.
      Those of survival, risk and restricted means also have a `pvalue`.
    - `given` is a time that everyone has survived, from which times then run.
    - `labels` renames the settings' columns and levels.

    `extrapolated` flags a time after the last event, and a setting under which most of the
    population has a numeric input outside its training range.
    """

    def survival(
        self,
        times: Any,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the fraction of the population that survives beyond each time."""
        return self._tabulate_curve(
            estimands.Survival, False, times, contrast, given, alpha, labels
        )

    def risk(
        self,
        times: Any,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the fraction that has failed by each time."""
        return self._tabulate_curve(estimands.Survival, True, times, contrast, given, alpha, labels)

    def rmst(
        self,
        tau: Any,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the mean time lived up to each horizon."""
        return self._tabulate_curve(
            estimands.RestrictedMean, False, tau, contrast, given, alpha, labels
        )

    def quantile(
        self,
        q: Any = 0.5,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the time by which each fraction `q` has failed; infinite if it never has."""
        levels, survived = self._validate_points("q", q, given)
        estimand = estimands.Quantile(self._logged, levels[:, None], survived)
        table = self._tabulate_estimand(
            marginal.MarginalQuantile(estimand),
            {"q": levels},
            (survived,),
            contrast,
            alpha,
            labels,
            None,
        )
        last = estimand.reported(np.array([[self._records[0].sample_info.last_event]]))
        failed = marginal.Value(estimands.Survival(self._logged, last, survived), complement=True)
        reached = [self._populations[0].mean(failed, index) for index in range(len(self._settings))]
        is_late = levels > np.array(reached)
        is_late = is_late if contrast is None else is_late[1:] | is_late[0]
        return self._flag_extrapolation(table, is_late.ravel(), contrast)

    def plot(
        self,
        times: Any = None,
        contrast: str | None = None,
        *,
        which: str = "survival",
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the curves of "survival" or "risk", or their contrasts, with confidence bands.

        `times` runs by default up to the last event.
        """
        check_choice("which", which, ("survival", "risk"))
        table = partial(getattr(self, which), contrast=contrast, given=given, alpha=alpha)
        return self._draw(table, times, which, contrast, given, labels, ax)

    def _tabulate_curve(
        self,
        estimand_class: type[estimands.Pointwise],
        complement: bool,
        points: Any,
        contrast: str | None,
        given: float | None,
        alpha: float,
        labels: Any,
    ) -> pd.DataFrame:
        argument = estimand_class.argument or "time"
        points, survived = self._validate_points(argument, points, given)
        estimand = marginal.Average.of(
            estimand_class(self._logged, points[:, None], survived), complement
        )
        make_monotone = build_monotone_adjustment(
            points, is_increasing=complement or estimand_class is estimands.RestrictedMean
        )
        table = self._tabulate_estimand(
            estimand,
            {argument: points},
            (survived, argument, complement),
            contrast,
            alpha,
            labels,
            make_monotone,
        )
        return self._flag_late_times(table, argument, survived, contrast)
