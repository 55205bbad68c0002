"""The types of label that a saved index or column may hold, beyond numbers and text."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID

import pandas as pd


class LabelType(NamedTuple):
    """A label type's tag in the file, with its serializer and deserializer."""

    tag: str
    parts: Callable[[Any], list]
    build: Callable[[list], Any]


def _build_text_type(
    tag: str, read: Callable[[str], Any], write: Callable[[Any], str] = str
) -> LabelType:
    return LabelType(tag, lambda label: [write(label)], lambda parts: read(parts[0]))


def _serialize_timestamp(timestamp: dt.datetime) -> list:
    """Return the ISO timestamp, and the name of its time zone if zoneinfo or pytz gives one."""
    zone = timestamp.tzinfo
    return [timestamp.isoformat(), getattr(zone, "key", None) or getattr(zone, "zone", None)]


def _parse_timestamp(parts: list) -> pd.Timestamp:
    text, zone = parts
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# A subclass comes before its base.
LABELS: dict[type, LabelType] = {
    type(pd.NA): _build_text_type("missing", lambda _: pd.NA),
    type(pd.NaT): _build_text_type("missing time", lambda _: pd.NaT),
    pd.Timestamp: LabelType("timestamp", _serialize_timestamp, _parse_timestamp),
    dt.datetime: LabelType(
        "datetime", _serialize_timestamp, lambda p: _parse_timestamp(p).to_pydatetime()
    ),
    dt.date: _build_text_type("date", dt.date.fromisoformat),
    dt.time: _build_text_type("time", dt.time.fromisoformat),
    pd.Timedelta: LabelType("duration", lambda d: [d.asm8], lambda p: pd.Timedelta(*p)),
    dt.timedelta: LabelType(
        "timedelta", lambda d: [d.days, d.seconds, d.microseconds], lambda p: dt.timedelta(*p)
    ),
    pd.Period: LabelType(
        "period", lambda d: [d.ordinal, d.freqstr], lambda p: pd.Period(ordinal=p[0], freq=p[1])
    ),
    pd.Interval: LabelType(
        "interval", lambda span: [span.left, span.right, span.closed], lambda p: pd.Interval(*p)
    ),
    Decimal: _build_text_type("decimal", Decimal),
    Fraction: _build_text_type("fraction", Fraction),
    complex: _build_text_type("complex", complex),
    UUID: _build_text_type("uuid", UUID),
    bytes: _build_text_type("bytes", bytes.fromhex, bytes.hex),
    frozenset: LabelType("set", lambda items: sorted(items, key=repr), frozenset),
    Path: _build_text_type("path", Path),
    PurePosixPath: _build_text_type("posix path", PurePosixPath),
    PureWindowsPath: _build_text_type("windows path", PureWindowsPath),
}
