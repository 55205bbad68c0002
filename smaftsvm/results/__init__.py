"""The results classes, with their tables, predictions and plots. Nothing here fits a model."""

from smaftsvm.results.aft_results import AFTResults, load
from smaftsvm.results.incidence import (
    StandardizedIncidence,
    cumulative_incidence,
    plot_cumulative_incidence,
    standardized_incidence,
)
from smaftsvm.results.plots.accessor import Plots
from smaftsvm.results.pooled import PooledResults, pool
from smaftsvm.results.predictions import Prediction
from smaftsvm.results.standardized import Standardized

__all__ = [
    "AFTResults",
    "Plots",
    "PooledResults",
    "Prediction",
    "Standardized",
    "StandardizedIncidence",
    "cumulative_incidence",
    "load",
    "plot_cumulative_incidence",
    "pool",
    "standardized_incidence",
]
