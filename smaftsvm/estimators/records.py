"""The frozen records that fitting produces: numbers, text and arrays only."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from smaftsvm.data.covariates import Covariates
from smaftsvm.data.survival_data import TermColumns
from smaftsvm.distributions.step import StepDistribution
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.terms.bumps import Bumps
from smaftsvm.terms.features import FeatureMap


@dataclass(frozen=True)
class FittedSmooth:
    """One curve or surface: ``features.transform(z) @ coef[columns]``, centred on its rows.

    Attributes
    ----------
    name : str
    features : FeatureMap
        Also holds the kernel's name, `sigma2` (NaN if it has none) and whether the inputs were
        `warped` to reduce skewness.
    start : int
        Position of the term's first coefficient.
    C, edf : float
        Inverse penalty and effective degrees of freedom.
    variance : float
        The prior variance of each coefficient that C implies.
    capped : bool
        Whether the rank limit, and not the kernel, set the number of features.
    bumps : Bumps or None
        The prior on a sharp feature that a tuned bandwidth may have smoothed over.
    """

    name: str
    features: FeatureMap
    start: int
    C: float
    edf: float
    variance: float
    capped: bool
    bumps: Bumps | None = None

    @property
    def columns(self) -> slice:
        """The slice of the term's coefficients."""
        return slice(self.start, self.start + self.features.size)


@dataclass(frozen=True)
class FittedRandomTerm:
    """One ``ridge()`` or ``re()`` term.

    Attributes
    ----------
    name : str
    indices : ndarray of int
        The indices of its coefficients.
    variance : float
        The prior variance of a level's effect, or of the sum of a ridge's effects.
    edf : float
    removed_count : int
        The number of small levels whose coefficients ``remove_data`` removed.
    """

    name: str
    indices: Indices
    variance: float
    edf: float
    removed_count: int = 0

    @property
    def size(self) -> int:
        """The number of coefficients that were fitted."""
        return len(self.indices) + self.removed_count


@dataclass(frozen=True)
class AncillaryPredictor:
    """A linear predictor of something other than the location.

    Attributes
    ----------
    names : tuple of str
        The column names; the first is "Intercept" if `constant`.
    terms : dict
        The positions among `names` of each term's columns.
    column_indices : ndarray of int or None
        The columns' positions in `Covariates.plain`, if the fit chose them itself. Otherwise
        they are the columns of the submodel's formula.
    low, high, centre : ndarray
        Each column is clipped to `low` and `high`, and then `centre` is subtracted.
    coef : ndarray
    constant : bool
        Whether a column of ones comes first.
    pairs : ndarray of shape (2, columns) or None
        The two values of each column that has only two, and otherwise its centre twice.
    predictor : ndarray or None
        Coefficients of the location's leading columns. Their sum is one more, unnamed column.
    """

    names: tuple[str, ...]
    terms: TermColumns
    column_indices: Indices | None
    low: Array
    high: Array
    centre: Array
    coef: Array
    constant: bool = False
    pairs: Array | None = None
    predictor: Array | None = None

    def design(self, name: str, covariates: Covariates, location: Array | None = None) -> Array:
        """Return the columns that `coef` multiplies.

        `name` is the key in `Fit.ancillary`, and `location` the location's design on these rows. If
        `location` is None, the fitted predictor's column is omitted.
        """
        values = (
            getattr(covariates, name)
            if self.column_indices is None
            else covariates.plain(self.column_indices)
        )
        if self.predictor is not None and location is not None:
            fitted = location[:, : len(self.predictor)] @ self.predictor
            values = np.column_stack([values, self.winsorize_predictor(covariates, fitted)])
        used = slice(values.shape[1])
        columns = values.clip(self.low[used], self.high[used]) - self.centre[used]
        return np.hstack([np.ones((len(values), 1)), columns]) if self.constant else columns

    def winsorize_predictor(self, covariates: Covariates, fitted: Array) -> Array:
        """Return the fitted predictor as it would be with each linear column within its bounds."""
        assert self.predictor is not None and self.column_indices is not None
        indices = np.flatnonzero(self.column_indices < covariates.linear.shape[1])
        values = covariates.linear[:, self.column_indices[indices]]
        change = values.clip(self.low[indices], self.high[indices]) - values
        return fitted + change @ self.predictor[self.column_indices[indices] + 1]


@dataclass(frozen=True)
class Fit:
    """A fitted model: ``response = location + scale * ε``, with ε following `distribution`.

    The location is ``design @ coef + origin``, plus any offset. With S the survival of that
    response, the survival probability is ``cured + (1 - cured) * S ** power``.

    Attributes
    ----------
    coef : ndarray
        The intercept, the linear coefficients, each smooth's, then each ``re()`` term's. The
        intercept is a median, except under squared loss with Buckley-James censoring, where it is
        a mean.
    ancillary : dict of AncillaryPredictor
        Under "dispersion" the log scale, under "cure" the log odds of never failing, and under
        "hazard" the log of `power`. One that is absent leaves 1, no cure, and 1. Under
        "departure", an addition to the location.
    smooths : tuple of FittedSmooth
    distribution : StepDistribution or TabulatedDistribution
    converged : bool
    iterations : int
    edf, gacv : float
        Effective degrees of freedom of the whole model, and its GACV.
    tuning : dict of ndarray
        Equal-length columns, one entry for each candidate tried. With smooths they are `term`,
        `sigma2`, `warped`, `C`, `edf`, `gacv`, `score`, `allowed` and `chosen`.
    settings : dict
        What the summary reports: `method`, `censoring`, `loss`, `criterion` and the like.
    extras : dict of ndarray
        Estimator-specific arrays, such as the loadings of partial least squares.
    quantile : float
        The quantile whose slopes `coef` holds.
    origin : float
        The distance from the intercept's quantile up to the point about which the scale acts.
    llf : float
        The log likelihood, on the scale of the times as given; NaN if the estimator has none.
    shrunken : tuple of FittedRandomTerm
    """

    coef: Array
    ancillary: dict[str, AncillaryPredictor]
    smooths: tuple[FittedSmooth, ...]
    distribution: StepDistribution | TabulatedDistribution
    converged: bool
    iterations: int
    edf: float
    gacv: float
    tuning: dict[str, np.ndarray]
    settings: dict[str, str | float]
    extras: dict[str, Array] = field(default_factory=dict)
    quantile: float = 0.5
    origin: float = 0.0
    llf: float = np.nan
    shrunken: tuple[FittedRandomTerm, ...] = ()

    def design(self, covariates: Covariates) -> Array:
        """Return the columns that `coef` multiplies; a sparse array if there are ``re()`` terms."""
        blocks = [
            smooth.features.columns(inputs)
            for smooth, inputs in zip(self.smooths, covariates.smooths, strict=True)
        ]
        dense = np.hstack([np.ones((len(covariates.linear), 1)), covariates.linear, *blocks])
        levels = [factor.indicators() for factor in covariates.levels]
        return sparse.hstack([sparse.csr_array(dense), *levels], "csr") if levels else dense
