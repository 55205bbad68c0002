"""The weighted response, and its effective sample size under weights and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class WeightedResponse:
    """Weighted rows, each with one value on the model's scale.

    Attributes
    ----------
    response : ndarray
    event : ndarray of bool
    weights, has_frequency_weights
        As on `SurvivalData`.
    groups : ndarray of int or None
        Each row's independent unit, if that is not the row.
    cluster_design_effect : float
        The variance inflation of the smooths' estimates that is due to clustering.
    """

    response: Array
    event: Mask
    weights: Array
    has_frequency_weights: bool = True
    groups: Indices | None = None
    cluster_design_effect: float = 1.0

    @cached_property
    def total(self) -> float:
        """The weight of all rows."""
        return float(self.weights.sum())

    @cached_property
    def n_events(self) -> float:
        """The number of events, which sampling weights do not change."""
        return float(self.weights @ self.event if self.has_frequency_weights else self.event.sum())

    @cached_property
    def scale(self) -> float:
        """The standard deviation of the response, censored or not."""
        centred = self.response - self.weights @ self.response / self.total
        return float(np.sqrt(self.weights @ centred**2 / self.total))

    @property
    def variance_weights(self) -> Array:
        """The weight of each row's squared score in a variance."""
        return self.weights if self.has_frequency_weights else self.weights**2

    @cached_property
    def weight_design_effect(self) -> float:
        """The ratio of the total variance weight to the total weight."""
        return float(self.variance_weights.sum()) / self.total

    def event_quantiles(self, values: Array, levels: Sequence[float] | Array) -> Array:
        """Return weighted quantiles of the values that the rows with events have."""
        event_values, weights = values[self.event], self.weights[self.event]
        # Equal weights need no reordering, and sort is much faster than argsort.
        cumulative = (weights[event_values.argsort()] if np.ptp(weights) else weights).cumsum()
        event_values.sort()
        return event_values[cumulative.searchsorted((np.array(levels) - 1e-9) * cumulative[-1])]

    def informative(self, curvature: Array) -> float:
        """Return the effective sample size of a fit, given each row's curvature of the loss."""
        effective = (self.weights @ curvature) ** 2 / (self.variance_weights @ curvature**2)
        return min(float(effective), self.n_events) / self.cluster_design_effect
