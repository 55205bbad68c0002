"""Detection of start-stop rows that are episodes of the same subject when `id` is omitted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc, betaln

from smaftsvm.data.resolution import ROUNDING_ERROR
from smaftsvm.errors import InputError
from smaftsvm.formula.messages import format_rows
from smaftsvm.formula.table import Table
from smaftsvm.support.arrays import Array, Indices, Mask

_SIGNIFICANCE_LEVEL = 1e-5
_MAX_COLUMNS = 50
_SAMPLED_SUBJECTS = 200
_MAX_SAMPLED_ROWS = 20_000


def check_no_linked_episodes(
    start: Array, stop: Array, is_delayed: Mask, event: Mask, rows: Table, row_indices: Indices
) -> None:
    """Raise if rows start at other rows' stop times far more often than expected by chance.

    `is_delayed` flags the starts after the origin, and `row_indices` locates the rows in `rows`.
    """
    starts, entry_counts = np.unique(start[is_delayed], return_counts=True)
    stops, exit_counts = np.unique(stop, return_counts=True)
    shared, start_indices, stop_indices = np.intersect1d(starts, stops, True, return_indices=True)
    if not len(shared):
        return
    # The probability that, of two random rows, the earlier stops where the later starts.
    probability = (
        2
        * (entry_counts[start_indices] @ exit_counts[stop_indices])
        / (len(is_delayed) ** 2 - (~is_delayed).sum() ** 2)
    )

    def are_linked(earlier: Indices, later: Indices) -> bool:
        pairs, links = is_delayed[later].sum(), (stop[earlier] == start[later]).sum()
        return bool(
            links > pairs * (1 + probability) / 2
            and bdtrc(links - 1, pairs, probability) < _SIGNIFICANCE_LEVEL
        )

    pairings = _iterate_pairings(start, rows, row_indices)
    name = next((name for name, earlier, later in pairings if are_linked(earlier, later)), None)
    if (
        name is not None
        or _has_excess_ties(starts, stops, shared)
        or (
            len(shared) == len(starts)
            and _has_balanced_counts(starts, entry_counts, np.sort(stop[~event]))
        )
    ):
        example = f"id={name!r}" if name else "id="
        linked_rows = format_rows(np.isin(start, shared), rows.index[row_indices])
        raise InputError(
            f"The rows chain into subjects: {linked_rows} "
            f"start where another stops. Pass {example}, naming the column that identifies the "
            "subjects. If every row is a separate subject, say so with id=range(len(data))."
        )


def _iterate_pairings(
    start: Array, rows: Table, row_indices: Indices
) -> Iterator[tuple[str, Indices, Indices]]:
    """Yield candidate pairs of successive rows: by each column's value, then by row order."""
    # A measurement may be constant within subjects too, but is not suggested as the id.
    kinds = dict(zip(rows.names, (dtype.kind for dtype in rows.frame.dtypes), strict=True))
    id_scores = {name: 2 * ("id" in name.lower()) + (kind != "f") for name, kind in kinds.items()}
    candidates = sorted(id_scores, key=lambda name: -id_scores[name])
    for name in candidates[:_MAX_COLUMNS]:
        try:
            codes = pd.factorize(rows.frame.iloc[:, rows.positions[name]])[0][row_indices]
        except TypeError:  # unhashable values, such as lists
            continue
        sample = np.flatnonzero((codes >= 0) & (codes < codes.min() + _SAMPLED_SUBJECTS))
        if len(sample) <= _MAX_SAMPLED_ROWS:
            order = sample[np.lexsort((start[sample], codes[sample]))]
            same = codes[order[1:]] == codes[order[:-1]]
            yield name if id_scores[name] else "", order[:-1][same], order[1:][same]
    yield "", np.arange(len(start) - 1), np.arange(1, len(start))


def _has_excess_ties(starts: Array, stops: Array, shared: Array) -> bool:
    """Return whether starts equal stops far more often than after a shift by one grid step."""
    if len(shared) < max(3, len(starts) / 20):
        return False
    step = np.sort(np.diff(shared))[(len(shared) - 2) // 2]
    shifted = np.concatenate([starts - step, starts + step])
    tolerance = ROUNDING_ERROR * np.abs(shifted)
    tie_count = np.sum(
        stops.searchsorted(shifted + tolerance, "right") > stops.searchsorted(shifted - tolerance)
    )
    probability = (tie_count + 1) / (len(shifted) + 2)
    return (
        len(shared) > 3 * probability * len(starts)
        and bdtrc(len(shared) - 1, len(starts), probability) < _SIGNIFICANCE_LEVEL
    )


def _has_balanced_counts(starts: Array, entry_counts: Indices, censored: Array) -> bool:
    """Return whether entry and censoring counts are equal at significantly many times."""
    exit_counts = censored.searchsorted(starts, "right") - censored.searchsorted(starts)
    if (entry_counts > exit_counts).any():
        return False
    # The binomial probability of equal counts at a time is largest at p = 1/2.
    total = entry_counts + exit_counts
    half = total[total % 2 == 0] / 2
    probabilities = np.exp(-betaln(half + 1, half + 1) - half * np.log(4)) / (2 * half + 1)
    equal = np.count_nonzero(entry_counts == exit_counts)
    return bool(equal and bdtrc(equal - 1, len(half), probabilities.mean()) < _SIGNIFICANCE_LEVEL)
