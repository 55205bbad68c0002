"""The Buckley-James scheme: its equations, approximated by a linear model at one fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.distributions.kaplan_meier import ProductLimit
from smaftsvm.estimators.loss_based.bins import Bins
from smaftsvm.estimators.loss_based.equations import (
    BuckleyJamesSolver,
    compute_scale_jacobian,
    constrain_information,
    impute_centred_scores,
    invert_constrained_information,
)
from smaftsvm.estimators.loss_based.rows import Rows, estimate_dispersion
from smaftsvm.optimize.losses import Loss
from smaftsvm.smoothing.working import WorkingRegression, stabilize_curvature
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_weighted_cross


@dataclass(frozen=True)
class BuckleyJamesScheme:
    """The equations under one loss, with their linear approximation at one set of residuals.

    The equations are invariant to a shift of the residuals, so they do not identify the intercept.
    Steps keep the events' mean fitted value fixed, so the Huber thresholds stay valid.

    Attributes
    ----------
    rows : Rows
    loss : Loss
    bins : Bins
    curve : ProductLimit
        Of the residuals at `params`.
    params : ndarray
    """

    rows: Rows
    loss: Loss
    bins: Bins
    curve: ProductLimit
    params: Array

    def at(self, design: Array, params: Array) -> "BuckleyJamesScheme":
        """Return the same equations, approximated at other parameters."""
        curve = self.rows.curve(self.rows.residuals(design, params))
        return replace(self, curve=curve, params=params)

    @cached_property
    def _starts(self) -> Indices:
        return self.bins.starts(self.curve.values)

    @cached_property
    def _codes(self) -> Indices:
        """Each row's bin index; without censoring all rows are in one bin."""
        counts = self._starts[1:] - self._starts[:-1]
        codes = np.zeros(len(self.curve.order), dtype=np.intp)
        if not self.rows.event.all():
            codes[self.curve.order] = np.arange(len(counts)).repeat(counts)
        return codes

    @cached_property
    def _sorted_score(self) -> Array:
        """The score of each sorted residual as an event, centred at its Kaplan-Meier mean."""
        score = self.loss.score(self.curve.values)
        return score - self.curve.mean(score)

    @cached_property
    def _excess(self) -> Array:
        return self.curve.excess_beyond(self._sorted_score)

    @cached_property
    def _standard_score(self) -> Array:
        return self.curve.unsort(self._sorted_score + self._excess * ~self.curve.event)

    @cached_property
    def _standard_curvature(self) -> Array:
        """Finite differences of the scores, since the imputed score is a step function."""
        curve, loss, bins = self.curve, self.loss, self.bins
        window = loss.window(bins.unit, self.rows.n_events)
        points, wide = bins.points, max(window, bins.unit / 2)
        ends = points + np.array([[-wide], [wide]])
        below = np.maximum(curve.values.searchsorted(ends) - 1, 0)
        beyond = np.maximum(loss.score(curve.values[below]) + self._excess[below], loss.score(ends))
        censored = ((beyond[1] - beyond[0]) / (2 * wide)).repeat(np.diff(self._starts))
        slope = np.where(curve.event, loss.slope(curve.values, window), censored)
        typical = float((curve.weights * curve.event) @ slope / (curve.weights @ curve.event))
        typical = max(typical, 0.1 * loss.steepest(window))
        return stabilize_curvature(
            self._standard_score, curve.unsort(slope), self.rows.weights, typical
        )

    @cached_property
    def score(self) -> Array:
        """Minus the slope of each row's loss in its fitted value."""
        return self.rows.divide_by_scale(self._standard_score, self.params)

    @cached_property
    def curvature(self) -> Array:
        """The smoothed second derivative of each row's loss in its fitted value."""
        once = self.rows.divide_by_scale(self._standard_curvature, self.params)
        return self.rows.divide_by_scale(once, self.params)

    @cached_property
    def noise(self) -> float:
        """The scores' variance over their mean curvature; it converts loss to log likelihood."""
        return estimate_dispersion(self.rows, self._standard_score, self._standard_curvature)

    @cached_property
    def total_loss(self) -> float:
        """The loss of all rows, a censored row's being its conditional mean."""
        curve = self.curve
        centre = self.loss.delta * float(curve.mean(self.loss.score(curve.values)))
        return self.rows.total * float(curve.mean(self.loss.value(curve.values, centre)))

    @property
    def working(self) -> WorkingRegression:
        """The linear approximation, for tuning."""
        kind = "squared" if self.loss.squared else "robust"
        return WorkingRegression(
            self.rows, self.score, self.curvature, self.noise, self.total_loss, kind
        )

    def _sum_by_bin(self, columns: Array, weights: Array) -> Array:
        size = len(self._starts) - 1
        totals = [np.bincount(self._codes, weights * column, size) for column in columns.T]
        return np.array(totals, dtype=float).reshape(-1, size).T

    def _compute_risk_set_means(self, columns: Array) -> Array:
        """Return the columns' means over the risk set of each bin."""
        weights = self.rows.weights
        totals = self._sum_by_bin(columns, weights)[::-1].cumsum(axis=0)[::-1]
        at_risk = np.bincount(self._codes, weights, len(totals))[::-1].cumsum()[::-1]
        return totals / (at_risk[:, None] + 1e-300)

    def _compute_influence(self, columns: Array, scores: Array) -> Array:
        """Return row influences on ``columns.T @ imputed scores``, including through the curve."""
        curve, means = self.curve, self._compute_risk_set_means(columns)
        imputed = curve.unsort(impute_centred_scores(curve, scores))
        beyond = np.append(curve.mean(scores), scores + curve.excess_beyond(scores))
        increment = np.diff(beyond[self._starts])[:, None]
        offsets = means * increment.cumsum(axis=0) - (means * increment).cumsum(axis=0)
        return (columns - means[self._codes]) * imputed[:, None] + offsets[self._codes]

    def influence(self, design: Array) -> Array:
        """Return each row's contribution to the location and log-scale equations."""
        contributions = self._compute_influence(
            self.rows.centre_design(design, self.params), self._sorted_score
        )
        if not self.rows.dispersion.size:
            return contributions
        scores = self._sorted_score * compute_scale_jacobian(self.curve.values, self.bins)
        return np.hstack([contributions, self._compute_influence(self.rows.dispersion, scores)])

    def information(self, design: Array) -> Array:
        """Return the information matrix; the intercept's row and column are zero."""
        rows, size = self.rows, design.shape[1]
        columns, scale_information = design, np.empty((0, 0))
        if rows.dispersion.size:
            # Increasing a row's scale shifts its residual in proportion to the residual.
            dispersion = (
                rows.dispersion - self._compute_risk_set_means(rows.dispersion)[self._codes]
            )
            jacobian = self.curve.unsort(compute_scale_jacobian(self.curve.values, self.bins))
            columns = np.hstack(
                [rows.centre_design(design, self.params), jacobian[:, None] * dispersion]
            )
            events = rows.weights * rows.event
            per_event = max((rows.weights * self._standard_score) @ jacobian / events.sum(), 0.0)
            scale_information = per_event * compute_weighted_cross(dispersion, events, dispersion)
        weights = rows.weights * self._standard_curvature
        means, totals = self._compute_risk_set_means(columns), self._sum_by_bin(columns, weights)
        counts = np.bincount(self._codes, weights, len(totals))[:, None]
        cross = means.T @ (totals - counts * means / 2)
        slope = compute_weighted_cross(columns, weights, columns) - cross - cross.T
        slope[size:, size:] += scale_information
        return slope

    def slope(self, design: Array) -> Array:
        """Return minus the Jacobian of the equations; row 0 is the intercept constraint."""
        return constrain_information(self.rows, design, self.information(design))

    def penalty(self, design_penalty: Array) -> Array:
        """Return the penalty on every parameter."""
        # A standard normal prior, weaker than one event, keeps the log scale's slopes finite.
        return np.append(design_penalty, np.full(self.rows.dispersion.shape[1], self.noise))

    def solver(self, design: Array, penalty: Array) -> BuckleyJamesSolver:
        """Return a Newton solver that uses this approximation's information matrix."""
        penalty = self.penalty(penalty)
        slope = self.information(design) + np.diag(penalty)
        inverse_information, metric = invert_constrained_information(
            self.rows, design, slope, self.noise
        )
        return BuckleyJamesSolver(
            self.rows, self.loss, self.bins, design, penalty, inverse_information, metric
        )
