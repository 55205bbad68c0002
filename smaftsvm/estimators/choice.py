"""Select the estimator from the options of a fit."""

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.interface import Estimator, Solution
from smaftsvm.estimators.loss_based.estimator import fit_loss
from smaftsvm.estimators.memory import check_memory, get_footprint
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.parametric import fit_parametric
from smaftsvm.estimators.product_limit import ProductLimitSolution, is_intercept_only
from smaftsvm.estimators.quantile.estimator import fit_quantile
from smaftsvm.estimators.semiparametric.estimator import fit_semiparametric
from smaftsvm.smoothing.tuner import Search


def _run_estimator(dataset: SurvivalData, search: Search, options: FitOptions) -> Solution:
    """Fit by the estimator that `options` select; register a new estimator here."""
    if options.dist is not None:
        return fit_parametric(dataset, search, options)
    if options.censoring == "likelihood":
        return fit_semiparametric(dataset, search, options)
    check_memory(dataset, get_footprint(options))
    # Uncensored median regression needs no pilot fit, and is solved as published.
    complete = dataset.outcome.kind == "right" and dataset.outcome.event.all()
    published = complete and options.quantile is None and not dataset.dispersion_names
    if options.method == "quadprog" and options.censoring != "km" and not published:
        return fit_quantile(dataset, search, options)
    return fit_loss(dataset, search, options)


def choose_estimator(options: FitOptions) -> Estimator:
    """Return the estimator that `options` select."""

    def estimator(dataset: SurvivalData, search: Search) -> Solution:
        solution = _run_estimator(dataset, search, options)
        if (
            not is_intercept_only(dataset)
            or options.quantile is not None
            or options.dist is not None
        ):
            return solution
        return ProductLimitSolution(
            solution, options.loss != "squared" and options.censoring != "km"
        )

    return estimator
