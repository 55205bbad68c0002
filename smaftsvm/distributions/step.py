"""An error distribution whose survival function is a step function."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from smaftsvm.support.arrays import Array

# Bootstrap replicates keep their curves as quantiles at these levels; the middle one is 0.5.
LEVELS: Array = expit(np.sinh(np.linspace(-1, 1, 41) * 2.0) * 1.9)
STEPS_PER_KNOT = 8


def tabulate(quantiles: Array) -> tuple[Array, Array]:
    """Return the knots and log odds of distributions that have these quantiles at `LEVELS`.

    Two outer knots continue the tails, so that late survivors keep a positive probability.
    """
    logits = np.concatenate([[-30.0], logit(LEVELS), [30.0]])
    middle = quantiles[:, [len(LEVELS) // 2]]
    ends = middle + logits[-1] / logits[-2] * (quantiles[:, [0, -1]] - middle)
    knots = np.hstack([ends[:, :1], quantiles, ends[:, 1:]])
    return knots, np.tile(-logits, (len(knots), 1))


@dataclass(frozen=True)
class StepDistribution:
    """A Kaplan-Meier curve of residuals, completed by a finely stepped parametric tail.

    Attributes
    ----------
    values : ndarray
        Increasing residuals at which the curve has a jump.
    survival : ndarray
        P(ε > value) at each; the last is zero.
    reach : float
        Residuals above this depend on the parametric tail; infinite if none does.
    tail : str
        The best-fitting parametric distribution, which dominates the tail.
    """

    values: Array
    survival: Array
    reach: float
    tail: str

    def survival_at(self, residual: Array) -> Array:
        """Return P(ε > residual), for an array of any shape."""
        steps = np.searchsorted(self.values, residual, side="right")
        return np.concatenate([[1.0], self.survival])[steps]

    def log_odds_at(self, residual: Array) -> Array:
        """Return the logit of P(ε > residual)."""
        return logit(self.survival_at(residual))

    def quantile(self, level: Array | float) -> Array:
        """Return the smallest residual with P(ε ≤ residual) ≥ level, elementwise."""
        # The tolerance keeps rounding error from skipping a step that lies exactly at the level.
        steps = np.searchsorted(-self.survival, np.asarray(level) - 1 - 1e-12)
        return self.values[np.minimum(steps, len(self.values) - 1)]


@dataclass(frozen=True)
class StepDistributionDraw:
    """One draw of a `StepDistribution`, as `tabulate` gives it; no mass lies beyond the knots."""

    knots: Array
    log_odds: Array

    def log_odds_at(self, residual: Array) -> Array:
        """Return the logit of P(ε > residual), for an array of any shape."""
        return np.interp(residual, self.knots, self.log_odds)

    def survival_at(self, residual: Array) -> Array:
        """Return P(ε > residual)."""
        return expit(self.log_odds_at(residual))

    def quantile(self, level: Array | float) -> Array:
        """Return the residual with P(ε ≤ residual) = level."""
        return np.interp(logit(level), -self.log_odds, self.knots)

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        indices = np.arange(len(self.knots))
        fine = np.arange(0, indices[-1] + 0.01, 1 / STEPS_PER_KNOT)
        edges = expit(-np.interp(fine, indices, self.log_odds))
        return self.quantile((edges[1:] + edges[:-1]) / 2), np.append(1 - edges[1:-1], 0.0)

    @property
    def values(self) -> Array:
        """The jump locations of a fine step approximation to the distribution."""
        return self._steps[0]

    @property
    def survival(self) -> Array:
        """That approximation's P(ε > value)."""
        return self._steps[1]
