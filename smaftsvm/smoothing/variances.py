"""Prior variances of blocks of coefficients, from the marginal likelihood of a quadratic model.

Each block gets the variance at which its effective degrees of freedom equal their posterior mean.
Unlike the maximum of the marginal likelihood, that is a smooth function of the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from smaftsvm.optimize.newton import Prior
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import invert_matrix, make_positive_definite

LOG_SD_GRID = np.arange(-7.0, 8.1, 0.25)
_VARIANCE_GRID = np.exp(2 * LOG_SD_GRID)
SWEEP_COUNT = 3


def _build_normal_weights(mean: Array | float, sd: float) -> Array:
    weights = np.exp(-0.5 * ((LOG_SD_GRID - mean) / sd) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """A hierarchical log-normal prior on the standard deviations of the blocks that share it.

    Their common log standard deviation is normal about ``log(median)`` with standard deviation
    `between`, and each block's own is normal about that with standard deviation `within`.
    """

    median: float
    between: float
    within: float

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        log_common = np.log(_build_normal_weights(np.log(self.median), self.between) + 1e-300)
        return log_common, _build_normal_weights(LOG_SD_GRID[:, None], self.within) + 1e-100

    def compute_posterior(self, log_marginal: Array) -> Array:
        """Return each block's probabilities on `LOG_SD_GRID`, given its marginal likelihood."""
        log_common, conditional = self._weights
        likelihood = np.exp(log_marginal - log_marginal.max(axis=1, keepdims=True))
        given_common = likelihood @ conditional.T
        log_posterior = np.log(given_common).sum(axis=0) + log_common
        common = np.exp(log_posterior - log_posterior.max())
        mass = likelihood * ((common / given_common) @ conditional)
        return mass / mass.sum(axis=1, keepdims=True)


class VarianceBlock(NamedTuple):
    """Coefficients of mean zero whose standard deviation, over `unit`, follows `hyperprior`."""

    indices: slice
    unit: float
    hyperprior: Hyperprior

    @property
    def median_precision(self) -> float:
        """The precision at the hyperprior's median."""
        return (self.unit * self.hyperprior.median) ** -2


def _evaluate_block(covariance: Array, mean: Array, precision: float) -> tuple[Array, Array]:
    """Return a block's log marginal likelihood and degrees of freedom at each variance."""
    variances, directions = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-16 / precision)
    information = 1 / variances - precision
    is_informed = information > 1e-9 * precision
    linear_term = mean @ directions / variances * is_informed
    shrinkage = 1 / (1 + np.outer(information * is_informed, _VARIANCE_GRID))
    log_marginal = linear_term**2 @ shrinkage * _VARIANCE_GRID + np.log(shrinkage).sum(axis=0)
    return log_marginal / 2, (1 - shrinkage).sum(axis=0)


def select_variances(
    params: Array,
    gradient: Array,
    information: Array,
    prior: Prior,
    blocks: Sequence[VarianceBlock],
    design_effect: float,
) -> Prior:
    """Return `prior` with the precision of each block selected.

    `gradient` and `information` are those of the log likelihood at `params`. They, and the
    precisions, are `design_effect` times what independent rows of unit weight would give.
    """
    free = np.flatnonzero(prior.free)
    units, precision = np.ones(len(params)), prior.precision / design_effect
    for block in blocks:
        units[block.indices] = block.unit
    units, precision = units[free], (precision * units**2)[free]
    information = information[free[:, None], free] * np.outer(units, units / design_effect)
    information = make_positive_definite(information + np.diag(precision)) - np.diag(precision)
    linear_term = gradient[free] * units / design_effect + information @ (params[free] / units)
    linear_term += precision * prior.mean[free] / units
    slices = [slice(*free.searchsorted([one.indices.start, one.indices.stop])) for one in blocks]
    families: dict[Hyperprior, list[int]] = {}
    for index, block in enumerate(blocks):
        families.setdefault(block.hyperprior, []).append(index)

    for _ in range(SWEEP_COUNT if len(blocks) > 1 else 1):
        covariance = invert_matrix(make_positive_definite(information + np.diag(precision)))
        mean = covariance @ linear_term
        evaluated = [
            _evaluate_block(covariance[at, at], mean[at], precision[at.start]) for at in slices
        ]
        log_marginal, edf = np.swapaxes(evaluated, 0, 1)
        edf += 1e-12 * np.arange(len(LOG_SD_GRID))
        for hyperprior, members in families.items():
            for index, mass in zip(
                members, hyperprior.compute_posterior(log_marginal[members]), strict=True
            ):
                selected = np.exp(-2 * np.interp(mass @ edf[index], edf[index], LOG_SD_GRID))
                # Blocks that can replace each other would alternate under full steps.
                relaxation = 2 / 3 if len(blocks) > 1 else 1.0
                precision[slices[index]] *= (selected / precision[slices[index]]) ** relaxation
    result = prior.precision.copy()
    result[free] = design_effect * precision / units**2
    return replace(prior, precision=result)
