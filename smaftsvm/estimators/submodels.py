"""The columns of the predictors other than the location: stated ones, and departures."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from smaftsvm.data.survival_data import AncillaryFormula, SurvivalData
from smaftsvm.estimators.records import AncillaryPredictor
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.terms.design import standardize_columns
from smaftsvm.terms.ridge import build_ridge_block

WINSORIZING_BOUND = 3.0  # In standard deviations, so that no outlier gets an extreme scale.
MAX_DEPARTURE_COLUMNS = 100


@dataclass(frozen=True)
class Submodel:
    """A predictor's record, and its columns as they are fitted.

    Attributes
    ----------
    side : AncillaryPredictor
        Without coefficients.
    matrix : ndarray
        The record's columns times `mixing`.
    mixing : ndarray
    """

    side: AncillaryPredictor
    matrix: Array
    mixing: Array

    def append_predictor(
        self, dataset: SurvivalData, location: Array, coef: Array, scale: float
    ) -> "Submodel":
        """Add the fitted predictor as a last column; `coef` gives `location` for new rows.

        Its unit is its standard deviation plus the errors' `scale`, so a weak one stays small.
        """
        values = replace(self.side, predictor=coef).winsorize_predictor(
            dataset.covariates, location
        )
        low, high, centre = values.min(), values.max(), np.average(values, weights=dataset.weights)
        unit = scale + np.sqrt(np.average((values - centre) ** 2, weights=dataset.weights))
        side = replace(
            self.side,
            low=np.append(self.side.low, low),
            high=np.append(self.side.high, high),
            centre=np.append(self.side.centre, centre),
            predictor=coef,
        )
        matrix = np.vstack([self.matrix.T, (values - centre) / unit]).T
        return Submodel(side, matrix, block_diag(self.mixing, 1 / unit))


def _find_binary_columns(values: Array, low: Array, high: Array) -> Mask:
    return ~np.asarray(((values > low) & (values < high)).any(axis=0))


def build_stated_submodel(
    formula: AncillaryFormula, values: Array, weights: Array, has_intercept: bool = False
) -> Submodel:
    """Return the standardized columns of a formula."""
    linear, unbounded = standardize_columns(values, weights), np.full(values.shape[1], np.inf)
    low, high = values.min(axis=0), values.max(axis=0)
    pairs = np.where(_find_binary_columns(values, low, high), [low, high], linear.centre)
    names = ("Intercept",) * has_intercept + formula.names
    terms = {term: tuple(j + has_intercept for j in at) for term, at in formula.terms.items()}
    side = AncillaryPredictor(
        names, terms, None, -unbounded, unbounded, linear.centre, np.empty(0), has_intercept, pairs
    )
    used = slice(not has_intercept, None)
    return Submodel(side, linear.columns[:, used], np.diag(np.append(1, 1 / linear.scale)[used]))


def _list_main_effects(dataset: SurvivalData) -> dict[str, dict[str, int]]:
    """Return each main effect and smooth's input, with its columns' indices in `plain`."""
    terms = {
        term: {dataset.linear_names[index]: index for index in indices}
        for term, indices in dataset.main_effects.items()
    }
    labels = [label for smooth in dataset.covariates.smooths for label in smooth.labels]
    for index, label in enumerate(labels, len(dataset.linear_names)):
        terms.setdefault(label, {label: index})
    return terms


def build_main_effect_submodel(dataset: SurvivalData, time_invariant: bool = False) -> Submodel:
    """Return the main effects, scaled so that unit variances give their sum a variance near one.

    The widest terms are left out until at most `MAX_DEPARTURE_COLUMNS` remain. With
    `time_invariant`, so are the terms that vary within a subject.
    """
    terms, covariates = _list_main_effects(dataset), dataset.covariates
    widths = np.sort([len(columns) for columns in terms.values()])
    width_limit = widths[widths.cumsum() > MAX_DEPARTURE_COLUMNS].min(initial=len(dataset) + 101)
    terms = {term: columns for term, columns in terms.items() if len(columns) < width_limit}
    if time_invariant and dataset.subjects is not None:
        is_continuation = np.diff(dataset.subjects) == 0
        terms = {
            term: columns
            for term, columns in terms.items()
            if not np.diff(covariates.plain(np.array([*columns.values()])), axis=0)[
                is_continuation
            ].any()
        }
    names = tuple(name for columns in terms.values() for name in columns)
    column_indices = np.array(
        [index for columns in terms.values() for index in columns.values()], np.intp
    )
    edges = np.cumsum([0, *map(len, terms.values())]).tolist()
    indices = {term: tuple(range(*edges[j : j + 2])) for j, term in enumerate(terms)}

    values, fractions = covariates.plain(column_indices), dataset.weights / dataset.weights.sum()
    low, high, centre = values.min(axis=0), values.max(axis=0), fractions @ values
    is_binary = _find_binary_columns(values, low, high)
    is_continuous = ~is_binary & (np.diff(edges) == 1).repeat(np.diff(edges))
    bound = np.where(
        is_continuous, WINSORIZING_BOUND * np.sqrt(fractions @ (values - centre) ** 2), np.inf
    )
    low, high = np.maximum(low, centre - bound), np.minimum(high, centre + bound)
    factors = [np.array(at) for at in indices.values() if len(at) > 1]
    sphere = build_ridge_block(values.clip(low, high, out=values), dataset.weights, factors)
    pairs = np.where(is_binary, [low, high], sphere.centre)
    side = AncillaryPredictor(
        names, indices, column_indices, low, high, sphere.centre, np.empty(0), pairs=pairs
    )
    return Submodel(side, sphere.standard, sphere.mixing.toarray())
