"""The interface between a penalized term and the selection of smoothing parameters."""

from dataclasses import dataclass
from typing import Protocol

from smaftsvm.support.arrays import Array, Indices
from smaftsvm.terms.bins import BinnedFit, Bins
from smaftsvm.terms.design import Block, LazyBlock


@dataclass(frozen=True)
class Candidate:
    """A kernel and a bandwidth. A term with no bandwidth to select has only the default.

    Attributes
    ----------
    step : float
        The logarithm of σ² over the inputs' variance, to the base `BANDWIDTH_RATIO`.
    warped : bool
    kernel : str or None
        A rough kernel that replaces the specified one.
    """

    step: float = 0
    warped: bool = False
    kernel: str | None = None


@dataclass(frozen=True)
class BandwidthGrid:
    """Bandwidths to evaluate: from step `first` up, and down to `min_step` if needed.

    `rough_candidates` are evaluated if those bandwidths show lack of fit.
    """

    warped: bool
    first: int
    min_step: int
    rough_candidates: tuple[Candidate, ...] = ()


@dataclass(frozen=True)
class PosteriorComponent:
    """One candidate's component of the posterior mixture, in the units of C.

    The coefficients' second moment, times the candidate's probability, is
    ``covariance_root @ covariance_root.T + means @ means.T``.
    """

    candidate: Candidate
    covariance_root: Array
    means: Array


class PenalizedTerm(Protocol):
    """Columns whose coefficients share the penalty ``1 / C``.

    Attributes
    ----------
    rows : ndarray of int or None
        The rows on which the columns are not zero, if not all.
    bins : Bins
        Those rows, grouped where their columns are equal.
    bandwidth_grids : tuple of BandwidthGrid
        Empty if there is only C to choose.
    """

    rows: Indices | None
    bins: Bins
    bandwidth_grids: tuple[BandwidthGrid, ...]

    def penalized(self, candidate: Candidate) -> Array:
        """Return the penalized columns, with a row for each bin."""

    def unpenalized(self, is_adjusted: bool) -> Array:
        """Return the unpenalized columns; with the confounding adjustment if `is_adjusted`."""

    def block(self, candidate: Candidate, C: float = 1.0) -> Block:
        """Return a candidate's unadjusted columns on all rows."""

    def finalize(
        self,
        candidate: Candidate,
        fit: BinnedFit,
        min_edf: float,
        components: list[PosteriorComponent],
    ) -> Block | LazyBlock:
        """Return the adjusted block, which may omit directions with edf below `min_edf`."""

    def expand_to_all_rows(self, candidate: Candidate) -> "PenalizedTerm":
        """Return a term that evaluates `candidate` on all rows, if `bins` covers a sample."""
