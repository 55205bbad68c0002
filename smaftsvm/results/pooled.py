"""Fits to imputed data sets, combined by Rubin's rules."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.prediction import estimands, pointwise
from smaftsvm.prediction.intervals import one_standard_error
from smaftsvm.prediction.pooling import Wald, pool_estimates
from smaftsvm.results.aft_results import AFTResults
from smaftsvm.results.effects import Effects
from smaftsvm.results.labels import Labels
from smaftsvm.results.plots.effects import EffectPlots
from smaftsvm.results.predictions import IntervalPredictions
from smaftsvm.results.request import PredictionRequest
from smaftsvm.results.subjects import encode
from smaftsvm.results.tables.coefficients import (
    Coefficients,
    estimate_quantile_effects,
    tabulate_ratios,
)
from smaftsvm.results.tables.pooled_coefficients import pool_blocks, pool_coefficients, to_wald
from smaftsvm.results.tables.rendering import AFTSummary
from smaftsvm.results.tables.summary import summarize_pooled
from smaftsvm.storage.record import Record


def pool(fits: Iterable[AFTResults]) -> "PooledResults":
    """Combine fits of one model to several imputed data sets, by Rubin's rules.

    Parameters
    ----------
    fits : list of AFTResults
        Two or more, with standard errors. They must differ, and drop no incomplete row.

    Returns
    -------
    PooledResults
    """
    if isinstance(fits, Mapping):
        fits = fits.values()
    fits = list(fits) if isinstance(fits, Iterable) else []
    if len(fits) < 2 or not all(isinstance(fit, AFTResults) for fit in fits):
        raise InputError("pool needs a list of two or more fits, one for each imputed data set.")
    first = _get_shared_properties(fits[0].record)
    for number, fit in enumerate(fits, 1):
        fit.record.require_draws("pool")
        for (name, advice), value in _get_shared_properties(fit.record).items():
            if value != first[name, advice]:
                raise InputError(
                    f"Fits 1 and {number} differ in their {name}: {first[name, advice]!r:.200} "
                    f"and {value!r:.200}. {advice}"
                )
    records = [fit.record for fit in fits]
    _validate_imputations(records)
    return PooledResults(records)


def _validate_imputations(records: list[Record]) -> None:
    """Raise unless the fits can be of different completed copies of one dataset."""
    for number, record in enumerate(records, 1):
        if row_count := record.sample_info.dropped.get("missing values"):
            raise InputError(
                f"Fit {number} dropped {row_count:,} rows with missing values, so its data were "
                "not fully imputed. Impute every column that the model uses, and remove rows "
                "without an outcome before fitting."
            )
    first, *others = (record.fit.coef for record in records)
    if all(coef.shape == first.shape and np.allclose(coef, first, 1e-9, 0) for coef in others):
        raise InputError(
            f"The {len(records)} fits are identical, so they carry no variance between "
            "imputations. Draw each imputation at random, as "
            "IterativeImputer(sample_posterior=True, random_state=seed) does with a different "
            "seed each time. If the model uses no imputed column, report one fit."
        )


def _get_shared_properties(record: Record) -> dict[tuple[str, str], Any]:
    """Return the properties that the fits must share, keyed by name and suggested fix."""
    advice, fit = "Fit the same model to each completed copy of the same rows.", record.fit
    cure = fit.ancillary["cure"].names if "cure" in fit.ancillary else None
    return {
        ("outcome", advice): (record.encoder.outcome_name, record.encoder.transform),
        ("terms", advice): [*record.names, *(smooth.name for smooth in fit.smooths)],
        ("model", advice): (
            record.sample_info.model_name,
            *map(fit.settings.get, ("censoring", "dist")),
        ),
        ("number of subjects", advice): record.sample_info.nobs,
        ("quantile", advice): fit.quantile,
        ("cure formula", "Give all the fits one formula as cure=, or none."): cure,
    }


class PooledPrediction(IntervalPredictions):
    """Predictions pooled on their link scales, as `PooledResults.get_prediction` gives them."""

    def __init__(self, records: list[Record], new: Any) -> None:
        self._fits = [(record, encode(record, new)) for record in records]

    def _tabulate(
        self, estimand_class: type[estimands.Pointwise], points: Any, given: Any, alpha: float
    ) -> pd.DataFrame:
        parts = []
        for record, subjects in self._fits:
            request = PredictionRequest(record, subjects, estimand_class, points, given, True)
            profiles, draws = request.subjects.profiles, record.require_draws("pool")
            estimate, _, upper = pointwise.intervals(
                request.estimand, request.model, profiles, alpha, one_standard_error
            )
            with np.errstate(invalid="ignore"):
                parts.append(Wald(estimate.T, (upper - estimate).T, draws.df))
        estimate, *bounds = pool_estimates(parts, record.residual_df).interval(alpha)
        # Time zero, and a quantile that is never reached, have no standard error.
        bounds = [np.where(np.isinf(estimate), estimate, bound) for bound in bounds]
        return request.build_long_frame(
            [request.estimand.reported(values).T for values in (estimate, *bounds)]
        )


class PooledResults(Effects):
    """Fits to imputed data sets, combined; see `smaftsvm.pool`.

    Tests and intervals use the t distribution with Barnard and Rubin's degrees of freedom.
    """

    use_t = True

    def __init__(self, records: list[Record]) -> None:
        self.records = records

    def __repr__(self) -> str:
        return (
            f"<PooledResults of {len(self.records)} fits: {self.records[0].encoder.formula:.200}>"
        )

    @property
    def _records(self) -> list[Record]:
        return self.records

    @cached_property
    def _block(self) -> Coefficients:
        return pool_coefficients(self.records)

    def _get_column(self, name: str) -> pd.Series:
        return self._block.table()[name].rename(None)

    @property
    def nobs(self) -> int:
        """The number of subjects in each data set."""
        return self.records[0].sample_info.nobs

    @property
    def params(self) -> pd.Series:
        """The mean over the fits of the intercept and the linear coefficients."""
        return self._get_column("coef")

    @property
    def bse(self) -> pd.Series:
        """Standard errors, from the variance within and between the fits."""
        return self._get_column("se")

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient divided by its standard error."""
        return self._get_column("z")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`, on `degrees_of_freedom`."""
        return self._get_column("pvalue")

    @property
    def degrees_of_freedom(self) -> pd.Series:
        """Barnard and Rubin's degrees of freedom for each of `params`."""
        return self._get_column("df")

    @property
    def frac_miss_info(self) -> pd.Series:
        """Each coefficient's fraction of missing information."""
        within = np.mean([to_wald(Coefficients.of(r)).se ** 2 for r in self.records], axis=0)
        df = self.degrees_of_freedom
        return 1 - within / self.bse**2 * (df + 1) / (df + 3)

    def cov_params(self) -> pd.DataFrame:
        """Return the total covariance of `params`."""
        names = list(self._block.names)
        return pd.DataFrame(self._block.exact, names, names, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return confidence intervals for `params`, in columns 0 and 1."""
        return self._block.table(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def time_ratios(
        self, alpha: float = 0.05, *, quantile: float | None = None, labels: Any = None
    ) -> pd.DataFrame:
        """Return exp(β) with confidence intervals, as `AFTResults.time_ratios` does."""
        first, block = self.records[0], self._block
        first.require_log_scale()
        if quantile is not None:
            block = pool_blocks(
                [estimate_quantile_effects(record, quantile) for record in self.records], first
            )
        return Labels(first, labels).rows(
            tabulate_ratios(block.table(alpha).iloc[1:], "time_ratio")
        )

    def cure_ratios(self, alpha: float = 0.05, *, labels: Any = None) -> pd.DataFrame:
        """Return the odds ratios of cure, as `AFTResults.cure_ratios` does."""
        self.records[0].require_cure()
        table = pool_coefficients(self.records, "cure").table(alpha)
        return Labels(self.records[0], labels).rows(tabulate_ratios(table.iloc[1:], "odds_ratio"))

    def get_prediction(self, new: Any = None) -> PooledPrediction:
        """Return an object that gives pooled predictions with confidence intervals."""
        return PooledPrediction(self.records, new)

    def predict_survival(self, new: Any = None, times: Any = None, *, given: Any = None) -> Any:
        """Return the pooled P(T > time), with a row for each subject and a column for each time."""
        requests = [
            PredictionRequest(r, encode(r, new), estimands.Survival, times, given)
            for r in self.records
        ]
        linked = [
            pointwise.estimates(
                request.estimand, request.model, request.subjects.profiles, linked=True
            )
            for request in requests
        ]
        return requests[0].to_wide_frame(
            False, requests[0].estimand.reported(np.mean(linked, axis=0))
        )

    @property
    def plot(self) -> EffectPlots:
        """The plots of pooled effects: forest, smooth and contrasts."""
        return EffectPlots(self.records)

    def summary(
        self, alpha: float = 0.05, *, title: str | None = None, labels: Any = None
    ) -> AFTSummary:
        """Return the pooled tables, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
        missing_information = self.frac_miss_info.to_numpy()
        return summarize_pooled(self.records, missing_information, alpha, title, labels)
