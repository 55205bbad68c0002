"""The distribution of the errors that a link and a transformation define, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.distributions.basis import BasisWeights
from smaftsvm.distributions.links import Link
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.support.arrays import Array

ESTIMATE_GRID_SIZE, DRAW_GRID_SIZE = 601, 101  # Odd, so that the median is a grid point.
MIN_CUMULATIVE_HAZARD, MAX_CUMULATIVE_HAZARD = 1e-14, 700.0
_SEARCH_GRID = np.sinh(np.linspace(-4.5, 4.5, 181))


@dataclass(frozen=True)
class ErrorDistribution:
    """P(ε > e) = G(h(e / scale)) ** exp(log_multiplier), for a link G and a transformation h.

    Above `max_residual`, the slope of a spline is at least one: that of the working model.
    A plateau would otherwise be extrapolated without limit.

    `params` holds the transformation's parameters and then any of the link, which `get_link` reads.
    """

    get_link: Callable[[Array], Link]
    transformation: Transformation
    params: Array
    log_multiplier: float
    scale: float
    max_residual: float

    @cached_property
    def _knots(self) -> Array:
        knots = self.transformation.knots
        return (
            np.append(knots, self.max_residual)
            if knots[0] < knots[-1] < self.max_residual
            else knots
        )

    @cached_property
    def link(self) -> Link:
        """The link at `params`."""
        return self.get_link(self.params)

    def _compute_cumulative_hazard(self, z: Array, link: Link | None = None) -> Array:
        with np.errstate(all="ignore"):
            values = (link or self.link).evaluate(z).cumulative_hazard
        return np.exp(self.log_multiplier) * values

    @cached_property
    def _median(self) -> float:
        return self._invert_link(0.5)

    def _invert_link(self, level: float) -> float:
        """Return the z at which a fraction `level` has failed."""
        values = self._compute_cumulative_hazard(_SEARCH_GRID).clip(1e-300, 1e300)
        target = -np.log1p(-level)
        z = np.interp([np.log(target)], np.log(values), _SEARCH_GRID)
        for _ in range(2):
            at = self.link.evaluate(z)
            z -= (at.cumulative_hazard - target * np.exp(-self.log_multiplier)) / at.hazard
        return float(z[0])

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        return self.transformation.compute_coefficients(self.params[: self.transformation.size])

    @cached_property
    def _tail_slopes(self) -> Array:
        slopes = self._coefficients[0][1:]
        return np.array([slopes[0], slopes[-1] if len(slopes) == 1 else max(slopes[-1], 1.0)])

    def _decompose(self, residual: Array) -> tuple[Array, Array, Array]:
        """Return h at the nearest point within the knots, its Jacobian, and both tails' parts."""
        (coef, jacobian), knots = self._coefficients, self._knots
        basis = self.transformation.evaluate(residual.clip(knots[0], knots[-1]), coef)
        excess = np.array([np.minimum(residual - knots[0], 0), np.maximum(residual - knots[-1], 0)])
        return (
            basis.values[0],
            basis.expand(BasisWeights(np.ones(len(residual))), jacobian),
            excess * self._tail_slopes[:, None],
        )

    def _subdivide_knots(self, count: int) -> Array:
        knots = self._knots
        positions = np.arange(count * (len(knots) - 1) + 1) / count
        return np.interp(positions, np.arange(len(knots)), knots)

    @cached_property
    def _inverse_table(self) -> tuple[Array, Array]:
        inside = self._subdivide_knots(16)
        values = self.transformation.evaluate(inside, self._coefficients[0]).values[0]
        low, high = np.array([-1e3, 1e3]) / self._tail_slopes
        return (
            np.concatenate([values[:1] - 1e3, values, values[-1:] + 1e3]),
            np.concatenate([inside[:1] + low, inside, inside[-1:] + high]),
        )

    def _invert_transformation(self, z: Array) -> tuple[Array, Array]:
        """Return the residuals at which h equals `z`, and about its slope there."""
        values, residuals = self._inverse_table
        residual, index = np.interp(z, values, residuals), values.searchsorted(z)
        slope = (values[index] - values[index - 1]) / (residuals[index] - residuals[index - 1])
        knots, coef = self._knots, self._coefficients[0]
        is_inside = (residual > knots[0]) & (residual < knots[-1])
        inside, derivative, *_ = self.transformation.evaluate(residual, coef).values
        slope = np.where(is_inside, derivative, slope)
        corrected = residual + is_inside * (z - inside) / slope
        return corrected.clip(residuals[index - 1], residuals[index]), slope

    def compute_quantile(self, level: float) -> tuple[float, Array]:
        """Return a quantile, and its gradient in the parameters of the transformation."""
        z = self._median if level == 0.5 else self._invert_link(level)
        residual, slope = self._invert_transformation(np.array([z]))
        _, jacobian, tails = self._decompose(residual)
        gradient = jacobian[0] + tails[:, 0] @ self.transformation.log_slope_design[[0, -1]]
        return float(self.scale * residual[0]), -self.scale * gradient / slope

    def _build_grid(self, size: int) -> Array:
        """Return about `size` residuals, between which the log odds are nearly linear."""
        z = self._median + np.sinh(np.linspace(-4.0, 4.0, size))
        values = self._compute_cumulative_hazard(z)
        z = z[(values > MIN_CUMULATIVE_HAZARD) & (values < MAX_CUMULATIVE_HAZARD)]
        inside = self._subdivide_knots(max(size // 40, 1))
        return np.unique(np.append(self._invert_transformation(z)[0], inside).round(10))

    def tabulate(self, changes: Array, size: int) -> tuple[Array, Array]:
        """Return about `size` errors, and the log odds of survival there, for each of `changes`.

        Within the knots h changes linearly and is then sorted, which is Chernozhukov,
        Fernández-Val and Galichon's rearrangement. Exponentiating a poorly determined log slope
        would distort the values that the data do determine.
        """
        grid, knots = self._build_grid(size), self._knots
        spline_changes = changes[:, : self.transformation.size]
        values, jacobian, tails = self._decompose(grid)
        z = np.sort(values + spline_changes @ jacobian.T, axis=1) + tails.sum(axis=0)
        if changes.shape[1] > spline_changes.shape[1]:
            links = map(self.get_link, self.params + changes)
            hazard = np.array(list(map(self._compute_cumulative_hazard, z, links, strict=True)))
        else:
            hazard = self._compute_cumulative_hazard(z)
        hazard = hazard.clip(1e-300, 1e100)
        # A change in a tail's slope stretches its grid, which keeps the table's range of odds.
        log_growth = spline_changes @ self.transformation.log_slope_design[[0, -1]].T
        stretch = np.exp(-log_growth.clip(-30, 30)) / self._tail_slopes
        errors = self.scale * (grid.clip(knots[0], knots[-1]) + stretch @ tails)
        return errors, -hazard - np.log(-np.expm1(-hazard))
