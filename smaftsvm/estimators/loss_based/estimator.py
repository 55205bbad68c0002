"""Fit by minimizing a loss: Buckley-James imputation, Kaplan-Meier weights, or Gehan's ranks."""

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.estimators.loss_based.outer_iteration import tune_and_solve
from smaftsvm.estimators.loss_based.rounding import validate_resolution
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.loss_based.solution import LossSolution
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.semiparametric.residual_distribution import fit_residual_distribution
from smaftsvm.estimators.smooths import build_initial_design, build_terms
from smaftsvm.smoothing.tuner import Search


def fit_loss(dataset: SurvivalData, search: Search, options: FitOptions) -> LossSolution:
    """Fit the semiparametric model under the loss and the censoring scheme of `options`."""
    gehan = options.loss == "gehan"
    name = 'loss="gehan"' if gehan else f'censoring="{options.censoring}"'
    if (gehan or options.censoring == "km") and dataset.covariates.dispersion.size:
        raise InputError(f"dispersion is not supported with {name}. Omit one of them.")
    rows = Rows.of(dataset, name)
    linear, terms = build_terms(dataset)
    solved = tune_and_solve(
        rows, build_initial_design(linear, terms, rows.scale), terms, options, search
    )
    if gehan:
        validate_resolution(dataset, solved)
    if dataset.dispersion_names and not solved.converged:
        names = ", ".join(dataset.dispersion_names)
        raise InputError(
            f"The scale's dependence on {names} cannot be estimated: with {rows.n_events:,.0f} "
            f"events in {len(rows.event):,} rows, the fit cannot distinguish a larger scale from "
            "a later median. Use fewer terms in dispersion, or omit it."
        )
    distribution = fit_residual_distribution(
        dataset, linear, solved.design, terms, solved.params, solved.edf.sum()
    )
    return LossSolution(solved, distribution, options)
