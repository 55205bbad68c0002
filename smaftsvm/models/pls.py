"""The Buckley-James model with partial least squares, for many covariates."""

from numpy.typing import ArrayLike

from smaftsvm.estimators.regularized.estimator import CRITERIA
from smaftsvm.estimators.regularized.rules import Components
from smaftsvm.estimators.regularized.space import check_columns
from smaftsvm.inference.options import InferenceOptions, check_covariance
from smaftsvm.inference.regularized import estimate_regularized
from smaftsvm.models.base import AFTModel
from smaftsvm.results import AFTResults
from smaftsvm.support.checks import check_choice, check_integer


class PLSAFT(AFTModel):
    """A linear model of log time on a few components of many covariates (Huang and Harrington).

    Each censored time is replaced by its conditional mean, partial least squares is refitted to
    the standardized covariates, and the two steps repeat. There may be more covariates than rows.

    Coefficients are in the covariates' own units. The intercept is the mean of log time, and
    predictions are medians. The results also have `scores`, `loadings` and `x_weights`.

    The model is for prediction. Its coefficients are regularized, so their intervals show their
    stability, and are not confidence intervals for the true effects.

    Examples
    --------
    >>> from smaftsvm import PLSAFT, datasets
    >>> data = datasets.simulate_huang_harrington(p=100).training.drop(columns="median")
    >>> results = PLSAFT.from_formula("Surv(time, status) ~ .", data).fit()
    """

    def _validate_dataset(self) -> None:
        super()._validate_dataset()
        check_columns(self.prepared.dataset, self.prepared.eventless, "PLSAFT")

    def fit(
        self,
        n_components: int | None = None,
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
        n_components : int, optional
            By default it is chosen by cross-validation, whose curve is `tuning` on the results.
        criterion : {"gehan", "leave-two-out"}
            The default scores ten folds by Gehan's loss, which holds under any censoring.
            ``"leave-two-out"`` is the published squared error, which shrinks too much when
            censoring is heavy.
        cov_type : {"bootstrap", "none"}
        n_boot, seed, n_jobs
            As in `SemiparamAFT.fit`. The seed also assigns the folds, and the workers refit them.
        start_params : array_like, optional
            Ignored. It is accepted because statsmodels' MICE passes it to every fit.

        Returns
        -------
        AFTResults
        """
        check_choice("criterion", criterion, tuple(CRITERIA))
        inference = InferenceOptions(cov_type, n_boot, seed, n_jobs)
        check_covariance(self.prepared.dataset, inference)
        if n_components is not None:
            check_integer("n_components", n_components, 1)
        rule = Components if n_components is None else Components(int(n_components))
        fit_options = {"n_components": n_components, "criterion": criterion} | vars(inference)
        estimate = estimate_regularized(self.prepared.dataset, rule, criterion, inference)
        return self._build_results(estimate, fit_options)
