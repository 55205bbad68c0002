"""Measure quantile regression and the rank estimator, and write docs/estimators.md's tables."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import report
from peers import run_r
from quantiles_studies import Design
from speed_timing import processor_seconds
from threadpoolctl import threadpool_limits

STUDIES, FIRST_SEED = 200, 50_000
seconds = partial(processor_seconds, repeats=3)
UNEQUAL = {
    "Spreads 1:1.5, 400 rows": Design(),
    "The same, with shorter follow-up": Design(follow_up=(0, 7)),
    "Spreads 1:1.25, 2,000 rows, early end": Design(2000, 1.25, follow_up=(2, 5)),
    "Continuous x, a curve, skewed errors": Design(
        600, errors="extreme", binary=False, curved=True
    ),
    "A further effect on late times only": Design(1000, late=1.5),
    "40 clusters, t(3) errors": Design(600, errors="t3", clusters=40),
}
EQUAL = {
    "Normal errors, 400 rows": Design(ratio=1),
    "Skewed errors, 100 rows": Design(100, 1, "extreme"),
    "t(3) errors, a curve, short follow-up": Design(600, 1, "t3", (0, 5), curved=True),
    "40 clusters": Design(600, 1, clusters=40),
}
OTHERS = {
    "Gehan": {"loss": "gehan"},
    "Buckley-James, absolute": {"loss": "absolute"},
}


def accuracy(design, options):
    """Return how the estimates of the effect of x, and their intervals, fare over many studies."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + STUDIES):
        results = design.model(seed).fit(**options)
        truth, (lower, upper) = design.effect(results.quantile), results.conf_int().loc["x"]
        censored = 1 - results.n_events / results.nobs
        rows.append([results.params["x"] - truth, lower < truth < upper, censored])
    error, covered, censored = np.array(rows).T
    return {
        "Censored": f"{censored.mean():.0%}",
        "Bias": f"{error.mean():+.3f}",
        "SD": f"{error.std(ddof=1):.3f}",
        "Coverage": f"{covered.mean():.1%}",
    }


def quantiles():
    return pd.DataFrame(
        {"Study": name, "Quantile": f"{q:g}"}
        | accuracy(design, {"method": "quadprog", "quantile": q})
        for name, design in UNEQUAL.items()
        for q in (0.1, 0.25, 0.5)
    )


def slopes():
    return pd.DataFrame(
        {"Study": name, "Estimator": label} | accuracy(design, options)
        for name, design in EQUAL.items()
        for label, options in OTHERS.items()
    )


def crq():
    design, level, replicates = Design(10_000), 0.25, 5
    model = design.model(FIRST_SEED)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.csv"
        design.dataset(FIRST_SEED).to_csv(path, index=False)
        peers = json.loads(run_r("quantiles.R", path, str(level), str(replicates)))
    fit = partial(model.fit, "quadprog", quantile=level)
    rows = [["smaftsvm", fit().params["x"], seconds(partial(fit, cov_type="none")), seconds(fit)]]
    for method, peer in peers.items():
        rows.append(
            [f"crq, {method}", peer["x"], peer["fit"], peer["fit"] + 200 * peer["replicate"]]
        )
    columns = ["Program", "Effect of x", "Fit (s)", "With 200 replicates (s)"]
    return pd.DataFrame(
        [[name, *(f"{v:.3g}" for v in rest)] for name, *rest in rows], None, columns
    )


def speed():
    calls = {"The default": {}, "Quantile regression": {"method": "quadprog"}}
    calls |= {"SVM1's loss and weights": {"method": "quadprog", "censoring": "km"}} | OTHERS
    calls["Buckley-James, Huber"] = {"loss": "huber"}
    table = {"Estimator": list(calls)}
    for rows in (1_000, 10_000, 100_000):
        model = Design(rows, 1, curved=True).model(FIRST_SEED)
        table[f"{rows:,} rows"] = [
            f"{seconds(partial(model.fit, **one)):.2f}" for one in calls.values()
        ]
    return pd.DataFrame(table)


PARTS = {part.__name__: part for part in (quantiles, slopes, crq, speed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    for name in parser.parse_args().parts:
        with threadpool_limits(1):
            table = report.markdown(PARTS[name]())
        print(table, flush=True)
        report.write_section("estimators.md", name, table)


if __name__ == "__main__":
    main()
