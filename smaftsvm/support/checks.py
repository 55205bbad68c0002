"""Checks of simple arguments."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from smaftsvm.errors import InputError


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    """Raise `InputError` unless `value` is a positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")


def check_integer(name: str, value: Any, minimum: float, maximum: float = np.inf) -> None:
    """Raise `InputError` unless `value` is an integer from `minimum` to `maximum`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        bounds = f"of at least {minimum}" if maximum == np.inf else f"from {minimum} to {maximum:,}"
        raise InputError(f"{name} must be an integer {bounds}, not {value!r}.")
