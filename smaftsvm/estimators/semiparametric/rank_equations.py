"""Solve the weighted log-rank equations for the location, with the baseline profiled out."""

from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.likelihood.contribution import LOCATION
from smaftsvm.likelihood.fitting import TOLERANCE, PenalizedFit
from smaftsvm.optimize.newton import StepControl, maximize
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import invert_matrix, make_positive_definite

# A baseline within this log likelihood of its maximum is corrected linearly, without a refit.
BASELINE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Profile:
    """The location's equations at the baseline that maximizes the likelihood.

    Attributes
    ----------
    fit : PenalizedFit
    value : float
        NaN, since the equations have no objective; minus infinity if the likelihood overflows.
    gradient, information : ndarray
    baseline_step, baseline_jacobian : ndarray
        From the baseline in `fit` to its maximum, and how that moves with the location.
    baseline_improvement : float
    """

    fit: PenalizedFit
    value: float
    gradient: Array
    information: Array
    baseline_step: Array
    baseline_jacobian: Array
    baseline_improvement: float

    def extend_step(self, step: Array) -> Array:
        """Return the step of all parameters that goes with a step of the location."""
        return np.append(step, self.baseline_step + self.baseline_jacobian @ step)


def _eliminate_baseline(fit: PenalizedFit) -> Profile:
    size, prior = fit.likelihood.slices[LOCATION].stop, fit.prior
    gradient, information = fit.derivatives.gradient, fit.derivatives.information
    if fit.derivatives.value == -np.inf:
        zeros = np.zeros((len(gradient) - size, size))
        return Profile(fit, -np.inf, gradient[:size], np.eye(size), zeros[:, 0], zeros, np.inf)
    penalized = information[size:, size:] + np.diag(prior.precision[size:])
    covariance = invert_matrix(make_positive_definite(penalized))
    baseline_gradient = (gradient + prior.compute_gradient(fit.params))[size:]
    step, jacobian = covariance @ baseline_gradient, -covariance @ information[size:, :size]
    return Profile(
        fit,
        np.nan,
        gradient[:size] - information[:size, size:] @ step,
        information[:size, :size] + information[:size, size:] @ jacobian,
        step,
        jacobian,
        float(step @ baseline_gradient) / 2,
    )


def _compute_profile(fit: PenalizedFit) -> Profile:
    profile = _eliminate_baseline(fit)
    if profile.baseline_improvement < BASELINE_TOLERANCE or profile.value == -np.inf:
        return profile
    likelihood, coef = fit.likelihood, fit.get_params(LOCATION)
    rest = slice(len(coef), None)
    fixed = likelihood.fix_location(likelihood.designs[LOCATION] @ coef)
    derivatives = fit.derivatives
    derivatives = replace(
        derivatives,
        gradient=derivatives.gradient[rest],
        information=derivatives.information[rest, rest],
    )
    baseline = PenalizedFit(fixed, fit.params[rest], fit.prior.take(rest), derivatives)
    params = np.append(coef, baseline.maximize(10 * BASELINE_TOLERANCE).params)
    return _eliminate_baseline(PenalizedFit.start(likelihood, params, fit.prior))


def solve_rank_equations(start: PenalizedFit, max_iterations: int) -> PenalizedFit:
    """Return the fit at which the location's rank scores and the baseline's scores are zero."""
    location = start.likelihood.slices[LOCATION]
    min_information, max_step, _, _ = start.build_step_control(TOLERANCE, max_iterations)

    def evaluate(coef: Array, current: Profile) -> Profile:
        step = current.extend_step(coef - current.fit.params[location])
        step[location.stop :] /= max(np.abs(step / max_step).max(), 1.0)
        return _compute_profile(
            PenalizedFit.start(start.likelihood, current.fit.params + step, start.prior)
        )

    control = StepControl(min_information[location], max_step[location], TOLERANCE, max_iterations)
    prior = start.prior.take(location)
    result = maximize(evaluate, start.params[location], _compute_profile(start), prior, control)
    profile = result.derivatives
    iterations = start.iterations + result.iterations + 1
    fit = replace(profile.fit, converged=result.converged, iterations=iterations)
    return fit.take_step(profile.extend_step(result.step)) if result.converged else fit
