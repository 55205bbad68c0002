"""Tune each smooth in turn on an estimator's approximation at the current fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from smaftsvm.data.order import assign_folds
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.smoothing.criteria import FOLDS, evaluate_penalties
from smaftsvm.smoothing.others import OtherTerms
from smaftsvm.smoothing.posterior import compute_posterior_components
from smaftsvm.smoothing.search import (
    CandidateScores,
    average_candidate,
    average_penalty,
    compute_posterior,
    search_candidates,
    select_best,
    tilt_posterior,
)
from smaftsvm.smoothing.spectrum import CriterionEvaluator
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import invert_matrix
from smaftsvm.terms.design import Block, Design, LazyBlock
from smaftsvm.terms.interface import Candidate, PenalizedTerm

# C times a term's capacity: from a zero curve to the limit of numerical precision.
RELATIVE_C_GRID = np.exp(np.arange(-3.0, 22.5, 0.75))
# Limit on a curve's prior variance over the response's variance. It bounds the curve in regions
# without events.
MAX_PRIOR_VARIANCE = 1e3
# GACV is zero for a fit that interpolates the events, so edf is limited to this fraction of them.
# If the other terms exceed it, the term may use a quarter of the residual degrees of freedom.
MAX_EDF_PER_EVENT = 0.5
# GACV undersmooths, so the search multiplies edf by this factor (Kim and Gu).
GACV_EDF_INFLATION = 1.4
# A tuned smooth drops each direction that would have fewer degrees of freedom than this.
NEGLIGIBLE_EDF = 3e-3


@dataclass(frozen=True)
class Search:
    """The selection criterion, with the dataset, seed and workers for cross-validation."""

    criterion: str
    dataset: SurvivalData
    seed: int
    n_jobs: int | None

    @cached_property
    def folds(self) -> Indices:
        """Each row's fold."""
        units = (
            len(self.dataset) if self.dataset.units is None else int(self.dataset.units.max()) + 1
        )
        return assign_folds(self.dataset, min(FOLDS, units), self.seed)


@dataclass(frozen=True)
class TuningResult:
    """A design with its penalties, initial coefficients, and the candidates' scores."""

    design: Design
    coef: Array
    candidate_scores: list[list[CandidateScores]]
    edf: float = np.nan


class Tuner:
    """One pass over the smooths.

    Parameters
    ----------
    working : WorkingRegression
        Approximated at `coef`.
    design : Design
    coef : ndarray
    edf : float
        The degrees of freedom of that fit, for the bias correction of the dispersion.
    search : Search
    """

    def __init__(
        self, working: WorkingRegression, design: Design, coef: Array, edf: float, search: Search
    ) -> None:
        self.working, self.rows, self.search = working, working.rows, search
        self.linear, self.ridge, self.blocks = design.linear, design.ridge, list(design.blocks)
        self.intercept = coef[0]
        self.fitted = design.matrix[:, 1:] @ coef[1:]
        self.weights = self.rows.weights * working.curvature
        self.target = self.rows.weights * working.score + self.weights * self.fitted
        self.informative = self.rows.informative(working.curvature)
        self.dispersion = (
            working.noise * self.rows.cluster_design_effect / max(1 - edf / self.informative, 0.25)
        )
        explained = (self.target - self.weights * self.fitted / 2) @ self.fitted
        self.null_loss = working.total_loss + explained

    def run(
        self, terms: Sequence[PenalizedTerm], penalties: Sequence[float | None]
    ) -> TuningResult:
        """Select every bandwidth, and every C whose entry in `penalties` is None."""
        # The blocks form a queue: each leaves the front, and its successor joins the back.
        other_terms, candidate_scores = OtherTerms(self.weights, self.target), []
        other_terms.append(self.linear, self.ridge)
        for index, term in enumerate(terms[1:], 1):
            other_terms.append(self.blocks[index].columns, self.blocks[index].penalty, term.rows)
        for index, (term, fixed_C) in enumerate(zip(terms, penalties, strict=True)):
            if index:
                other_terms.pop_first_block()
            del self.blocks[0]
            block, term_scores = self._tune(term, other_terms, fixed_C)
            if index == len(terms) - 1:
                design = Design.of(self.linear, [*self.blocks, block], self.ridge)
                block = design.blocks[-1]
            elif isinstance(block, LazyBlock):
                block = block.materialize(len(self.linear))
            self.blocks.append(block)
            other_terms.append(block.columns, block.penalty, term.rows)
            candidate_scores.append(term_scores)
        covariance = invert_matrix(other_terms.gram + np.diag(other_terms.penalty))
        coef = covariance @ other_terms.linear_term
        edf = float(len(coef) - covariance.diagonal() @ other_terms.penalty)
        coef[0] += self.intercept
        return TuningResult(design, coef, candidate_scores, edf)

    def moved(self, tuned: TuningResult) -> float:
        """Return the weighted sum of squares of the change in the fitted values."""
        change = tuned.design.matrix @ tuned.coef - self.fitted - self.intercept
        return float(self.weights @ change**2)

    def _tune(
        self, term: PenalizedTerm, other_terms: OtherTerms, fixed_C: float | None
    ) -> tuple[Block | LazyBlock, list[CandidateScores]]:
        reml = self.search.criterion == "reml"
        # A fixed C, or a criterion other than REML, uses the specified kernel without adjustment.
        evaluator = CriterionEvaluator(term, other_terms, is_adjusted=reml and not fixed_C)
        evaluate = partial(self._evaluate_candidate, evaluator, bool(term.bandwidth_grids))
        compute_lack_of_fit = (
            partial(evaluator.compute_lack_of_fit, dispersion=self.dispersion)
            if reml and not fixed_C
            else None
        )
        candidate_scores = search_candidates(
            term.bandwidth_grids, partial(evaluate, C=fixed_C), compute_lack_of_fit
        )
        if not reml:
            return term.block(*select_best(candidate_scores)), candidate_scores
        mass, sampled = compute_posterior(candidate_scores), term.bins.sample is not None
        # A sample may miss curvature that all rows show, so exclude the linear candidate.
        candidate = average_candidate(candidate_scores, mass.sum(axis=1), allow_linear=not sampled)
        if fixed_C:
            candidate_scores = [entry for entry in candidate_scores if entry.candidate != candidate]
            return term.block(candidate, fixed_C), [*candidate_scores, evaluate(candidate, fixed_C)]
        if sampled:
            # All rows support a narrower kernel than the sample. An integer step lets the next pass
            # reuse the cached columns.
            if term.bandwidth_grids:
                candidate = replace(candidate, step=round(candidate.step) - 1)
            evaluator = CriterionEvaluator(
                term.expand_to_all_rows(candidate), other_terms, is_adjusted=True
            )
            evaluate = partial(self._evaluate_candidate, evaluator, bool(term.bandwidth_grids))
            term, candidate_scores = evaluator.term, [evaluate(candidate, None)]
            mass = compute_posterior(candidate_scores)
        C = average_penalty(evaluate(candidate, None))
        components = compute_posterior_components(
            evaluator,
            candidate_scores,
            tilt_posterior(mass, RELATIVE_C_GRID),
            candidate,
            self.dispersion,
        )
        block = term.finalize(
            candidate,
            evaluator.fit_candidate(candidate, C, self.dispersion),
            NEGLIGIBLE_EDF,
            components,
        )
        return block, [*candidate_scores, evaluate(candidate, C)]

    def _evaluate_candidate(
        self, evaluator: CriterionEvaluator, bounded: bool, candidate: Candidate, C: float | None
    ) -> CandidateScores:
        spectrum, other_edf = evaluator.get_spectrum(candidate), evaluator.other_edf
        grid = np.array([C]) if C else RELATIVE_C_GRID / spectrum.capacity
        edf, improvement, log_marginal = spectrum.evaluate(grid, self.dispersion)
        residual_df = max(self.informative - other_edf, 0.1)
        max_edf = max(MAX_EDF_PER_EVENT * self.informative, other_edf + residual_df / 4)
        n, criterion = self.rows.total, self.search.criterion
        if criterion == "reml":
            loss, edf, score = (
                self.null_loss - evaluator.other_improvement - improvement,
                edf + other_edf,
                -log_marginal,
            )
        else:
            # Refits are expensive: skip each C that barely changes edf or far exceeds its limit.
            useful = (np.diff(np.floor(np.log1p(edf) / 0.15), prepend=-1) > 0) & (
                edf < 1.5 * max_edf
            )
            useful[0] = True
            grid = grid[useful]
            loss, edf, score = self._refit(evaluator.term.block(candidate), grid)
            score /= n
        if criterion == "gacv":
            # Scale edf by the rows that enter the loss: under Kaplan-Meier weights, the events.
            effective_count = self.rows.n_events if self.working.exact else n
            inflation = GACV_EDF_INFLATION * self.rows.cluster_design_effect * n / effective_count
            score = self.working.gacv(loss, inflation * edf)
        allowed = edf <= max_edf
        if bounded and not C:
            prior_variance = self.dispersion * grid * spectrum.variance
            allowed &= prior_variance <= MAX_PRIOR_VARIANCE * self.rows.scale**2
        return CandidateScores(candidate, grid, edf, self.working.gacv(loss, edf), score, allowed)

    def _refit(self, block: Block, grid: Array) -> tuple[Array, Array, Array]:
        design = Design.of(self.linear, [*self.blocks, block], self.ridge)
        penalties = np.tile(design.penalty, (len(grid), 1))
        penalties[:, design.indices[-1]] /= grid[:, None]
        problem, used, loss_offset = self.working.problem(
            design.matrix, design.penalty, self.fitted
        )
        frequencies = (
            self.rows.weights[used] if self.rows.has_frequency_weights else np.ones(len(used))
        )
        loss, edf, predicted = evaluate_penalties(
            problem,
            penalties,
            self.search.criterion,
            self.search.folds[used],
            frequencies / self.rows.cluster_design_effect,
            self.search.n_jobs,
        )
        return loss + loss_offset, edf, predicted + loss_offset
