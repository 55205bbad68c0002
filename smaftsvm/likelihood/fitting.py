"""Maximize a penalized likelihood, and select its prior variances along the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.likelihood.contribution import LOCATION, SCALE, SHIFT, TRANSFORMATION
from smaftsvm.likelihood.log_likelihood import Derivatives, LogLikelihood
from smaftsvm.optimize.newton import Prior, StepControl, maximize
from smaftsvm.smoothing.variances import VarianceBlock, select_variances
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import invert_matrix

TOLERANCE = 0.003  # In log likelihood. The step that falls below it is still taken.
MAX_ITERATIONS = 100
MAX_VARIANCE_UPDATES = 8
# Below this predicted improvement, the variances were selected close enough to the maximum.
VARIANCE_TOLERANCE = 0.5


@dataclass(frozen=True)
class PenalizedFit:
    """A likelihood with its priors, and its derivatives at or within one short step of `params`."""

    likelihood: LogLikelihood
    params: Array
    prior: Prior
    derivatives: Derivatives
    converged: bool = False
    iterations: int = 0

    @classmethod
    def start(cls, likelihood: LogLikelihood, params: Array, prior: Prior) -> "PenalizedFit":
        """Return the state at initial parameters."""
        return cls(likelihood, params, prior, likelihood.evaluate(params))

    def get_params(self, name: str) -> Array:
        """Return the coefficients of one predictor, or the transformation's parameters."""
        return self.params[self.likelihood.slices.get(name, slice(0))]

    @cached_property
    def inverse_information(self) -> Array:
        """That of the penalized likelihood; zero for parameters that are not free."""
        free, result = np.ix_(self.prior.free, self.prior.free), np.diag(self.prior.precision)
        values = invert_matrix((self.derivatives.information + result)[free])
        result[:] = 0.0
        result[free] = values
        return result

    @cached_property
    def edf(self) -> Array:
        """Each parameter's effective degrees of freedom; one for a parameter that is not free."""
        return (1 - self.inverse_information.diagonal() * self.prior.precision).clip(0, 1)

    def build_step_control(self, tolerance: float, max_iterations: int) -> StepControl:
        """Return limits within which the likelihood is roughly quadratic."""
        likelihood, slices = self.likelihood, self.likelihood.slices
        min_information = np.full(len(self.params), 0.02 * likelihood.observations.event_weight)
        max_step, spline = np.full(len(self.params), 2.0), slices[TRANSFORMATION]
        max_step[spline.start + 2 : spline.stop] *= np.sqrt(likelihood.transformation.size)
        max_step[spline.start] = max_step[slices.get(SHIFT, slice(0))] = np.inf
        if LOCATION in slices:
            log_scale = np.mean(likelihood.offsets[SCALE]) - self.params[spline.start + 1]
            min_information[slices[LOCATION]] *= np.exp(-2 * log_scale)
            max_step[slices[LOCATION]] = np.inf
        return StepControl(min_information, max_step, tolerance, max_iterations)

    def take_step(self, step: Array) -> "PenalizedFit":
        """Return the fit after a step short enough to update the derivatives linearly."""
        old, row_scores = self.derivatives, self.derivatives.row_scores
        gradient = old.gradient - old.information @ step
        value = old.value
        if not self.likelihood.has_rank_scores:
            value += (old.gradient + gradient) @ step / 2
        for design in list(self.likelihood.designs.values())[:1]:
            row_scores = row_scores - old.row_information * (design @ step[: design.shape[1]])
        derivatives = replace(old, value=value, gradient=gradient, row_scores=row_scores)
        return replace(self, params=self.params + step, derivatives=derivatives)

    def maximize(
        self, tolerance: float = TOLERANCE, max_iterations: int = MAX_ITERATIONS, final: bool = True
    ) -> "PenalizedFit":
        """Return the maximum under the current priors; `final` takes the last, short step too."""
        result = maximize(
            lambda params, _: self.likelihood.evaluate(params),
            self.params,
            self.derivatives,
            self.prior,
            self.build_step_control(tolerance, max_iterations),
        )
        iterations = self.iterations + result.iterations + final
        fit = PenalizedFit(
            self.likelihood,
            result.params,
            self.prior,
            result.derivatives,
            result.converged,
            iterations,
        )
        return fit.take_step(result.step) if final and result.converged else fit

    def maximize_with_variances(
        self, blocks: Sequence[VarianceBlock], design_effect: float, max_iterations: int
    ) -> "PenalizedFit":
        """Alternate between selecting the variances of `blocks` and Newton steps, then maximize."""
        fit = self
        for _ in range(MAX_VARIANCE_UPDATES if self.derivatives.value > -np.inf else 0):
            gradient, information = fit.derivatives.gradient, fit.derivatives.information
            prior = select_variances(
                fit.params, gradient, information, fit.prior, blocks, design_effect
            )
            previous = fit.iterations
            fit = replace(fit, prior=prior).maximize(VARIANCE_TOLERANCE * design_effect, 2, False)
            if fit.iterations == previous:
                break
        return fit.maximize(max_iterations=max_iterations)
