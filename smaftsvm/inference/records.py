"""The frozen records that inference produces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.records import Fit
from smaftsvm.inference.wishart import Wishart
from smaftsvm.support.arrays import Array

NO_EFFECT, LINEAR, EQUAL_SCALE = "no effect", "linear", "equal spread"
CONSTANT, ALL_CONSTANT = "constant effect", "all effects constant"


@dataclass(frozen=True)
class TermTest:
    """A score test.

    Attributes
    ----------
    term : str
        A term's name; under `EQUAL_SCALE`, the one that fits worst.
    hypothesis : str
        `NO_EFFECT`, `LINEAR`, `CONSTANT` over quantiles, `ALL_CONSTANT`, or `EQUAL_SCALE`, which
        combines the tests of `CONSTANT` by Simes' rule.
    statistic, df, pvalue : float
        The statistic is the χ² that has the p-value.
    """

    term: str
    hypothesis: str
    statistic: float
    df: float
    pvalue: float


@dataclass(frozen=True)
class DegreesOfFreedom:
    """Denominator degrees of freedom, with clusters or sampling weights.

    Attributes
    ----------
    single : ndarray
        For the intercept and each linear coefficient; NaN if it rests on one cluster.
    wishart : Wishart or None
        Computes the degrees of freedom of any contrasts of those coefficients.
    joint : dict
        Without `wishart`, the values for some sets of coefficients. Other contrasts get the minimum
        of `single` over their coefficients.
    """

    single: Array
    wishart: Wishart | None = None
    joint: dict[tuple[int, ...], float] = field(default_factory=dict)

    def of(self, contrasts: Array) -> float:
        """Return the joint degrees of freedom of `contrasts`, which has one to a row."""
        if self.wishart is not None:
            return self.wishart.compute_df(contrasts.T)
        indices = np.flatnonzero(contrasts.any(axis=0))
        min_df = float(self.single[indices].min(initial=np.inf))
        return (
            self.joint.get(tuple(indices.tolist()), min_df)
            if len(indices) == len(contrasts)
            else min_df
        )

    def without_units(self, sets: list[tuple[int, ...]]) -> "DegreesOfFreedom":
        """Return a copy with the degrees of freedom of `sets`, and no unit-level data."""
        identity = np.eye(len(self.single) if self.wishart else 0)
        joint = {
            indices: self.of(identity[list(indices)])
            for indices in sets
            if self.wishart and len(indices) > 1
        }
        return DegreesOfFreedom(self.single, None, self.joint | joint)


@dataclass(frozen=True)
class Draws:
    """Draws from the sampling distribution of a `Fit`, by row, with the fit's covariance.

    Attributes
    ----------
    coef, origin : ndarray
        As on the fit.
    ancillary : dict of ndarray
        The coefficients of each ancillary predictor.
    knots, log_odds : ndarray
        Each draw's `TabulatedDistribution`.
    cov_type : str
        ``"bootstrap"``, or ``"sandwich"`` for normal draws with exactly that covariance.
    n_failed : int
        Replicates that did not converge and were left out.
    limit_rule : str
        How a prediction's confidence interval is computed. ``"tails"`` averages the extreme draws,
        which preserves monotonicity. ``"normal"`` uses a multiple of their standard deviation.
    df : float
        Degrees of freedom of Student's t for intervals of predictions; infinite for the normal.
    refitted : bool
        Whether bootstrap replicates are refits, and not single Newton steps.
    covariance : ndarray or None
        Of the linear and then the ancillary coefficients, if more accurate than that of the draws.
    reference : DegreesOfFreedom or None
        With clusters or sampling weights.
    """

    coef: Array
    origin: Array
    ancillary: dict[str, Array]
    knots: Array
    log_odds: Array
    cov_type: str
    n_failed: int = 0
    limit_rule: str = "tails"
    df: float = np.inf
    refitted: bool = True
    covariance: Array | None = None
    reference: DegreesOfFreedom | None = None

    def distributions(self) -> list[TabulatedDistribution]:
        """Return each draw's error distribution."""
        return [
            TabulatedDistribution(*table) for table in zip(self.knots, self.log_odds, strict=True)
        ]


class LazyTests(Sequence[TermTest]):
    """Tests that are computed on first access, so that a fit for prediction skips them."""

    def __init__(self, run: Callable[[], tuple[TermTest, ...]]) -> None:
        self._run: Callable[[], tuple[TermTest, ...]] | None = run
        self._tests: tuple[TermTest, ...] = ()

    def _evaluate(self) -> tuple[TermTest, ...]:
        if (run := self._run) is not None:
            self._tests, self._run = run(), None
        return self._tests

    def __getitem__(self, index: Any) -> Any:
        return self._evaluate()[index]

    def __len__(self) -> int:
        return len(self._evaluate())

    def __deepcopy__(self, memo: dict[int, Any]) -> "LazyTests":
        return self


@dataclass(frozen=True)
class Estimate:
    """Everything that a results object reports; `draws` is None without standard errors."""

    fit: Fit
    draws: Draws | None
    tests: Sequence[TermTest] = ()
