"""Results built from given coefficients and distributions, so that expected values are known."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from smaftsvm.distributions.step import LEVELS, StepDistribution, tabulate
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.records import AncillaryPredictor, Fit
from smaftsvm.formula import prepare
from smaftsvm.inference.records import Draws, Estimate
from smaftsvm.results import AFTResults

# exp(ε) is 1/2, 1, 2 or 4, each with probability 1/4; the last step stands for a parametric tail.
FOUR_STEPS = StepDistribution(
    np.log([0.5, 1, 2, 4]), np.array([0.75, 0.5, 0.25, 0]), np.log(3), "logistic"
)


def normal_curve(steps=20_001):
    ranks = np.arange(steps)
    return StepDistribution(ndtri((ranks + 0.5) / steps), 1 - (ranks + 1) / steps, np.inf, "normal")


def smooth_distribution(log_survival, low=-32.0, high=32.0, **support):
    """Return the table of a distribution, with 301 knots that are densest near zero."""
    knots = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 301))
    logs = log_survival(knots)
    return TabulatedDistribution(knots, logs - np.log(-np.expm1(logs)), **support)


LOGISTIC = smooth_distribution(lambda u: -np.logaddexp(0, u))
EXTREME = smooth_distribution(lambda u: -np.exp(u), high=4.0)


def smooth_draws(coef, sd, distribution, ancillary=None, count=200, **options):
    """Return draws at the normal distribution's own quantiles, along the direction `sd`."""
    shifts = ndtri((np.arange(count) + 0.5) / count)[:, None] * sd
    ancillary = {name: np.tile(values, (count, 1)) for name, values in (ancillary or {}).items()}
    tables = np.tile(distribution.knots, (count, 1)), np.tile(distribution.log_odds, (count, 1))
    return Draws(coef + shifts, np.zeros(count), ancillary, *tables, "bootstrap", **options)


def build_ancillary_predictor(constant, slope):
    unbounded = np.array([np.inf])
    coef = np.array([constant, slope], dtype=float)
    names, terms = ("Intercept", "x"), {"x": (1,)}
    return AncillaryPredictor(
        names, terms, np.array([0]), -unbounded, unbounded, np.zeros(1), coef, True
    )


def dataset(n=60, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "time": rng.uniform(1, 9, n),
        "status": rng.uniform(size=n) < 0.7,
        "x": rng.standard_normal(n),
        "g": np.resize(["a", "b", "c"], n),
    }
    return pd.DataFrame(columns)


def normal_draws(coef, sd, spread_coef=(), count=200):
    """Return draws whose sample covariance is exactly diagonal; the normal errors are known."""
    noise = np.random.default_rng(0).standard_normal((count, len(coef)))
    unit = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(count - 1)
    dispersion = np.tile(np.array(spread_coef, dtype=float), (count, 1))
    tables, ancillary = tabulate(np.tile(ndtri(LEVELS), (count, 1))), {"dispersion": dispersion}
    ancillary = ancillary if dispersion.size else {}
    return Draws(coef + unit * sd, np.zeros(count), ancillary, *tables, "bootstrap", 3, "normal")


def known_results(
    right_side,
    coef,
    *,
    data=None,
    curve=FOUR_STEPS,
    draws=None,
    spread_coef=(),
    tests=(),
    outcome="time, status",
    ancillary=None,
    origin=0.0,
    **options,
):
    data = dataset() if data is None else data
    prepared = prepare(f"Surv({outcome}) ~ {right_side}", data, environment={}, **options)
    formula, dispersion = prepared.dataset.dispersion, np.array(spread_coef, dtype=float)
    ancillary = {name: build_ancillary_predictor(*line) for name, line in (ancillary or {}).items()}
    if dispersion.size:
        bound = np.full(len(dispersion), np.inf)
        submodel = AncillaryPredictor(
            formula.names, formula.terms, None, -bound, bound, 0 * dispersion, dispersion
        )
        ancillary = {"dispersion": submodel}
    fit = Fit(
        coef=np.array(coef, dtype=float),
        ancillary=ancillary,
        origin=origin,
        smooths=(),
        distribution=curve,
        converged=True,
        iterations=4,
        edf=float(len(coef)),
        gacv=0.5,
        tuning={},
        settings={"method": "irwls", "censoring": "buckley-james", "loss": "huber"},
    )
    return AFTResults(Estimate(fit, draws, tuple(tests)), prepared, model_name="SemiparamAFT")
