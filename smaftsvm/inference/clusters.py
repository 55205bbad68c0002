"""The CR2 correction (Bell and McCaffrey; Pustejovsky and Tipton) for clusters and weights.

The fitted scores of high-leverage ("heavy") units are biased towards zero. Each is multiplied by an
adjustment matrix that restores its variance under a working model with homoscedastic errors and a
random intercept for each cluster. Other ("light") units get a scalar adjustment. The working model
sets only the adjustments and the degrees of freedom: the covariance stays robust.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from smaftsvm.inference.leverage import WhitenedModel
from smaftsvm.inference.units import Units
from smaftsvm.inference.wishart import Wishart, compute_matrix_power
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_inverse_root, compute_row_norms, compute_weighted_cross

MAX_HEAVY, MIN_LEVERAGE = 100, 0.02  # Below this leverage, a scalar adjustment suffices.
MIN_INTERCEPT_LEVERAGE = 0.1  # A unit whose random intercept has more leverage is always heavy.
MAX_DIRECTIONS = 10_000  # Of all heavy units together.
SINGLETON_LEVERAGE = 1 - 1e-4  # A direction with this leverage is fitted exactly by one unit.


class HeavyUnit(NamedTuple):
    """One unit, on an orthonormal `basis` of the directions that it informs."""

    basis: Array
    leverage: Array
    variance: Array
    adjustment: Array
    score: Array


@dataclass(frozen=True)
class ClusterCorrection:
    """The CR2 adjustments of a working model with clusters or sampling weights."""

    model: WhitenedModel
    units: Units

    @cached_property
    def _intercept_scores(self) -> Array:
        """Each unit's whitened score if all its residuals were one."""
        model = self.model
        return (
            self.units.sum_weighted_rows(model.information, model.equations.design.matrix)
            @ model.root
        )

    @cached_property
    def _intercept_leverage(self) -> Array:
        """The leverage of each unit's random intercept."""
        if self.units.dataset.units is None:
            return self.model.leverage
        sizes = self.units.sum_by_unit(self.model.information)
        # Under Kaplan-Meier weights, a cluster without events has zero information.
        return np.einsum("ij,ij->i", self._intercept_scores, self._intercept_scores) / np.where(
            sizes == 0, np.inf, sizes
        )

    @cached_property
    def _variance_components(self) -> tuple[Array, float]:
        """The variance of each row's weighted score, and that of the random intercepts."""
        working, units = self.model.equations.working, self.units
        rows, information = working.rows, self.model.information
        relative_variance = rows.variance_weights * working.curvature
        dispersion = (
            float(rows.variance_weights @ working.score**2 / relative_variance.sum()) + 1e-300
        )
        if units.dataset.groups is None:
            return dispersion * relative_variance, 0.0
        sizes = units.sum_by_unit(information)
        informative = np.flatnonzero(sizes)
        sizes, leverage_complement = sizes[informative], 1 - self._intercept_leverage[informative]
        sampling = dispersion * units.sum_by_unit(relative_variance)[informative] / sizes**2
        scores = units.sum_by_unit(rows.weights * working.score)[informative]
        squares = (scores / sizes) ** 2 / leverage_complement.clip(0.1)
        precision = (leverage_complement > 0.5) / (sampling + np.median(squares)) ** 2
        intercept_variance = max(
            float(precision @ (squares - sampling) / (precision.sum() + 1e-300)), 0.0
        )
        within = dispersion - intercept_variance * information.sum() / rows.total
        return max(within, 0.05 * dispersion) * relative_variance, intercept_variance

    @cached_property
    def variance(self) -> Array:
        """The working variance of the total score."""
        design, root = self.model.equations.design, self.model.root
        rows, intercept_variance = self._variance_components
        prior = np.diag(design.penalty * self.model.equations.working.noise)
        total = root.T @ (compute_weighted_cross(design.matrix, rows, design.matrix) + prior) @ root
        return (
            total + intercept_variance * self._intercept_scores.T @ self._intercept_scores
            if intercept_variance
            else total
        )

    @cached_property
    def _variance_fractions(self) -> Array:
        """Each unit's fraction of that variance, summed over the directions."""
        (rows, intercept_variance), root = (
            self._variance_components,
            compute_inverse_root(self.variance).T,
        )
        norms = compute_row_norms(self.model.equations.design.matrix, self.model.root @ root)
        fractions = self.units.sum_by_unit(rows * norms)
        return (
            fractions + intercept_variance * compute_row_norms(self._intercept_scores, root)
            if intercept_variance
            else fractions
        )

    @cached_property
    def heavy(self) -> Indices:
        """The indices of the units that get an adjustment matrix."""
        weight = np.maximum(self._variance_fractions, self.units.sum_by_unit(self.model.leverage))
        max_count = int(np.clip(MAX_DIRECTIONS / len(self.variance), 10, MAX_HEAVY))
        threshold = (
            np.partition(weight, -max_count - 1)[-max_count - 1] if len(weight) > max_count else 0.0
        )
        heaviest = weight > max(threshold * (1 + 1e-9), MIN_LEVERAGE)
        return np.flatnonzero(heaviest | (self._intercept_leverage > MIN_INTERCEPT_LEVERAGE))

    @cached_property
    def mean_leverage(self) -> Array:
        """The approximate fraction of a light unit's variance that the fit removes."""
        average = self.units.sum_by_unit(self.model.leverage) / len(self.variance)
        return np.maximum(average, self._intercept_leverage).clip(0, 0.9)

    @cached_property
    def heavy_units(self) -> list[HeavyUnit]:
        """Each heavy unit, with its adjustment matrix."""
        codes, working = self.units.codes, self.model.equations.working
        members = np.flatnonzero(np.isin(codes, self.heavy))
        members = members[np.argsort(codes[members], kind="stable")]
        (variances, intercept_variance), heavy_units = self._variance_components, []
        for rows in np.split(members, codes[members].searchsorted(self.heavy))[1:]:
            columns, information = self.model.whiten_rows(rows), self.model.information[rows]
            _, roots, basis = np.linalg.svd(columns * np.sqrt(information)[:, None], False)
            kept = np.flatnonzero(roots > 1e-6 * roots[0])[: MAX_DIRECTIONS // len(self.heavy) + 1]
            basis, leverage = basis[kept].T, roots[kept] ** 2
            columns = columns @ basis
            intercept_score = information @ columns
            unit_variance = (columns.T * variances[rows]) @ columns + intercept_variance * np.outer(
                intercept_score, intercept_score
            )
            other_variance = basis.T @ self.variance @ basis - unit_variance
            leverage_complement = (1 - leverage) * (leverage < SINGLETON_LEVERAGE)
            regular_leverage = leverage * (leverage < SINGLETON_LEVERAGE)
            fitted = unit_variance * np.outer(
                leverage_complement, leverage_complement
            ) + other_variance * np.outer(regular_leverage, regular_leverage)
            # The adjustment is symmetric on the scale of the rows, as in CR2.
            scaling = np.outer(roots[kept], roots[kept])
            variance_root = compute_matrix_power(
                unit_variance
                * np.outer(leverage_complement > 0, leverage_complement > 0)
                / scaling,
                0.5,
            )
            adjustment = (
                variance_root
                @ compute_matrix_power(variance_root @ (fitted / scaling) @ variance_root, -0.5)
                @ variance_root
            )
            adjustment *= scaling / leverage
            score = (working.rows.weights[rows] * working.score[rows]) @ columns
            heavy_units.append(HeavyUnit(basis, leverage, unit_variance, adjustment, score))
        return heavy_units

    @cached_property
    def singleton_variance(self) -> Array:
        """The model-based variance in the directions that a single unit identifies."""
        total = np.zeros_like(self.variance)
        for heavy_unit in self.heavy_units:
            if (is_singleton := heavy_unit.leverage >= SINGLETON_LEVERAGE).any():
                basis = heavy_unit.basis[:, is_singleton]
                total += basis @ heavy_unit.variance[is_singleton][:, is_singleton] @ basis.T
        return total

    @cached_property
    def effective_units(self) -> float:
        """Kish's effective number of units."""
        return float(
            self._variance_fractions.sum() ** 2
            / (self._variance_fractions @ self._variance_fractions)
        )

    def build_wishart(self, jacobian: Array) -> Wishart:
        """Return the Wishart approximation for the functions with this `jacobian`."""
        jacobian, heavy_units = self.model.root.T @ jacobian, self.heavy_units
        light_covariance = total = jacobian.T @ self.variance @ jacobian
        basis = np.hstack([jacobian[:, :0], *(heavy_unit.basis for heavy_unit in heavy_units)])
        projected = basis.T @ jacobian
        unit_index = np.arange(len(heavy_units)).repeat(
            [len(heavy_unit.leverage) for heavy_unit in heavy_units]
        )
        loadings, variance_loadings, left_factor, right_factor = (
            np.empty_like(projected),
            np.empty_like(projected),
            basis.T,
            0 * basis.T,
        )
        if heavy_units:
            variance = sparse.block_diag(
                [sparse.coo_array(heavy_unit.variance) for heavy_unit in heavy_units], "csr"
            )
            adjustment_blocks = [
                sparse.coo_array(heavy_unit.adjustment.T) for heavy_unit in heavy_units
            ]
            loadings = sparse.block_diag(adjustment_blocks, "csr") @ projected
            variance_loadings, light_covariance = (
                variance @ loadings,
                total - projected.T @ (variance @ projected),
            )
            left_factor = (
                basis * np.concatenate([heavy_unit.leverage for heavy_unit in heavy_units])
            ).T
            right_factor = left_factor @ self.variance / 2 - variance @ basis.T
        light = np.delete(self._variance_fractions, self.heavy)
        light = light if light.any() else self._variance_fractions
        # Other rows estimate a singleton row's variance; nothing estimates a singleton cluster's.
        singleton_variance = (
            jacobian.T
            @ self.singleton_variance
            @ jacobian
            * (self.units.dataset.groups is not None)
        )
        concentration, max_df = (
            float(light @ light / light.sum() ** 2),
            len(self._variance_fractions) - 1.0,
        )
        return Wishart(
            total,
            singleton_variance,
            light_covariance,
            concentration,
            max_df,
            unit_index,
            loadings,
            variance_loadings,
            left_factor,
            right_factor,
        )
