"""Huang and Harrington's leave-two-out criterion, whose differences need no intercept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from smaftsvm.data.order import rank_units
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized.imputation import Regression
from smaftsvm.estimators.regularized.refits import HeldOut, Refits, check_unit_count
from smaftsvm.estimators.regularized.rules import Rule
from smaftsvm.support.arrays import Array, Indices

# With more subjects than this, leaving out two at a time is too costly, so blocks are left out.
MAX_UNBLOCKED_UNITS, BLOCKS = 500, 20
FIRST_PAIRS, MAX_PAIRS = 200, 1000
RELATIVE_ERROR = 0.1


@dataclass(frozen=True)
class LeftOut:
    """Subjects or clusters in canonical order, assigned cyclically to blocks.

    Attributes
    ----------
    first, last : ndarray of int
        Each row holds the units from `first` up to `last`: several under frequency weights.
    weights : ndarray
        The weight of one unit in each row.
    blocks : int
    """

    first: Indices
    last: Indices
    weights: Array
    blocks: int

    @property
    def is_unit_per_block(self) -> bool:
        """Whether each block is one unit."""
        return bool(self.blocks == self.last.max())

    def hold_out(self, pairs: Indices) -> tuple[HeldOut, Indices]:
        """Return the pairs' entries, and their member indices: 2 * pair index, plus 0 or 1."""
        entries = []
        for member_index, block in enumerate(pairs.ravel()):
            count = (self.last - block - 1) // self.blocks - (self.first - block - 1) // self.blocks
            row = np.flatnonzero(count)
            entries.append((np.full(len(row), member_index), row, count[row] * self.weights[row]))
        member_indices, row, weight = map(np.concatenate, zip(*entries, strict=True))
        return HeldOut(member_indices // 2, row, weight), member_indices

    def pairs(self, seed: int) -> Indices:
        """Return distinct pairs of blocks in round-robin order: each block once per round."""
        even = self.blocks + self.blocks % 2
        rounds = np.arange(min(even - 1, -(-2 * MAX_PAIRS // even)))[:, None]
        positions = np.arange(even // 2)
        left, right = (rounds + positions) % (even - 1), (rounds - positions) % (even - 1)
        right[:, 0] = even - 1
        pairs = np.stack([left, right], axis=-1).reshape(-1, 2)
        return np.random.default_rng(seed).permutation(self.blocks)[
            pairs[pairs[:, 1] < self.blocks]
        ]


def find_units(rows: Rows, ranks: Indices) -> LeftOut:
    """Return the independent units, one per block unless there are over `MAX_UNBLOCKED_UNITS`."""
    first, last, weights = ranks, ranks + 1, rows.weights
    if rows.has_frequency_weights and rows.groups is None:
        counts = rows.weights.astype(np.intp)
        last = counts[ranks.argsort()].cumsum()[ranks]
        first, weights = last - counts, np.ones(len(ranks))
    size = int(last.max())
    return LeftOut(first, last, weights, size if size <= MAX_UNBLOCKED_UNITS else BLOCKS)


def _compute_score(member_indices: Indices, errors: Rows) -> tuple[float, float]:
    """Return the mean squared error of the predicted differences, and its standard error.

    A censored error and its square are imputed from the Kaplan-Meier curve of the held-out errors.
    A flexible fit's residuals are too small, and would bias its score downwards.
    """
    curve = errors.curve(errors.response)
    error = curve.unsort(curve.impute(curve.values))
    squared = curve.unsort(curve.impute(curve.values**2))
    size, total, square = (
        np.bincount(member_indices, errors.weights * values).reshape(-1, 2).T
        for values in (1.0, error, squared)
    )
    losses = square[0] * size[1] + square[1] * size[0] - 2 * total[0] * total[1]
    pairs = size[0] * size[1]
    score = losses.sum() / pairs.sum()
    return float(score), float(np.linalg.norm(losses - score * pairs) / pairs.sum())


def cross_validate(
    dataset: SurvivalData,
    regression: Regression,
    candidates: Sequence[Rule],
    min_candidates: int,
    seed: int,
    n_jobs: int | None,
) -> tuple[Array, str]:
    """Return the score and standard error of each candidate tried, and the criterion's name.

    Pairs are added until the best score's standard error is within `RELATIVE_ERROR` of it.
    """
    units = find_units(regression.rows, rank_units(dataset))
    check_unit_count(regression.rows, units.blocks, candidates[0])
    pairs, per_round = units.pairs(seed), units.blocks // 2
    pair_count = FIRST_PAIRS if units.is_unit_per_block else per_round
    while True:
        used = min(int(np.ceil(pair_count / per_round)) * per_round, len(pairs))
        held_out, member_indices = units.hold_out(pairs[:used])
        scores = Refits(regression, held_out, n_jobs).score_candidates(
            candidates, min_candidates, partial(_compute_score, member_indices)
        )
        score, error = scores[scores[:, 0].argmin()]
        if error <= RELATIVE_ERROR * score or used == len(pairs):
            return scores, "leave-two-out" if units.is_unit_per_block else f"{BLOCKS // 2}-fold"
        pair_count = int(used * 1.3 * (error / (RELATIVE_ERROR * score)) ** 2)
