"""An accelerated failure time model fitted on the likelihood, in the units that users read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.distributions.error_distribution import ErrorDistribution
from smaftsvm.estimators.model_data import ModelData
from smaftsvm.estimators.origin import differentiate_scale_projection, project_scale
from smaftsvm.likelihood.contribution import HAZARD, LOCATION, SCALE, TRANSFORMATION
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.likelihood.log_likelihood import Derivatives
from smaftsvm.smoothing.working import WorkingRegression, stabilize_curvature
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design, Linear
from smaftsvm.terms.kernel_term import Term


def build_working_rows(rows: WeightedResponse, derivatives: Derivatives) -> WorkingRegression:
    """Return the working linear model of the location, whose weights are positive."""
    score, information = derivatives.row_scores, derivatives.row_information
    positive = np.maximum(information, 0) + 1e-12 / rows.scale**2
    total = float(rows.weights @ positive)
    curvature = stabilize_curvature(score, positive, rows.weights, total / rows.n_events)
    # Raising negative weights to zero must not add information.
    curvature *= max(float(rows.weights @ information) / total, 0.2)
    return WorkingRegression(
        rows, score, curvature, rows.weight_design_effect, -derivatives.value, "likelihood"
    )


def build_error_distribution(fit: PenalizedFit, data: ModelData) -> ErrorDistribution:
    """Return the distribution of a row whose predictors equal their constant offsets."""
    likelihood = fit.likelihood
    return ErrorDistribution(
        likelihood.get_link,
        likelihood.transformation,
        fit.params[likelihood.slices[TRANSFORMATION].start :],
        float(likelihood.offsets[HAZARD]),
        float(np.exp(likelihood.offsets[SCALE])),
        float(likelihood.compute_residuals(fit.params, data.dataset.outcome.recorded).max()),
    )


@dataclass(frozen=True)
class AFTFit:
    """A fit whose first parameters multiply `design`.

    Attributes
    ----------
    data : ModelData
    linear : Linear
    terms : list of Term
    design : Design
    fit : PenalizedFit
    solve : callable
        Solves the fit's equations from another state, such as one with other weights.
    error_origin : float
        The part of the errors that is in the location's offset.
    """

    data: ModelData
    linear: Linear
    terms: list[Term]
    design: Design
    fit: PenalizedFit
    solve: Callable[[PenalizedFit], PenalizedFit]
    error_origin: float = 0.0

    @property
    def coef(self) -> Array:
        """The coefficients of the design."""
        return self.fit.get_params(LOCATION)

    @cached_property
    def working(self) -> WorkingRegression:
        """The working linear model of the location."""
        return build_working_rows(self.data.rows, self.fit.derivatives)

    @cached_property
    def distribution(self) -> ErrorDistribution:
        """That of the errors, less `error_origin`."""
        return build_error_distribution(self.fit, self.data)

    @property
    def edf(self) -> Array:
        """The effective degrees of freedom of each column of the design."""
        return np.where(self.design.penalty > 0, self.fit.edf[: len(self.coef)], 1.0)

    def compute_quantiles(self, level: float, changes: Array) -> Array:
        """Return a quantile of the errors at each change of the parameters, to first order."""
        value, gradient = self.distribution.compute_quantile(level)
        spline = self.fit.likelihood.slices[TRANSFORMATION]
        return self.error_origin + value + changes[:, spline] @ gradient

    @cached_property
    def _rise(self) -> tuple[Array, Array]:
        """The linear coefficients nearest to each row's scale, and their Jacobian."""
        columns, weights = self.linear.columns, self.data.dataset.weights
        if SCALE not in self.data.submodels:
            return np.eye(columns.shape[1])[0], np.zeros((0, columns.shape[1]))
        matrix = self.data.submodels[SCALE].matrix
        scales = np.exp(matrix @ self.fit.get_params(SCALE))
        return project_scale(columns, weights, scales), differentiate_scale_projection(
            columns, weights, scales, matrix
        )

    def report_coefficients(self, changes: Array, origins: Array, origin: float) -> Array:
        """Return the coefficients in original units, with the errors measured from `origins`.

        `origin` is the value of `origins` at the estimate.
        """
        coef, (rise, jacobian) = self.coef + changes[:, : len(self.coef)], self._rise
        scale_changes = changes[:, self.fit.likelihood.slices.get(SCALE, slice(0))]
        coef[:, : len(rise)] += np.outer(origins, rise) + origin * scale_changes @ jacobian
        return self.linear.to_original_units(coef)

    @property
    def pivot(self) -> float:
        """The errors' median, or the end of the knots if it lies beyond them."""
        distribution = self.distribution
        bounds = distribution.scale * distribution.transformation.knots[[0, -1]]
        return float(np.clip(distribution.compute_quantile(0.5)[0], *bounds))

    def centre_errors(self) -> "AFTFit":
        """Solve again with the errors measured from `pivot`, about which the scale acts."""
        fit, rise = self.fit, self.pivot * self._rise[0]
        change = np.pad(rise, (0, len(fit.params) - len(rise)))
        transformation = fit.likelihood.transformation.translate(
            self.pivot / self.distribution.scale
        )
        prior = replace(fit.prior, mean=fit.prior.mean + change * (fit.prior.mean != 0))
        start = PenalizedFit.start(
            replace(fit.likelihood, transformation=transformation), fit.params + change, prior
        )
        return replace(self, fit=self.solve(start))

    def refit(self, weights: Array) -> PenalizedFit:
        """Return the solution under other weights, with the priors fixed."""
        likelihood = replace(self.fit.likelihood, weights=weights)
        return self.solve(PenalizedFit.start(likelihood, self.fit.params, self.fit.prior))
