"""Factors of a term: expressions that evaluate to numbers or to categorical levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from patsy import Sum, Treatment

from smaftsvm.errors import InputError
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.expressions import Expression, evaluate_option
from smaftsvm.formula.limits import MAX_LEVELS, MAX_UNDECLARED_LEVELS
from smaftsvm.formula.messages import format_list, format_rows
from smaftsvm.formula.parsing import parse_call
from smaftsvm.formula.spelling import check_spelling, group_spellings
from smaftsvm.formula.table import Table
from smaftsvm.formula.text_dates import DATE_DIFFERENCE_ADVICE, suggest_date_conversion
from smaftsvm.formula.values import (
    Values,
    as_numbers,
    check_finite,
    check_not_dates,
    factorize_values,
    has_numeric_dtype,
    look_like_numbers,
    sort_non_numeric_first,
    suggest_numeric_conversion,
)
from smaftsvm.support.arrays import Array, Indices


@dataclass(frozen=True)
class Factor:
    """A fitted factor; `levels` is None if it is numeric.

    An unseen level has the code -1 if `allows_unseen`, and otherwise raises `InputError`.
    """

    expression: Expression
    levels: tuple[Any, ...] | None = None
    allows_unseen: bool = False

    def encode(self, table: Table) -> Any:
        """Return the numeric values of new rows, or their level codes."""
        label = self.expression.code
        values = self.expression.evaluate(table)
        if self.levels is None:
            return _to_finite_numbers(values, label, table)
        codes, observed = factorize_values(values, label)
        if self.allows_unseen:
            _validate_new_levels(observed, self.levels, label)
        return _recode(codes, observed, self.levels, label, None if self.allows_unseen else table)


@dataclass(frozen=True)
class FittedFactor:
    """A factor with its training values, its original level labels and its contrast."""

    factor: Factor
    values: Any
    levels: list[Any] | None = None
    contrast: Any = None

    @property
    def width(self) -> int:
        """The number of columns of a numeric factor."""
        return self.values[0].size


def split_categorical(code: str) -> tuple[str, dict[str, str] | None]:
    """Return the expression inside ``C(...)`` with its options, or else `code` and None."""
    call = parse_call("C", code)
    if call is None:
        return code, None
    options = dict(zip(("data", "contrast", "levels"), call.arguments, strict=False))
    options |= call.keywords
    is_unique = len(options) == len(call.arguments) + len(call.keywords)
    if not (is_unique and {"data"} <= options.keys() <= {"data", "contrast", "levels"}):
        raise InputError(f"{code} must have the form C(column, contrast, levels=[...]).")
    return options.pop("data"), options


def fit_factor(
    code: str, expression: Expression, table: Table, counts: Array, environment: Environment
) -> FittedFactor:
    """Evaluate a factor on the training rows; `expression` is what ``C()`` wraps, if anything."""
    options = split_categorical(code)[1]
    expression, values = expression.fit(table, counts)
    label = expression.code
    if has_numeric_dtype(values) or (options is None and values.ndim == 2):
        numbers = _to_finite_numbers(values, label, table)
        if options is None:
            return FittedFactor(Factor(expression), numbers)
    if options is None:
        check_not_dates(values, label)
    codes, levels = factorize_values(values, label)
    if options is None and values.dtype != bool:
        _validate_categories(values, levels, label)
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{code} has {len(levels):,} levels, but the limit is {MAX_LEVELS:,}. "
            "Merge levels, or pass the column as groups= if it names clusters."
        )
    if len(levels) < 2:
        raise InputError(
            f"{code} is constant: its only level in the rows used is {levels[0]!r}. "
            "Remove it from the formula."
        )
    arguments = {name: evaluate_option(text, environment) for name, text in (options or {}).items()}
    declared = values.categories.tolist() if isinstance(values, pd.Categorical) else levels
    if arguments.get("levels") is not None:
        declared = arguments["levels"]
        observed, levels = levels, _order_levels(arguments["levels"], levels, code)
        codes = _recode(codes, observed, tuple(map(_get_level_key, levels)), code, table)
    factor = Factor(expression, tuple(map(_get_level_key, levels)))
    contrast = _resolve_reference_level(arguments.get("contrast"), list(declared), levels, code)
    return FittedFactor(factor, codes, levels, contrast)


def fit_grouping_factor(
    name: str, expression: Expression, table: Table, counts: Array
) -> FittedFactor:
    """Fit the grouping factor of the ``re()`` term `name`; each distinct value is a level."""
    expression, values = expression.fit(table, counts)
    codes, levels = factorize_values(values, expression.code)
    check_spelling(levels, expression.code, "", fold_case=False)
    if not 1 < len(levels) < counts.sum():
        raise InputError(
            f"{name} needs two or more levels, some with several rows, but it has {len(levels):,} "
            f"in {len(table):,} rows. Give it the column that groups the rows, or remove it."
        )
    return FittedFactor(
        Factor(expression, tuple(map(_get_level_key, levels)), allows_unseen=True), codes, levels
    )


def _validate_new_levels(observed: list[Any], levels: tuple[Any, ...], label: str) -> None:
    """Raise for unseen levels of ``re()`` that differ from the known ones in type or spacing."""
    known = set(levels)
    if not known or not (
        unseen := [key for key in map(_get_level_key, observed) if key not in known]
    ):
        return
    known_types = {isinstance(level, str) for level in known}
    if mismatched := [key for key in unseen if isinstance(key, str) not in known_types]:
        is_text = isinstance(mismatched[0], str)
        call = f"pd.to_numeric({label})" if is_text else f"{label}.astype(int).astype(str)"
        raise InputError(
            f"{label} has the unseen level {format_list(mismatched)}, but its training levels are "
            f"{'numbers' if is_text else 'text'}, such as {format_list(levels[:3])}. Convert the "
            f"column, as in {call}."
        )
    variants = group_spellings(levels, fold_case=False)
    for text, (variant, *_) in group_spellings(unseen, fold_case=False).items():
        if text in variants:
            raise InputError(
                f"{label} has the unseen level {variant!r}, which the training data spell "
                f"{variants[text][0]!r}. Use that spelling."
            )


def _resolve_reference_level(contrast: Any, declared: list[Any], used: list[Any], code: str) -> Any:
    """Look up a contrast's reference among the declared levels, some of which have no rows."""
    if type(contrast) not in (Treatment, Sum) or len(declared) == len(used):
        return contrast
    level = contrast.reference if isinstance(contrast, Treatment) else contrast.omit
    if level not in declared and level in range(-len(declared), len(declared)):
        level = declared[level]
    if level in declared and level not in used:
        raise InputError(
            f"The reference level of {code} is {level!r}, which has no rows. "
            f"Choose one of {format_list(used, 20)}."
        )
    return type(contrast)(level)


def _to_finite_numbers(values: Values, label: str, table: Table) -> Array:
    numbers = as_numbers(values, label)
    check_finite(numbers, label, table.index)
    return numbers


def _get_level_key(level: Any) -> Any:
    """Return the built-in scalar by which a level is stored and matched to new values."""
    if isinstance(level, np.number | np.bool_ | np.str_):
        level = level.item()
    return level if type(level) in (str, int, float, bool) else str(level)


def _order_levels(declared: Any, observed: list[Any], code: str) -> list[Any]:
    if not pd.api.types.is_list_like(declared):
        raise InputError(f"The levels of {code} must be a list.")
    present = set(map(_get_level_key, observed))
    ordered = declared.tolist() if isinstance(declared, np.ndarray) else declared
    return list(
        {
            _get_level_key(level): level for level in ordered if _get_level_key(level) in present
        }.values()
    )


def _recode(
    codes: Indices, observed: list[Any], levels: tuple[Any, ...], label: str, table: Table | None
) -> Indices:
    positions = {level: position for position, level in enumerate(levels)}
    recoded = np.array([positions.get(_get_level_key(value), -1) for value in observed])[codes]
    unseen = [value for value in observed if _get_level_key(value) not in positions]
    if unseen and table is not None:
        raise InputError(
            f"{label} has the unseen level {format_list(unseen)} in "
            f"{format_rows(recoded < 0, table.index)}. The known levels are "
            f"{format_list(levels, 20)}."
        )
    return recoded


def _validate_categories(values: Values, levels: list[Any], label: str) -> None:
    """Raise if the levels look like numbers, dates, identifiers or inconsistent spellings."""
    suggestion = f"write C({label}) if these are meant as categories"
    declared = isinstance(values, pd.Categorical)
    # Stata and SPSS files give such a mixture when only a few codes of a number have labels.
    partly_labelled = len({isinstance(level, str) for level in levels}) > 1
    is_numeric_text = (partly_labelled or not declared) and look_like_numbers(levels)
    has_many_levels = len(levels) > max(10, len(values) / 2) or (
        not declared and len(levels) > MAX_UNDECLARED_LEVELS
    )
    if (is_numeric_text or has_many_levels) and (advice := suggest_date_conversion(levels, label)):
        raise InputError(f"{advice} {DATE_DIFFERENCE_ADVICE} Or {suggestion}.")
    if is_numeric_text:
        examples = sort_non_numeric_first(levels)
        raise InputError(
            f"{label} holds numbers as text, such as {format_list(examples, 4)}. "
            f"{suggest_numeric_conversion(examples[:1000], label)}; or {suggestion}."
        )
    if has_many_levels:
        if look_like_numbers(levels):
            raise InputError(
                f"{label} holds {len(levels):,} different numbers as a category. "
                f"{suggest_numeric_conversion(levels[:1000], label)}; or {suggestion}."
            )
        raise InputError(
            f"{label} has {len(levels):,} levels in {len(values):,} rows, such as "
            f"{format_list(levels[:3])}, so it looks like an identifier or numbers as text. "
            f"Leave it out (as in '. - {label}'), convert it, or {suggestion}."
        )
    check_spelling(levels, label, f", or {suggestion}")
