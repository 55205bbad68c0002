"""The classical linear Buckley-James model."""

from numpy.typing import ArrayLike

from smaftsvm.data.validation import check_estimable
from smaftsvm.errors import InputError
from smaftsvm.estimators.choice import choose_estimator
from smaftsvm.estimators.options import FitOptions
from smaftsvm.estimators.regularized.estimator import CRITERIA
from smaftsvm.estimators.regularized.rules import Ridge
from smaftsvm.estimators.regularized.space import check_columns
from smaftsvm.inference.estimate import estimate
from smaftsvm.inference.options import InferenceOptions, check_covariance
from smaftsvm.inference.regularized import estimate_regularized
from smaftsvm.models.base import AFTModel
from smaftsvm.results import AFTResults
from smaftsvm.support.checks import check_choice, check_positive


class BuckleyJames(AFTModel):
    """Least squares on log times, each censored one replaced by its conditional mean.

    The intercept is the mean of log time, as in R's ``rms::bj``; predictions are medians.
    """

    def _validate_dataset(self) -> None:
        super()._validate_dataset()
        if smooths := self.prepared.dataset.covariates.smooths:
            raise InputError(
                f"BuckleyJames is linear, so it cannot fit {smooths[0].name}. "
                'Use SemiparamAFT, with loss="squared" for the same loss.'
            )

    def fit(
        self,
        ridge: float | str | None = None,
        *,
        criterion: str = "gehan",
        cov_type: str = "bootstrap",
        n_boot: int = 200,
        seed: int = 0,
        n_jobs: int | None = None,
        start_params: ArrayLike | None = None,
    ) -> AFTResults:
        """Fit the model, and find its standard errors.

        Parameters
        ----------
        ridge : float or "cv", optional
            Adds this multiple of the squared coefficients of the standardized covariates to the
            sum of squared residuals, which allows more covariates than events. ``"cv"`` chooses it
            by cross-validation. Intervals then show the stability of the regularized coefficients,
            and need not cover the true effects.
        criterion : {"gehan", "leave-two-out"}
            What ``ridge="cv"`` minimizes, as in `PLSAFT.fit`.
        cov_type, n_boot, seed, n_jobs
            As in `SemiparamAFT.fit`. A ridge has no ``"sandwich"``.
        start_params : array_like, optional
            Ignored. It is accepted because statsmodels' MICE passes it to every fit.

        Returns
        -------
        AFTResults
        """
        check_choice("criterion", criterion, tuple(CRITERIA))
        inference = InferenceOptions(cov_type, n_boot, seed, n_jobs)
        check_covariance(self.prepared.dataset, inference)
        dataset, eventless = self.prepared.dataset, self.prepared.eventless
        fit_options = {"ridge": ridge, "criterion": criterion} | vars(inference)
        if ridge is None:
            check_estimable(dataset, eventless)
            estimator = choose_estimator(FitOptions(censoring="buckley-james", loss="squared"))
            return self._build_results(estimate(dataset, estimator, "reml", inference), fit_options)
        if isinstance(ridge, str):
            check_choice("ridge, if not a number,", ridge, ("cv",))
        else:
            check_positive("ridge", ridge)
        check_columns(dataset, eventless, "BuckleyJames with a ridge")
        rule = Ridge if isinstance(ridge, str) else Ridge(float(ridge))
        return self._build_results(
            estimate_regularized(dataset, rule, criterion, inference), fit_options
        )
