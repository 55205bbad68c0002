"""The training ranges of the numeric inputs of linear terms, against which new rows are checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array, Mask

# Input names, with a column of values for each.
InputBlock = tuple[list[str], Array]

RELATIVE_TOLERANCE = 1e-6  # Covers a round trip through single precision.
# A count or genotype whose second value is in m of n rows has a third in about m² / 4n of them.
# From this m² / n, the absence of a third value shows that the input cannot take one.
MIN_BINARY_EVIDENCE = 20
_SAMPLE_ROW_COUNT = 64


@dataclass(frozen=True)
class InputRanges:
    """The minimum and maximum of each input; none for a model saved before version 0.3.

    Attributes
    ----------
    names : tuple of str
        Columns, or expressions where no single numeric column determines the value.
    minimum, maximum : ndarray
    is_two_valued : ndarray of bool
        Whether the input took no other value.
    is_binary : ndarray of bool
        Whether both values were also frequent, so that a third indicates a different coding.
    """

    names: tuple[str, ...] = ()
    minimum: Array = field(default_factory=lambda: np.empty(0))
    maximum: Array = field(default_factory=lambda: np.empty(0))
    is_two_valued: Mask = field(default_factory=lambda: np.empty(0, bool))
    is_binary: Mask = field(default_factory=lambda: np.empty(0, bool))

    @classmethod
    def from_inputs(cls, blocks: Iterable[InputBlock], counts: Array) -> Self:
        """Measure the training inputs, whose rows have the frequencies `counts`."""
        names, summaries = [], []
        for block_names, values in blocks:
            minimum, maximum = values.min(axis=0), values.max(axis=0)
            sample, minority = values[:_SAMPLE_ROW_COUNT], np.zeros(len(minimum))
            for index in np.flatnonzero(((sample == minimum) | (sample == maximum)).all(axis=0)):
                is_low, is_high = (values[:, index] == end[index] for end in (minimum, maximum))
                if (is_low ^ is_high).all():
                    minority[index] = min(counts @ is_low, counts @ is_high)
            names += block_names
            summaries.append([minimum, maximum, minority])
        if not names:
            return cls()
        minimum, maximum, minority = np.hstack(summaries)
        is_binary = minority**2 >= MIN_BINARY_EVIDENCE * counts.sum()
        return cls(tuple(names), minimum, maximum, minority > 0, is_binary)

    def flag_rows(self, blocks: Iterable[InputBlock], row_count: int) -> Mask:
        """Flag the rows with an input outside its range, given blocks in the training order.

        A binary input may take a fraction between its values, such as its mean. Any other new
        value raises `InputError`.
        """
        flags, start = np.zeros(row_count, dtype=bool), 0
        for names, values in blocks if self.names else ():
            inputs = slice(start, start := start + len(names))
            minimum, maximum = self.minimum[inputs], self.maximum[inputs]
            tolerance = RELATIVE_TOLERANCE * (maximum - minimum)
            is_outside = (values < minimum - tolerance) | (values > maximum + tolerance)
            flags |= is_outside.any(axis=1)
            if (is_binary := self.is_binary[inputs]).any():
                is_inside = (values > minimum + tolerance) & (values < maximum - tolerance)
                is_invalid = is_binary & (is_outside | (is_inside & (values == np.rint(values))))
                if is_invalid.any():
                    row, column = np.argwhere(is_invalid)[0].tolist()
                    raise self._build_error(inputs.start + column, values[row, column])
        return flags

    def validate_setting(self, setting: Mapping[str, Any]) -> None:
        """Raise if `setting` gives a two-valued column a number that it never took."""
        for column, value in setting.items():
            if isinstance(value, Real) and column in self.names:
                index = self.names.index(column)
                ends = np.array([self.minimum[index], self.maximum[index]])
                is_new = np.abs(ends - float(value)).min() > RELATIVE_TOLERANCE * np.ptp(ends)
                if is_new and self.is_two_valued[index]:
                    raise self._build_error(index, float(value))

    def _build_error(self, index: int, value: float) -> InputError:
        return InputError(
            f"{self.names[index]} is {value:g} here, but it takes only the values "
            f"{self.minimum[index]:.10g} and {self.maximum[index]:.10g} in the training data. "
            "Use that coding."
        )
