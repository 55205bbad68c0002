"""AIC and likelihood-ratio tests of several fits to the same rows."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from scipy.special import chdtrc

from smaftsvm.data.covariates import Covariates
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array


def _are_comparable(records: Sequence[Record]) -> bool:
    """Return whether the fits have true likelihoods, with the same rounding and visits."""
    names = ("resolution", "visits", "law")
    time_settings = {
        (record.encoder.outcome.rounding, *map(record.fit.settings.get, names))
        for record in records
    }
    return len(time_settings) == 1 and all(
        "all_edf" in record.fit.extras
        and record.sample_info.weights != "sampling"
        and not record.sample_info.n_clusters
        for record in records
    )


def _get_covariates(record: Record) -> Covariates:
    return record.require_training("compare_models").dataset.covariates


def _spans_columns(outer: Array, inner: Array) -> bool:
    """Return whether each inner column is a linear combination of a constant and `outer`."""
    outer, inner = (matrix - matrix.mean(axis=0) for matrix in (outer, inner))
    outer = outer / (np.linalg.norm(outer, axis=0) + 1e-300)
    residuals = (
        inner - outer @ np.linalg.lstsq(outer, inner, rcond=None)[0] if outer.size else inner
    )
    return bool((np.linalg.norm(residuals, axis=0) <= 1e-7 * np.linalg.norm(inner, axis=0)).all())


def _is_nested(small: Record, large: Record) -> bool:
    """Return whether the model of `small` is nested in that of `large`."""
    inner, outer = _get_covariates(small), _get_covariates(large)
    # A curve can be a straight line, and a curve for each level can be one curve.
    has_all_smooths = all(
        any(
            np.array_equal(smooth.values, other.values)
            and (smooth.rows is None or np.array_equal(smooth.rows, other.rows))  # type: ignore[arg-type]
            for other in outer.smooths
        )
        for smooth in inner.smooths
    )
    linear_parts = [
        s.values if s.rows is None else s.values * s.rows[:, None] for s in outer.smooths
    ]
    offsets = [0.0 if design.offset is None else design.offset for design in (inner, outer)]
    offset_difference = np.zeros(len(inner.linear)) + offsets[0] - offsets[1]
    if not (
        has_all_smooths
        and _spans_columns(
            np.hstack([outer.linear, *linear_parts]), np.c_[inner.linear, offset_difference]
        )
    ):
        return False
    # A cure fraction of zero is a boundary value, where the χ² distribution does not hold.
    if ("cure" in small.fit.ancillary) != ("cure" in large.fit.ancillary):
        return False
    for name, submodel in small.fit.ancillary.items():
        other = large.fit.ancillary.get(name)
        if submodel.column_indices is not None and (other is None or other.column_indices is None):
            return False
        if submodel.column_indices is None:
            outer_design = inner.linear[:, :0] if other is None else other.design(name, outer)
            if not _spans_columns(outer_design, submodel.design(name, inner)):
                return False
    return True


def _count_parameters(record: Record) -> float:
    """Return a fit's degrees of freedom, without the error distribution that both fits estimate.

    A departure counts in full: it is shrunk only as far as the same data allow, and its effective
    degrees of freedom would reject a true model too often. Each smooth also chooses its penalty.
    """
    fit = record.fit
    return (
        fit.edf + len(fit.smooths) + sum(len(submodel.coef) for submodel in fit.ancillary.values())
    )


def _test_likelihood_ratio(first: Record, second: Record) -> tuple[float, float, float]:
    # A variance component of zero is a boundary value, where the χ² distribution does not hold.
    if any(record.fit.shrunken or "caveat" in record.fit.settings for record in (first, second)):
        return np.nan, np.nan, np.nan
    if first.fit.settings.get("dist") != second.fit.settings.get("dist"):
        return np.nan, np.nan, np.nan
    forward, backward = _is_nested(first, second), _is_nested(second, first)
    if forward == backward:
        return np.nan, np.nan, np.nan
    small, large = (first, second) if forward else (second, first)
    statistic = max(2 * (large.fit.llf - small.fit.llf), 0.0)
    df = max(_count_parameters(large) - _count_parameters(small), 1.0)
    return statistic, df, float(chdtrc(df, statistic))


def likelihood_columns(records: Sequence[Record], aic: Sequence[float]) -> dict[str, Any]:
    """Return the columns of `compare_models` that these fits support."""
    if not _are_comparable(records):
        return {}
    tests = np.array([(np.nan,) * 3, *starmap(_test_likelihood_ratio, pairwise(records))])
    names = ("lr_statistic", "lr_df", "lr_pvalue") if np.isfinite(tests).any() else ()
    return {"aic": aic} | dict(zip(names, tests.T, strict=False))
