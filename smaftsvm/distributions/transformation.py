"""The increasing transformation h of the standardized residuals: a line, or a cubic spline.

Its parameters are an intercept, the mean log slope, and the increments of the log slope.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit

from smaftsvm.distributions.basis import Basis, LinearBasis, SplineBasis
from smaftsvm.support.arrays import Array

MIN_KNOT_INTERVALS, MAX_KNOT_INTERVALS = 5, 24
EVENT_KNOT_FRACTION = 0.7  # The other knots are uniform on an arcsinh scale.
KNOT_BANDWIDTH = 0.1  # In standardized residuals. It keeps the knots of tied events distinct.


@dataclass(frozen=True)
class Transformation:
    """h, which is linear in an intercept and in the positive coefficients of its slope.

    Attributes
    ----------
    knots : ndarray
        h is linear outside them. A single knot gives a line.
    """

    knots: Array

    @classmethod
    def linear(cls) -> "Transformation":
        """Return h(u) = c + w u."""
        return cls(np.zeros(1))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return max(len(self.knots), 2)

    @cached_property
    def log_slope_design(self) -> Array:
        """Maps the parameters to log slopes; increments of variance one give a walk of that."""
        count = self.size - 1
        walk = np.tri(count, count - 1, -1) / np.sqrt(max(count - 1, 1))
        return np.column_stack([np.zeros(count), np.ones(count), walk - walk.mean(axis=0)])

    @cached_property
    def _polynomials(self) -> Array:
        """Each basis function's coefficient, by power and knot interval."""
        knots, count = self.knots, self.size - 1
        # Tying two coefficients at each end makes h'' vanish there.
        tied = np.eye(count)[(np.arange(count + 2) - 1).clip(0, count - 1)]
        slope = BSpline.construct_fast(
            np.r_[knots[0], knots[0], knots, knots[-1], knots[-1]], tied, 2
        )
        table = np.zeros((4, count + 2, self.size))
        table[0, :, 0] = 1.0
        value, linear, square, cube = table[:, :, 1:]
        linear[:] = slope(np.append(knots[0], knots))
        square[1:-1], cube[1:-1] = slope(knots[:-1], 1) / 2, slope(knots[:-1], 2) / 6
        width = np.diff(knots)[:, None]
        value[2:] = np.cumsum(
            width * (linear[1:-1] + width * (square[1:-1] + width * cube[1:-1])), 0
        )
        value -= value[count // 2 + 1].copy()
        return table

    def translate(self, distance: float) -> "Transformation":
        """Return the spline that has, at the same parameters, the value h(u + `distance`)."""
        return Transformation(self.knots - distance)

    def get_identity_params(self, intercept: float = 0.0) -> Array:
        """Return the parameters at which h(u) = `intercept` + u."""
        return np.append(intercept + self.knots[len(self.knots[1:]) // 2], np.zeros(self.size - 1))

    def compute_coefficients(self, params: Array) -> tuple[Array, Array]:
        """Return the coefficients of the basis functions, and their Jacobian in `params`."""
        slopes = np.exp(self.log_slope_design @ params)
        jacobian = np.eye(self.size)
        jacobian[1:] = slopes[:, None] * self.log_slope_design
        return np.append(params[0], slopes), jacobian

    def compute_curvature(self, coef: Array, gradient: Array) -> Array:
        """Return the Hessian's term from the exponential, given the gradient in `coef`."""
        return (self.log_slope_design.T * (coef * gradient)[1:]) @ self.log_slope_design

    def evaluate(self, residual: Array, coef: Array) -> Basis:
        """Return the basis at some standardized residuals."""
        if len(self.knots) == 1:
            return LinearBasis(residual, coef)
        return SplineBasis(residual, coef, self.knots, self._polynomials)


def build_spline(event_quantiles: Array, max_residual: float, event_count: float) -> Transformation:
    """Return a spline whose knots concentrate where the events do.

    Parameters
    ----------
    event_quantiles : ndarray
        Evenly spaced quantiles of the events' standardized residuals, from the minimum on.
    max_residual : float
        The upper end of the range that the knots cover.
    event_count : float
    """
    count = int(np.clip(2.2 * event_count**0.3, MIN_KNOT_INTERVALS, MAX_KNOT_INTERVALS))
    bounds = np.array([event_quantiles[0] - KNOT_BANDWIDTH, max_residual + KNOT_BANDWIDTH])
    start, stop = np.arcsinh(bounds / 2)
    grid = 2 * np.sinh(np.linspace(start, stop, 120))
    event_cdf = expit((grid[:, None] - event_quantiles) / KNOT_BANDWIDTH).mean(axis=1)
    uniform_cdf = np.arange(len(grid)) / (len(grid) - 1)
    cdf = EVENT_KNOT_FRACTION * event_cdf + (1 - EVENT_KNOT_FRACTION) * uniform_cdf
    return Transformation(np.interp(np.linspace(cdf[0], cdf[-1], count + 1), cdf, grid))
