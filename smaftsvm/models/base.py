"""The base class of the models: construction from a formula or arrays, and their results."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from smaftsvm.data.columns import ColumnSelection, find_estimable_columns
from smaftsvm.estimators.random_terms import check_no_random_terms
from smaftsvm.evaluation.refitting import ModelRefitter
from smaftsvm.formula import Prepared, capture_environment, prepare, prepare_arrays
from smaftsvm.inference.records import Estimate
from smaftsvm.results import AFTResults
from smaftsvm.support.arrays import Indices


class AFTModel:
    """An accelerated failure time model, built from arrays.

    Parameters
    ----------
    time, status : array_like
        Observed times, and 1 or True where the event was observed.
    x : array_like of shape (rows, p), optional
        Linear covariates, without a constant column.
    z : array_like of shape (rows, inputs), optional
        The inputs of one kernel term.
    start : array_like, optional
        Each row's entry time, as in ``Surv(start, time, status)``.
    id, weights, weight_type, groups, missing, transform, resolution, rounding
        As in `from_formula`.
    **smooth_options
        The options of ``s()``, such as `kernel` and `sigma2`.
    """

    prepared: Prepared

    def __init__(
        self,
        time: ArrayLike,
        status: ArrayLike,
        x: ArrayLike | None = None,
        z: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        id: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        weight_type: str | None = None,
        groups: ArrayLike | None = None,
        missing: str = "drop",
        transform: str = "log",
        resolution: float | str = "auto",
        rounding: str | None = None,
        **smooth_options: Any,
    ) -> None:
        shared: dict[str, Any] = {
            "start": start,
            "id": id,
            "weights": weights,
            "weight_type": weight_type,
            "resolution": resolution,
            "rounding": rounding,
            "groups": groups,
            "missing": missing,
            "transform": transform,
        }
        self.prepared = prepare_arrays(time, status, x, z, **shared, **smooth_options)
        self._validate_dataset()

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        weights: Any = None,
        weight_type: str | None = None,
        groups: Any = None,
        id: Any = None,
        missing: str = "drop",
        transform: str = "log",
        dispersion: str | None = None,
        cure: str | bool | None = None,
        resolution: float | str = "auto",
        rounding: str | None = None,
        eval_env: int = 0,
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            Such as ``"Surv(time, status) ~ x + s(z)"``. The outcome may also be
            ``Surv(start, stop, status)``, ``Surv(lower, upper, type="interval2")`` or
            ``Surv(time, status, type="left")``.
        data : DataFrame or mapping of columns
            It is never changed, and only the columns used are kept.
        subset : str or array_like, optional
            The rows to use.
        weights : str or array_like, optional
            A weight for each row.
        weight_type : {"frequency", "sampling"}, optional
            Frequencies count identical subjects, and give the same estimates as repeated rows.
            The overall scale of sampling weights does not matter. Integer weights above 1 could be
            either, so they need this; weights with fractions are sampling weights.
        groups : str or array_like, optional
            Clusters, which standard errors and tests treat as the independent units.
        id : str or array_like, optional
            Links the rows of ``Surv(start, stop, status)`` by subject, for time-varying covariates.
        missing : {"drop", "raise"}
            What to do with rows in which the outcome or a term is missing.
        transform : {"log", "identity"}
            Use ``"identity"`` for a response that is already on the model's scale.
        dispersion : str, optional
            A linear formula for the logarithm of the error scale, such as ``"group"``.
            ``"1"`` is equal scale. With this or `cure`, the model is fitted as stated, without
            the departures that the default estimator otherwise adds to its predictions.
        cure : str or False, optional
            A linear formula for the log odds of cure. By default, or if False, there is
            no cure fraction.
        resolution : float or "auto"
            The unit to which times were rounded, or 0 if they are exact. By default it is
            the step of the grid on which the event times lie.
        rounding : {"up", "down", "nearest"}, optional
            How times were rounded to `resolution`; completed months are ``"down"``. By default
            it is ``"up"`` if many events are in the first unit and none is at 0, and otherwise
            ``"nearest"``. It is required if over 5% of the events are at time 0.
        eval_env : int
            How many frames above the caller to look for the formula's own functions.

        Returns
        -------
        The model, ready to fit.

        Raises
        ------
        InputError
            A `ValueError` that names what is wrong with the formula or the data.
        """
        prepared = prepare(
            formula,
            data,
            environment=capture_environment(1 + eval_env),
            subset=subset,
            weights=weights,
            groups=groups,
            missing=missing,
            transform=transform,
            dispersion=dispersion,
            cure=cure,
            id=id,
            resolution=resolution,
            rounding=rounding,
            weight_type=weight_type,
        )
        return cls._from_prepared(prepared)

    @classmethod
    def _from_prepared(cls, prepared: Prepared) -> Self:
        model = cls.__new__(cls)
        model.prepared = prepared
        model._validate_dataset()
        return model

    @property
    def endog_names(self) -> str:
        """The outcome's label, as statsmodels calls it."""
        return self.prepared.encoder.outcome_name

    @property
    def exog_names(self) -> list[str]:
        """The labels of the intercept and the linear columns, as statsmodels calls them."""
        return ["Intercept", *self.prepared.encoder.linear_names]

    def restrict(self, rows: ArrayLike) -> Self:
        """Return the same model on some of its rows, given as a mask or as indices."""
        return self._from_prepared(self._take_rows(rows))

    def _restrict_to_estimable(self, rows: Indices) -> tuple[Self, ColumnSelection]:
        """Return the model on `rows`, without the design columns that they cannot estimate."""
        prepared = self._take_rows(rows)
        columns = find_estimable_columns(prepared.dataset)
        dataset = columns.select_dataset(prepared.dataset)
        return self._from_prepared(replace(prepared, dataset=dataset)), columns

    def _take_rows(self, rows: ArrayLike) -> Prepared:
        prepared = self.prepared
        indices = np.arange(len(prepared.index))[np.asarray(rows)]
        dataset, frame = prepared.dataset.take(indices), prepared.frame.iloc[indices]
        paths = None if prepared.paths is None else prepared.paths.take(indices)
        return replace(
            prepared, dataset=dataset, index=frame.index, frame=frame, dropped={}, paths=paths
        )

    def _validate_dataset(self) -> None:
        """Raise `InputError` for data or terms that this model cannot fit."""
        check_no_random_terms(self.prepared.dataset, type(self).__name__)

    def _build_results(self, estimate: Estimate, fit_options: dict[str, Any]) -> AFTResults:
        if not estimate.fit.converged:
            warnings.warn(
                f"The optimizer did not converge in {estimate.fit.iterations} iterations, so the "
                "estimates are unreliable. A larger maxiter or fewer terms may help.",
                ConvergenceWarning,
                stacklevel=3,
            )
        name, refitter = type(self).__name__, ModelRefitter(self, fit_options)
        return AFTResults(estimate, self.prepared, model_name=name, model=self, refitter=refitter)
