"""Competing risks: cumulative incidence from one fit for each cause."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_rows
from smaftsvm.prediction.incidence import incidences
from smaftsvm.prediction.standardization import incidence_of
from smaftsvm.results.aft_results import AFTResults
from smaftsvm.results.plots import canvas
from smaftsvm.results.plots.accessor import get_curve_labels
from smaftsvm.results.plots.extrapolation import shade_extrapolation
from smaftsvm.results.pooled import PooledResults
from smaftsvm.results.request import build_time_grid, validate_points
from smaftsvm.results.standardized import PopulationEffects, build_monotone_adjustment
from smaftsvm.results.subjects import check_size, encode
from smaftsvm.storage.record import Record, Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cumulative_incidence(
    fits: Mapping[Any, AFTResults],
    new: Any = None,
    times: Any = None,
    *,
    given: Any = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Return the probability of having failed from each cause by each time.

    The incidences and the product of the fits' `predict_survival` sum to one.

    Parameters
    ----------
    fits : dict of AFTResults
        Each cause's name and its fit, in which the other causes count as censoring. All are
        fitted to the same rows, and their formulas may differ.
    new : DataFrame, optional
        The subjects; by default the first fit's training rows.
    times : array_like
    given : float or array_like, optional
        A time already survived, from which `times` then run.
    alpha : float
        Confidence intervals have coverage 1 - alpha. They are NaN unless every fit has standard
        errors.

    Returns
    -------
    DataFrame
        On the subjects' index, a row for each subject, cause and time: `cause`, `time`,
        `incidence`, `ci_lower` and `ci_upper`.
    """
    records = _get_cause_records(fits)
    logged = records[0].logged
    times = validate_points("time", times, logged or given is not None)
    subjects_by_cause = [encode(record, new) for record in records]
    index = subjects_by_cause[0].index
    if not all(subjects.index.equals(index) for subjects in subjects_by_cause):
        raise InputError("The fits list different subjects. Give them as new, with one id for all.")
    check_size(len(index), len(records) * len(times), intervals=True)
    complete = np.all([subjects.complete for subjects in subjects_by_cause], axis=0)
    first, survived = subjects_by_cause[0].keep(complete).condition_on_survival(given, logged)
    profiles = [subjects.keep(first.complete).profiles for subjects in subjects_by_cause]
    models = [record.build_predictor() for record in records]
    intervals = incidences(models, profiles, times, survived, alpha)
    causes = np.tile(np.arange(len(records)).repeat(len(times)), len(index))
    columns = {
        "cause": pd.Index(list(fits), tupleize_cols=False)[causes],
        "time": np.tile(times, len(index) * len(records)),
    }
    for name, values in zip(("incidence", "ci_lower", "ci_upper"), intervals, strict=True):
        columns[name] = first.expand(values).ravel()
    return pd.DataFrame(columns).set_axis(index.repeat(len(records) * len(times)))


def plot_cumulative_incidence(
    fits: Mapping[Any, AFTResults],
    new: Any,
    times: Any = None,
    *,
    labels: Any = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw `cumulative_incidence` for each subject and cause, with pointwise confidence bands.

    `times` runs by default up to the last event, and `labels` is by default the subjects' index.
    """
    records = _get_cause_records(fits)
    names, time_label = get_curve_labels(records[0], encode(records[0], new).index, labels)
    times = np.sort(
        validate_points("time", build_time_grid(records, 200) if times is None else times, False)
    )
    table = cumulative_incidence(fits, new, times, alpha=alpha)
    names = [cause if len(names) == 1 else f"{name}: {cause}" for name in names for cause in fits]
    ax, curves = canvas.get_axes(ax, entries=names), table.iloc[:, 1:].to_numpy()
    lines = [canvas.draw_band(ax, *curve.T) for curve in curves.reshape(len(names), -1, 4)]
    canvas.set_axis_labels(ax, time_label, "Cumulative incidence")
    ax.set_ylim(0, None)
    ax.margins(x=0)
    canvas.add_legend(
        ax, [*zip(lines, names, strict=True), *shade_extrapolation(ax, records, times)]
    )
    return ax


class StandardizedIncidence(PopulationEffects):
    """A population's competing risks under each setting; see `standardized_incidence`.

    The methods' arguments are those of `Standardized`.
    """

    def __init__(
        self,
        causes: list[Any],
        imputations: Sequence[Sequence[Record]],
        settings: Any,
        **population_options: Any,
    ) -> None:
        super().__init__(imputations, settings, **population_options)
        self._causes = causes

    def risk(
        self,
        times: Any,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the cumulative incidence of each `cause` at each time, under each setting."""
        times, survived = self._validate_points("time", times, given)
        estimand = incidence_of(self._logged, times, None if survived is None else survived[0])
        causes = pd.Index(self._causes, tupleize_cols=False)
        points = {"cause": causes.repeat(len(times)), "time": np.tile(times, len(causes))}
        table = self._tabulate_estimand(
            estimand,
            points,
            (survived,),
            contrast,
            alpha,
            labels,
            build_monotone_adjustment(times, True),
        )
        return self._flag_late_times(table, "time", survived, contrast)

    def plot(
        self,
        times: Any = None,
        contrast: str | None = None,
        *,
        given: float | None = None,
        alpha: float = 0.05,
        labels: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each cause's incidence under each setting, or its contrasts, with bands."""
        table = partial(self.risk, contrast=contrast, given=given, alpha=alpha)
        return self._draw(table, times, "incidence", contrast, given, labels, ax, self._causes)


def standardized_incidence(
    fits: Mapping[Any, AFTResults | PooledResults],
    settings: Mapping[str, Any] | None = None,
    data: Any = None,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    groups: Any = None,
) -> StandardizedIncidence:
    """Return a population's cumulative incidences, with some columns set to each value in turn.

    Parameters
    ----------
    fits : dict of AFTResults or of PooledResults
        As in `cumulative_incidence`. Pools must come from the same imputed data sets, in order.
    settings, data, weights, weight_type, groups
        As in `AFTResults.get_standardized`.

    Returns
    -------
    StandardizedIncidence
        With `risk` and `plot`.
    """
    pools = list(fits.values()) if isinstance(fits, Mapping) else []
    if len(pools) > 1 and all(isinstance(pooled, PooledResults) for pooled in pools):
        if len({len(pooled.records) for pooled in pools}) > 1:
            raise InputError("Each cause must be pooled over the same imputed data sets.")
        by_data = zip(*(pooled.records for pooled in pools), strict=True)
        imputations = [
            _validate_same_dataset(dict(zip(fits, records, strict=True))) for records in by_data
        ]
    else:
        imputations = [_get_cause_records(fits)]
    population_options = {
        "data": data,
        "weights": weights,
        "weight_type": weight_type,
        "groups": groups,
    }
    return StandardizedIncidence(list(fits), imputations, settings, **population_options)


def _get_cause_records(fits: Mapping[Any, Any]) -> list[Record]:
    """Return the fits' records, after checking that they are of one dataset."""
    by_name = fits if isinstance(fits, Mapping) else {}
    if len(by_name) < 2 or not all(isinstance(fit, AFTResults) for fit in by_name.values()):
        raise InputError(
            "fits must map the names of two or more causes to their fitted results, as in "
            '{"relapse": relapse, "death": death}.'
        )
    return _validate_same_dataset({name: fit.record for name, fit in fits.items()})


def _validate_same_dataset(records: dict[Any, Record]) -> list[Record]:
    if len({record.logged for record in records.values()}) > 1:
        raise InputError("The causes' fits must have the same transform.")
    for (name, first), (second_name, second) in combinations(records.items(), 2):
        pair = f"The fits of {name!r} and {second_name!r}"
        if first.training is not None and second.training is not None:
            zero = max(_get_zero_response(record) for record in (first, second))
            _check_rows(pair, first.training, second.training, zero)
        elif _count_rows(first) != _count_rows(second):
            raise InputError(
                f"{pair} have {first.sample_info.n_rows:,} and {second.sample_info.n_rows:,} "
                f"rows. {_SAME_ROWS}"
            )
    return list(records.values())


_AT_ZERO = "censored at time 0"
_SAME_ROWS = (
    "Fit every cause to the same rows, with the other causes as censoring, and drop rows with "
    "missing values beforehand."
)


def _count_rows(record: Record) -> int:
    """Return the number of rows, including those dropped as censored at time 0."""
    return record.sample_info.n_rows + record.sample_info.dropped.get(_AT_ZERO, 0)


def _get_zero_response(record: Record) -> float:
    """Return the largest stored time that stands for time 0, on the model's scale."""
    surv = record.encoder.outcome
    time = surv.resolution / 2 if surv.rounding == "down" else surv.max_zero_time
    return np.log(time) + 1e-9 if time and record.logged else -np.inf


def _tabulate_outcomes(training: Training, zero: float) -> pd.DataFrame:
    """Return the rows' labels and outcomes in order of time, without those up to `zero`."""
    dataset, index = training.dataset, training.frame.index
    outcome = dataset.outcome
    if outcome.kind == "interval":
        raise InputError(
            "Cumulative incidence needs the time of each failure. Under interval or left "
            "censoring the causes cannot be fitted one at a time."
        )
    columns = {
        "label": index.to_flat_index(),
        "time": outcome.recorded,
        "entry": -np.inf if outcome.entry is None else outcome.entry,
        "weight": dataset.weights / dataset.weights.max(),
        "event": outcome.event,
    }
    # A failure at time 0 leaves its row out of the other causes' fits.
    return pd.DataFrame(columns)[outcome.lower > zero].sort_values("time", kind="stable")


def _check_rows(pair: str, first: Training, second: Training, zero: float) -> None:
    outcomes = [_tabulate_outcomes(training, zero) for training in (first, second)]
    both = pd.concat(outcomes, keys=[0, 1], names=["fit", None])
    both = both.reset_index("fit").reset_index(drop=True)
    both["row"] = pd.factorize(both["label"], use_na_sentinel=False)[0]
    both["copy"] = both.groupby(["fit", "row"]).cumcount()
    labels = pd.Index(both["label"], tupleize_cols=False)
    if (is_unmatched := ~both.duplicated(["row", "copy"], keep=False).to_numpy()).any():
        raise InputError(
            f"{pair} differ: only one has {format_rows(is_unmatched, labels)}. {_SAME_ROWS}"
        )
    first_rows, second_rows = (rows.sort_values(["row", "copy"]) for _, rows in both.groupby("fit"))
    labels, numbers = labels[first_rows.index], ["time", "entry", "weight"]
    if (
        is_different := ~np.isclose(first_rows[numbers], second_rows[numbers], 1e-7, 1e-7).all(
            axis=1
        )
    ).any():
        raise InputError(
            f"{pair} have different times or weights in {format_rows(is_different, labels)}. "
            f"{_SAME_ROWS}"
        )
    if (has_two_events := first_rows["event"].to_numpy() & second_rows["event"].to_numpy()).any():
        raise InputError(
            f"{pair} both have an event in {format_rows(has_two_events, labels)}. Only the first "
            "cause to occur is an event, as in Surv(time, cause == 1) and Surv(time, cause == 2)."
        )
