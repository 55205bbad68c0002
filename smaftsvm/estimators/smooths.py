"""What the estimators that tune smooths share: a first design, and the record of the last."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.memory import LIKELIHOOD, check_memory
from smaftsvm.estimators.records import FittedSmooth
from smaftsvm.smoothing.tuner import Search, Tuner, TuningResult
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design, Linear, standardize_columns
from smaftsvm.terms.kernel_term import Term, make_terms
from smaftsvm.terms.ridge import RidgeLinear, build_ridge_linear

MAX_TUNING_ROUNDS = 5
# Another round follows one that changes the fit by more than this fraction of the errors' variance.
SMALL_CHANGE = 0.1


def build_terms(dataset: SurvivalData, shrink: bool = False) -> tuple[Linear, list[Term]]:
    """Return the linear columns and the smooths.

    With `shrink`, the linear terms have priors, so the smooths need not guard them.
    """
    check_memory(dataset, LIKELIHOOD)
    free = standardize_columns(
        dataset.covariates.linear[:, : 0 if shrink else None], dataset.weights
    )
    return build_ridge_linear(dataset) if shrink else free, make_terms(dataset, free)


def build_initial_design(linear: Linear, terms: list[Term], scale: float) -> Design:
    """Return flexible curves, whose priors let each vary half as much as a response of `scale`."""
    ridge = None
    if isinstance(linear, RidgeLinear):
        ridge = np.append(0.0, np.full(len(linear.scale), (len(linear.indices) + 4) / scale**2))
    drafts = [term.rough_block(least_share=1e-3, variance=0.3 * scale**2) for term in terms]
    return Design.of(linear.columns, drafts, ridge)


def build_smooth_records(
    terms: list[Term], design: Design, edf: Array, noise: float
) -> tuple[FittedSmooth, ...]:
    """Return each smooth's record, given each column's degrees of freedom."""
    return tuple(
        FittedSmooth(
            name=term.smooth.name,
            features=block.features,
            start=place.start,
            C=block.C,
            edf=float(edf[place].sum()),
            variance=block.C * noise,
            capped=term.capped(block.features),
            bumps=block.bumps,
        )
        for term, block, place in zip(terms, design.blocks, design.indices, strict=True)
    )


class LocationApproximation(Protocol):
    """A fit of some design, to second order in its location."""

    @property
    def design(self) -> Design: ...  # noqa: D102

    @property
    def coef(self) -> Array: ...  # noqa: D102

    @property
    def edf(self) -> Array: ...  # noqa: D102

    @property
    def working(self) -> WorkingRegression: ...  # noqa: D102


def tune_smooths[Approximation: LocationApproximation](
    fit: Approximation,
    refit: Callable[[Approximation, TuningResult], Approximation],
    terms: list[Term],
    penalties: list[float | None],
    search: Search,
) -> tuple[Approximation, TuningResult]:
    """Tune the smooths, refitting until the fit changes little; return the last fit and tuning."""
    tuned = TuningResult(fit.design, fit.coef, [])
    for remaining in reversed(range(MAX_TUNING_ROUNDS if terms else 0)):
        edf = float(fit.edf.sum())
        tuner = Tuner(fit.working, fit.design, fit.coef, edf, search)
        tuned = tuner.run(terms, penalties)
        # Removing the previous curves' noise changes the fit by about `edf`, but not the errors.
        if not remaining or tuner.moved(tuned) < SMALL_CHANGE * fit.working.rows.n_events + edf:
            break
        fit = refit(fit, tuned)
    return fit, tuned
