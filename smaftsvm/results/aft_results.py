"""The results object of all three models: a facade over this package's modules."""

import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.formula import Prepared
from smaftsvm.inference.records import Estimate
from smaftsvm.prediction import estimands
from smaftsvm.results import predictions
from smaftsvm.results.coefficient_results import CoefficientResults
from smaftsvm.results.effects import Effects
from smaftsvm.results.plots.accessor import Plots
from smaftsvm.results.predictions import Prediction
from smaftsvm.results.refitting import Refitter, UnavailableRefitter
from smaftsvm.results.request import PredictionRequest
from smaftsvm.results.subjects import encode
from smaftsvm.results.tables import diagnostics, random_effects, smooths
from smaftsvm.results.tables.calibration import tabulate_calibration
from smaftsvm.results.tables.rendering import AFTSummary
from smaftsvm.results.tables.summary import summarize
from smaftsvm.storage import archive
from smaftsvm.storage.record import Record, make_record


@dataclass(frozen=True)
class ModelLabels:
    """What statsmodels' ``summary_col`` reads from a model, for results without a model."""

    endog_names: str
    exog_names: list[str]


class AFTResults(Effects, CoefficientResults):
    """A fitted accelerated failure time model, as returned by a model's ``fit``.

    Wherever `new` is taken, it is a data frame with the formula's columns, and None means the
    training rows. Outputs keep its index and order, with NaN where a row has a missing value.
    If the model has an `id` and `new` has that column and the start, its rows are the subjects'
    episodes, and predictions have a row for each subject, indexed by id.
    """

    def __init__(
        self,
        estimate: Estimate,
        prepared: Prepared,
        *,
        model_name: str,
        model: Any = None,
        refitter: Refitter | None = None,
    ) -> None:
        self._set_state(make_record(estimate, prepared, model_name), model, refitter)

    def _set_state(
        self, record: Record, model: Any = None, refitter: Refitter | None = None
    ) -> "AFTResults":
        self.record, self._model, self._refitter = record, model, refitter
        return self

    def __repr__(self) -> str:
        return f"<AFTResults of {self.record.sample_info.model_name}: {self.formula:.200}>"

    @property
    def model(self) -> Any:
        """The model; after loading or `remove_data`, only its labels."""
        return self._model or ModelLabels(self.record.encoder.outcome_name, self.record.names)

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self.record.encoder.formula

    @property
    def nobs(self) -> int:
        """The number of subjects, each counted as often as its frequency weight says."""
        return self.record.sample_info.nobs

    @property
    def n_events(self) -> int:
        """The number of events, counted like `nobs`."""
        return self.record.sample_info.n_events

    @property
    def dropped(self) -> dict[str, int]:
        """The number of rows left out, by reason."""
        return dict(self.record.sample_info.dropped)

    @property
    def converged(self) -> bool:
        """Whether the fit converged."""
        return bool(self.record.fit.converged)

    @property
    def edf(self) -> float:
        """Effective degrees of freedom of the whole model."""
        return float(self.record.fit.edf)

    @property
    def llf(self) -> float:
        """The log likelihood of the times as given; NaN for an estimator that has none."""
        return float(self.record.fit.llf)

    @property
    def aic(self) -> float:
        """Akaike's criterion; it counts `edf` and the distribution's and submodels' parameters."""
        return -2 * self.llf + 2 * float(self.record.fit.extras.get("all_edf", np.nan))

    @property
    def quantile(self) -> float:
        """The quantile of time that `params` describes: 0.5, unless the fit is of another."""
        return float(self.record.fit.quantile)

    @property
    def gacv(self) -> float:
        """The fit's generalized approximate cross-validation score."""
        return float(self.record.fit.gacv)

    @property
    def settings(self) -> dict[str, Any]:
        """The fit's settings, such as its backend, loss or number of components."""
        return dict(self.record.fit.settings)

    @property
    def tuning(self) -> pd.DataFrame:
        """Every candidate that tuning evaluated; the column `chosen` flags the selected one."""
        return pd.DataFrame(self.record.fit.tuning)

    @property
    def smooths(self) -> pd.DataFrame:
        """Each smooth's kernel, σ², C and edf, with p-values for no effect and for linearity."""
        return smooths.tabulate_smooths(self.record)

    @property
    def shrunken(self) -> pd.DataFrame:
        """The variance of each ``re()`` term's levels and of each ``ridge()``'s sum, with edf."""
        return random_effects.tabulate_variances(self.record)

    def random_effects(self, term: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each level's effect in a ``re()`` term; name the term if there are several."""
        return random_effects.tabulate_level_effects(self.record, term, alpha)

    @property
    def scores(self) -> pd.DataFrame:
        """The training rows' scores on each component of partial least squares."""
        return self._tabulate_components(
            "scores", self.record.require_training("scores").frame.index
        )

    @property
    def loadings(self) -> pd.DataFrame:
        """Each covariate's loading on each component of partial least squares."""
        return self._tabulate_components("loadings", self.record.names[1:])

    @property
    def x_weights(self) -> pd.DataFrame:
        """Each covariate's weight in each component of partial least squares."""
        return self._tabulate_components("x_weights", self.record.names[1:])

    def _tabulate_components(self, name: str, index: Any) -> pd.DataFrame:
        if name not in self.record.fit.extras:
            raise AttributeError(f"Only a PLSAFT fit has {name}.")
        values = self.record.fit.extras[name]
        columns = pd.RangeIndex(1, values.shape[1] + 1, name="component")
        return pd.DataFrame(values, index, columns, copy=True)

    @property
    def plot(self) -> Plots:
        """The plots of effects, predictions, checks and tuning."""
        return Plots(self.record, self.refit)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        title: str | None = None,
        max_rows: int = 50,
        labels: Any = None,
    ) -> AFTSummary:
        """Return the tables of the fit, with `as_text`, `as_html`, `as_latex` and `as_csv`.

        Parameters
        ----------
        alpha : float
            Intervals have coverage 1 - alpha.
        title : str, optional
        max_rows : int
            The maximum number of linear coefficients to show, selected by the largest ``abs(z)``.
        labels : dict, optional
            New names, such as ``{"arm": "Treatment", ("arm", 1): "Drug"}``. A key is a column, a
            term, a coefficient, or a column with one of its levels.
        """
        return summarize(self.record, alpha, title, max_rows, labels)

    @property
    def _records(self) -> list[Record]:
        return [self.record]

    @property
    def _results(self) -> "AFTResults":
        # statsmodels' MICE takes every results object for a wrapper.
        return self

    @property
    def fittedvalues(self) -> pd.Series:
        """The training rows' predicted median times."""
        return self.predict()

    def predict(self, new: Any = None, which: str = "median") -> pd.Series:
        """Return each row's median time, or with ``which="linear"`` that on the model's scale."""
        return predictions.predict_median(self.record, encode(self.record, new), which)

    def get_prediction(self, new: Any = None, which: str = "median") -> Prediction:
        """Return an object that gives every kind of prediction with intervals and flags."""
        return Prediction(self.record, encode(self.record, new), which)

    def predict_survival(self, new: Any = None, times: Any = None, *, given: Any = None) -> Any:
        """Return P(T > time), with a row for each subject and a column for each of `times`.

        With `given`, a time already survived (one for all rows or one for each), this describes
        remaining life: P(T > given + time | T > given).
        """
        return self._build_request(new, estimands.Survival, times, given).to_wide_frame(False)

    def predict_quantile(self, new: Any = None, q: Any = 0.5, *, given: Any = None) -> Any:
        """Return the time t with P(T ≤ t) = q: a Series, or a frame for a list of `q`.

        With `given`, a time already survived, it is that quantile of remaining life. A quantile
        is infinite if `q` exceeds one minus the cure fraction.
        """
        request = self._build_request(new, estimands.Quantile, q, given)
        return request.to_wide_frame(single=not pd.api.types.is_list_like(q))

    def predict_rmst(self, new: Any = None, tau: Any = None, *, given: Any = None) -> Any:
        """Return the restricted mean E[min(T, tau)]: a Series, or a frame for a list of `tau`.

        With `given`, a time already survived, it is the mean time lived of the next `tau`.
        """
        request = self._build_request(new, estimands.RestrictedMean, tau, given)
        return request.to_wide_frame(single=not pd.api.types.is_list_like(tau))

    def predict_hazard(self, new: Any = None, times: Any = None) -> pd.DataFrame:
        """Return the hazard per unit of time: a row for each subject, a column for each time."""
        return self._build_request(new, estimands.HazardRate, times, None).to_wide_frame(False)

    def predict_mean(self, new: Any = None, *, given: Any = None) -> pd.Series:
        """Return the mean time, which is infinite under a heavy tail or a cure fraction.

        Unlike `predict_rmst`, it depends on the error distribution beyond follow-up. With `given`,
        a time already survived, it is the mean residual life.
        """
        return self._build_request(new, estimands.Mean, None, given).to_wide_frame(True)

    def predict_cured(self, new: Any = None, *, given: Any = None) -> pd.Series:
        """Return the probability of cure, optionally conditional on survival to `given`."""
        return self._build_request(new, estimands.Cured, None, given).to_wide_frame(True)

    def _build_request(
        self, new: Any, estimand_class: type[estimands.Pointwise], points: Any, given: Any
    ) -> PredictionRequest:
        return PredictionRequest(
            self.record, encode(self.record, new), estimand_class, points, given
        )

    def residuals(self, new: Any = None) -> pd.DataFrame:
        """Return each row's residuals.

        Returns
        -------
        DataFrame
            `residual` (the response minus the median of those who fail, on the model's scale),
            `standardized` (that divided by the row's scale), `martingale` (the event indicator
            minus the cumulative hazard since entry) and `event`. The first two are lower bounds
            for a censored row, and are taken at the fitted median within a censoring interval.
        """
        return diagnostics.tabulate_residuals(self.record, new)

    @property
    def resid(self) -> pd.Series:
        """The training rows' residuals on the model's scale; `residuals` adds the event flags."""
        return self.residuals()["residual"]

    def concordance(self, new: Any = None, *, weights: Any = None) -> float:
        """Return Harrell's C: the fraction of comparable pairs that are concordant.

        A failure is compared with the rows under observation that are known to outlive it.
        Training rows keep their weights, and rows of `new` count once, unless `weights` is given.
        Without `new`, each row's ``re()`` and ``ridge()`` effects are predicted by the other rows.
        """
        return diagnostics.compute_concordance(self.record, new, weights)

    def brier_score(self, new: Any = None, times: Any = None, *, weights: Any = None) -> pd.Series:
        """Return the Brier score at `times`, by default the deciles of the event times.

        The scored rows have inverse probability weights for censoring and delayed entry. `weights`
        is as in `concordance`.
        """
        return diagnostics.compute_brier_score(self.record, new, times, weights)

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
    ) -> pd.DataFrame:
        """Return predicted and observed risk by a time, in groups of similar predicted risk.

        Parameters
        ----------
        time : float
        new : DataFrame, optional
            Rows with their outcomes; by default the training rows.
        folds : int, optional
            Predicts each training row from a refit without its fold; `seed` assigns the folds.
        bins : int, optional
            The number of groups of equal size. By default 3 to 10, by the number of events.
        weights : array_like, optional
            As in `concordance`.
        alpha : float
        seed : int
        n_jobs : int, optional
            Number of joblib workers for the refits. It never changes the result.

        Returns
        -------
        DataFrame
            A row for each group: its `size`, its mean `predicted` risk, and the `observed` risk
            with `ci_lower` and `ci_upper`, which are NaN if its follow-up ends before `time`.
            With time-varying covariates, subjects are grouped by their first row, `predicted`
            follows the observed paths, and `observed_events` and `expected_events` are added.
        """
        return tabulate_calibration(
            self.record, self.refit, time, new, folds, bins, weights, alpha, seed, n_jobs
        )

    @property
    def refit(self) -> Refitter:
        """A callable that refits the model to given training row indices, with no covariance.

        Unlike the results, it keeps the model when it is sent to another process.
        """
        return self._refitter or UnavailableRefitter()

    def remove_data(self) -> None:
        """Remove the training rows, their index and the model; new data can still be predicted."""
        self._set_state(self.record.without_rows())

    def save(self, fname: archive.File, remove_data: bool = False) -> None:
        """Write the results to a path, which is replaced in one step, or to a binary file.

        With `remove_data` the file leaves out the training rows, and this object keeps them.
        """
        archive.write(self.record.without_rows() if remove_data else self.record, fname)

    @staticmethod
    def load(fname: archive.File, environment: Mapping[str, Any] | None = None) -> "AFTResults":
        """Read what `save` wrote; see `smaftsvm.load`."""
        return load(fname, environment)

    def __reduce__(self) -> tuple[Any, ...]:
        saved = io.BytesIO()
        self.save(saved)
        return load, (saved.getvalue(),)

    # A copy stays in this process, so it keeps the model and the formula's local functions.
    def __copy__(self) -> "AFTResults":
        return object.__new__(AFTResults)._set_state(self.record, self._model, self._refitter)

    def __deepcopy__(self, memo: dict[int, Any]) -> "AFTResults":
        record = copy.deepcopy(self.record, memo)
        return object.__new__(AFTResults)._set_state(record, self._model, self._refitter)


def load(fname: archive.File | bytes, environment: Mapping[str, Any] | None = None) -> AFTResults:
    """Read results that `AFTResults.save` wrote.

    A formula is Python code and is run to predict, so load only files that you trust.

    Parameters
    ----------
    fname : path, binary file or bytes
    environment : dict, optional
        Functions of your own that the formula calls and that cannot be imported, by name.
    """
    return object.__new__(AFTResults)._set_state(archive.read(fname, environment))


# Pickles name this function, and must not depend on which file defines it.
load.__module__ = "smaftsvm.results"
