"""A finished fit on the likelihood: its record, and the equations that its uncertainty needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import (
    DRAW_GRID_SIZE,
    ESTIMATE_GRID_SIZE,
    ErrorDistribution,
)
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.aft_fit import AFTFit, build_error_distribution
from smaftsvm.estimators.interface import EstimatingEquations, Refitter, Sample
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.records import Fit
from smaftsvm.estimators.smooths import build_smooth_records
from smaftsvm.estimators.submodels import Submodel
from smaftsvm.likelihood.contribution import CURE, HAZARD, LOCATION, SCALE, TRANSFORMATION
from smaftsvm.likelihood.coupled import CoupledLikelihood
from smaftsvm.likelihood.fitting import PenalizedFit
from smaftsvm.smoothing.search import CandidateScores
from smaftsvm.smoothing.table import build_tuning_table
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.terms.design import Design

ANCILLARY_NAMES = {LOCATION: "departure", SCALE: "dispersion", HAZARD: "hazard", CURE: "cure"}


class Departures(NamedTuple):
    """The fit of regularized terms beside a fixed location plus `pivot`, with their columns."""

    fit: PenalizedFit
    submodels: dict[str, Submodel]
    pivot: float


@dataclass(frozen=True)
class LikelihoodSolution:
    """A `Solution` whose parameters are those of `model`, then those of any `departures`.

    Without departures, the errors are widened for the `fitted_df` that their residuals lack.
    """

    model: AFTFit
    departures: Departures | None
    candidate_scores: list[list[CandidateScores]]
    options: FitOptions
    fitted_df: float = 1.0

    @property
    def dataset(self) -> SurvivalData:
        """The rows as they were fitted."""
        return self.model.data.dataset

    @property
    def _fits(self) -> list[PenalizedFit]:
        return [self.model.fit, *(self.departures or ())[:1]]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(len(fit.params) for fit in self._fits)

    @property
    def _submodels(self) -> dict[str, Submodel]:
        return self.departures.submodels if self.departures else self.model.data.submodels

    @cached_property
    def distribution(self) -> ErrorDistribution:
        """The error distribution that predictions use. Its parameters are the last ones."""
        return (
            build_error_distribution(self.departures.fit, self.model.data)
            if self.departures
            else self.model.distribution
        )

    def compute_predictors(self, change: Array) -> dict[str, Any]:
        """Return the rows' predictors after a change of the parameters, with their offsets."""
        last = self._fits[-1]
        predictors = last.likelihood.compute_predictors(last.params + change[-len(last.params) :])
        if self.departures:
            predictors[LOCATION] += self.model.design.matrix @ change[: len(self.model.coef)]
        return predictors

    def _compute_origins(self, changes: Array) -> Array:
        return (
            np.zeros(len(changes))
            if self.options.dist
            else self.model.compute_quantiles(0.5, changes)
        )

    def report(
        self,
        changes: Array,
        grid_size: int = DRAW_GRID_SIZE,
        origins: Array | None = None,
        is_centred: bool = False,
    ) -> Sample:
        """Return the fits at a stack of changes of the parameters.

        The intercept is moved by `origins`, of which an extra first entry is the estimate's.
        By default it moves to the errors' median, except under a named distribution. The errors
        move the other way, which changes no prediction, unless their median `is_centred` on zero.
        """
        model, last, distribution = self.model, self._fits[-1], self.distribution
        medians = self._compute_origins(np.vstack([np.zeros(changes.shape[1]), changes]))
        origins = medians if origins is None else origins
        coef = model.report_coefficients(changes, origins[1:], origins[0])
        params = last.params + changes[:, -len(last.params) :]
        if isinstance(last.likelihood, CoupledLikelihood):
            params = params @ last.likelihood.mixing.T
        ancillary = {
            ANCILLARY_NAMES[name]: params[:, last.likelihood.slices[name]] @ submodel.mixing.T
            for name, submodel in self._submodels.items()
        }
        knots = log_odds = np.empty(0)
        if grid_size:
            knots, log_odds = distribution.tabulate(
                changes[:, -len(distribution.params) :], grid_size
            )
            if not self.departures:
                knots = self._inflation * (knots + model.error_origin - medians[1:, None])
                knots += 0.0 if is_centred else (medians - origins)[1:, None]
        origin = self.departures.pivot - origins[1:] if self.departures else np.zeros(len(coef))
        return Sample(coef, origin, ancillary, knots, log_odds)

    @property
    def _inflation(self) -> float:
        event_count = self.model.data.rows.n_events
        return max(1 - (self.fitted_df - 1) / event_count, 0.25) ** -0.5

    def get_estimate_fields(self, sample: Sample) -> dict[str, Any]:
        """Return the fields of a `Fit` that a report of no change gives."""
        last, distribution = self._fits[-1], self.distribution
        likelihood, entry = last.likelihood, last.likelihood.observations.entry
        bounds = [distribution.max_residual, -np.inf]
        if entry is not None and (entry > -np.inf).all():
            bounds[1] = likelihood.compute_residuals(last.params, entry).min()
        distances = distribution.scale * np.array(bounds) - distribution.compute_quantile(0.5)[0]
        median = TabulatedDistribution(sample.knots[0], sample.log_odds[0]).quantile(0.5)
        reach, onset = median + self._inflation * distances
        submodels = {ANCILLARY_NAMES[name]: submodel for name, submodel in self._submodels.items()}
        return {
            "coef": sample.coef[0],
            "ancillary": {
                name: replace(submodels[name].side, coef=coef[0])
                for name, coef in sample.ancillary.items()
            },
            "distribution": TabulatedDistribution(
                sample.knots[0], sample.log_odds[0], float(reach), float(onset)
            ),
            "origin": float(sample.origin[0]),
        }

    def _get_settings(self) -> dict[str, str | float]:
        settings: dict[str, str | float] = {"method": "irwls", "censoring": "likelihood"}
        if self.options.dist:
            settings["dist"] = self.options.dist
        else:
            settings["rho"] = float(np.exp(-self.distribution.log_multiplier))
        if self.model.terms:
            settings["criterion"] = self.options.criterion
        if resolution := self.dataset.outcome.resolution:
            settings["resolution"] = resolution
        if visit_count := self.model.data.visit_count:
            settings["visits"] = visit_count
        return settings

    def _get_extras(self) -> dict[str, Array]:
        model, last, distribution = self.model, self._fits[-1], self.distribution
        other_edf = (last.edf * last.prior.free)[0 if self.departures else len(model.coef) :].sum()
        # Beside a spline, the location's intercept is also the transformation's.
        extras = {"all_edf": model.edf.sum() + other_edf - (not self.options.dist)}
        if self.departures:
            rows, location = model.data.rows, last.likelihood.offsets[LOCATION]
            # The error at which a subject of average location reaches the last event.
            extras["last_event_error"] = rows.response[rows.event].max() - np.average(
                location, weights=rows.weights
            )
        if self.options.dist:
            extras["scale"] = distribution.scale * np.exp(-distribution.params[1])
            if len(distribution.params) > 2:
                extras["shape"] = distribution.params[2]
        return {name: np.array(value) for name, value in extras.items()}

    def _compute_log_likelihood(self) -> float:
        last, data = self._fits[-1], self.model.data
        value = last.derivatives.value
        if self.departures:
            # The departures were fitted beside leave-one-out locations.
            location = (
                data.offset + self.model.design.matrix @ self.model.coef + self.departures.pivot
            )
            likelihood = replace(
                last.likelihood, offsets=last.likelihood.offsets | {LOCATION: location}
            )
            value = likelihood.compute_value(last.params)
        return value + float(data.dataset.weights @ data.observations.constants)

    @cached_property
    def fit(self) -> Fit:
        """The point estimate."""
        model, edf = self.model, float(self.model.edf.sum())
        gacv = float(model.working.gacv(model.working.total_loss, edf))
        return Fit(
            **self.get_estimate_fields(self.report(np.zeros((1, self.size)), ESTIMATE_GRID_SIZE)),
            smooths=build_smooth_records(
                model.terms, model.design, model.edf, model.data.design_effect
            ),
            converged=all(fit.converged for fit in self._fits),
            iterations=max(fit.iterations for fit in self._fits),
            edf=edf,
            gacv=gacv,
            tuning=build_tuning_table(
                model.terms, model.design.blocks, self.candidate_scores, edf, gacv
            ),
            settings=self._get_settings(),
            extras=self._get_extras(),
            llf=self._compute_log_likelihood(),
        )

    def _iterate_scores(self) -> Iterator[tuple[slice, Array]]:
        stages = (fit.likelihood.iterate_scores(fit.params) for fit in self._fits)
        for batches in zip(*stages, strict=True):
            yield batches[0][0], np.hstack([scores for _, scores in batches])

    def build_equations(self) -> EstimatingEquations:
        """Return the stacked equations of both stages."""
        model, fits, size = self.model, self._fits, len(self.model.coef)
        jacobian = block_diag(*(fit.derivatives.information for fit in fits))
        if self.departures:
            fit, designs = self.departures.fit, self.departures.fit.likelihood.designs
            location = np.vstack([model.design.matrix.T, designs[LOCATION].T]).T
            extended = replace(fit.likelihood, designs=designs | {LOCATION: location})
            information = extended.evaluate(np.append(np.zeros(size), fit.params)).information
            jacobian[-len(fit.params) :, :size] = information[size:, :size]
        precision = np.concatenate([fit.prior.precision for fit in fits])
        design_effects = np.full(len(precision), model.data.shape_design_effect)
        design_effects[: model.fit.likelihood.slices[TRANSFORMATION].start + 2] = (
            model.data.design_effect
        )
        prior_covariance = np.diag(design_effects / np.where(precision > 0, precision, np.inf))
        prior_covariance[:size, :size] *= model.design.penalty == 0
        prior_covariance[:size, :size] += model.data.design_effect * _project_out_unpenalized(
            model.design, jacobian[:size, :size]
        )
        free = np.concatenate([fit.prior.free for fit in fits])
        return EstimatingEquations(
            model.design,
            model.working,
            self._iterate_scores,
            jacobian,
            precision,
            prior_covariance,
            free,
        )

    def build_refitter(self) -> Refitter:
        """Return what solves both stages again under other weights."""
        return partial(_refit_stages, self.model, self.departures)

    def get_tested_model(self) -> AFTFit:
        """Return the fit on which terms are tested."""
        return self.model


def _project_out_unpenalized(design: Design, information: Array) -> Array:
    """Return the prior covariance of the curves less their fit by the unpenalized columns.

    The weak prior on those columns is centred on an estimate that has absorbed this part.
    Ignoring that inflates the bias where a penalized column is nearly collinear with them.
    """
    is_free, projection = design.penalty == 0, np.eye(len(information))
    rows = information[is_free]
    projection[is_free] -= np.linalg.lstsq(rows[:, is_free], rows)[0]
    return projection @ design.prior_covariance @ projection.T


def _refit_stages(
    model: AFTFit, departures: Departures | None, weights: Array
) -> tuple[Array, Mask]:
    changes, converged = [], []
    for row_weights in weights:
        fit = model.refit(row_weights)
        change, is_converged = fit.params - model.fit.params, fit.converged
        if departures:
            old, offsets = departures.fit, departures.fit.likelihood.offsets
            location = offsets[LOCATION] + model.design.matrix @ change[: len(model.coef)]
            likelihood = replace(
                old.likelihood, weights=row_weights, offsets=offsets | {LOCATION: location}
            )
            fit = PenalizedFit.start(likelihood, old.params, old.prior).maximize()
            change, is_converged = (
                np.append(change, fit.params - old.params),
                is_converged and fit.converged,
            )
        changes.append(change)
        converged.append(is_converged)
    return np.array(changes), np.array(converged)
