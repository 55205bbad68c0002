"""Partial least squares and ridge regression, each for a stack of weighted responses.

Both are conjugate gradients on the normal equations. Partial least squares with k components is
k steps of them from zero, and ridge regression is their limit once the penalty is added.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, NamedTuple

import numpy as np

from smaftsvm.estimators.regularized.space import Space
from smaftsvm.support.arrays import Array

MAX_COMPONENTS = 40  # The largest number that cross-validation tries.
RIDGE_RATIO = 2.5  # Between neighbouring candidates.
_MAX_RIDGE_STEPS = 40  # Per imputation; the next imputation continues from the result.


class Step(NamedTuple):
    """A conjugate gradient step per response; `image` is the matrix times `direction`."""

    gradient: Array
    direction: Array
    image: Array
    move: Array


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("...i,...i->...", left, right)[..., None]


def _iterate_conjugate_steps(
    multiply: Callable[[Array], Array], gradient: Array, scaling: Array | float = 1.0
) -> Iterator[Step]:
    """Yield steps towards solving ``multiply(x) = gradient``; once it is solved they are zero."""
    negligible = 1e-22 * _dot(gradient, gradient)
    earlier: list[tuple[Array, Array]] = []
    while True:
        gradient = gradient * (_dot(gradient, gradient) > negligible)
        direction = gradient * scaling
        # Orthogonalize against every earlier direction, since rounding errors accumulate.
        for old, old_image in earlier:
            direction = direction - _dot(direction, old_image) * old
        image = multiply(direction)
        length = np.sqrt(np.abs(_dot(direction, image))) + 1e-150
        direction, image = direction / length, image / length
        earlier.append((direction, image))
        distance = _dot(gradient, direction)
        yield Step(gradient, direction, image, distance * direction)
        gradient = gradient - distance * image


def _compute_cross_products(space: Space, weights: Array, values: Array) -> Array:
    """Return the coordinates' weighted sums of products with `values`, about their means."""
    mean = _dot(weights, values) / weights.sum(axis=-1, keepdims=True)
    return (weights * (values - mean)) @ space.coordinates


@dataclass(frozen=True)
class Components:
    """Partial least squares with `value` components."""

    value: int
    name: ClassVar[str] = "n_components"
    # An extra component costs more than a missing one, so it needs a clear improvement.
    has_coarse_grid: ClassVar[bool] = True

    @classmethod
    def candidates(cls, space: Space) -> tuple[list["Rule"], int]:
        """Return the candidate rules, simplest first, and the minimum number to try."""
        max_count = min(len(space.squares), MAX_COMPONENTS)
        return [cls(count) for count in range(1, max_count + 1)], 1

    def is_less_regularized_than(self, other: "Rule") -> bool:
        """Return whether this rule shrinks less than another of its kind."""
        return self.value > other.value

    def _iterate_steps(self, space: Space, weights: Array, response: Array) -> Iterator[Step]:
        def multiply(slopes: Array) -> Array:
            return _compute_cross_products(space, weights, slopes @ space.coordinates.T)

        return islice(
            _iterate_conjugate_steps(multiply, _compute_cross_products(space, weights, response)),
            self.value,
        )

    def compute_change(
        self, space: Space, weights: Array, slopes: Array, fitted: Array, error: Array
    ) -> Array:
        """Return what refitting to ``fitted + error`` adds to `slopes`, whose fit is `fitted`."""
        return sum(
            (step.move for step in self._iterate_steps(space, weights, fitted + error)), -slopes
        )

    def decompose(self, space: Space, response: Array) -> tuple[Array, Array, Array]:
        """Return the scores, loadings and weights of one response, with a row per component."""
        gradient, direction, image, _ = map(
            np.array, zip(*self._iterate_steps(space, space.weights, response), strict=True)
        )
        weights = gradient / (np.sqrt(_dot(gradient, gradient)) + 1e-150)
        size = _dot(direction, weights)
        scores = direction @ space.coordinates.T / np.where(size == 0, 1.0, size)
        return scores, image * size, weights

    def edf(self, space: Space, response: Array) -> float:
        """Return the trace of the fit's derivative in the response, without the intercept.

        The components are built from the response, so this can be far above their number.
        """
        steps = list(self._iterate_steps(space, space.weights, response))
        fitted_gradient = sum(step.move for step in steps) * space.squares
        target = steps[0].gradient
        left = 1 - np.divide(fitted_gradient, target, out=np.zeros_like(target), where=target != 0)
        leverage = sum(step.direction * step.image for step in steps)
        return float(np.clip(np.sum(1 - left + 2 * leverage * left), self.value, len(target)))


@dataclass(frozen=True)
class Ridge:
    """Least squares plus `value` times the sum of the squared standardized slopes."""

    value: float
    name: ClassVar[str] = "ridge"
    has_coarse_grid: ClassVar[bool] = False

    @classmethod
    def candidates(cls, space: Space) -> tuple[list["Rule"], int]:
        """Return the candidate rules, simplest first, and the minimum number to try."""
        values = 30 * space.squares[-1] / RIDGE_RATIO ** np.arange(40)
        values = values[values > 1e-4 * space.squares[0]]
        # Between a dominant eigenvalue and the rest, the score can have a long plateau.
        min_candidates = int(np.sum(values > np.median(space.squares)))
        return [cls(float(value)) for value in values], min_candidates

    def is_less_regularized_than(self, other: "Rule") -> bool:
        """Return whether this rule shrinks less than another of its kind."""
        return self.value < other.value

    def compute_change(
        self, space: Space, weights: Array, slopes: Array, fitted: Array, error: Array
    ) -> Array:
        """Return what refitting to ``fitted + error`` adds to `slopes`, whose fit is `fitted`."""

        def multiply(slopes: Array) -> Array:
            return (
                _compute_cross_products(space, weights, slopes @ space.coordinates.T)
                + self.value * slopes
            )

        gradient = _compute_cross_products(space, weights, error) - self.value * slopes
        # This preconditioner is the exact inverse under the dataset's weights.
        steps = _iterate_conjugate_steps(multiply, gradient, 1 / (space.squares + self.value))
        total = np.zeros_like(slopes)
        for step in islice(steps, _MAX_RIDGE_STEPS):
            total += step.move
            if (step.move**2 @ space.squares <= 1e-4 * (total**2 @ space.squares)).all():
                break
        return total

    def edf(self, space: Space, response: Array) -> float:
        """Return the trace of the hat matrix, without the intercept."""
        return float(np.sum(space.squares / (space.squares + self.value)))


Rule = Components | Ridge
