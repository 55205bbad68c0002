"""The interface of every estimator, from which standard errors, tests and intervals follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import DRAW_GRID_SIZE
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.records import Fit
from smaftsvm.smoothing.tuner import Search
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.terms.design import Design


@dataclass(frozen=True)
class EstimatingEquations:
    """An estimator's equations at their solution; the first parameters multiply the design.

    Attributes
    ----------
    design : Design
    working : WorkingRegression
        The linear model of the location alone.
    influence : callable
        Yields row indices, and those rows' unweighted contributions to the equations.
    slope : ndarray
        Minus the derivative of the equations, without the penalty.
    penalty : ndarray
    prior_covariance : ndarray
        The prior covariance of the penalized parameters, which gives the smoothing bias.
    free : ndarray of bool
        Which parameters the equations identify. The error distribution can absorb the intercept.
    """

    design: Design
    working: WorkingRegression
    influence: Callable[[], Iterator[tuple[Indices | slice, Array]]]
    slope: Array
    penalty: Array
    prior_covariance: Array
    free: Mask


class Sample(NamedTuple):
    """A stack of fits, in original units; the fields are as on `Draws`."""

    coef: Array
    origin: Array
    ancillary: dict[str, Array]
    knots: Array
    log_odds: Array


# Takes a stack of row weights. Returns the changes of the parameters that it refits, which come
# first, and whether each refit converged.
Refitter = Callable[[Array], tuple[Array, Mask]]


class Solution(Protocol):
    """A fit, with the working state that its uncertainty needs."""

    @property
    def fit(self) -> Fit:
        """The point estimate."""

    @property
    def dataset(self) -> SurvivalData:
        """The rows as they were fitted."""

    def build_equations(self) -> EstimatingEquations:
        """Return the equations at the fit."""

    def report(self, changes: Array, grid_size: int = DRAW_GRID_SIZE) -> Sample:
        """Return the fits at a stack of changes of the parameters.

        The coefficients are linear in the changes. Each error distribution is tabulated at about
        `grid_size` points, and left out if that is zero.
        """

    def build_refitter(self) -> Refitter:
        """Return a function that solves the equations again under other weights."""

    def get_tested_model(self) -> AFTFit:
        """Return the fit on the likelihood with the same columns, on which terms are tested."""


Estimator = Callable[[SurvivalData, Search], Solution]
