"""Draws from the sampling distribution of a regularized linear model."""

from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.data.order import rank_rows
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.estimators.regularized.estimator import RegularizedFit, fit_regularized
from smaftsvm.estimators.regularized.rules import Rule
from smaftsvm.inference.bootstrap import Resampler, bootstrap
from smaftsvm.inference.draws import compute_draws
from smaftsvm.inference.options import InferenceOptions
from smaftsvm.inference.records import DegreesOfFreedom, Draws, Estimate
from smaftsvm.support.arrays import Array, Indices, Mask
from smaftsvm.support.parallel import limit_blas_threads

REPLICATE_TOLERANCE = 0.01


@dataclass(frozen=True)
class RegularizedRefit:
    """Refits under new row weights, with the rule held fixed.

    Reweighting cannot change an interpolating fit. So each replicate also adds noise to the
    responses, with variance proportional to the fit's mean leverage.
    """

    fitted: RegularizedFit
    ranks: Indices

    def __call__(self, weights: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """Return each refit's change of the intercept and the slopes, and whether it converged."""
        regression, solved = self.fitted.regression, self.fitted.solved
        rows, dispersion = regression.rows, self.fitted.noise
        subjects = rows.weights if rows.has_frequency_weights else 1.0
        jitter = dispersion * np.sqrt(solved.edf / rows.total / subjects)
        response = rows.response + jitter * rng.standard_normal(weights.shape)[:, self.ranks]
        start = np.tile(solved.slopes, (len(weights), 1))
        result = regression.solve(
            solved.rule, start, weights, dispersion, REPLICATE_TOLERANCE, response
        )
        slopes = np.where(result.converged[:, None], result.params, start)
        curve = rows.curve(response - regression.fitted(slopes), weights)
        intercept_change = curve.mean(curve.values) - self.fitted.intercept
        return np.column_stack([intercept_change, slopes - start]), result.converged


def _count_effective_units(dataset: SurvivalData) -> float:
    """Return Kish's effective number of independent units."""
    weights = dataset.weights * dataset.outcome.event
    if dataset.groups is None and dataset.has_frequency_weights:
        return float(weights.sum())
    totals = weights if dataset.groups is None else np.bincount(dataset.groups, dataset.weights)
    return float(totals.sum() ** 2 / (totals @ totals))


@limit_blas_threads()
def _compute_draws(
    dataset: SurvivalData, fitted: RegularizedFit, inference: InferenceOptions
) -> Draws:
    refit, regression = RegularizedRefit(fitted, rank_rows(dataset)), fitted.regression
    changes, n_failed = bootstrap(refit, Resampler.of(dataset), inference)
    # Exponential weights give a mean of n units (n - 1) / (n + 1) of its variance. The added
    # noise has allowed for the fit's degrees of freedom already.
    df = max(_count_effective_units(dataset) - 1, 1.0)
    changes *= np.sqrt(1 + 2 / df)
    coef = fitted.fit.coef + regression.space.to_original_units(fitted.linear, changes)
    distributions = compute_draws(
        fitted.distribution, replace(inference, cov_type="bootstrap", n_boot=len(coef))
    )
    assert distributions is not None
    # The events identify the error distribution, so it shifts with their mean fitted value.
    medians = distributions.coef[:, 0] - changes[:, 1:] @ regression.rows.event_means(
        regression.space.coordinates
    )
    knots = distributions.knots + (medians - changes[:, 0])[:, None]
    draws = Draws(
        coef, np.zeros(len(coef)), {}, knots, distributions.log_odds, "bootstrap", n_failed
    )
    if dataset.groups is None and dataset.has_frequency_weights:
        return draws
    return replace(draws, df=df, reference=DegreesOfFreedom(np.full(coef.shape[1], df)))


def estimate_regularized(
    dataset: SurvivalData, rule: Rule | type[Rule], criterion: str, inference: InferenceOptions
) -> Estimate:
    """Return the fit under a rule, or under the best of a kind of rule, with its draws."""
    if inference.cov_type == "sandwich":
        raise InputError(
            'cov_type="sandwich" is not available for a regularized fit. Use "bootstrap" or "none".'
        )
    fitted = fit_regularized(dataset, rule, criterion, inference.seed, inference.n_jobs)
    draws = None if inference.cov_type == "none" else _compute_draws(dataset, fitted, inference)
    return Estimate(fitted.fit, draws, ())
