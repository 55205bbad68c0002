"""Resolution of each name in an expression to a column, a built-in or a user's object."""

import ast
import builtins
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from smaftsvm.errors import InputError
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.messages import build_column_error, quote_name
from smaftsvm.formula.missingness import requires_tracing
from smaftsvm.formula.parsing import RANDOM_TERM_USAGE, SMOOTH_USAGE, parse_call, parse_expression
from smaftsvm.formula.table import Table
from smaftsvm.formula.transforms import TRANSFORMS

_LIBRARIES = ("np", "pd")
_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
_MATH_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt")
BUILT_IN: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "I": patsy.builtins.I,
    **{name: getattr(patsy.builtins, name) for name in _CONTRASTS},
    **{name: getattr(np, name) for name in _MATH_FUNCTIONS},
}
_USAGE_ERRORS = {
    "s": SMOOTH_USAGE,
    **dict.fromkeys(("ridge", "re"), RANDOM_TERM_USAGE),
    "C": "C() must be the outermost call of its factor, as in C(age > 50).",
    "Q": 'Q() takes one column name in quotes, as in Q("tumour size").',
    "offset": "offset() must be a term of its own in the main formula, as in x + offset(z).",
    "Surv": "Surv() belongs on the left of ~ only.",
}
# What to write for a function of R's; {x} is its first argument.
_R_FUNCTION_ADVICE = {
    "strata": 'Write C({x}) as a term, and pass dispersion="C({x})" for a scale per level.',
    "relevel": 'Write C({x}, Treatment("reference level")).',
    "poly": "Write center({x}) + I(center({x})**2), or s({x}).",
    "ifelse": "Write np.where(condition, a, b).",
    "cut": "Write pd.cut({x}, [0, 50, 100]).",
    "c": "Write a list as [1, 2, 3].",
    "interaction": "Write a:b.",
    "pmin": "Write np.minimum(a, b).",
    "pmax": "Write np.maximum(a, b).",
    "coalesce": "Write a.fillna(b).",
    "tt": "Give each subject a row for each period, with Surv(start, stop, status) and id=.",
    "cluster": 'Pass groups="{x}" for clustered errors.',
    "frailty": 'Write re({x}) for an effect of each level, or pass groups="{x}".',
    **dict.fromkeys(("factor", "ordered"), "Write C({x})."),
    **dict.fromkeys(("pspline", "ns", "rcs"), "Write s({x}) for a smooth effect."),
    **dict.fromkeys(("ti", "t2"), "Write s(z1, z2) for a surface."),
}
_UNDEFINED_FUNCTION_ADVICE = (
    "Define or import it; to a scikit-learn estimator, pass it in environment=."
)
_ROW_WISE_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant)


@dataclass(frozen=True)
class NameUse:
    """One occurrence of a name. `key` is its identifier in the compiled code."""

    key: str
    name: str
    role: str  # "quoted", "called", "owner" (of `attributes`), "argument" or "operand"
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompiledExpression:
    """An expression's code, the names it uses, and what its syntax alone shows.

    Attributes
    ----------
    needs_tracing : bool
        Whether a `Tracer` is needed to find the rows in which the value is missing.
    reads_bytes : bool
        Whether it decodes text itself, or compares it with bytes.
    compared : tuple
        Each bare name in an equality test, with the literal or name on the other side.
    """

    code: CodeType
    tree: ast.expr
    uses: tuple[NameUse, ...]
    only_operators_and_calls: bool
    multiplies: bool
    needs_tracing: bool
    reads_bytes: bool
    compared: tuple[tuple[str, ast.Constant | ast.Name], ...]


class _Renamer(ast.NodeTransformer):
    """Gives functions and modules keys distinct from columns, so that ``C(C)`` is valid."""

    def __init__(self, source: str, tree: ast.expr) -> None:
        self.source = source
        self.uses: list[NameUse] = []
        self.arguments: set[ast.expr] = set()
        self.local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }

    def _record_use(self, node: ast.Name, role: str, attributes: tuple[str, ...] = ()) -> ast.Name:
        if node.id not in self.local:
            # Python normalises names (µ becomes μ); column labels are as typed.
            name = ast.get_source_segment(self.source, node) or node.id
            is_library = role == "owner" and name in _LIBRARIES
            node.id = f"{name}()" if role == "called" or is_library else name
            self.uses.append(NameUse(node.id, name, role, attributes))
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._record_use(node, "argument" if node in self.arguments else "operand")

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner: ast.expr = node
        attributes: tuple[str, ...] = ()
        while isinstance(owner, ast.Attribute):
            attributes, owner = (owner.attr, *attributes), owner.value
        if not isinstance(owner, ast.Name):
            return self.generic_visit(node)
        self._record_use(owner, "owner", attributes)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=label)], keywords=[]):
                self.uses.append(NameUse(f"Q({label!r})", str(label), "quoted"))
                return ast.copy_location(ast.Name(self.uses[-1].key, ast.Load()), node)
        self.arguments.update(node.args, (keyword.value for keyword in node.keywords))
        if isinstance(node.func, ast.Name):
            node.func = self._record_use(node.func, "called")
        else:
            node.func = self.visit(node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node


@lru_cache(maxsize=1024)
def compile_expression(source: str) -> CompiledExpression:
    """Compile an expression and list the names in it."""
    tree = parse_expression(source)
    renamer = _Renamer(source, tree)
    tree = renamer.visit(tree)
    nodes = list(ast.walk(tree))
    simple = all(
        isinstance(node, _ROW_WISE_NODES)
        or (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name))
        for node in nodes
        if isinstance(node, ast.expr | ast.MatMult)
    )
    try:
        code = compile(ast.Expression(tree), "<formula>", "eval")
    except SyntaxError as error:
        raise InputError(f"Cannot read {source!r} in the formula: {error.msg}.") from error
    multiplies = any(isinstance(node, ast.Mult | ast.Pow) for node in nodes)
    reads_bytes = any(
        getattr(node, "attr", "") == "decode" or isinstance(getattr(node, "value", None), bytes)
        for node in nodes
    )
    compared = tuple(pair for node in nodes for pair in _iterate_comparisons(node))
    uses, needs_tracing = tuple(renamer.uses), requires_tracing(tree)
    return CompiledExpression(
        code, tree, uses, simple, multiplies, needs_tracing, reads_bytes, compared
    )


def _iterate_comparisons(node: ast.AST) -> Iterator[tuple[str, ast.Constant | ast.Name]]:
    match node:
        case (
            ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right])
            | ast.Call(func=ast.Attribute(attr="isin"), args=[left, right])
            | ast.Call(func=ast.Attribute(value=left, attr="isin" | "eq" | "ne"), args=[right])
        ):
            for column, values in ((left, right), (right, left)):
                for value in getattr(values, "elts", [values]):
                    if isinstance(column, ast.Name) and isinstance(value, ast.Constant | ast.Name):
                        yield column.id, value


def resolve(
    source: str, table: Table, environment: Environment
) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the columns and the user's objects that an expression uses, by their keys."""
    columns, objects = {}, {}
    for use in compile_expression(source).uses:
        if _is_column(use, table):
            columns[use.key] = use.name
        elif not _is_built_in(use, environment):
            objects[use.key] = _resolve_user_object(use, source, table, environment)
    return columns, objects


def _is_column(use: NameUse, table: Table) -> bool:
    dotted = ".".join((use.name, *use.attributes))
    if use.attributes and dotted in table.positions:
        raise InputError(f"Python reads {dotted} as an attribute. Write {quote_name(dotted)}.")
    if use.attributes[:2] == ("cat", "codes"):
        raise InputError(
            f"{use.name}.cat.codes depends on which categories a frame happens to have. "
            f"Write C({use.name}), or {use.name}.map() with a number for each level."
        )
    if use.role == "called" or (use.role == "owner" and use.name in _LIBRARIES):
        return False
    if use.role == "quoted" and use.name not in table.positions:
        raise build_column_error(use.name, table.positions)
    return use.name in table.positions


def _is_built_in(use: NameUse, environment: Environment) -> bool:
    if use.role == "owner":
        return use.name in _LIBRARIES
    if use.role != "called":
        return use.role == "argument" and use.name in _CONTRASTS
    if use.name in _USAGE_ERRORS:
        raise InputError(_USAGE_ERRORS[use.name])
    user_function = environment.get(use.name)
    replaced = callable(user_function) and user_function is not getattr(
        patsy.builtins, use.name, None
    )
    return (use.name in BUILT_IN or use.name in TRANSFORMS) and not replaced


def _resolve_user_object(use: NameUse, source: str, table: Table, environment: Environment) -> Any:
    name = use.name
    defined = name in environment or hasattr(builtins, name)
    value: Any = environment[name] if name in environment else getattr(builtins, name, None)
    if use.role == "called":
        if not callable(value):
            advice = _R_FUNCTION_ADVICE.get(name, _UNDEFINED_FUNCTION_ADVICE)
            if name not in _R_FUNCTION_ADVICE and callable(vars(np).get(name)):
                advice = f"Write np.{name} for NumPy's."
            call = parse_call(name, source)
            advice = advice.replace("{x}", call.arguments[0] if call and call.arguments else "x")
            raise InputError(f"The formula calls {name}(), which is not a known function. {advice}")
        return value
    if not defined:
        raise build_column_error(".".join((name, *use.attributes)), table.positions)
    if isinstance(value, ModuleType) or callable(value):
        if use.role == "owner" or (use.role == "argument" and callable(value)):
            return value
        raise build_column_error(name, table.positions)
    has_rows = pd.api.types.is_list_like(value) and hasattr(value, "__len__")
    if hasattr(value, "columns") or (
        has_rows and not isinstance(value, dict) and len(value) == len(table)
    ):
        note = f" Your variable {name} is not used: what varies by row must be a column."
        raise build_column_error(name, table.positions, note)
    # A later change to the user's list must not change the model.
    return copy.deepcopy(value) if isinstance(value, list | dict | set | np.ndarray) else value
