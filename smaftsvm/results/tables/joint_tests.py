"""Wald tests of several coefficients at once."""

import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, fdtri
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import WaldTestResults
from statsmodels.tools.sm_exceptions import ValueWarning

from smaftsvm.errors import InputError
from smaftsvm.formula.hierarchy import list_tested_columns
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array

MAX_COVARIANCE_SIZE = 5_000
MAX_CHI_SQUARE_RANK = 5  # Up to this rank, Wald's statistic is referred to χ².


class JointTest(NamedTuple):
    """A χ² test, or an F test if `df_denom` is finite; NaN where the data cannot support one."""

    statistic: float
    pvalue: float
    df_constraint: float
    df_denom: float = np.inf


def _invert_covariance(covariance: Array) -> tuple[Array, int]:
    """Return a generalized inverse and the rank, both found on the scale of correlations."""
    sd = np.sqrt(np.diag(covariance))
    units = np.outer(sd, sd) + 1e-300
    values, vectors = np.linalg.eigh(covariance / units)
    is_nonzero = values > 1e-12 * values[-1]
    return (vectors[:, is_nonzero] / values[is_nonzero]) @ vectors[:, is_nonzero].T / units, int(
        is_nonzero.sum()
    )


def _compute_wishart_df(record: Record, block: Coefficients, columns: Sequence[int]) -> float:
    """Return the degrees of freedom of these columns' covariance."""
    reference = record.require_draws("A test").reference
    if reference is None or len(columns) == 1:
        return float(block.df[columns[0]])
    # A column has the same cluster degrees of freedom in every submodel.
    indices = {name: index for index, name in enumerate(record.names)}
    linear_indices = [indices[block.names[j]] for j in columns if block.names[j] in indices]
    if len(linear_indices) < len(columns):
        return float(block.df[list(columns)].min())
    contrasts = np.zeros((len(linear_indices), len(indices)))
    contrasts[np.arange(len(linear_indices)), linear_indices] = 1.0
    return reference.of(contrasts)


def _compute_denominator_df(df: float, rank: int) -> float:
    """Return the denominator's degrees of freedom of Hotelling's T², or NaN if below one."""
    return df - rank + 1 if df >= rank else np.nan


def _compute_pvalue(record: Record, block: Coefficients, statistic: float, rank: int) -> float:
    """Return the p-value of Wald's statistic, from the F distribution if `rank` is large.

    An error in the scale moves all of the statistic's terms at once, which gives it a heavier
    tail than χ². The covariance already has the variance of Student's t, df / (df - 2), as a
    factor, so that is removed first.
    """
    draws = record.require_draws("A test")
    is_uncorrected = draws.cov_type == "nonrobust" or (block.exact is None and draws.refitted)
    if rank <= MAX_CHI_SQUARE_RANK or is_uncorrected:
        return float(chdtrc(rank, statistic))
    df = max(record.sample_info.n_events - record.fit.edf, 4.0)
    return float(fdtrc(rank, df, statistic / rank * df / (df - 2)))


def compute_joint_test(record: Record, block: Coefficients, columns: Sequence[int]) -> JointTest:
    """Test that some coefficients are all zero."""
    draws, coef = record.require_draws("A test"), block.coef[list(columns)]
    count, df = len(draws.coef), _compute_wishart_df(record, block, columns)
    if block.exact is None and len(columns) >= count:
        return JointTest(np.nan, np.nan, len(columns))
    inverse, rank = _invert_covariance(block.covariance(columns))
    statistic = float(coef @ inverse @ coef)
    if df != np.inf:
        denominator_df = _compute_denominator_df(df, len(columns))
        statistic *= denominator_df / (df * rank)
        return JointTest(
            statistic, float(fdtrc(rank, denominator_df, statistic)), len(columns), denominator_df
        )
    if block.exact is None and draws.refitted and draws.cov_type == "bootstrap" and rank > 1:
        # Inverting a covariance from few replicates inflates χ². Hotelling's T² corrects that.
        denominator_df = max(count - rank, 1)
        pvalue = fdtrc(rank, denominator_df, statistic * denominator_df / (rank * (count - 1)))
        return JointTest(statistic, float(pvalue), rank)
    return JointTest(statistic, _compute_pvalue(record, block, statistic, rank), rank)


def compute_term_tests(
    record: Record, skip_single: bool = False, combine_terms: Sequence[str] = ()
) -> dict[str, JointTest]:
    """Return a Wald test for each linear term, and for each group named in `combine_terms`.

    A term's test includes the interactions that contain it.
    """
    record.require_draws("wald_test_terms")
    terms: dict[str, tuple[int, ...]] = {"Intercept": (0,)}
    for name, columns in record.encoder.terms.items():
        terms[name] = tuple(column + 1 for column in columns)
    with_interactions = terms | {
        name: tuple(column + 1 for column in columns)
        for name, columns in list_tested_columns(record.encoder.linear).items()
    }
    tested = {
        name: indices for name, indices in with_interactions.items() if len(indices) > skip_single
    }
    for part in combine_terms:
        columns = tuple(column for name in terms if part in name for column in terms[name])
        if not columns:
            raise InputError(f"combine_terms: no linear term's name contains {part!r}.")
        tested[f"{part} (combined)" if part in tested else part] = columns
    block = Coefficients.of(record)
    return {name: compute_joint_test(record, block, columns) for name, columns in tested.items()}


def tabulate_wald_tests(
    record: Record, tests: dict[str, JointTest], extra: dict[str, Any]
) -> WaldTestResults:
    """Return statsmodels' table of the linear terms' `tests`, the smooths and any `extra` tests."""
    draws = record.require_draws("wald_test_terms")
    for test in record.tests:
        # The record also has score tests of the linear terms.
        if test.hypothesis == "no effect" and test.term not in record.encoder.terms:
            tests[test.term] = JointTest(test.statistic, test.pvalue, test.df)
            if draws.reference:
                statistic = fdtri(test.df, draws.df, 1 - max(test.pvalue, 1e-15))
                tests[test.term] = JointTest(statistic, test.pvalue, test.df, draws.df)
    for name, result in extra.items():
        sizes = (
            (result.df_num, result.df_denom) if result.distribution == "F" else (result.df_denom,)
        )
        tests[name] = JointTest(result.statistic, result.pvalue, *sizes)
    table = pd.DataFrame(list(tests.values()), list(tests), list(JointTest._fields), dtype=float)
    if draws.reference:
        return WaldTestResults(None, "F", None, table=table)
    return WaldTestResults(None, "chi2", None, table=table.drop(columns="df_denom"))


class Contrasts(LikelihoodModelResults):
    """The tests of statsmodels on bare arrays, forming no more covariance than is asked for."""

    def __init__(self, record: Record, purpose: str, df_resid: float) -> None:
        self.draws, self.record = record.require_draws(purpose), record
        self.block = Coefficients.of(record)
        self.df_resid: Any = df_resid
        labels = SimpleNamespace(data=SimpleNamespace(cov_names=record.names))
        # statsmodels only asks whether a covariance exists, then calls cov_params.
        super().__init__(labels, self.block.coef, normalized_cov_params=NotImplemented)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Array:
        """Return a covariance as statsmodels does."""
        if r_matrix is not None:
            self.contrasts = np.atleast_2d(np.asarray(r_matrix, dtype=float))
        if cov_p is not None:
            return super().cov_params(r_matrix, column, scale, np.asarray(cov_p), other)
        selected = np.arange(len(self.params))[slice(None) if column is None else column]
        size = selected.size if r_matrix is None else len(self.contrasts)
        if size > MAX_COVARIANCE_SIZE:
            raise InputError(
                f"A covariance matrix of {size:,} coefficients is past the limit of "
                f"{MAX_COVARIANCE_SIZE:,}. Choose some with column=, or use bse or draws."
            )
        if r_matrix is None or column is not None:
            matrix = self.block.covariance(selected.ravel().tolist()).reshape(selected.shape * 2)[
                ()
            ]
        else:
            right = None if other is None else np.asarray(other, dtype=float)
            matrix = self.block.covariance(np.asarray(r_matrix, dtype=float), right)
        return matrix * (1 if scale is None else scale)

    def _parse_hypothesis(self, r_matrix: Any) -> Array:
        # A t test parses the hypothesis, in any of its forms, and asks for its covariance.
        self.t_test(r_matrix, use_t=False)
        return self.contrasts

    def single_tests(self, r_matrix: Any, cov_p: Any, use_t: bool | None) -> Any:
        """Return statsmodels' t tests, each on its own degrees of freedom."""
        if (reference := self.draws.reference) is None or use_t is False:
            return self.t_test(r_matrix, cov_p=cov_p, use_t=use_t)
        df = np.array([reference.of(row[None]) for row in self._parse_hypothesis(r_matrix)])
        self.df_resid = df if len(df) > 1 else df[0]
        tests = self.t_test(r_matrix, cov_p=cov_p, use_t=True)
        if np.isnan(df).any():
            tests.sd = np.where(np.isnan(df).reshape(np.shape(self.df_resid)), np.nan, tests.sd)
            tests.statistic = tests.tvalue = tests.tvalue + 0 * tests.sd
        return tests

    def joint_test(self, r_matrix: Any, cov_p: Any, invcov: Any, **options: Any) -> Any:
        """Return statsmodels' Wald test, with a rank that does not depend on covariates' units."""
        if cov_p is not None or invcov is not None:
            return self.wald_test(r_matrix, cov_p=cov_p, invcov=invcov, **options)
        size = len(self._parse_hypothesis(r_matrix))
        if self.block.exact is None and size >= len(self.draws.coef):
            raise InputError(
                f"A joint test of {size} restrictions needs many more draws than the "
                f"{len(self.draws.coef)} of this fit. Fit again with n_boot={20 * size}."
            )
        invcov, rank = _invert_covariance(self.cov_params(self.contrasts))
        if rank < size:
            warnings.warn(
                "covariance of constraints does not have full rank. The number of constraints "
                f"is {size}, but rank is {rank}",
                ValueWarning,
                stacklevel=3,
            )
        options["df_constraints"] = options.get("df_constraints") or rank
        if self.draws.reference is not None and options["use_f"] is not False:
            df = self.draws.reference.of(self.contrasts)
            self.df_resid, options["use_f"] = _compute_denominator_df(df, rank), True
            invcov = invcov * self.df_resid / df
        elif self.draws.reference is None and not options["use_f"]:
            test = self.wald_test(r_matrix, invcov=invcov, **options)
            statistic, df = np.asarray(test.statistic).item(), options["df_constraints"]
            test.pvalue = np.float64(_compute_pvalue(self.record, self.block, statistic, df))
            return test
        return self.wald_test(r_matrix, invcov=invcov, **options)
