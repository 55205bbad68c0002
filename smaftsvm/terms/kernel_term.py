"""A kernel smooth on the training rows, and its initial and tuned blocks of columns."""

import numpy as np

from smaftsvm.data.covariates import SmoothInput
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import invert_matrix
from smaftsvm.terms.bins import BinnedFit
from smaftsvm.terms.bumps import Bumps, find_bumps
from smaftsvm.terms.candidates import Candidates
from smaftsvm.terms.columns_term import ColumnsTerm
from smaftsvm.terms.confounding import ConfoundingAdjustment, LinearCovariates
from smaftsvm.terms.design import Block, LazyBlock, Linear
from smaftsvm.terms.features import (
    FeatureMap,
    centre_features,
    compute_feature_means,
    select_term_rows,
)
from smaftsvm.terms.interface import Candidate, PenalizedTerm, PosteriorComponent
from smaftsvm.terms.smoothing_bias import (
    PosteriorCurves,
    build_evaluation_points,
    evaluate_components,
    project_posterior,
)

BIAS_COLUMN_EDF = 1e-4  # The approximate edf of a column that only represents smoothing bias.
MAX_BIAS_COLUMNS = 24
# The step of a Gaussian kernel that approximates a rough kernel's curves.
ROUGH_EQUIVALENT_STEP = -4


class Term:
    """A kernel term, as a `PenalizedTerm`.

    Parameters
    ----------
    smooth : SmoothInput
    weights : ndarray
        Of all rows.
    linear_inputs : list of int
        The inputs that are also linear terms; the smooth excludes their linear trend.
    covariates : LinearCovariates, optional
        The linear columns whose effects the smooth's penalty must not bias.
    """

    def __init__(
        self,
        smooth: SmoothInput,
        weights: Array,
        linear_inputs: list[int],
        covariates: LinearCovariates | None = None,
    ) -> None:
        self.smooth, self.linear_inputs, self._all_weights = smooth, linear_inputs, weights
        self.rows = None if smooth.rows is None else np.flatnonzero(smooth.rows)
        self._candidates = candidates = Candidates(smooth, weights, linear_inputs)
        self.values, self.weights = candidates.values, candidates.weights
        self.bins, self.bandwidth_grids = candidates.bins, candidates.bandwidth_grids
        self.is_tuned, self.get_sigma2 = candidates.is_tuned, candidates.get_sigma2
        covariates = covariates or LinearCovariates(
            np.empty((len(weights), 0)), np.zeros(len(weights))
        )
        self._adjustment = ConfoundingAdjustment(candidates, covariates, weights)
        self._null_space_inputs = [0] if smooth.spec.kernel == "cubic" and not linear_inputs else []
        self._expanded: dict[Candidate, ColumnsTerm] = {}

    def capped(self, features: FeatureMap) -> bool:
        """Tell whether the rank limit kept the features from matching the kernel."""
        point_count = (
            (features.bandwidths == features.sigma2).sum()
            if self.is_tuned
            else len(features.inducing_points)
        )
        return bool(point_count >= self.smooth.spec.rank < len(self.bins.points))

    def penalized(self, candidate: Candidate) -> Array:
        """Return the penalized columns, with a row for each bin."""
        return self._candidates.get_binned_features(candidate)[1]

    def unpenalized(self, is_adjusted: bool) -> Array:
        """Return the unpenalized columns; with the confounding adjustment if `is_adjusted`."""
        indices = self._null_space_inputs + (self._adjustment.linear_inputs if is_adjusted else [])
        linear_inputs = self._candidates.standard_scale.apply(self.bins.points)[:, indices]
        confounded_basis = self._adjustment.confounded_basis if is_adjusted else None
        return (
            np.hstack([confounded_basis[1], linear_inputs]) if confounded_basis else linear_inputs
        )

    def block(self, candidate: Candidate, C: float = 1.0) -> Block:
        """Return a candidate's unadjusted features on all rows."""
        features = self._candidates.get_binned_features(candidate)[0].prepend_linear_features(
            self._null_space_inputs
        )
        return self._build_lazy_block(features, C).materialize(len(self._all_weights))

    def locate_rows(self, rows: slice) -> tuple[slice, Indices | slice]:
        """Return the range of the term's rows that lie within `rows`, and their offsets in it."""
        if self.rows is None:
            return rows, slice(None)
        term_rows = slice(*self.rows.searchsorted([rows.start, rows.stop]))
        return term_rows, self.rows[term_rows] - rows.start

    def get_leading_basis(self, least_share: float) -> Array:
        """Return the principal components with at least the fraction `least_share` of variance."""
        _, columns, variances = self._candidates.reference_basis
        return columns[:, : max(int((variances > least_share * variances.sum() + 1e-300).sum()), 1)]

    def evaluate_leading_basis(self, mixing: Array, term_rows: slice) -> Array:
        """Evaluate combinations of those components, by row, at the bins of `term_rows`."""
        features, columns, _ = self._candidates.reference_basis
        if self.bins.sample is not None:
            return (
                features.truncate(mixing.shape[1])
                .rotate(mixing.T)
                .transform(self.values[term_rows])
                .T
            )
        return (mixing @ columns[:, : mixing.shape[1]].T).take(self.bins.codes[term_rows], axis=1)

    def rough_block(self, least_share: float, variance: float = 1.0) -> LazyBlock:
        """Return an initial block: the leading principal components at each row's bin.

        C is the coefficients' variance that gives the curve this `variance`.
        """
        columns, bins = self.get_leading_basis(least_share), self.bins
        features, _, variances = self._candidates.reference_basis
        C = variance / (variances.sum() + 1e-12)
        features = features.truncate(columns.shape[1]).prepend_linear_features(
            self._null_space_inputs
        )
        if bins.sample is not None:
            return self._build_lazy_block(features, C)
        if self._null_space_inputs:
            features, columns = centre_features(features, bins.points, bins.weights, [])

        def build(out: Array) -> Block:
            # Rows of other levels map to an extra bin, where every column is zero.
            padded, codes = np.append(columns.T, np.zeros((features.size, 1)), 1), bins.codes
            if self.rows is not None:
                codes = np.full(len(out), len(columns))
                codes[self.rows] = bins.codes
            padded.take(codes, axis=1, out=out.T, mode="clip")
            return Block(features, out, C)

        return LazyBlock(features.size, build)

    def expand_to_all_rows(self, candidate: Candidate) -> PenalizedTerm:
        """Return a term that evaluates `candidate` on all rows, if `bins` covers a sample."""
        if candidate not in self._expanded:
            auxiliary = self._candidates.build_auxiliary_features(candidate, candidate.step)
            adjustments = self._adjustment.project_onto(auxiliary)
            features = self._add_unpenalized(
                self._candidates.get_binned_features(candidate)[0], adjustments
            )
            lazy_block = self._build_lazy_block(
                features.extend(auxiliary, adjustments, adjustments[:0]), 1.0
            )
            block = lazy_block.materialize(len(self._all_weights))
            self._expanded = {candidate: ColumnsTerm(block, self.weights, self.rows)}
        return self._expanded[candidate]

    def finalize(
        self,
        candidate: Candidate,
        fit: BinnedFit,
        min_edf: float,
        components: list[PosteriorComponent],
    ) -> LazyBlock:
        """Return the adjusted block, without the directions whose edf is below `min_edf`."""
        candidates, C, weight = self._candidates, fit.C, float(fit.weights.sum())
        steps = [
            ROUGH_EQUIVALENT_STEP if component.candidate.kernel else component.candidate.step
            for component in components
        ]
        if bumps := self._fit_bumps(candidate, fit):
            steps.append(candidates.get_step(float(np.exp(np.log(bumps.sigma2).mean()))))
        auxiliary = candidates.build_auxiliary_features(candidate, min(steps))
        adjustments = self._adjustment.project_onto(auxiliary)
        features, _, variances = candidates.rotate_to_principal(
            *candidates.get_binned_features(candidate)
        )
        features = features.truncate(int((C * weight * variances > min_edf).sum()))
        features = self._add_unpenalized(features, adjustments)
        remaining_rank = self.smooth.spec.rank - features.size - len(adjustments)
        max_count = (
            min(remaining_rank, MAX_BIAS_COLUMNS)
            if candidates.is_univariate and self.is_tuned
            else 0
        )
        evaluation_points = build_evaluation_points(candidates, features, auxiliary)
        covariance_root, means = evaluate_components(candidates, components, evaluation_points)
        if bumps:
            covariance_root = np.hstack(
                [
                    covariance_root,
                    bumps.compute_moment_root(evaluation_points) / np.sqrt(fit.dispersion),
                ]
            )
        posterior_curves = PosteriorCurves(evaluation_points, covariance_root, means, 1 / weight)
        extra, root = project_posterior(
            posterior_curves, self.linear_inputs, features, auxiliary, adjustments, max_count
        )
        # These columns share the penalty, but are too small to affect the fit.
        column_scale = np.sqrt(BIAS_COLUMN_EDF / C)
        root[len(root) - len(extra) :] /= column_scale
        features = features.extend(auxiliary, adjustments, column_scale * extra)
        return self._build_lazy_block(features, C, root @ root.T / C, bumps)

    def _fit_bumps(self, candidate: Candidate, fit: BinnedFit) -> Bumps | None:
        if not (self._candidates.is_univariate and self.is_tuned):
            return None
        min_sigma2 = self.get_sigma2(Candidate(self.bandwidth_grids[candidate.warped].min_step))
        features, columns = self._candidates.get_binned_features(candidate)
        return find_bumps(features, columns, self.bins.points, self.linear_inputs, fit, min_sigma2)

    def _add_unpenalized(self, features: FeatureMap, adjustments: Array) -> FeatureMap:
        """Add the unpenalized linear features, and reserve rank for the `adjustments`."""
        features = features.truncate(self.smooth.spec.rank - len(adjustments))
        return features.prepend_linear_features(
            self._null_space_inputs + self._adjustment.linear_inputs
        )

    def _build_lazy_block(
        self,
        features: FeatureMap,
        C: float,
        moments: Array | None = None,
        bumps: Bumps | None = None,
    ) -> LazyBlock:
        def build(out: Array) -> Block:
            target = out if self.rows is None else None
            centred, columns = centre_features(
                features, self.values, self.weights, self.linear_inputs, target
            )
            if self.rows is not None:
                # Centring on the pooled rows keeps the levels' main effects comparable.
                mean = compute_feature_means(centred, self.smooth.values, self._all_weights)
                centred.trend[:, 0] += mean
                out[:] = 0.0
                out[self.rows] = columns - mean
            return Block(centred, out, C, moments, bumps)

        return LazyBlock(features.size, build)


def make_terms(dataset: SurvivalData, linear: Linear) -> list[Term]:
    """Return the dataset's smooths, with the inputs of each that are also linear terms."""
    if not dataset.covariates.smooths:
        return []
    terms, columns = [], linear.columns
    covariance = invert_matrix(columns.T @ columns)
    # A subject's rows with equal inputs count as duplicates, whatever their times.
    times = dataset.outcome.recorded if dataset.subjects is None else dataset.subjects.astype(float)
    covariates = LinearCovariates(columns[:, 1:], times)
    for smooth in dataset.covariates.smooths:
        values = select_term_rows(smooth.values, smooth)
        inputs = values - values.mean(axis=0)
        cross = select_term_rows(columns, smooth).T @ inputs
        explained = np.einsum("ij,ij->j", cross, covariance @ cross)
        spanned = explained > (1 - 1e-9) * np.einsum("ij,ij->j", inputs, inputs)
        terms.append(Term(smooth, dataset.weights, np.flatnonzero(spanned).tolist(), covariates))
    return terms
