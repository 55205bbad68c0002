"""The smoothing-bias prior: the model-averaged posterior, projected on the selected basis."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import invert_matrix, orient_columns
from smaftsvm.terms.bins import spaced
from smaftsvm.terms.candidates import Candidates
from smaftsvm.terms.features import FeatureMap
from smaftsvm.terms.interface import PosteriorComponent

# A direction gets a column if it adds this fraction to the mean posterior variance.
MIN_VARIANCE_FRACTION = 0.01


class PosteriorCurves(NamedTuple):
    """The posterior of the curve at `evaluation_points`, in the units of C.

    Their second moment is ``covariance_root @ covariance_root.T + means @ means.T``.
    `min_variance` is a lower bound on the variance at each point.
    """

    evaluation_points: Array
    covariance_root: Array
    means: Array
    min_variance: float


def build_evaluation_points(
    candidates: Candidates, chosen: FeatureMap, auxiliary: FeatureMap
) -> Array:
    """Return the inputs at which curves are compared: bins, and a grid if univariate."""
    if not candidates.is_univariate:
        return spaced(candidates.bins.points, max(600, 2 * chosen.size))
    low, high, count = (
        auxiliary.inducing_points[1],
        auxiliary.inducing_points[-2],
        2 * auxiliary.size,
    )
    grid = auxiliary.inputs.undo(low + np.arange(count)[:, None] * ((high - low) / (count - 1)))
    return np.vstack([spaced(candidates.bins.points, max(32, 2 * chosen.size)), grid])


def evaluate_components(
    candidates: Candidates, components: list[PosteriorComponent], evaluation_points: Array
) -> tuple[Array, Array]:
    """Return the `covariance_root` and `means` of all components at `evaluation_points`."""
    covariance_root, means = [], []
    for component in components:
        values = candidates.get_binned_features(component.candidate)[0].transform(evaluation_points)
        covariance_root.append(values @ component.covariance_root)
        means.append(values @ component.means)
    return np.hstack(covariance_root), np.hstack(means)


def _select_combinations(residuals: Array, auxiliary: Array, max_count: int) -> tuple[Array, Array]:
    """Return the combinations of `auxiliary` that best explain `residuals`, and their loadings."""
    gram = auxiliary.T @ auxiliary
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-7) + 1e-12 * gram.max()
    whiten = lapack.dtrtri(lapack.dpotrf(gram, lower=True)[0], lower=True)[0]
    residuals = whiten @ (auxiliary.T @ residuals)
    variances, directions, _ = lapack.dsyevd(residuals @ residuals.T)
    kept = orient_columns(
        directions[:, variances > MIN_VARIANCE_FRACTION * len(auxiliary)][:, ::-1][:, :max_count]
    ).T
    return kept @ whiten, kept @ residuals


def project_posterior(
    posterior_curves: PosteriorCurves,
    linear_inputs: list[int],
    chosen: FeatureMap,
    auxiliary: FeatureMap,
    adjustments: Array,
    max_count: int,
) -> tuple[Array, Array]:
    """Project the posterior curves on `chosen`, and the residuals on `auxiliary`.

    Parameters
    ----------
    posterior_curves : PosteriorCurves
    linear_inputs : list of int
        The inputs that are also linear terms of the model.
    chosen, auxiliary : FeatureMap
    adjustments : ndarray
        Combinations of the auxiliary features that are added as unpenalized columns.
    max_count : int
        The maximum number of combinations to return.

    Returns
    -------
    combinations : ndarray of shape (count, auxiliary.size)
        Each has a unit sum of squares over the points, in posterior standard deviations.
    root : ndarray
        A square root of the second moment of the coefficients: those of the chosen penalized
        features, then those of the combinations.
    """
    evaluation_points, curves, means, min_variance = posterior_curves
    # Weight each approximation error by the inverse width of the confidence band.
    scale = np.sqrt(np.einsum("ij,ij->i", curves, curves) + min_variance)[:, None]
    curves, basis = (
        np.hstack([curves, means]) / scale,
        auxiliary.transform(evaluation_points) / scale,
    )
    free = [np.ones_like(scale), chosen.rescale_inputs(evaluation_points)[linear_inputs].T]
    columns = np.hstack(
        [basis @ adjustments.T, np.hstack([*free, chosen.transform(evaluation_points)]) / scale]
    )
    loadings = invert_matrix(columns.T @ columns) @ (columns.T @ curves)
    root = loadings[len(loadings) - chosen.size + chosen.free :]
    if max_count < 1:
        return adjustments[:0], root
    combinations, extra_loadings = _select_combinations(
        curves - columns @ loadings, basis, max_count
    )
    return combinations, np.vstack([root, extra_loadings])
