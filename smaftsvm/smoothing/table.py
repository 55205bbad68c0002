"""The table of candidates that the results show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smaftsvm.smoothing.search import CandidateScores
from smaftsvm.terms.design import Block
from smaftsvm.terms.kernel_term import Term


def build_tuning_table(
    terms: list[Term],
    blocks: Sequence[Block],
    scores_by_term: list[list[CandidateScores]],
    edf: float,
    gacv: float,
) -> dict[str, np.ndarray]:
    """List every candidate, given the final edf and GACV; with no smooth, list the fit alone."""
    if not terms:
        return {"edf": np.array([edf]), "gacv": np.array([gacv]), "chosen": np.array([True])}
    names, kernels, bandwidths, entries, chosen = [], [], [], [], []
    for term, block, candidate_scores in zip(terms, blocks, scores_by_term, strict=True):
        features = block.features
        if not any(
            block.C in entry.C for entry in candidate_scores
        ):  # shrink=True changed the selected C.
            candidate_scores = [
                *candidate_scores[:-1],
                replace(candidate_scores[-1], C=np.array([block.C])),
            ]
        for entry in candidate_scores:
            names.append(term.smooth.name)
            bandwidths.append(term.get_sigma2(entry.candidate))
            entries.append(entry)
            kernels.append(entry.candidate.kernel or term.smooth.spec.kernel)
            is_selected = bandwidths[-1] == features.sigma2 or not term.is_tuned
            is_selected &= kernels[-1] == features.kernel
            chosen.append(
                (entry.C == block.C) & (is_selected and entry.candidate.warped == features.warped)
            )
    counts = [len(entry.C) for entry in entries]
    table = {
        "term": np.array(names).repeat(counts),
        "kernel": np.array(kernels).repeat(counts),
        "sigma2": np.array(bandwidths).repeat(counts),
        "warped": np.array([entry.candidate.warped for entry in entries]).repeat(counts),
    }
    for name in ("C", "edf", "gacv", "score", "allowed"):
        table[name] = np.concatenate([getattr(entry, name) for entry in entries])
    table["chosen"] = np.concatenate(chosen)
    # The search used the working regression. Calibrate its values to the exact final fit.
    for index in np.flatnonzero(table["chosen"]):
        table["edf"][index] = edf
        if table["gacv"][index] > 0:
            table["gacv"][table["term"] == table["term"][index]] *= gacv / table["gacv"][index]
    return table
