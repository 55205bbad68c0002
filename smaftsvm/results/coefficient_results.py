"""The part of the results interface that statsmodels defines: coefficients and their tests."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from smaftsvm.inference.records import EQUAL_SCALE
from smaftsvm.results.labels import Labels
from smaftsvm.results.tables import coefficients, joint_tests, term_tests
from smaftsvm.results.tables.coefficients import (
    Coefficients,
    estimate_quantile_effects,
    tabulate_ratios,
)
from smaftsvm.storage.record import Record


class CoefficientResults(LikelihoodModelResults):
    """The intercept and linear coefficients, with their tests and intervals."""

    record: Record

    @property
    def scale(self) -> float:
        """The scale of a named distribution, at the means of any dispersion; otherwise 1."""
        return float(self.record.fit.extras.get("scale", 1.0))

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t, as with clusters or sampling weights."""
        draws = self.record.estimate.draws
        return draws is not None and draws.reference is not None

    @property
    def degrees_of_freedom(self) -> pd.Series:
        """The t distribution's degrees of freedom for each of `params`; inf without `use_t`."""
        return self._table["df"].rename(None).copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        return coefficients.tabulate_coefficients(self.record)

    @property
    def params(self) -> pd.Series:
        """The intercept and the linear coefficients, on the model's scale."""
        names = self.record.names
        return pd.Series(self.record.fit.coef[: len(names)], names, copy=True)

    @property
    def bse(self) -> pd.Series:
        """Standard errors of `params`; NaN with ``cov_type="none"``."""
        return self._table["se"].rename(None).copy()

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient divided by its standard error."""
        return self._table["z"].rename(None).copy()

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`, on `degrees_of_freedom`."""
        return self._table["pvalue"].rename(None).copy()

    @property
    def df_resid(self) -> float:
        """`nobs` minus the effective degrees of freedom; only F tests use it."""
        return self.record.residual_df

    @property
    def cov_type(self) -> str:
        """The standard errors' source: "bootstrap", "sandwich", "nonrobust" or "none"."""
        draws = self.record.estimate.draws
        return "none" if draws is None else draws.cov_type

    @property
    def draws(self) -> pd.DataFrame:
        """Draws of `params` from their sampling distribution, one per row."""
        names, sample = self.record.names, self.record.require_draws("draws").coef
        return pd.DataFrame(sample[:, : len(names)], columns=names, copy=True)

    @property
    def n_failed(self) -> int:
        """Bootstrap replicates that did not converge and were left out."""
        draws = self.record.estimate.draws
        return 0 if draws is None else draws.n_failed

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Return confidence intervals for `params`, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
            The coverage is 1 - alpha.
        method : {"wald", "percentile"}
            Intervals from `bse`, or quantiles of `draws`.
        """
        table = coefficients.tabulate_coefficients(self.record, alpha, method)
        return table[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def time_ratios(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        quantile: float | None = None,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return exp(β) with confidence intervals; a ratio above one means longer survival.

        Parameters
        ----------
        alpha, method
            As in `conf_int`.
        quantile : float, optional
            The quantile of time that the ratios describe, for a subject at the mean of the other
            terms. By default they are exp(`params`), which for the default estimator is the
            average over the observed events.
        labels : dict, optional
            As in `summary`.
        """
        record = self.record
        record.require_log_scale()
        block = (
            Coefficients.of(record)
            if quantile is None
            else estimate_quantile_effects(record, quantile)
        )
        return Labels(record, labels).rows(
            tabulate_ratios(block.table(alpha, method).iloc[1:], "time_ratio")
        )

    def spread_ratios(
        self, alpha: float = 0.05, method: str = "wald", *, labels: Any = None
    ) -> pd.DataFrame:
        """Return the factor by which a unit increase in each column multiplies the error scale."""
        table = coefficients.estimate_scale_effects(self.record).table(alpha, method)
        return Labels(self.record, labels).rows(tabulate_ratios(table, "spread_ratio"))

    def cure_ratios(
        self, alpha: float = 0.05, method: str = "wald", *, labels: Any = None
    ) -> pd.DataFrame:
        """Return the factor by which a unit increase in each column multiplies the cure odds."""
        self.record.require_cure()
        table = Coefficients.of(self.record, "cure").table(alpha, method)
        return Labels(self.record, labels).rows(tabulate_ratios(table.iloc[1:], "odds_ratio"))

    @property
    def spread_test(self) -> pd.Series:
        """The test of equal scale: `term`, `statistic`, `df` and `pvalue`; NaN without one."""
        checks = [asdict(t) for t in self.record.tests if t.hypothesis == EQUAL_SCALE]
        fields = ["term", "statistic", "df", "pvalue"]
        return pd.Series(checks[0] if checks else {}, fields, dtype=object)

    def test_terms(self) -> pd.DataFrame:
        """Test each term for no effect, by a robust score test.

        A main effect's test includes its interactions. Beside ``re()`` or ``ridge()``, and for
        `PLSAFT` and a ridge `BuckleyJames`, linear terms have Wald tests instead.

        Returns
        -------
        DataFrame
            Indexed by term, with the χ² `statistic`, `df` and `pvalue`.
        """
        return term_tests.tabulate_term_tests(self.record)

    def test_constant_effects(self) -> pd.DataFrame:
        """Test that each main effect's time ratio is the same at every quantile of time.

        The alternative is that the errors' scale changes with the term. A smooth is tested by its
        inputs, and a term of a ``dispersion`` formula by Wald's test of its coefficients there.

        Returns
        -------
        DataFrame
            As `test_terms`, with a last row ``global`` for all the terms together.
        """
        return term_tests.tabulate_constant_effects(self.record)

    def _build_contrasts(self, purpose: str) -> joint_tests.Contrasts:
        return joint_tests.Contrasts(self.record, purpose, self.df_resid)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance of `params` as a frame, or a part of it as in statsmodels."""
        matrix = self._build_contrasts("cov_params").cov_params(
            r_matrix, column, scale, cov_p, other
        )
        if r_matrix is None and column is None:
            return pd.DataFrame(matrix, self.record.names, self.record.names)
        return matrix

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each of some linear hypotheses, such as ``"x1 = x2"``, as in statsmodels."""
        return self._build_contrasts("t_test").single_tests(r_matrix, cov_p, use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test some linear hypotheses jointly, as in statsmodels."""
        return self._build_contrasts("wald_test").joint_test(
            r_matrix, cov_p, invcov, use_f=use_f, df_constraints=df_constraints, scalar=scalar
        )

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term for no effect, as in statsmodels; a smooth's row is its score test.

        Unlike there, a term's test includes the interactions that contain it.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the linear terms' tests of one column.
        extra_constraints : list of (name, hypothesis), optional
        combine_terms : list of str, optional
            Each adds a joint test of the linear terms whose names contain it.
        scalar : bool
            Accepted as in statsmodels; the table always holds scalars.
        """
        linear = joint_tests.compute_term_tests(self.record, skip_single, combine_terms or ())
        extra = {name: self.wald_test(hypothesis) for name, hypothesis in extra_constraints or ()}
        return joint_tests.tabulate_wald_tests(self.record, linear, extra)

    def t_test_pairwise(self, *args: Any, **kwargs: Any) -> None:
        """Raise `NotImplementedError`: statsmodels needs its own formula objects for this."""
        raise NotImplementedError('Compare levels with compare_levels("g", pairwise=True).')
