"""The design matrix of the linear terms, ordered, coded and named as in patsy."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from patsy import PatsyError, Term, Treatment
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from smaftsvm.errors import InputError
from smaftsvm.formula.factors import FittedFactor
from smaftsvm.formula.limits import check_size
from smaftsvm.formula.parsing import Factors, get_column_name
from smaftsvm.formula.table import Table
from smaftsvm.formula.values import check_finite
from smaftsvm.support.arrays import Array

_Coding = dict[str, bool]  # categorical factor -> whether it is coded with all its levels


@dataclass(frozen=True)
class Product:
    """Adjacent columns: all products of the factors' columns, the first varying fastest."""

    start: int
    factors: Factors
    contrasts: tuple[Array | None, ...]


@dataclass(frozen=True)
class Layout:
    """The specification of a design matrix, without its intercept.

    Attributes
    ----------
    names : tuple of str
    terms : dict
        The indices of each term's columns.
    numeric_columns : dict
        The index of each untransformed numeric column. There may be many thousands,
        so they are read from the frame together.
    blocks : tuple of Product
        All other columns.
    """

    names: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    numeric_columns: dict[str, int]
    blocks: tuple[Product, ...]

    def build(self, table: Table, values: Mapping[str, Any]) -> Array:
        """Build the column-major matrix from the factors' numbers and level codes."""
        check_size(len(table), len(self.names), "The design")
        matrix = np.empty((len(table), len(self.names)), order="F")
        if not matrix.size:
            return matrix
        table.copy_numbers(list(self.numeric_columns), matrix, list(self.numeric_columns.values()))
        for block in self.blocks:
            _fill_block(matrix, block, values)
        check_finite(matrix, self.names, table.index)
        return matrix


def _fill_block(matrix: Array, block: Product, values: Mapping[str, Any]) -> None:
    sources = [
        (values[code].reshape(len(matrix), -1), slice(None))
        if contrast is None
        else (contrast, values[code])
        for code, contrast in zip(block.factors, block.contrasts, strict=True)
    ]
    choices = _iterate_combinations([range(source.shape[1]) for source, _ in sources])
    for position, choice in enumerate(choices, block.start):
        matrix[:, position] = 1.0
        for (source, rows), column in zip(sources, choice, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                matrix[:, position] *= source[:, column][rows]


def _iterate_combinations(options: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return (choice[::-1] for choice in itertools.product(*reversed(options)))


def build_layout(terms: Sequence[Factors], fitted: Mapping[str, FittedFactor], rows: int) -> Layout:
    """Return the layout of `terms`. A factor absent from `fitted` is a plain numeric column."""
    names: list[str] = []
    positions: dict[str, tuple[int, ...]] = {}
    numeric_columns: dict[str, int] = {}
    blocks: list[Product] = []
    for term, codings in _iterate_coded_terms(terms, fitted):
        start = len(names)
        if len(term) == 1 and term[0] not in fitted:
            numeric_columns[get_column_name(term[0]) or ""] = start
            names.append(term[0])
        else:
            for coding in codings:
                factors = tuple(c for c in term if c in coding or fitted[c].levels is None)
                coded = [_build_contrast(c, fitted[c], coding.get(c, False)) for c in factors]
                labels = [factor_labels for _, factor_labels in coded]
                width = len(names) + math.prod(map(len, labels))
                check_size(rows, width, f"With {':'.join(term)}, the design")
                blocks.append(Product(len(names), factors, tuple(matrix for matrix, _ in coded)))
                names += map(":".join, _iterate_combinations(labels))
        positions[":".join(term)] = tuple(range(start, len(names)))
    if len({"Intercept", *names}) <= len(names):
        repeated = next(n for n in names if n == "Intercept" or names.count(n) > 1)
        raise InputError(f"Two coefficients would be named {repeated}. Rename the column or level.")
    return Layout(tuple(names), positions, numeric_columns, tuple(blocks))


def _iterate_coded_terms(
    terms: Sequence[Factors], fitted: Mapping[str, FittedFactor]
) -> Iterator[tuple[Factors, list[_Coding]]]:
    """Yield each term with its contrast codings, which patsy chooses to avoid redundancy."""
    categorical = {code for code, factor in fitted.items() if factor.levels is not None}
    groups: dict[frozenset[str], list[Factors]] = {frozenset(): [()]}
    for term in terms:
        groups.setdefault(frozenset(term) - categorical, []).append(term)
    for numeric, group in groups.items():
        if len(group) == 1 and len(group[0]) == len(numeric) > 0:
            yield group[0], [{}]
            continue
        used: set[Any] = set()
        for term in sorted(group, key=len):
            codings = pick_contrasts_for_term(Term(term), numeric, used)
            if term:
                yield term, codings


def _build_contrast(
    code: str, fitted: FittedFactor, all_levels: bool
) -> tuple[Array | None, list[str]]:
    """Return a factor's contrast matrix, if it has levels, and the labels of its columns."""
    if fitted.levels is None:
        return None, [code] if fitted.width == 1 else [f"{code}[{j}]" for j in range(fitted.width)]
    try:
        coded = code_contrast_matrix(all_levels, fitted.levels, fitted.contrast, Treatment)
        matrix = np.array(coded.matrix, dtype=float)
        if len(matrix) != len(fitted.levels):
            raise ValueError(f"it has {len(matrix)} rows")
    except (PatsyError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"The contrast of {code} does not suit its levels {fitted.levels[:20]}: {error}. "
            f'Write it as in C(g, Treatment("reference level")) or C(g, Sum).'
        ) from error
    return matrix, [f"{code}{suffix}" for suffix in coded.column_suffixes]
