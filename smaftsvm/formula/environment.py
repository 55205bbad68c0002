"""The user's functions and constants that a formula refers to, and their portable form."""

import pkgutil
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from smaftsvm.errors import InputError

Environment = Mapping[str, Any]


def capture_environment(depth: int = 0) -> Environment:
    """Return the names that a formula written in a calling frame may use.

    Parameters
    ----------
    depth : int
        0 is the frame that calls this function, 1 that frame's caller, and so on.

    Returns
    -------
    mapping
        The frame's local and global names.
    """
    frame = sys._getframe(depth + 1)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class Reference:
    """A function or object that a saved model stores by name and import path only."""

    name: str
    path: str | None

    def load(self) -> Any:
        """Import the object. This is deferred until prediction, so a summary never needs it."""
        try:
            return pkgutil.resolve_name(self.path or "")
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"The formula uses your own {self.name!r}, which is not saved with the model "
                f"and cannot be imported. Load the model with environment={{{self.name!r}: "
                f"{self.name}}}, or define it in a module."
            ) from error


def make_portable(value: Any, name: str) -> Any:
    """Return a constant as built-in types and arrays, and any other object as a `Reference`."""
    try:
        return _normalize_constant(value)
    except TypeError:
        return Reference(name, _import_path(value))


def _normalize_constant(value: Any) -> Any:
    """Return a copy that a file can store, or raise `TypeError` if `value` is not a constant."""
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind not in "fiubUO":
            raise TypeError(value.dtype)
        items = _normalize_constant(value.tolist())
        return np.array(items, object if value.dtype == object else None) if value.ndim else items
    if value is None or type(value) in (bool, int, float, str):
        return value
    container = list if isinstance(value, range) else type(value)
    if container not in (list, tuple, set, frozenset, dict):
        raise TypeError(container)
    return container(map(_normalize_constant, value.items() if container is dict else value))


def _import_path(value: Any) -> str | None:
    if isinstance(value, Reference):
        return value.path
    if isinstance(value, ModuleType):
        return value.__name__
    name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
    # Compiled ufuncs do not say which module they belong to.
    for module in (getattr(value, "__module__", ""), "numpy", "scipy.special"):
        if getattr(sys.modules.get(module), name, None) is value:
            return f"{module}:{name}"
    return None
