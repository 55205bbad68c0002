"""statsmodels' tables and summary, rendered so that users' text stays text in every format."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 78

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # A bracket or star at the start of a row would be read as an option of the line break.
        **{character: "{" + character + "}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def _escape_control_characters(text: str) -> str:
    """Return `text` with line breaks and control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _escape_latex(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return text.replace("-", "$-$")
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def _format_csv(rows: Sequence[Sequence[str]]) -> str:
    def escape_formula(cell: str) -> str:
        starts_formula = cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
        return "'" + cell if starts_formula else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


class TextTable(SimpleTable):
    """A table of text whose first column holds labels.

    Without `headers`, labels and values alternate along each row.
    """

    def __init__(self, rows: Sequence[Sequence[str]], headers: Sequence[str] = ()) -> None:
        self.head = [list(headers)] if headers else []
        self.body = [[_escape_control_characters(cell) for cell in row] for row in rows]
        size = len(self.body[0])
        self.aligns = "l" + "r" * (size - 1) if headers else "lr" * (size // 2)
        super().__init__(self.head + self.body)

    def natural_width(self) -> int:
        """Return the minimum width of the text form."""
        return sum(self._get_column_widths()) + 2 * (len(self.aligns) - 1)

    def _get_column_widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self.head, *self.body, strict=True)]

    def as_text(self, width: int = WIDTH, **_: Any) -> str:
        """Return the table as plain text, stretched to `width`."""
        widths = self._get_column_widths()
        padding, remainder = divmod(max(width - self.natural_width(), 0), len(widths))
        widths = [size + padding + remainder * (i == 0) for i, size in enumerate(widths)]
        lines = [
            "  ".join(
                cell.ljust(size) if align == "l" else cell.rjust(size)
                for cell, size, align in zip(row, widths, self.aligns, strict=True)
            )
            for row in self.head + self.body
        ]
        size = len(lines[0])
        if self.head:
            lines.insert(1, "-" * size)
        return "\n".join(["=" * size, *map(str.rstrip, lines)])

    def as_html(self, **_: Any) -> str:
        """Return the table as HTML."""

        def format_row(row: Sequence[str], is_header: bool) -> str:
            cells = []
            for cell, align in zip(row, self.aligns, strict=True):
                tag = "th" if is_header or align == "l" else "td"
                alignment = "left" if align == "l" else "right"
                cells.append(f'<{tag} style="text-align: {alignment}">{html.escape(cell)}</{tag}>')
            return f"<tr>{''.join(cells)}</tr>"

        lines = [format_row(row, True) for row in self.head] + [
            format_row(row, False) for row in self.body
        ]
        return "\n".join(['<table class="simpletable">', *lines, "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        """Return the table as LaTeX, which needs the booktabs package."""
        lines = [" & ".join(map(_escape_latex, row)) + r" \\" for row in self.head + self.body]
        if self.head:
            lines.insert(1, r"\midrule")
        lines = [rf"\begin{{tabular}}{{{self.aligns}}}", r"\toprule", *lines]
        lines += [r"\bottomrule", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"] if center else lines)

    def as_csv(self, **_: Any) -> str:
        """Return the table as CSV in which no cell starts a spreadsheet formula."""
        return _format_csv(self.head + self.body)


class AFTSummary(Summary):
    """A statsmodels summary: a title, the formula, `tables` and notes."""

    def __init__(self, title: str, formula: str, tables: list[TextTable], notes: list[str]) -> None:
        super().__init__()
        self.title, self.formula, self.tables = title, _escape_control_characters(formula), tables
        self.add_extra_txt([_escape_control_characters(note) for note in notes])

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def notes(self) -> list[str]:
        """The paragraphs under the tables."""
        return self.extra_txt.splitlines()

    def as_text(self) -> str:
        """Return the summary as plain text."""
        width = max(WIDTH, *(table.natural_width() for table in self.tables))
        lines = [self.title, *textwrap.wrap(self.formula, width, break_on_hyphens=False)]
        lines = [line.center(width).rstrip() for line in lines]
        lines += [*(table.as_text(width) for table in self.tables), "=" * width]
        lines += [
            textwrap.fill(note, width, subsequent_indent="  ", break_on_hyphens=False)
            for note in self.notes
        ]
        return "\n".join(lines)

    def as_html(self) -> str:
        """Return the summary as HTML."""
        lines = [
            # These classes stop a notebook from typesetting dollar signs in labels.
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<p><strong>{html.escape(self.title)}</strong><br/>",
            f"<code>{html.escape(self.formula)}</code></p>",
            *(table.as_html() for table in self.tables),
            *(f"<p>{html.escape(note)}</p>" for note in self.notes),
            "</div>",
        ]
        return "\n".join(lines)

    def as_latex(self) -> str:
        """Return the summary as LaTeX, which needs the booktabs package."""
        heading = rf"\textbf{{{_escape_latex(self.title)}}}\par {_escape_latex(self.formula)}"
        lines = [
            rf"\begin{{center}}{heading}\end{{center}}",
            *(table.as_latex_tabular() for table in self.tables),
            *(rf"{{\small\noindent {_escape_latex(note)}\par}}" for note in self.notes),
        ]
        return "\n".join(lines)

    def as_csv(self) -> str:
        """Return the summary as CSV in which no cell starts a spreadsheet formula."""
        blocks = [
            _format_csv([[self.title], [self.formula]]),
            *(table.as_csv() for table in self.tables),
            _format_csv([[note] for note in self.notes]),
        ]
        return "\n".join(blocks)
