"""Newton's method with Levenberg-Marquardt damping, for a penalized objective or equations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from smaftsvm.support.arrays import Array, Mask

INITIAL_DAMPING, MAX_DAMPING = 1e-3, 1e8


class SecondOrder(Protocol):
    """An objective to second order, or estimating equations with a `value` of NaN."""

    @property
    def value(self) -> float: ...  # noqa: D102

    @property
    def gradient(self) -> Array: ...  # noqa: D102

    @property
    def information(self) -> Array: ...  # noqa: D102


@dataclass(frozen=True)
class Prior:
    """Independent normal priors, of zero `precision` where there is none.

    Parameters that are not `free` keep their initial values.
    """

    precision: Array
    mean: Array
    free: Mask

    @classmethod
    def centred(cls, precision: Array) -> "Prior":
        """Return priors of mean zero, with every parameter free."""
        return cls(precision, np.zeros(len(precision)), np.ones(len(precision), bool))

    def take(self, indices: slice) -> "Prior":
        """Return the priors of some parameters."""
        return Prior(self.precision[indices], self.mean[indices], self.free[indices])

    def append(self, other: "Prior") -> "Prior":
        """Return these priors followed by those of `other`."""
        return Prior(*map(np.append, vars(self).values(), vars(other).values(), strict=True))

    def compute_gradient(self, params: Array) -> Array:
        """Return the gradient of the log density."""
        return self.precision * (self.mean - params)


class StepControl(NamedTuple):
    """The limits of the iteration.

    Attributes
    ----------
    min_information : ndarray
        The least diagonal that scales each parameter's damping.
    max_step : ndarray
    tolerance : float
        It stops when a full step is predicted to improve the objective by less.
    max_iterations : int
    """

    min_information: Array
    max_step: Array
    tolerance: float
    max_iterations: int


@dataclass(frozen=True)
class NewtonResult[Expansion: SecondOrder]:
    """The last point evaluated, and the short `step` from it to the solution."""

    params: Array
    derivatives: Expansion
    step: Array
    converged: bool
    iterations: int


def _solve_if_positive(matrix: Array, gradient: Array) -> Array | None:
    """Return the Newton step, or None unless the symmetric part is positive definite."""
    if lapack.dpotrf(matrix + matrix.T, clean=False)[1]:
        return None
    scale = matrix.diagonal() ** -0.5
    return scale * lapack.dgesv(matrix * scale * scale[:, None], scale * gradient)[2]


def maximize[Expansion: SecondOrder](
    evaluate: Callable[[Array, Expansion], Expansion],
    params: Array,
    current: Expansion,
    prior: Prior,
    control: StepControl,
) -> NewtonResult[Expansion]:
    """Find a stationary point, starting from `params`, where the derivatives are `current`.

    `evaluate` takes trial parameters and the current derivatives. For estimating equations, the
    improvement is their integral along the step, with the end weighted twice so that a step which
    overshoots is rejected.
    """
    free, damping = np.flatnonzero(prior.free), 0.0
    step = np.zeros(len(params))
    if not len(free):
        return NewtonResult(params, current, step, current.value != -np.inf, 0)
    for iteration in range(control.max_iterations + 1):
        prior_gradient = prior.compute_gradient(params)
        gradient = (current.gradient + prior_gradient)[free]
        matrix = current.information[free[:, None], free]
        diagonal = matrix.diagonal() + prior.precision[free]
        scale = np.maximum(np.abs(diagonal), control.min_information[free])
        while damping < MAX_DAMPING and current.value != -np.inf:
            np.fill_diagonal(matrix, diagonal + (damping + 1e-13) * scale)
            if (solution := _solve_if_positive(matrix, gradient)) is not None:
                step[free], predicted = solution, float(gradient @ solution) / 2
                # Damping shortens a step, so it makes the criterion stricter.
                if predicted * (1 + damping / INITIAL_DAMPING) < control.tolerance:
                    return NewtonResult(params, current, step, True, iteration)
                if iteration == control.max_iterations:
                    return NewtonResult(params, current, 0 * step, False, iteration)
                step_size = 1 / max(np.abs(step / control.max_step).max(), 1.0)
                step, predicted = step_size * step, step_size * (2 - step_size) * predicted
                trial = evaluate(params + step, current)
                improvement, rounding = trial.value - current.value, 1e-11 * abs(current.value)
                if np.isnan(improvement):
                    improvement, rounding = (2 * trial.gradient + current.gradient) @ step / 3, 0.0
                improvement += (prior_gradient - prior.precision * step / 2) @ step + rounding
                if trial.value != -np.inf and improvement > 0.05 * predicted:
                    break
            damping = max(8 * damping, INITIAL_DAMPING)
        else:
            break
        params, current = params + step, trial
        if improvement > 0.5 * predicted:
            damping = damping / 8 if damping > INITIAL_DAMPING / 100 else 0.0
    return NewtonResult(params, current, 0 * step, False, iteration)
