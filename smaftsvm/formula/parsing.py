"""Parsing of formula text into an outcome and terms, without reading any data."""

import ast
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from patsy import EvalFactor, PatsyError, Term
from patsy.desc import Evaluator, IntermediateExpr
from patsy.parse_formula import ParseNode, parse_formula

from smaftsvm.errors import InputError
from smaftsvm.formula.limits import MAX_INTERACTION_ORDER, MAX_INTERACTION_TERMS
from smaftsvm.formula.messages import is_identifier, quote_name

Factors = tuple[str, ...]

EXAMPLE = '"Surv(time, status) ~ x + s(z)"'
SMOOTH_USAGE = (
    "s() must be a term of its own, not part of an interaction or of another call. "
    "For a curve per group write s(z, by=g), for a surface s(z1, z2), and to transform the "
    "input s(np.log(z))."
)
RANDOM_TERM_USAGE = (
    "ridge() and re() must be terms of their own in the main formula, as in "
    "x + ridge(a, b, c) + re(centre)."
)
_TOKENS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){}+~^,-]""")
_QUOTED = re.compile(r"""Q\((?:"([^"\\]*)"|'([^'\\]*)')\)""")


@dataclass(frozen=True)
class Call:
    """The source code of a call's arguments."""

    arguments: tuple[str, ...]
    keywords: dict[str, str]


@dataclass(frozen=True)
class RandomTermCall:
    """A ``ridge()`` or ``re()`` call: its function, and its arguments as they were written."""

    function: str
    arguments: tuple[str, ...]

    @property
    def name(self) -> str:
        """The call as text, with a long argument list abbreviated."""
        arguments = self.arguments
        if len(arguments) > 4:
            arguments = (arguments[0], "...", arguments[-1])
        return f"{self.function}({', '.join(arguments)})"


@dataclass(frozen=True)
class Terms:
    """A right-hand side; `removed` holds the factors of the terms that follow a minus."""

    linear: tuple[Factors, ...]
    smooths: tuple[Call, ...]
    removed: Factors
    random_terms: tuple[RandomTermCall, ...] = ()


def get_column_name(code: str) -> str | None:
    """Return the column if a factor is a bare name such as ``age`` or ``Q("tumour size")``."""
    if is_identifier(code):
        return code
    match = _QUOTED.fullmatch(code)
    return match and match[match.lastindex or 0]


def parse_expression(code: str) -> ast.expr:
    """Parse one Python expression."""
    try:
        return ast.parse(code, mode="eval").body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {code!r} in the formula: it is not a Python expression. Join terms "
            'with +, and write a column whose name is not a Python name as Q("name").'
        ) from error


@lru_cache(maxsize=1024)
def parse_call(function: str, code: str) -> Call | None:
    """Return the arguments if all of `code` is one call to `function`, and otherwise None."""
    if not re.match(rf"{function}\s*\(", code):
        return None
    tree = parse_expression(code)
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)):
        return None
    arguments = tuple(ast.get_source_segment(code, node) or "" for node in tree.args)
    keywords = {k.arg or "**": ast.get_source_segment(code, k.value) or "" for k in tree.keywords}
    if len(keywords) < len(tree.keywords):
        raise InputError(f"{code} gives an option twice.")
    return Call(arguments, keywords)


def _split(text: str, separators: str) -> list[tuple[str, str]]:
    """Split outside brackets and strings; return (preceding separator, substring) pairs."""
    summands, depth, start, before = [], 0, 0, separators[0]
    for match in _TOKENS.finditer(text):
        token = match[0]
        if token == "^":
            raise InputError(
                "^ is not a power in Python. Write I(x**2) for a square, and (a + b)**2 for "
                "main effects with their interactions."
            )
        depth += (token in "([{") - (token in ")]}")
        if depth == 0 and token in separators:
            summands.append((before, text[start : match.start()].strip()))
            start, before = match.end(), token
    if depth:
        raise InputError(f"The brackets in {text[:200]!r} do not match.")
    return [*summands, (before, text[start:].strip())]


@lru_cache(maxsize=64)
def split_formula(formula: str) -> tuple[str, ...]:
    """Split a formula, which may span several lines, at each ``~``."""
    return tuple(summand for _, summand in _split(re.sub(r"[\r\n]", " ", formula), "~"))


@lru_cache(maxsize=64)
def parse_terms(text: str, dot_columns: tuple[str, ...]) -> Terms:
    """Parse a right-hand side, in which ``.`` expands to the columns `dot_columns`.

    The outermost sum is taken here because patsy's parser recurses once for each term.
    """
    terms: dict[frozenset[str], Factors] = {}
    removed: list[str] = []
    summands = _split(text, "+-")
    random_terms = [
        parsed
        for sign, summand in summands
        if sign == "+" and (parsed := _parse_random_term(summand))
    ]
    has_dot = any(summand == "." for _, summand in summands) or any(
        "." in c.arguments for c in random_terms
    )
    for number, (sign, summand) in enumerate(summands, 1):
        if not summand and (sign == "-" or number == len(summands)):
            raise InputError(f"A term is missing in {text[:200]!r}. For no covariates write ~ 1.")
        if (sign, summand) in (("+", "0"), ("-", "1")):
            raise _build_intercept_error()
        for term in (
            ()
            if sign == "+" and _parse_random_term(summand)
            else _expand_summand(summand, dot_columns, sign)
        ):
            key = frozenset([get_column_name(code) or code for code in term])
            if sign == "-":
                removed += term
                if terms.pop(key, None) is None and not has_dot:
                    raise InputError(
                        f"'- {summand}' removes a term that the formula does not have. "
                        "For a difference write I(a - b)."
                    )
            elif key not in terms:
                terms[key] = term
            elif parse_call("s", term[0]):
                raise InputError(f"The smooth {term[0]} is repeated; keep one.")
    linear, smooths = [], []
    for term in terms.values():
        calls = [call for code in term if code[:1] == "s" and (call := parse_call("s", code))]
        if not calls:
            linear.append(term)
        elif len(term) > 1:
            raise InputError(f"{':'.join(term)} is not supported. {SMOOTH_USAGE}")
        smooths += calls
    return Terms(tuple(linear), tuple(smooths), tuple(removed), tuple(random_terms))


def _parse_random_term(summand: str) -> RandomTermCall | None:
    """Parse a summand that is a ``ridge()`` or ``re()`` call; `ast` cannot parse ``ridge(.)``."""
    if not (match := re.fullmatch(r"(ridge|re)\s*\((.*)\)", summand)):
        return None
    tokens = [token[0] for token in _TOKENS.finditer(match[2])]
    if min(accumulate((token == "(") - (token == ")") for token in tokens), default=0) < 0:
        raise InputError(f"{summand[:200]} is not supported. {RANDOM_TERM_USAGE}")
    return RandomTermCall(match[1], tuple(argument for _, argument in _split(match[2], ",")))


def _build_intercept_error() -> InputError:
    return InputError(
        "The model always has an intercept, which sets the median of the errors to zero. "
        "Leave out '- 1' and '+ 0': write 'Surv(time, status) ~ g', and use predict() for the "
        "median of each level."
    )


def _expand_summand(summand: str, dot_columns: tuple[str, ...], sign: str = "+") -> list[Factors]:
    """Return the terms of one summand, such as ``a*b``."""
    if summand in ("", "0", "1"):
        return []
    if summand == ".":
        return [(quote_name(name),) for name in dot_columns]
    if get_column_name(summand) is not None:
        return [(summand,)]

    def factor(_: Evaluator, node: ParseNode) -> IntermediateExpr:
        _check_no_r_syntax(node.token.extra)
        codes = map(quote_name, dot_columns) if node.token.extra == "." else [node.token.extra]
        return IntermediateExpr(False, None, False, [Term([EvalFactor(code)]) for code in codes])

    evaluator = Evaluator()
    evaluator.add_op("PYTHON_EXPR", 0, factor)
    try:
        tree = parse_formula(summand).args[-1]
        _count_terms(tree, len(dot_columns), summand)
        result = evaluator.eval(tree)
    except (PatsyError, SyntaxError, AssertionError, RecursionError) as error:
        cause = getattr(error, "message", "it is malformed or too deeply nested")
        advice = f" If it is Python, write I({summand[:200]})." if ")." in summand else ""
        raise InputError(
            f"Cannot read {summand[:200]!r} in the formula: {cause}.{advice}"
        ) from error
    if result.intercept if sign == "-" else result.intercept_removed:
        raise _build_intercept_error()
    terms = [tuple(factor.code for factor in term.factors) for term in result.terms]
    if any(len(term) > MAX_INTERACTION_ORDER for term in terms):
        raise InputError(
            f"{summand} passes the limit of {MAX_INTERACTION_ORDER} factors in a term."
        )
    return terms


def _check_no_r_syntax(code: str) -> None:
    if re.match(r"as\.\w+\(", code):
        raise InputError(f"{code} is R. Write C(g) for categories, and I(x * 1) for numbers.")
    if re.match(r"\w+ \|", code):  # Python would take (1 | id) as a bitwise "or"
        raise InputError(
            f'Random effects such as ({code}) are written re(g). Or pass groups="column" for '
            'clustered errors, or write I(a | b) for "a or b".'
        )


def _count_terms(node: ParseNode, dot: int, summand: str) -> int:
    """Return an upper bound on the number of terms, without expanding them."""
    if not node.args:
        return dot if node.token.extra == "." else 1
    counts = [_count_terms(argument, dot, summand) for argument in node.args]
    count = sum(counts)
    if node.type in ("*", ":"):
        count = math.prod(counts) + (count if node.type == "*" else 0)
    elif node.type == "**":
        if counts[0] == 1:
            raise InputError(
                f"In a formula ** makes interactions, so {summand} is not a power. Write "
                f"I({summand})."
            )
        power = str(node.args[1].token.extra)
        orders = range(1, min(int(power) if power.isdecimal() else 1, 20) + 1)
        count = sum(math.comb(counts[0], order) for order in orders)
    if count > MAX_INTERACTION_TERMS:
        raise InputError(f"{summand[:200]} passes the limit of {MAX_INTERACTION_TERMS:,} terms.")
    return count
