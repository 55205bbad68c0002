"""The model at one time for each of some rows, and the chain rule from there to the parameters."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import expit, log_expit

from smaftsvm.distributions.basis import Basis, BasisWeights
from smaftsvm.distributions.links import Link
from smaftsvm.support.arrays import Array

LOCATION, SCALE, SHIFT, HAZARD, CURE = "location", "scale", "shift", "hazard", "cure"
TRANSFORMATION = "transformation"
# The intermediate variable through which each predictor acts: the standardized residual u,
# the argument z of the link, the log hazard multiplier k, or the log odds of cure c.
_VARIABLES = {LOCATION: "u", SCALE: "u", SHIFT: "z", HAZARD: "k", CURE: "c"}

Values = Array | float


class Point:
    """The cumulative hazard and the log hazard at one time for each of some rows.

    Parameters
    ----------
    time : ndarray
    predictors : mapping
        The rows' value of each predictor in the model.
    transform : callable
        Evaluates the transformation at standardized residuals.
    link : Link
    """

    def __init__(
        self,
        time: Array,
        predictors: Mapping[str, Values],
        transform: Callable[[Array], Basis],
        link: Link,
    ) -> None:
        self.predictors, self.inverse_scale = predictors, np.exp(-predictors[SCALE])
        self.residual = (time - predictors[LOCATION]) * self.inverse_scale
        self.basis = basis = transform(self.residual)
        z = basis.values[0] - predictors[SHIFT] if SHIFT in predictors else basis.values[0]
        self.link = link.evaluate(z)
        self.multiplier = np.exp(predictors[HAZARD])
        self.uncured_hazard = self.cumulative_hazard = self.multiplier * self.link.cumulative_hazard
        if CURE in predictors:
            failure = -expit(-predictors[CURE]) * np.expm1(-self.uncured_hazard)
            self.cumulative_hazard = -np.log1p(-failure)

    def compute_log_hazard(self) -> Array:
        """Return the log hazard on the model's scale."""
        predictors = self.predictors
        values = self.link.log_hazard + np.log(self.basis.values[1])
        values += predictors[HAZARD] - predictors[SCALE]
        if CURE in predictors:
            values += log_expit(-predictors[CURE] - self.uncured_hazard)
        return values


class Contribution:
    """The derivatives of ``hazard_weight * cumulative hazard + event_weight * log hazard``.

    Parameters
    ----------
    point : Point
    hazard_weight : ndarray
    event_weight : ndarray or float
    rank_score_unit : float or None
        If given, every derivative in the shift is multiplied by this over the row's scale.
    is_time_varying : bool
        Whether the location is an effective one, which the log hazard then also contains.
    """

    def __init__(
        self,
        point: Point,
        hazard_weight: Array,
        event_weight: Values,
        rank_score_unit: float | None,
        is_time_varying: bool,
    ) -> None:
        self._is_time_varying = is_time_varying
        self.point, self._event_weight = point, event_weight
        self._factors: dict[str, Values] = {SHIFT: -1.0, HAZARD: 1.0, CURE: 1.0}
        if rank_score_unit is not None:
            self._factors[SHIFT] = -rank_score_unit * point.inverse_scale
        self._is_rank_score = rank_score_unit is not None
        link, total = point.link, point.uncured_hazard
        rate = point.multiplier * link.hazard
        self._first: dict[str, Array] = {}
        self._second: dict[str, Array] = {}
        first, second = self._first, self._second
        if CURE in point.predictors:
            prior, posterior = (
                expit(-point.predictors[CURE]),
                expit(-point.predictors[CURE] - total),
            )
            curvature = -(hazard_weight + event_weight) * posterior * (1 - posterior)
            second["cc"] = curvature + hazard_weight * prior * (1 - prior)
            second["cz"], second["ck"] = curvature * rate, curvature * total
            slope = hazard_weight * posterior - event_weight * (1 - posterior)
            first["c"], hazard_weight = slope - hazard_weight * prior, slope
        weighted_rate = hazard_weight * rate
        first["z"] = weighted_rate + event_weight * link.slope
        second["zz"] = weighted_rate * link.slope + event_weight * link.curvature
        second["kz"], second["kk"] = weighted_rate, hazard_weight * total
        first["k"] = second["kk"] + event_weight
        if CURE in point.predictors:
            second["zz"] += second["cz"] * rate
            second["kz"] = second["kz"] + second["cz"] * total
            second["kk"] = second["kk"] + second["ck"] * total
        self._event_per_slope = event_weight / point.basis.values[1] + np.zeros(len(total))

    def _get_first(self, variable: str) -> Array:
        if variable not in self._first:
            _, slope, curvature, _ = self.point.basis.values
            self._first[variable] = self._first["z"] * slope + self._event_per_slope * curvature
        return self._first[variable]

    def _get_second(self, variables: str) -> Array:
        key = "".join(sorted(variables))
        if key not in self._second:
            _, slope, curvature, third = self.point.basis.values
            self._second[key] = values = self._get_second(key.replace("u", "z", 1)) * slope
            if key == "uu":
                values += self._first["z"] * curvature
                values += self._event_per_slope * (third - curvature * curvature / slope)
        return self._second[key]

    def _get_factor(self, predictor: str) -> Values:
        """Return the derivative of a predictor's intermediate variable in the predictor."""
        if predictor not in self._factors:
            is_scale = predictor == SCALE
            self._factors[predictor] = -(
                self.point.residual if is_scale else self.point.inverse_scale
            )
        return self._factors[predictor]

    def compute_score(self, predictor: str) -> Array:
        """Return each row's derivative in a predictor."""
        values = self._get_first(_VARIABLES[predictor]) * self._get_factor(predictor)
        if predictor == LOCATION and self._is_time_varying:
            return values + self._event_weight
        return values - self._event_weight if predictor == SCALE else values

    def compute_hessian(self, left: str, right: str) -> Array:
        """Return each row's second derivative in two predictors."""
        variables = _VARIABLES[left] + _VARIABLES[right]
        values = self._get_second(variables) * (self._get_factor(left) * self._get_factor(right))
        if variables == "uu" and SCALE in (left, right):
            values -= self._get_first("u") * self._get_factor(right if left == SCALE else left)
        if self._is_rank_score and {left, right} == {SHIFT, SCALE}:
            values -= self.compute_score(SHIFT)
        return values

    def get_spline_score(self) -> BasisWeights:
        """Return the derivative in the transformation's coefficients."""
        return BasisWeights(self._first["z"], self._event_per_slope)

    def compute_spline_cross(self, predictor: str) -> BasisWeights:
        """Return the second derivative in a predictor and the transformation's coefficients."""
        variable, factor = _VARIABLES[predictor], self._get_factor(predictor)
        value = self._get_second(variable + "z") * factor
        if variable != "u":
            return BasisWeights(value)
        _, slope, curvature, _ = self.point.basis.values
        on_slope = self._first["z"] - self._event_per_slope * (curvature / slope)
        return BasisWeights(value, on_slope * factor, self._event_per_slope * factor)

    def compute_spline_hessian(self) -> Array:
        """Return the summed second derivative in the transformation's coefficients."""
        basis = self.point.basis
        on_slope = self._event_per_slope / basis.values[1]
        return basis.compute_gram(self._second["zz"], -on_slope)
