"""Validation of case weights."""

from collections.abc import Callable

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array, Mask


def validate_weights(weights: Array, format_rows: Callable[[Mask], str] | None = None) -> None:
    """Raise `InputError` if a weight is infinite or negative, or if all weights are zero.

    Parameters
    ----------
    weights : ndarray
        NaN marks a missing weight, which the caller handles.
    format_rows : callable, optional
        Describes the invalid rows for the message, given their mask. By default they are counted.
    """
    for problem, is_invalid in (("infinite", np.isinf(weights)), ("negative", weights < 0)):
        if count := np.count_nonzero(is_invalid):
            rows = format_rows(is_invalid) if format_rows else f"{count:,} of {len(weights):,} rows"
            raise InputError(
                f"weights is {problem} in {rows}. Weights must be finite and not negative."
            )
    if weights.size and not weights.any():
        raise InputError("All weights are zero, so no rows are left.")
