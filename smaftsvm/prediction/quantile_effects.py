"""The contribution of the ancillary predictors to a column's effect at one quantile."""

from collections.abc import Mapping, Sequence

import numpy as np

from smaftsvm.distributions.step import StepDistribution
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.records import AncillaryPredictor, Fit
from smaftsvm.support.arrays import Array

_PREDICTORS = ("departure", "dispersion", "hazard")
RELATIVE_STEP = 1e-5  # Of the central difference, in the log scale or log hazard that it changes.


def _build_design(submodel: AncillaryPredictor, names: Sequence[str], linear_count: int) -> Array:
    """Return the change in a submodel's columns for a unit change in each of `names`."""
    design = np.zeros((len(names), len(submodel.coef)))
    design[:, : len(submodel.names)] = np.equal.outer(
        np.array(names), np.array(submodel.names, str)
    )
    if submodel.predictor is not None:
        design[1:linear_count, -1] = submodel.predictor[1:linear_count]
    return design


class _Contrasts:
    """Two subjects for each of `names`, of which the first `linear_count` are those of `params`.

    A binary column moves from one value to the other, from its term's reference level. Any other
    takes a small step about its mean. The other terms stay at their means.
    """

    def __init__(
        self, fit: Fit, names: Sequence[str], linear_count: int, coefs: Mapping[str, Array]
    ) -> None:
        used = _PREDICTORS if "departure" in fit.ancillary else ("dispersion",)
        ancillary = {name: fit.ancillary[name] for name in used if name in fit.ancillary}
        designs = {
            name: _build_design(submodel, names, linear_count)
            for name, submodel in ancillary.items()
        }
        indices, steps = {name: index for index, name in enumerate(names)}, np.zeros(len(names))
        starts = {name: np.zeros(design.shape) for name, design in designs.items()}
        submodel = ancillary[used[0]]
        low, high = (submodel.centre, submodel.centre) if submodel.pairs is None else submodel.pairs
        for columns in submodel.terms.values():
            selected = [j for j in columns if submodel.names[j] in indices]
            rows = [indices[submodel.names[j]] for j in selected]
            steps[rows] = high[selected] - low[selected]
            for name, design in designs.items():
                starts[name][rows] = (low[selected] - submodel.centre[selected]) @ design[rows]
        slopes = sum(np.abs(design @ ancillary[name].coef) for name, design in designs.items())
        self.steps = np.where(steps == 0, RELATIVE_STEP / (slopes + 1e-100), steps)
        positions = self.steps * (np.array([[0.0], [1.0]]) - (steps == 0) / 2)
        self._predictors = dict.fromkeys(_PREDICTORS, np.zeros((len(coefs[used[0]]), 2, 1)))
        for name, design in designs.items():
            points = starts[name] + positions[..., None] * design
            self._predictors[name] = np.einsum("dk,pjk->dpj", coefs[name], points).clip(-700, 700)

    def compute_quantiles(
        self, distributions: Sequence[TabulatedDistribution | StepDistribution], level: float
    ) -> Array:
        """Return a quantile, minus the linear predictor, by draw, subject and name."""
        departure, log_scale, log_hazard = self._predictors.values()
        levels = -np.expm1(np.log1p(-level) * np.exp(-log_hazard)).clip(-1 + 1e-15, -1e-15)
        errors = [
            distribution.quantile(draw_levels)
            for distribution, draw_levels in zip(distributions, levels, strict=True)
        ]
        return departure + np.exp(log_scale) * np.array(errors)


def compute_quantile_effects(
    fit: Fit,
    names: Sequence[str],
    coefs: Mapping[str, Array],
    distributions: Sequence[TabulatedDistribution | StepDistribution],
    level: float,
) -> Array:
    """Return the added effect of each of `names`, with a row for each draw of `coefs`."""
    contrasts = _Contrasts(fit, names, len(names), coefs)
    return (
        np.diff(contrasts.compute_quantiles(distributions, level), axis=1)[:, 0] / contrasts.steps
    )


def compute_spread_effects(
    fit: Fit,
    names: Sequence[str],
    linear_count: int,
    coefs: Mapping[str, Array],
    distributions: Sequence[TabulatedDistribution | StepDistribution],
    levels: tuple[float, float],
) -> Array:
    """Return each column's effect on the log distance between two quantiles, for each draw."""
    contrasts = _Contrasts(fit, names, linear_count, coefs)
    low, high = (contrasts.compute_quantiles(distributions, level) for level in levels)
    return np.diff(np.log(np.maximum(high - low, 1e-300)), axis=1)[:, 0] / contrasts.steps
