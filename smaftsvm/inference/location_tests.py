"""Score tests of columns of the location, evaluated at the null hypothesis.

The working linear model moves the other coefficients to the null, and the error distribution is
refitted there. What error remains in them is projected out, as in Neyman's C(α) test.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.inference.score_statistics import ChiSquareTest, EfficientScore
from smaftsvm.inference.units import Units
from smaftsvm.likelihood.contribution import LOCATION, TRANSFORMATION
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.optimize.newton import Prior
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_row_norms, compute_weighted_cross, invert_matrix

NULL_TOLERANCE = 0.5  # In log likelihood; the projection corrects the rest to first order.


def _compute_orthonormal_mixing(gram: Array) -> Array:
    """Return the triangular matrix that makes columns orthonormal, for as many as are distinct."""
    factor, failed_at = lapack.dpotrf(gram, lower=True)
    size = failed_at - 1 if failed_at else len(gram)
    mixing = np.zeros((len(gram), size))
    if size:
        mixing[:size] = lapack.dtrtri(factor[:size, :size], lower=True)[0].T
    return mixing


class LocationTests:
    """Tests on one fitted model."""

    def __init__(self, model: AFTFit, units: Units) -> None:
        self._model, self._units, self._matrix = model, units, model.design.matrix
        self._rows, self._penalty = model.working.rows, model.design.penalty
        self.weights = self._rows.weights * model.working.curvature
        gram = compute_weighted_cross(self._matrix, self.weights, self._matrix)
        self._covariance = invert_matrix(gram + np.diag(self._penalty))

    def _restrict(self, coef: Array, dropped: Indices) -> Array:
        """Return the nearest coefficients, a set to a column, that are zero at `dropped`."""
        block = self._covariance[dropped[:, None], dropped]
        coef = coef - self._covariance[:, dropped] @ (invert_matrix(block) @ coef[dropped])
        coef[dropped] = 0.0
        return coef

    def _compute_gram(self, columns: Array, projections: Array) -> Array:
        return (
            compute_weighted_cross(columns, self.weights, columns)
            + (projections.T * self._penalty) @ projections
        )

    def _move_to_null(
        self, tested: Array, dropped: Indices, added: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Return the null's location and coefficients, and the tested columns' projections.

        The last are their orthonormal residuals, and their coefficients on the design.
        """
        model, matrix, count = self._model, self._matrix, added.shape[1]
        columns = np.vstack([added.T, tested.T]).T
        projections = self._restrict(
            self._covariance @ compute_weighted_cross(matrix, self.weights, columns), dropped
        )
        columns -= (projections.T @ matrix.T).T
        coef = self._restrict(model.coef, dropped)
        location, gram = matrix @ coef, self._compute_gram(columns, projections)
        mixing = np.eye(len(gram))[:, count:]
        if count:
            covariance, change = invert_matrix(gram[:count, :count]), matrix @ model.coef - location
            residual = self._rows.weights * model.working.score + self.weights * change
            score = residual @ columns + (self._penalty * coef) @ projections
            added_coef = covariance @ score[:count]
            location, coef = (
                location + columns[:, :count] @ added_coef,
                coef - projections[:, :count] @ added_coef,
            )
            mixing[:count] = -covariance @ gram[:count, count:]
        mixing = mixing @ _compute_orthonormal_mixing(mixing.T @ gram @ mixing)
        return location, coef, (mixing.T @ columns.T).T, projections @ mixing

    def _fit_null(self, location: Array, columns: Array) -> PenalizedFit:
        """Return the null fit, whose first parameters are those of `columns`, fixed at zero."""
        fit, size = self._model.fit, columns.shape[1]
        name, rest = fit.likelihood.equation_names[LOCATION], slice(len(self._model.coef), None)
        likelihood = fit.likelihood.fix_location(location)
        likelihood = replace(likelihood, designs={name: columns} | likelihood.designs)
        prior = Prior(np.zeros(size), np.zeros(size), np.zeros(size, bool)).append(
            fit.prior.take(rest)
        )
        prior.free[likelihood.slices[TRANSFORMATION].start] = True
        start = PenalizedFit.start(likelihood, np.append(np.zeros(size), fit.params[rest]), prior)
        return start.maximize(NULL_TOLERANCE, final=False)

    def _estimate_score_covariance(
        self, null: PenalizedFit, batches: list[tuple[slice, Array]]
    ) -> Array:
        """Return the matrix by which the nuisance scores are projected out.

        Away from the null, the observed information could project out the effect itself, and a
        regression on the scores cannot. But that regression overfits the heaviest of unequal units.
        """
        if not self._units.is_iid:
            return null.derivatives.information.T
        weights = self._rows.weights
        return np.sum(
            [compute_weighted_cross(scores, weights[rows], scores) for rows, scores in batches], 0
        )

    def _compute_retained(
        self, column: Array, dropped: Indices, added: Array, shape_df: float
    ) -> Array | float:
        """Return the fraction of each unit's variance along `column` that the null fit retains."""
        units, matrix, rows = self._units, self._matrix, self._rows
        if units.is_iid:
            edf = self._model.edf.sum() - self._model.edf[dropped].sum() + added.shape[1]
            return max(1 - (edf + shape_df) / rows.n_events, 0.1)
        weighted = self.weights * column
        scores = units.sum_weighted_rows(weighted, matrix).T
        fitted = np.einsum("ij,ij->j", scores, self._restrict(self._covariance @ scores, dropped))
        fitted += (units.sum_weighted_rows(weighted, added) ** 2 / (self.weights @ added**2)).sum(
            axis=1
        )
        return (1 - fitted / (units.sum_by_unit(weighted * column) + 1e-300)).clip(0.1)

    def test(
        self,
        tested: Array,
        dropped: Indices,
        added: Array | None = None,
        counts: Sequence[int] = (),
    ) -> list[ChiSquareTest]:
        """Test `tested`, in the model without the columns `dropped` and with the columns `added`.

        There is one test for each of `counts` leading columns, or else one for all of them.
        """
        added = tested[:, :0] if added is None else added
        location, coef, columns, projections = self._move_to_null(tested, dropped, added)
        if not (size := columns.shape[1]):
            return [ChiSquareTest(np.nan, np.nan, np.nan)]
        null = self._fit_null(location, columns)
        if null.derivatives.value == -np.inf:
            return [ChiSquareTest(np.nan, size, np.nan)]
        batches, precision = list(null.likelihood.iterate_scores(null.params)), null.prior.precision
        products = self._estimate_score_covariance(null, batches)
        free, mixing = np.flatnonzero(null.prior.free), np.eye(len(products), size)
        nuisance_inverse = invert_matrix((products + np.diag(precision))[free[:, None], free])
        mixing[free] = -nuisance_inverse @ products[free, :size]
        # The location's degrees of freedom already count the intercept.
        shape_df = float(np.sum(nuisance_inverse * products[free[:, None], free])) - 1
        score = (null.derivatives.gradient + null.prior.compute_gradient(null.params)) @ mixing
        score += (self._penalty * coef) @ projections
        prior_variance = (mixing.T * precision) @ mixing + (
            projections.T * self._penalty
        ) @ projections
        efficient_batches = ((rows, scores @ mixing) for rows, scores in batches)
        norms = compute_row_norms(columns, np.eye(size))
        event_leverage = (
            self.weights @ norms**2 / size**2 * self.weights.sum() / self._rows.n_events
        )
        # The null's observed information is lowest where the score is largest, which would inflate
        # the statistic. So the full fit's weights are scaled to the null's squared scores.
        dispersion = self._rows.weights @ null.derivatives.row_scores**2 / self.weights.sum()
        information = dispersion * compute_weighted_cross(columns, self.weights, columns)
        efficient = EfficientScore(
            score,
            self._units.sum_scores(efficient_batches, size),
            self._units,
            information,
            self._model.data.design_effect * prior_variance,
            np.full(size, event_leverage),
            self._compute_retained(columns[:, 0], dropped, added, shape_df),
        )
        return [
            efficient.test(np.arange(count))
            for count in sorted({min(count, size) for count in counts or [size]})
        ]
