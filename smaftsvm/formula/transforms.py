"""Stateful transforms, fitted on the training rows: centering, scaling and spline bases.

Each is stored as the keyword arguments that determine it, so that a saved model holds no patsy
object. `counts` are frequency weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy

from smaftsvm.errors import InputError
from smaftsvm.formula.limits import check_size
from smaftsvm.formula.parsing import parse_call
from smaftsvm.formula.values import as_numbers, check_finite, to_array
from smaftsvm.support.arrays import Array

Settings = dict[str, Any]


def _fit_center(counts: Array, x: Array) -> Settings:
    return {"mean": np.average(x, axis=0, weights=counts), "deviation": 1.0}


def _fit_standardize(
    counts: Array, x: Array, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Settings:
    mean = np.average(x, axis=0, weights=counts)
    deviation = np.sqrt(counts @ (x - mean) ** 2 / (counts.sum() - ddof))
    if rescale and np.any(np.ptp(x, axis=0) == 0):
        raise InputError("its input is constant")
    return {"mean": mean if center else 0.0, "deviation": deviation if rescale else 1.0}


def _shift_and_scale(x: Array, mean: Any, deviation: Any) -> Array:
    return (x - mean) / deviation


def _compute_quantiles(x: Array, counts: Array, knot_count: int) -> Array:
    """Return evenly spaced interior quantiles of `x`, with frequency weights `counts`."""
    order = np.argsort(x)
    ends = np.cumsum(counts[order]).round(6)  # a subject's fractions sum to an integer
    ranks = np.linspace(0, ends[-1] - 1, knot_count + 2)[1:-1]
    below, above = (x[order[ends.searchsorted(f(ranks), "right")]] for f in (np.floor, np.ceil))
    return below + (above - below) * (ranks % 1)


def _count_knots(rows: int, df: Any, knots: Any, base_df: int) -> int:
    """Return the number of interior knots; the basis has `base_df` columns without any."""
    if df is None and knots is None:
        raise InputError("it needs df= or knots=")
    if df is not None and df < max(base_df, 1):
        raise InputError(f"df must be at least {max(base_df, 1)}")
    knot_count = len(knots) if df is None else df - base_df
    if knots is not None and len(knots) != knot_count:
        raise InputError(f"df={df} needs {knot_count} knots, not {len(knots)}")
    check_size(max(rows, knot_count + base_df), knot_count + base_df, "its basis")
    return knot_count


def _get_bounds(x: Array, lower: float | None, upper: float | None) -> Settings:
    return {
        "lower_bound": float(x.min() if lower is None else lower),
        "upper_bound": float(x.max() if upper is None else upper),
    }


def _fit_bs(
    counts: Array,
    x: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Settings:
    knot_count = _count_knots(len(x), df, knots, degree + bool(include_intercept))
    if knots is None:
        knots = _compute_quantiles(x, counts, knot_count)
        if _has_tied_knots(knots, x, degree):
            smaller_counts = range(min(knot_count, 50) - 1, -1, -1)
            max_count = next(
                n
                for n in smaller_counts
                if not _has_tied_knots(_compute_quantiles(x, counts, n), x, degree)
            )
            raise InputError(
                "its knots coincide, because many rows share a value. Lower it to "
                f"df={(df or 0) - knot_count + max_count}, or use s()"
            )
    return {
        "knots": np.array(knots, dtype=float),
        "degree": degree,
        "include_intercept": include_intercept,
        **_get_bounds(x, lower_bound, upper_bound),
    }


def _has_tied_knots(knots: Array, x: Array, degree: int) -> bool:
    """Return whether tied knots would make a column of the basis identically zero."""
    is_tied = knots[degree + 1 :] == knots[: max(len(knots) - degree - 1, 0)]
    return bool(len(knots) and (knots[0] <= x.min() or knots[-1] >= x.max() or is_tied.any()))


def _evaluate_bs(x: Array, **settings: Any) -> Array:
    lower, upper = settings["lower_bound"], settings["upper_bound"]
    outside = x[(x < lower) | (x > upper)]
    if len(outside):
        raise InputError(
            f"{len(outside):,} of the values, such as {outside[0]:g}, lie outside its outer "
            f"knots, {lower:g} and {upper:g}. Fit with a wider lower_bound= and upper_bound=, "
            "or use s() or cr(), which extrapolate"
        )
    return patsy.bs(x, **settings)


def _fit_cubic(
    basis: Callable[..., Array],
    counts: Array,
    x: Array,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> Settings:
    constrained = 0 if constraints is None else len(np.atleast_2d(constraints))
    knot_count = _count_knots(len(x), df, knots, (2 if basis is patsy.cr else 1) - constrained)
    settings = _get_bounds(x, lower_bound, upper_bound)
    if knots is None:
        inside = np.unique(x[(x >= settings["lower_bound"]) & (x <= settings["upper_bound"])])
        knots = _compute_quantiles(inside, np.ones(len(inside)), knot_count)
    settings["knots"] = np.array(knots, dtype=float)
    return {**settings, **_constrain(partial(basis, x, **settings), counts, constraints)}


def _fit_te(counts: Array, *margins: Array, constraints: Any = None) -> Settings:
    columns = np.prod([margin[0].size for margin in margins], dtype=float)
    check_size(len(counts), int(columns), "its basis")
    return _constrain(partial(patsy.te, *margins), counts, constraints)


def _constrain(free_basis: Callable[[], Array], counts: Array, constraints: Any) -> Settings:
    if isinstance(constraints, str) and constraints == "center":
        constraints = np.average(free_basis(), axis=0, weights=counts)
    return {"constraints": None if constraints is None else np.array(constraints, dtype=float)}


# Name -> (function that fits the settings, function that applies them).
TRANSFORMS: dict[str, tuple[Callable[..., Settings], Callable[..., Array]]] = {
    "center": (_fit_center, _shift_and_scale),
    "standardize": (_fit_standardize, _shift_and_scale),
    "scale": (_fit_standardize, _shift_and_scale),
    "bs": (_fit_bs, _evaluate_bs),
    "cr": (partial(_fit_cubic, patsy.cr), patsy.cr),
    "cc": (partial(_fit_cubic, patsy.cc), patsy.cc),
    "te": (_fit_te, patsy.te),
}


@dataclass(frozen=True)
class TransformCalls:
    """The calls to transforms in one evaluation of an expression.

    Attributes
    ----------
    code : str
    index : pandas.Index
    allows_missing : bool
        Whether an input may have missing values, which are skipped.
    settings : list of dict
        In training (`counts` given) each call appends its settings; otherwise it pops them.
    counts : ndarray or None
    """

    code: str
    index: pd.Index
    allows_missing: bool
    settings: list[Settings]
    counts: Array | None

    def run(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        """Call one transform."""
        settings, counts = self.settings, self.counts
        fit, apply = TRANSFORMS[name]
        split = len(arguments) if name == "te" else 1
        inputs = [as_numbers(to_array(x), "its input") for x in arguments[:split]]
        observed: Any = slice(None)
        if self.allows_missing:
            observed = ~np.isnan(np.column_stack(inputs)).any(axis=1)
            if counts is None and not observed.any():
                del settings[0]
                return pd.Series(np.full(len(self.index), np.nan))
            inputs = [numbers[observed] for numbers in inputs]
        for numbers in inputs:
            check_finite(numbers, "its input", self.index[observed])
        if counts is not None:
            if name == "te" and all(numbers.ndim == 1 for numbers in inputs):
                call = parse_call("te", self.code)
                raise InputError(
                    "of plain columns it is only their product. For a smooth surface write "
                    f"s({', '.join(call.arguments) if call else 'z1, z2'})"
                )
            settings.append(fit(counts[observed], *inputs, *arguments[split:], **options))
        result = apply(*inputs, **(settings.pop(0) if counts is None else settings[-1]))
        if len(result) < len(self.index):
            observed_result, result = result, np.full((len(self.index), *result.shape[1:]), np.nan)
            result[observed] = observed_result
        return pd.Series(result) if result.ndim == 1 else result
