"""Tukey's studentized range distribution, of the largest pairwise t statistic.

SciPy's takes seconds for one table at finite df, since it integrates each value adaptively.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr

from smaftsvm.support.arrays import Array

_NODES = np.linspace(-8, 8, 129)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def range_pvalue(t: float, levels: int, df: float) -> float:
    """Return the probability that the largest pairwise |t| of `levels` equal means exceeds |t|."""
    scales: Array = np.ones(1) if df == np.inf else np.sqrt(chdtri(df, ndtr(_NODES)) / df)
    above, far = ndtr(-_NODES), ndtr(-_NODES - np.sqrt(2) * abs(t) * scales[:, None])
    # Given the smallest mean, the others are all above it and not all near it.
    with np.errstate(divide="ignore"):
        apart = -np.expm1((levels - 1) * np.log1p(-np.minimum(far / above, 1)))
    probabilities = levels * (apart * above ** (levels - 1)) @ _WEIGHTS
    return float(np.minimum(probabilities[0] if df == np.inf else probabilities @ _WEIGHTS, 1))


@lru_cache
def range_critical(alpha: float, levels: int, df: float) -> float:
    """Return the t whose `range_pvalue` is `alpha`."""
    if np.isnan(df):
        return np.nan
    return np.exp(brentq(lambda x: range_pvalue(np.exp(x), levels, df) - alpha, -20, 60))
