"""Choose the censoring scheme and adapt its loss to the current residuals."""

from dataclasses import replace
from typing import Protocol

from smaftsvm.distributions.kaplan_meier import ProductLimit, compute_censoring_weights
from smaftsvm.estimators.loss_based.bins import Bins, build_bins, compute_event_quantiles
from smaftsvm.estimators.loss_based.buckley_james import BuckleyJamesScheme
from smaftsvm.estimators.loss_based.fixed_point import IterationResult
from smaftsvm.estimators.loss_based.gehan import GehanScheme
from smaftsvm.estimators.loss_based.huber_thresholds import compute_efficient_thresholds
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.loss_based.weighting import WeightedScheme
from smaftsvm.estimators.options import FitOptions
from smaftsvm.optimize.losses import Loss
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array


class Solver(Protocol):
    """Solves a scheme's equations under any row weights."""

    @property
    def inverse_information(self) -> Array:
        """Maps the equations' values to a Newton step."""

    def solve(self, start: Array, weights: Array, tolerance: float) -> IterationResult:
        """Solve for each row of `start` and `weights`, to a tolerance in standard errors."""


class Scheme(Protocol):
    """A loss and its treatment of censored rows, approximated at one fit."""

    @property
    def rows(self) -> Rows:
        """The outcomes."""

    @property
    def working(self) -> WorkingRegression:
        """The linear approximation, for tuning."""

    def at(self, design: Array, params: Array) -> "Scheme":
        """Return the same equations, approximated at other parameters."""

    def influence(self, design: Array) -> Array:
        """Return each row's contribution to the equations."""

    def slope(self, design: Array) -> Array:
        """Return minus the derivative of the equations."""

    def penalty(self, design_penalty: Array) -> Array:
        """Return the penalty on every parameter."""

    def solver(self, design: Array, penalty: Array) -> Solver:
        """Return a solver of the equations."""


# Huber widths in residual standard deviations: the conventional one; IRWLS's absolute loss; and the
# approximation with which quadprog is tuned and initialized.
DEFAULT_WIDTH, ABSOLUTE_WIDTH, PILOT_WIDTH = 1.345, 1e-4, 0.1


def is_weighted(rows: Rows, options: FitOptions) -> bool:
    """Return whether to use Kaplan-Meier weights, as for uncensored data with a fixed loss."""
    return options.censoring == "km" or bool(
        rows.event.all() and not (options.adaptive or rows.dispersion.size)
    )


def _build_symmetric_loss(options: FitOptions, unit: float, centre: float) -> Loss:
    if options.loss == "squared":
        return Loss()
    sharp = PILOT_WIDTH if options.method == "quadprog" else ABSOLUTE_WIDTH
    delta = options.delta or unit * (DEFAULT_WIDTH if options.loss == "huber" else sharp)
    return Loss(centre - delta, centre + delta, delta)


def build_scheme(
    rows: Rows, options: FitOptions, design: Array, params: Array, edf: float
) -> Scheme:
    """Return the scheme that `options` select, approximated at `params` with the given `edf`."""
    residual = rows.residuals(design, params)
    if options.loss == "gehan":
        return GehanScheme(rows, build_bins(rows.curve(residual), rows.scale).unit, residual)
    if not is_weighted(rows, options):
        return _build_buckley_james_scheme(rows, options, residual, params, edf)
    weights = compute_censoring_weights(rows.response, rows.event, rows.weights)
    unit = build_bins(rows.curve(residual, weights), rows.scale).unit
    loss = _build_symmetric_loss(options, unit, 0.0)
    width = 0.0 if options.method == "quadprog" else loss.upper
    return WeightedScheme(rows, weights / rows.weights, loss, width, unit, residual)


def _build_adaptive_loss(rows: Rows, curve: ProductLimit, bins: Bins, edf: float) -> Loss:
    """Return a Huber loss that is nearly efficient for the residuals' distribution."""
    # A robust fit shrinks the central residuals, which mimics heavy tails and would narrow the loss
    # at every iteration. Inflate them to approximate leave-one-out residuals.
    effective_events = rows.n_events / rows.cluster_design_effect
    shrinkage = edf / max(0.65 * effective_events - edf, edf)
    middle = (curve.values - bins.centre).clip(-bins.unit, bins.unit)
    left_out = replace(curve, values=curve.values + shrinkage * middle)
    lower, upper = compute_efficient_thresholds(left_out, bins, effective_events)
    # Under heavy censoring the lower threshold can exceed most events and clip their scores.
    lower = min(lower, compute_event_quantiles(curve, [0.7])[0])
    return Loss(float(lower), float(max(upper, lower + bins.unit / 2)), bins.unit)


def _build_buckley_james_scheme(
    rows: Rows, options: FitOptions, residual: Array, params: Array, edf: float
) -> BuckleyJamesScheme:
    curve = rows.curve(residual)
    bins = build_bins(curve, rows.scale)
    if options.adaptive:
        loss = _build_adaptive_loss(rows, curve, bins, edf)
    else:
        # Centre the loss at the median, or at a lower quantile within the range of the events. The
        # slopes are the same at every quantile, and the intercept is corrected afterwards.
        level = min(0.5, 0.8 * float(rows.weights @ rows.event) / rows.total)
        centre = curve.values[(1 - curve.survival[:-1]).searchsorted(level - 1e-9)]
        loss = _build_symmetric_loss(options, bins.unit, float(centre))
    return BuckleyJamesScheme(rows, loss, bins, curve, params)
