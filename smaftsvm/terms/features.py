"""Low-rank (Nyström) kernel features, fitted once and then evaluated at any input."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from smaftsvm.data.covariates import SmoothInput
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import CHUNK_CELLS
from smaftsvm.terms.kernels import compute_kernel_matrix

TOLERANCE = 1e-10  # Largest error of the factorisation, relative to the kernel's diagonal.


@dataclass(frozen=True)
class InputScale:
    """Maps inputs to the kernel's coordinates: an optional asinh transform, a shift and a scale.

    The transform is ``asinh((z - anchor) / width)``, which is logarithmic far from the anchor. A
    width of zero disables it.
    """

    shift: Array
    scale: Array
    anchor: float = 0.0
    width: float = 0.0

    def apply(self, values: Array) -> Array:
        """Return the kernel's coordinates of each row."""
        if self.width:
            values = np.arcsinh((values - self.anchor) / self.width)
        return (values - self.shift) / self.scale

    def undo(self, points: Array) -> Array:
        """Return the inputs that have these coordinates."""
        values = points * self.scale + self.shift
        return np.sinh(values) * self.width + self.anchor if self.width else values


@dataclass(frozen=True)
class FeatureMap:
    """Columns L whose product LL' is a term's kernel matrix, less their mean or linear trend.

    Attributes
    ----------
    kernel, sigma2, degree
        The kernel and its parameters; `sigma2` is NaN if it has no bandwidth.
    inputs : InputScale
    inducing_points : ndarray of shape (rank, inputs) or (rank, inputs + 1)
        In the kernel's coordinates. An extra column holds each point's σ².
    mixing : ndarray of shape (size, rank)
        Maps kernel values at the inducing points to features.
    trend : ndarray of shape (size, 1 + inputs)
        The intercept and the slopes that are subtracted from each feature.
    free : int
        Number of leading features that carry no penalty.
    low, high : ndarray
        Training range of each input.
    """

    kernel: str
    sigma2: float
    degree: int
    inputs: InputScale
    inducing_points: Array
    mixing: Array
    trend: Array
    free: int
    low: Array
    high: Array

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.mixing)

    @property
    def warped(self) -> bool:
        """Whether the asinh transform is applied to the input."""
        return bool(self.inputs.width)

    def rotate(self, rotation: Array) -> "FeatureMap":
        """Return the map whose features are these times `rotation`."""
        return replace(self, mixing=rotation.T @ self.mixing, trend=rotation.T @ self.trend)

    @property
    def bandwidths(self) -> Array:
        """Each inducing point's σ², as a column."""
        point_sigma2 = self.inducing_points[:, len(self.low) :]
        return point_sigma2 if point_sigma2.size else np.full((len(point_sigma2), 1), self.sigma2)

    def truncate(self, count: int) -> "FeatureMap":
        """Return the first `count` features, and at least one."""
        kept = slice(max(count, 1))
        return replace(self, mixing=self.mixing[kept], trend=self.trend[kept])

    def extend(self, auxiliary: "FeatureMap", leading: Array, trailing: Array) -> "FeatureMap":
        """Add combinations of `auxiliary` features: `leading` unpenalized, `trailing` penalized."""
        if not len(leading) + len(trailing):
            return self
        existing = slice(len(leading), len(leading) + self.size)
        mixing = np.zeros(
            (
                existing.stop + len(trailing),
                len(self.inducing_points) + len(auxiliary.inducing_points),
            )
        )
        trend = np.zeros((len(mixing), self.trend.shape[1]))
        mixing[existing, : len(self.inducing_points)], trend[existing] = self.mixing, self.trend
        mixing[: existing.start, len(self.inducing_points) :] = leading
        mixing[existing.stop :, len(self.inducing_points) :] = trailing
        bandwidths = np.vstack([self.bandwidths, auxiliary.bandwidths])
        inducing_points = np.hstack(
            [np.vstack([self.inducing_points, auxiliary.inducing_points]), bandwidths]
        )
        return replace(
            self,
            inducing_points=inducing_points,
            mixing=mixing,
            trend=trend,
            free=self.free + existing.start,
        )

    def prepend_linear_features(self, linear_inputs: list[int]) -> "FeatureMap":
        """Prepend the inputs at the indices `linear_inputs` as unpenalized features."""
        if not linear_inputs:
            return self
        mixing = np.vstack([np.zeros((len(linear_inputs), len(self.inducing_points))), self.mixing])
        trend = np.vstack([-np.eye(self.trend.shape[1])[1:][linear_inputs], self.trend])
        return replace(self, mixing=mixing, trend=trend, free=self.free + len(linear_inputs))

    def rescale_inputs(self, values: Array) -> Array:
        """Return each input as a row, scaled to its training range, for `trend` to multiply."""
        return ((values - self.low) / (self.high - self.low)).T

    def transform(self, values: Array, out: Array | None = None) -> Array:
        """Return the features of each row of `values`, in column-major `out` if it is given."""
        features = np.empty((self.size, len(values))) if out is None else out.T
        step, has_slopes = (
            max(CHUNK_CELLS // len(self.inducing_points), 256),
            self.trend[:, 1:].any(),
        )
        inducing_points, point_sigma2 = (
            self.inducing_points[:, : len(self.low)],
            self.inducing_points[:, len(self.low) :],
        )
        sigma2 = point_sigma2 if point_sigma2.size else self.sigma2
        for first in range(0, len(values), step):
            chunk = values[first : first + step]
            points = self.inputs.apply(chunk)
            kernel = compute_kernel_matrix(
                self.kernel, inducing_points, points, sigma2, self.degree
            )
            part = features[:, first : first + step]
            np.matmul(self.mixing, kernel, out=part)
            part -= self.trend[:, :1]
            if has_slopes:
                part -= self.trend[:, 1:] @ self.rescale_inputs(chunk)
        return features.T

    def columns(self, smooth: SmoothInput) -> Array:
        """Return a term's design columns, which are zero on the rows of other levels."""
        return pad_to_all_rows(self.transform(select_term_rows(smooth.values, smooth)), smooth)


def select_term_rows(values: np.ndarray, smooth: SmoothInput) -> np.ndarray:
    """Return the entries of `values` on the rows that a smooth applies to."""
    return values if smooth.rows is None else values[smooth.rows]


def pad_to_all_rows(columns: Array, smooth: SmoothInput) -> Array:
    """Expand `columns` from a smooth's rows to all rows, with zeros elsewhere."""
    if smooth.rows is None:
        return columns
    padded = np.zeros((len(smooth.rows), columns.shape[1]), order="F")
    padded[np.flatnonzero(smooth.rows)] = columns
    return padded


def learn_features(
    kernel: str,
    sigma2: float,
    degree: int,
    inputs: InputScale,
    points: Array,
    bounds: tuple[Array, Array],
) -> FeatureMap:
    """Factorise the kernel by pivoted Cholesky; the features are not yet centred.

    `points` are the candidate inducing points, in the kernel's coordinates.
    """
    matrix = compute_kernel_matrix(kernel, points, points, sigma2, degree)
    factor, order, rank, _ = lapack.dpstrf(matrix, tol=TOLERANCE * matrix.max(), lower=True)
    mixing = lapack.dtrtrs(factor[:rank, :rank], np.eye(rank), lower=True)[0]
    trend = np.zeros((rank, 1 + points.shape[1]))
    inducing_points = points[order[:rank] - 1]
    return FeatureMap(kernel, sigma2, degree, inputs, inducing_points, mixing, trend, 0, *bounds)


def centre_features(
    features: FeatureMap,
    values: Array,
    weights: Array,
    linear_inputs: list[int],
    out: Array | None = None,
) -> tuple[FeatureMap, Array]:
    """Subtract from each feature its weighted mean and its linear trend in `linear_inputs`.

    Returns the new map and its features of `values`, which go in `out` if it is given.
    """
    columns = features.transform(values, out).T
    trend = features.trend.copy()
    if linear_inputs:
        basis = np.vstack([np.ones(len(values)), features.rescale_inputs(values)[linear_inputs]])
        weighted = basis * weights
        change = columns @ weighted.T @ np.linalg.pinv(weighted @ basis.T)
        columns -= change @ basis
        trend[:, [0, *(1 + line for line in linear_inputs)]] += change
    else:
        mean = columns @ weights / weights.sum()
        columns -= mean[:, None]
        trend[:, 0] += mean
    return replace(features, trend=trend), columns.T


def compute_feature_means(features: FeatureMap, values: Array, weights: Array) -> Array:
    """Return each feature's weighted mean over `values`, computed in chunks."""
    total = np.zeros(features.size)
    for first in range(0, len(values), CHUNK_CELLS):
        rows = slice(first, first + CHUNK_CELLS)
        total += weights[rows] @ features.transform(values[rows])
    return total / weights.sum()
