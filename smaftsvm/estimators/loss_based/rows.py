"""Right-censored responses and their residuals, as the censoring schemes use them."""

from dataclasses import dataclass, field

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.distributions.kaplan_meier import ProductLimit, fit_product_limit
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import standardize_columns


@dataclass(frozen=True)
class Rows(WeightedResponse):
    """Right-censored responses, minus any offset.

    A parameter vector holds the design's coefficients and then one for each `dispersion` column.

    Attributes
    ----------
    dispersion : ndarray of shape (rows, q)
        Centred columns of the log scale.
    """

    dispersion: Array = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def of(cls, dataset: SurvivalData, estimator: str = "This estimator") -> "Rows":
        """Return a dataset's rows; `estimator` is the name used in error messages."""
        outcome, offset = dataset.outcome, dataset.covariates.offset
        outcome.require_right_censored(estimator, "Use the default fit of SemiparamAFT.")
        if dataset.cure is not None or dataset.subjects is not None:
            what = "cure" if dataset.subjects is None else "id"
            raise InputError(
                f"{what}= needs the likelihood, so {estimator} cannot take it. "
                "Use the default fit of SemiparamAFT."
            )
        response = outcome.recorded if offset is None else outcome.recorded - offset
        dispersion = standardize_columns(dataset.covariates.dispersion, dataset.weights).columns[
            :, 1:
        ]
        return cls(
            response,
            outcome.event,
            dataset.weights,
            dataset.has_frequency_weights,
            dataset.groups,
            1.0,
            dispersion,
        )

    def compute_scales(self, params: Array) -> Array:
        """Return each row's scale under each parameter vector."""
        log_scale = params[..., params.shape[-1] - self.dispersion.shape[1] :] @ self.dispersion.T
        return np.exp(log_scale.clip(-30, 30))

    def divide_by_scale(self, values: Array, params: Array) -> Array:
        """Divide per-row values by the scale, if it varies."""
        return values / self.compute_scales(params) if self.dispersion.size else values

    def residuals(self, design: Array, params: Array) -> Array:
        """Return residuals on the common scale, for one parameter vector or a stack of them."""
        return self.divide_by_scale(
            self.response - params[..., : design.shape[1]] @ design.T, params
        )

    def event_means(self, design: Array) -> Array:
        """Return each column's weighted mean over the events."""
        weights = self.weights * self.event
        return weights @ design / weights.sum()

    def centre_design(self, design: Array, params: Array) -> Array:
        """Return the design centred on the events and divided by each row's scale."""
        return self.divide_by_scale((design - self.event_means(design)).T, params).T

    def curve(self, residuals: Array, weights: Array | None = None) -> ProductLimit:
        """Return the residuals' Kaplan-Meier curve; `weights` defaults to the rows' weights."""
        weights = self.weights if weights is None else weights
        return fit_product_limit(residuals, self.event, weights, tolerance=1e-8 * self.scale)


def estimate_dispersion(rows: Rows, score: Array, curvature: Array) -> float:
    """Return the scores' variance over their curvature, kept positive when the fit is perfect."""
    ratio = rows.variance_weights @ (score * score) / (rows.weights @ curvature)
    return float(max(ratio, 1e-16 * rows.scale**2 * curvature.max()))
