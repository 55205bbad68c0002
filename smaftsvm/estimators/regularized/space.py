"""Principal coordinates, whose number is at most the smaller of the rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross
from smaftsvm.terms.design import Linear, standardize_columns

MAX_DIMENSION = 10_000  # The bound on min(rows, columns), whose square is held in memory.


@dataclass(frozen=True)
class Space:
    """The standardized covariates after a rotation, which changes neither PLS nor ridge.

    Attributes
    ----------
    coordinates : ndarray of shape (rows, rank)
        Centred, and orthogonal under `weights`.
    squares : ndarray
        Each coordinate's weighted sum of squares.
    weights : ndarray
    """

    coordinates: Array
    squares: Array
    weights: Array

    def to_columns(self, linear: Linear, vectors: Array) -> Array:
        """Rotate a stack of vectors back, to one entry for each standardized covariate."""
        on_rows = (vectors / self.squares) @ self.coordinates.T * self.weights
        return on_rows @ linear.columns[:, 1:]

    def to_original_units(self, linear: Linear, params: Array) -> Array:
        """Return coefficients in original units, from a stack of intercepts and rotated slopes."""
        slopes = self.to_columns(linear, params[:, 1:])
        return linear.to_original_units(np.hstack([params[:, :1], slopes]))


def check_columns(dataset: SurvivalData, eventless: Sequence[str], estimator: str) -> None:
    """Raise if the regularized linear `estimator` cannot fit `dataset`."""
    values, names = dataset.covariates.linear, dataset.linear_names
    if smooths := dataset.covariates.smooths:
        raise InputError(
            f"{estimator} is linear, so it cannot fit {smooths[0].name}. "
            "Write the covariate as a linear term, or use SemiparamAFT."
        )
    if dataset.covariates.dispersion.size:
        raise InputError(
            f"{estimator} assumes a constant scale. Omit dispersion, or use SemiparamAFT."
        )
    if not names:
        raise InputError(f"{estimator} needs at least one covariate, but the model has none.")
    if min(values.shape) > MAX_DIMENSION:
        raise InputError(
            f"{estimator} needs at most {MAX_DIMENSION:,} rows or at most {MAX_DIMENSION:,} "
            f"columns, but there are {len(values):,} and {len(names):,}. Use fewer columns."
        )
    if (events := np.count_nonzero(dataset.outcome.event)) < 3:
        raise InputError(f"There are too few events: {events}, and {estimator} needs at least 3.")
    if eventless:
        raise InputError(
            f"There are no events where {eventless[0]}, so the effect has no finite estimate and "
            "shrinkage alone would set its size. Merge the level with another, leave its rows "
            "out, or remove the term."
        )
    low, high = values.min(axis=0), values.max(axis=0)
    if len(constant := np.flatnonzero(high - low <= 4 * np.spacing(np.abs(high)))):
        shown = ", ".join(names[column] for column in constant[:10])
        more = f" and {len(constant) - 10:,} more" if len(constant) > 10 else ""
        raise InputError(
            f"A constant column cannot be standardized. Remove {shown}{more}: "
            "constant in the rows used."
        )


def rotate(dataset: SurvivalData) -> tuple[Linear, Space]:
    """Return the standardized covariates and their principal coordinates."""
    weights = dataset.weights
    linear = standardize_columns(dataset.covariates.linear, weights)
    values, root = linear.columns[:, 1:], np.sqrt(weights)[:, None]
    wide = values.shape[1] > len(values)
    cross = (
        root * (values @ values.T) * root.T
        if wide
        else compute_weighted_cross(values, weights, values)
    )
    squares, vectors = np.linalg.eigh(cross)
    kept = squares > 1e-11 * squares[-1]
    squares, vectors = squares[kept], vectors[:, kept]
    coordinates = vectors * np.sqrt(squares) / root if wide else values @ vectors
    return linear, Space(coordinates, squares, weights)
