"""Seeded simulators, which return the true median on the model's scale in the column `median`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import ndtri

from smaftsvm.errors import InputError
from smaftsvm.support.arrays import Array

# Each distribution has median zero.
ERROR_DISTRIBUTIONS: dict[str, Callable[[Generator, int], Array]] = {
    "normal": lambda rng, n: 0.6 * rng.standard_normal(n),
    "t2": lambda rng, n: 0.4 * rng.standard_t(2, n),
    "extreme": lambda rng, n: 0.6 * np.log(rng.standard_exponential(n) / np.log(2)),
}

# Each draws log censoring times, given the covariate x.
CENSORING_DISTRIBUTIONS: dict[str, Callable[[Generator, Array], Array]] = {
    "none": lambda rng, x: np.full(len(x), np.inf),
    "long": lambda rng, x: np.log(rng.exponential(11, len(x))),
    "early": lambda rng, x: np.log(rng.uniform(1.5, 4, len(x))),
    "very early": lambda rng, x: np.log(rng.uniform(0.9, 1.9, len(x))),
    "dependent": lambda rng, x: 1.3 - 0.6 * x + 0.7 * rng.standard_normal(len(x)),
}

_HUANG_HARRINGTON_QUANTILES: dict[str, Callable[[Array], Array]] = {
    "extreme": lambda level: 0.5 * np.log(-np.log1p(-level)),
    "normal": lambda level: np.sqrt(0.4) * ndtri(level),
}


class ManyCovariateSample(NamedTuple):
    """One draw of `simulate_huang_harrington`.

    Attributes
    ----------
    training, validation : DataFrame
        Columns `time`, `status`, `z1` to `zp`, and `median`, which is to be dropped before
        fitting ``~ .``. The validation sample is not censored.
    coefficients : Series
        The true effect of each covariate on log time.
    """

    training: pd.DataFrame
    validation: pd.DataFrame
    coefficients: pd.Series


def simulate_study(
    n: int = 400, errors: str = "normal", censoring: str = "long", seed: int = 0
) -> pd.DataFrame:
    """Simulate log T = 1 + 0.5 x + 0.7 sin(2πz) + ε, with x ~ N(0, 1) and z ~ U(0, 1).

    Parameters
    ----------
    n : int
        Number of rows.
    errors : {"normal", "t2", "extreme"}
        The distribution of ε, with median zero: 0.6 N(0, 1), 0.4 t₂, or 0.6 times an extreme value
        variable, which makes T Weibull.
    censoring : {"none", "long", "early", "very early", "dependent"}
        The censoring time: infinite, exponential with mean 11, U(1.5, 4), U(0.9, 1.9), or
        exp(1.3 - 0.6 x + 0.7 N(0, 1)). These censor about 0%, 27%, 50%, 75% and 42% of rows.
    seed : int
        One seed gives the same survival times under every kind of censoring.

    Returns
    -------
    DataFrame
        Columns `time`, `status`, `x`, `z` and `median`, the true median of log T.
    """
    draw_errors = _get_option("errors", errors, ERROR_DISTRIBUTIONS)
    draw_censoring = _get_option("censoring", censoring, CENSORING_DISTRIBUTIONS)
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal(n), rng.uniform(size=n)
    median = 1 + 0.5 * x + 0.7 * np.sin(2 * np.pi * z)
    # t₂ errors occasionally exceed the range of exp.
    log_time = np.clip(median + draw_errors(rng, n), -700, 700)
    return observe(np.exp(log_time), np.exp(draw_censoring(rng, x)), {"x": x, "z": z}, median)


def simulate_hwang_shim(censored: float = 0.2, seed: int = 0) -> pd.DataFrame:
    """Simulate the 100 rows of Hwang and Shim (2010), section 5.

    The response is 1 + x + sin(πz) + N(0, 0.1), with x equally spaced on [0, 1] and z ~ U(0, 1).
    It is already on the model's scale, so fit it with ``transform="identity"``.

    Parameters
    ----------
    censored : {0.2, 0.4}
        Expected fraction of censored rows. Censoring is U(0, 5.342) for 0.4, and 1.07 later for
        0.2.
    seed : int

    Returns
    -------
    DataFrame
        Columns `time`, `status`, `x`, `z` and `median`, the true median of the response.
    """
    follow_up = _get_option("censored", censored, {0.2: 1.07, 0.4: 0.0})
    rng = np.random.default_rng(seed)
    n = 100
    x, z = np.linspace(0, 1, n), rng.uniform(size=n)
    median = 1 + x + np.sin(np.pi * z)
    response = median + np.sqrt(0.1) * rng.standard_normal(n)
    return observe(response, follow_up + rng.uniform(0, 5.342, n), {"x": x, "z": z}, median)


def simulate_huang_harrington(
    p: int = 25,
    rho: float = 0.0,
    errors: str = "extreme",
    seed: int = 0,
    *,
    design_seed: int = 0,
    n: int = 50,
    n_validation: int = 100,
) -> ManyCovariateSample:
    """Simulate Huang and Harrington's design with many moderate effects, log T = β'z + ε.

    Covariates are normal with variance one, and each coefficient is U(-0.2, 0.2). Censoring is
    U(0, c), with c solved so that 20% of the design's rows are censored on average.

    Parameters
    ----------
    p : int
        Number of covariates.
    rho : float
        Correlation of any two covariates, from 0 to 1.
    errors : {"extreme", "normal"}
        Survival function exp(-exp(ε / 0.5)), or a normal distribution with variance 0.4.
    seed : int
        Draws the training outcomes and the whole validation sample.
    design_seed : int
        Draws the coefficients and the training covariates, which are fixed across replicates.
    n, n_validation : int
        Rows in the two samples.

    Returns
    -------
    ManyCovariateSample
    """
    quantile = _get_option("errors", errors, _HUANG_HARRINGTON_QUANTILES)
    if not 0 <= rho <= 1:
        raise InputError(f"rho={rho!r} is out of range; give a correlation from 0 to 1.")
    names = [f"z{column + 1}" for column in range(p)]
    # Separate streams, or equal seeds would repeat the design in the validation sample.
    design_rng, rng = np.random.default_rng([0, design_seed]), np.random.default_rng([1, seed])
    coefficients = design_rng.uniform(-0.2, 0.2, p)

    def draw_covariates(source: Generator, rows: int) -> Array:
        shared = np.sqrt(rho) * source.standard_normal((rows, 1))
        return shared + np.sqrt(1 - rho) * source.standard_normal((rows, p))

    def draw_sample(z: Array, censoring_time: Array) -> pd.DataFrame:
        effect = z @ coefficients
        time = np.exp(effect + quantile(rng.uniform(size=len(z))))
        median = effect + quantile(np.array(0.5))
        return observe(time, censoring_time, pd.DataFrame(z, columns=names), median)

    design = draw_covariates(design_rng, n)
    error_grid = quantile((np.arange(400) + 0.5) / 400)
    limit = _solve_censoring_limit(np.add.outer(design @ coefficients, error_grid), 0.2)
    return ManyCovariateSample(
        draw_sample(design, rng.uniform(0, limit, n)),
        draw_sample(draw_covariates(rng, n_validation), np.full(n_validation, np.inf)),
        pd.Series(coefficients, index=names),
    )


def observe(
    time: Array,
    censoring_time: Array,
    covariates: Mapping[str, Array] | pd.DataFrame,
    median: Array,
) -> pd.DataFrame:
    """Return the observed data for these survival and censoring times."""
    outcome = {"time": np.minimum(time, censoring_time), "status": 1 * (time <= censoring_time)}
    parts = [outcome, covariates, {"median": median}]
    return pd.concat([pd.DataFrame(part) for part in parts], axis=1)


def _solve_censoring_limit(log_times: Array, fraction: float) -> float:
    """Return the c at which U(0, c) censors this fraction of the times, on average."""

    def compute_excess(log_limit: float) -> float:
        return float(np.exp(np.minimum(log_times - log_limit, 0)).mean()) - fraction

    return float(
        np.exp(brentq(compute_excess, log_times.min(), log_times.max() - np.log(fraction)))
    )


def _get_option[Option, Value](name: str, value: Option, options: Mapping[Option, Value]) -> Value:
    if value not in options:
        raise InputError(f"{name}={value!r} is not known; use one of {list(options)}.")
    return options[value]
