"""The arrays that a model is fitted to, free of pandas and patsy."""

from dataclasses import dataclass, field, replace

import numpy as np

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.outcome import Outcome
from smaftsvm.support.arrays import Array, Indices

TermColumns = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class AncillaryFormula:
    """The labels of a linear formula for something other than the location.

    Attributes
    ----------
    names : tuple of str
        Of its columns, without the intercept; none for the formula ``"1"``.
    terms : dict
        The indices of each term's columns.
    """

    names: tuple[str, ...] = ()
    terms: TermColumns = field(default_factory=dict)


@dataclass(frozen=True)
class SurvivalData:
    """Validated data.

    Attributes
    ----------
    outcome : Outcome
    covariates : Covariates
    linear_names : tuple of str
        Column labels, without the intercept.
    main_effects : dict
        The indices of the columns of each linear term that is not an interaction.
    weights : ndarray
        Positive. Frequency weights, or else sampling weights with mean 1 over the subjects.
    has_frequency_weights : bool
        Whether each weight is a number of identical subjects.
    groups : ndarray of int or None
        Cluster codes from 0 upwards.
    subjects : ndarray of int or None
        Codes from 0 upwards, if rows are episodes of subjects. A subject's rows do not overlap,
        come in any order, and share their weight and cluster. Only the last can hold an event.
    dispersion : AncillaryFormula or None
        The formula of the scale; None selects it from the data.
    cure : AncillaryFormula or None
        The formula of the cure fraction, if one was given.
    ridges : dict
        The indices of the linear columns that each ``ridge()`` shrinks together.
    tested_terms : dict
        The indices of the linear columns that each term's score test covers.
    """

    outcome: Outcome
    covariates: Covariates
    linear_names: tuple[str, ...]
    main_effects: TermColumns
    weights: Array
    has_frequency_weights: bool = True
    groups: Indices | None = None
    subjects: Indices | None = None
    dispersion: AncillaryFormula | None = None
    cure: AncillaryFormula | None = None
    ridges: TermColumns = field(default_factory=dict)
    tested_terms: TermColumns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def dispersion_names(self) -> tuple[str, ...]:
        """The labels of the dispersion formula's columns."""
        return self.dispersion.names if self.dispersion else ()

    @property
    def units(self) -> Indices | None:
        """Each row's independent unit, which is its cluster or subject; None if it is the row."""
        return self.subjects if self.groups is None else self.groups

    def take(self, rows: Indices) -> "SurvivalData":
        """Return the dataset restricted to `rows`."""

        def renumber_codes(codes: Indices | None) -> Indices | None:
            return None if codes is None else np.unique(codes[rows], return_inverse=True)[1]

        weights, subjects = self.weights[rows], renumber_codes(self.subjects)
        if not self.has_frequency_weights:
            row_fractions = None if subjects is None else 1 / np.bincount(subjects)[subjects]
            weights = weights / np.average(weights, weights=row_fractions)
        return replace(
            self,
            outcome=self.outcome.take(rows),
            covariates=self.covariates.take(rows),
            weights=weights,
            groups=renumber_codes(self.groups),
            subjects=subjects,
        )
