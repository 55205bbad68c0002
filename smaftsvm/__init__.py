"""Semiparametric accelerated failure time models."""

from smaftsvm import datasets
from smaftsvm.errors import InputError
from smaftsvm.evaluation.comparison import compare_models
from smaftsvm.models.buckley_james import BuckleyJames
from smaftsvm.models.pls import PLSAFT
from smaftsvm.models.semiparametric import SemiparamAFT
from smaftsvm.results import (
    AFTResults,
    cumulative_incidence,
    load,
    plot_cumulative_incidence,
    pool,
    standardized_incidence,
)

__all__ = [
    "PLSAFT",
    "AFTResults",
    "BuckleyJames",
    "InputError",
    "SemiparamAFT",
    "compare_models",
    "cumulative_incidence",
    "datasets",
    "load",
    "plot_cumulative_incidence",
    "pool",
    "standardized_incidence",
]
