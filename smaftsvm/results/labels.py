"""Users' names for columns, terms and levels, in tables and plots."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_list, quote_name
from smaftsvm.storage.record import Record


def format_level(level: Any) -> str:
    """Return a level as text, without the decimals of a whole number."""
    return f"{level:.10g}" if isinstance(level, float) else str(level)


class Labels:
    """Applies user-supplied labels to the names in tables and plots.

    A key is a column, a term, a coefficient's name, or a pair of a column and one of its levels.
    `other_columns` are additional columns that the table or plot shows.
    """

    def __init__(
        self, record: Record, labels: Any = None, other_columns: Iterable[Any] = ()
    ) -> None:
        if not isinstance(labels, Mapping | pd.Series | None):
            raise InputError(
                f'labels must be a dict, such as {{"arm": "Treatment"}}; got {labels!r:.80}.'
            )
        self._record, self._names, self._levels = record, {}, {}
        if labels is None:
            return
        encoder = record.encoder
        columns = [*encoder.columns, *encoder.outcome.columns, *other_columns]
        known = {*columns, *record.names, *encoder.terms, *self._codes}
        known |= {smooth.name for smooth in record.fit.smooths}
        for submodel in record.fit.ancillary.values():
            known |= {*submodel.names, *submodel.terms}
        for key, label in labels.items():
            is_level_key = isinstance(key, tuple) and len(key) == 2
            if (name := key[0] if is_level_key else key) not in known:
                raise InputError(
                    f"labels names {name!r}, which is not a column, term or coefficient of the "
                    f"model. Its columns are {format_list(list(dict.fromkeys(columns)), 20)}."
                )
            if is_level_key:
                self._check_level(*key)
                self._levels[name, format_level(key[1])] = str(label)
            else:
                self._names[key] = str(label)

    def _check_level(self, name: str, level: Any) -> None:
        for code, factor in self._record.encoder.factors.items():
            levels = [format_level(value) for value in factor.levels or ()]
            if levels and name in self._list_aliases(code) and format_level(level) not in levels:
                raise InputError(
                    f"labels names the level {level!r} of {name}, whose levels are "
                    f"{format_list(factor.levels or (), 20)}."
                )

    @cached_property
    def _codes(self) -> list[str]:
        """The factor and smooth codes that compose a name, longest first."""
        encoder = self._record.encoder
        inner = [factor.expression.code for factor in encoder.factors.values()]
        codes = {*encoder.factors, *inner, *(smooth.name for smooth in encoder.smooths)}
        return sorted(codes, key=len, reverse=True)

    def _list_aliases(self, code: str) -> list[str]:
        """Return the keys that name a factor, the most specific first."""
        factor = self._record.encoder.factors.get(code)
        inner = code if factor is None else factor.expression.code
        unquoted = re.fullmatch(r"""Q\((["'])(.*)\1\)""", inner, re.DOTALL)
        return [code, inner, unquoted[2] if unquoted else inner]

    def parts(self, name: str) -> list[tuple[str, str | None]]:
        """Return the factors of a name, each with its bracketed suffix or None."""
        codes = "|".join(map(re.escape, self._codes)) or "(?!)"
        pattern, factors = rf"({codes})(?:\[(.*?)\])?(?:$|:(?={codes}))", []
        remainder = name
        while remainder:
            if not (match := re.match(pattern, remainder, re.DOTALL)):
                return [(name, None)]
            factors.append((match[1], match[2]))
            remainder = remainder[match.end() :]
        return factors

    def column(self, code: str) -> str:
        """Return the label of a column, or of an expression with its columns renamed."""
        aliases = self._list_aliases(code)
        if (key := next((key for key in aliases if key in self._names), None)) is not None:
            return self._names[key]
        quoted_labels = {
            quote_name(key): label for key, label in self._names.items() if isinstance(key, str)
        }
        token_pattern = r"""Q\("[^"]*"\)|"[^"]*"|'[^']*'|(?<![\w.])\w+(?![\w(.])"""
        text = re.sub(
            token_pattern, lambda match: quoted_labels.get(match[0], match[0]), aliases[-1]
        )
        return text if text == aliases[-1] else text.removeprefix("np.")

    def _find_level_label(self, code: str, level: Any) -> str | None:
        keys = ((alias, format_level(level)) for alias in self._list_aliases(code))
        return next((self._levels[key] for key in keys if key in self._levels), None)

    def level(self, code: str, level: Any) -> str:
        """Return the label of a level."""
        return self._find_level_label(code, level) or format_level(level)

    def setting(self, code: str, level: Any) -> str:
        """Return a level's own label, or else the column's with the level."""
        return self._find_level_label(code, level) or f"{self.column(code)}: {format_level(level)}"

    def get_exact_label(self, name: str) -> str | None:
        """Return the label that was given for exactly this name."""
        return self._names.get(name)

    def term(self, name: str, tidy: bool = False) -> str:
        """Return the label of a term or coefficient; unless `tidy`, only a renamed one changes."""
        if name in self._names or not (tidy or self._names or self._levels):
            return self._names.get(name, name)
        texts, renamed = [], tidy
        for code, suffix in self.parts(name):
            text, level = self.column(code), (suffix or "").removeprefix("T.")
            renamed |= (
                text != self._list_aliases(code)[-1]
                or self._find_level_label(code, level) is not None
            )
            texts.append(text if suffix is None else f"{text}: {self.level(code, level)}")
        return " × ".join(texts) if renamed else name

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table with its rows renamed."""
        return table.set_axis([self.term(name) for name in table.index])

    @property
    def time(self) -> str:
        """The label of an axis of time."""
        parts = self._record.encoder.outcome.parts
        columns = (c for k, v in parts.items() if k != "status" for c in v.columns.values())
        return next((self._names[column] for column in columns if column in self._names), "Time")
