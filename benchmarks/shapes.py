"""Bias and coverage on the shapes that real data have, and real curves against Kaplan-Meier's.

python benchmarks/shapes.py [SECTION ...] [--studies N]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from report import markdown, write_section
from scipy.stats import norm
from statsmodels.duration.survfunc import SurvfuncRight

from smaftsvm import SemiparamAFT
from smaftsvm.datasets.simulators import observe

FIRST_SEED = 50_000  # Far from the seeds on which the estimator was developed.


def dataset(log_time, end, **columns):
    return observe(np.exp(log_time), end, columns, log_time).drop(columns="median")


def fit(terms, data, **options):
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data, **options).fit()


def slope(results, truth):
    return results.params["x"], *results.conf_int().loc["x"], truth


def quantile_effect(results, level, expected):
    return *np.log(results.time_ratios(quantile=level).loc["x"].iloc[:3]), expected


def log_quantile(results, q, truth):
    row = results.get_prediction({"x": 0}).quantile(q).iloc[0]
    return np.log([row["quantile"], row["ci_lower"], row["ci_upper"], truth])


def unequal_spread(n, ratio, end, rng, idle=0, level=0.5):
    x, others = rng.integers(0, 2, n), {f"w{j}": rng.normal(size=n) for j in range(idle)}
    log_time = 1 + 0.5 * x + 0.7 * np.where(x, ratio, 1) * rng.normal(size=n)
    results = fit(".", dataset(log_time, rng.uniform(end / 2, end, n), x=x, **others))
    return quantile_effect(results, level, 0.5 + 0.7 * (ratio - 1) * norm.ppf(level))


def sloping_spread(rng, n=600):
    x = rng.normal(size=n)
    error = 0.6 * np.exp(0.2 * x) * np.log(rng.exponential(size=n) / np.log(2))
    return quantile_effect(
        fit("x", dataset(1 + 0.5 * x + error, rng.uniform(2, 5, n), x=x)), 0.5, 0.5
    )


def early_deaths(n, share, rng):
    x = rng.normal(size=n)
    log_time = 7 + 0.3 * x + 0.6 * rng.normal(size=n) - 4 * (rng.uniform(size=n) < share)
    truth = np.exp(7 + 0.6 * norm.ppf((0.5 - share) / (1 - share)))
    return log_quantile(fit("x", dataset(log_time, rng.uniform(1000, 4000, n), x=x)), 0.5, truth)


def plateau(n, cured, rng):
    log_time = np.where(rng.uniform(size=n) < cured, 100, np.log(7 * rng.exponential(size=n)))
    data = dataset(log_time, rng.uniform(40, 80, n), x=rng.integers(0, 2, n))
    return log_quantile(fit("x", data), 0.5, -7 * np.log(1 - 0.5 / (1 - cured)))


def first_failures(q, rng, n=60):
    x = rng.normal(size=n)
    data = dataset(0.4 * x + 0.5 * np.log(rng.exponential(size=n)), np.full(n, np.exp(0.4)), x=x)
    return log_quantile(fit("x", data), q, np.sqrt(-np.log1p(-q)))


def visits(times, rng, n=1000, survival=False):
    x = rng.integers(0, 2, n)
    found = np.searchsorted(times, np.exp(0.75 + 0.3 * x + 0.6 * rng.normal(size=n)))
    columns = {"time": np.take(times, found, mode="clip"), "status": found < len(times), "x": x}
    results = fit("x", pd.DataFrame(columns))
    if not survival:
        return slope(results, 0.3)
    row = results.get_prediction({"x": 0}).survival(times[0]).iloc[0]
    return *row[["survival", "ci_lower", "ci_upper"]], norm.sf(np.log(times[0]), 0.75, 0.6)


YEARS = [1, 2, 3, 4, 5]
CASES = {
    ("Scales 1:1.25, 2,000 rows, 57% censored", "Effect on the median"): partial(
        unequal_spread, 2000, 1.25, 4
    ),
    ("Scales 1:1.5, 400 rows, 55% censored", "Effect on the median"): partial(
        unequal_spread, 400, 1.5, 4
    ),
    ("The same, beside five null columns", "Effect on the median"): partial(
        unequal_spread, 400, 1.5, 4, idle=5
    ),
    ("Scales 1:1.25, 400 rows, 57% censored", "Effect on the median"): partial(
        unequal_spread, 400, 1.25, 4
    ),
    ("Scales 1:1.5, 2,000 rows, 83% censored", "Effect on the 10% quantile"): partial(
        unequal_spread, 2000, 1.5, 2, level=0.1
    ),
    ("Weibull, with a scale that rises with x", "Effect on the median"): sloping_spread,
    ("30% die very early, 1,000 rows", "Log median"): partial(early_deaths, 1000, 0.3),
    ("15% die very early, 300 rows", "Log median"): partial(early_deaths, 300, 0.15),
    ("40% never fail, 1,000 rows", "Log median"): partial(plateau, 1000, 0.4),
    ("25% never fail, 300 rows", "Log median"): partial(plateau, 300, 0.25),
    ("60 Weibull units", "Log of the 1% quantile"): partial(first_failures, 0.01),
    ("60 Weibull units", "Log of the 0.1% quantile"): partial(first_failures, 0.001),
    ("Times rounded up to 1, 2, ... 5", "Slope"): partial(visits, YEARS),
    ("Times rounded up to 1, 2, ... 5", "S(1)"): partial(visits, YEARS, survival=True),
    ("Events found at 0.7, 1.5, 2.4, 4 and 6.1", "Slope"): partial(visits, [0.7, 1.5, 2.4, 4, 6.1]),
}


def simulated(seeds):
    for (design, quantity), case in CASES.items():
        runs = np.array([case(np.random.default_rng(seed)) for seed in seeds], dtype=float)
        estimate, lower, upper, truth = runs.T
        error = estimate - truth
        yield {
            "Design": design,
            "Estimate": quantity,
            "Bias": f"{error.mean():.3f}",
            "Bias over its standard deviation": f"{error.mean() / error.std():.2f}",
            "Covered": f"{np.mean((lower < truth) & (truth < upper)):.1%}",
        }


def cost_of_spread(seeds):
    for end in (30, 8, 4, 2):
        ratios, censored = [], []
        for rng in map(np.random.default_rng, seeds[: len(seeds) // 5]):
            x = rng.integers(0, 2, 400)
            data = dataset(
                1 + 0.5 * x + 0.7 * rng.normal(size=400), rng.uniform(end / 2, end, 400), x=x
            )
            fits = fit("x", data), fit("x", data, dispersion="1")
            lengths = [np.diff(quantile_effect(one, 0.5, 0.5)[1:3]).item() for one in fits]
            ratios.append(lengths[0] / lengths[1])
            censored.append(1 - data.status.mean())
        yield {
            "Censored": f"{np.mean(censored):.0%}",
            "Interval is longer by": f"{np.mean(ratios) - 1:.0%}",
        }


def real_curves(seeds):
    import survset

    for name in survset.CLINICAL:
        data = survset.load(name, most_rows=100_000).frame[["time", "status"]]
        data = data.assign(x=np.random.default_rng(seeds[0]).normal(size=len(data)))
        curve = SurvfuncRight(data.time, data.status)
        times = np.unique(
            np.quantile(data.time[data.status > 0], np.arange(1, 10) / 10, method="lower")
        )
        at = np.searchsorted(curve.surv_times, times)
        gaps = fit("x", data).predict_survival(data, times).mean().to_numpy() - curve.surv_prob[at]
        gaps = np.abs(gaps / curve.surv_prob_se[at])
        yield {"Study": name, "Mean gap": f"{gaps.mean():.2f}", "Largest gap": f"{gaps.max():.2f}"}


SECTIONS = {section.__name__: section for section in (simulated, cost_of_spread, real_curves)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--studies", type=int, help="print a trial on other seeds; write nothing")
    arguments = parser.parse_args()
    seeds = range(arguments.studies) if arguments.studies else range(FIRST_SEED, FIRST_SEED + 400)
    for name in arguments.sections:
        table = markdown(pd.DataFrame(SECTIONS[name](seeds)))
        print(table, flush=True)
        if not arguments.studies:
            write_section("shapes.md", name, table)
