"""Fit one quantile. A pilot fit gives each censored row's conditional distribution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import DRAW_GRID_SIZE, ESTIMATE_GRID_SIZE
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.interface import EstimatingEquations, Refitter, Sample
from smaftsvm.estimators.likelihood_solution import LikelihoodSolution
from smaftsvm.estimators.loss_based.fixed_point import IterationResult
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.quantile.check_loss import CheckLoss, RowDistributions
from smaftsvm.estimators.quantile.follow_up import choose_quantile
from smaftsvm.estimators.records import Fit
from smaftsvm.estimators.semiparametric.estimator import fit_semiparametric
from smaftsvm.estimators.smooths import build_smooth_records
from smaftsvm.likelihood.contribution import LOCATION, SCALE
from smaftsvm.smoothing.design_effect import estimate_cluster_effect
from smaftsvm.smoothing.search import CandidateScores
from smaftsvm.smoothing.table import build_tuning_table
from smaftsvm.smoothing.tuner import Search, Tuner
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.linalg import compute_weighted_cross, invert_matrix
from smaftsvm.terms.design import Design

NAME = 'method="quadprog"'
TOLERANCE, REPLICATE_TOLERANCE = 0.02, 0.2  # In standard errors; the last step is still taken.
MAX_OUTER_ITERATIONS = 3
# Iteration continues while the fit changes by more than this fraction of the error variance.
MIN_RELATIVE_CHANGE = 0.1
DIFFERENCE_STEP = 0.01  # In standard errors, for derivatives in the pilot's parameters.
# The summary warns if a larger fraction of the fitted quantiles lie beyond follow-up.
MAX_EXTRAPOLATED_FRACTION = 0.1


def iterate_row_distributions(
    pilot: LikelihoodSolution, changes: Array, rows: Indices, grid_size: int = DRAW_GRID_SIZE
) -> Iterator[RowDistributions]:
    """Yield the distributions of `rows`, minus any offset, at each of the pilot's `changes`."""
    distribution, zeros = pilot.distribution, np.zeros(len(pilot.dataset))
    tables = distribution.tabulate(changes[:, -len(distribution.params) :], grid_size)
    for change, knots, log_odds in zip(changes, *tables, strict=True):
        predictors = pilot.compute_predictors(change)
        location = (predictors[LOCATION] - pilot.model.data.offset)[rows]
        log_scale = (predictors[SCALE] + zeros)[rows] - np.log(distribution.scale)
        yield RowDistributions(
            location, np.exp(log_scale.clip(-40, 40)), TabulatedDistribution(knots, log_odds)
        )


def _keep_scale[Value](ancillary: dict[str, Value]) -> dict[str, Value]:
    return {name: submodel for name, submodel in ancillary.items() if name == "dispersion"}


def _compute_edf(loss: CheckLoss, design: Design) -> Array:
    """Return each column's degrees of freedom in the working linear model."""
    weights = loss.rows.weights * loss.working.curvature
    gram = compute_weighted_cross(design.matrix, weights, design.matrix)
    return 1 - invert_matrix(gram + np.diag(design.penalty)).diagonal() * design.penalty


@dataclass(frozen=True)
class QuantileSolution:
    """The `Solution` of one quantile. Its parameters are the design's, then the pilot's."""

    pilot: LikelihoodSolution
    loss: CheckLoss
    design: Design
    solved: IterationResult
    candidate_scores: list[list[CandidateScores]]
    options: FitOptions

    @property
    def dataset(self) -> SurvivalData:
        """The rows as they were fitted."""
        return self.pilot.dataset

    def report(self, changes: Array, grid_size: int = DRAW_GRID_SIZE) -> Sample:
        """Return the fits at a stack of changes, with the errors centred at the quantile."""
        coef_changes, pilot_changes = np.split(changes, [self.design.matrix.shape[1]], axis=1)
        sample, distribution = self.pilot.report(pilot_changes, grid_size), self.pilot.distribution
        coef = self.pilot.model.linear.to_original_units(self.solved.params + coef_changes)
        knots, origin = sample.knots, np.zeros(len(coef))
        if grid_size:
            distributions = map(TabulatedDistribution, knots, sample.log_odds, strict=True)
            knots = knots - np.array([[table.quantile(self.loss.level)] for table in distributions])
        # The intercept is a median only if `options.quantile` is None.
        if self.options.quantile is None:
            (value, gradient), median = map(distribution.compute_quantile, (self.loss.level, 0.5))
            origin = value - median[0] + pilot_changes[:, -len(gradient) :] @ (gradient - median[1])
        coef[:, 0] -= origin
        return Sample(coef, origin, _keep_scale(sample.ancillary), knots, sample.log_odds)

    def _build_settings(self) -> dict[str, str | float]:
        settings: dict[str, str | float] = {"method": "quadprog", "censoring": "buckley-james"}
        settings["loss"] = "absolute" if self.loss.level == 0.5 else "check"
        if self.design.blocks:
            settings["criterion"] = self.options.criterion
        if self.options.quantile is not None:
            settings["own_quantile"] = self.loss.level
        rows, dataset = self.loss.rows, self.dataset
        last = dataset.outcome.recorded.max() - (dataset.outcome.recorded - rows.response)
        beyond = float(rows.weights @ (self.loss.fitted > last)) / rows.total
        if beyond > MAX_EXTRAPOLATED_FRACTION and not rows.event.all():
            settings["caveat"] = (
                f"For {beyond:.0%} of the rows the {self.loss.level:g} quantile lies beyond "
                "follow-up, so it depends on the fitted error distribution."
            )
        return settings

    @cached_property
    def fit(self) -> Fit:
        """The point estimate."""
        loss, design, terms = self.loss, self.design, self.pilot.model.terms
        column_edf = _compute_edf(loss, design)
        edf = float(column_edf.sum())
        gacv = float(loss.working.gacv(loss.total_loss, edf))
        sample = self.report(np.zeros((1, len(column_edf) + self.pilot.size)), ESTIMATE_GRID_SIZE)
        return Fit(
            **self.pilot.get_estimate_fields(sample),
            quantile=loss.level,
            smooths=build_smooth_records(terms, design, column_edf, self._noise),
            converged=bool(self.solved.converged[0])
            and (self.pilot.fit.converged or loss.rows.event.all().item()),
            iterations=self.solved.iterations,
            edf=edf,
            gacv=gacv,
            tuning=build_tuning_table(terms, design.blocks, self.candidate_scores, edf, gacv),
            settings=self._build_settings(),
        )

    @property
    def _noise(self) -> float:
        return self.loss.working.noise * self.loss.rows.cluster_design_effect

    def _compute_pilot_slope(self, pilot: EstimatingEquations) -> Array:
        """Return minus the derivative of the quantile's equations in the pilot's parameters."""
        rows, fitted = self.loss.rows, self.loss.fitted
        early = np.flatnonzero(~rows.event & (rows.response < fitted))
        start, end = rows.response[early], fitted[early]
        columns = 2 * rows.weights[early] * self.design.matrix[early].T
        steps = DIFFERENCE_STEP / np.sqrt(np.abs(pilot.slope.diagonal()) + pilot.penalty + 1e-12)
        changes = np.vstack([0 * steps, np.diag(steps * pilot.free)])
        below = [
            columns @ distributions.compute_failure_probability(start, end)
            for distributions in iterate_row_distributions(self.pilot, changes, early)
        ]
        return (np.array(below[1:]) - below[0]).T / steps

    def build_equations(self) -> EstimatingEquations:
        """Return the quantile's equations, stacked on the pilot's."""
        loss, design, pilot = self.loss, self.design, self.pilot.build_equations()
        size = design.matrix.shape[1]
        slope = block_diag(loss.slope(design.matrix, self.fit.edf), pilot.slope)
        slope[:size, size:] = self._compute_pilot_slope(pilot)

        def influence() -> Iterator[tuple[Indices | slice, Array]]:
            for rows, contributions in pilot.influence():
                yield rows, np.hstack([design.matrix[rows] * loss.score[rows, None], contributions])

        penalty = np.append(design.penalty, pilot.penalty)
        prior_covariance = block_diag(self._noise * design.prior_covariance, pilot.prior_covariance)
        free = np.append(np.ones(size, dtype=bool), pilot.free)
        return EstimatingEquations(
            design, loss.working, influence, slope, penalty, prior_covariance, free
        )

    def _refit(self, refit_pilot: Refitter, weights: Array) -> tuple[Array, Mask]:
        pilot_changes, converged = refit_pilot(weights)
        design, start, coef_changes = self.design, self.solved.params[0], []
        for replicate, distributions in enumerate(
            iterate_row_distributions(self.pilot, pilot_changes, np.arange(weights.shape[1]))
        ):
            loss = replace(
                self.loss,
                rows=replace(self.loss.rows, weights=weights[replicate]),
                distributions=distributions,
            )
            result = loss.solve(design.matrix, design.penalty, start, REPLICATE_TOLERANCE)
            coef_changes.append(result.params[0] - start)
            converged[replicate] &= result.converged[0]
        return np.hstack([coef_changes, pilot_changes]), converged

    def build_refitter(self) -> Refitter:
        """Return a function that refits the pilot and then the quantile, with fixed tuning."""
        return partial(self._refit, self.pilot.build_refitter())

    def get_tested_model(self) -> AFTFit:
        """Return the pilot model, on which terms are tested."""
        return self.pilot.model


def fit_quantile(dataset: SurvivalData, search: Search, options: FitOptions) -> QuantileSolution:
    """Fit the quantile of `options`, or else the median if follow-up reaches it."""
    rows = Rows.of(dataset, NAME)
    level = choose_quantile(dataset, options.quantile)
    # A hazard multiplier would move a row's quantile away from its location.
    pilot_search = replace(search, criterion="reml")
    pilot = fit_semiparametric(dataset, pilot_search, FitOptions(), is_location_scale=True)
    design, terms = pilot.model.design, pilot.model.terms
    penalties = options.penalties([term.smooth.name for term in terms])
    (distributions,) = iterate_row_distributions(
        pilot, np.zeros((1, pilot.size)), np.arange(len(dataset)), ESTIMATE_GRID_SIZE
    )
    max_residual = ((rows.response - distributions.location) / distributions.scale).max()
    distributions = replace(
        distributions, distribution=replace(distributions.distribution, reach=max_residual)
    )
    loss = CheckLoss(
        rows,
        level,
        distributions,
        distributions.location + distributions.scale * distributions.distribution.quantile(level),
    )
    loss = replace(
        loss,
        rows=replace(rows, cluster_design_effect=estimate_cluster_effect(rows, design, loss.score)),
    )
    # The same prior variances, in the units of this loss.
    units = pilot.model.data.design_effect / (loss.working.noise * loss.rows.cluster_design_effect)
    design = replace(design, blocks=tuple(replace(b, C=b.C * units) for b in design.blocks))
    weights = rows.weights * loss.working.curvature
    gram = compute_weighted_cross(design.matrix, weights, design.matrix) + np.diag(design.penalty)
    coef, candidate_scores = invert_matrix(gram) @ ((weights * loss.fitted) @ design.matrix), []
    for _ in range(MAX_OUTER_ITERATIONS):
        loss = replace(loss, fitted=design.matrix @ coef)
        before = loss.fitted
        if terms:
            edf = _compute_edf(loss, design).sum()
            tuned = Tuner(loss.working, design, coef, edf, search).run(terms, penalties)
            design, coef, candidate_scores = tuned.design, tuned.coef, tuned.candidate_scores
        solved = loss.solve(design.matrix, design.penalty, coef, TOLERANCE)
        coef = solved.params[0]
        loss = replace(loss, fitted=design.matrix @ coef)
        move = weights @ (loss.fitted - before) ** 2 / (loss.working.noise * rows.total)
        if not terms or move < MIN_RELATIVE_CHANGE:
            break
    return QuantileSolution(pilot, loss, design, solved, candidate_scores, options)
