"""Split a dataset into its random terms and the other terms, and combine their fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from smaftsvm.data.covariates import LevelInput
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.data.validation import check_estimable
from smaftsvm.errors import InputError
from smaftsvm.estimators.random_effects import RandomEffectsFit, fit_random_effects
from smaftsvm.estimators.records import AncillaryPredictor, Fit, FittedRandomTerm
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_square_root
from smaftsvm.terms.ridge import RidgeBlock, build_ridge_block

# The name of the ridge term into which shrink=True pools excess columns.
POOL_NAME = "many columns"
# The number of columns with individual priors is the event count, clipped to this range.
MIN_SINGLES, MAX_SINGLES = 10, 100
# A ridge column is promoted to a separate term if its squared score exceeds 2 log p by
# PROMOTION_MARGIN. Promoting one column can reveal another, so this is repeated.
PROMOTION_MARGIN, MAX_PROMOTIONS = 2.0, 2
MAX_DENSE, MAX_DENSE_CELLS = 5_000, 250_000_000


def with_pool(dataset: SurvivalData) -> SurvivalData:
    """Return `dataset` with its numeric columns, or factors, in one ridge if too numerous."""
    ridged = {index for indices in dataset.ridges.values() for index in indices}
    numeric = {
        columns[0]
        for name, columns in dataset.main_effects.items()
        if dataset.linear_names[columns[0]] == name
    }
    others = set(range(len(dataset.linear_names))) - numeric
    events = dataset.weights @ dataset.outcome.event
    max_count = np.clip(events, MIN_SINGLES, MAX_SINGLES)
    kinds = [kind - ridged for kind in (numeric, others)]
    pool = tuple(sorted(index for kind in kinds if len(kind) > max_count for index in kind))
    if not pool or dataset.subjects is not None:
        return dataset
    return replace(dataset, ridges=dataset.ridges | {POOL_NAME: pool})


def drop_random_terms(
    dataset: SurvivalData, promoted: Sequence[int] = ()
) -> tuple[SurvivalData, Indices]:
    """Return `dataset` without its random terms, and the indices of the remaining columns."""
    if not (dataset.ridges or dataset.covariates.levels):
        return dataset, np.arange(len(dataset.linear_names))
    keep = np.ones(len(dataset.linear_names), dtype=bool)
    for indices in dataset.ridges.values():
        keep[list(indices)] = False
    keep[list(promoted)] = True
    kept, moved = np.flatnonzero(keep), keep.cumsum() - 1
    effects = {
        term: tuple(moved[list(indices)].tolist())
        for term, indices in dataset.main_effects.items()
        if keep[indices[0]]
    }
    rest = replace(
        dataset,
        covariates=replace(
            dataset.covariates, linear=dataset.covariates.linear[:, kept], levels=()
        ),
        linear_names=tuple(dataset.linear_names[index] for index in kept),
        main_effects=effects,
        ridges={},
        tested_terms={},
    )
    return rest, kept


def check_unpenalized_terms(
    dataset: SurvivalData, eventless: Sequence[str], censoring: str, shrink: bool
) -> None:
    """Raise if the data do not identify the unpenalized coefficients."""
    if censoring != "likelihood":
        check_no_random_terms(dataset, "A loss-based estimator")
    if shrink:
        covariates = replace(dataset.covariates, linear=dataset.covariates.linear[:, :0])
        dataset = replace(
            dataset, covariates=covariates, linear_names=(), main_effects={}, ridges={}
        )
    check_estimable(drop_random_terms(dataset)[0], eventless)


def check_no_random_terms(dataset: SurvivalData, estimator: str) -> None:
    """Raise if `dataset` has ``ridge()`` or ``re()`` terms, which `estimator` cannot fit."""
    if names := [*dataset.ridges, *(term.name for term in dataset.covariates.levels)]:
        raise InputError(
            f"{estimator} cannot take {names[0]}. Use SemiparamAFT with its default estimator, "
            "or write the covariates as plain terms."
        )


@dataclass(frozen=True)
class RandomTermSplit:
    """A dataset's random terms as fitted.

    Attributes
    ----------
    dataset : SurvivalData
    rest : SurvivalData
        The dataset without those terms, with their leave-one-out prediction in its offset.
    kept : ndarray of int
        The indices of the linear columns of `rest` in `dataset`.
    ridge_blocks : dict of RidgeBlock
        The ridge terms, which come first among the random terms.
    factors : list of LevelInput
        The ``re()`` terms, in the order in which they follow the ridges.
    latent : RandomEffectsFit
    """

    dataset: SurvivalData
    rest: SurvivalData
    kept: Indices
    ridge_blocks: dict[str, RidgeBlock]
    factors: list[LevelInput]
    latent: RandomEffectsFit

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The slice of each term's coefficients in `latent`."""
        names = [*self.ridge_blocks, *(term.name for term in self.factors)]
        return dict(zip(names, self.latent.indices, strict=True))

    def indices(self, size: int) -> tuple[Indices, dict[str, Indices]]:
        """Return the indices of the `size` coefficients of `rest`, and of each random term."""
        first, others = len(self.dataset.linear_names) + 1, size - len(self.kept) - 1
        rest = np.concatenate([[0], self.kept + 1, first + np.arange(others)]).astype(np.intp)
        indices = {name: np.array(self.dataset.ridges[name]) + 1 for name in self.ridge_blocks}
        first += others
        for term in self.dataset.covariates.levels:
            indices[term.name], first = first + np.arange(term.size), first + term.size
        return rest, indices

    def joined(self, coef: Array, latent: Array, rng: np.random.Generator | None = None) -> Array:
        """Combine stacks of the coefficients of `rest` and `latent`, in original units.

        With `rng` they are draws, which also vary in the null space of the design.
        """
        rest, indices = self.indices(coef.shape[1])
        size = len(self.dataset.linear_names) - len(self.kept) + len(rest)
        whole = np.zeros((len(coef), size + sum(term.size for term in self.factors)))
        whole[:, rest] = coef
        for name, coef_slice in self.slices.items():
            effects = self.latent.scale * latent[:, coef_slice]
            if block := self.ridge_blocks.get(name):
                effects = block.effects(effects)
                if rng is not None:
                    effects += np.sqrt(self.variance(name)) * block.unseen(len(coef), rng)
                whole[:, 0] -= effects @ block.centre
            whole[:, indices[name]] += effects
        return whole

    def variance(self, name: str) -> float:
        """Return the prior variance of a term's fitted coefficients."""
        return float(self.latent.scale**2 / self.latent.precision[self.slices[name].start])

    def whole_fit(self, fit: Fit) -> Fit:
        """Return the fit of the whole dataset, given the `fit` of `rest`."""
        latent, indices = self.latent, self.indices(len(fit.coef))[1]
        edf, shift = latent.posterior.edf, len(self.dataset.linear_names) - len(self.kept)
        terms = tuple(
            FittedRandomTerm(
                name, columns, self.variance(name), float(edf[self.slices[name]].sum())
            )
            for name, columns in indices.items()
        )
        inputs = sum(len(term.labels) for term in self.dataset.covariates.smooths)
        plain = np.append(self.kept, len(self.dataset.linear_names) + np.arange(inputs))

        def renumber(submodel: AncillaryPredictor) -> AncillaryPredictor:
            if submodel.predictor is not None:
                predictor = np.zeros(len(submodel.predictor) + shift)
                predictor[self.indices(len(fit.coef))[0]] = submodel.predictor
                submodel = replace(submodel, predictor=predictor)
            return (
                submodel
                if submodel.column_indices is None
                else replace(submodel, column_indices=plain[submodel.column_indices])
            )

        return replace(
            fit,
            coef=self.joined(fit.coef[None], latent.coef[None])[0],
            ancillary={name: renumber(submodel) for name, submodel in fit.ancillary.items()},
            smooths=tuple(replace(term, start=term.start + shift) for term in fit.smooths),
            converged=fit.converged and latent.converged,
            edf=fit.edf + sum(term.edf for term in terms),
            # That likelihood uses leave-one-out offsets, so it is not comparable with others.
            llf=np.nan,
            extras={name: value for name, value in fit.extras.items() if name != "all_edf"}
            | {"held_out_shift": latent.compute_held_out_shift()},
            shrunken=terms,
        )


def _build_term_block(dataset: SurvivalData, positions: tuple[int, ...]) -> RidgeBlock:
    indices, inside = np.array(positions), set(positions)
    several = [
        columns
        for columns in dataset.main_effects.values()
        if len(columns) > 1 and columns[0] in inside
    ]
    terms = [indices.searchsorted(columns) for columns in several]
    return build_ridge_block(dataset.covariates.linear[:, indices], dataset.weights, terms)


def _check_size_and_outcome(dataset: SurvivalData, smaller: list[LevelInput]) -> None:
    if dataset.subjects is not None:
        raise InputError(
            "ridge() and re() cannot be fitted with time-varying covariates. Use ordinary "
            "terms with fit(shrink=True), or pass the clusters as groups=."
        )
    size = sum(min(len(indices), len(dataset)) for indices in dataset.ridges.values())
    size += sum(term.size for term in smaller)
    if size > MAX_DENSE or size * len(dataset) > MAX_DENSE_CELLS:
        raise InputError(
            f"The ridges, and the re() terms other than the largest, need {size:,} columns of "
            f"{len(dataset):,} rows, but the limit is {MAX_DENSE:,} columns and "
            f"{MAX_DENSE_CELLS:,} cells. Use fewer columns, levels or rows."
        )


def _find_promoted_columns(split: RandomTermSplit) -> list[int]:
    """Return the ridge columns whose squared scores exceed the promotion threshold."""
    latent, found = split.latent, []
    for name, block in split.ridge_blocks.items():
        coef_slice, indices = split.slices[name], np.array(split.dataset.ridges[name])
        # An estimate's variance under the prior is what the data take from that prior's.
        estimate_covariance = (
            np.diag(1 / latent.precision[coef_slice])
            - latent.posterior.covariance[coef_slice, coef_slice]
        )
        root = block.unrotated(compute_square_root(estimate_covariance))
        squares = block.unrotated(latent.coef[coef_slice]) ** 2 / (
            np.einsum("ij,ij->j", root, root) + 1e-300
        )
        squares *= block.plain & ~np.isin(indices, split.kept)
        best = np.argsort(-squares, kind="stable")[: MAX_SINGLES // MAX_PROMOTIONS]
        found += indices[best[squares[best] > 2 * np.log(len(squares)) + PROMOTION_MARGIN]].tolist()
    return found


def split_random_terms(dataset: SurvivalData, shrink: bool) -> RandomTermSplit:
    """Fit the random terms. With `shrink`, strong ridge columns become separate terms."""
    factors = sorted(dataset.covariates.levels, key=lambda term: term.size)
    _check_size_and_outcome(dataset, factors[:-1])
    ridge_blocks = {
        name: _build_term_block(dataset, indices) for name, indices in dataset.ridges.items()
    }
    if empty := [name for name, block in ridge_blocks.items() if not block.columns.any()]:
        raise InputError(f"Every column of {empty[0]} is constant in the rows used. Remove them.")
    promoted: list[int] = []
    for remaining in range(MAX_PROMOTIONS * shrink, -1, -1):
        rest, kept = drop_random_terms(dataset, promoted)
        latent = fit_random_effects(
            rest, [term.columns for term in ridge_blocks.values()], factors, shrink
        )
        split = RandomTermSplit(dataset, rest, kept, ridge_blocks, factors, latent)
        if not (remaining and (found := _find_promoted_columns(split))):
            break
        promoted += found
    offset = latent.held_out() + (0.0 if (given := rest.covariates.offset) is None else given)
    return replace(split, rest=replace(rest, covariates=replace(rest.covariates, offset=offset)))
