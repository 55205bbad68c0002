"""Measure bias and coverage for each kind of outcome, and write the tables in docs/outcomes.md."""

import argparse
import warnings

import numpy as np
import pandas as pd
import report
from outcomes_studies import DISTRIBUTIONS, STUDIES

BASELINE = pd.DataFrame({"g": [0], "x": [0.0]})
SUBJECTS = 400


def draws(count):
    """Yield a generator and an error law for each study; the laws take turns."""
    for number in range(count):
        yield (
            np.random.default_rng([2027, number]),
            list(DISTRIBUTIONS.values())[number % len(DISTRIBUTIONS)],
        )


def measure(dataset):
    with warnings.catch_warnings(action="ignore"):
        results = dataset.fit()
    true, limits = pd.Series(dataset.slopes), results.conf_int().iloc[1:].to_numpy()
    alive = results.get_prediction(BASELINE).survival(dataset.time, given=dataset.given).iloc[0]
    errors = [*(results.params.iloc[1:] - true), alive["survival"] - dataset.survival]
    covered = [*((limits[:, 0] <= true) & (true <= limits[:, 1]))]
    covered.append(alive["ci_lower"] <= dataset.survival <= alive["ci_upper"])
    return [*errors, *covered, not results.converged]


def accuracy(count):
    for name, make in STUDIES.items():
        found = np.array(
            [measure(make(rng, distribution, SUBJECTS)) for rng, distribution in draws(count)],
            float,
        )
        means, deviations = found.mean(axis=0), found.std(axis=0)
        cells = [f"{means[k] / deviations[k]:+.2f}; {means[k + 3]:.0%}" for k in range(3)]
        yield [name, *cells, f"{found[:, -1].sum():.0f}"]


TABLES = {
    "accuracy": (accuracy, ["Study", "Effect of g", "Effect of x", "Survival", "Not converged"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=210)
    count = parser.parse_args().studies
    for section, (rows, columns) in TABLES.items():
        table = []
        for row in rows(count):
            print(*row, sep=" | ", flush=True)
            table.append(row)
        report.write_section(
            "outcomes.md", section, report.markdown(pd.DataFrame(table, None, columns))
        )
