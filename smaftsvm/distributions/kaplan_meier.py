"""The product-limit estimator and its tie rule: events come before censorings."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class ProductLimit:
    """Kaplan-Meier curves along the last axis, with every array in increasing order of value.

    Tied rows step one after another, which multiplies out to the usual estimate.

    Attributes
    ----------
    order : ndarray of int
        The index of each sorted row in the flattened input.
    values, weights, event : ndarray
        The sorted input.
    at_risk : ndarray
        Weight of this row and all later ones.
    hazard : ndarray
        The discrete hazard: the fraction of the remaining probability at this row.
    survival : ndarray
        The curve just after this row.
    """

    order: Indices
    values: Array
    weights: Array
    event: Mask
    at_risk: Array
    hazard: Array
    survival: Array

    @property
    def mass(self) -> Array:
        """The drop of the curve at each row."""
        mass = self.hazard.copy()
        mass[..., 1:] *= self.survival[..., :-1]
        return mass

    def unsort(self, sorted_values: Array) -> Array:
        """Return per-row values in the input's order."""
        values = np.empty(self.order.shape)
        values.reshape(-1)[self.order] = sorted_values
        return values

    def mean(self, scores: Array) -> Array:
        """Return the mean of sorted scores under the curve; the last row has the remaining mass."""
        increments = scores[..., 1:] - scores[..., :-1]
        return scores[..., 0] + np.einsum("...i,...i->...", self.survival[..., :-1], increments)

    def excess_beyond(self, scores: Array) -> Array:
        """Return each row's mean excess: the mean score of later rows, minus its own.

        The remaining mass of the curve goes to the last row, as if that were an event.
        """
        # Summation by parts handles the last row without a special case.
        excess = np.empty_like(scores)
        np.subtract(scores[..., 1:], scores[..., :-1], out=excess[..., :-1])
        excess[..., -1] = 0.0
        excess *= self.survival
        np.cumsum(excess[..., ::-1], axis=-1, out=excess[..., ::-1])
        excess /= self.survival + 1e-300
        return excess

    def mean_influence(self) -> Array:
        """Return the derivative of the curve's mean by each row's weight, in the input's order."""
        gradient = (
            self.excess_beyond(self.values) * np.append(1.0, self.survival[:-1]) / self.at_risk
        )
        return self.unsort((gradient * self.hazard).cumsum() - gradient * self.event)

    def impute(self, scores: Array) -> Array:
        """Return sorted scores, each censored one replaced by its conditional mean."""
        imputed = self.excess_beyond(scores)
        imputed *= ~self.event
        imputed += scores
        return imputed


def _argsort_with_tolerance(values: Array, event: Mask, tolerance: float) -> Indices:
    """Return the sort order of `values` after adding `tolerance` to the censored ones.

    Each row's index is stored in the low bits of its value, since sorting is three times as fast as
    argsort. The resulting perturbation is far smaller than `tolerance`.
    """
    size = values.shape[-1]
    low_bits = (1 << size.bit_length()) - 1
    keys = values + tolerance * ~event
    bits = keys.view(np.intp)
    bits &= ~low_bits
    bits |= np.arange(size)
    keys.sort(axis=-1)
    bits &= low_bits
    return bits


def compute_product_limit(hazard: Array) -> Array:
    """Return the Kaplan-Meier curve of discrete hazards (events / at risk) on the last axis."""
    survival = 1 - hazard
    return survival.cumprod(axis=-1, out=survival)


def fit_product_limit(
    values: Array, event: Mask, weights: Array, tolerance: float = 0.0
) -> ProductLimit:
    """Estimate a survival curve for each row of `values`.

    Parameters
    ----------
    values : ndarray
        Of shape (rows,), or in the shape of `weights`.
    event : ndarray of bool, of shape (rows,)
    weights : ndarray of shape (rows,) or (curves, rows)
        Non-negative.
    tolerance : float
        A censored value this close below an event counts as tied with it. Residuals need this,
        since rounding breaks their ties.

    Returns
    -------
    ProductLimit
    """
    if tolerance:
        order = _argsort_with_tolerance(values, event, tolerance)
    else:
        order = np.lexsort((np.broadcast_to(~event, values.shape), values))
    event = event.take(order)
    if weights.ndim == 2:
        order = order + np.arange(0, weights.size, weights.shape[1])[:, None]
    weights, values = (
        weights.take(order),
        values.take(order if values.ndim == order.ndim else order[0]),
    )
    at_risk = np.empty(weights.shape)
    weights[..., ::-1].cumsum(axis=-1, out=at_risk[..., ::-1])
    hazard = at_risk + 1e-300
    np.divide(weights, hazard, out=hazard)
    hazard *= event
    survival = compute_product_limit(hazard)
    return ProductLimit(order, values, weights, event, at_risk, hazard, survival)


def compute_censoring_weights(time: Array, event: Mask, weights: Array) -> Array:
    """Return each weight times δ / G(time-), where G is the censoring times' survival curve."""
    curve = fit_product_limit(time, event, weights)
    return curve.unsort(curve.mass * curve.at_risk[..., :1])


def build_risk_table(
    time: Array, event: Mask, weights: Array, entry: Array | None, max_times: float = np.inf
) -> tuple[Array, Array, Array]:
    """Return the event times, and the weighted event count and number at risk at each.

    At most `max_times` times are kept, each with the events up to the next.
    """
    times = np.unique(time[event])
    if len(times) > max_times:
        times = times[np.linspace(0, len(times) - 1, int(max_times)).astype(int)]

    def sum_at_or_after(values: Array, weights: Array) -> Array:
        totals = np.bincount(times.searchsorted(values, "right"), weights, len(times) + 1)
        return totals[:0:-1].cumsum()[::-1]

    later, at_risk = sum_at_or_after(time[event], weights[event]), sum_at_or_after(time, weights)
    events = later - np.append(later[1:], 0.0)
    if entry is not None:
        at_risk = at_risk - sum_at_or_after(entry, weights)
    return times, events, np.maximum(at_risk, events)
