"""Public datasets, and seeded simulators with known parameters."""

from smaftsvm.datasets.loaders import (
    load_gbsg,
    load_heart,
    load_lung,
    load_mgus2,
    load_nephropathy,
    load_nwtco,
    load_veteran,
)
from smaftsvm.datasets.simulators import (
    ManyCovariateSample,
    simulate_huang_harrington,
    simulate_hwang_shim,
    simulate_study,
)

__all__ = [
    "ManyCovariateSample",
    "load_gbsg",
    "load_heart",
    "load_lung",
    "load_mgus2",
    "load_nephropathy",
    "load_nwtco",
    "load_veteran",
    "simulate_huang_harrington",
    "simulate_hwang_shim",
    "simulate_study",
]
