"""Time resolution: which recorded times are tied, and on what grid they lie."""

import numpy as np
from scipy.special import betaln

from smaftsvm.support.arrays import Array, Mask

ROUNDING_ERROR = 1e-9  # Relative to the time; the difference of two calendar years stays below it.
_SAMPLE_SIZE = 5_000
_MAX_VALUES = 100  # The most frequent times propose grids; all times test them.
_MAX_STEPS = 100_000  # A grid with more steps up to the median time is treated as continuous.
_MIN_FRACTION_ON_GRID = 0.8
_MAX_DEVIATION = 0.22  # In steps, as when days are written as months to two decimals.
_MIN_DEVIATION = 1e-6
_MAX_PVALUE = 1e-4


def tie_times(times: Array) -> Array:
    """Return the times, with those that differ only by rounding error set to their smallest."""
    if _is_large_and_untied(times):
        return times
    ordered = np.sort(times)
    ordered = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(smallest := _drop_ties(ordered)) == len(ordered):
        return times
    return smallest[smallest.searchsorted(times, "right") - 1]


def _is_tied_to_previous(ordered: Array) -> Mask:
    with np.errstate(invalid="ignore"):
        return ordered[1:] - ROUNDING_ERROR * np.abs(ordered[1:]) <= ordered[:-1]


def _is_large_and_untied(times: Array) -> bool:
    """Return whether a sample shows that ties are negligible, without sorting every row."""
    if len(times) < 4 * _SAMPLE_SIZE:
        return False
    sample = times[np.random.default_rng(0).choice(len(times), _SAMPLE_SIZE, replace=False)]
    sample = np.sort(sample[np.isfinite(sample) & (sample != 0)])
    return len(sample) > _SAMPLE_SIZE / 4 and int(_is_tied_to_previous(sample).sum()) < 2


def find_resolution(times: Array, counts: Array | None = None) -> float:
    """Return the step of the coarsest grid on which most times lie, or 0 if there is none.

    A grid is accepted if 80% of the times, excluding the most frequent, lie close to it, and if it
    has more occupied points than continuous times plausibly would. Duplicate rows occupy no further
    point, so they do not affect that test.

    Parameters
    ----------
    times : ndarray
        Event times, in any unit and order, after `tie_times`.
    counts : ndarray, optional
        How many subjects each time represents.

    Returns
    -------
    float
    """
    if counts is None:
        if _is_large_and_untied(times):
            return 0.0
        values, repeats = np.unique(times, return_counts=True)
        mass = repeats.astype(float)
    else:
        values, codes = np.unique(times, return_inverse=True)
        mass = np.bincount(codes, counts).astype(float)
    if len(values) < 2 or (len(values) > 100 and mass.sum() < 1.01 * mass.min() * len(values)):
        return 0.0
    by_mass = np.argsort(-mass, kind="stable")
    common_count = (
        np.cumsum(mass[by_mass[1:]]).searchsorted(_MIN_FRACTION_ON_GRID * mass[by_mass[1:]].sum())
        + 2
    )
    common = np.sort(by_mass[: min(common_count, _MAX_VALUES)])
    anchor, min_step = values[by_mass[0]], abs(values[len(values) // 2]) / _MAX_STEPS
    subsets = [by_mass[:size] for size in (_MAX_VALUES, 20 * _MAX_VALUES) if size < len(values)]
    subsets.append(by_mass)
    mass[by_mass[0]] = 0
    steps = _propose_steps(values[common])
    best, best_log_pvalue = 0.0, float(np.log(_MAX_PVALUE))
    for step in steps[
        (steps > min_step) & _is_phase_aligned(steps, values[common] - anchor)
    ].tolist():
        if step < 0.9 * best:
            break
        # Each larger subset of the times refines the step for the next.
        for subset in subsets:
            step, log_pvalue = _fit_grid(step, anchor, values[subset], mass[subset])
            if log_pvalue >= 0:
                break
        if log_pvalue < best_log_pvalue - 1e-3:
            best, best_log_pvalue = step, log_pvalue
    return float(f"{best:.12g}")


def _is_phase_aligned(steps: Array, values: Array) -> Mask:
    """Flag the steps for which the phases of `values` have a large mean resultant length."""
    turns = values / steps[:, None]
    angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.hypot(np.cos(angles).mean(axis=1), np.sin(angles).mean(axis=1)) > 0.45


def _propose_steps(values: Array) -> Array:
    """Return candidate steps, coarsest first: fractions of short gaps, refined on longer gaps."""
    gaps = np.sort(np.diff(values))
    short = gaps[(np.array([0, 0.1, 0.25, 0.5]) * len(gaps)).astype(int)]
    steps = np.tile((_drop_ties(short)[:, None] / np.arange(1, 13)).ravel(), 2)[:, None]
    # Half of the proposals allow for times written to few decimals. The others are kept exact,
    # by ignoring gaps that deviate far more than the median.
    exact = np.arange(len(steps))[:, None] < len(steps) / 2
    for max_multiple in (1, 3, 12, np.inf):
        multiples = np.rint(gaps / steps)
        deviation = np.abs(gaps / steps - multiples)
        used = (multiples <= max_multiple) & (deviation < 2 * _MAX_DEVIATION)
        middle = used.sum(axis=1, keepdims=True) // 2
        median_deviation = np.take_along_axis(
            np.sort(np.where(used, deviation, 1), axis=1), middle, axis=1
        )
        multiples *= used & ~(exact & (deviation > 5 * median_deviation + _MIN_DEVIATION))
        total = multiples.sum(axis=1, keepdims=True)
        np.divide(((multiples > 0) @ gaps)[:, None], total, out=steps, where=total > 0)
    return _drop_ties(np.sort(steps.ravel()))[::-1]


def _drop_ties(ordered: Array) -> Array:
    return ordered[np.append(True, ~_is_tied_to_previous(ordered))]


def _fit_grid(step: float, anchor: float, values: Array, mass: Array) -> tuple[float, float]:
    """Fit a grid through `anchor`; return its step, and the log p-value of its fit."""
    position = (values - anchor) / step
    multiples = np.rint(position)
    deviation = np.abs(position - multiples)
    exact = deviation <= _MIN_DEVIATION
    exact_fraction = mass @ exact / mass.sum()
    counts = multiples[exact & (np.abs(multiples) < 2.0**53)].astype(
        int
    )  # larger floats are integers
    if exact_fraction > 0.6 and len(counts) > 2 and np.gcd.reduce(counts) > 1:
        return step, 0.0  # a coarser grid fits
    if exact_fraction < _MIN_FRACTION_ON_GRID:
        # The anchor has rounding error too, so the grid's offset and step are refitted.
        is_near = deviation <= 2 * _MAX_DEVIATION
        if np.ptp(multiples[is_near]) == 0:
            return step, 0.0
        weights = np.sqrt(np.where(mass > 0, mass, mass.max())[is_near])
        slope, shift = np.polyfit(multiples[is_near], position[is_near], 1, w=weights)
        position, step = (position - shift) / slope, step * slope
        multiples = np.rint(position)
        deviation = np.abs(position - multiples)
    order = np.argsort(deviation)
    tolerance = (
        deviation[order[np.cumsum(mass[order]).searchsorted(_MIN_FRACTION_ON_GRID * mass.sum())]]
        + _MIN_DEVIATION
    )
    if tolerance > _MAX_DEVIATION:
        return step, 0.0
    is_on_grid = deviation <= tolerance
    points = np.unique(multiples[is_on_grid])
    # Two points define a grid. The origin, if it lies on it, is one more.
    log_pvalue, origin = (len(points) - 2) * np.log(2 * tolerance), -anchor / step
    if np.rint(origin) not in points and abs(origin - np.rint(origin)) < _MAX_DEVIATION / 10:
        log_pvalue += np.log(2 * max(tolerance, abs(origin - np.rint(origin))))
    # The points were chosen among the values that are as common as they are.
    miss_count = np.sum(~is_on_grid & (mass >= mass[is_on_grid & (mass > 0)].min()))
    log_combinations = -betaln(len(points) + 1, miss_count + 1) - np.log(
        len(points) + miss_count + 1
    )
    return step, float(log_pvalue + log_combinations + np.log1p(np.ptp(points)))
