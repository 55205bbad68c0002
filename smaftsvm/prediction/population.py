"""Means over a population, and their draws.

An estimate is the mean over every subject. Repeating that for each draw would be hundreds of
times slower, so the draws use cells of subjects with nearly the same predictors. A cell has the
mean of its subjects' columns, so that it moves with the coefficients as they do on average.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from smaftsvm.data.covariates import Covariates
from smaftsvm.inference.leverage import build_sum_matrix
from smaftsvm.prediction.predictor import BATCH_SIZE, Columns, Predictor, pair_draws
from smaftsvm.prediction.survival import SurvivalDistribution
from smaftsvm.support.arrays import Array, Indices

MAX_CELLS = 128

Values = Callable[[Sequence[SurvivalDistribution]], Array]


class Measure(Protocol):
    """A per-subject quantity that depends on the survival distributions of one or more fits."""

    @property
    def values_per_subject(self) -> int:
        """The approximate number of array elements that one subject needs."""

    def build_evaluator(
        self, estimated: Sequence[SurvivalDistribution], is_coarse: bool = False
    ) -> Values:
        """Return a function that evaluates the measure, by point and subject.

        It takes `estimated` or draws of it. Set `is_coarse` if only differences between draws
        matter.
        """


@dataclass(frozen=True)
class PopulationWeights:
    """The subjects' weights, whether those are counts, and their clusters."""

    weights: Array
    has_frequency_weights: bool = True
    groups: Indices | None = None

    @cached_property
    def shares(self) -> Array:
        """The weights, scaled to sum to one."""
        return self.weights / self.weights.sum()

    def draw_half_samples(self, cell: Indices, count: int) -> Array:
        """Return the cells' weight fractions in `count` half-samples, and in their complements."""
        totals = np.bincount(cell, self.weights)
        if self.groups is None:
            squares = totals if self.has_frequency_weights else np.bincount(cell, self.weights**2)
            parts = sparse.diags_array(np.sqrt(squares))
        else:
            parts = sparse.csr_array((self.weights, (self.groups, cell)))
        # Slightly below 1 in magnitude, so that no half-sample has zero weight.
        signs, rng = np.array([-0.9999, 0.9999]), np.random.default_rng(0)
        perturbations = [
            signs[rng.integers(2, size=(len(batch), parts.shape[0]), dtype=np.int8)] @ parts
            for batch in np.array_split(np.arange(count), 10)
        ]
        both = totals + np.multiply.outer([1, -1], np.vstack(perturbations))
        return both / both.sum(axis=-1, keepdims=True)


def find_cells(features: Array, weights: Array, max_cells: int) -> Indices:
    """Return each subject's cell, by repeatedly bisecting the cell of largest sum of squares.

    `features` has a row for each predictor. The cells do not depend on the subjects' order.
    """
    heap: list[tuple[float, int, Indices, Indices]] = []
    cell = np.zeros(len(weights), dtype=np.intp)

    def add_cell(cell_index: int, rows: Indices) -> None:
        cell[rows] = cell_index
        values, cell_weights = features.take(rows, axis=1), weights[rows]
        values -= (values @ cell_weights / cell_weights.sum())[:, None]
        sum_squares = values**2 @ cell_weights
        # Settings often have equal sums of squares, and rounding error must not break the tie.
        axis = np.argmax(sum_squares >= sum_squares.max() * (1 - 1e-6))
        if sum_squares[axis] > 1e-16 * cell_weights.sum() and (above := values[axis] > 0).any():
            heapq.heappush(heap, (-sum_squares.sum(), cell_index, rows[~above], rows[above]))

    add_cell(0, np.arange(len(weights)))
    for cell_index in range(1, max_cells):
        if not heap:
            break
        _, old, below, above = heapq.heappop(heap)
        add_cell(old, below)
        add_cell(cell_index, above)
    return cell


class CellMeans(NamedTuple):
    """By setting and point: the mean over the cells, and its draws on a first axis."""

    centre: Array
    draws: Array


class Population:
    """The same subjects under several settings, encoded for each of one or more fits.

    Attributes
    ----------
    distributions : list of list of ScaledSurvival
        The subjects' estimated survival distributions, by setting and then by fit.
    """

    def __init__(
        self,
        models: Sequence[Predictor],
        rows: Sequence[Sequence[Covariates]],
        population_weights: PopulationWeights,
    ) -> None:
        self.models, self.population_weights, self._rows = models, population_weights, rows
        self._predictors = [
            [model.predictors(inputs) for model, inputs in zip(models, setting, strict=True)]
            for setting in rows
        ]
        self.distributions = [
            list(map(Predictor.build_survival, models, inputs, strict=True))
            for inputs in self._predictors
        ]

    @cached_property
    def _order(self) -> Indices:
        # Interpolation is several times faster when the values are nearly sorted.
        return np.argsort(self.distributions[0][0].location)

    def mean(self, measure: Measure, setting: int) -> Array:
        """Return the mean over every subject."""
        total, step = np.zeros(()), max(BATCH_SIZE // measure.values_per_subject, 64)
        for first in range(0, len(self._order), step):
            subjects = self._order[first : first + step]
            selected = [
                distributions.take(subjects) for distributions in self.distributions[setting]
            ]
            total = (
                total
                + measure.build_evaluator(selected)(selected)
                @ self.population_weights.shares[subjects]
            )
        return total

    @cached_property
    def _cell(self) -> Indices:
        widths = [
            np.ptp(m.fit.distribution.quantile(np.array([0.1, 0.5]))) / 2 for m in self.models
        ]
        features = [
            values / (width or 1.0) if name == "location" else values
            for setting in self._predictors
            for predictors, width in zip(setting, widths, strict=True)
            for name, values in predictors.items()
        ]
        return find_cells(np.array(features), self.population_weights.shares, MAX_CELLS)

    @cached_property
    def _cell_fractions(self) -> Array:
        return np.bincount(self._cell, self.population_weights.shares).astype(float)

    @cached_property
    def cells(self) -> list[list[Columns]]:
        """The cells' mean columns, by setting and then by fit."""
        averaging = build_sum_matrix(
            self._cell, self.population_weights.shares / self._cell_fractions[self._cell]
        )
        return [
            [
                m.mean_columns(covariates, averaging)
                for m, covariates in zip(self.models, setting, strict=True)
            ]
            for setting in self._rows
        ]

    @cached_property
    def _pairing(self) -> list[Indices]:
        return pair_draws(self.models)

    @cached_property
    def _half_samples(self) -> Array:
        return self.population_weights.draw_half_samples(self._cell, len(self._pairing[0]))

    def drawn(self, measure: Measure) -> CellMeans | None:
        """Return the means under each draw of the fits and of the population, if there are any."""
        if not (count := len(self._pairing[0])):
            return None
        batch = min(
            model.batch(measure.values_per_subject * len(self._cell_fractions))
            for model in self.models
        )
        centres, draws = [], []
        for setting in self.cells:
            estimated = list(map(Predictor.fixed, self.models, setting, strict=True))
            values = measure.build_evaluator(estimated, is_coarse=True)
            centres.append(values(estimated) @ self._cell_fractions)
            streams = [
                model.drawn(columns, batch, draw_indices)
                for model, columns, draw_indices in zip(
                    self.models, setting, self._pairing, strict=True
                )
            ]
            means = []
            for first, *distributions in zip(range(0, count, batch), *streams, strict=True):
                fractions = self._half_samples[:, first : first + batch, :, None]
                means.append((values(distributions) @ fractions)[..., 0])
            draws.append(np.concatenate(means, axis=1).reshape(2 * count, -1))
        return CellMeans(np.array(centres), np.stack(draws, axis=1))
