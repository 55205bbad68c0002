"""The Bayesian (exponentially weighted) bootstrap, independent of the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from smaftsvm.data.order import rank_units
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.inference.options import InferenceOptions
from smaftsvm.inference.units import Units
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.parallel import limit_blas_threads, run_tasks

BATCH_CELLS = 100_000  # Replicates are computed in batches, to amortize the cost of each call.
MAX_TASKS = 25
# Standardized quantiles of the exponential distribution. One random byte picks a weight from them,
# which is several times faster than drawing a float.
_QUANTILES = -np.log((np.arange(256) + 0.5) / 256)
_CENTRED_WEIGHTS = (_QUANTILES - _QUANTILES.mean()) / _QUANTILES.std()

# Takes weights of shape (replicates, rows); returns each one's estimates and whether it converged.
Replicate = Callable[[Array, np.random.Generator], tuple[Array, Mask]]


@dataclass(frozen=True)
class Resampler:
    """Draws row weights. They are never zero, so no replicate loses a level or all its events.

    Attributes
    ----------
    units : ndarray of int
        Each row's independent unit: its cluster, or itself.
    subjects : ndarray or None
        The number of independent subjects in each unit, if not one.
    base : ndarray
        The base weight that multiplies each row's draw.
    """

    units: Indices
    subjects: Array | None
    base: Array

    @classmethod
    def of(cls, dataset: SurvivalData) -> "Resampler":
        """Return the resampler for a dataset's rows."""
        units, weights = rank_units(dataset), dataset.weights
        if dataset.has_frequency_weights and dataset.groups is None and weights.max() > 1:
            subjects = np.zeros(units.max() + 1)
            subjects[units] = weights
            return cls(units, subjects, np.ones(len(units)))
        return cls(units, None, weights)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return `size` rows of weights."""
        shape = size, int(self.units.max()) + 1
        if self.subjects is None:
            return rng.standard_exponential(shape).take(self.units, axis=1) * self.base
        return rng.standard_gamma(self.subjects, shape).take(self.units, axis=1)


def draw_weighted_sums(
    dataset: SurvivalData, units: Units, scores: Array, options: InferenceOptions
) -> Array:
    """Return each replicate's sum of the units' `scores`, under its weights less their means.

    The weights have the variance of a sum of as many exponentials as the unit has subjects.
    """
    order = np.empty(len(scores), np.intp)
    order[rank_units(dataset)] = units.codes
    rng, sums = np.random.default_rng(options.seed), np.zeros((options.n_boot, scores.shape[1]))
    step = max(BATCH_CELLS // max(options.n_boot, scores.shape[1]), 1)
    for first in range(0, len(order), step):
        batch = order[first : first + step]
        levels = np.frombuffer(rng.bytes(len(batch) * options.n_boot), np.uint8)
        weights = _CENTRED_WEIGHTS.take(levels, mode="wrap").reshape(len(batch), -1)
        sums += weights.T @ (scores[batch] * np.sqrt(units.frequencies[batch, None]))
    return sums


def _run_batches(
    replicate: Replicate, resampler: Resampler, seed: int, batches: list[tuple[int, int]]
) -> list[tuple[Array, Mask]]:
    results = []
    with limit_blas_threads():
        for first, size in batches:
            rng = np.random.default_rng([seed, first])
            results.append(replicate(resampler.draw(size, rng), rng))
    return results


def bootstrap(
    replicate: Replicate, resampler: Resampler, options: InferenceOptions
) -> tuple[Array, int]:
    """Return the estimates of the replicates that converged, and the number that did not.

    Batches and their seeds depend on the data's size alone, so workers cannot change the result.
    """
    n_boot = options.n_boot
    size = min(max(BATCH_CELLS // len(resampler.units), 1), 50)
    batches = [(first, min(size, n_boot - first)) for first in range(0, n_boot, size)]
    step = -(-len(batches) // MAX_TASKS)
    tasks = [
        (replicate, resampler, options.seed, batches[first : first + step])
        for first in range(0, len(batches), step)
    ]
    finished = run_tasks(_run_batches, tasks, options.n_jobs, "Bootstrap")
    results = [result for task in finished for result in task]
    estimates = np.vstack([estimates for estimates, _ in results])
    is_valid = np.concatenate([converged for _, converged in results]) & np.isfinite(estimates).all(
        axis=1
    )
    if is_valid.sum() < 2:
        raise InputError(
            f"Only {is_valid.sum()} of {n_boot} bootstrap replicates converged, too few for "
            'standard errors. Use fewer terms, or cov_type="none".'
        )
    return estimates[is_valid], int(n_boot - is_valid.sum())
