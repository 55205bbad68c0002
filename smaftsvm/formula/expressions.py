"""A Python expression of the data's columns, fitted on training rows and evaluated on new rows."""

import ast
import builtins
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.column_types import (
    ColumnType,
    build_placeholders,
    cast_to_type,
    get_column_type,
)
from smaftsvm.formula.dependencies import CODE_SUFFIX, compute_digests
from smaftsvm.formula.environment import Environment, Reference, make_portable
from smaftsvm.formula.messages import build_column_error, format_rows, quote_name
from smaftsvm.formula.missingness import Tracer
from smaftsvm.formula.names import BUILT_IN, compile_expression, resolve
from smaftsvm.formula.parsing import get_column_name
from smaftsvm.formula.spelling import check_literals
from smaftsvm.formula.table import Table
from smaftsvm.formula.text_dates import DATE_DIFFERENCE_ADVICE, suggest_date_conversion
from smaftsvm.formula.transforms import TRANSFORMS, Settings, TransformCalls
from smaftsvm.formula.values import (
    Values,
    factorize_values,
    has_numeric_dtype,
    is_text_column,
    repair_sas_values,
    to_array,
)
from smaftsvm.support.arrays import Array, Mask

_BUILT_IN_KEYS = BUILT_IN | {f"{name}()": value for name, value in BUILT_IN.items()}


@dataclass(frozen=True)
class Expression:
    """An expression with its names resolved.

    Attributes
    ----------
    code : str
    columns, objects : dict
        The columns and the user's objects behind the names in the code.
    types : dict
        The type of each column in training.
    transform_settings : tuple of dict
        The settings of each stateful transform, in the order of the calls.
    verbatim : bool
        Whether columns are used without decoding, and any missing input makes the value
        missing. True for expressions from files of format version 1.
    digests : dict
        A digest of each variable that `objects` read in training, by its access path.
    """

    code: str
    columns: dict[str, str]
    objects: dict[str, Any]
    types: dict[str, ColumnType] = field(default_factory=dict)
    transform_settings: tuple[Settings, ...] = ()
    verbatim: bool = False
    digests: dict[str, str] = field(default_factory=dict)

    @classmethod
    def bind(cls, code: str, table: Table, environment: Environment) -> "Expression":
        """Resolve the names of an expression, which must use a column."""
        column = get_column_name(code)
        if column is not None:
            if column not in table.positions:
                raise build_column_error(column, table.positions)
            return cls(code, {code: column}, {})
        columns, objects = resolve(code, table, environment)
        if not columns:
            for use in compile_expression(code).uses:
                if use.role != "called" and use.key in objects:
                    raise build_column_error(use.name, table.positions)
            raise InputError(f"{code} uses no column of the data. Name a column, without quotes.")
        return cls(code, columns, objects)

    def fit(self, table: Table, counts: Array) -> tuple["Expression", Values]:
        """Evaluate on the training rows; return the fitted expression and its values."""
        if self.code in self.columns or not len(table):
            return self, self.evaluate(table)
        settings: list[Settings] = []
        initial_digests = self._compute_digests()
        values = self._validate_result(self._run(table, settings, counts)[0], table)
        self.check_literals(table)
        types = {
            column: get_column_type(self.read(table, column)) for column in self.columns.values()
        }
        fitted = replace(self, types=types, transform_settings=tuple(settings))
        if not self._is_syntactically_row_wise():
            fitted._check_row_wise(table, values)
        # A variable that evaluation itself changes, such as a cache or a counter, is not an input.
        digests = dict(sorted(initial_digests.items() & self._compute_digests().items()))
        return replace(fitted, digests=digests), values

    def _compute_digests(self) -> dict[str, str]:
        uses = compile_expression(self.code).uses
        attributes = [attribute for use in uses for attribute in use.attributes]
        return compute_digests(_load_references(self.objects), attributes)

    def _validate_digests(self) -> None:
        """Raise if a variable that the user's functions read has changed since training."""
        for path, digest in self._compute_digests().items() if self.digests else ():
            if self.digests.get(path, digest) != digest:
                name = ".".join(part for part in path.split(".")[1:] if not part.startswith("__"))
                raise InputError(
                    f"{self.code} reads {name or path}, which has changed since the model was "
                    "built, so predictions would not match the fit. Restore its value, or build "
                    "the model again. A constant that the formula passes as an argument, as in "
                    "f(x, cutoff), is stored with the model."
                )

    @property
    def is_traced(self) -> bool:
        """Whether missingness must be traced, because it may differ from that of the columns."""
        is_bare_column = self.code in self.columns
        return not (is_bare_column or self.verbatim) and compile_expression(self.code).needs_tracing

    def flag_missing(self, table: Table) -> Mask:
        """Flag the rows in which the value is missing."""
        if not self.is_traced or not len(table):
            return table.combine_masks(table.missing(self.columns.values()))
        # Before training, the transforms are fitted temporarily on these rows.
        return self._run(
            table, list(self.transform_settings), None if self.types else np.ones(len(table))
        )[1]

    def evaluate(self, table: Table) -> Values:
        """Evaluate on rows in which the value is not missing."""
        if not len(table):
            return np.empty(0)
        if self.code in self.columns:
            return self.read(table, self.columns[self.code])
        return self._validate_result(
            self._run(table, list(self.transform_settings), None)[0], table
        )

    def read(self, table: Table, column: str) -> Values:
        """Return one input column, decoded and cast to its training type."""
        values, column_type = table.values(column), self.types.get(column)
        decodes = self.code not in self.columns and compile_expression(self.code).reads_bytes
        if not (self.verbatim or decodes):
            values = repair_sas_values(values, quote_name(column))
        if column_type is None:
            return values
        if table.combine_masks(table.missing([column])).all():
            values = build_placeholders(column_type, len(table))
        return cast_to_type(values, column_type, column)

    def find_literals(self, column: str) -> set[str]:
        """Return the string literals with which `column` is compared."""
        found: list[Any] = []
        for key, node in (
            () if self.code in self.columns else compile_expression(self.code).compared
        ):
            if self.columns.get(key) == column:
                value = node.value if isinstance(node, ast.Constant) else self.objects.get(node.id)
                if isinstance(value, np.ndarray):
                    value = value.ravel().tolist()
                found += value if isinstance(value, list | tuple | set) else [value]
        return {value for value in found if isinstance(value, str)}

    def check_literals(self, table: Table) -> None:
        """Raise if a string literal is spelled differently in the column it is compared with."""
        for column in self.columns.values():
            if strings := self.find_literals(column):
                levels = factorize_values(self.read(table, column), column)[1]
                check_literals(strings, levels, column, self.code)

    def _run(self, table: Table, settings: list[Settings], counts: Array | None) -> tuple[Any, Any]:
        """Return the raw value and, if `is_traced`, the mask of missing rows."""
        self._validate_digests()
        calls = TransformCalls(self.code, table.index, self.is_traced, settings, counts)
        names: dict[str, Any] = {f"{name}()": partial(calls.run, name) for name in TRANSFORMS}
        names |= {key: self._read_series(table, column) for key, column in self.columns.items()}
        compiled = compile_expression(self.code)

        def run(scope: dict[str, Any]) -> tuple[Any, Any]:
            if not self.is_traced:
                return eval(compiled.code, scope), None
            missing = {
                key: table.combine_masks(table.missing([c])) for key, c in self.columns.items()
            }
            return Tracer(scope, missing, TRANSFORMS).run(compiled.tree)

        try:
            return _execute(self.code, self.objects, names, run)
        except InputError as error:
            inputs = {
                quote_name(column): self.read(table, column) for column in self.columns.values()
            }
            conversions = [suggest_date_conversion(v, label) for label, v in inputs.items()]
            if advice := " ".join(filter(None, conversions)):
                raise InputError(f"{error} {advice} {DATE_DIFFERENCE_ADVICE}") from error
            for label, values in inputs.items():
                if hint := _describe_column(values, label):
                    raise InputError(f"{error} {hint}") from error
            raise

    def _validate_result(self, result: Any, table: Table) -> Values:
        try:
            values = to_array(result)
        except ValueError as error:
            raise InputError(f"{self.code} does not give one value for each row.") from error
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.shape[:1] != (len(table),) or values.ndim > 2 or not values.size:
            raise InputError(
                f"{self.code} must give one value for each of the {len(table):,} rows, "
                f"but its shape is {values.shape}."
            )
        if not has_numeric_dtype(values) and (undefined := np.asarray(pd.isna(values))).any():
            rows = format_rows(
                np.asarray(undefined.reshape(len(table), -1).any(axis=1)), table.index
            )
            raise InputError(
                f"{self.code} is undefined in {rows}. "
                "Make the expression cover every value, or leave those rows out."
            )
        return values

    def _read_series(self, table: Table, column: str) -> pd.Series:
        values = self.read(table, column)
        if values.dtype.kind == "i" and compile_expression(self.code).multiplies:
            values = values.astype(float)  # integers overflow silently
        return pd.Series(values, copy=True)

    def _is_syntactically_row_wise(self) -> bool:
        """Return whether the syntax alone proves that each row is evaluated independently."""
        compiled = compile_expression(self.code)
        return (
            compiled.only_operators_and_calls
            and all(np.isscalar(value) for value in self.objects.values())
            and all(
                use.name == "np" and _is_element_wise(vars(np).get(".".join(use.attributes)))
                for use in compiled.uses
                if use.role == "owner"
            )
        )

    def _check_row_wise(self, table: Table, values: Values) -> None:
        """Raise if a row's value changes when the row is evaluated on its own."""
        numeric = has_numeric_dtype(values)
        first = values[:, 0] if values.ndim == 2 else values
        order = first if numeric else factorize_values(first, self.code)[0]
        if numeric and np.isinf(values).any():
            return  # check_finite raises later, with a more specific message
        used = table.select(self.columns.values())
        incomplete_rows = [int(missing.argmax()) for missing in table.missing(used.names).values()]
        for row in {int(order.argmin()), int(order.argmax()), len(table) - 1, *incomplete_rows}:
            expected = np.asarray(values[row : row + 1])
            try:
                single_row = Table(used.frame.take([row]))
                actual = np.asarray(self.evaluate(single_row))
                if incomplete_rows and self.flag_missing(single_row).any():
                    is_equal = False
                elif numeric:
                    tolerance = 1e-9 * np.abs(np.nan_to_num(values)).max()
                    is_equal = np.allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
                else:
                    is_equal = np.array_equal(actual, expected)
            except ValueError, TypeError:
                is_equal = False
            if not is_equal:
                raise InputError(
                    f"The value of {self.code} for a row depends on the other rows, so "
                    "predictions for new rows would be wrong. Use center() or standardize(), "
                    "which remember the training data, or fixed numbers such as "
                    "pd.cut(x, [0, 50, 100]), or compute the column before fitting."
                )

    def to_portable(self) -> "Expression":
        """Return a copy for saving, with constants by value and functions by import path."""
        objects = {
            key: make_portable(value, key.removesuffix("()")) for key, value in self.objects.items()
        }
        digests = {k: v for k, v in self.digests.items() if not k.endswith(CODE_SUFFIX)}
        return replace(self, objects=objects, digests=digests)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.to_portable())


def flag_missing_values(
    table: Table, columns: Iterable[str], expressions: Iterable[Expression]
) -> dict[str, Mask]:
    """Return a mask of missing rows for each column or expression, keyed by its name."""
    columns, masks = list(columns), {}
    for expression in expressions:
        if expression.is_traced:
            masks[expression.code] = expression.flag_missing(table)
        else:
            columns += expression.columns.values()
    return table.missing(columns) | masks


def _describe_column(values: Values, column: str) -> str:
    if is_text_column(values):
        return f"{column} holds text, such as {str(values[0])!r}."
    if isinstance(values, pd.Categorical):
        return f"{column} is a category; for its numbers write {column}.astype(float)."
    return ""


def evaluate_option(code: str, environment: Environment) -> Any:
    """Evaluate an option of ``s()`` or ``C()``, which can use no column."""
    objects = {}
    for use in compile_expression(code).uses:
        if use.name in BUILT_IN and use.role != "operand":
            continue
        if use.name in environment:
            objects[use.key] = environment[use.name]
        elif use.role == "called" and hasattr(builtins, use.name):
            objects[use.key] = getattr(builtins, use.name)
        elif use.name not in BUILT_IN:
            raise InputError(
                f"The option {code} uses {use.name}, which is not defined. An option is a "
                "number, text in quotes, True or False, or a variable of yours, but not a column."
            )
    return _execute(code, objects, {}, partial(eval, compile_expression(code).code))


def _is_element_wise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None


def _load_references(objects: dict[str, Any]) -> dict[str, Any]:
    return {k: v.load() if isinstance(v, Reference) else v for k, v in objects.items()}


def _execute(
    code: str, objects: dict[str, Any], names: dict[str, Any], run: Callable[..., Any]
) -> Any:
    loaded = _load_references(objects)
    try:
        with np.errstate(all="ignore"):
            return run(_BUILT_IN_KEYS | names | loaded)
    except Exception as error:
        raise InputError(f"Cannot evaluate {code}: {str(error).rstrip('.')}.") from error
