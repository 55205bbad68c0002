"""Ridge-penalized linear columns, in coordinates where their prior is isotropic."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.linalg import orient_columns
from smaftsvm.terms.design import Linear


@dataclass(frozen=True)
class RidgeBlock:
    """Columns that share a prior variance, scaled so that it is also about that of their sum.

    Attributes
    ----------
    standard : ndarray
        The dataset's columns, less `centre`, times `mixing`.
    centre : ndarray
    mixing : csr_array
        Diagonal, but for a block for each factor.
    plain : ndarray of bool
        Which columns are neither constant nor a factor's.
    columns : ndarray
        Those that are fitted: `standard`, or its principal coordinates if it is wider than tall.
    rotation : ndarray or None
        In that case, ``standard.T @ rotation`` holds the principal directions.
    """

    standard: Array
    centre: Array
    mixing: sparse.csr_array
    plain: Mask
    columns: Array
    rotation: Array | None = None

    def unrotated(self, coef: Array) -> Array:
        """Convert a stack of coefficients of `columns` to those of `standard`."""
        return coef if self.rotation is None else coef @ self.rotation.T @ self.standard

    def effects(self, coef: Array) -> Array:
        """Convert a stack of coefficients of `columns` to those of the dataset's columns."""
        return self.unrotated(coef) @ self.mixing.T

    def unseen(self, count: int, rng: np.random.Generator) -> Array | float:
        """Draw effects from a unit-variance prior on the null space of the design."""
        if self.rotation is None:
            return 0.0
        noise = rng.standard_normal((count, len(self.centre)))
        return (noise - self.unrotated(noise @ self.standard.T @ self.rotation)) @ self.mixing.T


def _compute_inverse_scales(values: Array, centred: Array, normalized_weights: Array) -> Array:
    """Return one over each column's standard deviation, or zero if it is constant.

    An indicator is scaled as if balanced; otherwise rarer levels would get wider priors.
    """
    low, high = values.min(axis=0), values.max(axis=0)
    scale = np.sqrt(np.einsum("i,ij,ij->j", normalized_weights, centred, centred))
    scale = np.where(((values > low) & (values < high)).any(axis=0), scale, (high - low) / 2)
    return 1 / np.where(high - low > 4 * np.spacing(np.abs(high)), scale, np.inf)


def _build_factor_mixing(centred: Array, weights: Array) -> Array | None:
    """Return contrasts that make a factor's levels exchangeable; None for other terms."""
    size = centred.shape[1]
    keys = (centred * np.cos(np.arange(size))).sum(axis=1)
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    # In order of size, so that the optimizer's path does not depend on the coding either.
    first = first[np.bincount(codes, weights).argsort(kind="stable")]
    if not 1 < (count := len(first)) <= size + 1:
        return None
    contrasts = np.linalg.qr(np.eye(count, count - 1) - 1 / count)[0]
    contrasts = np.pad(contrasts, ((0, 0), (0, size + 1 - count)))
    levels = centred[first] - centred[first].mean(axis=0)
    return np.sqrt(2) * np.linalg.pinv(levels, 1e-10) @ contrasts


def build_ridge_block(values: Array, weights: Array, terms: Sequence[Indices]) -> RidgeBlock:
    """Return the ridge block of `values`; `terms` has the indices of each multi-column term."""
    normalized_weights = weights / weights.sum()
    centre = normalized_weights @ values
    standard = values - centre
    scale = _compute_inverse_scales(values, standard, normalized_weights)
    blocks = [
        (term_indices, factor_mixing)
        for term_indices in terms
        if (factor_mixing := _build_factor_mixing(standard[:, term_indices], weights)) is not None
    ]
    for indices, _ in blocks:
        scale[indices] = 0.0
    plain, diagonal = scale > 0, np.arange(len(scale))
    unit = 1 / np.sqrt(max(int(plain.sum()) + len(blocks), 1))
    entries, mixed = [(unit * scale, diagonal, diagonal)], []
    for term_indices, block in blocks:
        entries.append(
            (
                unit * block.ravel(),
                term_indices.repeat(len(term_indices)),
                np.tile(term_indices, len(term_indices)),
            )
        )
        mixed.append(unit * standard[:, term_indices] @ block)
    standard *= unit * scale
    for (indices, _), columns in zip(blocks, mixed, strict=True):
        standard[:, indices] = columns
    nonzeros, *coordinates = map(np.concatenate, zip(*entries, strict=True))
    mixing = sparse.csr_array((nonzeros, tuple(coordinates)), (len(scale),) * 2)
    if len(scale) <= len(values):
        return RidgeBlock(standard, centre, mixing, plain, standard)
    root = np.sqrt(normalized_weights)[:, None]
    squares, vectors = np.linalg.eigh(root * (standard @ standard.T) * root.T)
    kept = squares > 1e-10 * squares[-1]
    lengths, vectors = np.sqrt(squares[kept]), vectors[:, kept]
    vectors = orient_columns(vectors, root[:, 0] * (standard @ np.cos(diagonal)))
    return RidgeBlock(
        standard, centre, mixing, plain, vectors * lengths / root, root * vectors / lengths
    )


@dataclass(frozen=True)
class RidgeLinear(Linear):
    """The intercept and each term's ridge block, at `indices`, with block-diagonal `mixing`."""

    mixing: Array
    indices: tuple[slice, ...]

    def to_original_units(self, coef: Array) -> Array:
        """Convert coefficients whose first entries, along the last axis, are these columns'."""
        coef, slopes = coef.copy(), slice(1, self.columns.shape[1])
        coef[..., slopes] = coef[..., slopes] @ self.mixing.T
        return super().to_original_units(coef)


def build_ridge_linear(dataset: SurvivalData) -> RidgeLinear:
    """Return the columns under shrink=True. Each column of an interaction counts as a term."""
    values, size = dataset.covariates.linear, len(dataset.linear_names)
    continuation_indices = {
        index for indices in dataset.main_effects.values() for index in indices[1:]
    }
    starts = [index for index in range(size + 1) if index not in continuation_indices]
    columns, mixing = np.zeros((len(dataset), 1 + size), order="F"), np.zeros((size, size))
    columns[:, 0], centre, indices = 1.0, np.zeros(size), []
    for start, stop in pairwise(starts):
        factor_terms = [np.arange(stop - start)] * (stop > start + 1)
        ridge_block = build_ridge_block(values[:, start:stop], dataset.weights, factor_terms)
        span = slice(start, stop)
        indices.append(slice(1 + start, 1 + stop))
        columns[:, indices[-1]], centre[span] = ridge_block.standard, ridge_block.centre
        mixing[span, span] = ridge_block.mixing.toarray()
    return RidgeLinear(columns, centre, np.ones(size), mixing, tuple(indices))
