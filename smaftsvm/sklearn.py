"""Scikit-learn estimators over the three models."""

import inspect
import io
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.errors import InputError
from smaftsvm.formula import Encoder, prepare
from smaftsvm.formula.limits import check_size as check_design_size
from smaftsvm.formula.messages import format_list, format_rows
from smaftsvm.formula.status import is_censoring_name
from smaftsvm.formula.table import as_frame
from smaftsvm.metrics.concordance import count_pairs
from smaftsvm.models.buckley_james import BuckleyJames
from smaftsvm.models.pls import PLSAFT
from smaftsvm.models.semiparametric import SemiparamAFT
from smaftsvm.prediction.curves import TimeFunction, curve_values
from smaftsvm.results import AFTResults, load
from smaftsvm.results.subjects import check_size, encode
from smaftsvm.results.tables.diagnostics import build_observed
from smaftsvm.support.arrays import Array
from smaftsvm.support.checks import check_choice

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'smaftsvm.sklearn needs scikit-learn 1.9 or later: pip install ".[sklearn]"'
    ) from error

_MODELS: dict[str, Any] = {
    "semiparametric": SemiparamAFT,
    "buckley-james": BuckleyJames,
    "pls": PLSAFT,
}
_FIT_OPTIONS = (
    "method",
    "dist",
    "censoring",
    "loss",
    "delta",
    "C",
    "criterion",
    "maxiter",
    "n_components",
    "ridge",
)


class _AFTEstimator(BaseEstimator):
    """Base class of the two estimators.

    The outcome `y` is scikit-survival's structured array (an event field, boolean or 0/1, and a
    time field), or two columns: the time, then the status. `X` may be sparse. A missing value that
    would exclude a row is an error, so impute first.

    Parameters
    ----------
    formula : str
        The right-hand side, such as ``"hormon + s(age)"``. The default takes every column as a
        linear term. An array's columns are called ``x0``, ``x1`` and so on.
    model : {"semiparametric", "buckley-james", "pls"}
    time_transform : {"log", "identity"}
        The `transform` of ``from_formula``.
    rounding : {"up", "down", "nearest"}, optional
        How the times were rounded, as in ``from_formula``.
    dispersion : str, optional
        A formula for the log of the error scale.
    environment : dict, optional
        Your own functions and constants that the formulas use, by name.
    weight_type : {"frequency", "sampling"}, optional
        What `sample_weight` means. By default integers repeat rows, as in scikit-learn.
    method, dist, censoring, loss, delta, C, criterion, maxiter, n_components, ridge : optional
        Passed to the model's ``fit`` unless None.
    shrink : bool, optional
        Tune everything for prediction. By default `AFTSurvival` does, wherever the estimator is
        the default one, and `AFTRegressor` does not.
    cov_type : {"none", "bootstrap", "sandwich", "nonrobust"}
        Standard errors are off by default, since predictions do not need them.
    seed : int

    Attributes
    ----------
    results_ : AFTResults
        Without the training rows, as after `AFTResults.remove_data`.
    """

    _shrinks_by_default = False

    def __init__(
        self,
        formula: str = ".",
        *,
        model: str = "semiparametric",
        time_transform: str = "log",
        rounding: str | None = None,
        dispersion: str | None = None,
        environment: Mapping[str, Any] | None = None,
        weight_type: str | None = None,
        method: str | None = None,
        dist: str | None = None,
        censoring: str | None = None,
        loss: str | None = None,
        delta: float | None = None,
        C: float | None = None,
        criterion: str | None = None,
        maxiter: int | None = None,
        n_components: int | None = None,
        ridge: float | str | None = None,
        shrink: bool | None = None,
        cov_type: str = "none",
        seed: int = 0,
    ) -> None:
        self.formula = formula
        self.model = model
        self.time_transform = time_transform
        self.rounding = rounding
        self.dispersion = dispersion
        self.environment = environment
        self.weight_type = weight_type
        self.method = method
        self.dist = dist
        self.censoring = censoring
        self.loss = loss
        self.delta = delta
        self.C = C
        self.criterion = criterion
        self.maxiter = maxiter
        self.n_components = n_components
        self.ridge = ridge
        self.shrink = shrink
        self.cov_type = cov_type
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model; `y` and `sample_weight` follow the order of the rows of `X`."""
        self.results_ = self._fit_results(X, y, sample_weight)
        self.results_.remove_data()
        return self

    def _fit_results(self, X: Any, y: Any, sample_weight: Any) -> AFTResults:
        """Return the fit, with its training rows."""
        check_choice("model", self.model, list(_MODELS))
        options = {name: v for name in _FIT_OPTIONS if (v := getattr(self, name)) is not None}
        _validate_options(self.model, options)
        right_side = self.formula.strip().removeprefix("~")
        if right_side.lstrip().startswith("Surv("):
            raise InputError("formula takes only the right-hand side, since y is the outcome.")
        frame = _append_outcome(self._to_frame(X, reset=True), y)
        weights = _read_weights(sample_weight)
        prepared = prepare(
            f"Surv(y_time, y_status) ~ {right_side}",
            frame,
            environment=self.environment or {},
            weights=weights,
            weight_type=self.weight_type or ("frequency" if _are_integers(weights) else None),
            transform=self.time_transform,
            rounding=self.rounding,
            dispersion=self.dispersion,
        )
        if prepared.dropped:
            _validate_complete(prepared.encoder, frame)
        _validate_no_outcome_leakage(prepared.frame)
        model = _MODELS[self.model]._from_prepared(prepared)
        if self.shrink and self.model != "semiparametric":
            raise InputError(f'shrink=True needs model="semiparametric", not "{self.model}".')
        if self.shrink:
            options["shrink"] = self.shrink
        elif self.shrink is None and self._shrinks_by_default and isinstance(model, SemiparamAFT):
            options["shrink"] = model._supports_shrink(options)
        return model.fit(cov_type=self.cov_type, seed=self.seed, **options)

    def predict_survival(self, X: Any, times: Any) -> Array:
        """Return P(T > time), with a row for each subject and a column for each time."""
        frame = self._to_frame(X, reset=False)
        return self.results_.predict_survival(frame, times).to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance."""
        frame = _append_outcome(self._to_frame(X, reset=False), y)
        return self.results_.concordance(frame, weights=_read_weights(sample_weight))

    def _to_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return `X` as a frame with the names that the formula uses."""
        if not reset:
            check_is_fitted(self, "results_")
        if sparse.issparse(X):
            check_design_size(X.shape[0], X.shape[-1], "X, as a dense array,")
            X = X.toarray()
        is_frame = hasattr(X, "columns")
        X = validate_data(
            self,
            as_frame(X) if is_frame else X,
            reset=reset,
            skip_check_array=is_frame,
            dtype=None,
            ensure_all_finite=False,
        )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        frame = pd.DataFrame(X).set_axis(list(names), axis=1)
        if not reset:
            _validate_complete(self.results_.record.encoder, frame)
        return frame

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from earlier versions lack these parameters.
        super().__setstate__({"dist": None, "maxiter": None} | state)
        # Pickled results hold only import paths, which a lambda or a notebook's function lacks.
        if self.environment and hasattr(self, "results_"):
            self.results_.save(buffer := io.BytesIO())
            self.results_ = load(buffer.getvalue(), self.environment)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


_PARAMETERS = (_AFTEstimator.__doc__ or "").partition("\n")[2]


class AFTRegressor(RegressorMixin, _AFTEstimator):
    """An accelerated failure time model that predicts median times and scores by concordance."""

    __doc__ = f"{__doc__}\n{_PARAMETERS}"
    score = _AFTEstimator.score

    def predict(self, X: Any) -> Array:
        """Return each row's median time, so a higher value means a lower risk."""
        frame = self._to_frame(X, reset=False)
        return self.results_.predict(frame).to_numpy(copy=True)


class AFTSurvival(_AFTEstimator):
    """An accelerated failure time model in scikit-survival's conventions, tuned for prediction."""

    __doc__ = f"{__doc__}\n{_PARAMETERS}"
    _shrinks_by_default = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model; `y` and `sample_weight` follow the order of the rows of `X`."""
        results = self._fit_results(X, y, sample_weight)
        training = results.record.require_training("fit")
        time, event = training.frame["y_time"].to_numpy(float), training.dataset.outcome.event
        self.unique_times_ = np.unique(time)
        rows = WeightedResponse(time, event, training.dataset.weights)
        self._deciles = rows.event_quantiles(time, [tenth / 10 for tenth in range(1, 10)])
        results.remove_data()
        self.results_ = results
        return self

    def predict(self, X: Any) -> Array:
        """Return risk scores: the log mean cumulative hazard at the deciles of the event times."""
        frame = self._to_frame(X, reset=False)
        return np.log(
            self._evaluate_curves(frame, self._deciles, hazard=True).mean(axis=1) + 1e-300
        )

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Return a function of time for each row, or else their values at `unique_times_`."""
        return self._build_functions(X, return_array, hazard=False)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Return a function of time for each row, or else their values at `unique_times_`."""
        return self._build_functions(X, return_array, hazard=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance of the risk scores."""
        risk, frame = self.predict(X), _append_outcome(self._to_frame(X, reset=False), y)
        observed, selection = build_observed(
            self.results_.record, frame, _read_weights(sample_weight)
        )
        outcome, weights = observed.outcome, observed.weights
        concordant, comparable = count_pairs(
            outcome.recorded,
            outcome.event,
            -risk[selection.complete],
            weights * outcome.event,
            weights,
        )
        if comparable <= 0:
            raise InputError("Concordance needs an event that another row outlives; there is none.")
        return concordant / comparable

    def _evaluate_curves(self, frame: pd.DataFrame, times: Array, hazard: bool) -> Array:
        record = self.results_.record
        subjects = encode(record, frame)
        check_size(len(frame), len(times), intervals=False)
        distribution = record.build_predictor().fixed(subjects.profiles.covariates)
        return subjects.expand(curve_values(distribution, times, hazard).T)

    def _build_functions(self, X: Any, return_array: bool, hazard: bool) -> np.ndarray:
        frame = self._to_frame(X, reset=False)
        if return_array:
            return self._evaluate_curves(frame, self.unique_times_, hazard)
        subjects, model = (
            encode(self.results_.record, frame),
            self.results_.record.build_predictor(),
        )
        predictors = model.predictors(subjects.profiles.covariates)
        by_row = {name: subjects.expand(values)[:, None] for name, values in predictors.items()}
        rows = ({name: values[row] for name, values in by_row.items()} for row in range(len(frame)))
        return np.array([TimeFunction(model, row, self.unique_times_, hazard) for row in rows])


def _validate_options(model: str, options: Mapping[str, Any]) -> None:
    """Raise for an option that the `fit` method of `model` does not have."""
    for option, value in options.items():
        supporting = [
            name for name, cls in _MODELS.items() if option in inspect.signature(cls.fit).parameters
        ]
        if model not in supporting:
            raise InputError(
                f'{option}={value!r} is not an option of model="{model}". '
                f'Pass model="{supporting[0]}", or leave {option} out.'
            )


def _validate_complete(encoder: Encoder, frame: pd.DataFrame) -> None:
    """Raise if missing values exclude a row, since scores on different rows do not compare."""
    if (incomplete := ~encoder.encode(frame).complete).any():
        used = frame.loc[incomplete, list(encoder.columns)]
        columns = [name for name in used if used[name].isna().any()] or list(used)
        raise InputError(
            f"X has missing values (NaN) in {format_list(columns)}, in "
            f"{format_rows(incomplete, frame.index)}. Impute them in a pipeline, as in "
            'make_pipeline(SimpleImputer(strategy="most_frequent").set_output(transform="pandas"), '
            "estimator), or drop those rows from X and y."
        )


def _read_weights(sample_weight: Any) -> np.ndarray | None:
    """Return the weights as an array, which aligns them with the rows by position."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if missing_count := np.sum(pd.isna(weights)):
        raise InputError(
            f"sample_weight has missing values (NaN) in {missing_count:,} rows. Drop those rows."
        )
    return weights


def _are_integers(weights: np.ndarray | None) -> bool:
    if weights is None:
        return False
    return not (pd.to_numeric(weights.ravel(), errors="coerce") % 1 > 0).any()


def _validate_no_outcome_leakage(used: pd.DataFrame) -> None:
    """Raise `InputError` if a covariate is the time or the status, in any unit or coding."""
    covariates = used.drop(columns=["y_time", "y_status"])
    numeric = covariates.select_dtypes(["number", "bool"], "timedelta")
    values = numeric.to_numpy(dtype=float, na_value=np.nan)
    values = values - values.mean(axis=0)
    squares = np.einsum("ij,ij->j", values, values)
    for role in ("time", "status"):
        target = used[f"y_{role}"].to_numpy(dtype=float)
        target = target - target.mean()
        is_collinear = (target @ values) ** 2 > (1 - 1e-10) * (target @ target) * squares
        if is_collinear.any() and len(used) > 3:
            raise InputError(
                f"The column {numeric.columns[is_collinear.argmax()]} of X is the {role} in y. "
                "The outcome cannot be a covariate too: drop the column from X."
            )


def _append_outcome(frame: pd.DataFrame, y: Any) -> pd.DataFrame:
    """Return `frame` with the outcome in two more columns."""
    outcome = as_frame(y) if hasattr(y, "columns") else pd.DataFrame(y)
    if outcome.shape != (len(frame), 2):
        raise InputError(
            f"y must hold a time and a status for each of {len(frame)} rows, as a structured array "
            f"or as two columns; got shape {outcome.shape}."
        )
    if "y_time" in frame or "y_status" in frame:
        raise InputError("X has a column called y_time or y_status, which name the outcome.")
    time, status = outcome.iloc[:, 0], outcome.iloc[:, 1]
    if (incomplete := outcome.isna().any(axis=1).to_numpy()).any():
        raise InputError(
            f"y has missing values (NaN) in {format_rows(incomplete, frame.index)}. "
            "Drop those rows from X and y."
        )
    is_event_first = time.isin((0, 1)).all() and not status.isin((0, 1)).all()
    if is_event_first or pd.api.types.is_bool_dtype(time):
        time, status = status, time
    # A structured array's field is the event by convention, even scikit-survival's "cens".
    if hasattr(y, "columns") and is_censoring_name(str(status.name)):
        raise InputError(
            f"The status {status.name} in y is ambiguous: its name refers to censoring, and "
            "datasets code such columns in both directions. If 0 marks an event, pass "
            f"np.column_stack([y[{time.name!r}], y[{status.name!r}] == 0]); "
            "otherwise compare with 1."
        )
    columns = pd.DataFrame({"y_time": time, "y_status": status}).set_axis(frame.index)
    return pd.concat([frame, columns], axis=1)
