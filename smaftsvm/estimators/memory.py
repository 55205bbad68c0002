"""An upper bound on the memory of a fit and its summary, checked before fitting."""

from typing import NamedTuple

from smaftsvm.data.covariates import SmoothInput
from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.estimators.options import FitOptions

MAX_BYTES = 16e9
# The typical column count of a Gaussian smooth of one input, at any rank.
CURVE_COLUMNS = 12


class Footprint(NamedTuple):
    """The peak number of floats per row: fixed, per linear column and per smooth column."""

    row: float
    linear: float
    smooth: float


# These bound the peaks that `benchmarks/speed.py --sections footprint` measures.
LIKELIHOOD, LOSS, RANKS = (
    Footprint(75, 8, 7.3),
    Footprint(75, 9.5, 8),
    Footprint(75, 12.5, 11),
)


def get_footprint(options: FitOptions) -> Footprint:
    """Return the footprint of the estimator that `options` select."""
    if options.censoring == "likelihood":
        return LIKELIHOOD
    return RANKS if options.loss == "gehan" else LOSS


def _count_columns(smooth: SmoothInput) -> int:
    spec, inputs = smooth.spec, smooth.values.shape[1]
    if spec.kernel == "linear":
        return inputs
    is_low_rank = inputs == 1 and spec.kernel not in ("matern", "cubic")
    return min(CURVE_COLUMNS, spec.rank) if is_low_rank else spec.rank


def estimate_bytes(dataset: SurvivalData, footprint: Footprint) -> float:
    """Return a bound on the memory, beyond that of the caller's frame."""
    covariates = dataset.covariates
    linear = 1 + sum(
        columns.shape[1] for columns in (covariates.linear, covariates.dispersion, covariates.cure)
    )
    smooth = sum(map(_count_columns, covariates.smooths))
    return (
        8 * len(dataset) * (footprint.row + footprint.linear * linear + footprint.smooth * smooth)
    )


def check_memory(dataset: SurvivalData, footprint: Footprint) -> None:
    """Raise if the fit might need more than `MAX_BYTES`."""
    if (needed := estimate_bytes(dataset, footprint)) > MAX_BYTES:
        raise InputError(
            f"This model of {len(dataset):,} rows may need {needed / 1e9:.0f} GB, which exceeds "
            f"the limit of {MAX_BYTES / 1e9:.0f} GB. Use fewer rows or terms, or lower the "
            "smooths' rank, as in s(z1, z2, rank=50)."
            + (" The default estimator needs less." if footprint != LIKELIHOOD else "")
        )
