"""A continuous error distribution, tabulated as log odds of survival."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from smaftsvm.support.arrays import Array

_TINY = 1e-12


def apply_to_tables(function: Callable[..., Any], values: Array, *tables: Array) -> np.ndarray:
    """Return ``function(values, *tables)``, mapped over the first axis of stacked tables."""
    if tables[0].ndim == 1:
        return function(values, *tables)
    values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), tables[0].shape[:-1]))
    rows = (table.reshape(len(table), -1) for table in tables)
    return np.array(list(map(function, values, *rows, strict=True)))


@dataclass(frozen=True)
class TabulatedDistribution:
    """The log odds of survival at `knots`, linearly interpolated.

    The first and last segments are extrapolated, so the hazard tends to a constant. Tables of shape
    (distributions, 1, 1, knots) are a stack, whose arguments then have the distributions on their
    first axis.

    Attributes
    ----------
    knots : ndarray
        Increasing residuals, with negligible probability beyond either end.
    log_odds : ndarray
        The logit of P(ε > knot), which is non-increasing.
    reach : float
        The largest residual that the data support.
    onset : float
        The smallest such residual, under delayed entry (left truncation).
    """

    knots: Array
    log_odds: Array
    reach: float = np.inf
    onset: float = -np.inf

    @cached_property
    def slopes(self) -> Array:
        """The negative slope of the log odds on each segment; the last is the limiting hazard."""
        decrements, widths = -np.diff(self.log_odds), np.diff(self.knots)
        return np.maximum(decrements / np.maximum(widths, _TINY), _TINY)

    @cached_property
    def _extended_table(self) -> tuple[Array, Array]:
        knots, log_odds = np.empty((2, *self.knots.shape[:-1], self.knots.shape[-1] + 2))
        knots[..., 1:-1], log_odds[..., 1:-1] = self.knots, self.log_odds
        # Odds of exp(700) round to probability 1. The right tail extends much further, because
        # conditional survival divides by it.
        for end, decrement in ((0, -700.0), (-1, 1e100)):
            knots[..., end] = self.knots[..., end] + decrement / self.slopes[..., end]
            log_odds[..., end] = self.log_odds[..., end] - decrement
        return knots, log_odds

    def log_odds_at(self, residual: Array) -> Array:
        """Return the logit of P(ε > residual), for an array of any shape."""
        return apply_to_tables(np.interp, residual, *self._extended_table)

    def residual_at(self, log_odds: Array | float) -> Array:
        """Return the inverse of `log_odds_at`."""
        knots, table = self._extended_table
        return apply_to_tables(
            partial(np.interp, right=np.inf), -np.asarray(log_odds), -table, knots
        )

    def survival_at(self, residual: Array) -> Array:
        """Return P(ε > residual)."""
        return expit(self.log_odds_at(residual))

    def quantile(self, level: Array | float) -> Array:
        """Return the residual with P(ε ≤ residual) = level."""
        return self.residual_at(-logit(level))

    def log_hazard_at(self, residual: Array) -> Array:
        """Return the log hazard, with the slopes interpolated so that it is continuous."""
        middles = (self.knots[..., 1:] + self.knots[..., :-1]) / 2
        log_slope = apply_to_tables(np.interp, residual, middles, np.log(self.slopes))
        return log_slope + log_expit(-self.log_odds_at(residual))
