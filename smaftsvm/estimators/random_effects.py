"""Fit the ``ridge()`` and ``re()`` terms, which may have as many coefficients as there are rows.

So many coefficients could overfit a flexible error density, so they are fitted under logistic
errors. Their priors are in units of the logistic scale, which keeps the problem concave and the
scale away from zero. Each row then gets the leave-one-out prediction of these terms as an offset,
and the main estimator fits the other terms. Its scores are those of generalized least squares, and
its error distribution is that of a new row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from smaftsvm.data.covariates import LevelInput
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.distributions.links import LogisticLink
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.estimators.model_data import MIN_INTERVAL_WIDTH
from smaftsvm.estimators.smooths import build_initial_design, build_terms
from smaftsvm.estimators.working_model import fit_logistic_model
from smaftsvm.likelihood.contribution import LOCATION, SCALE
from smaftsvm.likelihood.log_likelihood import LogLikelihood
from smaftsvm.likelihood.observations import Observations, build_observations
from smaftsvm.smoothing.mixed import Mixed, Posterior, sum_by_level
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import (
    compute_inverse_root,
    compute_weighted_cross,
    invert_matrix,
    iterate_chunks,
)

# The variances are fixed after MAX_UPDATES steps, so that the fit converges.
MAX_STEPS, MAX_UPDATES = 60, 25
TOLERANCE = 0.01  # In log likelihood.
# The logarithm of a term's standard deviation, in logistic scales, has a normal prior about zero.
# The prior of re() terms is nearly flat, since their variance is reported and may be zero.
RIDGE_PRIOR_SD, LEVELS_PRIOR_SD = 1.5, 5.0
MIN_LOG_SD, MAX_LOG_SD = -6.0, 8.0


@dataclass(frozen=True)
class RandomEffectsFit:
    """The logistic fit, whose coefficients are in units of its errors' scale.

    Attributes
    ----------
    rows : WeightedResponse
    dense : ndarray
        Minus the response, whose coefficient is one over the scale; the other terms' columns;
        then from `first` on those of the random terms.
    levels : csr_array
        The indicators of the last random term, if it is a factor.
    first : int
    indices : tuple of slice
        The slice of each random term's coefficients.
    coef, precision : ndarray
    score, curvature : ndarray
        Of each row, before its weight.
    converged : bool
    """

    rows: WeightedResponse
    dense: Array
    levels: sparse.csr_array
    first: int
    indices: tuple[slice, ...]
    coef: Array
    precision: Array
    score: Array
    curvature: Array
    converged: bool = False

    @property
    def scale(self) -> float:
        """The scale of the logistic errors."""
        return float(1 / self.coef[0])

    @cached_property
    def weights(self) -> Array:
        """Each row's weight, divided by the design effect of the weights."""
        return self.rows.weights / self.rows.weight_design_effect

    @cached_property
    def model(self) -> Mixed:
        """The information matrix, in dense and factor blocks."""
        model = Mixed.of(self.dense, self.levels, self.weights * self.curvature)
        model.gram[0, 0] += (self.weights @ self.rows.event) * self.scale**2
        return model

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior of all the coefficients."""
        return Posterior(self.model, self.precision)

    def fitted(self, coef: Array, start: int) -> Array:
        """Return each row's sum of the columns from `start` on."""
        size = self.dense.shape[1]
        return self.dense[:, start:] @ coef[start:size] + self.levels @ coef[size:]

    @cached_property
    def leverage(self) -> Array:
        """Each row's leverage in the random terms, given the other terms."""
        posterior, random_slice = self.posterior, slice(self.first, None)
        covariance, variance = (
            invert_matrix(posterior.information[random_slice, random_slice]),
            self.levels @ posterior.own,
        )
        for rows in iterate_chunks(len(variance) if len(covariance) else 0, len(covariance)):
            net = (
                self.dense[rows, random_slice] - self.levels[rows] @ posterior.lean[:, random_slice]
            )
            variance[rows] += np.einsum("ij,ij->i", net @ covariance, net)
        return (
            variance * self.curvature * (1.0 if self.rows.has_frequency_weights else self.weights)
        )

    @property
    def mean_leverage(self) -> float:
        """The mean leverage, weighted by each row's information."""
        return float(np.average(self.leverage, weights=self.weights * self.curvature))

    def design_effect(self, columns: Array) -> float:
        """Return the largest variance inflation that the random terms cause in `columns`."""
        model, random_slice, weights = (
            self.model,
            slice(self.first, None),
            self.weights * self.curvature,
        )
        random_block = Mixed(
            model.gram[random_slice, random_slice], model.cross[:, random_slice], model.diagonal
        )
        posterior = Posterior(random_block, self.precision[random_slice])
        columns = columns - np.average(columns, axis=0, weights=weights)
        columns = (
            columns @ compute_inverse_root(compute_weighted_cross(columns, weights, columns)).T
        )
        dense = compute_weighted_cross(self.dense[:, random_slice], weights, columns)
        cross_products = np.vstack([dense, sum_by_level(self.levels, weights, columns)]).T
        absorbed = np.linalg.eigvalsh(
            np.array([posterior.solve(row) for row in cross_products]) @ cross_products.T
        )
        return float(1 / max(1 - absorbed[-1], 1e-12))

    def held_out(self) -> Array:
        """Return the leave-one-out prediction of the sum of the random terms at each row."""
        correction = self.leverage / (1 - self.leverage) * self.score / self.curvature
        return self.scale * (self.fitted(self.coef, self.first) - correction)

    def compute_held_out_shift(self) -> Array:
        """Return how the sum of the random terms at each row changes when that row is left out.

        A Newton step in those terms comes first. The gradient that remains at convergence has the
        sign of each row's residual, and would otherwise order rows that should tie.
        """
        model, random_slice, weighted = (
            self.model,
            slice(self.first, None),
            self.weights * self.score,
        )
        random_block = Mixed(
            model.gram[random_slice, random_slice], model.cross[:, random_slice], model.diagonal
        )
        gradient = np.append(weighted @ self.dense[:, random_slice], self.levels.T @ weighted)
        gradient -= (self.precision * self.coef)[random_slice]
        step = Posterior(random_block, self.precision[random_slice]).solve(gradient)
        change = self.fitted(np.append(np.zeros(self.first), step), self.first)
        residual = self.score / self.curvature - change
        return self.scale * (change - self.leverage / (1 - self.leverage) * residual)


def _evaluate_fit(
    observations: Observations, fit: RandomEffectsFit, coef: Array
) -> tuple[RandomEffectsFit, float, Array]:
    """Return the fit at these coefficients, with its log likelihood and their gradient."""
    rows, scale = fit.rows, 1 / coef[0]
    centred = scale * fit.fitted(coef, 1)
    offsets = {LOCATION: rows.response + fit.dense[:, 0] + centred, SCALE: np.log(scale)}
    designs = {LOCATION: fit.dense[:, 1:2]}
    likelihood = LogLikelihood(
        observations, rows.weights, LogisticLink(), Transformation.linear(), designs, offsets
    )
    derivatives = likelihood.evaluate(np.zeros(3))
    score = derivatives.row_scores * scale
    # In the tails a row has a score but no curvature; under delayed entry it can be negative.
    curvature = np.maximum(derivatives.row_information * scale**2, 0.05 * np.abs(score) + 1e-12)
    weighted = fit.weights * score
    gradient = np.append(weighted @ fit.dense, fit.levels.T @ weighted)
    gradient[0] = scale * derivatives.gradient[-1] / rows.weight_design_effect - weighted @ centred
    moved = replace(fit, coef=coef, score=score, curvature=curvature)
    return moved, derivatives.value / rows.weight_design_effect, gradient


def _update_variances(
    fit: RandomEffectsFit, gradient: Array, prior_sds: list[float], max_step: Array
) -> tuple[RandomEffectsFit, Array]:
    """Move each log standard deviation towards its mode on the quadratic approximation.

    Each change is bounded by its entry of `max_step`. The changes are returned too.
    """
    model, coef, precision = fit.model, fit.coef, fit.precision.copy()
    dense, levels = np.split(coef, [len(model.gram)])
    linear_term = gradient + np.append(
        model.gram @ dense + levels @ model.cross, model.cross @ dense + model.diagonal * levels
    )

    def compute_objective(log_sd: float, coef_slice: slice, prior_sd: float) -> float:
        precision[coef_slice] = np.exp(-2 * log_sd)
        return (log_sd / prior_sd) ** 2 / 2 - Posterior(model, precision).evidence(linear_term)

    moves = np.zeros(len(prior_sds))
    for term, prior in enumerate(zip(fit.indices, prior_sds, strict=True)):
        current = -np.log(precision[prior[0].start]) / 2
        bounds = (
            max(current - max_step[term], MIN_LOG_SD),
            min(current + max_step[term], MAX_LOG_SD),
        )
        best = minimize_scalar(
            compute_objective, bounds=bounds, args=prior, options={"xatol": max_step[term] / 20}
        )
        if compute_objective(current, *prior) - best.fun > TOLERANCE / 10:
            moves[term], precision[prior[0]] = best.x - current, np.exp(-2 * best.x)
    return replace(fit, precision=precision), moves


def _build_initial_fit(
    dataset: SurvivalData,
    midpoints: Array,
    blocks: list[Array],
    factor: LevelInput | None,
    shrink: bool,
) -> RandomEffectsFit:
    outcome, offset, size = dataset.outcome, dataset.covariates.offset, len(dataset)
    rows = WeightedResponse(
        midpoints, outcome.event, dataset.weights, dataset.has_frequency_weights
    )
    response = rows.response if offset is None else rows.response - offset
    centred_rows = replace(rows, response=response - np.average(response, weights=rows.weights))
    smooth_divisor = np.sqrt(max(len(dataset.covariates.smooths), 1))
    design = build_initial_design(*build_terms(dataset, shrink), rows.scale / smooth_divisor)
    initial = fit_logistic_model(centred_rows, design.matrix, design.penalty)
    coef, scale = initial.coef, initial.scale
    dense = np.concatenate(
        [[-centred_rows.response], design.matrix.T, *(block.T for block in blocks)]
    ).T
    widths = [block.shape[1] for block in blocks]
    levels = sparse.csr_array((size, 0))
    if factor is not None:
        levels = factor.indicators()
        widths.append(levels.shape[1])
    edges = np.cumsum([1 + len(coef), *widths]).tolist()
    coef = np.concatenate([[1.0], coef, np.zeros(sum(widths))]) / scale
    precision = np.concatenate([[0.0], design.penalty * scale**2, np.ones(sum(widths))])
    indices = tuple(slice(*pair) for pair in pairwise(edges))
    return RandomEffectsFit(
        rows, dense, levels, edges[0], indices, coef, precision, *np.zeros((2, size))
    )


def fit_random_effects(
    dataset: SurvivalData, ridges: list[Array], factors: list[LevelInput], shrink: bool
) -> RandomEffectsFit:
    """Fit the dataset's terms with `ridges` and `factors`; the last factor stays sparse."""
    blocks = [*ridges, *(factor.indicators().toarray() for factor in factors[:-1])]
    observations = build_observations(dataset.outcome, dataset.weights, None, MIN_INTERVAL_WIDTH)
    fit = _build_initial_fit(
        dataset, observations.midpoints, blocks, factors[-1] if factors else None, shrink
    )
    prior_sds = [RIDGE_PRIOR_SD] * len(ridges) + [LEVELS_PRIOR_SD] * len(factors)
    fit, value, gradient = _evaluate_fit(observations, fit, fit.coef)
    max_step, moves = np.ones(len(prior_sds)), np.zeros(len(prior_sds))
    for iteration in range(MAX_STEPS):
        if 0 < iteration <= MAX_UPDATES:
            fit, new = _update_variances(fit, gradient, prior_sds, max_step)
            # Where the marginal likelihood is flat, the updates overshoot and would oscillate.
            max_step, moves = np.where(new * moves < 0, np.abs(new) / 2.5, max_step), new
        coef, precision = fit.coef, fit.precision
        step = fit.posterior.solve(penalized_gradient := gradient - precision * coef)
        if iteration and step @ penalized_gradient < 2 * TOLERANCE:
            return replace(fit, converged=True)
        step /= max(-2 * step[0] / coef[0], 1.0)
        for _ in range(20):
            trial = _evaluate_fit(observations, fit, coef + step)
            if trial[1] - value > precision @ (step * (coef + step / 2)) - 1e-7 * abs(value):
                break
            step /= 2
        else:
            break
        fit, value, gradient = trial
    return fit
