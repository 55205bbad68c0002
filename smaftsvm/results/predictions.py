"""Predicted medians, and the object that gives every prediction with intervals."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.prediction import estimands, pointwise
from smaftsvm.prediction.intervals import compute_critical_value, linked_interval
from smaftsvm.prediction.survival import as_time
from smaftsvm.results.request import PredictionRequest
from smaftsvm.results.subjects import Subjects
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array
from smaftsvm.support.checks import check_choice


def predict_median(record: Record, subjects: Subjects, which: str) -> pd.Series:
    """Return each row's median, as a time or on the model's scale."""
    check_choice("which", which, ("median", "linear"))
    response = record.build_predictor().estimated(subjects.profiles).quantile(None, np.array(0.5))
    values = as_time(response, record.logged and which == "median")
    return pd.Series(subjects.expand(values), subjects.index, name=which)


def _compute_prediction_bound(quantile: Array, bound: Array, median: Array) -> Array:
    """Return a prediction bound, from a quantile of time and its outer confidence bound.

    A new subject's error and the error of estimation are independent, so their variances add.
    """
    with np.errstate(invalid="ignore"):
        margin = bound - quantile
        widened = median + np.copysign(
            np.hypot(quantile - median, margin), margin + quantile - median
        )
    return np.where(np.isfinite(median) & np.isfinite(bound), widened, bound)


class IntervalPredictions(ABC):
    """Predictions with confidence intervals, as a row for each subject and point."""

    def survival(self, times: Any, *, given: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_survival` with confidence intervals, by subject and time."""
        return self._tabulate(estimands.Survival, times, given, alpha)

    def quantile(self, q: Any = 0.5, *, given: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_quantile` with confidence intervals, by subject and level."""
        return self._tabulate(estimands.Quantile, q, given, alpha)

    def rmst(self, tau: Any, *, given: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_rmst` with confidence intervals, by subject and horizon."""
        return self._tabulate(estimands.RestrictedMean, tau, given, alpha)

    def hazard(self, times: Any, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_hazard` with confidence intervals, by subject and time."""
        return self._tabulate(estimands.HazardRate, times, None, alpha)

    def mean(self, *, given: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_mean` with confidence intervals, by subject."""
        return self._tabulate(estimands.Mean, None, given, alpha)

    def cured(self, *, given: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return `AFTResults.predict_cured` with confidence intervals, by subject."""
        return self._tabulate(estimands.Cured, None, given, alpha)

    @abstractmethod
    def _tabulate(
        self, estimand_class: type[estimands.Pointwise], points: Any, given: Any, alpha: float
    ) -> pd.DataFrame: ...


class Prediction(IntervalPredictions):
    """Predictions with intervals for some rows, as returned by `AFTResults.get_prediction`.

    Every frame keeps the subjects' index and has two flags. ``extrapolated`` means that a numeric
    input is outside its training range or that the time is after the last event.
    ``parametric_tail`` means that the value depends on the error distribution beyond the range of
    the training residuals. Confidence intervals are NaN for a fit without standard errors.
    """

    def __init__(self, record: Record, subjects: Subjects, which: str) -> None:
        check_choice("which", which, ("median", "linear"))
        self._record, self._subjects, self._which = record, subjects, which

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each median with a confidence interval, and a new subject's prediction interval.

        Parameters
        ----------
        alpha : float
            Both intervals have coverage 1 - alpha.

        Returns
        -------
        DataFrame
            The median with `ci_lower` and `ci_upper`; the prediction interval `obs_ci_lower` and
            `obs_ci_upper`; the median's two flags; and `obs_parametric_tail`, the flag of the
            upper prediction bound.
        """
        record, subjects = self._record, self._subjects
        compute_critical_value(alpha)
        request = PredictionRequest(
            record, subjects, estimands.Quantile, [alpha / 2, 0.5, 1 - alpha / 2]
        )
        intervals = pointwise.intervals(
            request.estimand, request.model, subjects.profiles, alpha, linked_interval
        )
        (low, median, high), lower, upper = (values.T for values in intervals)
        values = {
            self._which: median,
            "ci_lower": lower[1],
            "ci_upper": upper[1],
            "obs_ci_lower": _compute_prediction_bound(low, lower[0], median),
            "obs_ci_upper": _compute_prediction_bound(high, upper[2], median),
        }
        logged = record.logged and self._which == "median"
        columns: dict[str, Any] = {name: as_time(column, logged) for name, column in values.items()}
        flags = request.compute_flags()
        columns |= {name: flag[:, 1] for name, flag in flags.items()}
        columns["obs_parametric_tail"] = flags["parametric_tail"][:, 2]
        return pd.DataFrame({k: subjects.expand(v) for k, v in columns.items()}, subjects.index)

    def _tabulate(
        self, estimand_class: type[estimands.Pointwise], points: Any, given: Any, alpha: float
    ) -> pd.DataFrame:
        return PredictionRequest(
            self._record, self._subjects, estimand_class, points, given, True
        ).to_long_frame(alpha)
