"""Search one smooth's bandwidths and penalties, with the other terms held fixed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.support.arrays import Array, Mask
from smaftsvm.terms.interface import BandwidthGrid, Candidate

MAX_STEP = 4
# At this step the fit is effectively linear. Linear effects are common, so it is a candidate, with
# these prior odds against the most probable other bandwidth.
LINEAR_STEP, LINEAR_PRIOR_ODDS = 6, 2.5
# Weak priors, which vary by about one unit of log likelihood over the usual range: a normal prior
# on the step, and a small power of C so that weak effects are not shrunk to zero.
PRIOR_MEAN_STEP, STEP_VARIANCE, PRIOR_EXPONENT = 1.2, 5.0, 0.2
ROUGH_PRIOR_ODDS = 0.5  # The prior weight of each rough kernel, on the same scale.
# Rough kernels are expensive. They are evaluated only if the best step is the smallest or below
# ROUGH_STEP_THRESHOLD, or the lack-of-fit z-score exceeds WEAK_LACK_OF_FIT. Above
# STRONG_LACK_OF_FIT, the grid is extended to narrower bandwidths.
ROUGH_STEP_THRESHOLD, WEAK_LACK_OF_FIT, STRONG_LACK_OF_FIT = 0, 1.0, 4.0

LackOfFit = Callable[[Candidate, float], float]


@dataclass(frozen=True)
class CandidateScores:
    """One candidate at several values of C.

    A lower `score` is better. A fit with excessive edf or prior variance is not `allowed`.
    """

    candidate: Candidate
    C: Array
    edf: Array
    gacv: Array
    score: Array
    allowed: Mask


def _mask_scores(candidate_scores: list[CandidateScores]) -> list[Array]:
    """Return scores that are infinite where not allowed; if none is, allow the smallest edf."""
    if any(entry.allowed.any() for entry in candidate_scores):
        return [np.where(entry.allowed, entry.score, np.inf) for entry in candidate_scores]
    min_edf = min(entry.edf.min() for entry in candidate_scores)
    return [np.where(entry.edf == min_edf, entry.score, np.inf) for entry in candidate_scores]


def _find_best_index(candidate_scores: list[CandidateScores]) -> int:
    return int(np.argmin([scores.min() for scores in _mask_scores(candidate_scores)]))


def _search_grid(
    bandwidth_grid: BandwidthGrid,
    evaluate: Callable[[Candidate], CandidateScores],
    compute_lack_of_fit: LackOfFit | None,
) -> list[CandidateScores]:
    """Evaluate a grid, and extend it while the best step is at a boundary or fits badly."""
    evaluated = [
        evaluate(Candidate(step, bandwidth_grid.warped))
        for step in range(bandwidth_grid.first, MAX_STEP)
    ]
    while True:
        best = _find_best_index(evaluated)
        min_step, max_step = evaluated[0].candidate.step, evaluated[-1].candidate.step
        # If the smallest C is best, the bandwidth is not identified.
        has_effect = not evaluated[best].score.argmin() == 0 < len(evaluated[best].C) - 1
        if has_effect and best == len(evaluated) - 1 and max_step < MAX_STEP:
            evaluated.append(evaluate(Candidate(max_step + 1, bandwidth_grid.warped)))
            continue
        lack_of_fit = (
            compute_lack_of_fit(*select_best(evaluated[best : best + 1]))
            if compute_lack_of_fit
            else 0.0
        )
        if min_step <= bandwidth_grid.min_step or not (
            (has_effect and best == 0) or lack_of_fit > STRONG_LACK_OF_FIT
        ):
            break
        evaluated.insert(0, evaluate(Candidate(min_step - 1, bandwidth_grid.warped)))
    narrow = has_effect and (best == 0 or evaluated[best].candidate.step < ROUGH_STEP_THRESHOLD)
    if compute_lack_of_fit and (narrow or lack_of_fit > WEAK_LACK_OF_FIT):
        evaluated += map(evaluate, bandwidth_grid.rough_candidates)
    return evaluated


def search_candidates(
    bandwidth_grids: tuple[BandwidthGrid, ...],
    evaluate: Callable[[Candidate], CandidateScores],
    compute_lack_of_fit: LackOfFit | None,
) -> list[CandidateScores]:
    """Evaluate a term's candidates; rough kernels only if `compute_lack_of_fit` is given."""
    if not bandwidth_grids:
        return [evaluate(Candidate())]
    candidate_scores = [
        entry
        for bandwidth_grid in bandwidth_grids
        for entry in _search_grid(
            bandwidth_grid,
            evaluate,
            compute_lack_of_fit if bandwidth_grid.rough_candidates else None,
        )
    ]
    # A skewed input's tail has few rows with high leverage, so it gets no linear candidate.
    return (
        candidate_scores
        if len(bandwidth_grids) > 1
        else [*candidate_scores, evaluate(Candidate(LINEAR_STEP))]
    )


def select_best(candidate_scores: list[CandidateScores]) -> tuple[Candidate, float]:
    """Return the candidate and the C with the lowest score."""
    index = _find_best_index(candidate_scores)
    best = candidate_scores[index]
    return best.candidate, float(best.C[_mask_scores(candidate_scores)[index].argmin()])


def compute_posterior(candidate_scores: list[CandidateScores]) -> Array:
    """Return the probability of each candidate, by row, at each of its C."""
    steps = np.array([entry.candidate.step for entry in candidate_scores])
    prior = np.exp(-((steps - PRIOR_MEAN_STEP) ** 2) / (2 * STEP_VARIANCE))
    prior[steps == LINEAR_STEP] = LINEAR_PRIOR_ODDS
    prior[[entry.candidate.kernel is not None for entry in candidate_scores]] = ROUGH_PRIOR_ODDS
    scores = np.array(_mask_scores(candidate_scores))
    mass = prior[:, None] * np.exp(scores.min() - scores)
    return mass / mass.sum()


def average_candidate(
    candidate_scores: list[CandidateScores], mass: Array, allow_linear: bool = True
) -> Candidate:
    """Return the posterior mean bandwidth of the likeliest family, given each candidate's mass.

    The marginal likelihood is flat in the bandwidth, so the posterior mean is more stable than the
    mode. The families are the linear candidate, if `allow_linear`, and each kernel with and without
    the input transform.
    """
    families: dict[tuple[bool, bool, str | None], list[int]] = {}
    for index, entry in enumerate(candidate_scores):
        candidate = entry.candidate
        if allow_linear or candidate.step != LINEAR_STEP:
            families.setdefault(
                (candidate.step == LINEAR_STEP, candidate.warped, candidate.kernel), []
            ).append(index)
    indices = max(families.values(), key=lambda indices: mass[indices].sum())
    first = candidate_scores[indices[0]].candidate
    if len(indices) == 1:
        return first
    steps = [candidate_scores[index].candidate.step for index in indices]
    return replace(first, step=float(np.average(steps, weights=mass[indices] + 1e-300)))


def tilt_posterior(mass: Array, C: Array) -> Array:
    """Reweight probabilities on a grid of C by the prior ``C ** PRIOR_EXPONENT``."""
    mass = mass * (C / C[0]) ** PRIOR_EXPONENT
    return mass / mass.sum()


def average_penalty(entry: CandidateScores) -> float:
    """Return the C that gives the posterior mean of the degrees of freedom."""
    mass = tilt_posterior(compute_posterior([entry])[0], entry.C)
    increasing_edf = entry.edf + 1e-9 * np.arange(len(mass))  # Strictly, for interpolation.
    return float(np.exp(np.interp(mass @ increasing_edf, increasing_edf, np.log(entry.C))))
