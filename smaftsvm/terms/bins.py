"""Binning of a smooth's inputs, which reduces the cost of the bandwidth search."""

from dataclasses import dataclass

import numpy as np

from smaftsvm.support.arrays import Array, Indices
from smaftsvm.terms.features import InputScale

BINS, VALUES_PER_BIN = 256, 10
CELLS_PER_AXIS = 40  # Two inputs are binned on a grid with this many cells per axis.
SAMPLE_SIZE = 2500  # With three or more inputs, about this many distinct rows are sampled.
SKEWNESS_THRESHOLD = 0.25  # Kelly's skewness, from the 10%, 50% and 90% quantiles.
OUTLIER_THRESHOLD = 2.5  # Distance from the median, in 10%-to-90% ranges.
# A narrower transform would create a spurious peak between a count's first two values.
GAPS_PER_WIDTH = 3.0

InputTransform = tuple[float, float]


@dataclass(frozen=True)
class Bins:
    """Representative points of the rows, in an order that is independent of the row order.

    Attributes
    ----------
    points : ndarray of shape (bins, inputs)
    weights : ndarray
        The total weight of each bin's rows.
    codes : ndarray of int
        Each row's bin.
    input_transform : tuple or None
        The anchor and width of the asinh transform, for one input that is skewed or has outliers.
    sample : ndarray of int or None
        The rows that `codes` and `weights` cover, if not all.
    """

    points: Array
    weights: Array
    codes: Indices
    input_transform: InputTransform | None = None
    sample: Indices | None = None

    def sum_by_bin(self, values: Array) -> Array:
        """Sum per-row values within each bin."""
        return np.bincount(self.codes, values, len(self.points)).astype(float, copy=False)


@dataclass(frozen=True)
class BinnedFit:
    """The working regression on a term's bins, after the term is fitted.

    Attributes
    ----------
    C, edf : float
    weights, residual_score : ndarray
        Each bin's information, and its score at the fit.
    row_information : float
        The mean information of one row.
    dispersion : float
        The loss divided by this is the negative log likelihood.
    """

    C: float
    edf: float
    weights: Array
    residual_score: Array
    row_information: float
    dispersion: float


def build_bins(values: Array, weights: Array, min_bin_count: int) -> Bins:
    """Return the distinct rows of `values` or, if they are many, bin means or a sample."""
    if values.shape[1] > 1:
        return _build_multivariate_bins(values, weights, min_bin_count)
    column = values[:, 0]
    distinct = np.unique(column)
    bin_count = max(min(len(distinct) // VALUES_PER_BIN, BINS), min_bin_count)
    if len(distinct) <= max(bin_count, BINS):
        codes = np.searchsorted(distinct, column)
        totals = np.bincount(codes, weights).astype(float)
        return Bins(distinct[:, None], totals, codes, _select_input_transform(distinct, totals))
    input_transform = _select_input_transform(distinct, None)
    bin_count *= 4 if input_transform else 1  # The untransformed candidates use these bins too.
    return _compute_bin_means(
        values, weights, _assign_bins(column, distinct, input_transform, bin_count), input_transform
    )


def _assign_bins(
    column: Array, distinct: Array, input_transform: InputTransform | None, bin_count: int
) -> Indices:
    """Return each row's bin on an asinh scale, so that the tails use few bins."""
    lower, middle, upper = distinct[np.array([1, 2, 3]) * len(distinct) // 4]
    anchor, width = input_transform or (middle, upper - lower)
    low, high = np.arcsinh((distinct[[0, -1]] - anchor) / width)
    position = column - anchor
    position /= width
    np.arcsinh(position, out=position)
    position -= low
    position *= (bin_count - 1e-3) / (high - low)
    return position.astype(np.intp)


def _compute_bin_means(
    values: Array, weights: Array, codes: Indices, input_transform: InputTransform | None = None
) -> Bins:
    totals = np.bincount(codes, weights).astype(float)
    used = totals > 0
    # Subtracting one of the values avoids cancellation for an input far from zero.
    sums = [np.bincount(codes, weights * (column - column[0]))[used] for column in values.T]
    means = values[0] + (np.array(sums) / totals[used]).T
    return Bins(
        means, totals[used], codes if used.all() else (np.cumsum(used) - 1)[codes], input_transform
    )


def _compute_row_keys(values: Array) -> Array:
    """Return a scalar key for each row, by projection on a generic direction."""
    low = values.min(axis=0)
    irrational = 1 + np.sin(np.arange(1, values.shape[1] + 1)) / 3
    keys = np.zeros(len(values))
    for column, start, factor in zip(values.T, low, irrational, strict=True):
        keys += (column - start) * (factor / (column.max() - start))
    return keys


def _build_multivariate_bins(values: Array, weights: Array, min_bin_count: int) -> Bins:
    keys = _compute_row_keys(values)
    distinct = np.unique(keys)
    sample_size = max(SAMPLE_SIZE, 10 * min_bin_count)
    sample = None
    if len(distinct) > sample_size and values.shape[1] == 2:
        cells_per_axis = max(CELLS_PER_AXIS, int((4 * min_bin_count) ** 0.5))
        first, second = (
            _assign_bins(
                column,
                (unique_values := np.unique(column)),
                _select_input_transform(unique_values, None),
                cells_per_axis,
            )
            for column in values.T
        )
        cells = _compute_bin_means(values, weights, first * cells_per_axis + second)
        order = _compute_row_keys(cells.points).argsort(kind="stable")
        return Bins(cells.points[order], cells.weights[order], order.argsort()[cells.codes])
    if len(distinct) > 2 * sample_size:
        distinct = spaced(distinct, sample_size)
        sample = np.flatnonzero(distinct[np.searchsorted(distinct, keys)] == keys)
        values, weights, keys = values[sample], weights[sample], keys[sample]
    codes = np.searchsorted(distinct, keys)
    points = np.empty((len(distinct), values.shape[1]))
    points[codes] = values
    return Bins(points, np.bincount(codes, weights).astype(float), codes, None, sample)


def fit_input_scale(
    values: Array, weights: Array, anchor: float = 0.0, width: float = 0.0
) -> InputScale:
    """Return the scale that standardizes the inputs, after any asinh transform."""
    if width:
        values = np.arcsinh((values - anchor) / width)
    total_weight = weights.sum()
    shift = weights @ values / total_weight
    squares = values - shift
    squares *= squares
    return InputScale(shift, np.sqrt(weights @ squares / total_weight), anchor, width)


def spaced(points: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of `points`, evenly spaced in their order."""
    count = min(count, len(points))
    return points[np.arange(count) * (len(points) - 1) // max(count - 1, 1)]


def compute_typical_gap(points: Array, weights: Array) -> float:
    """Return the weighted 90th percentile of the nearest-neighbour distances of sorted `points`."""
    gaps = np.diff(points)
    if not gaps.size:
        return 0.0
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    order = nearest.argsort()
    cumulative_weight = np.cumsum(weights[order])
    return float(
        nearest[order[np.searchsorted(cumulative_weight, (0.9 + 1e-9) * cumulative_weight[-1])]]
    )


def _select_input_transform(points: Array, weights: Array | None) -> InputTransform | None:
    """Return the asinh anchor and width if sorted `points` are skewed or have outliers."""
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99]) + 1e-9
    if weights is None:
        indices = (levels * len(points)).astype(np.intp)
    else:
        indices = np.searchsorted(np.cumsum(weights), levels * weights.sum())
    lowest, lower, middle, upper, highest = points[indices].tolist()
    span, skew = upper - lower, upper + lower - 2 * middle
    if span == 0:
        return None
    if abs(skew) > (SKEWNESS_THRESHOLD + 1e-6) * span:
        anchor = lowest if skew > 0 else highest
        gap = 0.0 if weights is None else compute_typical_gap(points, weights)
        return anchor, max(abs(middle - anchor) / 3, span / 50, GAPS_PER_WIDTH * gap)
    if max(points[-1] - middle, middle - points[0]) > (OUTLIER_THRESHOLD + 1e-6) * span:
        return middle, span / 2
    return None
