"""The posterior of a curve, averaged over the evaluated candidates."""

import numpy as np

from smaftsvm.smoothing.search import CandidateScores
from smaftsvm.smoothing.spectrum import CriterionEvaluator
from smaftsvm.support.arrays import Array
from smaftsvm.terms.interface import Candidate, PosteriorComponent

MIN_PROBABILITY = 2e-3  # A candidate with less posterior probability is left out.


def _build_component(
    evaluator: CriterionEvaluator, entry: CandidateScores, mass: Array, dispersion: float
) -> PosteriorComponent:
    spectrum, likely = evaluator.get_spectrum(entry.candidate), mass > MIN_PROBABILITY * mass.max()
    C, mass = entry.C[likely, None], mass[likely]
    posterior_variance = C / (1 + C * spectrum.information)
    means = spectrum.directions @ (
        (posterior_variance * spectrum.linear_term).T * np.sqrt(mass / dispersion)
    )
    return PosteriorComponent(
        entry.candidate, spectrum.directions * np.sqrt(mass @ posterior_variance), means
    )


def _build_undetectable_component(
    evaluator: CriterionEvaluator, candidate: Candidate
) -> PosteriorComponent:
    spectrum = evaluator.get_spectrum(candidate)
    # The information for C at zero is half this sum, so this C is one standard error from zero.
    squares = spectrum.information @ spectrum.information + (1e-3 * spectrum.capacity) ** 2
    C = np.sqrt(2 / squares)
    return PosteriorComponent(
        candidate, np.sqrt(C) * spectrum.directions, spectrum.directions[:, :0]
    )


def compute_posterior_components(
    evaluator: CriterionEvaluator,
    candidate_scores: list[CandidateScores],
    mass: Array,
    chosen: Candidate,
    dispersion: float,
) -> list[PosteriorComponent]:
    """Return the posterior's components, given the probability of each candidate and C."""
    components = [
        _build_component(evaluator, entry, candidate_mass, dispersion)
        for entry, candidate_mass in zip(candidate_scores, mass, strict=True)
        if candidate_mass.sum() > MIN_PROBABILITY
    ]
    if evaluator.term.bandwidth_grids:
        # Allow for an oscillation that is too weak to be detected at any bandwidth.
        same_transform = [
            scored.candidate
            for scored in candidate_scores
            if scored.candidate.warped == chosen.warped
        ]
        min_step = min(scored.step for scored in same_transform if not scored.kernel)
        step = min_step if evaluator.term.bins.points.shape[1] > 1 else max(min_step, 0)
        components.append(_build_undetectable_component(evaluator, Candidate(step, chosen.warped)))
    return components
