"""Huber's loss with free thresholds; squared and absolute loss are its limits."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.support.arrays import Array


@dataclass(frozen=True)
class Loss:
    """A loss whose score is ``clip(r, lower, upper) / delta``.

    Thresholds at ±delta give Huber's approximation to ``|r|``; infinite thresholds, with `delta`
    one, give ``r² / 2``.
    """

    lower: float = -np.inf
    upper: float = np.inf
    delta: float = 1.0

    @property
    def squared(self) -> bool:
        """Whether the loss has no thresholds."""
        return self.upper == np.inf

    def score(self, residual: Array) -> Array:
        """Return the loss's slope."""
        return residual.clip(self.lower, self.upper) / self.delta

    def window(self, unit: float, n_events: float) -> float:
        """Return the half-width for `slope`, given residuals of standard deviation `unit`."""
        return max(1.3 * n_events**-0.2 * unit - (self.upper - self.lower) / 2, 0.2 * unit)

    def steepest(self, window: float) -> float:
        """Return the largest value that `slope` can take."""
        return min((self.upper - self.lower) / (2 * window), 1.0) / self.delta

    def slope(self, residual: Array, window: float) -> Array:
        """Return the score's derivative, averaged over ±window so that a step has one too."""
        if self.squared:
            return np.ones_like(residual)
        return (self.score(residual + window) - self.score(residual - window)) / (2 * window)

    def value(self, residual: Array, centre: float = 0.0) -> Array:
        """Return the loss about the point `centre`, which lies between the thresholds."""
        inside = residual.clip(self.lower, self.upper) - centre
        value = inside * (residual - centre - inside / 2) / self.delta
        return value if self.squared else value + self.delta / 2
