"""Draws one awkward study, and a way to fit it, from a seed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from smaftsvm.datasets.simulators import ERROR_DISTRIBUTIONS, observe

BETA = 0.5
ERRORS = ERROR_DISTRIBUTIONS | {
    "cauchy": lambda rng, n: 0.3 * rng.standard_cauchy(n),
    "skewed": lambda rng, n: rng.standard_exponential(n) - np.log(2),
    "tiny": lambda rng, n: 0.01 * rng.standard_normal(n),
}
INPUTS = {
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "few values": lambda rng, n: rng.integers(-2, 3, n).astype(float),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.uniform(size=n) < 0.3),
    "outliers": lambda rng, n: rng.standard_normal(n) * np.where(np.arange(n) % 40, 1, 1000),
}
SMOOTHS = {
    "s(z)": 8,
    "z + s(z)": 1,
    "s(z) + s(w)": 2,
    "s(z, w)": 2,
    "s(z, by=arm) + arm": 1,
    's(z, kernel="matern")': 1,
    's(z, kernel="cubic")': 1,
    's(z, kernel="polynomial")': 1,
    "w": 1,
}


@dataclass(frozen=True)
class Case:
    frame: pd.DataFrame
    formula: str
    options: dict
    traits: dict

    def __str__(self):
        traits = ", ".join(f"{name}={value}" for name, value in self.traits.items())
        return f"{self.formula}; {self.options}; {traits}"


def draw_case(seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return list(choices)[rng.integers(len(choices))]

    def sometimes(probability):
        return bool(rng.uniform() < probability)

    n = round(np.exp(rng.uniform(np.log(15), np.log(5000))))
    traits = {
        "rows": n,
        "errors": pick(ERRORS),
        "z": pick(INPUTS),
        "censored": pick([0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95]),
        "follow_up": pick(["random", "fixed end", "dependent"]),
        "distinct_times": pick([5, 12, 50]) if sometimes(0.25) else None,
        "repeated": sometimes(0.15),
        "collinear": pick([1e-2, 1e-4, 1e-6]) if sometimes(0.2) else None,
        "rare_level": sometimes(0.2),
        "unit": pick([1, 1, 1e-6, 1e6]),
    }
    x, w, z = rng.standard_normal(n), rng.uniform(size=n), INPUTS[traits["z"]](rng, n)
    columns = {"x": x, "z": z * traits["unit"], "w": w, "arm": rng.choice(["a", "b"], n)}
    smooth = rng.choice(list(SMOOTHS), p=np.divide([*SMOOTHS.values()], sum(SMOOTHS.values())))
    terms = ["x", str(smooth)]
    if traits["collinear"]:
        columns["twin"] = x + traits["collinear"] * rng.standard_normal(n)
        terms.append("twin")
    if traits["rare_level"]:
        columns["site"] = np.where(np.arange(n) < pick([1, 2, 5]), "rare", rng.choice([*"pq"], n))
        terms.append("site")

    median = 1 + BETA * x + 0.7 * np.sin(2 * np.arctan(z))
    log_time = np.clip(median + ERRORS[traits["errors"]](rng, n), -100, 100)
    log_limit = _censoring_times(rng, log_time, x, traits["follow_up"], traits["censored"])
    frame = observe(np.exp(log_time), np.exp(log_limit), columns, median)
    if traits["distinct_times"]:
        levels = np.linspace(0, 1, traits["distinct_times"] + 1)[1:]
        visits = np.quantile(frame["time"], levels, method="higher")
        frame["time"] = visits[np.searchsorted(visits, frame["time"])]
    if traits["repeated"]:
        frame = frame.iloc[rng.integers(max(n // 4, 8), size=n)]
    traits["events"] = int(frame["status"].sum())

    options = {
        "method": pick(["irwls", "quadprog"]),
        "censoring": "km" if sometimes(0.3) else "buckley-james",
    }
    if sometimes(0.6):
        options = {"censoring": "likelihood"}
    errors = [{"cov_type": "none"}] * 6 + [{"cov_type": "sandwich"}, {"n_boot": 20}, {"n_boot": 20}]
    options |= pick(errors)
    unequal = options["censoring"] != "km" and sometimes(0.1)
    traits["dispersion"] = pick(["arm", "x"]) if unequal else None
    return Case(frame, f"Surv(time, status) ~ {' + '.join(terms)}", options, traits)


def _censoring_times(rng, log_time, x, follow_up, share):
    """Return log censoring times, shifted so that they censor `share` of the rows."""
    if not share:
        return np.full(len(x), np.inf)
    noise = rng.standard_normal(len(x))
    shape = {"random": noise, "fixed end": 0 * x, "dependent": 0.7 * noise - 0.6 * x}[follow_up]
    return shape + np.quantile(log_time - shape, 1 - share)
