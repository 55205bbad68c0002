"""Detection of labels that differ only in whitespace, case or Unicode form."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_list

# Each suggested pandas method call, with its effect on one label.
_CORRECTIONS: dict[str, Callable[[str], str]] = {
    ".str.strip()": str.strip,
    ".str.lower()": str.lower,
    '.str.normalize("NFC")': lambda text: unicodedata.normalize("NFC", text),
    ".str.strip().str.lower()": lambda text: text.strip().lower(),
}


def _normalize_label(label: str, fold_case: bool = True) -> str:
    text = unicodedata.normalize("NFKC", label)
    text = "".join(filter(str.isprintable, "".join(text.split()))).rstrip(".,;")
    return text.casefold() if fold_case else text


def check_spelling(levels: Iterable[Any], label: str, advice: str, fold_case: bool = True) -> None:
    """Raise for blank labels, or labels that differ only in whitespace, Unicode form or case."""
    seen: dict[str, str] = {}
    for level in levels:
        if not isinstance(level, str):
            continue
        if not (normalized := _normalize_label(level, fold_case)):
            raise InputError(
                f"{label} has the blank value {level!r}. If it stands for a missing value, use "
                f"{label}.mask({label} == {level!r}){advice}."
            )
        if (first := seen.setdefault(normalized, level)) != level:
            raise build_spelling_error(first, level, label, advice)


def build_spelling_error(first: str, second: str, label: str, advice: str = "") -> InputError:
    """Build the error for two spellings of a label, with the simplest call that merges them."""
    correction = next(
        (call for call, correct in _CORRECTIONS.items() if correct(first) == correct(second)),
        f".astype(str).replace({second!a}, {first!a})",
    )
    format_label = ascii if "normalize" in correction else repr
    return InputError(
        f"{label} has both {format_label(first)} and {format_label(second)}. Use one spelling, as "
        f"{label}{correction} does{advice}."
    )


def group_spellings(levels: Iterable[Any], fold_case: bool = True) -> dict[str, list[str]]:
    """Group the string labels by their normalized form."""
    groups: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            groups.setdefault(_normalize_label(level, fold_case), []).append(level)
    return groups


def check_literals(literals: Collection[str], levels: list[Any], label: str, code: str) -> None:
    """Raise if a string literal occurs in the column only with a different spelling."""
    absent = [literal for literal in literals if literal not in levels]
    groups = group_spellings(levels) if absent else {}
    for literal in absent:
        found = groups.get(_normalize_label(literal), [])
        if len(found) == 1 and found[0] not in literals:
            raise InputError(
                f"{code} looks for {literal!a}, but {label} spells it {found[0]!a}: its values "
                f"are {format_list(levels)}. Use one spelling."
            )
