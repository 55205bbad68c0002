"""Satterthwaite and approximate Hotelling T² (HTZ) degrees of freedom of a robust covariance."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from smaftsvm.support.arrays import Array, Indices

MAX_ENTRIES = 2000  # Units times restrictions, whose square is held in memory.
MIN_VARIANCE_FRACTION = 1e-4  # Units with less of a contrast's variance count as independent.
# A contrast has no interval if more of its variance comes from a singleton cluster.
MAX_SINGLETON_FRACTION = 0.05


def compute_matrix_power(matrix: Array, power: float) -> Array:
    """Return a power of a positive semi-definite matrix, on its own span."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * values[-1:]
    return (vectors[:, kept] * values[kept] ** power) @ vectors[:, kept].T


@dataclass(frozen=True)
class Wishart:
    """The working distribution of the unit scores, for a Wishart approximation by moments.

    Attributes
    ----------
    total, singleton_covariance, light_covariance : ndarray
        The coefficients' covariance, and its parts from singleton clusters and from light units.
    light_concentration : float
        The sum of the light (low-leverage) units' squared fractions of `light_covariance`.
    max_df : float
        The number of units, less one.
    unit_index : ndarray of int
        The heavy (high-leverage) unit of each score; the later fields have a row for each score.
    loadings, variance_loadings : ndarray
        Each score's loadings on the coefficients, and those times its unit's score variance.
    left_factor, right_factor : ndarray
        Fitting adds ``left_factor @ right_factor.T`` and its transpose to the scores' covariance.
    """

    total: Array
    singleton_covariance: Array
    light_covariance: Array
    light_concentration: float
    max_df: float
    unit_index: Indices
    loadings: Array
    variance_loadings: Array
    left_factor: Array
    right_factor: Array

    def _compute_heavy_variance(
        self, units: Indices, loadings: Array, variance_loadings: Array
    ) -> float:
        """Return the summed variance of the covariance entries that `units` contribute."""
        scores, count, size = (
            np.flatnonzero(np.isin(self.unit_index, units)),
            len(units),
            len(loadings.T),
        )
        indices = units.searchsorted(self.unit_index[scores])[:, None] * size + np.arange(size)
        layout = loadings[scores].ravel(), indices.ravel(), np.arange(0, indices.size + 1, size)
        summed = sparse.csc_array(layout, (count * size, len(scores)))
        cross = (summed @ self.left_factor[scores]) @ (summed @ self.right_factor[scores]).T
        joint = (cross + cross.T).reshape(count, size, count, size)
        diagonal = np.arange(count)
        joint[diagonal, :, diagonal] += (summed @ variance_loadings[scores]).reshape(
            count, size, size
        )
        traces = np.einsum("gihi->gh", joint)
        return float(np.sum(traces**2) + np.einsum("gihj,gjhi->", joint, joint))

    def compute_df(self, contrasts: Array) -> float:
        """Return the degrees of freedom of `contrasts`, by column; Satterthwaite's for one.

        The result is NaN if a contrast is identified by a single cluster.
        """
        used = np.flatnonzero(contrasts.any(axis=1))
        pairs, contrasts = np.ix_(used, used), contrasts[used]
        contrasts = contrasts[:, contrasts.any(axis=0)]
        if not contrasts.size:
            return self.max_df
        contrasts = contrasts / np.sqrt(np.sum(contrasts * (self.total[pairs] @ contrasts), axis=0))
        values, vectors = np.linalg.eigh(contrasts.T @ self.total[pairs] @ contrasts)
        contrasts = contrasts @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
        if (
            np.linalg.eigvalsh(contrasts.T @ self.singleton_covariance[pairs] @ contrasts)[-1]
            > MAX_SINGLETON_FRACTION
        ):
            return np.nan
        size, light_covariance = (
            contrasts.shape[1],
            contrasts.T @ self.light_covariance[pairs] @ contrasts,
        )
        total_variance = self.light_concentration * (
            light_covariance.trace() ** 2 + np.sum(light_covariance**2)
        )
        loadings, variance_loadings = (
            self.loadings[:, used] @ contrasts,
            self.variance_loadings[:, used] @ contrasts,
        )
        fractions = np.bincount(self.unit_index, np.einsum("ij,ij->i", loadings, variance_loadings))
        chosen = np.argsort(-fractions)[: MAX_ENTRIES // size]
        chosen = np.sort(chosen[fractions[chosen] > MIN_VARIANCE_FRACTION])
        ranks = np.bincount(self.unit_index).clip(1, size)
        total_variance += np.delete(fractions**2 * (1 + 1 / ranks), chosen).sum()
        if len(chosen):
            total_variance += self._compute_heavy_variance(chosen, loadings, variance_loadings)
        return float(np.clip(size * (size + 1) / (total_variance + 1e-300), 1, self.max_df))
