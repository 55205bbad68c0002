"""Smooth terms as tables: their settings and tests, and their curves with bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.outcome import to_time
from smaftsvm.errors import InputError
from smaftsvm.prediction.pooling import Wald, pool_estimates
from smaftsvm.results.arguments import to_float_array
from smaftsvm.results.labels import Labels
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array
from smaftsvm.terms.bumps import SmoothingError

MAX_POINTS = 100_000


@dataclass(frozen=True)
class Curve:
    """A smooth's `values` (the estimate, its confidence bands and a flag) at some `inputs`."""

    name: str
    inputs: pd.DataFrame
    values: pd.DataFrame


def tabulate_smooths(record: Record) -> pd.DataFrame:
    """Return a row for each smooth, with its settings and the p-values of its two tests."""
    pvalues = {(test.term, test.hypothesis): test.pvalue for test in record.tests}
    rows = [
        (
            *(term.features.kernel, term.features.sigma2, term.C, term.edf, term.features.size),
            *(term.features.warped, term.capped),
            *(pvalues.get((term.name, test), np.nan) for test in ("no effect", "linear")),
        )
        for term in record.fit.smooths
    ]
    columns = "kernel sigma2 C edf rank warped capped p_no_effect p_linear".split()  # noqa: SIM905
    return pd.DataFrame(rows, [term.name for term in record.fit.smooths], columns)


def find_smooths(record: Record, term: str | None) -> list[int]:
    """Return the indices of the smooths that `term` names; a `by` term has several."""
    names = [smooth.name for smooth in record.fit.smooths]
    if not names:
        raise InputError("This model has no smooth term. Write s(column) in the formula.")
    if term in names:
        return [names.index(term)]
    labels = record.sample_info.smooth_labels
    matches = [
        index
        for index, name in enumerate(names)
        if term is None or name.startswith(f"{term}:") or labels[index] == (term,)
    ]
    if len({labels[index] for index in matches}) != 1:
        raise InputError(f"term must name one smooth among {', '.join(names)}; got {term!r}.")
    return matches


def _estimate_effect(
    record: Record, index: int, inputs: Array, reference: Any
) -> tuple[Wald, Array]:
    """Return a smooth at some inputs, and a row of errors for each draw."""
    smooth, labels = record.fit.smooths[index], record.sample_info.smooth_labels[index]
    features, draws = smooth.features, record.estimate.draws
    design, columns = features.transform(inputs), np.r_[smooth.columns]
    if reference is not None:
        record.require_log_scale()
        origin = _read_points("reference", reference, labels)
        if len(origin) != 1:
            raise InputError(f"reference must be one point; got {len(origin)}.")
        # Beside a linear term in the same input, the smooth is only the departure from the line.
        shared = [i for i, label in enumerate(labels) if label in record.names[1:]]
        design = np.hstack([design - features.transform(origin), (inputs - origin)[:, shared]])
        design[(inputs == origin).all(axis=1)] = 0
        columns = np.array([*columns, *(record.names.index(labels[i]) for i in shared)])
    effect = design @ record.fit.coef[columns]
    if draws is None:
        return Wald(effect, np.full(len(inputs), np.nan), np.inf), np.zeros((2, len(inputs)))
    sample = draws.coef[:, columns]
    errors = (sample - sample.mean(axis=0)) @ design.T
    return Wald(effect, errors.std(axis=0, ddof=1), draws.df), errors


def _estimate_smoothing_error(
    records: Sequence[Record], index: int, inputs: Array, reference: Any, counts: list[int]
) -> SmoothingError:
    """Return the smoothing bias at sharp features, with `counts` draws from each fit."""
    labels, parts = records[0].sample_info.smooth_labels[index], []
    origin = None if reference is None else _read_points("reference", reference, labels)
    for record, count in zip(records, counts, strict=True):
        if (bumps := record.fit.smooths[index].bumps) is None:
            parts.append(SmoothingError(np.zeros((count, len(inputs))), np.zeros(len(inputs))))
        else:
            parts.append(bumps.missed(inputs, count, origin))
    draws, squares = zip(*parts, strict=True)
    return SmoothingError(np.vstack(draws), np.mean(squares, axis=0))


def compute_curve(
    records: Sequence[Record], index: int, at: Any, reference: Any, alpha: float
) -> Curve:
    """Return one smooth, pooled over the fits, with pointwise and simultaneous bands."""
    record = records[0]
    smooth, labels = record.fit.smooths[index], record.sample_info.smooth_labels[index]
    features = smooth.features
    inputs = (
        _build_grid(features.low, features.high) if at is None else _read_points("at", at, labels)
    )
    parts, errors = zip(
        *(_estimate_effect(r, index, inputs, reference) for r in records), strict=True
    )
    wald = pool_estimates(parts, record.residual_df)
    effect, se, _ = wald
    smoothing_error = _estimate_smoothing_error(
        records, index, inputs, reference, [*map(len, errors)]
    )
    bounds = *wald.interval(alpha)[1:], *wald.band(np.vstack(errors), alpha, smoothing_error)[1:]
    interval_columns = dict(
        zip(("ci_lower", "ci_upper", "band_lower", "band_upper"), bounds, strict=True)
    )
    values: dict[str, Any] = {"effect": effect, "se": se, **interval_columns}
    if reference is not None:
        values = {
            k: to_time(v, True) for k, v in {"time_ratio": effect, **interval_columns}.items()
        }
    values["extrapolated"] = ((inputs < features.low) | (inputs > features.high)).any(axis=1)
    return Curve(smooth.name, pd.DataFrame(inputs, columns=list(labels)), pd.DataFrame(values))


def tabulate_curves(
    records: Sequence[Record], term: str | None, at: Any, reference: Any, alpha: float, labels: Any
) -> pd.DataFrame:
    """Return the curves that `term` names, one after another."""
    frames, labeler = [], Labels(records[0], labels)
    for index in find_smooths(records[0], term):
        term_curve = compute_curve(records, index, at, reference, alpha)
        name = pd.Series(labeler.term(term_curve.name), term_curve.inputs.index, name="term")
        frames.append(
            pd.concat(
                [name, term_curve.inputs.rename(columns=labeler.term), term_curve.values], axis=1
            )
        )
    return pd.concat(frames, ignore_index=True)


def _build_grid(low: Array, high: Array) -> Array:
    if len(low) > 2:
        raise InputError(f"A smooth of {len(low)} inputs has no default grid; give points as at=.")
    axes = np.linspace(low, high, 100 if len(low) == 1 else 40).T
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])


def _read_points(name: str, values: Any, labels: tuple[str, ...]) -> Array:
    """Return values of a smooth's inputs with a row for each point."""
    if isinstance(values, pd.DataFrame | dict):
        absent = [label for label in labels if label not in values]
        if absent:
            raise InputError(
                f"{name} has no column {absent[0]!r}, which is an input of the smooth."
            )
        values = np.column_stack(np.broadcast_arrays(*(values[label] for label in labels)))
    points = to_float_array(name, values)
    if points.ndim < 2:
        points = points.reshape((-1, 1) if len(labels) == 1 else (1, -1))
    if points.shape[1:] != (len(labels),) or not points.size or not np.isfinite(points).all():
        raise InputError(f"{name} must give finite values of {', '.join(labels)} at each point.")
    if len(points) > MAX_POINTS:
        raise InputError(f"{name} has {len(points):,} points, past the limit of {MAX_POINTS:,}.")
    return points
