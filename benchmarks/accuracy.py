"""Measure the error of the fitted median log time, for smaftsvm and its peers on the same studies.

Each study's error is kept in results/, a file for each method, so one method can be rerun alone.
The tables in docs/accuracy.md are then rebuilt from all those files. R peers need Rscript on PATH.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import report
from accuracy_tables import OURS, tables
from peers import fit_in_python, fit_in_r, fit_lifelines, fit_smaftsvm, fit_xgboost
from scenarios import SCENARIOS
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parent / "results"
STUDIES, HARD_STUDIES = 200, 40
METHODS = (
    OURS,
    "survreg log-normal",
    "survreg log-logistic",
    "survreg Weibull",
    "mgcv cnorm",
    "mgcv clog",
    "lifelines",
    "XGBoost",
    "flexsurv spline",
    "rstpm2 aft",
)
HARD_ONLY = ("flexsurv spline", "rstpm2 aft")  # They are slow, and take one smooth.


def measure(method, scenario, count):
    """Return the mean squared error on each of the first `count` seeds."""
    studies = [scenario.simulate(seed) for seed in range(count)]
    if method == OURS:
        fit = partial(fit_smaftsvm, scenario.formula, transform=scenario.transform)
        return fit_in_python(fit, studies)["mse"]
    if scenario.transform == "identity":  # every peer takes logarithms
        studies = [dataset.assign(time=np.exp(dataset["time"])) for dataset in studies]
    if method == "lifelines":
        return fit_in_python(partial(fit_lifelines, scenario.lifelines), studies)["mse"]
    if method == "XGBoost":
        return fit_in_python(fit_xgboost, studies)["mse"]
    right_hand_side = scenario.mgcv if method.startswith("mgcv") else scenario.survreg
    return fit_in_r(method, right_hand_side, studies)["mse"]


def results_file(method):
    return RESULTS / f"accuracy-{method.lower().replace(' ', '-')}.csv"


def load(method):
    """Return a method's stored errors: a row for each scenario, and a column for each seed."""
    if not results_file(method).exists():
        return pd.DataFrame(columns=range(STUDIES), dtype=float)
    return pd.read_csv(results_file(method), index_col=0).rename(columns=int)


def store(method, name, errors):
    stored = load(method)
    stored.loc[name] = errors
    stored = stored.loc[[known for known in SCENARIOS if known in stored.index]]
    RESULTS.mkdir(exist_ok=True)
    stored.to_csv(results_file(method), float_format="%.4g", index_label="scenario")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--methods", nargs="*", choices=METHODS, default=METHODS, help="none: only the tables"
    )
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--skip-held-out", action="store_true", help="use this while tuning")
    parser.add_argument(
        "--trial", type=int, metavar="N", help="print the tables for N seeds, and store nothing"
    )
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    names = [
        name
        for name in arguments.scenarios
        if not (arguments.skip_held_out and SCENARIOS[name].held_out)
    ]
    count = arguments.trial or STUDIES
    trial = {}
    for method in arguments.methods:
        for name in names:
            scenario = SCENARIOS[name]
            if method in HARD_ONLY and not scenario.hard:
                continue
            errors = measure(method, scenario, min(count, HARD_STUDIES) if scenario.hard else count)
            print(
                f"{method}; {name}: {errors.mean():.4f}, {errors.isna().sum()} failed", flush=True
            )
            if arguments.trial:
                trial.setdefault(method, {})[name] = errors
            else:
                store(method, name, errors)
    results = {method: load(method) for method in METHODS}
    if arguments.trial:
        results |= {method: pd.DataFrame(errors).T for method, errors in trial.items()}
        results = {
            method: errors.filter(names, axis=0).iloc[:, :count]
            for method, errors in results.items()
        }
    for section, table in tables(results).items():
        print(report.markdown(table), end="\n\n")
        if not arguments.trial:
            report.write_section("accuracy.md", section, report.markdown(table))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
