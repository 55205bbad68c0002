"""Propagation of missing values through an expression.

A node's value is missing wherever one of its operands is, with three exceptions. A conditional
such as ``np.where`` needs only its condition and the selected branch. ``&`` and ``|`` follow
three-valued logic. A missing-aware function, such as ``fillna``, receives the missing values and
determines the result. All other nodes receive placeholders instead.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.values import fill_placeholders, to_array
from smaftsvm.support.arrays import Mask

_CONDITIONALS = {"where", "mask", "select"}
_MISSING_AWARE = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isnat", "isfinite"),
    *("fillna", "combine_first", "nan_to_num", "ffill", "bfill", "interpolate"),
    *("fmax", "fmin", "nanmax", "nanmin", "nansum", "nanmean", "nanmedian"),
}
_OPTIONS_FOR_MISSING = {"na", "fill_value", "skipna"}
_LOOKUPS = {"replace", "map", "isin"}
_ACROSS_COLUMNS = {"max", "min", "mean", "median"}  # with axis=, where pandas skips missing cells
_STACKS = {"concat", "column_stack", "stack", "vstack", "array", "DataFrame"}
_SHORT_CIRCUIT_VALUES = {
    ast.BitOr: True,
    "logical_or": True,
    ast.BitAnd: False,
    "logical_and": False,
}
_LEAF_NODES = (ast.Name, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

MissingMask = Any  # a mask for values that come from columns, and otherwise False


def _get_function_name(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", getattr(node.func, "id", "")).removesuffix("()")


def _has_missing_literal(node: ast.AST) -> bool:
    return any(
        getattr(part, "attr", "") in ("nan", "NA", "NaT")
        or (isinstance(part, ast.Constant) and part.value in (None, "nan"))
        for part in ast.walk(node)
    )


def _is_missing_aware(function: ast.AST) -> bool:
    return any(getattr(part, "attr", "") in _MISSING_AWARE for part in ast.walk(function))


def _makes_missing(node: ast.AST) -> bool:
    """Return whether a call deliberately converts values to missing ones."""
    if not isinstance(node, ast.Call):
        return False
    coerces = any(getattr(k.value, "value", "") == "coerce" for k in node.keywords)
    return coerces or (_get_function_name(node) == "replace" and _has_missing_literal(node))


def _handles_missing(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name, options = _get_function_name(node), {keyword.arg for keyword in node.keywords}
    return (
        name in _MISSING_AWARE
        or bool(options & _OPTIONS_FOR_MISSING)
        or (name in _ACROSS_COLUMNS and "axis" in options)
        or (name in _LOOKUPS and any(map(_has_missing_literal, node.args)))
        or (name in ("apply", "map", "combine") and any(map(_is_missing_aware, node.args)))
    )


def _get_short_circuit_value(node: ast.AST) -> bool | None:
    """Return the operand value that short-circuits an "or" or an "and", and otherwise None."""
    return _SHORT_CIRCUIT_VALUES.get(
        type(node.op) if isinstance(node, ast.BinOp) else _get_function_name(node)
    )


def requires_tracing(tree: ast.expr) -> bool:
    """Return whether the value's missingness may differ from that of its columns."""
    return any(
        _get_function_name(node) in _CONDITIONALS
        or _handles_missing(node)
        or _makes_missing(node)
        or _get_short_circuit_value(node) is not None
        for node in ast.walk(tree)
    )


def _iterate_operands(node: ast.AST) -> Iterator[ast.expr]:
    """Yield the operands of a node; the receiver of a method call comes first."""
    for child in ast.iter_child_nodes(node):
        is_function = child is getattr(node, "func", None)
        if isinstance(child, ast.keyword | ast.Starred | ast.Slice | ast.FormattedValue) or (
            is_function and isinstance(child, ast.Attribute)
        ):
            yield from _iterate_operands(child)
        elif isinstance(child, ast.expr) and not is_function:
            yield child


class Tracer:
    """Evaluates an expression node by node, tracking which rows are missing.

    Parameters
    ----------
    names : dict
        The namespace of the expression. Columns hold placeholders for their missing values.
    missing_masks : mapping
        The missing-value mask of each column.
    stateful_names : collection of str
        The stateful transforms, which must not be fitted to placeholders.
    """

    def __init__(
        self,
        names: dict[str, Any],
        missing_masks: Mapping[str, Mask],
        stateful_names: Collection[str],
    ) -> None:
        self.names, self.missing_masks, self.stateful_names = names, missing_masks, stateful_names
        self.incomplete = reduce(np.logical_or, missing_masks.values())

    def run(self, tree: ast.expr) -> tuple[Any, Mask]:
        """Return the value and the mask of rows in which it is missing."""
        value, missing = self._trace(tree, keep_missing=False)
        return value, missing | (self._flag_na(value) & self.incomplete)

    def _trace(self, node: ast.expr, keep_missing: bool) -> tuple[Any, MissingMask]:
        """Return a node's value and missing mask; with `keep_missing`, NaN is not replaced."""
        if isinstance(node, _LEAF_NODES):
            value = self._compute(node, {})
            named = (
                self.missing_masks.get(getattr(part, "id", ""), False) for part in ast.walk(node)
            )
            missing = reduce(np.logical_or, named)
            return self._mask_missing(value, missing) if keep_missing else value, missing
        handles_missing, name = _handles_missing(node), _get_function_name(node)
        stacks = name in _STACKS or isinstance(
            node, ast.List | ast.Tuple | ast.Dict | ast.Subscript
        )
        operands_keep_missing = (
            handles_missing or name in self.stateful_names or (keep_missing and stacks)
        )
        if name == "select" and isinstance(node, ast.Call):
            return self._trace_select(node, keep_missing)
        traced = {
            operand: self._trace(operand, operands_keep_missing)
            for operand in _iterate_operands(node)
        }
        values = {operand: pair[0] for operand, pair in traced.items()}
        if name == "fillna" and len(values) == 2:
            values = dict(zip(values, _coerce_fill_arguments(*values.values()), strict=True))
        value = self._compute(node, values)
        operands = [pair for pair in traced.values() if not isinstance(pair[0], ModuleType)]
        missing = reduce(np.logical_or, (pair[1] for pair in operands), False)
        if handles_missing:
            if any(np.ndim(mask) and pd.api.types.is_scalar(part) for part, mask in operands):
                raise InputError(
                    "the value that it fills in depends on the other rows, so predictions for "
                    "new rows would be wrong. Write a fixed number, or fill the column beforehand"
                )
            missing = self._flag_na(value) & (missing | _makes_missing(node))
        elif _makes_missing(node):
            missing = missing | self._flag_na(value)
        elif name in _CONDITIONALS and len(operands) > 1:
            missing = self._trace_conditional(node, traced, operands, missing)
        elif (short_circuit := _get_short_circuit_value(node)) is not None and np.asarray(
            value
        ).dtype == bool:
            for part, mask in operands:
                missing = missing & ((np.asarray(part, dtype=bool) != short_circuit) | mask)
        if keep_missing:
            return value if stacks else self._mask_missing(value, missing), missing
        return self._fill_missing(value, missing), missing

    def _trace_conditional(
        self, node: ast.expr, traced: dict[ast.expr, Any], operands: list[Any], missing: MissingMask
    ) -> MissingMask:
        if isinstance(next(iter(traced.values()))[0], ModuleType):
            return _flag_missing_branch(*operands) if len(operands) == 3 else missing
        by_name = {k.arg: traced[k.value] for k in getattr(node, "keywords", ())}
        arguments = dict(
            zip(("self", "cond", "other"), operands[: -len(by_name) or None], strict=False)
        )
        arguments = {"other": (None, False)} | arguments | by_name
        if callable(arguments["cond"][0]) or callable(arguments["other"][0]):
            return missing
        branches = ("self", "other") if _get_function_name(node) == "where" else ("other", "self")
        return _flag_missing_branch(arguments["cond"], *(arguments[branch] for branch in branches))

    def _trace_select(self, node: ast.Call, keep_missing: bool) -> tuple[Any, MissingMask]:
        arguments = dict(zip(("condlist", "choicelist", "default"), node.args, strict=False))
        arguments |= {keyword.arg or "": keyword.value for keyword in node.keywords}
        conditions, choices = (
            getattr(arguments.get(r), "elts", []) for r in ("condlist", "choicelist")
        )
        default = [arguments["default"]] if "default" in arguments else []
        traced = {part: self._trace(part, False) for part in (*conditions, *choices, *default)}
        value = self._compute(node, {part: pair[0] for part, pair in traced.items()})
        missing: MissingMask = self.incomplete
        if len(conditions) == len(choices) > 0:
            rest = traced[default[0]] if default else (0, False)
            for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
                rest = 0, _flag_missing_branch(traced[condition], traced[choice], rest)
            missing = rest[1]
        return (self._mask_missing if keep_missing else self._fill_missing)(value, missing), missing

    def _compute(self, node: ast.expr, values: Mapping[ast.expr, Any]) -> Any:
        """Evaluate a node, given the values of its operands."""
        keys = {operand: f"#{number}" for number, operand in enumerate(values)}

        def substitute_operands(part: Any) -> Any:
            if isinstance(part, list):
                return [substitute_operands(item) for item in part]
            if not isinstance(part, ast.AST):
                return part
            if part in keys:
                return ast.Name(keys[part], ast.Load())  # type: ignore[index]
            return type(part)(
                **{field: substitute_operands(item) for field, item in ast.iter_fields(part)}
            )

        step = ast.fix_missing_locations(ast.Expression(substitute_operands(node)))
        arguments = {keys[operand]: value for operand, value in values.items()}
        return eval(compile(step, "<formula>", "eval"), self.names | arguments)

    def _has_rows(self, value: Any) -> bool:
        return getattr(value, "shape", ())[:1] == self.incomplete.shape

    def _flag_na(self, value: Any) -> MissingMask:
        if not self._has_rows(value):
            return False
        return np.asarray(pd.isna(value)).reshape(len(value), -1).any(axis=1)

    def _mask_missing(self, value: Any, missing: MissingMask) -> Any:
        if not (np.any(missing) and self._has_rows(value)):
            return value
        if value.ndim > 1:
            return np.where(missing[:, None], np.nan, value)
        column = pd.Series(value)
        return column.astype("boolean" if column.dtype == bool else column.dtype).mask(missing)

    def _fill_missing(self, value: Any, missing: MissingMask) -> Any:
        if not isinstance(value, pd.Series) or not self._has_rows(value):
            return value
        return pd.Series(to_array(fill_placeholders(value, self._flag_na(value) & missing)))


def _coerce_fill_arguments(column: Any, fill: Any) -> tuple[Any, Any]:
    """Coerce the arguments of ``fillna`` to compatible types where pandas would raise."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.BooleanDtype) and isinstance(fill, int) and fill in (0, 1):
        return column, bool(fill)
    is_new = (
        isinstance(dtype, pd.CategoricalDtype)
        and np.isscalar(fill)
        and fill not in dtype.categories
    )
    return column.cat.add_categories([fill]) if is_new else column, fill


def _flag_missing_branch(
    condition: tuple[Any, MissingMask], *branches: tuple[Any, MissingMask]
) -> MissingMask:
    """Flag the rows in which the condition or the selected branch is missing."""
    masks = [mask | (pd.api.types.is_scalar(part) and pd.isna(part)) for part, mask in branches]
    return condition[1] | np.where(np.asarray(condition[0], dtype=bool), *masks)
