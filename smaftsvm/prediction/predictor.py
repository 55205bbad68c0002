"""The survival distributions of given subjects, under a fit or its draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from smaftsvm.data.covariates import Covariates
from smaftsvm.distributions.step import StepDistribution, StepDistributionDraw
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.records import Fit
from smaftsvm.inference.records import Draws
from smaftsvm.prediction.path_survival import PathSurvival
from smaftsvm.prediction.profiles import Profiles
from smaftsvm.prediction.smooth_survival import SmoothSurvival
from smaftsvm.prediction.step_survival import StepSurvival
from smaftsvm.prediction.survival import ScaledSurvival, SurvivalDistribution
from smaftsvm.support.arrays import Array, Indices, Mask

# Elements in the largest array of one chunk.
CHUNK_SIZE = 1 << 22
# Elements in a batch of draws: enough to amortize Python's overhead, yet within the CPU cache.
BATCH_SIZE = 1 << 16

Distribution = TabulatedDistribution | StepDistribution | StepDistributionDraw


def _compute_factor(log_factor: Array) -> Array:
    """Return a scale or a hazard multiplier from its log, clipped so that it is finite."""
    return np.exp(np.clip(log_factor, -40, 40))


@dataclass(frozen=True)
class Columns:
    """The design matrices of some rows, or their means within cells of rows."""

    location: Array
    offset: Array
    ancillary: dict[str, Array]


@dataclass(frozen=True)
class Predictor:
    """All that predictions need of a fit.

    Attributes
    ----------
    fit : Fit
    draws : Draws or None
    logged : bool
        Whether the model's scale is the logarithm of time.
    nobs : int
        The dataset's subjects.
    """

    fit: Fit
    draws: Draws | None
    logged: bool
    nobs: int

    @property
    def stepped(self) -> bool:
        """Whether the survival function is a step function."""
        return isinstance(self.fit.distribution, StepDistribution)

    def columns(self, covariates: Covariates) -> Columns:
        """Return the columns of some rows."""
        fit, offset = self.fit, covariates.offset
        location = fit.design(covariates)
        ancillary = {
            name: submodel.design(name, covariates, location)
            for name, submodel in fit.ancillary.items()
        }
        offset = np.zeros(len(covariates.linear)) if offset is None else offset
        return Columns(location, offset, ancillary)

    def mean_columns(self, covariates: Covariates, averaging: sparse.csc_array) -> Columns:
        """Return the columns' means in each cell; `averaging` has a row of fractions for each."""
        location, offset = np.zeros((2, 1))
        ancillary = dict.fromkeys(self.fit.ancillary, offset)
        for rows, columns in self._iterate_chunks(covariates):
            weights = averaging[:, rows]
            # The columns of re() terms are sparse, and so are their means.
            means = sparse.csr_array(weights @ columns.location).toarray()
            location, offset = location + means, offset + weights @ columns.offset
            ancillary = {
                name: total + weights @ columns.ancillary[name] for name, total in ancillary.items()
            }
        return Columns(location, offset, ancillary)

    def predictors(
        self, rows: Covariates | Columns, draw_indices: Indices | None = None
    ) -> dict[str, Array]:
        """Return the location and ancillary predictors, estimated or under `draw_indices`."""
        if isinstance(rows, Covariates):
            parts = [
                self.predictors(columns, draw_indices) for _, columns in self._iterate_chunks(rows)
            ]
            if len(parts) == 1:
                return parts[0]
            return {name: np.concatenate([part[name] for part in parts], -1) for name in parts[0]}
        fit, draws = self.fit, self.draws
        if draw_indices is None or draws is None:
            coef, origin = fit.coef, np.array(fit.origin)
            ancillary = {name: submodel.coef for name, submodel in fit.ancillary.items()}
        else:
            coef, origin = draws.coef[draw_indices], draws.origin[draw_indices, None]
            ancillary = {name: draws.ancillary[name][draw_indices] for name in fit.ancillary}
        predictors = {name: values @ rows.ancillary[name].T for name, values in ancillary.items()}
        predictors["location"] = coef @ rows.location.T
        predictors["location"] += origin
        predictors["location"] += rows.offset
        predictors["location"] += predictors.pop("departure", 0.0)
        return predictors

    def build_survival(
        self, predictors: dict[str, Array], distribution: Distribution | None = None
    ) -> ScaledSurvival:
        """Return the survival distributions for `predictors`, by default with the fitted errors."""
        distribution, location = distribution or self.fit.distribution, predictors["location"]
        factors = {
            k: _compute_factor(predictors[k]) for k in ("dispersion", "hazard") if k in predictors
        }
        scale = factors["dispersion"] if "dispersion" in factors else np.ones(location.shape)
        if not isinstance(distribution, TabulatedDistribution):
            return StepSurvival(self.logged, location, scale, distribution)
        power, cure = factors.get("hazard"), predictors.get("cure")
        return SmoothSurvival(self.logged, location, scale, distribution, power, cure)

    def fixed(self, covariates: Covariates | Columns) -> ScaledSurvival:
        """Return the estimated survival distributions for time-constant covariates."""
        return self.build_survival(self.predictors(covariates))

    def estimated(self, profiles: Profiles) -> SurvivalDistribution:
        """Return the estimated survival distributions."""
        rows, chain = self.fixed(profiles.covariates), profiles.chain
        return rows if chain is None else PathSurvival(rows, chain)

    def batch(self, element_count: int | np.integer) -> int:
        """Return the number of draws in a batch, if each needs `element_count` array elements."""
        return 1 if self.stepped else min(max(BATCH_SIZE // max(int(element_count), 1), 1), 50)

    def drawn(
        self, rows: Profiles | Columns, batch: int, draw_indices: Indices | None = None
    ) -> Iterator[SurvivalDistribution]:
        """Yield the survival distributions under the selected draws, `batch` at a time.

        A batch of one has no axis for the draws.
        """
        if (draws := self.draws) is None:
            return
        draw_indices = np.arange(len(draws.coef)) if draw_indices is None else draw_indices
        inputs, chain = (
            (rows.covariates, rows.chain) if isinstance(rows, Profiles) else (rows, None)
        )
        predictors = self.predictors(inputs, draw_indices)
        for first in range(0, len(draw_indices), batch):
            index = first if batch == 1 else np.s_[first : first + batch, None]
            stack = draw_indices[first] if batch == 1 else (draw_indices[index][..., None],)
            distribution = (StepDistributionDraw if self.stepped else TabulatedDistribution)(
                draws.knots[stack], draws.log_odds[stack]
            )
            survival = self.build_survival(
                {name: values[index] for name, values in predictors.items()}, distribution
            )
            yield survival if chain is None else PathSurvival(survival, chain)

    def outside_range(self, profiles: Profiles) -> Mask:
        """Return which subjects have a smooth's input outside its training range."""
        outside = np.zeros(len(profiles.covariates.linear), dtype=bool)
        for smooth, inputs in zip(self.fit.smooths, profiles.covariates.smooths, strict=True):
            beyond = (inputs.values < smooth.features.low) | (inputs.values > smooth.features.high)
            outside |= beyond.any(axis=1) & (True if inputs.rows is None else inputs.rows)
        return outside if profiles.chain is None else profiles.chain.total(outside * 1.0) > 0

    def _iterate_chunks(self, covariates: Covariates) -> Iterator[tuple[slice, Columns]]:
        dense_count = len(self.fit.coef) - sum(term.size for term in covariates.levels)
        step = max(1, CHUNK_SIZE // 4 // dense_count)
        for start in range(0, max(len(covariates.linear), 1), step):
            rows = slice(start, start + step)
            yield rows, self.columns(covariates.take(rows))


def pair_draws(models: Sequence[Predictor]) -> list[Indices]:
    """Return matched draw indices for independent fits; empty unless every fit has draws."""
    count = min(0 if model.draws is None else len(model.draws.coef) for model in models)
    # Draws from one seed are not independent, so they are paired at random.
    rng = np.random.default_rng(0)
    return [rng.permutation(count) for _ in models]
