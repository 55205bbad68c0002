"""Designs on which textbook intervals and tests fail. Each draws a `Trial` from a generator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from smaftsvm import SemiparamAFT


@dataclass
class Trial:
    """A study, its model, and what is true of `term`: a coefficient, a curve, or None if idle."""

    data: pd.DataFrame
    terms: str
    term: str
    truth: float | Callable | None
    options: dict = field(default_factory=dict)

    def model(self, **options):
        formula = f"Surv(time, status) ~ {self.terms}"
        return SemiparamAFT.from_formula(formula, self.data, **self.options | options)


def early_peak(rng, n):
    return 0.6 * (rng.normal(size=n) - ndtri(2 / 7)) - 4 * (rng.uniform(size=n) < 0.3)


# Each has median zero.
DISTRIBUTIONS = {
    "normal": lambda rng, n: 0.6 * rng.normal(size=n),
    "t2": lambda rng, n: 0.4 * rng.standard_t(2, n).clip(-1000, 1000),
    "extreme": lambda rng, n: 0.6 * np.log(rng.exponential(size=n) / np.log(2)),
    "two modes": lambda rng, n: rng.choice([-0.7, 0.7], n) + 0.3 * rng.normal(size=n),
    "early peak": early_peak,
    "exponential edge": lambda rng, n: 0.6 * (rng.exponential(size=n) - np.log(2)),
}


def observe(log_time, log_censor, **columns):
    time = np.exp(np.minimum(log_time, log_censor))
    return pd.DataFrame({"time": time, "status": (log_time <= log_censor) * 1, **columns})


def followed(rng, effect, distribution="normal", **columns):
    """Return a study with long follow-up."""
    n = len(effect)
    return observe(
        1 + effect + DISTRIBUTIONS[distribution](rng, n), np.log(rng.uniform(2, 9, n)), **columns
    )


def treated_clusters(rng, sizes, treated):
    site = np.repeat(np.arange(len(sizes)), sizes)
    x = (site < treated) * 1
    data = followed(rng, 0.3 * x + 0.3 * rng.normal(size=len(sizes))[site], x=x, site=site)
    return Trial(data, "x", "x", 0.3, {"groups": "site"})


def weighted(rng, draw, n=400):
    x = rng.normal(size=n)
    data = followed(rng, 0.3 * x, x=x, w=draw(rng, n))
    return Trial(data, "x", "x", 0.3, {"weights": "w", "weight_type": "sampling"})


def curve_by_group(rng, n=600):
    g = rng.integers(0, 2, n)
    z = rng.normal(g, 1)
    return Trial(followed(rng, 0.5 * z, g=g, z=z), "g + s(z, by=g)", "g", 0.0)


def confounder(rng, n=300):
    z = rng.uniform(-1.5, 1.5, n)
    x = 0.8 * np.sin(3 * z) + 0.3 * rng.normal(size=n)
    return Trial(followed(rng, 0.3 * np.sin(3 * z), x=x, z=z), "x + s(z)", "x", 0.0)


def sharp_distribution(rng, distribution, n):
    x, other = rng.normal(size=(2, n))
    return Trial(followed(rng, 0.3 * x, distribution, x=x, other=other), "x + other", "x", 0.3)


def idle_factor(rng, n, levels, clusters):
    g, site = rng.permutation(n) % levels, rng.integers(0, clusters or 1, n)
    data = followed(rng, 0.3 * rng.normal(size=clusters or 1)[site] - 1, g=g, site=site)
    return Trial(data, "C(g)", "C(g)", None, {"groups": "site"} if clusters else {})


def idle_twin(rng, n=500):
    z = rng.normal(size=n)
    data = followed(rng, 0.2 * np.sin(2 * z), z=z, idle=0.99 * z + 0.141 * rng.normal(size=n))
    return Trial(data, "s(z) + s(idle)", "s(idle)", None)


def idle_smooth(rng, sizes, within):
    """Return clusters with an idle input, a share of whose variance lies `within` them."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    shift, centre = rng.normal(size=(2, len(sizes)))[:, site]
    z = np.sqrt(1 - within) * centre + np.sqrt(within) * rng.normal(size=len(site))
    data = followed(rng, 0.3 * shift, z=z, site=site)
    return Trial(data, "s(z)", "s(z)", None, {"groups": "site"})


def weighted_smooth(rng, n=400):
    data = followed(rng, np.zeros(n), z=rng.normal(size=n), w=rng.lognormal(0, 1.5, n))
    return Trial(data, "s(z)", "s(z)", None, {"weights": "w"})


def curve(rng, draw, shape, n=600):
    z = draw(rng, n)
    return Trial(followed(rng, shape(z), z=z), "s(z)", "s(z)", shape)


INTERVALS = {
    "Groups that differ only in z": curve_by_group,
    "x follows a curve in z": confounder,
    "1 of 20 clusters treated": partial(treated_clusters, sizes=[30] * 20, treated=1),
    "2 of 20 clusters treated": partial(treated_clusters, sizes=[30] * 20, treated=2),
    "3 of 40 clusters treated": partial(treated_clusters, sizes=[30] * 40, treated=3),
    "10 of 20, one of them huge": partial(treated_clusters, sizes=[600] + [20] * 19, treated=10),
    "Log-normal weights of spread 2": partial(weighted, draw=lambda rng, n: rng.lognormal(0, 2, n)),
    "Whole survey weights": partial(weighted, draw=lambda rng, n: rng.integers(500, 3000, n)),
}
SHARP_DISTRIBUTIONS = {
    f"{distribution.capitalize()}, {n} rows": partial(
        sharp_distribution, distribution=distribution, n=n
    )
    for distribution in ("two modes", "early peak", "exponential edge")
    for n in (60, 150, 300)
}
TESTS = {
    "10 levels, 8 clusters": partial(idle_factor, n=800, levels=10, clusters=8),
    "10 levels, 20 clusters": partial(idle_factor, n=800, levels=10, clusters=20),
    "40 levels, 400 rows": partial(idle_factor, n=400, levels=40, clusters=None),
    "A smooth beside its near twin": idle_twin,
    "A smooth within 12 clusters": partial(idle_smooth, sizes=[30] * 12, within=1.0),
    "A smooth between 20 clusters": partial(idle_smooth, sizes=[20] * 20, within=0.0),
    "A smooth under log-normal weights": weighted_smooth,
}
CURVES = {
    "z in two clumps": partial(
        curve,
        draw=lambda rng, n: rng.normal(rng.choice([-2, 2], n), 0.3),
        shape=lambda z: 0.5 * np.cos(z),
    ),
    "Very skewed z": partial(
        curve, draw=lambda rng, n: rng.lognormal(0, 1.5, n), shape=lambda z: 0.5 * np.sin(z / 3)
    ),
    "A step": partial(
        curve, draw=lambda rng, n: rng.uniform(size=n), shape=lambda z: 0.8 * (z > 0.5) - 0.4
    ),
    "20 cycles in 3,000 rows": partial(
        curve,
        draw=lambda rng, n: rng.uniform(size=n),
        shape=lambda z: 0.5 * np.sin(40 * np.pi * z),
        n=3000,
    ),
}
