"""Confounding adjustment: unpenalized basis functions that correlate with linear covariates.

Penalizing such a function would bias the linear coefficients (Rice; Speckman).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix, orient_columns
from smaftsvm.terms.candidates import Candidates
from smaftsvm.terms.features import FeatureMap, centre_features, select_term_rows
from smaftsvm.terms.interface import Candidate

# Shrinkage can bias a curve by about one standard error, and so a coefficient by r / √(1 - r²)
# standard errors, for a correlation r. Below this r², a 95% interval still has 93% coverage.
MIN_SQUARED_CORRELATION = 0.15
# Only the penalty identifies a column that is a function of the input, as in I(z**2) + s(z).
MAX_SQUARED_CORRELATION = 0.98
NOISE_MARGIN = 1.5  # Margin over the largest singular value of a matrix of standard normal noise.
ROWS_PER_BASIS_FUNCTION = 8


@dataclass(frozen=True)
class LinearCovariates:
    """The model's standardised linear columns, without the intercept, and the recorded times."""

    columns: Array
    times: Array


class ConfoundingAdjustment:
    """The basis functions of one smooth that stay unpenalized so as not to bias `covariates`."""

    def __init__(
        self, candidates: Candidates, covariates: LinearCovariates, all_weights: Array
    ) -> None:
        self._candidates, self._covariates, self._all_weights = candidates, covariates, all_weights

    def _select_binned_rows(self, values: Array) -> Array:
        """Return the entries of `values` on the rows that the bins cover."""
        values, sample = (
            select_term_rows(values, self._candidates.smooth),
            self._candidates.bins.sample,
        )
        return values if sample is None else values[sample]

    @cached_property
    def _effective_row_count(self) -> float:
        """Kish's effective number of rows in the bins; duplicate rows count as one."""
        candidates, weights = self._candidates, self._select_binned_rows(self._all_weights)
        keys = (
            self._select_binned_rows(candidates.smooth.values[:, 0])
            * np.pi
            / candidates.standard_scale.scale[0]
        )
        keys += self._select_binned_rows(self._covariates.times)
        if not np.diff(np.sort(keys)).all():
            weights = np.bincount(np.unique(keys, return_inverse=True)[1], weights).astype(float)
        return float(weights.sum() ** 2 / (weights @ weights))

    def _compute_threshold(self, functions: int, columns: int) -> float:
        """Return the smallest squared correlation that is both material and significant."""
        return max(
            MIN_SQUARED_CORRELATION,
            (functions**0.5 + columns**0.5 + NOISE_MARGIN) ** 2 / self._effective_row_count,
        )

    @cached_property
    def linear_inputs(self) -> list[int]:
        """The inputs whose mean in this level differs from the pooled mean.

        Shrinking the slope in such an input would bias the level's main effect.
        """
        candidates, weights = self._candidates, self._all_weights
        if candidates.smooth.rows is None or not candidates.is_tuned:
            return []
        pooled = weights @ candidates.smooth.values / weights.sum()
        squared_distance = (
            (candidates.standard_scale.shift - pooled) / candidates.standard_scale.scale
        ) ** 2
        indices = np.flatnonzero(squared_distance > self._compute_threshold(1, 0)).tolist()
        return [index for index in indices if index not in candidates.linear_inputs]

    @cached_property
    def confounded_basis(self) -> tuple[FeatureMap, Array] | None:
        """The non-constant estimates of E[x | z], and their values at the bins."""
        candidates, bins = self._candidates, self._candidates.bins
        if not candidates.is_tuned or not self._covariates.columns.size:
            return None
        bandwidth_grid = candidates.bandwidth_grids[-1]
        mapped = candidates.get_binned_features(
            Candidate(bandwidth_grid.first, bandwidth_grid.warped)
        )
        if self.linear_inputs:  # Remove the linear functions that are already unpenalized.
            linear_inputs = self.linear_inputs + candidates.linear_inputs
            mapped = centre_features(mapped[0], bins.points, bins.weights, linear_inputs)
        features, functions, variances = candidates.rotate_to_principal(*mapped)
        rank = int((variances > 1e-7 * variances[0] + 1e-14).sum())
        whiten = np.eye(features.size, rank) / np.sqrt(variances[:rank])
        combinations = whiten @ self._select_canonical_variates(
            self._compute_correlations(functions @ whiten)
        )
        combinations = combinations[:, : candidates.spec.rank // 2]
        return (
            (features.rotate(combinations), functions @ combinations) if combinations.size else None
        )

    def _compute_correlations(self, functions: Array) -> Array:
        """Correlate orthonormal `functions`, by row, with the orthonormalized linear columns."""
        linear, weights = (
            self._select_binned_rows(self._covariates.columns),
            self._select_binned_rows(self._all_weights),
        )
        bins = self._candidates.bins
        total = bins.weights.sum()
        sums = np.array([bins.sum_by_bin(weights * column) for column in linear.T]).T / total
        mean = sums.sum(axis=0)
        covariance = compute_weighted_cross(linear, weights, linear) / total - mean[:, None] * mean
        variances, directions, _ = lapack.dsyevd(covariance)
        varying = variances > 1e-9  # Within a level, some columns are constant.
        return functions.T @ sums @ (directions[:, varying] / np.sqrt(variances[varying]))

    def _select_canonical_variates(self, correlations: Array) -> Array:
        """Return the canonical variates whose correlation requires an adjustment."""
        if (correlations**2).sum() < MIN_SQUARED_CORRELATION:
            return np.empty((len(correlations), 0))
        leading = correlations[: 1 + int(self._effective_row_count / ROWS_PER_BASIS_FUNCTION)]
        columns = leading.shape[1]
        residual_covariance = np.eye(columns) * (1 + 1e-3) - leading.T @ leading
        statistics = (self._effective_row_count - len(leading)) * np.einsum(
            "ij,ij->i", leading @ invert_matrix(residual_covariance), leading
        )
        # Include basis functions while their statistics exceed the null mean by two standard
        # deviations.
        used_count = int(np.cumsum(statistics - columns - 2 * (2 * columns) ** 0.5).argmax()) + 1
        correlations[used_count:] = 0
        squared_correlations, combinations, _ = lapack.dsyevd(correlations @ correlations.T)
        selected = (squared_correlations > self._compute_threshold(used_count, columns)) & (
            squared_correlations < MAX_SQUARED_CORRELATION
        )
        return orient_columns(combinations[:, selected][:, ::-1])

    def project_onto(self, auxiliary: FeatureMap) -> Array:
        """Return the coefficients, by row, of `confounded_basis` on the `auxiliary` features."""
        if self.confounded_basis is None:
            return np.empty((0, auxiliary.size))
        candidates, confounded_basis = self._candidates, self.confounded_basis[0]
        if not candidates.is_univariate:
            return confounded_basis.mixing  # The inducing points are the same.
        # A small weight on a grid prevents oscillation between and beyond the bins.
        bins, grid_points = candidates.bins, auxiliary.inputs.undo(auxiliary.inducing_points[1:-1])
        evaluation_points = np.vstack([bins.points, grid_points])
        weights = np.append(bins.weights / bins.weights.sum(), np.full(len(grid_points), 1e-4))
        basis = auxiliary.transform(evaluation_points)
        gram = compute_weighted_cross(basis, weights, basis)
        gram += 1e-9 * gram.max() * np.eye(len(gram))
        functions = confounded_basis.transform(evaluation_points.clip(*candidates.bounds))
        return compute_weighted_cross(functions, weights, basis) @ invert_matrix(gram)
