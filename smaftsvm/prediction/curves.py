"""One subject's survival or cumulative hazard as a function, as in scikit-survival."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from smaftsvm.data.outcome import to_response
from smaftsvm.errors import InputError
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.prediction.survival import ScaledSurvival
from smaftsvm.support.arrays import Array


def curve_values(distribution: ScaledSurvival, times: Array, hazard: bool) -> Array:
    """Return the survival or the cumulative hazard, with a row for each time."""
    end = to_response(times, distribution.logged)[:, None]
    if not hazard:
        return np.exp(distribution.log_survival(end))
    return distribution.cumulative_hazard(end)


@dataclass(frozen=True, eq=False, repr=False)
class TimeFunction:
    """Call it at any times; `x` holds the training times and `y` its values there."""

    model: Predictor
    predictors: dict[str, Array]
    x: Array
    hazard: bool
    a, b = 1.0, 0.0  # scikit-survival's functions are a * y + b.

    @property
    def y(self) -> Array:
        """The values at `x`."""
        return self._evaluate(self.x)

    @property
    def domain(self) -> tuple[float, float]:
        """The times that the training rows cover."""
        return min(0.0, float(self.x[0])), float(self.x[-1])

    def _evaluate(self, times: Array) -> Array:
        return curve_values(self.model.build_survival(self.predictors), times, self.hazard)[:, 0]

    def __call__(self, times: ArrayLike) -> Array | float:
        """Return the value at each time, or a number for a single time."""
        points = np.ravel(times).astype(float)
        if not np.isfinite(points).all() or (self.model.logged and (points < 0).any()):
            raise InputError("The times must be finite numbers, and not negative.")
        values = self._evaluate(points)
        return values[0] if len(values) == 1 else values
