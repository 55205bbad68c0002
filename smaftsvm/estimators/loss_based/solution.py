"""The solution of a loss-based fit, with an error distribution fitted to its residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import DRAW_GRID_SIZE, ESTIMATE_GRID_SIZE
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.interface import EstimatingEquations, Refitter, Sample
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.loss_based.buckley_james import BuckleyJamesScheme
from smaftsvm.estimators.loss_based.outer_iteration import SchemeFit
from smaftsvm.estimators.loss_based.schemes import Solver
from smaftsvm.estimators.loss_based.weighting import WeightedScheme
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.records import Fit
from smaftsvm.estimators.semiparametric.estimator import fit_rank_model
from smaftsvm.estimators.smooths import build_smooth_records
from smaftsvm.optimize.backends import degrees_of_freedom
from smaftsvm.smoothing.table import build_tuning_table
from smaftsvm.support.arrays import Array, Indices, Mask

REPLICATE_TOLERANCE = 0.1  # In standard errors; the step that falls below it is still taken.


def _refit_replicates(solver: Solver, params: Array, weights: Array) -> tuple[Array, Mask]:
    start = np.tile(params, (len(weights), 1))
    result = solver.solve(start, weights, REPLICATE_TOLERANCE)
    return np.where(result.converged[:, None], result.params - start, 0.0), result.converged


@dataclass(frozen=True)
class LossSolution:
    """The `Solution` of a loss.

    Its parameters are the scheme's, then the error distribution's, then the residuals' mean if the
    intercept is a mean.
    """

    solved: SchemeFit
    distribution: LikelihoodSolution
    options: FitOptions

    @property
    def dataset(self) -> SurvivalData:
        """The rows as they were fitted."""
        return self.distribution.dataset

    @cached_property
    def _solver(self) -> Solver:
        design = self.solved.design
        return self.solved.scheme.solver(design.matrix, design.penalty)

    @property
    def _imputes_mean(self) -> bool:
        """Whether the intercept is the mean of the residuals' Kaplan-Meier curve."""
        return self.options.loss == "squared" and isinstance(self.solved.scheme, BuckleyJamesScheme)

    def _compute_mean(self, params: Array) -> float:
        rows = self.solved.scheme.rows
        curve = rows.curve(rows.residuals(self.solved.design.matrix, params))
        return float(curve.mean(curve.values))

    def report(self, changes: Array, grid_size: int = DRAW_GRID_SIZE) -> Sample:
        """Return the fits at a stack of changes of the parameters."""
        options, origins = self.options, np.zeros(len(changes) + 1)
        if self._imputes_mean:
            origins = self._compute_mean(self.solved.params) + np.append(0.0, changes[:, -1])
        changes = changes[:, : self.distribution.size]
        if options.censoring == "km" or (
            options.loss == "absolute" and isinstance(self.solved.scheme, WeightedScheme)
        ):
            # The solver's own intercept is the estimate, so the errors are centred on it.
            return self.distribution.report(changes, grid_size, origins, is_centred=True)
        return self.distribution.report(
            changes, grid_size, origins if options.loss == "squared" else None
        )

    def _compute_edf(self) -> float:
        solved = self.solved
        if isinstance(solved.scheme, WeightedScheme):
            problem = solved.scheme.problem(solved.design.matrix, solved.design.penalty)
            return degrees_of_freedom(problem, solved.params)
        return float(solved.edf.sum())

    def _build_settings(self) -> dict[str, str | float]:
        options, scheme = self.options, self.solved.scheme
        settings: dict[str, str | float]
        settings = {"method": options.method, "censoring": options.censoring, "loss": options.loss}
        if options.loss == "gehan":
            settings["censoring"] = "ranks"
        if self.solved.design.blocks:
            settings["criterion"] = options.criterion
        if options.loss == "huber" and isinstance(scheme, BuckleyJamesScheme | WeightedScheme):
            settings["delta"] = options.delta or (scheme.loss.upper - scheme.loss.lower) / 2
        return settings

    @cached_property
    def fit(self) -> Fit:
        """The point estimate."""
        solved, terms, edf = self.solved, self.distribution.model.terms, self._compute_edf()
        gacv = float(solved.scheme.working.gacv(solved.scheme.working.total_loss, edf))
        size = self.distribution.size + self._imputes_mean
        return Fit(
            **self.distribution.get_estimate_fields(
                self.report(np.zeros((1, size)), ESTIMATE_GRID_SIZE)
            ),
            smooths=build_smooth_records(terms, solved.design, solved.edf, solved.noise),
            converged=solved.converged,
            iterations=solved.iterations,
            edf=edf,
            gacv=gacv,
            tuning=build_tuning_table(
                terms, solved.design.blocks, solved.candidate_scores, edf, gacv
            ),
            settings=self._build_settings(),
        )

    def build_equations(self) -> EstimatingEquations:
        """Return the scheme's equations, stacked on those of the distribution and the mean."""
        solved, distribution = self.solved, self.distribution.build_equations()
        scheme, design, size = solved.scheme, solved.design, len(solved.params)
        distribution_slice = slice(size, self.distribution.size)
        scheme_slope, penalty = scheme.slope(design.matrix), scheme.penalty(design.penalty)
        slope = block_diag(
            scheme_slope,
            distribution.slope[distribution_slice, distribution_slice],
            np.eye(int(self._imputes_mean)),
        )
        slope[distribution_slice, :size] = distribution.slope[distribution_slice, :size]
        contributions = np.zeros((len(self.dataset), len(slope)))
        contributions[:, :size] = scheme.influence(design.matrix)
        for rows, gradients in distribution.influence():
            contributions[rows, distribution_slice] = gradients[:, distribution_slice]
        if self._imputes_mean:
            # The mean is discontinuous, so use central differences of one standard error.
            steps = (
                np.sqrt(scheme.working.noise * np.abs(self._solver.inverse_information.diagonal()))
                + 1e-9 * scheme.rows.scale
            )
            for j, step in enumerate(np.diag(steps)):
                increment = self._compute_mean(solved.params + step) - self._compute_mean(
                    solved.params - step
                )
                slope[-1, j] = -increment / (2 * steps[j])
            contributions[:, -1] = scheme.rows.curve(
                scheme.rows.residuals(design.matrix, solved.params)
            ).mean_influence()
        mean_zeros = np.zeros(int(self._imputes_mean))
        dispersion_zeros = np.zeros(size - len(design.penalty))
        prior_covariance = (
            solved.noise * design.prior_covariance,
            np.diag(dispersion_zeros),
            distribution.prior_covariance[distribution_slice, distribution_slice],
            np.diag(mean_zeros),
        )

        def influence() -> Iterator[tuple[Indices | slice, Array]]:
            yield slice(None), contributions

        penalty = np.concatenate([penalty, distribution.penalty[distribution_slice], mean_zeros])
        free = np.ones(len(slope), dtype=bool)
        return EstimatingEquations(
            design, scheme.working, influence, slope, penalty, block_diag(*prior_covariance), free
        )

    def build_refitter(self) -> Refitter:
        """Return a function that solves the equations again, with fixed loss and tuning."""
        return partial(_refit_replicates, self._solver, self.solved.params)

    def get_tested_model(self) -> AFTFit:
        """Return the rank fit of the same columns, on which terms are tested."""
        return fit_rank_model(self.distribution.model, self.solved.noise)
