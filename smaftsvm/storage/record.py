"""The content of a results object: the estimate, the encoder and the training rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.errors import InputError
from smaftsvm.estimators.records import Fit
from smaftsvm.formula import Encoder, Prepared
from smaftsvm.formula.hierarchy import list_tested_columns
from smaftsvm.formula.histories import Paths
from smaftsvm.inference.records import Draws, Estimate, TermTest
from smaftsvm.prediction.predictor import Predictor
from smaftsvm.storage import redaction

ROW_EXTRAS = ("scores", "held_out_shift")  # The fit's extras that have a value for each row.


@dataclass(frozen=True)
class SampleInfo:
    """Summary counts of the dataset, which are kept after ``remove_data``.

    Attributes
    ----------
    model_name : str
    n_rows : int
        Rows used.
    nobs, n_events : int
        Subjects and events; a frequency weight counts as that many.
    dropped : dict
        Rows left out, by reason.
    weights : str
        ``"none"``, ``"frequency"`` or ``"sampling"``.
    n_clusters : int or None
    last_event : float
        The largest event time, on the response scale.
    smooth_labels : tuple of tuple of str
        The inputs of each smooth.
    """

    model_name: str
    n_rows: int
    nobs: int
    n_events: int
    dropped: dict[str, int]
    weights: str
    n_clusters: int | None
    last_event: float
    smooth_labels: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Training:
    """The training rows; `frame` holds the used columns with their original index."""

    dataset: SurvivalData
    frame: pd.DataFrame
    paths: Paths | None = None


@dataclass(frozen=True)
class Record:
    """The whole content of a results object; `training` is None after ``remove_data``."""

    estimate: Estimate
    encoder: Encoder
    sample_info: SampleInfo
    training: Training | None

    @property
    def fit(self) -> Fit:
        """The point estimate."""
        return self.estimate.fit

    @property
    def names(self) -> list[str]:
        """Labels of the intercept and the linear coefficients."""
        return ["Intercept", *self.encoder.linear_names]

    @property
    def logged(self) -> bool:
        """Whether the response is the logarithm of time."""
        return self.encoder.transform == "log"

    @property
    def tests(self) -> tuple[TermTest, ...]:
        """The tests of the smooth terms and of constant scale."""
        return tuple(self.estimate.tests)

    @property
    def residual_df(self) -> float:
        """The number of subjects minus the effective degrees of freedom, and at least 1."""
        return max(self.sample_info.nobs - self.fit.edf, 1.0)

    def build_predictor(self) -> Predictor:
        """Return the predictor of this fit."""
        return Predictor(self.fit, self.estimate.draws, self.logged, self.sample_info.nobs)

    def with_tests(self) -> "Record":
        """Return the record with its tests written into the estimate, ready to be stored."""
        return replace(self, estimate=replace(self.estimate, tests=self.tests))

    def without_rows(self) -> "Record":
        """Return the record without the training rows or anything that describes one subject."""
        if (training := self.training) is None:
            return self
        redaction.check_inducing_points(self.estimate, training.dataset)
        extras = {
            name: values for name, values in self.fit.extras.items() if name not in ROW_EXTRAS
        }
        estimate = replace(self.estimate, fit=replace(self.fit, extras=extras), tests=self.tests)
        if (draws := estimate.draws) is not None and draws.reference is not None:
            tested = (
                *self.encoder.terms.values(),
                *list_tested_columns(self.encoder.linear).values(),
            )
            terms = [tuple(sorted(j + 1 for j in columns)) for columns in tested]
            draws = replace(draws, reference=draws.reference.without_units(terms))
        encoder = redaction.remove_small_categories(self.encoder, training.dataset, training.frame)
        estimate, encoder = redaction.remove_small_levels(
            replace(estimate, draws=draws), encoder, training.dataset
        )
        return replace(self, estimate=estimate, encoder=encoder, training=None)

    def require_draws(self, purpose: str) -> Draws:
        """Return the draws, or raise an error naming `purpose` if cov_type is "none"."""
        if self.estimate.draws is None:
            raise InputError(
                f"{purpose} needs standard errors, and this fit has cov_type='none'. "
                "Fit again with cov_type='bootstrap' or 'sandwich'."
            )
        return self.estimate.draws

    def require_training(self, purpose: str) -> Training:
        """Return the training rows, or raise an error naming `purpose` if they were removed."""
        if self.training is None:
            raise InputError(f"{purpose} needs the training rows, which remove_data() removed.")
        return self.training

    def require_cure(self) -> None:
        """Raise if the fit has no cure fraction."""
        if "cure" not in self.fit.ancillary:
            raise InputError('This fit has no cure fraction. Fit one, as in cure="arm".')

    def require_log_scale(self) -> None:
        """Raise if the response was not logged, since time ratios are then undefined."""
        if not self.logged:
            raise InputError(
                "Time ratios need transform='log'. With transform='identity' effects are "
                "differences on the response's own scale."
            )


def make_record(estimate: Estimate, prepared: Prepared, model_name: str) -> Record:
    """Return the record of a new fit."""
    dataset = prepared.dataset
    n_rows, event = len(dataset), dataset.outcome.event
    first = slice(None) if dataset.subjects is None else np.unique(dataset.subjects, True)[1]
    counts = dataset.weights if dataset.has_frequency_weights else np.ones(n_rows)
    nobs, n_events = round(counts[first].sum()), round(float(counts @ event))
    weights = (
        "sampling"
        if not dataset.has_frequency_weights
        else "none"
        if (counts == 1).all()
        else "frequency"
    )
    sample_info = SampleInfo(
        model_name=model_name,
        n_rows=n_rows,
        nobs=nobs,
        n_events=n_events,
        dropped=dict(prepared.dropped),
        weights=weights,
        n_clusters=None if dataset.groups is None else int(dataset.groups.max()) + 1,
        last_event=float(dataset.outcome.recorded.compress(dataset.outcome.event).max()),
        smooth_labels=tuple(smooth.labels for smooth in dataset.covariates.smooths),
    )
    return Record(
        estimate, prepared.encoder, sample_info, Training(dataset, prepared.frame, prepared.paths)
    )
