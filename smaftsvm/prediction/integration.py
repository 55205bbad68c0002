"""Integrals of ``exp(rate * u) * S(u) ** power`` over the residual u, for restricted means.

Within each of a few hundred cells log S is approximated as linear, which gives a closed form.
Summing the cells for every subject would be slow, so the sums are computed on a fixed lattice of
rates and powers, and their logarithms are interpolated by local cubics.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from smaftsvm.distributions.tabulated import TabulatedDistribution, apply_to_tables
from smaftsvm.support.arrays import Array, Indices

# Even steps in arcsin √S keep log S near a straight line in every cell.
_CELL_ODDS = 2 * np.log(np.tan(np.linspace(0, np.pi / 2, 52)[1:-1]))
# Steps of the lattice, in the logs of the rate and the power.
_SPACING = np.array([1 / 16, 1 / 10])
_STENCIL = np.arange(-1, 3)
# Row k of each matrix holds the coefficients of the cubic that is one at node k alone.
_CUBICS = [np.linalg.inv(np.vander(np.expm1(_STENCIL * step), 4)).T for step in _SPACING]


def _compute_log_integral(slope: Array, width: Array) -> Array:
    """Return the log of the integral of ``exp(slope * s)`` from zero to `width`."""
    slope = slope + 1e-200
    exponent = slope * width
    return np.maximum(exponent, 0) + np.log(-np.expm1(-np.abs(exponent)) / np.abs(slope))


def _build_stencil(values: Array | None, axis: int) -> tuple[Indices, Indices, Array]:
    """Return the nodes' steps from a base node, each value's base node, and the nodes' weights."""
    if values is None or (values == 1).all():
        return np.zeros(1, dtype=np.intp), np.zeros(1, dtype=np.intp), np.ones((1, 1))
    position = np.log(values) / _SPACING[axis]
    base = np.floor(position)
    x = np.expm1((position - base) * _SPACING[axis])
    square = x * x
    weights = _CUBICS[axis] @ np.array([square * x, square, x, np.ones_like(x)]).reshape(4, -1)
    return _STENCIL, base.astype(np.intp), weights.reshape(4, *x.shape)


def _build_lattice(
    table_index: Indices, rate: Array | None, power: Array | None
) -> tuple[Indices, Array, Array, Indices, Array]:
    """Return each used node's table, rate and power, and each subject's nodes and weights."""
    rate_steps, rate_base, rate_weights = _build_stencil(rate, 0)
    power_steps, power_base, power_weights = _build_stencil(power, 1)
    rate_low, power_low = rate_base.min() - 1, power_base.min() - 1
    lattice_shape = (
        table_index.max() + 1,
        rate_base.max() + 3 - rate_low,
        power_base.max() + 3 - power_low,
    )
    base = (table_index * lattice_shape[1] + (rate_base - rate_low)) * lattice_shape[2] + (
        power_base - power_low
    )
    steps = (rate_steps[:, None] * lattice_shape[2] + power_steps).ravel()
    used = np.zeros(np.prod(lattice_shape), dtype=bool)
    used[base] = True
    used[np.flatnonzero(used) + steps[:, None]] = True
    table_indices, rates, powers = np.unravel_index(np.flatnonzero(used), lattice_shape)
    node_rates = np.exp(_SPACING[0] * (rates + rate_low)) * (rate is not None)
    nodes = (np.cumsum(used) - 1).take(np.add.outer(steps, base))
    weights = [
        rate_weight * power_weight for rate_weight in rate_weights for power_weight in power_weights
    ]
    return (
        table_indices,
        node_rates,
        np.exp(_SPACING[1] * (powers + power_low)),
        nodes,
        np.array(weights),
    )


@dataclass(frozen=True)
class SurvivalIntegrator:
    """A distribution as cells: each one's left edge, log S there, and hazard.

    The last cell is unbounded. The arrays have the layout of the distribution's tables, which may
    be a stack. `chord_correction` is the mean of log S minus its chord over each cell.
    """

    edges: Array
    log_survival: Array
    hazard: Array
    chord_correction: Array

    @classmethod
    def from_distribution(cls, distribution: TabulatedDistribution) -> "SurvivalIntegrator":
        """Return the cells of a distribution, from its first knot on."""
        stack = distribution.knots.shape[:-1]
        extra = np.maximum(
            distribution.residual_at(_CELL_ODDS).reshape(*stack, -1), distribution.knots[..., :1]
        )
        edges = np.sort(np.concatenate([distribution.knots, extra], axis=-1))
        points = np.concatenate([edges, (edges[..., 1:] + edges[..., :-1]) / 2], axis=-1)
        logs = log_expit(distribution.log_odds_at(points.reshape(*stack[:-1], -1))).reshape(
            points.shape
        )
        ends, middles = np.split(logs, [edges.shape[-1]], axis=-1)
        decrements = -np.diff(ends)
        hazard = np.concatenate(
            [decrements / (np.diff(edges) + 1e-300), distribution.slopes[..., -1:]], axis=-1
        )
        # Raised by two thirds of its gap at the middle, a chord has the parabola's area.
        chord_correction = np.zeros(edges.shape)
        chord_correction[..., :-1] = (middles - ends[..., :-1] + decrements / 2).clip(0, 0.01) * (
            2 / 3
        )
        return cls(edges, ends.copy(), hazard, chord_correction)

    @np.errstate(divide="ignore", over="ignore")
    def integrate(
        self, low: Array | None, high: Array, rate: Array | None, power: Array | None, shift: Array
    ) -> Array:
        """Return exp(`shift`) times the integral, excluding residuals below the first knot.

        Subjects run along the last axis. None means 0 for `rate`, and 1 for `power`.
        """
        parameters = 0.0 if rate is None else rate, 1.0 if power is None else power
        edges, size = self.edges, self.edges.shape[-1]
        table_index = np.arange(edges.size // size).reshape(edges.shape[:-1] or 1)
        high = np.maximum(high, edges[..., 0])
        last, first, area = apply_to_tables(_find_cell, high, edges), None, np.zeros(())
        cell = last + table_index * size
        begin = edges.take(cell)
        if low is not None:
            low = np.maximum(low, edges[..., 0])
            first = apply_to_tables(_find_cell, low, edges) + 1
            indices = first + table_index * size
            stop = np.minimum(
                np.where(first < size, edges.take(indices, mode="clip"), np.inf), high
            )
            elapsed_hazard = self.hazard.take(indices - 1) * (low - edges.take(indices - 1))
            area = np.exp(
                self._integrate_within_cell(indices - 1, low, stop, *parameters)
                - parameters[1] * elapsed_hazard
                + shift
            )
            high = np.where(last < first, begin, high)
        area = area + np.exp(self._integrate_within_cell(cell, begin, high, *parameters) + shift)
        return area + np.exp(self._integrate_cells(table_index, first, last, rate, power) + shift)

    def _integrate_within_cell(
        self, cell: Indices, low: Array, high: Array, rate: Array | float, power: Array | float
    ) -> Array:
        """Return the log of the integral from `low`, where a cell begins, to `high` within it."""
        slope, width = rate - power * self.hazard.take(cell), np.maximum(high - low, 0)
        return (
            rate * low + power * self.log_survival.take(cell) + _compute_log_integral(slope, width)
        )

    def _integrate_cells(
        self,
        table_index: Indices,
        first: Indices | None,
        last: Indices,
        rate: Array | None,
        power: Array | None,
    ) -> Array:
        """Return the log of the integral from edge `first` to edge `last`."""
        table_indices, rates, powers, nodes, weights = _build_lattice(table_index, rate, power)
        # A sum from the origin needs no cell beyond the last that is asked for.
        size = max(int(last.max()) + 1, 2) if first is None else self.edges.shape[-1]
        indices = table_indices[:, None] * self.edges.shape[-1] + np.arange(size - 1)
        ends = self.edges.take(indices), self.edges.take(indices + 1)
        # A cell of no width must not make a sum's logarithm infinite.
        cells = np.maximum(
            self._integrate_within_cell(indices, *ends, rates[:, None], powers[:, None]), -1e300
        )
        cells += powers[:, None] * self.chord_correction.take(indices)
        before = np.full((len(cells), size), -1e300)
        after = before.copy()
        np.logaddexp.accumulate(cells, axis=1, out=before[:, 1:])
        empty = last <= (0 if first is None else first)
        if first is not None:
            np.logaddexp.accumulate(cells[:, ::-1], axis=1, out=after[:, -2::-1])
            first = np.minimum(first, size - 1)
        total = np.zeros(last.shape)
        for row, weight in zip(nodes * size, weights, strict=True):
            log_sum = before.take(row + last)
            if first is not None:
                # Subtracting the smaller pair of sums avoids cancellation in the far tail.
                upper_sum = after.take(row + first)
                subtracted = np.where(
                    log_sum < upper_sum, before.take(row + first), after.take(row + last)
                )
                log_sum = np.minimum(log_sum, upper_sum)
                log_sum += np.log(-np.expm1(np.minimum(subtracted - log_sum, -1e-16)))
            log_sum *= weight
            total += log_sum
        total[empty] = -np.inf
        return total


def _find_cell(residual: Array, edges: Array) -> Indices:
    # Unlike searchsorted, interp begins each search where the last one ended.
    return np.interp(residual, edges, np.arange(len(edges))).astype(np.intp)
