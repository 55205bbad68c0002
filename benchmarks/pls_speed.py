"""Time cross-validated PLSAFT beside scikit-learn's untuned PLS, for docs/papers.md."""

import multiprocessing
import resource
import sys
import time

import numpy as np
import pandas as pd
import report
from sklearn.cross_decomposition import PLSRegression
from speed import processor
from speed_timing import duration
from threadpoolctl import threadpool_limits

from smaftsvm import PLSAFT
from smaftsvm.datasets import simulate_huang_harrington

CASES = [(50, 100, 0.0), (200, 20_000, 0.0), (200, 20_000, 0.3)]
STUDIES = 5


def cpu_seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def fit(dataset):
    return PLSAFT.from_formula("Surv(time, status) ~ .", dataset).fit(cov_type="none")


def measure(n, p, rho):
    """Return our median time, scikit-learn's, and the process's peak memory in bytes."""
    times = []
    with threadpool_limits(1):
        for seed in range(STUDIES):
            sample = simulate_huang_harrington(
                p, rho, seed=seed, design_seed=seed, n=n, n_validation=1
            )
            dataset = sample.training.drop(columns="median")
            x, y = dataset[sample.coefficients.index].to_numpy(), np.log(dataset["time"].to_numpy())
            times.append((cpu_seconds(fit, dataset), cpu_seconds(PLSRegression().fit, x, y)))
    unit = 1 if sys.platform == "darwin" else 1024
    return *np.median(times, axis=0), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main():
    rows = []
    for n, p, rho in CASES:
        # A spawned process would inherit this one's peak; a child of the fork server does not.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            ours, theirs, peak = pool.apply(measure, (n, p, rho))
        rows.append(
            {
                "n": f"{n}",
                "p": f"{p:,}",
                "ρ": f"{rho:g}",
                "PLSAFT": duration(ours),
                "scikit-learn": duration(theirs),
                "Ratio": f"{ours / theirs:.1f}×",
                "Peak memory": f"{peak / 1e9:.2f} GB",
            }
        )
    text = f"{report.markdown(pd.DataFrame(rows))}\n\nMeasured on {processor()}."
    print(text)
    report.write_section("papers.md", "pls-speed", text)


if __name__ == "__main__":
    main()
