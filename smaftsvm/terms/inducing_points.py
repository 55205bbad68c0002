"""Inducing points that follow the distribution of a smooth's inputs but are not training rows.

A fitted smooth stores its inducing points and keeps them after ``remove_data``. They therefore
depend on the rows only through each input's range, a few quantiles and the rank correlations.
"""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from smaftsvm.support.arrays import Array

MIN_POINTS_PER_SEGMENT = 10
MAX_SEGMENTS = 20  # Of an input's piecewise linear quantile function.


def make_inducing_points(points: Array, count: int) -> Array:
    """Return a quasi-random sample from a Gaussian copula fitted to `points`.

    Parameters
    ----------
    points : ndarray of shape (point_count, input_count)
        Distinct values of the inputs.
    count : int

    Returns
    -------
    ndarray of shape (count, input_count)
        For one input, at evenly spaced probabilities from 0 to 1.
    """
    point_count, input_count = points.shape
    knots = np.linspace(0, 1, min(max(point_count // MIN_POINTS_PER_SEGMENT, 1), MAX_SEGMENTS) + 1)
    quantiles, normal_scores = np.empty((input_count, len(knots))), np.empty(points.shape)
    for index, column in enumerate(points.T):
        values, codes, tie_counts = np.unique(column, return_inverse=True, return_counts=True)
        # Interpolating between midranks spreads the points over the gaps between tied values.
        midranks = (tie_counts.cumsum() - tie_counts / 2) / point_count
        quantiles[index] = np.interp(knots, midranks, values)
        normal_scores[:, index] = ndtri(midranks)[codes]
    if input_count == 1:
        probabilities = np.linspace(0, 1, count)[:, None]
    else:
        probabilities = _sample_copula(normal_scores, count)
    return np.column_stack(
        [
            np.interp(probabilities[:, index], knots, quantiles[index])
            for index in range(input_count)
        ]
    )


def _sample_copula(normal_scores: Array, count: int) -> Array:
    """Return `count` points in the unit cube whose normal scores have the same correlations."""
    centered = normal_scores - normal_scores.mean(axis=0)
    centered /= np.linalg.norm(centered, axis=0) + 1e-300
    # A positive definite matrix keeps the sample off the affine span of a few rows.
    correlation = 0.99 * centered.T @ centered + 0.01 * np.eye(centered.shape[1])
    uniform = qmc.Halton(len(correlation), rng=0).random(count)
    return ndtr(ndtri(uniform) @ np.linalg.cholesky(correlation).T)
