"""The simulated designs of the accuracy benchmark, with each method's formula.

Every method sees the same columns. A peer's formula follows its usual practice, with a larger
basis where a residual plot would call for one. The splines of survreg and lifelines blow up in a
sparse, censored tail of z, so they are given a transform there, as a careful user would.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from smaftsvm.datasets import simulate_hwang_shim, simulate_study
from smaftsvm.datasets.simulators import CENSORING_DISTRIBUTIONS, ERROR_DISTRIBUTIONS, observe


@dataclass(frozen=True)
class Scenario:
    """`mgcv`, `survreg` and `lifelines` are right-hand sides; `beta` is the true effect of x."""

    description: str
    simulate: Callable[[int], pd.DataFrame]
    smooths: str = "s(z)"
    mgcv: str = "x + s(z)"
    survreg: str = "x + pspline(z)"
    lifelines: str = "x + bs(z, df=5)"
    transform: str = "log"
    beta: float = 0.5
    held_out: bool = False
    hard: bool = False

    @property
    def formula(self):
        return f"Surv(time, status) ~ x + {self.smooths}"


def sine(z):
    return 0.7 * np.sin(2 * np.pi * z)


def uniform_inputs(*names):
    return lambda rng, n: {name: rng.uniform(size=n) for name in names}


def design(effect, inputs=None, errors=ERROR_DISTRIBUTIONS["normal"], censoring="early", n=400):
    """Return a simulator of log T = 1 + 0.5 x + effect(inputs) + error; `inputs` may redraw x."""

    def simulate(seed):
        rng = np.random.default_rng(seed)
        columns = {"x": rng.standard_normal(n)} | (inputs or uniform_inputs("z"))(rng, n)
        x, *z = columns.values()
        median = 1 + 0.5 * x + effect(*z)
        time = np.exp(median + errors(rng, n))
        return observe(time, np.exp(CENSORING_DISTRIBUTIONS[censoring](rng, x)), columns, median)

    return simulate


def numbered(count):
    return [f"z{index + 1}" for index in range(count)]


def additive(term, count):
    return " + ".join(["x", *map(term.format, numbered(count))])


def logistic_errors(rng, n):
    return rng.logistic(scale=0.35, size=n)


def contaminated_errors(rng, n):
    return rng.standard_normal(n) * np.where(rng.uniform(size=n) < 0.05, 4, 0.5)


def right_skewed_errors(rng, n):
    return 0.7 * (rng.standard_exponential(n) - np.log(2))


def correlated_inputs(rng, n):
    z = rng.uniform(size=n)
    return {"x": 0.8 * np.sqrt(12) * (z - 0.5) + 0.6 * rng.standard_normal(n), "z": z}


def inputs_with_outliers(rng, n):
    z = rng.standard_normal(n)
    z[: n // 50] *= 10
    return {"z": z}


def three_curves(z1, z2, z3):
    return sine(z1) + 3 * (z2 - 0.5) ** 2 - 0.25 + 0.6 * (z3 - 0.5)


def early_deaths(rng, n):
    # The median is the later mode's 2/7 quantile.
    return 0.6 * (rng.standard_normal(n) - ndtri(2 / 7)) - 4 * (rng.uniform(size=n) < 0.3)


def never_failing(rng, n):
    failing = np.log(rng.standard_exponential(n) / -np.log(1 - 0.5 / 0.7))
    return np.where(rng.uniform(size=n) < 0.3, 100, 0.6 * failing)


def two_modes(rng, n):
    # Both modes have the spread 0.3, and the later holds 0.65 of the mass.
    return 0.3 * (rng.standard_normal(n) - ndtri(3 / 13)) - 1.5 * (rng.uniform(size=n) < 0.35)


def unequal_spread(seed, n=1000):
    rng = np.random.default_rng(seed)
    x, z = 2.0 * rng.integers(0, 2, n) - 1, rng.uniform(size=n)
    median = 1 + 0.5 * x + sine(z)
    time = np.exp(median + np.where(x > 0, 1.0, 0.5) * rng.standard_normal(n))
    return observe(time, rng.uniform(1.5, 4, n), {"x": x, "z": z}, median)


def whole_years(seed):
    dataset = design(sine, censoring="none", n=1000)(seed)
    return dataset.assign(time=np.ceil(dataset.time).clip(upper=6), status=1 * (dataset.time <= 6))


def hill(z1, z2):
    return 1.4 * np.exp(-((z1 - 0.4) ** 2 + (z2 - 0.6) ** 2) / 0.15) + 0.5 * z1 * z2 - 0.6


def friedman(z1, z2, z3, z4, z5):
    return 0.12 * (10 * np.sin(np.pi * z1 * z2) + 20 * (z3 - 0.5) ** 2 + 10 * z4 + 5 * z5 - 14)


def ridge_and_product(*z):
    return 0.7 * np.tanh(2 * (z[0] + z[1] - z[2] - z[3])) + 3 * (z[4] - 0.5) * (z[5] - 0.5)


SCENARIOS = {
    f"paper, {censored:.0%}": Scenario(
        "Hwang and Shim's design: 100 rows, sin(πz), normal errors",
        partial(simulate_hwang_shim, censored),
        lifelines="x + bs(z, df=4)",
        transform="identity",
        beta=1.0,
    )
    for censored in (0.2, 0.4)
}
SCENARIOS |= {
    f"{errors}, {censoring}": Scenario(
        f'`simulate_study(400, "{errors}", "{censoring}")`',
        partial(simulate_study, 400, errors, censoring),
    )
    for errors, kinds in {
        "normal": ("long", "early", "very early", "dependent"),
        "t2": ("long", "early"),
        "extreme": ("early", "very early"),
    }.items()
    for censoring in kinds
}
SCENARIOS |= {
    "straight line": Scenario("The effect is z - 0.5", design(lambda z: z - 0.5)),
    "no effect": Scenario(
        "z has no effect; logistic errors", design(np.zeros_like, errors=logistic_errors)
    ),
    "skewed z": Scenario(
        "Log-normal z with effect 0.8 log(1 + z) - 0.6",
        design(lambda z: 0.8 * np.log1p(z) - 0.6, lambda rng, n: {"z": rng.lognormal(size=n)}),
        survreg="x + pspline(log(z))",
        lifelines="x + bs(np.log(z), df=4)",
    ),
    "outliers in time": Scenario(
        "Errors have spread 0.5, but 4 in 5% of rows; long follow-up",
        design(sine, errors=contaminated_errors, censoring="long"),
    ),
    "100 rows": Scenario(
        "Logistic errors; long follow-up",
        design(sine, errors=logistic_errors, censoring="long", n=100),
    ),
    "three smooths": Scenario(
        "A sine, a parabola and a line",
        design(three_curves, uniform_inputs(*numbered(3))),
        smooths="s(z1) + s(z2) + s(z3)",
        mgcv=additive("s({})", 3),
        survreg=additive("pspline({})", 3),
        lifelines=additive("bs({}, df=5)", 3),
    ),
    "surface": Scenario(
        "A hill on a twisted plane",
        design(hill, uniform_inputs(*numbered(2))),
        smooths="s(z1, z2)",
        mgcv="x + s(z1, z2)",
        survreg="x + ns(z1, 3) * ns(z2, 3)",
        lifelines="x + bs(z1, df=3) * bs(z2, df=3)",
    ),
    "five inputs": Scenario(
        "Friedman's test function in one kernel; the peers' formulas are additive",
        design(friedman, uniform_inputs(*numbered(5)), censoring="long"),
        smooths=f"s({', '.join(numbered(5))})",
        mgcv=additive("s({}, k=5)", 5),
        survreg=additive("pspline({}, df=3)", 5),
        lifelines=additive("bs({}, df=3)", 5),
    ),
    "x correlated with z": Scenario(
        "Correlation 0.8; effect 0.6 cos(πz); extreme value errors; dependent censoring",
        design(
            lambda z: 0.6 * np.cos(np.pi * z),
            correlated_inputs,
            ERROR_DISTRIBUTIONS["extreme"],
            "dependent",
        ),
        held_out=True,
    ),
    "outliers in z": Scenario(
        "Normal z, 2% of it ten times too large; effect 0.7 tanh(z)",
        design(lambda z: 0.7 * np.tanh(z), inputs_with_outliers),
        mgcv='x + s(z, bs="cr")',
        survreg="x + pspline(asinh(z))",
        lifelines="x + bs(np.arcsinh(z), df=5)",
        held_out=True,
    ),
    "local bump": Scenario(
        "A line with a narrow bump; long follow-up",
        design(lambda z: z - 0.6 + np.exp(-(((z - 0.35) / 0.07) ** 2)), censoring="long"),
        mgcv="x + s(z, k=20)",
        survreg="x + pspline(z, df=10)",
        lifelines="x + bs(z, df=12)",
        held_out=True,
    ),
    "right-skewed errors": Scenario(
        "Exponential errors on the log scale",
        design(sine, errors=right_skewed_errors),
        held_out=True,
    ),
    "eight inputs": Scenario(
        "A ridge in four inputs, a product of two, and two idle ones; long follow-up",
        design(ridge_and_product, uniform_inputs(*numbered(8)), censoring="long"),
        smooths=f"s({', '.join(numbered(8))})",
        mgcv=f'x + s({", ".join(numbered(8))}, bs="gp", k=50)',
        survreg=f"x + polym({', '.join(numbered(8))}, degree=2)",
        lifelines=f"x + ({' + '.join(numbered(8))}) ** 2",
        held_out=True,
    ),
    "5,000 rows": Scenario(
        "Logistic errors; a dose response 1.5 z / (z + 0.2) - 1",
        design(lambda z: 1.5 * z / (z + 0.2) - 1, errors=logistic_errors, n=5000),
        survreg="x + pspline(z, df=6)",
        lifelines="x + bs(z, df=6)",
        held_out=True,
    ),
}
SCENARIOS |= {
    name: Scenario(f"1,000 rows; {description}", simulate, hard=True)
    for name, description, simulate in [
        ("unequal spread", "two groups with spreads 0.5 and 1", unequal_spread),
        ("early deaths", "30% die 55 times sooner", design(sine, None, early_deaths, "long", 1000)),
        ("plateau", "30% never fail", design(sine, None, never_failing, "long", 1000)),
        ("two modes", "errors with two narrow modes", design(sine, None, two_modes, "long", 1000)),
        ("whole years", "times rounded up to 1, 2, ... 6", whole_years),
    ]
}
