"""A model without covariates is the Kaplan-Meier curve, whatever the estimator."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.error_distribution import DRAW_GRID_SIZE
from smaftsvm.distributions.kaplan_meier import build_risk_table, compute_product_limit
from smaftsvm.distributions.step import StepDistribution
from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.interface import EstimatingEquations, Refitter, Sample, Solution
from smaftsvm.estimators.records import Fit
from smaftsvm.support.arrays import Array

# Fractions of the tail's mass that remain after each step: linear at first, then geometric.
_TAIL = np.concatenate([np.linspace(1, 0.05, 476)[1:], 0.1 * expit(-np.linspace(0, 14, 201)[1:])])


def is_intercept_only(dataset: SurvivalData) -> bool:
    """Return whether the dataset's fit is its Kaplan-Meier curve."""
    covariates = dataset.covariates
    plain = not (covariates.linear.size or covariates.smooths or covariates.dispersion.size)
    return (
        plain
        and covariates.offset is None
        and dataset.cure is None
        and dataset.outcome.kind != "interval"
    )


@dataclass(frozen=True)
class ProductLimitSolution:
    """The Kaplan-Meier curve, with its tail and estimating equations taken from `smooth`.

    With `median`, the intercept is the curve's median; otherwise it is that of `smooth`.
    """

    smooth: Solution
    median: bool

    @property
    def dataset(self) -> SurvivalData:
        """The rows as they were fitted."""
        return self.smooth.dataset

    @cached_property
    def table(self) -> tuple[Array, Array, Array]:
        """The event times, the weight that fails at each, and the weight at risk."""
        outcome = self.dataset.outcome
        return build_risk_table(
            outcome.recorded, outcome.event, self.dataset.weights, outcome.entry
        )

    @cached_property
    def curve(self) -> StepDistribution:
        """The completed curve, on the model's scale."""
        outcome, smooth = self.dataset.outcome, self.smooth.fit
        times, events, at_risk = self.table
        survival, last_time = compute_product_limit(events / at_risk), np.inf
        if (left := survival[-1]) > 1e-12:
            last_time, location = outcome.recorded.max(), smooth.coef[0] + smooth.origin
            final_survival = float(smooth.distribution.survival_at(last_time - location))
            middles = final_survival * (_TAIL + np.append(1, _TAIL[:-1])) / 2
            tail = np.maximum(
                location + smooth.distribution.quantile(1 - middles), last_time + 1e-9
            )
            times, survival = np.append(times, tail), np.append(survival, left * _TAIL)
        survival[-1] = 0.0
        return StepDistribution(times, survival.astype(float), last_time, "smooth")

    @cached_property
    def fit(self) -> Fit:
        """The point estimate."""
        curve, smooth = self.curve, self.smooth.fit
        intercept = float(curve.quantile(0.5)) if self.median else smooth.coef[0]
        distribution = replace(
            curve, values=curve.values - intercept, reach=curve.reach - intercept
        )
        extras = smooth.extras | {"at_risk_counts": self._count_at_risk()}
        return replace(
            smooth, coef=np.array([intercept]), distribution=distribution, origin=0.0, extras=extras
        )

    def _count_at_risk(self) -> Array:
        """Return the number at risk at each event time; Kish's under sampling weights."""
        weights, at_risk = self.dataset.weights, self.table[2]
        return (
            at_risk
            if self.dataset.has_frequency_weights
            else at_risk * weights.sum() / (weights @ weights)
        )

    def report(self, changes: Array, grid_size: int = DRAW_GRID_SIZE) -> Sample:
        """Return the smooth fit's changes, from which inference draws the curve's tail."""
        return self.smooth.report(changes, grid_size)

    def build_equations(self) -> EstimatingEquations:
        """Return the smooth fit's equations."""
        return self.smooth.build_equations()

    def build_refitter(self) -> Refitter:
        """Return a function that solves the smooth fit's equations again."""
        return self.smooth.build_refitter()

    def get_tested_model(self) -> AFTFit:
        """Return the smooth fit's model, on which terms are tested."""
        return self.smooth.get_tested_model()
