"""Coefficients of fits to imputed data, combined by Rubin's rules."""

from collections.abc import Sequence

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.prediction.pooling import Wald, pool_estimates
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.results.tables.joint_tests import MAX_COVARIANCE_SIZE
from smaftsvm.storage.record import Record


def to_wald(block: Coefficients) -> Wald:
    """Return the coefficients with their standard errors."""
    return Wald(block.coef, block.columns()[1], block.df)


def pool_blocks(blocks: Sequence[Coefficients], record: Record) -> Coefficients:
    """Return the blocks combined, or the only one; `record` is one of the fits."""
    first, count = blocks[0], len(blocks)
    if count == 1 or not len(first.coef):
        return first
    if len(first.coef) > MAX_COVARIANCE_SIZE:
        raise InputError(
            f"Pooling {len(first.coef):,} coefficients is past the limit of "
            f"{MAX_COVARIANCE_SIZE:,}. Pool predictions, or fit fewer columns."
        )
    wald, indices = (
        pool_estimates(list(map(to_wald, blocks)), record.residual_df),
        range(len(first.coef)),
    )
    between = np.atleast_2d(np.cov([block.coef for block in blocks], rowvar=False))
    total = sum(block.covariance(indices) for block in blocks) / count + (1 + 1 / count) * between
    sample = np.vstack([block.sample for block in blocks if block.sample is not None])
    return Coefficients(first.names, wald.estimate, sample, total, np.asarray(wald.df))


def pool_coefficients(records: Sequence[Record], submodel: str | None = None) -> Coefficients:
    """Return the intercept and the linear coefficients, or those of one submodel."""
    return pool_blocks([Coefficients.of(record, submodel) for record in records], records[0])
