"""The reference distributions of robust score statistics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, chdtri

from smaftsvm.inference.covariance import MODEL_DEGREES_OF_FREEDOM
from smaftsvm.inference.units import Units
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import (
    compute_inverse_root,
    compute_weighted_cross,
    make_positive_definite,
)

MIN_PVALUE = 1e-300


class ChiSquareTest(NamedTuple):
    """A p-value, and the χ² statistic that has it."""

    statistic: float
    df: float
    pvalue: float

    @classmethod
    def from_pvalue(cls, pvalue: float, df: float) -> "ChiSquareTest":
        """Return the test with this p-value."""
        return cls(float(chdtri(df, max(pvalue, MIN_PVALUE))), float(df), float(pvalue))


def combine_tests(tests: list[ChiSquareTest]) -> ChiSquareTest:
    """Return one test from several by Simes' rule, on the df of the most significant."""
    if not tests:
        return ChiSquareTest(0.0, 0.0, 1.0)
    tests = sorted(
        (test for test in tests if not np.isnan(test.pvalue)), key=lambda test: test.pvalue
    )
    if not tests:
        return ChiSquareTest(np.nan, np.nan, np.nan)
    pvalue = min(len(tests) * test.pvalue / rank for rank, test in enumerate(tests, 1))
    return ChiSquareTest.from_pvalue(max(pvalue, MIN_PVALUE), tests[0].df)


def compute_sign_flip_pvalue(
    score: Array, unit_scores: Array, prior_variance: Array, retained: Array | float = 1.0
) -> float:
    """Return the p-value of `score`, given `unit_scores`; NaN if the units are too few.

    Under random sign flips of the unit scores, the statistic has a known mean and variance. It is
    referred to the beta distribution with those moments, which for i.i.d. normal units is
    Hotelling's exact test. `retained` is the fraction of each unit's variance that the null fit
    retains.
    """
    unit_scores = unit_scores / np.sqrt(np.reshape(retained, (-1, 1)))
    root, size = compute_inverse_root(unit_scores.T @ unit_scores + prior_variance), len(score)
    if len(root) < size or len(unit_scores) < size + 2:
        return np.nan
    leverage = np.square(unit_scores @ root.T).sum(axis=1)
    count = size * (size + 2) / (leverage @ leverage + 1e-12) - 2
    count = min(count, len(unit_scores)) * np.sum(leverage * retained) / (leverage.sum() + 1e-300)
    count = max(count, size + 1)
    fraction = min(np.square(root @ score).sum() / count, 1 - 1e-12)
    return float(betainc((count - size) / 2, size / 2, 1 - fraction))


@dataclass(frozen=True)
class EfficientScore:
    """The scores of some parameters at a null hypothesis, with the others projected out.

    Attributes
    ----------
    score : ndarray
    unit_scores : ndarray
        Each unit's contribution, per unit of frequency weight.
    units : Units
    model_variance, prior_variance : ndarray
        The variance if the model holds, and what the other parameters' priors add.
    event_leverage : ndarray
        For each score, about one over the number of events that it rests on.
    retained : ndarray or float
        The fraction of each unit's variance that the null fit leaves.
    """

    score: Array
    unit_scores: Array
    units: Units
    model_variance: Array
    prior_variance: Array
    event_leverage: Array
    retained: Array | float

    def test(self, indices: Indices) -> ChiSquareTest:
        """Test that the scores at `indices` have mean zero."""
        score, unit_scores, block = (
            self.score[indices],
            self.unit_scores[:, indices],
            np.ix_(indices, indices),
        )
        if not self.units.is_iid:
            pvalue = compute_sign_flip_pvalue(
                score, unit_scores, self.prior_variance[block], self.retained
            )
            return ChiSquareTest.from_pvalue(pvalue, len(indices))
        robust_weight = 1 / (1 + MODEL_DEGREES_OF_FREEDOM * self.event_leverage[indices].sum())
        variance = robust_weight * compute_weighted_cross(
            unit_scores, self.units.frequencies, unit_scores
        )
        variance += (1 - robust_weight) * make_positive_definite(self.model_variance[block])
        root = compute_inverse_root(variance / self.retained + self.prior_variance[block])
        statistic = float(np.square(root @ score).sum())
        return ChiSquareTest(
            statistic, float(len(root)), float(chdtrc(max(len(root), 1), statistic))
        )
