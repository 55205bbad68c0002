"""The fitted formula, which encodes new data as it did the training data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from smaftsvm.data.covariates import Covariates, LevelInput
from smaftsvm.data.outcome import Outcome
from smaftsvm.errors import InputError
from smaftsvm.formula.design import Layout
from smaftsvm.formula.expressions import flag_missing_values
from smaftsvm.formula.factors import Factor
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.messages import format_list, format_rows
from smaftsvm.formula.outcome import Surv
from smaftsvm.formula.ranges import InputBlock, InputRanges
from smaftsvm.formula.smooths import Smooth
from smaftsvm.formula.table import Table, as_frame, drop_duplicate_columns, is_unnamed, name_columns
from smaftsvm.support.arrays import Array, Mask

_BLOCK_CELL_COUNT = 2**20


@dataclass(frozen=True)
class Encoded:
    """New data, ready for prediction.

    Attributes
    ----------
    covariates : Covariates
        Of the complete rows only.
    complete : ndarray of bool
        Which of all the rows have no missing covariate.
    index : pandas.Index
        Of all the rows.
    paths : Paths or None
        The rows' subjects and start times, for time-varying covariates.
    is_out_of_range : ndarray of bool or None
        Which complete rows have a linear input outside its training range. None for training rows.
    """

    covariates: Covariates
    complete: Mask
    index: pd.Index
    paths: Paths | None = None
    is_out_of_range: Mask | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """Converts new data to covariates with the training transforms. It stores no rows.

    Attributes
    ----------
    formula : str
    dispersion, cure : str or None
        The formulas of the dispersion and cure submodels, without ``~``.
    offsets : tuple of str
        The factors whose sum is the offset.
    id : str or None
        The column that identifies the subject of each episode.
    array_columns : tuple of str or None
        The names of the columns of a bare array, if the model was built from arrays.
    ranges : InputRanges
    """

    formula: str
    dispersion: str | None
    outcome: Surv
    factors: dict[str, Factor]
    linear: Layout
    smooths: tuple[Smooth, ...]
    dispersion_layout: Layout
    cure: str | None
    cure_layout: Layout
    offsets: tuple[str, ...]
    id: str | None
    array_columns: tuple[str, ...] | None = None
    ranges: InputRanges = field(default_factory=InputRanges)

    @property
    def outcome_name(self) -> str:
        """The left-hand side, such as ``Surv(time, status)``."""
        return self.outcome.name

    @property
    def transform(self) -> str:
        """The response transform: "log" or "identity"."""
        return self.outcome.transform

    @property
    def linear_names(self) -> tuple[str, ...]:
        """The labels of the linear columns, without the intercept."""
        return self.linear.names

    @property
    def dispersion_names(self) -> tuple[str, ...]:
        """The labels of the dispersion formula's columns, without the intercept."""
        return self.dispersion_layout.names

    @property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The indices of each linear term's columns."""
        return self.linear.terms

    @property
    def dispersion_terms(self) -> dict[str, tuple[int, ...]]:
        """The indices of each dispersion term's columns."""
        return self.dispersion_layout.terms

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data that a prediction needs."""
        used = [c for factor in self.factors.values() for c in factor.expression.columns.values()]
        return tuple(dict.fromkeys([*self.linear.numeric_columns, *used, *self._numeric_columns]))

    @property
    def _numeric_columns(self) -> list[str]:
        return [
            *self.linear.numeric_columns,
            *self.dispersion_layout.numeric_columns,
            *self.cure_layout.numeric_columns,
        ]

    def encode(self, new: Any) -> Encoded:
        """Build the covariates of new rows.

        Parameters
        ----------
        new : DataFrame or mapping
            Needs the covariates' columns only. A model built from arrays also takes an array
            with the columns of x and then those of z. With the columns of the model's id and
            start, the rows are the subjects' paths.

        Returns
        -------
        Encoded
        """
        if self.array_columns is not None and is_unnamed(new):
            new = self._name_array(new, self.array_columns)
        source = Table(as_frame(new))
        rows = source.select(self.columns)
        expressions = [factor.expression for factor in self.factors.values()]
        complete = ~rows.combine_masks(
            flag_missing_values(rows, self._numeric_columns, expressions)
        )
        table = rows.where(complete)
        values = {
            code: factor.encode(table) if len(table) else np.empty(0)
            for code, factor in self.factors.items()
        }
        covariates = self.assemble(table, values)
        flags = self.ranges.flag_rows(self.iterate_inputs(table, values, covariates), len(table))
        return Encoded(covariates, complete, rows.index, self._read_paths(source), flags)

    def iterate_inputs(
        self, table: Table, values: Mapping[str, Any], covariates: Covariates
    ) -> Iterator[InputBlock]:
        """Yield the numeric inputs of the linear, dispersion and cure terms, in a fixed order."""
        if not len(table):
            return
        layouts = self.linear, self.dispersion_layout, self.cure_layout
        matrices = covariates.linear, covariates.dispersion, covariates.cure
        block_width = max(_BLOCK_CELL_COUNT // len(table), 1)
        for layout, matrix in zip(layouts, matrices, strict=True):
            for names in batched(layout.numeric_columns, block_width, strict=False):
                yield list(names), matrix[:, [layout.numeric_columns[name] for name in names]]
        codes = (code for layout in layouts for block in layout.blocks for code in block.factors)
        for code in dict.fromkeys(codes):
            if self.factors[code].levels is not None:
                continue
            expression = self.factors[code].expression
            column, *others = dict.fromkeys(expression.columns.values())
            kind = expression.types.get(column, {}).get("kind")
            # A column is checked in preference to its transform, which may peak between its values.
            if expression.code in expression.columns:
                yield [column], values[code][:, None]
            elif kind in ("whole", "float") and not (others or expression.is_traced):
                yield [column], np.asarray(expression.read(table, column), float)[:, None]
            elif values[code].ndim == 1:
                yield [code], values[code][:, None]

    def _read_paths(self, source: Table) -> Paths | None:
        if self.id is None or not len(source):
            return None
        start = self.outcome.parts["start"]
        columns = [self.id, *start.columns.values()]
        if not all(column in source.positions for column in columns):
            return None
        rows = source.select(columns)
        if (is_missing := rows.combine_masks(flag_missing_values(rows, [self.id], [start]))).any():
            raise InputError(
                f"{self.id} or {start.code} is missing in {format_rows(is_missing, rows.index)}, "
                f"so they belong to no path. Fill them in, or drop the column {self.id} to predict "
                "each row as a subject with time-constant covariates."
            )
        paths = Paths.read(rows, self.id, self.outcome.read_starts(rows))
        earlier, later = paths.consecutive_pairs
        paths.check_no_overlap(paths.starts[earlier] == paths.starts[later], rows.index)
        return paths

    def assemble(self, table: Table, values: Mapping[str, Any]) -> Covariates:
        """Build the covariates from the numbers and level codes of the factors."""
        curves = [curve for smooth in self.smooths for curve in smooth.curves(self.factors, values)]
        offsets = [values[code] for code in self.offsets]
        return Covariates(
            self.linear.build(table, values),
            tuple(curves),
            self.dispersion_layout.build(table, values),
            self.cure_layout.build(table, values),
            np.sum(offsets, axis=0) if offsets else None,
            tuple(
                LevelInput(code, np.asarray(values[code], np.intp), len(factor.levels or ()))
                for code, factor in self.factors.items()
                if factor.allows_unseen
            ),
        )

    def encode_outcome(self, new: Any) -> tuple[Outcome, Mask]:
        """Read the outcome of new rows.

        Parameters
        ----------
        new : DataFrame or mapping

        Returns
        -------
        outcome : Outcome
            Of all the rows.
        is_observed : ndarray of bool
            False where the outcome is missing or uninformative, as when censored at time 0.
        """
        surv, source = self.outcome, Table(as_frame(new))
        ids = [self.id] if self.id is not None and self.id in source.positions else []
        rows = source.select([*surv.columns, *ids])
        is_observed = ~rows.combine_masks(surv.flag_missing(rows) | rows.missing(ids))
        table = rows.where(is_observed)

        def pad_values(values: Array | Mask, fill: float) -> Array:
            full = np.full(len(rows), fill)
            full[is_observed] = values
            return full

        logged = self.transform == "log"
        empty = Outcome(np.full(len(rows), np.nan), np.full(len(rows), np.inf), logged=logged)
        if not len(table):
            return empty, is_observed
        times, paths = surv.encode(table), None
        informative = ~table.combine_masks(times.flag_uninformative(surv.max_zero_time))
        is_observed[is_observed] = informative
        table, times = table.where(informative), times.where(informative)
        if not len(table):
            return empty, is_observed
        if ids and times.start is not None:
            paths = Paths.read(table, ids[0], times.start)
            paths.validate_episodes(times, table.index)
        observed = surv.build_outcome(times, paths)
        outcome = replace(
            observed,
            lower=pad_values(observed.lower, np.nan),
            upper=pad_values(observed.upper, np.inf),
            entry=None if observed.entry is None else pad_values(observed.entry, -np.inf),
            continued=None
            if observed.continued is None
            else pad_values(observed.continued, 0) == 1,
        )
        return outcome, is_observed

    @staticmethod
    def _name_array(new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        frame = name_columns(new, "new")
        if frame.shape[1] == 1 < len(names) == len(frame):  # one row, given as a vector
            frame = frame.T.reset_index(drop=True)
        if frame.shape[1] != len(names):
            raise InputError(
                f"The new array must have the {len(names)} columns of x and then z "
                f"({format_list(names)}), but it has {frame.shape[1]}."
            )
        return drop_duplicate_columns(frame.set_axis(names, axis=1))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Encoder":
        # It is immutable, and copying its expressions would drop the user's local functions.
        return self

    def __repr__(self) -> str:
        return f"Encoder({self.formula!r})"
