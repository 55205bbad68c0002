"""Detection of dates that are held as text, and the call that converts them."""

import re
from itertools import islice
from typing import Any

import pandas as pd

DATE_DIFFERENCE_ADVICE = (
    "Then divide a difference of dates by a unit, such as pd.Timedelta(days=1)."
)
SAMPLE_SIZE = 1000
_DATE_PATTERN = re.compile(
    r"\d{1,4}([-/.])\w{1,3}\1\d|\d{1,2} ?[A-Za-z]{3,9} ?\d\d|[A-Za-z]{3,9} \d"
)
_NUMERIC_FORMATS = [
    separator.join(fields) + clock
    for separator in "/-."
    for year in ("%Y", "%y")
    for fields in (("%d", "%m", year), ("%m", "%d", year))
    for clock in ("", " %H:%M", " %H:%M:%S")
]
_NAMED_FORMATS = [
    "%d%b%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
]


def suggest_date_conversion(values: Any, column: str) -> str | None:
    """Return a sentence on how to convert `values`, or None unless most are dates as text."""
    texts = [value for value in islice(values, SAMPLE_SIZE) if isinstance(value, str)]
    dates = pd.Series([text for text in texts if _DATE_PATTERN.match(text)], dtype=object)
    if 2 * len(dates) <= len(texts):
        return None
    counts = {
        name: int(pd.to_datetime(dates, format=name, errors="coerce", utc=True).notna().sum())
        for name in ("ISO8601", *_NUMERIC_FORMATS, *_NAMED_FORMATS)
    }
    if 2 * (best_count := max(counts.values())) <= len(texts):
        return None
    calls = [
        f'pd.to_datetime({column}, format="{name}")'
        for name, count in counts.items()
        if count == best_count
    ]
    choice = calls[0]
    if len(calls) > 1 and "%m" in calls[0]:
        choice = f"{calls[0]} if the day comes first, or {calls[1]} if the month does"
    return f"{column} holds dates as text, such as {dates[0]!r}. Convert them with {choice}."
