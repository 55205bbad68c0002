"""A likelihood in which the coefficients of some predictors also move the location."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from smaftsvm.likelihood.contribution import LOCATION, TRANSFORMATION, Values
from smaftsvm.likelihood.log_likelihood import Derivatives, LogLikelihood
from smaftsvm.support.arrays import Array


@dataclass(frozen=True)
class CoupledLikelihood(LogLikelihood):
    """Adds `couplings[name]` times each named predictor to the location.

    Those predictors' columns must be the location's last ones.
    """

    couplings: dict[str, float] = field(default_factory=dict)

    @cached_property
    def mixing(self) -> Array:
        """Maps the parameters to the coefficients of each design."""
        mixing, stop = np.eye(self.slices[TRANSFORMATION].stop), self.slices[LOCATION].stop
        for name, coupling in self.couplings.items():
            size = self.designs[name].shape[1]
            mixing[stop - size : stop, self.slices[name]] = coupling * np.eye(size)
        return mixing

    def compute_predictors(self, params: Array, rows: slice = slice(None)) -> dict[str, Values]:
        """Return each predictor on a run of rows."""
        return super().compute_predictors(self.mixing @ params, rows)

    def evaluate(self, params: Array) -> Derivatives:
        """Return the value and the derivatives at `params`."""
        plain, mixing = super().evaluate(params), self.mixing
        with np.errstate(all="ignore"):
            information = mixing.T @ plain.information @ mixing
            return replace(plain, gradient=plain.gradient @ mixing, information=information)

    def iterate_scores(self, params: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows, with each row's unweighted scores."""
        stop = self.slices[LOCATION].stop
        for rows, scores in super().iterate_scores(params):
            for name, coupling in self.couplings.items():
                size = self.designs[name].shape[1]
                scores[:, self.slices[name]] += coupling * scores[:, stop - size : stop]
            yield rows, scores
