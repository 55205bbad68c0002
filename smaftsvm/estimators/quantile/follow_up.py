"""Which quantiles a dataset's follow-up reaches, by its Kaplan-Meier curve."""

import numpy as np

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.distributions.kaplan_meier import build_risk_table, compute_product_limit
from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array

ROUND_LEVELS = (0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
MIN_AT_RISK, MAX_TIMES = 5, 2000


def _compute_failure_curve(dataset: SurvivalData) -> tuple[Array, Array]:
    """Return the failure probability at each event with a stable risk set, and that set's size."""
    outcome = dataset.outcome
    _, events, at_risk = build_risk_table(
        outcome.recorded, outcome.event, dataset.weights, None, MAX_TIMES
    )
    is_stable = at_risk >= min(MIN_AT_RISK, at_risk.max() / 4)
    return 1 - compute_product_limit(events / at_risk * is_stable), at_risk


def _find_default_quantile(dataset: SurvivalData) -> float:
    """Return 0.5 if the Kaplan-Meier curve reaches it, or else a round level within follow-up."""
    if np.average(dataset.outcome.event, weights=dataset.weights) >= 0.5:
        return 0.5
    failed, at_risk = _compute_failure_curve(dataset)
    if failed[-1] >= 0.5 - 1e-9:
        return 0.5
    limit = 0.9 * failed[at_risk >= at_risk.max() / 5].max()
    return next((level for level in ROUND_LEVELS if level <= limit), ROUND_LEVELS[-1])


def find_highest_quantile(dataset: SurvivalData) -> float:
    """Return the Kaplan-Meier failure probability before the curve's last, unstable steps."""
    outcome = dataset.outcome
    # However few are at risk, steps are stable if no row is censored after them.
    is_last = outcome.recorded > outcome.recorded[~outcome.event].max(initial=-np.inf)
    is_complete = is_last.sum() >= MIN_AT_RISK or is_last.all()
    failed = (1.0 if is_complete else _compute_failure_curve(dataset)[0][-1]) + 1e-9
    digits = 10.0 ** (1 - np.floor(np.log10(failed)))
    return max(float(np.floor(failed * digits) / digits), _find_default_quantile(dataset))


def choose_quantile(dataset: SurvivalData, requested: float | None) -> float:
    """Return the level to fit, or raise an error if follow-up does not reach `requested`."""
    if requested is None:
        # With a dispersion formula, the slopes are by definition effects on the median.
        return 0.5 if dataset.dispersion_names else _find_default_quantile(dataset)
    if requested > (highest := find_highest_quantile(dataset)):
        raise InputError(
            f"Follow-up does not reach quantile={requested:g}. The highest that it reaches is "
            f"{highest:g}: ask for that or a lower one."
        )
    return float(requested)
