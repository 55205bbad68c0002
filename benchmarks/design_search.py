"""Draws designs at random, to find the kinds on which intervals and tests do worst."""

from itertools import combinations

import numpy as np
import pandas as pd
from hard_designs import DISTRIBUTIONS, Trial, observe

from smaftsvm import InputError

# Each study takes one entry of each list at random; a repeated entry is likelier.
TRAITS = {
    "rows": [40, 80, 200, 500],
    "censored": [0.1, 0.4, 0.7],
    "x": ["normal", "rare binary", "high leverage", "correlated"],
    "units": ["rows", "rows", "few clusters", "unequal clusters", "unequal weights"],
    "law": list(DISTRIBUTIONS),
    "other columns": [1, 1, 6],
    "spread": ["equal", "equal", "follows x"],
}


def random_trial(rng, traits):
    n, units = traits["rows"], traits["units"]
    probabilities = (
        rng.dirichlet(np.full(25, 0.7)) if units == "unequal clusters" else np.full(8, 1 / 8)
    )
    site, clustered = rng.choice(len(probabilities), n, p=probabilities), units.endswith("clusters")
    shift, level = clustered * rng.normal(size=(2, len(probabilities)))[:, site]
    others = rng.normal(size=(traits["other columns"], n))
    normal = (rng.normal(size=n) + level) / np.sqrt(1 + clustered)
    x = {
        "normal": normal,
        "rare binary": 1.0 * (normal >= np.sort(normal)[-max(6, n // 20)]),
        "high leverage": np.exp(1.2 * normal) / 3,
        "correlated": 0.95 * others[0] + 0.31 * normal,
    }[traits["x"]]
    error = DISTRIBUTIONS[traits["law"]](rng, n)
    error = (error + 0.3 * shift) * np.exp(0.3 * (traits["spread"] != "equal") * x.clip(-2, 2))
    log_time = 0.3 * x + 0.3 * others[0] + error
    log_censor = 0.7 * rng.normal(size=n)
    log_censor += np.quantile(log_time - log_censor, 1 - traits["censored"])
    columns = {f"v{j}": values for j, values in enumerate(others)} | {"g": rng.integers(0, 4, n)}
    data = observe(log_time, log_censor, x=x, site=site, w=rng.lognormal(0, 1.2, n), **columns)
    options = {"groups": "site"} if clustered else {} if units == "rows" else {"weights": "w"}
    terms = " + ".join(["x", *(f"v{j}" for j in range(len(others))), "C(g)"])
    return Trial(data, terms, "x", 0.3, options)


# The kinds that searches have found worst, with independent rows of which 40% are censored.
USUAL = {"censored": 0.4, "units": "rows", "other columns": 1}
WORST = [
    USUAL | {"x": x, "spread": spread, "rows": rows, "law": distribution}
    for x, spread, rows in [
        ("rare binary", "equal", 200),
        ("rare binary", "follows x", 500),
        ("high leverage", "equal", 200),
        ("high leverage", "follows x", 200),
        ("high leverage", "follows x", 500),
    ]
    for distribution in ("normal", "two modes", "exponential edge")
]


def search_dataset(fixed, seed):
    """Return a random design's traits, and whether its interval and its idle factor's test err."""
    rng = np.random.default_rng(seed)
    traits = {name: values[rng.integers(len(values))] for name, values in TRAITS.items()} | fixed
    trial = random_trial(rng, traits)
    try:
        fit = trial.model().fit()
    except InputError:
        return traits
    if traits["spread"] != "equal":
        limits = np.log(fit.time_ratios(quantile=0.5).loc["x", ["ci_lower", "ci_upper"]])
    else:
        limits = fit.conf_int().loc["x"]
    lower, upper = limits
    pvalue = fit.test_terms().loc["C(g)", "pvalue"]
    return traits | {
        "missed": np.nan if np.isnan(lower) else float(not lower <= trial.truth <= upper),
        "rejected": np.nan if np.isnan(pvalue) else float(pvalue < 0.05),
    }


def worst_kinds(runs, outcome, count):
    """Return the traits, alone or in pairs, whose rate of errors lies furthest above 5%."""
    runs, kinds = runs.dropna(subset=outcome), []
    for names in [*combinations(TRAITS, 1), *combinations(TRAITS, 2)]:
        for values, errors in runs.groupby(list(names))[outcome]:
            kind = "; ".join(f"{name}: {value}" for name, value in zip(names, values, strict=True))
            kinds.append((kind, len(errors), errors.mean()))
    kinds = pd.DataFrame(kinds, columns=["kind", "studies", "rate"])
    excess = (kinds.rate - 0.05) * np.sqrt(kinds.studies)
    return kinds.loc[excess.nlargest(count).index]
