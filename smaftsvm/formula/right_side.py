"""The terms of the location, dispersion and cure formulas, with their names resolved."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from smaftsvm.errors import InputError
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.expressions import Expression, flag_missing_values
from smaftsvm.formula.factors import (
    FittedFactor,
    fit_factor,
    fit_grouping_factor,
    split_categorical,
)
from smaftsvm.formula.messages import build_column_error
from smaftsvm.formula.outcome import Surv
from smaftsvm.formula.parsing import (
    RANDOM_TERM_USAGE,
    Factors,
    get_column_name,
    parse_call,
    parse_terms,
)
from smaftsvm.formula.random_terms import read_grouping_factors, read_ridges
from smaftsvm.formula.smooths import Smooth, check_smooth, read_smooths
from smaftsvm.formula.spelling import check_spelling
from smaftsvm.formula.table import Table
from smaftsvm.support.arrays import Array, Mask


@dataclass(frozen=True)
class RightSide:
    """The parsed right-hand sides, before they are fitted to the training rows.

    Attributes
    ----------
    offsets : tuple of str
        The factors inside ``offset()``.
    expressions : dict
        The expression of each factor, except for `numeric_columns`.
    numeric_columns : list of str
        The numeric columns that enter only as untransformed main effects.
    undeclared : set of str
        The ``by=`` factors that were written without ``C()``.
    ridges : dict
        The terms of each ``ridge()``, which are among `linear` too.
    levels : tuple of str
        The names of the ``re()`` terms, which are keys of `expressions`.
    """

    linear: tuple[Factors, ...]
    smooths: tuple[Smooth, ...]
    dispersion: tuple[Factors, ...]
    cure: tuple[Factors, ...]
    offsets: tuple[str, ...]
    expressions: dict[str, Expression]
    numeric_columns: list[str]
    undeclared: set[str]
    environment: Environment
    ridges: dict[str, tuple[Factors, ...]]
    levels: tuple[str, ...]

    @classmethod
    def bind(
        cls,
        text: str,
        dispersion: str | None,
        cure: str | None,
        table: Table,
        outcome: Surv,
        roles: list[str],
        environment: Environment,
    ) -> "RightSide":
        """Parse the formulas; ``.`` excludes the outcome and the columns named in `roles`."""
        excluded = {*outcome.columns, *roles}
        dot_columns = tuple(name for name in table.positions if name not in excluded)
        model, dispersion_terms, cure_terms = (
            parse_terms(part, dot_columns if "." in part else ())
            for part in (
                text,
                "1" if dispersion is None else dispersion,
                "1" if cure is None else cure,
            )
        )
        for name, terms in (("dispersion", dispersion_terms), ("cure", cure_terms)):
            if terms.smooths:
                raise InputError(f"{name} takes linear terms only. Write bs(z, df=4) for s(z).")
            if terms.random_terms:
                raise InputError(f"{name} takes linear terms only. {RANDOM_TERM_USAGE}")
        linear, offsets = _split_offsets(model.linear)
        smooths = read_smooths(model.smooths, environment)

        def bind(code: str) -> Expression:
            return Expression.bind(split_categorical(code)[0], table, environment)

        def get_columns(code: str) -> Iterable[str]:
            return [column] if (column := get_column_name(code)) else bind(code).columns.values()

        levels = read_grouping_factors(model)
        other_factors = [*offsets, *levels.values(), *(s.by for s in smooths if s.by)]
        other_factors += [code for smooth in smooths for code in smooth.inputs]
        linear, ridges = read_ridges(model, linear, other_factors, dot_columns, get_columns)
        columns: list[str] = []
        codes = list(offsets)
        for term in (*linear, *dispersion_terms.linear, *cure_terms.linear):
            column = get_column_name(term[0]) if len(term) == 1 else None
            if column is not None and column not in table.positions:
                raise build_column_error(column, table.positions)
            if column is not None and table.is_numeric(column):
                columns.append(column)
            else:
                codes += term
        for smooth in smooths:
            codes += (*smooth.inputs, smooth.by) if smooth.by else smooth.inputs
        expressions = {code: bind(code) for code in dict.fromkeys(codes)}
        expressions |= {name: bind(code) for name, code in levels.items()}
        for code in (*model.removed, *dispersion_terms.removed, *cure_terms.removed):
            if not (parse_call("s", code) or parse_call("offset", code)):
                bind(code)  # raises for a misspelled name, which would remove nothing
        written = {call.keywords.get("by") for call in model.smooths}
        undeclared = {smooth.by for smooth in smooths if smooth.by and smooth.by not in written}
        right_side = cls(
            linear,
            smooths,
            dispersion_terms.linear,
            cure_terms.linear,
            offsets,
            expressions,
            columns,
            undeclared,
            environment,
            ridges,
            tuple(levels),
        )
        for role, part in outcome.parts.items():
            if role != "start" and part.columns.get(part.code) in right_side.columns:
                raise InputError(f"{part.code} is the outcome, so it cannot be a covariate too.")
        return right_side

    @property
    def columns(self) -> list[str]:
        """Every column that the terms read."""
        return [
            *self.numeric_columns,
            *(c for e in self.expressions.values() for c in e.columns.values()),
        ]

    def flag_missing(self, table: Table) -> dict[str, Mask]:
        """Return a mask of rows with a missing covariate, keyed by column or expression."""
        return flag_missing_values(table, self.numeric_columns, self.expressions.values())

    def fit(
        self, table: Table, counts: Array
    ) -> tuple[tuple[Factors, ...], dict[str, FittedFactor]]:
        """Return the linear terms, with the main effects of ``by=``, and the fitted factors."""
        fitted = {
            code: fit_grouping_factor(code, expression, table, counts)
            if code in self.levels
            else fit_factor(code, expression, table, counts, self.environment)
            for code, expression in self.expressions.items()
        }
        for code in self.offsets:
            if fitted[code].levels is not None or fitted[code].width > 1:
                raise InputError(f"offset({code}) needs one column of numbers.")
        for code in self.undeclared:
            advice = f", or write by={code} if they are meant to differ"
            check_spelling(fitted[code].levels or (), split_categorical(code)[0], advice)
        linear = self.linear
        for smooth in self.smooths:
            check_smooth(smooth, fitted)
            if smooth.by:
                linear = _with_main_effect(linear, smooth.by, fitted)
        return linear, fitted


def _split_offsets(terms: tuple[Factors, ...]) -> tuple[tuple[Factors, ...], tuple[str, ...]]:
    """Return the terms that have coefficients, and the factors inside ``offset()``."""
    linear, offsets = [], []
    for term in terms:
        call = parse_call("offset", term[0]) if term[0].startswith("offset") else None
        if call and len(term) == len(call.arguments) == 1 and not call.keywords:
            offsets.append(call.arguments[0])
        else:
            linear.append(term)
    return tuple(linear), tuple(offsets)


def _with_main_effect(
    terms: tuple[Factors, ...], by: str, fitted: dict[str, FittedFactor]
) -> tuple[Factors, ...]:
    """Add the main effect of `by` unless it is present, since every curve is centered."""
    inner, options = split_categorical(by)
    levels = fitted[by].levels or []
    for position, term in enumerate(terms):
        if len(term) == 1 and _get_variable_name(term[0]) == _get_variable_name(by):
            if len(levels) == 2 or _is_categorical(term[0], fitted):
                return terms
            return (*terms[:position], (by,), *terms[position + 1 :])
    if options or any(type(level) in (int, float) for level in levels):
        return (*terms, (by,))
    fitted.setdefault(inner, fitted[by])
    return (*terms, (inner,))


def _get_variable_name(code: str) -> str:
    inner = split_categorical(code)[0]
    return get_column_name(inner) or inner


def _is_categorical(code: str, fitted: Mapping[str, FittedFactor]) -> bool:
    return code in fitted and fitted[code].levels is not None
