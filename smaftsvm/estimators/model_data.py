"""A dataset as the likelihood's estimators use it."""

from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.data.visits import compute_mean_tie_size, read_visits
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.distributions.links import Link
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.estimators.submodels import Submodel, build_stated_submodel
from smaftsvm.likelihood.contribution import CURE, HAZARD, LOCATION, SCALE, Values
from smaftsvm.likelihood.episodes import build_episodes
from smaftsvm.likelihood.log_likelihood import LogLikelihood
from smaftsvm.likelihood.observations import Observations, build_observations
from smaftsvm.smoothing.design_effect import estimate_cluster_effect
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design

# In standard deviations of the times. The error in a row's log likelihood is about width² / 24.
MIN_INTERVAL_WIDTH = 0.02


@dataclass(frozen=True)
class ModelData:
    """The rows, with the columns of any ``dispersion`` and ``cure`` formulas.

    Attributes
    ----------
    dataset : SurvivalData
        With each subject's episodes sorted and merged.
    observations : Observations
    rows : WeightedResponse
    submodels : dict of Submodel
    visit_count : int
        The number of tied times that were read as visits.
    shape_cluster_effect : float
        How many rows carry one independent row's information on the errors' distribution.
    """

    dataset: SurvivalData
    observations: Observations
    rows: WeightedResponse
    submodels: dict[str, Submodel]
    visit_count: int
    shape_cluster_effect: float

    @classmethod
    def build(cls, dataset: SurvivalData, min_width: float = MIN_INTERVAL_WIDTH) -> "ModelData":
        """Return the data of a study."""
        dataset, episodes = build_episodes(dataset)
        outcome, covariates, weights = dataset.outcome, dataset.covariates, dataset.weights
        counts = weights if dataset.has_frequency_weights else np.ones(len(weights))
        outcome, visit_count = read_visits(outcome, counts)
        tie_size = 1.0 if outcome.resolution else compute_mean_tie_size(outcome, counts)
        observations = build_observations(outcome, weights, episodes, min_width)
        rows = WeightedResponse(
            observations.midpoints,
            outcome.event,
            weights,
            dataset.has_frequency_weights,
            dataset.units,
        )
        submodels = {}
        if dataset.dispersion is not None and dataset.dispersion.names:
            submodels[SCALE] = build_stated_submodel(
                dataset.dispersion, covariates.dispersion, weights
            )
        if dataset.cure is not None:
            submodels[CURE] = build_stated_submodel(dataset.cure, covariates.cure, weights, True)
        return cls(dataset, observations, rows, submodels, visit_count, tie_size)

    @property
    def offset(self) -> Values:
        """The formula's offset."""
        return 0.0 if self.dataset.covariates.offset is None else self.dataset.covariates.offset

    @property
    def design_effect(self) -> float:
        """The factor by which the weighted likelihood overstates the information on a smooth."""
        return self.rows.weight_design_effect * self.rows.cluster_design_effect

    @property
    def shape_design_effect(self) -> float:
        """The same for the errors' distribution, of which tied or clustered rows say less."""
        return self.rows.weight_design_effect * max(
            self.rows.cluster_design_effect, self.shape_cluster_effect
        )

    def estimate_design_effects(self, design: Design, row_scores: Array) -> "ModelData":
        """Return the data with the redundancy of clustered or duplicated rows, from a first fit."""
        rows, shape_cluster_effect = self.rows, self.shape_cluster_effect
        if (groups := self.dataset.groups) is not None:
            sizes = np.abs(row_scores)
            sizes -= np.average(sizes, weights=rows.weights)
            totals = np.bincount(groups, rows.weights * sizes)
            shape_cluster_effect = max(
                shape_cluster_effect, totals @ totals / (rows.variance_weights @ sizes**2 + 1e-300)
            )
        rows = replace(
            rows, cluster_design_effect=estimate_cluster_effect(rows, design, row_scores)
        )
        return replace(self, rows=rows, shape_cluster_effect=shape_cluster_effect)

    def build_likelihood(
        self,
        link: Link,
        transformation: Transformation,
        location: Array,
        scale: float,
        log_multiplier: float,
    ) -> LogLikelihood:
        """Return the likelihood with the design `location` and those of the submodels."""
        designs = {LOCATION: location} | {name: one.matrix for name, one in self.submodels.items()}
        offsets = {LOCATION: self.offset, SCALE: np.log(scale), HAZARD: log_multiplier}
        return LogLikelihood(
            self.observations, self.dataset.weights, link, transformation, designs, offsets
        )
