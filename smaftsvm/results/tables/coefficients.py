"""Tables of the intercept, the linear coefficients and the submodels' coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

from smaftsvm.errors import InputError
from smaftsvm.prediction.quantile_effects import compute_quantile_effects, compute_spread_effects
from smaftsvm.results.arguments import compute_critical_value
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array
from smaftsvm.support.checks import check_choice

COLUMNS = pd.Index(["coef", "se", "z", "pvalue", "ci_lower", "ci_upper", "df"])


@dataclass(frozen=True)
class Coefficients:
    """A block of coefficients with their sampling uncertainty.

    Attributes
    ----------
    names : sequence of str
    coef : ndarray
    sample : ndarray or None
        Their draws, if the fit has any.
    exact : ndarray or None
        Their covariance, if it is not that of the draws.
    df : ndarray
        Each one's t degrees of freedom: infinite for a normal reference, NaN without an interval.
    """

    names: Sequence[str]
    coef: Array
    sample: Array | None
    exact: Array | None
    df: Array

    @classmethod
    def of(cls, record: Record, submodel: str | None = None) -> "Coefficients":
        """Return the intercept and the linear coefficients, or those of one submodel."""
        fit, draws, linear = record.fit, record.estimate.draws, record.names
        if submodel is not None and submodel not in fit.ancillary:
            return cls((), np.empty(0), None, None, np.empty(0))
        names = linear if submodel is None else fit.ancillary[submodel].names
        coef = fit.coef[: len(linear)] if submodel is None else fit.ancillary[submodel].coef
        df = np.full(len(names), np.inf)
        if draws is None:
            return cls(names, coef, None, None, df)
        first, exact = 0, draws.covariance
        if submodel is not None:
            earlier = list(fit.ancillary.values())[: list(fit.ancillary).index(submodel)]
            first = len(linear) + sum(len(other.coef) for other in earlier)
        if exact is not None:
            exact = exact[first : first + len(names), first : first + len(names)]
        if reference := draws.reference:
            # A column has the same cluster degrees of freedom in every submodel.
            df_by_name = dict(zip(linear, reference.single, strict=True))
            df = np.array([df_by_name.get(name, draws.df) for name in names])
        sample = draws.coef[:, : len(linear)] if submodel is None else draws.ancillary[submodel]
        return cls(names, coef, sample, exact, df)

    def covariance(self, left: Array | Sequence[int], right: Array | None = None) -> Array:
        """Return the covariance of some columns, or between two matrices' rows of contrasts."""
        assert self.sample is not None
        if not isinstance(left, np.ndarray):
            if self.exact is not None:
                return self.exact[np.ix_(left, left)]
            return np.atleast_2d(np.cov(self.sample[:, list(left)].T))
        right = left if right is None else right
        if self.exact is not None:
            return left @ self.exact @ right.T
        centered = self.sample - self.sample.mean(axis=0)
        return (centered @ left.T).T @ (centered @ right.T) / (len(centered) - 1)

    def columns(self, alpha: float = 0.05, method: str = "wald") -> Array:
        """Return an array for each of `COLUMNS`."""
        check_choice("method", method, ("wald", "percentile"))
        coef, df, critical = self.coef, self.df, compute_critical_value(alpha)
        if self.sample is None:
            se = np.full(len(coef), np.nan)
        else:
            exact = self.exact
            se = self.sample.std(axis=0, ddof=1) if exact is None else np.sqrt(exact.diagonal())
            se[np.isnan(df)] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            z = coef / se
        is_normal = np.isinf(df).all()
        multiplier = critical if is_normal else -stdtrit(df, alpha / 2)
        lower, upper = coef - multiplier * se, coef + multiplier * se
        if method == "percentile" and self.sample is not None:
            lower, upper = np.quantile(self.sample, [alpha / 2, 1 - alpha / 2], axis=0)
            if not is_normal:
                lower, upper = coef + (np.array([lower, upper]) - coef) * multiplier / critical
        pvalue = 2 * (ndtr(-np.abs(z)) if is_normal else stdtr(df, -np.abs(z)))
        return np.array([coef, se, z, pvalue, lower, upper, df])

    def table(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return the coefficients with their tests and intervals."""
        return pd.DataFrame(self.columns(alpha, method).T, list(self.names), COLUMNS)


def tabulate_coefficients(
    record: Record, alpha: float = 0.05, method: str = "wald"
) -> pd.DataFrame:
    """Return the intercept and the linear coefficients with their tests and intervals."""
    return Coefficients.of(record).table(alpha, method)


def estimate_quantile_effects(record: Record, level: float) -> Coefficients:
    """Return the intercept, and the linear columns' effects on one quantile of the response."""
    if isinstance(level, bool) or not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"quantile must lie between 0 and 1, such as 0.25; got {level!r}.")
    base, fit, draws = Coefficients.of(record), record.fit, record.estimate.draws
    if fit.settings.get("own_quantile") and level != fit.quantile:
        raise InputError(
            f"This fit's slopes belong to the quantile {fit.quantile:g} alone. "
            f'Fit again with fit("quadprog", quantile={level:g}).'
        )
    is_reported = level == fit.quantile and "dist" not in fit.settings
    if "departure" not in fit.ancillary and ("dispersion" not in fit.ancillary or is_reported):
        return base
    names, ancillary = (
        base.names,
        {name: submodel.coef[None] for name, submodel in fit.ancillary.items()},
    )
    coef = base.coef + compute_quantile_effects(fit, names, ancillary, [fit.distribution], level)[0]
    if draws is None or base.sample is None:
        return Coefficients(names, coef, None, None, base.df)
    sample = base.sample + compute_quantile_effects(
        fit, names, draws.ancillary, draws.distributions(), level
    )
    return Coefficients(names, coef, sample, None, base.df)


def estimate_scale_effects(record: Record) -> Coefficients:
    """Return each column's effect on the log scale of the response.

    The departures in scale and in hazard are nearly collinear, so their joint effect is measured
    on the distance between two quantiles within follow-up.
    """
    fit, draws = record.fit, record.estimate.draws
    if "departure" not in fit.ancillary or "dispersion" not in fit.ancillary:
        return Coefficients.of(record, "dispersion")
    names = fit.ancillary["dispersion"].names
    columns = list(dict.fromkeys([*record.names, *fit.ancillary["departure"].names]))
    indices = [columns.index(name) for name in names]
    level = float(
        np.clip(1 - fit.distribution.survival_at(fit.extras["last_event_error"]), 1e-6, 0.75)
    )

    def compute(coefs: dict[str, Array], distributions: list[Any]) -> Array:
        return compute_spread_effects(
            fit, columns, len(record.names), coefs, distributions, (level / 3, level)
        )[:, indices]

    coef = compute(
        {name: submodel.coef[None] for name, submodel in fit.ancillary.items()}, [fit.distribution]
    )[0]
    if draws is None:
        return Coefficients(names, coef, None, None, np.full(len(names), np.inf))
    return Coefficients(
        names,
        coef,
        compute(draws.ancillary, draws.distributions()),
        None,
        np.full(len(names), draws.df),
    )


def tabulate_ratios(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return a table's exponentiated coefficients, called `name`, with intervals and p-values."""
    with np.errstate(over="ignore"):
        exponentiated = np.exp(table[["coef", "ci_lower", "ci_upper"]])
    return exponentiated.rename(columns={"coef": name}).assign(pvalue=table["pvalue"].to_numpy())
