"""The fixed basis functions against which a smooth is tested."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_weighted_cross
from smaftsvm.terms.features import select_term_rows
from smaftsvm.terms.kernel_term import Term

# With fewer, the test loses its nominal size or its power.
EVENTS_PER_FUNCTION, CLUSTERS_PER_FUNCTION = 8, 3
MAX_FUNCTIONS = 64  # In one test, unless that is fewer than one for each input.


@dataclass(frozen=True)
class SmoothBasis:
    """A smooth's linear functions and leading principal components, orthonormal on its bins.

    Attributes
    ----------
    term : Term
    nonlinear_coef, linear_coef : ndarray
        Each function's coefficients on the principal components, and on the inputs less `centre`.
    centre : ndarray
    hypotheses : dict
        For each hypothesis, the indices of the fitted functions and of the tested ones, in order.
    counts : list of int
        The number of leading functions in each nested test.
    """

    term: Term
    nonlinear_coef: Array
    linear_coef: Array
    centre: Array
    hypotheses: dict[str, tuple[Indices, Indices]]
    counts: list[int]

    def __len__(self) -> int:
        return len(self.nonlinear_coef)

    def write(self, rows: slice, out: Array) -> None:
        """Write the functions' values on `rows` to the zero array `out`, one function to a row."""
        term_rows, indices = self.term.locate_rows(rows)
        values = self.linear_coef @ (self.term.values[term_rows] - self.centre).T
        values += self.term.evaluate_leading_basis(self.nonlinear_coef, term_rows)
        out[:, indices] = values


def stack_bases(bases: Sequence[SmoothBasis], rows: slice) -> Array:
    """Return the functions of all `bases` as columns, evaluated on `rows`."""
    columns, first = np.zeros((sum(map(len, bases)), rows.stop - rows.start)), 0
    for basis in bases:
        basis.write(rows, columns[first : first + len(basis)])
        first += len(basis)
    return columns.T


def _select_basis_sizes(term: Term, rows: WeightedResponse) -> list[int]:
    units = select_term_rows(
        rows.weights * rows.event if rows.has_frequency_weights else rows.event, term.smooth
    ).sum()
    if rows.groups is not None:
        units = min(units, (rows.groups.max() + 1) * EVENTS_PER_FUNCTION / CLUSTERS_PER_FUNCTION)
    counts = [term.values.shape[1] * count for count in (1, 2, 4, 8)]
    max_count = min(units / EVENTS_PER_FUNCTION, MAX_FUNCTIONS)
    return [count for count in counts if count <= max_count] or counts[:1]


def build_smooth_basis(term: Term, rows: WeightedResponse) -> SmoothBasis:
    """Return the test basis of one smooth."""
    bins, inputs, counts = term.bins, term.values.shape[1], _select_basis_sizes(term, rows)
    order = [
        *term.linear_inputs,
        *(index for index in range(inputs) if index not in term.linear_inputs),
    ]
    centre = bins.weights @ bins.points / bins.weights.sum()
    components = term.get_leading_basis(least_share=1e-9)[:, : counts[-1] + inputs]
    raw = np.hstack([(bins.points - centre)[:, order], components])
    gram = compute_weighted_cross(raw, bins.weights, raw)
    # Gram-Schmidt on the cross-products, skipping linearly dependent functions.
    mixing, kept = np.zeros((len(gram), 0)), []
    for index, vector in enumerate(np.eye(len(gram))):
        vector = vector - mixing @ (gram[index] @ mixing)
        if (square := vector @ gram @ vector) > 1e-9 * gram[index, index] + 1e-300:
            mixing = np.column_stack([mixing, vector / np.sqrt(square)])
            kept.append(index)
    sources = np.array(kept, dtype=np.intp)
    is_new = sources >= len(term.linear_inputs)
    mixing, indices, linear_count = (
        mixing.T[is_new],
        np.arange(is_new.sum()),
        int((sources[is_new] < inputs).sum()),
    )
    hypotheses = {"no effect": (indices[:0], indices[: counts[-1]])}
    if term.smooth.spec.kernel != "linear":
        hypotheses["linear"] = indices[:linear_count], indices[linear_count:][: counts[-1]]
    return SmoothBasis(
        term, mixing[:, inputs:], mixing[:, np.argsort(order)], centre, hypotheses, counts
    )
