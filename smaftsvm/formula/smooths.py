"""The ``s()`` terms: their options, and their inputs for each curve."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from smaftsvm.data.covariates import KERNELS, SmoothInput, SmoothSpec
from smaftsvm.errors import InputError
from smaftsvm.formula.environment import Environment
from smaftsvm.formula.expressions import evaluate_option
from smaftsvm.formula.factors import Factor, FittedFactor, split_categorical
from smaftsvm.formula.limits import MAX_CURVES, MAX_DEGREE, MAX_MAGNITUDE, MAX_RANK
from smaftsvm.formula.messages import format_list, quote_name
from smaftsvm.formula.parsing import Call, get_column_name
from smaftsvm.formula.values import look_like_numbers, suggest_numeric_conversion
from smaftsvm.support.arrays import Array
from smaftsvm.terms.features import select_term_rows
from smaftsvm.terms.kernels import WITH_BANDWIDTH

_OPTIONS = tuple(field.name for field in fields(SmoothSpec))
_KERNELS_USING = {"sigma2": WITH_BANDWIDTH, "degree": ("polynomial",)}


@dataclass(frozen=True)
class Smooth:
    """One ``s()`` term. `inputs` and `by` are factor expressions; `by` is a ``C()`` call."""

    inputs: tuple[str, ...]
    spec: SmoothSpec
    by: str | None

    @property
    def name(self) -> str:
        """The term without its options."""
        return f"s({', '.join(self.inputs)})"

    def curves(self, factors: Mapping[str, Factor], values: Mapping[str, Any]) -> list[SmoothInput]:
        """Return the inputs of each curve, from the factors' numbers and level codes."""
        inputs = np.array([values[code] for code in self.inputs], dtype=float).T
        if self.by is None:
            return [SmoothInput(self.name, self.inputs, inputs, self.spec)]
        by = factors[self.by]
        return [
            SmoothInput(
                f"{self.name}:{by.expression.code}[{level}]",
                self.inputs,
                inputs,
                self.spec,
                values[self.by] == position,
            )
            for position, level in enumerate(by.levels or ())
        ]


def read_smooths(calls: tuple[Call, ...], environment: Environment) -> tuple[Smooth, ...]:
    """Read the ``s()`` calls of a formula, none of which may repeat another."""
    smooths: dict[Any, Smooth] = {}
    for call in calls:
        options = dict(call.keywords)
        by = _parse_by_factor(options.pop("by", "None"), environment)
        name = f"s({', '.join(call.arguments)})"
        inputs = frozenset(get_column_name(code) or code for code in call.arguments)
        if not inputs or len(inputs) < len(call.arguments):
            raise InputError(f"{name} needs one or more different inputs, as in s(z) or s(z1, z2).")
        values = {option: evaluate_option(code, environment) for option, code in options.items()}
        key = inputs, by and split_categorical(by)[0]
        if key in smooths:
            raise InputError(f"The smooth {name} is repeated; keep one.")
        smooths[key] = Smooth(call.arguments, build_smooth_spec(values, len(inputs), name), by)
    return tuple(smooths.values())


def _parse_by_factor(code: str, environment: Environment) -> str | None:
    if code == "None":
        return None
    if code[0] in "\"'":
        code = quote_name(str(evaluate_option(code, environment)))
    return code if split_categorical(code)[1] is not None else f"C({code})"


def build_smooth_spec(options: Mapping[str, Any], inputs: int, name: str) -> SmoothSpec:
    """Validate a smooth's options and return them; None selects an option's default."""
    unrecognized = [option for option in options if option not in _OPTIONS]
    if unrecognized:
        raise InputError(
            f"{name} has no option {format_list(unrecognized)}. The options are "
            f"{', '.join(_OPTIONS)} and, in a formula, by."
        )
    specified = {
        option: value.item() if isinstance(value, np.generic) else value
        for option, value in options.items()
        if value is not None
    }
    spec = SmoothSpec(**specified)
    requirements = {
        "kernel": (isinstance(spec.kernel, str) and spec.kernel in KERNELS, f"one of {KERNELS}"),
        "sigma2": (_is_within(spec.sigma2, Real, 1 / MAX_MAGNITUDE, MAX_MAGNITUDE), "positive"),
        "scale": (isinstance(spec.scale, bool), "True or False"),
        "degree": (
            _is_within(spec.degree, Integral, 1, MAX_DEGREE),
            f"a whole number from 1 to the limit of {MAX_DEGREE}",
        ),
        "rank": (
            _is_within(spec.rank, Integral, 1, MAX_RANK),
            f"a whole number from 1 to the limit of {MAX_RANK:,}",
        ),
    }
    for option, (is_valid, requirement) in requirements.items():
        if option in specified and not is_valid:
            raise InputError(
                f"In {name}, {option} must be {requirement}, not {specified[option]!r}."
            )
        if option in specified and spec.kernel not in _KERNELS_USING.get(option, KERNELS):
            raise InputError(
                f"In {name}, {option} does not apply to the {spec.kernel} kernel, only to "
                f"{format_list(_KERNELS_USING[option])}. Leave it out, or change the kernel."
            )
    if spec.kernel == "cubic" and inputs > 1:
        raise InputError(
            f"The cubic kernel takes one input, but {name} has {inputs}. "
            'Use kernel="gaussian" for a surface, or one s() for each input.'
        )
    return spec


def _is_within(value: Any, kind: type, low: float, high: float) -> bool:
    return not isinstance(value, bool) and isinstance(value, kind) and low <= value <= high  # type: ignore[operator]


def check_smooth(smooth: Smooth, fitted: Mapping[str, FittedFactor]) -> None:
    """Raise if an input is not one numeric column, or ``by=`` exceeds `MAX_CURVES`."""
    for code in smooth.inputs:
        levels = fitted[code].levels
        if levels is not None and len(levels) > 2 and look_like_numbers(levels):
            raise InputError(
                f"{smooth.name} needs numbers, but {code} holds them as a category, as a Stata or "
                "SPSS file with value labels gives them. "
                f"{suggest_numeric_conversion(levels, code)}."
            )
        if levels is not None:
            raise InputError(
                f"{smooth.name} needs numbers, but {code} is categorical or binary. "
                f"Write {code} as a linear term, or s(z, by={code}) for a curve per level."
            )
        if fitted[code].width > 1:
            raise InputError(
                f"Each input of {smooth.name} must be one column, but {code} has "
                f"{fitted[code].width}. Write {code} as a linear term."
            )
    curves = len(fitted[smooth.by].levels or ()) if smooth.by else 1
    if curves > MAX_CURVES:
        raise InputError(
            f"by= gives {smooth.name} a curve for each of the {curves:,} levels of {smooth.by}, "
            f"but the limit is {MAX_CURVES}. For a numeric variable write a surface, s(z1, z2)."
        )


def check_curve(curve: SmoothInput) -> None:
    """Raise if an input of the curve has fewer than three distinct values."""
    values = select_term_rows(curve.values, curve)
    for label, column in zip(curve.labels, values.T, strict=True):
        if not _has_three_values(column):
            kind = "constant" if column.min() == column.max() else "binary"
            raise InputError(
                f"{curve.name} needs at least 3 distinct values, but {label} is {kind} in its "
                f"{len(column):,} rows. Write {label} as a linear term, or leave it out."
            )


def _has_three_values(column: Array) -> bool:
    return bool(((column > column.min()) & (column < column.max())).any())
