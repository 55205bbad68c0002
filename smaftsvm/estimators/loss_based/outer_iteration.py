"""The outer iteration of a loss-based fit: update the loss, tune the smooths, and solve."""

from dataclasses import dataclass, replace

import numpy as np

from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.loss_based.schemes import Scheme, build_scheme
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.origin import project_scale
from smaftsvm.estimators.semiparametric.residual_distribution import fit_error_distribution
from smaftsvm.estimators.working_model import fit_logistic_model
from smaftsvm.smoothing.design_effect import estimate_cluster_effect
from smaftsvm.smoothing.search import CandidateScores
from smaftsvm.smoothing.tuner import Search, Tuner, TuningResult
from smaftsvm.support.arrays import Array
from smaftsvm.terms.design import Design
from smaftsvm.terms.kernel_term import Term

TOLERANCE = 0.004  # In standard errors.
MAX_OUTER_ITERATIONS = 6
# Iteration continues while the fit changes by more than this fraction of the error variance.
MIN_RELATIVE_CHANGE = 0.1
# With a dispersion formula, a last change above this means that the fit did not converge.
MAX_FINAL_CHANGE = 2.0


@dataclass(frozen=True)
class SchemeFit:
    """Parameters that solve a scheme's equations, before the intercept is identified.

    Attributes
    ----------
    scheme : Scheme
        Approximated at `params`.
    design : Design
    params : ndarray
    edf : ndarray
        Each column's degrees of freedom in the working linear model.
    noise : float
        The factor that converted loss to log likelihood when the smooths were tuned.
    converged : bool
    iterations : int
    candidate_scores : list
        The candidates tried for each smooth.
    """

    scheme: Scheme
    design: Design
    params: Array
    edf: Array
    noise: float
    converged: bool
    iterations: int
    candidate_scores: list[list[CandidateScores]]


def shift_origin(rows: Rows, linear: Array, params: Array, move: float) -> Array:
    """Return parameters whose residuals are lower by `move`.

    The location must increase by `move` times each row's scale, which is projected on the linear
    terms.
    """
    params = params.copy()
    params[: linear.shape[1]] += move * project_scale(
        linear, rows.weights, rows.compute_scales(params)
    )
    return params


def tune_and_solve(
    rows: Rows, design: Design, terms: list[Term], options: FitOptions, search: Search
) -> SchemeFit:
    """Fit a model, given a design whose blocks' C are their coefficients' prior variances.

    Each iteration adapts the loss to the residuals, tunes the smooths, and solves.
    """
    penalties = options.penalties([term.smooth.name for term in terms])
    initial = fit_logistic_model(rows, design.matrix, design.penalty)
    rows = replace(
        rows, cluster_design_effect=estimate_cluster_effect(rows, design, initial.row_scores)
    )
    params = np.append(initial.coef, np.zeros(rows.dispersion.shape[1]))
    iterations, total_edf = 0, initial.edf
    for remaining in reversed(range(MAX_OUTER_ITERATIONS)):
        scheme = build_scheme(rows, options, design.matrix, params, total_edf)
        working, size = scheme.working, design.matrix.shape[1]
        before = design.matrix @ params[:size]
        tuned = TuningResult(design, params[:size], [])
        if terms:
            tuned = Tuner(working, design, params[:size], total_edf, search).run(terms, penalties)
        design, start = tuned.design, np.append(tuned.coef, params[size:])[None]
        solver = scheme.solver(design.matrix, design.penalty)
        result = solver.solve(start, rows.weights[None], TOLERANCE)
        iterations += result.iterations
        dispersion_change = np.abs(result.params[0, len(tuned.coef) :] - params[size:]).sum()
        params = result.params[0]
        edf = 1 - solver.inverse_information.diagonal()[: len(tuned.coef)] * design.penalty
        total_edf = edf.sum()
        change = design.matrix @ params[: len(edf)] - before
        move = (rows.weights * working.curvature) @ change**2 / (working.noise * rows.n_events)
        # After a failed solve, the next iteration could converge to an arbitrary point.
        if (
            not remaining
            or not result.converged[0]
            or (move < MIN_RELATIVE_CHANGE and dispersion_change < 0.02)
        ):
            break
        if rows.dispersion.size:
            # The scale multiplies the errors about their centre, so centre the residuals.
            errors = replace(rows, response=rows.residuals(design.matrix, params))
            origin = float(fit_error_distribution(errors).fit.coef[0])
            if options.loss == "squared":
                curve = rows.curve(errors.response)
                origin = float(curve.mean(curve.values))
            params = shift_origin(rows, design.linear, params, origin)
    final = scheme.at(design.matrix, params)
    is_diverging = rows.dispersion.size and max(move, 10 * dispersion_change) > MAX_FINAL_CHANGE
    converged = bool(result.converged[0] and not is_diverging)
    noise = working.noise * rows.cluster_design_effect
    return SchemeFit(
        final, design, params, edf, noise, converged, iterations, tuned.candidate_scores
    )
