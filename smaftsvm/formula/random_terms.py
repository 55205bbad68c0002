"""The ``ridge()`` and ``re()`` terms of a formula."""

import re
from collections.abc import Callable, Iterable

from smaftsvm.errors import InputError
from smaftsvm.formula.factors import split_categorical
from smaftsvm.formula.messages import quote_name
from smaftsvm.formula.parsing import Factors, RandomTermCall, Terms, get_column_name, parse_terms


def _get_term_key(term: Factors) -> frozenset[str]:
    return frozenset(get_column_name(code) or code for code in term)


def _check_arguments(call: RandomTermCall) -> None:
    if not all(call.arguments) or any(
        re.match(r"\w+\s*=[^=]", argument) for argument in call.arguments
    ):
        raise InputError(
            f"{call.name} takes covariates and no options, as in ridge(a, b, c), ridge(.) or "
            "re(centre). The penalty is estimated from the data."
        )


def read_grouping_factors(model: Terms) -> dict[str, str]:
    """Return the factor inside each ``re()``, by the term's name."""
    levels: dict[str, str] = {}
    for call in model.random_terms:
        _check_arguments(call)
        if call.function != "re":
            continue
        inner = parse_terms(call.arguments[0], ()).linear
        if len(call.arguments) > 1 or [len(term) for term in inner] != [1]:
            raise InputError(
                f"{call.name} must name one column, as in re(centre). Write re(a) + re(b) for two, "
                "and for an effect of each pair of levels join them in one column."
            )
        code = split_categorical(inner[0][0])[0]
        if _get_term_key((code,)) in [_get_term_key((other,)) for other in levels.values()]:
            raise InputError(f"{call.name} is repeated; keep one.")
        levels[call.name] = code
    return levels


def _parse_ridge_terms(call: RandomTermCall) -> tuple[Factors, ...]:
    """Return the terms that a ``ridge()`` call lists explicitly, without its dot."""
    inner = parse_terms(
        " + ".join(argument for argument in call.arguments if argument != ".") or "1", ()
    )
    if inner.smooths or inner.random_terms or not (inner.linear or "." in call.arguments):
        raise InputError(
            f"{call.name} takes linear terms with commas between them, or a dot for all other "
            "columns. To leave one of those out, write ridge(.) - name."
        )
    return inner.linear


def read_ridges(
    model: Terms,
    linear: tuple[Factors, ...],
    other_factors: list[str],
    dot_columns: tuple[str, ...],
    get_columns: Callable[[str], Iterable[str]],
) -> tuple[tuple[Factors, ...], dict[str, tuple[Factors, ...]]]:
    """Return all linear terms, and those of each ridge.

    A dot expands to the `dot_columns` that no other term uses and no minus removes. `other_factors`
    holds the factors of offsets, smooths and ``re()``; `get_columns` returns a factor's columns.
    """
    calls = [call for call in model.random_terms if call.function == "ridge"]
    ridges = {call.name: _parse_ridge_terms(call) for call in calls}
    if len(ridges) < len(calls):
        raise InputError("Two ridge() terms have the same name. Keep one, or reorder its columns.")
    for call in calls:
        if "." in call.arguments:
            terms = [*linear, *(term for listed in ridges.values() for term in listed)]
            codes = [*other_factors, *model.removed, *(code for term in terms for code in term)]
            used = {column for code in codes for column in get_columns(code)}
            ridges[call.name] += tuple(
                (quote_name(name),) for name in dot_columns if name not in used
            )
            if not ridges[call.name]:
                raise InputError(f"No column is left for {call.name}: other terms use them all.")
    seen = set(map(_get_term_key, linear)) if ridges else set()
    for name, listed in ridges.items():
        if repeated := [term for term in listed if _get_term_key(term) in seen]:
            raise InputError(
                f"{':'.join(repeated[0])} is in {name} and in another term too. Keep one. "
                "Beside other terms, ridge(.) takes the columns that they leave."
            )
        seen.update(map(_get_term_key, listed))
    return (*linear, *(term for listed in ridges.values() for term in listed)), ridges
