"""Estimates with standard errors, from one fit or by Rubin's rules from fits to imputed data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from smaftsvm.prediction.intervals import Interval, compute_critical_value
from smaftsvm.support.arrays import Array
from smaftsvm.terms.bumps import SmoothingError

# Student's t is numerically normal at this df, and some SciPy versions reject infinity.
_MAX_DF = 1e12
# The smoothing error is heavy-tailed, so its mean square is inflated. This affects a band's shape,
# but not its level.
TAIL_WEIGHT = 3.0


class Wald(NamedTuple):
    """Estimates, their standard errors, and the degrees of freedom of Student's distribution."""

    estimate: Array
    se: Array
    df: Array | float

    def compute_t_quantile(self, tail: float) -> Array:
        """Return the quantile of Student's t with upper-tail probability `tail`."""
        return -stdtrit(np.minimum(self.df, _MAX_DF), tail)

    def interval(self, alpha: float) -> Interval:
        """Return the confidence limits; a quantity that is infinite in some draw has none."""
        compute_critical_value(alpha)
        margin = self.compute_t_quantile(alpha / 2) * self.se
        return Interval(self.estimate, self.estimate - margin, self.estimate + margin)

    @np.errstate(divide="ignore", invalid="ignore")
    def pvalue(self) -> Array:
        """Return the two-sided p-values against zero."""
        return 2 * stdtr(np.minimum(self.df, _MAX_DF), -np.abs(self.estimate / self.se))

    def band(
        self, errors: Array, alpha: float, smoothing_error: SmoothingError | None = None
    ) -> Interval:
        """Return a simultaneous confidence band, given a row of `errors` for each draw.

        It is widened to cover each draw's `smoothing_error` too, most where that is large.
        """
        variance = errors.var(axis=0, ddof=1) + 1e-300
        critical = _compute_sup_critical_value(errors, variance, alpha)
        wald = self
        if smoothing_error is not None:
            shape = variance + TAIL_WEIGHT * smoothing_error.square
            margin = _compute_sup_critical_value(
                errors + smoothing_error.draws, shape, alpha
            ) * np.sqrt(shape)
            inflation = np.maximum(margin / (critical * np.sqrt(variance) + 1e-300), 1)
            wald = self._replace(se=self.se * inflation)
        return wald.interval(min(alpha, 2 * float(ndtr(-critical)) + 1e-300))


def _compute_sup_critical_value(errors: Array, variance: Array, alpha: float) -> float:
    """Return the 1 - `alpha` quantile of each row's largest standardized absolute error."""
    largest = (np.abs(errors) / np.sqrt(variance)).max(axis=1)
    # These plotting indices give a new draw exactly the probability alpha of lying beyond.
    return float(np.quantile(largest, 1 - alpha, method="weibull"))


@np.errstate(invalid="ignore")
def pool_estimates(parts: Sequence[Wald], residual_df: float) -> Wald:
    """Return the pooled estimates, with Barnard and Rubin's degrees of freedom.

    `residual_df` is that of complete data, and caps the df of `parts`. A single part is returned
    unchanged.
    """
    if (count := len(parts)) == 1:
        return parts[0]
    estimates = np.array([part.estimate for part in parts])
    between = estimates.var(axis=0, ddof=1) * (1 + 1 / count)
    total = np.mean([part.se**2 for part in parts], axis=0) + between
    missing_information = between / (total + 1e-300)
    complete = np.minimum(np.array([part.df for part in parts]).mean(axis=0), residual_df)
    observed = complete * (complete + 1) / (complete + 3) * (1 - missing_information)
    df = observed / (1 + observed * missing_information**2 / (count - 1))
    return Wald(estimates.mean(axis=0), np.sqrt(total), df)
