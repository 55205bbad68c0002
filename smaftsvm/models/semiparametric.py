"""The semiparametric accelerated failure time model."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from smaftsvm.errors import InputError
from smaftsvm.estimators.choice import choose_estimator
from smaftsvm.estimators.options import FitOptions, Penalties
from smaftsvm.estimators.quantile.follow_up import find_highest_quantile
from smaftsvm.estimators.random_terms import check_unpenalized_terms
from smaftsvm.inference.options import InferenceOptions, check_covariance
from smaftsvm.inference.random_effects import estimate_with_shrinkage
from smaftsvm.likelihood.fitting import MAX_ITERATIONS
from smaftsvm.models.base import AFTModel
from smaftsvm.results import AFTResults
from smaftsvm.results.plots.quantiles import draw_quantile_coefficients
from smaftsvm.support.checks import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_QUANTILES = 100


class SemiparamAFT(AFTModel):
    """The model log T = b + β'x + Σ η(z) + ε, with kernel smooths η and any distribution of ε.

    Build it with `from_formula`, or from arrays as ``SemiparamAFT(time, status, x, z)``.

    Examples
    --------
    >>> from smaftsvm import SemiparamAFT, datasets
    >>> formula = "Surv(rfstime, status) ~ hormon + s(age)"
    >>> results = SemiparamAFT.from_formula(formula, datasets.load_gbsg()).fit()
    """

    def _validate_dataset(self) -> None:
        """Raise for data that even ``shrink=True`` cannot fit; `fit` checks the linear columns."""
        check_unpenalized_terms(
            self.prepared.dataset, self.prepared.eventless, "likelihood", shrink=True
        )

    def fit(
        self,
        method: str = "irwls",
        *,
        dist: str | None = None,
        censoring: str | None = None,
        loss: str | None = None,
        delta: float | None = None,
        quantile: float | None = None,
        C: Penalties = None,
        criterion: str = "reml",
        shrink: bool = False,
        maxiter: int = MAX_ITERATIONS,
        cov_type: str = "bootstrap",
        n_boot: int = 200,
        seed: int = 0,
        n_jobs: int | None = None,
        start_params: ArrayLike | None = None,
    ) -> AFTResults:
        """Tune and fit the model, and find its standard errors.

        Parameters
        ----------
        method : {"irwls", "quadprog"}
            Reweighted least squares, or quadratic programming on absolute loss.
        dist : str, optional
            A named distribution, fitted by maximum likelihood: ``"weibull"``, ``"exponential"``,
            ``"lognormal"``, ``"loglogistic"`` or ``"gengamma"``, or with ``transform="identity"``
            ``"normal"`` or ``"logistic"``. `params`, `scale` and `llf` are then as in R's
            ``survreg``. By default the errors' distribution is a spline, and the coefficients
            solve weighted log-rank equations.
        censoring : {"likelihood", "buckley-james", "km"}, optional
            By default censored rows enter through the likelihood. The other choices minimize
            a loss: they impute the scores of censored rows, or weight the events by Kaplan-Meier.
            The weights are biased unless follow-up outlasts every survival time. Giving `loss`,
            `delta` or ``method="quadprog"`` selects ``"buckley-james"``.
        loss : {"huber", "absolute", "squared", "gehan"}, optional
            By default Huber for IRWLS and absolute for quadprog. ``"gehan"`` is the rank estimator.
        delta : float, optional
            Half-width of Huber's loss. By default the thresholds are chosen from the residuals.
        quantile : float, optional
            With ``method="quadprog"``, the one quantile of time to fit; the intercept is then that
            quantile's too. Follow-up must reach it. By default the median, or a lower quantile if
            the Kaplan-Meier curve never falls to one half.
        C : float, sequence or mapping, optional
            The inverse penalty: one for all smooths, one for each in order, or by name.
            Any that is left out is chosen from the data.
        criterion : {"reml", "gacv", "acv", "cv"}
            How C and σ² are chosen: by marginal likelihood, generalized or plain approximate
            cross-validation, or five-fold cross-validation.
        shrink : bool
            Tune for prediction: shrink every term as far as the data suggest. Columns may then
            outnumber the rows.
        maxiter : int
            The Newton iteration limit in each stage of the default estimator or of `dist`.
        cov_type : {"bootstrap", "full-bootstrap", "sandwich", "nonrobust", "none"}
            How standard errors are found. A bootstrap replicate draws a weight for each subject or
            cluster and takes one Newton step, or refits under ``"full-bootstrap"``.
            ``"nonrobust"`` is the inverse information, and needs `dist`.
        n_boot : int
            Number of bootstrap replicates.
        seed : int
            Seeds the bootstrap and the folds.
        n_jobs : int, optional
            Number of joblib workers, or -1 for all cores. It never changes the result.
        start_params : array_like, optional
            Ignored. It is accepted because statsmodels' MICE passes it to every fit.

        Returns
        -------
        AFTResults
        """
        fit_options: dict[str, Any] = {"method": method, "censoring": censoring, "loss": loss}
        fit_options |= {
            "delta": delta,
            "quantile": quantile,
            "C": C,
            "criterion": criterion,
            "shrink": shrink,
            "dist": dist,
            "maxiter": maxiter,
        }
        estimator = choose_estimator(options := FitOptions.asked(**fit_options))
        inference = InferenceOptions(cov_type, n_boot, seed, n_jobs)
        check_covariance(self.prepared.dataset, inference, dist)
        check_unpenalized_terms(
            self.prepared.dataset, self.prepared.eventless, options.censoring, shrink
        )
        fitted = estimate_with_shrinkage(
            self.prepared.dataset, estimator, criterion, inference, shrink
        )
        return self._build_results(fitted, fit_options | vars(inference))

    @classmethod
    def _supports_shrink(cls, fit_options: Mapping[str, Any]) -> bool:
        """Return whether `fit` accepts ``shrink=True`` together with `fit_options`."""
        parameters = inspect.signature(cls.fit).parameters
        defaults = {field.name: parameters[field.name].default for field in fields(FitOptions)}
        try:
            FitOptions.asked(**{**defaults, **fit_options, "shrink": True})
        except InputError:
            return False
        return True

    def plot_quantiles(
        self,
        column: str,
        quantiles: Sequence[float] | None = None,
        *,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
        **fit_options: Any,
    ) -> "Axes":
        """Draw one coefficient across quantiles, each fitted by ``fit("quadprog", quantile=q)``.

        Parameters
        ----------
        column : str
            A label of `params`, such as ``"arm[T.new]"``.
        quantiles : sequence of float, optional
            By default up to nine even steps, as far as follow-up reaches.
        alpha : float
            Each pointwise interval has coverage 1 - alpha.
        ax : matplotlib Axes, optional
        **fit_options
            Passed to `fit`.

        Returns
        -------
        matplotlib Axes
        """
        check_choice("column", column, tuple(self.exog_names))
        if quantiles is None:
            self.prepared.dataset.outcome.require_right_censored("plot_quantiles")
            highest = find_highest_quantile(self.prepared.dataset)
            step = next(
                (step for step in (0.1, 0.05, 0.02, 0.01) if highest >= 4 * step), highest / 4
            )
            quantiles = [q for k in range(1, 10) if (q := round(k * step, 9)) <= highest]
        levels = sorted(np.ravel(quantiles).tolist())
        if not 0 < len(levels) <= MAX_QUANTILES:
            raise InputError(f"quantiles takes 1 to {MAX_QUANTILES} levels; got {len(levels)}.")
        # The highest comes first, since it is the one that may raise for lack of follow-up.
        fits = (self.fit("quadprog", quantile=q, **fit_options) for q in reversed(levels))
        rows = [[fit.params[column], *fit.conf_int(alpha).loc[column]] for fit in fits]
        return draw_quantile_coefficients(column, levels, np.array(rows[::-1]), alpha, ax)
