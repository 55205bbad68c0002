"""Digests of the variables that a formula's functions read, by which a later change is detected.

A digest, unlike a copy, can be saved without disclosing the variable's contents.
"""

import dis
import hashlib
import inspect
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

# Bytecode differs between Python versions, so its digests are not saved.
CODE_SUFFIX = ".__code__"
_LIBRARY_DIRECTORIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_SCALAR_TYPES = (type(None), Number, str, bytes, np.generic, pd.Timestamp, pd.Timedelta, range)
_ARRAY_TYPES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index)
_CONTAINER_TYPES = (dict, list, tuple, set, frozenset)


def compute_digests(objects: Mapping[str, Any], attributes: Iterable[str]) -> dict[str, str]:
    """Return a digest of each variable that the user's `objects` read, by its access path.

    Parameters
    ----------
    objects : mapping
        The user's objects in one expression, by name.
    attributes : iterable of str
        The attribute names that the expression accesses.

    Returns
    -------
    dict
    """
    # The expression holds its own copy of a plain constant.
    variables = (
        variable
        for name, value in objects.items()
        if not isinstance(value, (*_SCALAR_TYPES, *_CONTAINER_TYPES, np.ndarray))
        for variable in _find_variables(name.removesuffix("()"), value, {*attributes}, ())
    )
    return {path: hashlib.sha256(_serialize_value(value)).hexdigest() for path, value in variables}


def _find_variables(
    path: str, value: Any, attributes: set[str], ancestors: tuple[int, ...]
) -> Iterator[tuple[str, Any]]:
    """Yield the data that `value` is or reads, given the attribute names that are accessed."""
    if isinstance(value, (*_SCALAR_TYPES, *_ARRAY_TYPES, *_CONTAINER_TYPES)):
        yield path, value
        return
    if id(value) in ancestors or _is_library_code(value):
        return
    children: dict[str, Any]
    if isinstance(value, FunctionType):
        attributes = {name for code in _iterate_code(value.__code__) for name in code.co_names}
        children = _get_function_variables(value)
        if ancestors:
            yield path + CODE_SUFFIX, value.__code__
    elif isinstance(value, MethodType):
        attributes = set(getattr(getattr(value, "__code__", None), "co_names", ()))
        children = {"__self__": value.__self__, "__func__": value.__func__}
    elif isinstance(value, partial):
        children = {"func": value.func, "args": value.args, "keywords": value.keywords}
    else:
        # The last two hold the function behind functools.cache and numpy.vectorize.
        names = sorted({*attributes, "__call__", "__wrapped__", "pyfunc"})
        children = {name: inspect.getattr_static(value, name, None) for name in names}
        children = {name: child for name, child in children.items() if child is not None}
        if not isinstance(value, ModuleType):
            methods = [child for child in children.values() if isinstance(child, FunctionType)]
            accessed = {name for method in methods for name in method.__code__.co_names}
            state = getattr(value, "__dict__", {})
            children |= {name: state[name] for name in sorted(accessed) if name in state}
    for name, child in children.items():
        yield from _find_variables(f"{path}.{name}", child, attributes, (*ancestors, id(value)))


def _is_library_code(value: Any) -> bool:
    if isinstance(value, ModuleType):
        filename = vars(value).get("__file__") or ""
    elif isinstance(value, FunctionType):
        filename = value.__code__.co_filename
    else:
        return False
    return filename.startswith(_LIBRARY_DIRECTORIES)


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)


def _get_function_variables(function: FunctionType) -> dict[str, Any]:
    """Return the globals and closure variables that a function and its nested functions read."""
    names = {
        instruction.argval
        for code in _iterate_code(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname == "LOAD_GLOBAL"
    }
    variables = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    return variables | dict(inspect.getclosurevars(function).nonlocals)


def _serialize_value(value: Any) -> bytes:
    """Return bytes that depend on the contents alone, and so are equal across processes."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, pd.Series | pd.DataFrame):
        value = [*value.axes, value.to_numpy()]
    if isinstance(value, np.ndarray | pd.Index):
        if value.dtype.kind in "fiub":
            return np.asarray(value, dtype="<f8").tobytes()
        value = value.tolist()
    if isinstance(value, CodeType):
        value = [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, _CONTAINER_TYPES):
        items = map(_serialize_value, value.items() if isinstance(value, dict) else value)
        return b"[%b]" % b",".join(sorted(items) if isinstance(value, set | frozenset) else items)
    return repr(value).encode() if isinstance(value, _SCALAR_TYPES) else b""
