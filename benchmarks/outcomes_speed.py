"""Time each kind of outcome beside its peers, and write the table in docs/outcomes.md.

Every fit has two linear effects and one spline. Needs Rscript on PATH.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import lifelines
import numpy as np
import pandas as pd
import report
from outcomes_studies import DISTRIBUTIONS, STUDIES, measured
from peers import run_r
from speed_timing import duration, processor_seconds
from threadpoolctl import threadpool_limits

SIZES = (10_000, 100_000)


least_seconds = partial(processor_seconds, repeats=3, pick=min)


def in_r(function, spline):
    def seconds(dataset):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "study.csv")
            frame = dataset.frame.filter(
                ["g", "x", "z", "start", "stop", "status", "lower", "upper"]
            )
            frame.astype(float).replace(np.inf, np.nan).to_csv(file, index=False)
            formula = f"{dataset.outcome} ~ g + x + {spline}"
            return float(run_r("outcomes_speed.R", file, function, formula))

    return seconds


def in_lifelines(dataset):
    frame = dataset.frame[["g", "x", "z", "start", "stop", "status"]]
    options = {"entry_col": "start", "formula": "g + x + bs(z, df=5)"}
    return least_seconds(
        lambda: lifelines.WeibullAFTFitter().fit(frame, "stop", "status", **options), repeats=2
    )


def with_gaps(rng, distribution, n):
    """Each subject has about 400 rows, and is watched for only the second half of each."""
    dataset = measured(rng, distribution, n // 300, step=0.01)
    dataset.frame["start"] = (dataset.frame["start"] + dataset.frame["stop"]) / 2
    return dataset


SURVREG = {
    "survreg, ns": in_r("survreg", "ns(z, 5)"),
    "survreg, pspline": in_r("survreg", "pspline(z)"),
}
COX = {"coxph, ns": in_r("coxph", "ns(z, 5)")}
TIMED = {
    "Intervals": (STUDIES["Visits about a year apart"], SURVREG),
    "Delayed entry": (STUDIES["Delayed entry"], {"lifelines, bs": in_lifelines} | COX),
    "A later treatment": (STUDIES["Treatment begins during follow-up"], COX),
    "Hundreds of gaps a subject": (with_gaps, COX),
    "Cure": (STUDIES["Cure, long follow-up"], {}),
}


def simulate(make, rows):
    """Return a study cut to `rows` rows, with an idle input z for the spline."""
    rng = np.random.default_rng(0)
    dataset = make(rng, DISTRIBUTIONS["Weibull"], rows)
    frame = dataset.frame.iloc[:rows]
    subjects = frame["id"] if "id" in frame else np.arange(rows)
    return replace(dataset, frame=frame.assign(z=rng.uniform(size=rows)[subjects]))


def main():
    table = []
    for name, (make, peers) in TIMED.items():
        for rows in SIZES:
            dataset = simulate(make, rows)
            ours = least_seconds(partial(dataset.fit, "g + x + s(z)", cov_type="none"))
            theirs = {peer: seconds(dataset) for peer, seconds in peers.items()}
            cells = (f"{peer}: {duration(t)} ({t / ours:.1f}×)" for peer, t in theirs.items())
            table.append([name, f"{len(dataset.frame):,}", duration(ours), "; ".join(cells)])
            print(*table[-1], sep=" | ", flush=True)
    frame = pd.DataFrame(table, columns=["Outcome", "Rows", "smaftsvm", "Peers (times as long)"])
    report.write_section("outcomes.md", "speed", report.markdown(frame))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
