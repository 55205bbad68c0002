"""The options of standard errors, checked once."""

from dataclasses import dataclass
from numbers import Integral

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.support.checks import check_choice, check_integer

MAX_REPLICATES = 100_000
COV_TYPES = ("bootstrap", "full-bootstrap", "sandwich", "nonrobust", "none")


@dataclass(frozen=True)
class InferenceOptions:
    """How standard errors are found; see `SemiparamAFT.fit`."""

    cov_type: str = "bootstrap"
    n_boot: int = 200
    seed: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_choice("cov_type", self.cov_type, COV_TYPES)
        if self.cov_type.endswith("bootstrap"):
            check_integer("n_boot", self.n_boot, 2, MAX_REPLICATES)
        check_integer("seed", self.seed, 0)
        if not isinstance(self.n_jobs, Integral | None) or self.n_jobs == 0:
            raise InputError(
                f"n_jobs must be a number of workers, or -1 for all cores, not {self.n_jobs!r}."
            )


def check_covariance(
    dataset: SurvivalData, options: InferenceOptions, dist: str | None = None
) -> None:
    """Raise an error if the inverse information is requested where it is not a covariance."""
    if options.cov_type != "nonrobust":
        return
    if dist is None:
        raise InputError(
            'cov_type="nonrobust" is the inverse information of a named distribution. Use '
            'SemiparamAFT with a dist such as "weibull", or cov_type="sandwich".'
        )
    if dataset.groups is not None:
        raise InputError('cov_type="nonrobust" would ignore groups. Use cov_type="sandwich".')
