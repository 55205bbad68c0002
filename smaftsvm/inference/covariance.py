"""The sandwich covariance of a solution's parameters, with its small-sample corrections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smaftsvm.estimators.interface import EstimatingEquations, Solution
from smaftsvm.inference.clusters import ClusterCorrection
from smaftsvm.inference.leverage import WhitenedModel
from smaftsvm.inference.units import Units
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix

# A robust variance that rests on few events is noisy. It is moderated towards the model-based
# variance, which counts as this many events.
MODEL_DEGREES_OF_FREEDOM = 20.0


@dataclass(frozen=True)
class Covariance:
    """The sampling covariance of a solution; the inverse information unless it `is_robust`."""

    solution: Solution
    is_robust: bool = True

    @cached_property
    def equations(self) -> EstimatingEquations:
        """The estimating equations of the solution."""
        return self.solution.build_equations()

    @cached_property
    def units(self) -> Units:
        """The dataset's independent units."""
        return Units(self.solution.dataset)

    @cached_property
    def model(self) -> WhitenedModel:
        """The working model of the location."""
        return WhitenedModel(self.equations)

    @cached_property
    def cluster_correction(self) -> ClusterCorrection:
        """The CR2 correction, for units that are not identically distributed."""
        return ClusterCorrection(self.model, self.units)

    @cached_property
    def bread(self) -> Array:
        """The inverse Jacobian, which maps the equations' values to a Newton step."""
        equations, penalty = self.equations, np.diag(self.equations.penalty)
        bread, free = np.zeros_like(penalty), np.ix_(equations.free, equations.free)
        bread[free] = invert_matrix((equations.slope + penalty)[free])
        return bread

    @cached_property
    def unit_scores(self) -> Array:
        """Each unit's contribution to the equations, per unit of frequency weight."""
        return self.units.sum_scores(self.equations.influence(), len(self.bread))

    @cached_property
    def uncorrected(self) -> Array:
        """The HC0 sandwich, which is also the covariance of one-step bootstrap replicates."""
        meat = compute_weighted_cross(self.unit_scores, self.units.frequencies, self.unit_scores)
        return self.bread @ meat @ self.bread.T

    def _compute_hc2(self) -> Array:
        """Return the HC2 covariance, with each subject's variance moderated by the model's."""
        units, model, working = self.units, self.model, self.equations.working
        matrix, size, event_count = (
            self.equations.design.matrix,
            len(model.root),
            working.rows.n_events,
        )
        leverage = (units.sum_by_unit(model.leverage) / units.frequencies).clip(0, 1)
        # One over the number of events on which a subject's fitted value rests.
        event_leverage = units.sum_by_unit(model.unweighted_leverage) / np.bincount(units.codes)
        event_leverage *= model.information.sum() / event_count
        inflation = 1 / (1 - leverage + MODEL_DEGREES_OF_FREEDOM * event_leverage)
        changes = units.sum_weighted_rows(
            (np.sqrt(inflation) - 1)[units.codes] * working.score, matrix
        )
        model_weights = (1 - inflation * (1 - leverage))[units.codes] * model.information
        meat = compute_weighted_cross(changes, units.frequencies, changes)
        # The model's scale comes from fitted residuals, which are too small.
        residual_df = max(event_count - model.leverage.sum(), 4.0)
        meat += (
            max(event_count / residual_df, 1.0)
            * working.noise
            * compute_weighted_cross(matrix, model_weights, matrix)
        )
        location_bread, covariance = model.root @ model.root.T, self.uncorrected.copy()
        cross = (
            self.bread
            @ compute_weighted_cross(self.unit_scores, units.frequencies, changes)
            @ location_bread
        )
        covariance[:, :size] += cross
        covariance[:size] += cross.T
        covariance[:size, :size] += location_bread @ meat @ location_bread
        # The scale is estimated; this is the variance of Student's t.
        return covariance * residual_df / (residual_df - 2)

    def _compute_cr2(self) -> Array:
        """Return the CR2 covariance."""
        cluster_correction, root, scores = (
            self.cluster_correction,
            self.model.root,
            self.unit_scores,
        )
        has_groups = self.units.dataset.groups is not None
        weights = 1 / (
            1
            - (
                cluster_correction.mean_leverage
                if has_groups
                else self.units.sum_by_unit(self.model.leverage)
            ).clip(0, 0.9)
        )
        weights[cluster_correction.heavy] = 0.0
        score_changes = [
            unit.basis @ (unit.adjustment @ unit.score - unit.score)
            for unit in cluster_correction.heavy_units
        ]
        steps = scores[cluster_correction.heavy] @ self.bread.T
        steps[:, : len(root)] += np.reshape(score_changes, (-1, root.shape[1])) @ root.T
        covariance = (
            self.bread @ compute_weighted_cross(scores, weights, scores) @ self.bread.T
            + steps.T @ steps
        )
        covariance[: len(root), : len(root)] += (
            root @ cluster_correction.singleton_variance @ root.T
        )
        return covariance

    @cached_property
    def matrix(self) -> Array:
        """The sampling covariance plus the smoothing-bias covariance (Wahba; Nychka)."""
        if not self.is_robust:
            return (self.bread + self.bread.T) / 2
        shrinkage = self.bread * self.equations.penalty
        sampling = self._compute_hc2() if self.units.is_iid else self._compute_cr2()
        total = sampling + shrinkage @ self.equations.prior_covariance @ shrinkage.T
        return (total + total.T) / 2
