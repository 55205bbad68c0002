"""Simulated studies in which the true effect of `x` on every quantile is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from smaftsvm import SemiparamAFT


@dataclass(frozen=True)
class Design:
    """log T = 1 + 0.5 x + curve(z) + spread(x) ε, where ε has median zero."""

    rows: int = 400
    ratio: float = 1.5  # of the spreads at x = 1 and x = 0
    errors: str = "normal"
    follow_up: tuple[float, float] = (0.0, 14.0)
    binary: bool = True
    curved: bool = False
    late: float = 0.0  # a further effect on the upper errors alone, which no spread can mimic
    clusters: int = 0

    @property
    def formula(self):
        return "Surv(time, status) ~ x + " + ("s(z)" if self.curved else "z")

    def log_time(self, x, level):
        distribution = {"normal": stats.norm(), "extreme": stats.gumbel_l(), "t3": stats.t(3)}[
            self.errors
        ]
        error = distribution.ppf(level) - distribution.median()
        spread = 0.6 * (1 + (self.ratio - 1) * x)
        return 1 + 0.5 * x + spread * error + self.late * x * np.maximum(level - 0.3, 0)

    def effect(self, level):
        return self.log_time(1, level) - self.log_time(0, level)

    def dataset(self, seed):
        rng, n = np.random.default_rng(seed), self.rows
        x = rng.integers(0, 2, n) if self.binary else rng.uniform(0, 2, n)
        z, normal = rng.uniform(-0.5, 0.5, n), rng.normal(size=n)
        if self.clusters:
            groups = np.arange(n) % self.clusters
            x = groups % 2
            normal = np.sqrt(0.7) * normal + np.sqrt(0.3) * rng.normal(size=self.clusters)[groups]
        shape = 0.5 * np.sin(2 * np.pi * z) if self.curved else 0.5 * z
        time = np.exp(self.log_time(x, stats.norm.cdf(normal)) + shape)
        end = rng.uniform(*self.follow_up, n)
        status = (time <= end).astype(int)
        return pd.DataFrame({"time": np.minimum(time, end), "status": status, "x": x, "z": z})

    def model(self, seed):
        groups = np.arange(self.rows) % self.clusters if self.clusters else None
        return SemiparamAFT.from_formula(self.formula, self.dataset(seed), groups=groups)
