"""The working regression: a quadratic approximation of an estimator's loss at the current fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.optimize.problem import Problem
from smaftsvm.smoothing.criteria import gacv
from smaftsvm.support.arrays import Array, Indices


@dataclass(frozen=True)
class WorkingRegression:
    """A working linear model.

    Attributes
    ----------
    rows : WeightedResponse
    score, curvature : ndarray
        Minus the slope of each row's loss in its fitted value, and a positive second derivative.
    noise : float
        The dispersion: the loss divided by it is the negative log likelihood.
    total_loss : float
    kind : {"likelihood", "squared", "robust"}
        Of the loss, which sets the form of GACV.
    exact : callable or None
        Gives the estimator's own problem on the rows with events, from columns and penalties.
    """

    rows: WeightedResponse
    score: Array
    curvature: Array
    noise: float
    total_loss: float
    kind: str
    exact: Callable[[Array, Array], Problem] | None = None

    def gacv(self, loss: Array | float, edf: Array | float) -> Array:
        """Return the GACV of a fit with this total loss."""
        n = self.rows.total
        if self.kind == "likelihood":
            # The geometric mean of 1 / likelihood is positive and scales like an absolute loss.
            loss = n * np.exp(np.minimum(loss / n, 700))
        return gacv(loss, edf, n, self.kind == "squared")

    def problem(
        self, design: Array, penalty: Array, fitted: Array
    ) -> tuple[Problem, Indices, float]:
        """Return the problem that a refit solves, its rows, and the loss that it leaves out."""
        if self.exact is not None:
            return self.exact(design, penalty), np.flatnonzero(self.rows.event), 0.0
        weights, shift = self.rows.weights * self.curvature, self.score / self.curvature
        problem = Problem(design, fitted + shift, -weights, weights, penalty, 0 * penalty, np.inf)
        return problem, np.arange(len(fitted)), self.total_loss - float(weights @ shift**2) / 2


def stabilize_curvature(score: Array, slope: Array, weights: Array, typical: float) -> Array:
    """Raise the curvature of rows with a large score and zero slope, preserving the total.

    Such a row lies beyond the Huber threshold, where a quadratic model with zero curvature would
    predict an unbounded improvement. `typical` is the events' mean slope.
    """
    square = score * score
    square *= 0.5 * weights.sum() / (weights @ square + 1e-100)
    stabilized = np.maximum(slope, typical * square.clip(1e-3, 1.0))
    return stabilized * max(weights @ slope / (weights @ stabilized), 0.2)
