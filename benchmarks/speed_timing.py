"""The study that the speed benchmark fits, and each method's time and error on it."""

import gc
import time
import timeit
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from peers import fit_in_python, fit_in_r, fit_lifelines, fit_smaftsvm

from smaftsvm import BuckleyJames
from smaftsvm.datasets.simulators import observe

LINEAR = "x1 + x2 + x3"
OUTCOME = "Surv(time, status)"
FORMULA = f"{OUTCOME} ~ {LINEAR} + s(z)"

DEFAULT = partial(fit_smaftsvm, cov_type="bootstrap")

PYTHON_FITS = {
    "smaftsvm": partial(DEFAULT, FORMULA),
    "no errors": partial(fit_smaftsvm, FORMULA),
    "surface": partial(DEFAULT, f"{OUTCOME} ~ x2 + x3 + s(x1, z)"),
    "BuckleyJames": partial(DEFAULT, f"{OUTCOME} ~ {LINEAR}", model=BuckleyJames),
    "lifelines": partial(fit_lifelines, f"{LINEAR} + bs(z, df=5)"),
}
R_FITS = {
    "survreg": ("survreg log-normal", f"{LINEAR} + pspline(z)"),
    "mgcv gam": ("mgcv cnorm", f"{LINEAR} + s(z)"),
    "mgcv surface": ("mgcv cnorm", "x2 + x3 + te(x1, z)"),
    "rms::bj": ("rms bj", LINEAR),
}
TURNS = 7, 2  # On small studies and on large.
WITHOUT_SMOOTH = ("BuckleyJames", "rms::bj")


class Timing(NamedTuple):
    seconds: float
    mse: float

    def __str__(self):
        return "failed" if np.isnan(self.seconds) else f"{duration(self.seconds)} ({self.mse:.2g})"


def simulate(rows, seed=0, amplitude=0.7, follow_up=6.5):
    """Return three linear effects, a sine in z and normal errors, with about 40% censored."""
    rng = np.random.default_rng(seed)
    x1, x2 = rng.standard_normal((2, rows))
    x3, z = 1.0 * (rng.uniform(size=rows) < 0.5), rng.uniform(size=rows)
    median = 1 + 0.5 * x1 - 0.3 * x2 + 0.2 * x3 + amplitude * np.sin(2 * np.pi * z)
    survival = np.exp(median + 0.6 * rng.standard_normal(rows))
    censoring = follow_up * rng.exponential(size=rows)
    return observe(survival, censoring, {"x1": x1, "x2": x2, "x3": x3, "z": z}, median)


def repeats(rows):
    return next(n for most, n in [(3000, 9), (10_000, 5), (np.inf, 3)] if rows <= most)


def take_turns(methods, rows):
    """Return each method's best turn. Taking turns gives all of them the machine's good spells."""
    turns = [
        [_turn(method, rows, turn) for method in methods] for turn in range(TURNS[rows > 10_000])
    ]
    return {method: min(own) for method, own in zip(methods, zip(*turns, strict=True), strict=True)}


def measure(method, rows):
    return take_turns([method], rows)[method]


@cache
def _turn(method, rows, turn):
    """Return the median time and mean error over a few studies, the same ones for every method."""
    amplitude = 0 if method in WITHOUT_SMOOTH else 0.7
    studies = [simulate(rows, seed, amplitude) for seed in range(repeats(rows))]
    if method in R_FITS:
        # For rms, summary() is a table of contrasts that needs more set-up.
        fits = fit_in_r(*R_FITS[method], studies, summary=method != "rms::bj")
    else:
        fits = fit_in_python(PYTHON_FITS[method], studies)
    timing = Timing(fits["seconds"].median(), fits["mse"].mean())
    print(f"{method}, {rows:,} rows: {timing}", flush=True)
    return timing


def median_seconds(call, budget=0.3):
    """Return the median time of up to nine calls, stopping once `budget` seconds are spent."""
    times = []
    while len(times) < 9 and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(pd.Series(times).median())


def processor_seconds(call, repeats=1, pick=np.median):
    """Return the median processor time of some calls, or whichever `pick` chooses."""
    taken = timeit.repeat(call, timer=time.process_time, setup=gc.enable, number=1, repeat=repeats)
    return float(pick(taken))


def duration(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×"
