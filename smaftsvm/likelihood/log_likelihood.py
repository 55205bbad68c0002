"""The log likelihood of S(t | x) = G(h(u) - shift) ** exp(hazard), u = (log t - location) / scale.

A row that enters at e and fails in (l, r] contributes H(e) - H(l) + log(1 - exp(H(l) - H(r))), for
the cumulative hazard H. An exact event has the log hazard in place of the last term.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from smaftsvm.distributions.links import Link
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.likelihood.contribution import (
    HAZARD,
    LOCATION,
    SCALE,
    SHIFT,
    TRANSFORMATION,
    Contribution,
    Point,
    Values,
)
from smaftsvm.likelihood.episodes import AcceleratedTime
from smaftsvm.likelihood.observations import Batch, EvaluationTimes, Observations
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.support.linalg import compute_weighted_cross


@dataclass(frozen=True)
class Derivatives:
    """A weighted log likelihood to second order.

    Attributes
    ----------
    value : float
        Without the observations' constants; minus infinity where anything overflows.
    gradient, information : ndarray
        The estimating equations, and minus their Jacobian.
    row_values, row_scores, row_information : ndarray
        Each row's unweighted log likelihood, and its part in the equations of the first
        predictor, with minus the derivative of that part in the same predictor.
    """

    value: float
    gradient: Array
    information: Array
    row_values: Array
    row_scores: Array
    row_information: Array


@dataclass(frozen=True)
class LogLikelihood:
    """The parameters are each design's coefficients in order, then the transformation's.

    Attributes
    ----------
    observations : Observations
    weights : ndarray
    link : Link
    transformation : Transformation
    designs : dict of ndarray
        The columns of each predictor that has coefficients. The scale's predictor is its log.
    offsets : dict
        The constant part of the location, the log scale and the log hazard multiplier.
    rank_score_unit : float or None
        If given, the location's equations are the scores of a shift with the location's columns,
        times this over the scale. They are weighted log-rank scores, with an asymmetric Jacobian.
    """

    observations: Observations
    weights: Array
    link: Link
    transformation: Transformation
    designs: dict[str, Array]
    offsets: dict[str, Values]
    rank_score_unit: float | None = None

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The parameters of each predictor and of the transformation."""
        sizes = [*(design.shape[1] for design in self.designs.values()), self.transformation.size]
        edges = [0, *accumulate(sizes)]
        return dict(
            zip(
                [*self.designs, TRANSFORMATION],
                map(slice, edges[:-1], edges[1:], strict=True),
                strict=True,
            )
        )

    @property
    def has_rank_scores(self) -> bool:
        """Whether any equations are rank scores, and not the gradient."""
        return self.rank_score_unit is not None and LOCATION in self.designs

    @cached_property
    def equation_names(self) -> dict[str, str]:
        """For each predictor, the predictor whose score gives its equations."""
        names = {name: name for name in self.designs}
        return names | {LOCATION: SHIFT} if self.has_rank_scores else names

    def get_link(self, params: Array) -> Link:
        """Return the link at `params`."""
        return self.link

    def compute_predictors(self, params: Array, rows: slice = slice(None)) -> dict[str, Values]:
        """Return each predictor on a run of rows; one that is constant is a scalar."""
        predictors = {name: _take_rows(offset, rows) for name, offset in self.offsets.items()}
        for name, design in self.designs.items():
            predictors[name] = design[rows] @ params[self.slices[name]] + predictors.get(name, 0.0)
        return predictors

    def compute_residuals(self, params: Array, time: Array) -> Array:
        """Return the standardized residual at one time in each row."""
        predictors, episodes = self.compute_predictors(params), self.observations.episodes
        location = predictors[LOCATION] + np.zeros(len(time))
        if episodes is not None:
            location = AcceleratedTime(episodes, location).compute_location(slice(None), time)
        return (time - location) * np.exp(-predictors[SCALE])

    def fix_location(self, location: Array) -> Self:
        """Return the likelihood with `location` added to the offset, in place of its design."""
        designs = {name: design for name, design in self.designs.items() if name != LOCATION}
        offsets = self.offsets | {LOCATION: self.offsets[LOCATION] + location}
        return replace(self, designs=designs, offsets=offsets)

    def compute_value(self, params: Array) -> float:
        """Return the value alone."""
        coef, _ = self.transformation.compute_coefficients(params[self.slices[TRANSFORMATION]])
        with np.errstate(all="ignore"):
            states = (_BatchState(self, batch, params, coef) for batch in self.observations.batches)
            return float(sum(state.weights @ state.row_values for state in states))

    def evaluate(self, params: Array) -> Derivatives:
        """Return the value and the derivatives at `params`."""
        size, spline = self.slices[TRANSFORMATION].stop, self.slices[TRANSFORMATION]
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        row_values, row_scores, row_hessian = np.zeros((3, len(self.weights)))
        with np.errstate(all="ignore"):
            coef, jacobian = self.transformation.compute_coefficients(params[spline])
            for batch in self.observations.batches:
                state, rows = _BatchState(self, batch, params, coef), batch.rows
                row_values[rows] = state.row_values
                state.add_derivatives(gradient, hessian, row_scores[rows], row_hessian[rows])
            hessian[spline] = jacobian.T @ hessian[spline]
            hessian[:, spline] = hessian[:, spline] @ jacobian
            hessian[spline, spline] += self.transformation.compute_curvature(coef, gradient[spline])
            gradient[spline] = gradient[spline] @ jacobian
            value = float(self.weights @ row_values)
            value = value if np.isfinite(value + hessian.sum()) else -np.inf
            row_scores /= self.weights
            row_hessian /= -self.weights
        return Derivatives(value, gradient, -hessian, row_values, row_scores, row_hessian)

    def iterate_scores(self, params: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows, with each row's unweighted part in the estimating equations."""
        spline = self.slices[TRANSFORMATION]
        coef, jacobian = self.transformation.compute_coefficients(params[spline])
        for batch in self.observations.batches:
            with np.errstate(all="ignore"):
                scores = _BatchState(self, batch, params, coef).compute_row_scores(jacobian)
            yield batch.rows, scores


def _take_rows(values: Values, rows: Indices | slice) -> Values:
    return values[rows] if isinstance(values, np.ndarray) else values


class _Term(NamedTuple):
    """One of a row's times in its log likelihood, with the multipliers of H and the log hazard."""

    times: EvaluationTimes
    point: Point
    designs: dict[str, Array]
    hazard_weight: Array
    event_weight: Values


class _BatchState:
    """One batch at one value of the parameters."""

    def __init__(self, likelihood: LogLikelihood, batch: Batch, params: Array, coef: Array) -> None:
        self.likelihood, self.batch = likelihood, batch
        self._transform = partial(likelihood.transformation.evaluate, coef=coef)
        self.predictors = likelihood.compute_predictors(params, batch.rows)
        self.predictors.setdefault(HAZARD, 0.0)
        self.link, self.weights = likelihood.get_link(params), likelihood.weights[batch.rows]
        self.designs = {name: design[batch.rows] for name, design in likelihood.designs.items()}
        self.row_values, self.clock = np.zeros(len(self.weights)), None
        if (episodes := likelihood.observations.episodes) is not None:
            location = self.predictors[LOCATION] + self.row_values
            self.clock = AcceleratedTime(episodes.take(batch.rows), location)

        self.terms: dict[str, _Term] = {}
        if batch.lower is not None:
            point = self._add_term("lower", batch.lower, -1.0, batch.is_exact)
            self.row_values[batch.lower.rows] = -point.cumulative_hazard
        if batch.upper is not None:
            point, rows = self._add_term("upper", batch.upper, 0.0), batch.upper.rows
            width = point.cumulative_hazard + self.row_values[rows]
            self.row_values[rows] += np.log(-np.expm1(-width))
            self.width_slope = np.zeros(len(self.weights))
            self.width_slope[rows] = self.terms["upper"].hazard_weight[:] = 1 / np.expm1(width)
        if batch.lower is not None:
            lower = self.terms["lower"]
            self.row_values[batch.lower.rows] += batch.is_exact * lower.point.compute_log_hazard()
            if self.clock is not None:
                # The Jacobian of the accelerated time: the effective location less the row's own.
                change = lower.point.predictors[LOCATION] - location[batch.lower.rows]
                self.row_values[batch.lower.rows] += batch.is_exact * change
            if batch.upper is not None:
                lower.hazard_weight[:] -= self.width_slope[batch.lower.rows]
        if batch.entry is not None:
            point = self._add_term("entry", batch.entry, 1.0)
            self.row_values[batch.entry.rows] += point.cumulative_hazard

    def _add_term(
        self, name: str, times: EvaluationTimes, hazard_weight: float, event_weight: Values = 0.0
    ) -> Point:
        rows, likelihood = times.rows, self.likelihood
        predictors = {key: _take_rows(values, rows) for key, values in self.predictors.items()}
        designs = {key: design[rows] for key, design in self.designs.items()}
        if likelihood.has_rank_scores:
            designs[SHIFT] = designs[LOCATION]
        if self.clock is not None:
            predictors[LOCATION] = self.clock.compute_location(*times)
            if LOCATION in designs:
                designs[LOCATION] = self.clock.average_design(*times, self.designs[LOCATION])
        point = Point(times.time, predictors, self._transform, self.link)
        multipliers = np.full(len(times.time), hazard_weight)
        self.terms[name] = _Term(times, point, designs, multipliers, event_weight)
        return point

    def _differentiate(self, term: _Term, hazard_weight: Array, event: Values) -> Contribution:
        unit = self.likelihood.rank_score_unit
        return Contribution(term.point, hazard_weight, event, unit, self.clock is not None)

    def _get_own_location_scores(self) -> Array | None:
        """Return the derivatives of the accelerated time's Jacobian in each row's own location."""
        names, lower = self.likelihood.equation_names, self.batch.lower
        if self.clock is None or lower is None or names.get(LOCATION) != LOCATION:
            return None
        scores = np.zeros(len(self.weights))
        scores[lower.rows] = -self.batch.is_exact
        return scores

    def _compute_row_gradients(
        self, parts: list[tuple[_Term, Contribution]], names: dict[str, str], jacobian: Array
    ) -> Array:
        """Return each row's derivatives in the predictors `names` and in the transformation."""
        slices = self.likelihood.slices
        total = np.zeros((len(self.weights), slices[TRANSFORMATION].stop), order="F")
        for term, contribution in parts:
            rows = term.times.rows
            for block, name in names.items():
                total[rows, slices[block]] += (
                    term.designs[name] * contribution.compute_score(name)[:, None]
                )
            total[rows, slices[TRANSFORMATION]] += term.point.basis.expand(
                contribution.get_spline_score(), jacobian
            )
        return total

    def compute_row_scores(self, jacobian: Array) -> Array:
        """Return each row's unweighted part in the equations, given the coefficients' Jacobian."""
        parts = [
            (term, self._differentiate(term, term.hazard_weight, term.event_weight))
            for term in self.terms.values()
        ]
        scores = self._compute_row_gradients(parts, self.likelihood.equation_names, jacobian)
        if (own := self._get_own_location_scores()) is not None:
            scores[:, self.likelihood.slices[LOCATION]] += self.designs[LOCATION] * own[:, None]
        return scores

    def add_derivatives(
        self, gradient: Array, hessian: Array, row_scores: Array, row_hessian: Array
    ) -> None:
        """Add the weighted derivatives, with those of the transformation in its coefficients."""
        for term in self.terms.values():
            weights = self.weights[term.times.rows]
            contribution = self._differentiate(
                term, term.hazard_weight * weights, term.event_weight * weights
            )
            self._add_spline_blocks(term, contribution, gradient, hessian)
            self._add_predictor_blocks(term, contribution, gradient, hessian)
            for block, name in list(self.likelihood.equation_names.items())[:1]:
                self._add_by_row(row_scores, term, name, contribution.compute_score(name))
                self._add_by_row(row_hessian, term, name, contribution.compute_hessian(name, block))
        if (own := self._get_own_location_scores()) is not None:
            gradient[self.likelihood.slices[LOCATION]] += (self.weights * own) @ self.designs[
                LOCATION
            ]
            row_scores += self.weights * own
        if self.batch.upper is not None:
            self._add_interval_curvature(hessian, row_hessian)

    def _add_by_row(self, out: Array, term: _Term, name: str, values: Array) -> None:
        if name == LOCATION and self.clock is not None:
            out += self.clock.distribute(*term.times, values)
        else:
            out[term.times.rows] += values

    def _add_spline_blocks(
        self, term: _Term, contribution: Contribution, gradient: Array, hessian: Array
    ) -> None:
        basis, slices = term.point.basis, self.likelihood.slices
        spline, names = slices[TRANSFORMATION], self.likelihood.equation_names
        gradient[spline] += basis.project(contribution.get_spline_score())
        hessian[spline, spline] += contribution.compute_spline_hessian()
        cross = {
            name: basis.project(contribution.compute_spline_cross(name), design)
            for name, design in term.designs.items()
        }
        for block, name in names.items():
            hessian[spline, slices[block]] += cross[block]
            hessian[slices[block], spline] += cross[name].T

    def _add_predictor_blocks(
        self, term: _Term, contribution: Contribution, gradient: Array, hessian: Array
    ) -> None:
        slices, designs = self.likelihood.slices, term.designs
        products: dict[tuple[str, str], Array] = {}
        for block, name in self.likelihood.equation_names.items():
            score = contribution.compute_score(name)
            gradient[slices[block]] += score @ designs[name]
            for other in self.designs:
                if (other, name) in products:
                    products[name, other] = products[other, name].T
                else:
                    weights = contribution.compute_hessian(name, other)
                    products[name, other] = compute_weighted_cross(
                        designs[name], weights, designs[other]
                    )
                hessian[slices[block], slices[other]] += products[name, other]
            if name == LOCATION and self.clock is not None:
                # The effective location's Hessian is minus the columns' covariance over a history.
                design, by_row = self.designs[name], self.clock.distribute(*term.times, score)
                hessian[slices[name], slices[name]] += compute_weighted_cross(
                    designs[name], score, designs[name]
                ) - compute_weighted_cross(design, by_row, design)

    def _add_interval_curvature(self, hessian: Array, row_hessian: Array) -> None:
        """Add the outer product of the gradient of each interval's H(upper) - H(lower)."""
        equations = self.likelihood.equation_names
        unknowns = {name: name for name in equations}
        curvature = self.weights * self.width_slope * (1 + self.width_slope)
        ancillary = [
            (term, self._differentiate(term, np.full(len(term.hazard_weight), sign), 0.0))
            for name, sign in (("upper", 1.0), ("lower", -1.0))
            if (term := self.terms.get(name))
        ]

        def differentiate_width(names: dict[str, str]) -> tuple[Array, Array]:
            by_row, identity = np.zeros(len(curvature)), np.eye(self.likelihood.transformation.size)
            for term, contribution in ancillary if names else ():
                by_row[term.times.rows] += contribution.compute_score(next(iter(names.values())))
            return self._compute_row_gradients(ancillary, names, identity), by_row

        left = differentiate_width(equations)
        right = left if equations == unknowns else differentiate_width(unknowns)
        hessian -= compute_weighted_cross(left[0], curvature, right[0])
        row_hessian -= curvature * left[1] * right[1]
