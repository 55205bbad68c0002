"""Conversion of a formula and a data frame to `SurvivalData`, and of new data to covariates."""

from smaftsvm.formula.arrays import prepare_arrays
from smaftsvm.formula.encoder import Encoded, Encoder
from smaftsvm.formula.environment import capture_environment
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.preparation import Prepared, prepare

__all__ = [
    "Encoded",
    "Encoder",
    "Paths",
    "Prepared",
    "capture_environment",
    "prepare",
    "prepare_arrays",
]
