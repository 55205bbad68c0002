"""Turnbull's nonparametric estimate of a distribution from interval-censored data."""

import numpy as np

from smaftsvm.support.arrays import Array


def fit_turnbull_mass(counts: Array, coverage: Array, iteration_count: int) -> Array:
    """Return each cell's probability mass by the EM algorithm; `counts` may be a stack.

    `coverage` has a row for each distinct interval, which is 1 in the cells that it covers.
    """
    mass = np.ones((*counts.shape[:-1], coverage.shape[1]))
    for _ in range(iteration_count):
        mass *= counts / (mass @ coverage.T) @ coverage
        mass += 1e-100
    return mass
