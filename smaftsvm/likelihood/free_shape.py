"""The generalized gamma likelihood, whose link has a shape parameter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from smaftsvm.distributions.links import Link, LogGammaLink
from smaftsvm.likelihood.log_likelihood import Derivatives, LogLikelihood
from smaftsvm.support.arrays import Array

# The incomplete gamma function has no closed-form derivative in its order.
SHAPE_STEP = 1e-3


class FreeShapeLikelihood(LogLikelihood):
    """Appends the shape of a `LogGammaLink` to the parameters, with central differences in it."""

    def get_link(self, params: Array) -> Link:
        """Return the link at `params`."""
        return LogGammaLink(float(params[-1]))

    def _evaluate_neighbours(self, params: Array) -> tuple[Derivatives, Derivatives]:
        step = SHAPE_STEP * np.eye(len(params))[-1]
        return super().evaluate(params - step), super().evaluate(params + step)

    def evaluate(self, params: Array) -> Derivatives:
        """Return the value and the derivatives at `params`."""
        centre, (low, high) = super().evaluate(params), self._evaluate_neighbours(params)
        if not np.isfinite(low.value + high.value + centre.value):
            size = len(params)
            return replace(centre, value=-np.inf, gradient=np.zeros(size), information=np.eye(size))
        slope = self.weights @ (high.row_values - low.row_values) / (2 * SHAPE_STEP)
        curvature = self.weights @ (2 * centre.row_values - high.row_values - low.row_values)
        information = np.pad(centre.information, (0, 1))
        information[-1, :-1] = information[:-1, -1] = (low.gradient - high.gradient) / (
            2 * SHAPE_STEP
        )
        information[-1, -1] = curvature / SHAPE_STEP**2
        return replace(centre, gradient=np.append(centre.gradient, slope), information=information)

    def iterate_scores(self, params: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows, with each row's unweighted scores."""
        low, high = self._evaluate_neighbours(params)
        shape_scores = (high.row_values - low.row_values) / (2 * SHAPE_STEP)
        for rows, scores in super().iterate_scores(params):
            yield rows, np.column_stack([scores, shape_scores[rows]])
