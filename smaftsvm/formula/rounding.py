"""Inference of how the recorded times were rounded."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from smaftsvm.data.outcome import GRID_TOLERANCE
from smaftsvm.data.resolution import find_resolution
from smaftsvm.errors import InputError
from smaftsvm.formula.times import Times
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.support.checks import check_choice

MAX_ZERO_FRACTION = 0.05
MIN_ON_GRID_FRACTION = 0.8
# Rounding to the nearest unit would have turned some of this many first-unit events into zeros.
MIN_FIRST_UNIT_COUNT = 20
# In a small dataset, fewer suffice if they are this fraction of the events.
MIN_FIRST_UNIT_FRACTION, MIN_SMALL_FIRST_UNIT_COUNT = 0.05, 5


class RoundingScheme(NamedTuple):
    """How a dataset's times were recorded; the fields are those of `Surv`."""

    resolution: float
    rounding: str
    zero_placeholder: float


def validate_rounding_options(resolution: Any, rounding: Any) -> None:
    """Validate the `resolution` and `rounding` arguments of ``from_formula``."""
    is_number = isinstance(resolution, Real) and not isinstance(resolution, bool)
    if not (0 <= resolution < np.inf if is_number else str(resolution) == "auto"):
        raise InputError(
            'resolution must be "auto", 0 for exact times, or the unit to which times were '
            f"rounded, not {resolution!r}."
        )
    if rounding is not None:
        check_choice("rounding", rounding, ("up", "down", "nearest"))
        if resolution == 0:
            raise InputError(
                f'resolution=0 means exact times, which contradicts rounding="{rounding}". '
                "Omit one of them."
            )


def infer_rounding(
    times: Times, counts: Array | None, resolution: float | str, rounding: str | None
) -> RoundingScheme:
    """Complete the `resolution` and `rounding` arguments from the recorded times.

    Parameters
    ----------
    times : Times
    counts : ndarray or None
        Frequency weights.
    resolution, rounding
        As in ``from_formula``.

    Returns
    -------
    RoundingScheme

    Raises
    ------
    InputError
        If the times do not determine an argument that was omitted.
    """
    is_exact = times.lower == times.upper
    is_positive = times.lower > times.origin

    def estimate_resolution(selected: Mask) -> float:
        if not isinstance(resolution, str):
            return float(resolution)
        return find_resolution(times.lower[selected], None if counts is None else counts[selected])

    def count_rows(selected: Mask) -> float:
        return float(np.count_nonzero(selected) if counts is None else counts @ selected)

    def is_on_grid(selected: Mask, step: float, offset: float) -> bool:
        position = times.lower[selected] / step - offset
        is_close = np.abs(position - np.rint(position)) < GRID_TOLERANCE
        weights = None if counts is None else counts[selected]
        return bool(is_close.size and np.average(is_close, weights=weights) >= MIN_ON_GRID_FRACTION)

    placeholder, step = _find_placeholder_candidate(times), 0.0
    if placeholder:
        is_later = times.lower > placeholder
        step = estimate_resolution(is_exact & is_later)
        next_time = times.lower.min(where=is_later, initial=np.inf)
        is_isolated = 1.99 * placeholder <= step <= next_time / (1 - GRID_TOLERANCE)
        if is_isolated and is_on_grid(is_exact & is_later, step, 0.0):
            is_positive = is_later
        else:
            placeholder = 0.0
    if not placeholder:
        step = estimate_resolution(is_exact & is_positive)
    if rounding is not None and not step:
        # Few events may not identify a grid that the censored times share.
        step = 0.0 if times.has_intervals else estimate_resolution(is_positive)
        if not step:
            raise InputError(
                f'rounding="{rounding}" needs a resolution, but the event times lie on no grid. '
                "Pass the unit to which they were rounded, such as resolution=1, or omit rounding."
            )
    if rounding in ("up", "down") or not step:
        return RoundingScheme(step, rounding or "up", placeholder)
    if is_on_grid(is_exact & is_positive, step, 0.5):
        return RoundingScheme(step, "midpoint", placeholder)
    if rounding is None and times.start is not None and is_exact.any():
        # In person-period data each event's row spans one unit, and the event lies within it.
        lengths = (times.lower - times.start)[is_exact] / step
        if (np.abs(lengths - 1) < GRID_TOLERANCE).all():
            return RoundingScheme(step, "up", placeholder)
    if rounding is None and times.logged:
        event_count, zero_count = count_rows(times.event), count_rows(is_exact & ~is_positive)
        if zero_count > MAX_ZERO_FRACTION * event_count:
            raise _build_ambiguity_error(zero_count, event_count, step, placeholder)
        first_count = count_rows(is_exact & (times.lower < (1 + GRID_TOLERANCE) * step))
        threshold = np.clip(
            MIN_FIRST_UNIT_FRACTION * count_rows(is_exact),
            MIN_SMALL_FIRST_UNIT_COUNT,
            MIN_FIRST_UNIT_COUNT,
        )
        if not zero_count and first_count >= threshold:
            return RoundingScheme(step, "up", placeholder)
    return RoundingScheme(step, "nearest", placeholder)


def _find_placeholder_candidate(times: Times) -> float:
    """Return the smallest positive time if it could stand for 0, as 0.001 does; otherwise 0."""
    if not times.logged or not times.upper.all():
        return 0.0
    smallest = times.find_min_positive_time()
    if not np.isfinite(smallest) or smallest.is_integer():
        return 0.0
    is_start = times.start is not None and ((times.start > 0) & (times.start <= smallest)).any()
    next_time = times.lower.min(where=times.lower > smallest, initial=np.inf)
    return smallest if not is_start and 1.8 * smallest <= next_time < np.inf else 0.0


def _build_ambiguity_error(
    zero_count: float, event_count: float, step: float, placeholder: float
) -> InputError:
    time = f"{placeholder:g}, a placeholder for 0" if placeholder else "0"
    return InputError(
        f"{zero_count:,.0f} of the {event_count:,.0f} events are at time {time}, so the estimates "
        f'depend on how times were rounded to multiples of {step:g}. Pass rounding="down" if they '
        f'count completed units, so that 0 means before {step:g}, or rounding="nearest" if 0 means '
        f"before {step / 2:g}."
    )
