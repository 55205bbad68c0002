"""Whether a dataset can determine every unpenalized coefficient."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array, Indices

# A column is collinear if the columns before it leave less than this fraction of its variance.
MIN_UNEXPLAINED_VARIANCE = 1e-10
EVENTS_PER_DISPERSION_COLUMN = 5
_ROUNDING_ERROR = 4 * np.finfo(float).eps
_CHUNK_CELLS = 2**17


def check_estimable(dataset: SurvivalData, eventless: Sequence[str] = ()) -> None:
    """Raise unless the linear, dispersion and cure columns have finite, unique estimates.

    A censored row only bounds its time from below, so the columns must have full rank on the
    rows with events; and likewise on the rows with a lower bound. The check does not depend on
    any column's unit or origin.

    Parameters
    ----------
    dataset : SurvivalData
    eventless : sequence of str
        The names of levels without events, from `Prepared.eventless`. They only improve the
        message: a reference level has no column by which to name it.

    Raises
    ------
    InputError
        For constant or collinear columns, too few events, or a level without events.
    """
    outcome, cure_names = dataset.outcome, dataset.cure.names if dataset.cure else ()
    events = np.flatnonzero(outcome.event)
    min_count = len(dataset.linear_names) + 2
    required_count = min_count + EVENTS_PER_DISPERSION_COLUMN * len(dataset.dispersion_names)
    count = _count_distinct(dataset, events, required_count)
    if count >= min_count and (outcome.resolution or outcome.kind == "interval"):
        # Different subjects share a rounded time or a visit, so equal rows need not be duplicates.
        count = int(dataset.weights[events].sum()) if dataset.has_frequency_weights else len(events)
    if count < required_count:
        advice = "Use fewer terms, or shrink them with fit(shrink=True), ridge(...) or PLSAFT."
        dispersion_text = (
            f" and {len(dataset.dispersion_names):,} dispersion" if dataset.dispersion_names else ""
        )
        raise InputError(
            f"There are too few events: {count:,} distinct ones for an intercept and "
            f"{len(dataset.linear_names):,} linear{dispersion_text} columns, which need at least "
            f"{required_count:,}. {advice if required_count > 2 else ''}"
        )
    for matrix, names, kind in (
        (dataset.covariates.linear, dataset.linear_names, "linear"),
        (dataset.covariates.dispersion, dataset.dispersion_names, "dispersion"),
        (dataset.covariates.cure, cure_names, "cure"),
    ):
        if not names or not (among_events := find_dependent_columns(matrix, events)):
            continue
        if among_all := find_dependent_columns(matrix, np.arange(len(matrix))):
            raise _build_collinearity_error([names[j] for j in among_all], kind)
        value = matrix[events[0], among_events[0]]
        raise _build_no_events_error([names[j] for j in among_events], value, eventless)
    subjects = len(dataset) if dataset.subjects is None else dataset.subjects.max() + 1
    if dataset.cure and len(events) == subjects:
        raise InputError("Every subject failed, so there is no cure fraction. Omit cure=.")
    if outcome.lower.min() == -np.inf:
        _check_lower_bounds(dataset)


def _check_lower_bounds(dataset: SurvivalData) -> None:
    """Raise if a level has only left-censored times, so that its effect is unbounded."""
    bounded = np.flatnonzero(dataset.outcome.lower > -np.inf)
    if not len(bounded):
        raise InputError(
            "Every row is left-censored, so nothing can be estimated. Check the lower bounds, or "
            "that the status is 1 for an observed event time."
        )
    if dataset.linear_names and (
        dependent := find_dependent_columns(dataset.covariates.linear, bounded)
    ):
        names = _format_names([dataset.linear_names[j] for j in dependent])
        raise InputError(
            f"At some level of {names}, every subject "
            "had failed when first seen, so the effect has no finite estimate. "
            "Merge the level with another, leave its rows out, or remove the term."
        )


def _count_distinct(dataset: SurvivalData, events: Indices, required_count: int) -> int:
    """Count the distinct events; the count is exact if it is below `required_count`."""
    outcome, linear, dispersion = (
        dataset.outcome,
        dataset.covariates.linear,
        dataset.covariates.dispersion,
    )
    if (count := len(np.unique(outcome.upper[events[: 4 * required_count]]))) >= required_count:
        return count
    times, lower = outcome.upper[events], outcome.lower[events]
    if (count := len(np.unique(times))) >= required_count:
        return count
    return len(
        np.unique(np.column_stack([times, lower, linear[events], dispersion[events]]), axis=0)
    )


def find_dependent_columns(matrix: Array, rows: Indices) -> list[int]:
    """Find a constant column, or else the first set of collinear ones, on the given rows."""
    width, matrix = matrix.shape[1], np.asfortranarray(matrix)
    # Measuring from one of the rows removes the origin exactly, and keeps to a single pass.
    origin = matrix[rows[0]]
    gram, total = np.zeros((width, width)), np.zeros(width)
    step = max(_CHUNK_CELLS // width, 512)
    for start in range(0, len(rows), step):
        chunk = matrix.T.take(rows[start : start + step], axis=1)
        chunk -= origin[:, None]
        gram += chunk @ chunk.T
        total += chunk.sum(axis=1)
    gram -= np.outer(total, total / len(rows))
    length = np.sqrt(np.maximum(gram.diagonal(), 0))
    constant = length <= _ROUNDING_ERROR * np.abs(origin) * np.sqrt(len(rows))
    if constant.any():
        return [int(constant.argmax())]
    correlation = gram / length / length[:, None]
    factor, failed_at = dpotrf(correlation, lower=True)
    factored_count = failed_at - 1 if failed_at else width
    collinear = np.flatnonzero(factor.diagonal()[:factored_count] ** 2 < MIN_UNEXPLAINED_VARIANCE)
    last = int(collinear[0]) if len(collinear) else factored_count
    if last == width:
        return []
    loadings = np.abs(np.linalg.solve(correlation[:last, :last], correlation[:last, last]))
    return [*np.flatnonzero(loadings > 1e-4 * loadings.max()).tolist(), last]


def _format_names(names: Sequence[str], separator: str = ", ") -> str:
    shown = separator.join(names if len(names) <= 12 else [*names[:11], "...", names[-1]])
    return shown if len(names) <= 12 else f"{shown} ({len(names):,} in all)"


def _build_collinearity_error(names: list[str], kind: str) -> InputError:
    if all(name.startswith("bs(") and "include_intercept" not in name for name in names):
        return InputError(
            f"The spline columns {_format_names(names)} are constant or collinear: some knots "
            "coincide or have too few distinct values between them. Use a lower df, fewer knots, "
            "or s()."
        )
    if len(names) == 1:
        return InputError(
            f"The {kind} column {names[0]} is constant in the rows used, so it is collinear "
            "with the intercept. Remove it; if it is a cell of an interaction, merge levels."
        )
    advice = "Remove one of them."
    if any(name.startswith(("cr(", "cc(", "te(")) for name in names):
        advice = 'Give the spline constraints="center", or remove a term.'
        if any("constraints" in name for name in names):
            advice = "Give the spline a lower df, or remove a term that it already spans."
    elif any(":" in name or "**" in name for name in names):
        advice += " In powers and interactions of a variable far from zero, center() it."
    return InputError(
        f"The {kind} columns {_format_names(names)} are collinear: with the intercept, the others "
        f"determine the last. {advice}"
    )


def _build_no_events_error(names: list[str], value: float, eventless: Sequence[str]) -> InputError:
    if eventless:
        cause = f"There are no events where {_format_names(eventless, ', or where ')}"
    elif len(names) == 1:
        cause = f"There are no events where {names[0]} differs from {value:g}"
    else:
        cause = (
            f"The columns {_format_names(names)} are collinear on the rows with events, as when a "
            "reference level or a combination of levels has no events"
        )
    return InputError(
        f"{cause}, so the effect has no finite estimate. "
        "Merge the level with another, leave its rows out, or remove the term."
    )
