"""A fixed set of bins over which sorted residuals are summarized."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.distributions.kaplan_meier import ProductLimit
from smaftsvm.support.arrays import Array, Indices

# Alternating bin edges and midpoints, in units of `Bins.unit`. The bins are narrow at the centre
# and widen outwards, to about 45 units on each side.
_GRID = np.sinh(np.linspace(-4.5, 4.5, 2 * 63 + 1))


@dataclass(frozen=True)
class Bins:
    """Bins about `centre`, where `unit` is a robust standard deviation of the events' residuals."""

    centre: float
    unit: float

    @property
    def points(self) -> Array:
        """The middle of each bin."""
        return self.centre + self.unit * _GRID[1::2]

    def starts(self, sorted_values: Array) -> Indices:
        """Return each bin's start index, then the length; the end bins include outliers."""
        starts = sorted_values.searchsorted(self.centre + self.unit * _GRID[::2])
        starts[0], starts[-1] = 0, len(sorted_values)
        return starts


def compute_event_quantiles(curve: ProductLimit, levels: list[float]) -> Array:
    """Return weighted quantiles of the uncensored values."""
    cumulative = np.cumsum(curve.weights * curve.event)
    return curve.values[cumulative.searchsorted((np.array(levels) - 1e-9) * cumulative[-1])]


def build_bins(curve: ProductLimit, scale: float) -> Bins:
    """Return bins for `curve`; `scale`, the response's, bounds their width from below."""
    minimum, lower, middle, upper, maximum = compute_event_quantiles(
        curve, [0.05, 0.25, 0.5, 0.75, 0.95]
    )
    # The outer quantiles apply when ties make the quartiles equal.
    unit = max((upper - lower) / 1.35, (maximum - minimum) / 10)
    if unit < 1e-6 * scale:
        unit = max((curve.values[-1] - curve.values[0]) / 4, 1e-6 * scale)
    return Bins(float(middle), float(unit))
