"""Standard error distributions, each given by its cumulative hazard and log hazard."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import exprel, gammainc, gammaincc, gammaln, log_ndtr

from smaftsvm.support.arrays import Array

LOG_SQRT_TWO_PI = 0.5 * np.log(2 * np.pi)


class LinkValues(NamedTuple):
    """A link at some points. `slope` and `curvature` are the derivatives of `log_hazard`."""

    cumulative_hazard: Array
    hazard: Array
    log_hazard: Array
    slope: Array | float
    curvature: Array | float


class Link(Protocol):
    """A distribution on the real line."""

    def evaluate(self, z: Array) -> LinkValues:
        """Return the cumulative hazard and the log hazard at `z`, with derivatives."""


def _convert_density(
    log_survival: Array, log_density: Array, slope: Array, curvature: Array | float
) -> LinkValues:
    """Return a link's values, given its log density with two derivatives."""
    hazard = np.exp(log_hazard := log_density - log_survival)
    slope = slope + hazard
    return LinkValues(-log_survival, hazard, log_hazard, slope, curvature + hazard * slope)


class ExtremeValueLink:
    """The logarithm of a standard exponential variable."""

    def evaluate(self, z: Array) -> LinkValues:
        """Return the values at `z`."""
        hazard = np.exp(z)
        return LinkValues(hazard, hazard, z, 1.0, 0.0)


class LogisticLink:
    """The standard logistic distribution."""

    def evaluate(self, z: Array) -> LinkValues:
        """Return the values at `z`."""
        # This softplus is several times faster than np.logaddexp.
        cumulative_hazard = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        hazard = np.exp(log_hazard := z - cumulative_hazard)
        survival = 1 - hazard
        return LinkValues(cumulative_hazard, hazard, log_hazard, survival, -hazard * survival)


class NormalLink:
    """The standard normal distribution."""

    def evaluate(self, z: Array) -> LinkValues:
        """Return the values at `z`."""
        return _convert_density(log_ndtr(-z), -z * z / 2 - LOG_SQRT_TWO_PI, -z, -1.0)


@dataclass(frozen=True)
class LogGammaLink:
    """Prentice's log-gamma distribution: normal at `shape` 0, and extreme value at 1."""

    shape: float

    def evaluate(self, z: Array) -> LinkValues:
        """Return the values at `z`."""
        shape = np.copysign(max(abs(self.shape), 1e-6), self.shape)
        order, exponent = shape**-2, shape * z
        growth = np.exp(exponent)
        tails = gammainc(order, order * growth), gammaincc(order, order * growth)
        failure, survival = tails if shape > 0 else tails[::-1]
        log_survival = np.where(failure < 0.5, np.log1p(-failure), np.log(survival))
        log_density = -order * (np.expm1(exponent) - exponent) - _compute_log_normalizer(order)
        return _convert_density(log_survival, log_density, -z * exprel(exponent), -growth)


def _compute_log_normalizer(order: float) -> float:
    """Return log Γ(k) + k - (k - 1/2) log k, by Stirling's series where the terms would cancel."""
    if order > 100:
        return LOG_SQRT_TWO_PI + 1 / (12 * order) - 1 / (360 * order**3)
    return float(gammaln(order) + order - (order - 0.5) * np.log(order))
