"""The Demmler-Reinsch decomposition, which evaluates a term at every C on the working model."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.linalg import lapack

from smaftsvm.smoothing.others import OtherTerms
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_inverse_root, compute_weighted_cross
from smaftsvm.terms.interface import BinnedFit, Candidate, PenalizedTerm


@dataclass(frozen=True)
class Spectrum:
    """A term's information and score in each eigendirection, adjusted for the other terms.

    Attributes
    ----------
    information, linear_term : ndarray
    directions : ndarray
        The eigenvectors, as columns.
    variance : float
        The curve's mean variance over its rows, if each coefficient has a variance of one.
    capacity : float
        The information that the term would have with no others, and with even weights.
    """

    information: Array
    linear_term: Array
    directions: Array
    variance: float
    capacity: float

    def evaluate(self, C: Array, dispersion: float) -> tuple[Array, Array, Array]:
        """Return at each C the edf, the reduction in loss and the log marginal likelihood."""
        precision_ratio = 1 + C[:, None] * self.information
        posterior_variance, squares = C[:, None] / precision_ratio, self.linear_term**2
        explained = posterior_variance @ squares
        improvement = (explained + (posterior_variance / precision_ratio) @ squares) / 2
        log_marginal = (explained / dispersion - np.log(precision_ratio).sum(axis=1)) / 2
        return posterior_variance @ self.information, improvement, log_marginal


class CriterionEvaluator:
    """Gives the spectrum of any candidate for one term, after one pass over the rows.

    Parameters
    ----------
    term : PenalizedTerm
    other_terms : OtherTerms
        The rest of the working model.
    is_adjusted : bool
        Whether to include the unpenalized columns of the confounding adjustment.

    Attributes
    ----------
    other_edf, other_improvement : float
        The edf of all but the penalized columns, and their reduction of the loss.
    weight : float
        The working weight of the term's rows.
    """

    def __init__(self, term: PenalizedTerm, other_terms: OtherTerms, is_adjusted: bool) -> None:
        self.term, self._spectra = term, dict[Candidate, Spectrum]()
        bins, rows = term.bins, term.rows
        if bins.sample is not None:
            other_terms, rows = (
                other_terms.subsample(bins.sample if rows is None else rows[bins.sample]),
                None,
            )
        weights, target = other_terms.weights, other_terms.target
        if rows is not None:
            weights, target = weights[rows], target[rows]
        overlapping, parts = other_terms.select_overlapping(rows)
        cross = np.array([bins.sum_by_bin(weights * column) for part in parts for column in part.T])
        self.weights = cross[0]  # The first of the other columns is the intercept.
        self.weight = float(self.weights.sum())
        target = bins.sum_by_bin(target)
        gram, other_linear_term, penalty = (
            other_terms.gram,
            other_terms.linear_term,
            other_terms.penalty,
        )
        free = term.unpenalized(is_adjusted)
        if free.size:
            weighted_free = free.T * self.weights
            free_cross = np.zeros((len(gram), len(weighted_free)))
            free_cross[overlapping] = cross @ free
            overlapping = np.append(overlapping, len(gram) + np.arange(len(weighted_free)))
            gram = np.block([[gram, free_cross], [free_cross.T, weighted_free @ free]])
            cross, other_linear_term = (
                np.vstack([cross, weighted_free]),
                np.append(other_linear_term, target @ free),
            )
            penalty = np.append(penalty, np.zeros(len(weighted_free)))
        root = compute_inverse_root(gram + np.diag(penalty))
        coef = root @ other_linear_term @ root
        self.other_edf = float(len(root) - np.einsum("ij,ij->j", root, root) @ penalty)
        self.other_improvement = float(coef @ (other_linear_term + penalty * coef) / 2)
        self.cross, self.covariance = cross, root[:, overlapping].T @ root[:, overlapping]
        self.target = target - coef[overlapping] @ cross

    def get_spectrum(self, candidate: Candidate) -> Spectrum:
        """Return the spectrum of one candidate's penalised columns."""
        if candidate in self._spectra:
            return self._spectra[candidate]
        columns, rows = self.term.penalized(candidate), self.term.bins.weights
        cross = self.cross @ columns
        gram = compute_weighted_cross(columns, self.weights, columns)
        variance = rows @ np.einsum("ij,ij->i", columns, columns) / rows.sum()
        # A direction that the other terms span retains only rounding error.
        rounding = 1e-12 * gram.trace() + 1e-14 * self.weight
        gram -= cross.T @ self.covariance @ cross
        information, directions, _ = lapack.dsyevd(gram)
        is_identified = information > rounding
        linear_term = self.target @ columns @ directions
        capacity = (variance + 1e-12) * self.weight
        spectrum = Spectrum(
            information * is_identified, linear_term * is_identified, directions, variance, capacity
        )
        return self._spectra.setdefault(candidate, spectrum)

    def fit_candidate(self, candidate: Candidate, C: float, dispersion: float) -> BinnedFit:
        """Return the working model with one candidate fitted."""
        spectrum = self.get_spectrum(candidate)
        posterior_variance = C / (1 + C * spectrum.information)
        curve = self.term.penalized(candidate) @ (
            spectrum.directions @ (spectrum.linear_term * posterior_variance)
        )
        residual_score = (
            self.target - self.weights * curve + self.cross @ curve @ self.covariance @ self.cross
        )
        row_information = self.weight / float(self.term.bins.weights.sum())
        return BinnedFit(
            C,
            float(posterior_variance @ spectrum.information),
            self.weights,
            residual_score,
            row_information,
            dispersion,
        )

    def compute_lack_of_fit(self, candidate: Candidate, C: float, dispersion: float) -> float:
        """Return a z-score for the lack of fit along one input.

        This is the adaptive Neyman statistic of the binned residuals in a cosine basis.
        """
        residual_score = self.fit_candidate(candidate, C, dispersion).residual_score
        cosine_coef = dct(
            residual_score / np.sqrt(dispersion * self.weights + 1e-300), norm="ortho"
        )
        return float(
            (np.cumsum(cosine_coef**2 - 1) / np.sqrt(2 * np.arange(1, len(cosine_coef) + 1))).max()
        )
