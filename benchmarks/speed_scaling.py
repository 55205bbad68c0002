"""How time and memory grow with the rows, and what a new process pays."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from speed_features import LARGE, wide_dataset
from speed_peers import LARGEST
from speed_timing import FORMULA, LINEAR, OUTCOME, duration, measure, simulate, times

from smaftsvm import SemiparamAFT
from smaftsvm.estimators.memory import estimate_bytes, get_footprint
from smaftsvm.estimators.options import FitOptions

ESTIMATORS = {
    "Default": ({}, {}),
    "With sampling weights": ({"weights": "w199"}, {}),
    "Buckley-James": ({}, {"censoring": "buckley-james"}),
    "`km`": ({}, {"censoring": "km"}),
    "Gehan's ranks": ({}, {"loss": "gehan"}),
}
IMPORT_DEPENDENCIES = (
    "import joblib, numpy, pandas, patsy, quadprog, scipy.linalg, threadpoolctl, tqdm\n"
    "import statsmodels.base.model, statsmodels.iolib.summary"
)
FIRST_FIT = (
    "import smaftsvm, smaftsvm.datasets\n"
    "study = smaftsvm.datasets.simulate_study(200)\n"
    "smaftsvm.SemiparamAFT.from_formula('Surv(time, status) ~ x + s(z)', study).fit()"
)


def allocated_peak(rows):
    """Return the most bytes that a fit holds at once, beyond the caller's frame."""
    dataset = simulate(rows)
    tracemalloc.start()
    str(SemiparamAFT.from_formula(FORMULA, dataset).fit().summary())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(sizes):
    sizes = [size for size in sizes if size * 10 in sizes or size / 10 in sizes]
    seconds = {size: measure("smaftsvm", size).seconds for size in sizes}
    memory = {size: allocated_peak(size) for size in sizes}
    rows = []
    for size in sizes:
        row = {"Rows": f"{size:,}", "Time": duration(seconds[size])}
        row["Peak allocated"] = f"{memory[size] / 1e6:.3g} MB"
        if (tenth := size / 10) in sizes:
            row["Growth in time"] = times(seconds[size] / seconds[tenth])
            row["Growth in memory"] = times(memory[size] / memory[tenth])
        rows.append(row)
    return pd.DataFrame(rows).fillna("")


def footprint(sizes):
    """Return each estimator's peak, as a share of the bound by which large studies are refused."""
    dataset, table = wide_dataset(min(sizes[-1], LARGE)), []
    inputs = [f"w{place}" for place in range(100)]
    models = {
        "One smooth": f"{LINEAR} + s(z)",
        "100 columns": " + ".join([*inputs, "s(z)"]),
        "20 inputs": f"{LINEAR} + s({', '.join(inputs[:20])})",
    }
    for name, (design, options) in ESTIMATORS.items():
        table.append({"Estimator": name})
        for kind, terms in models.items():
            tracemalloc.start()
            model = SemiparamAFT.from_formula(f"{OUTCOME} ~ {terms}", dataset, **design)
            str(model.fit(**options).summary())
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            own = get_footprint(FitOptions(**{"censoring": "buckley-james"} | options))
            own = own if options else get_footprint(FitOptions())
            table[-1][kind] = f"{peak / estimate_bytes(model.prepared.dataset, own):.0%}"
    return pd.DataFrame(table)


def _fit_with_factor(rows, levels):
    dataset, formula = simulate(rows).drop(columns="median"), FORMULA
    if levels:
        dataset["centre"], formula = np.arange(rows) % levels, f"{FORMULA} + C(centre)"
    start = time.perf_counter()
    str(SemiparamAFT.from_formula(formula, dataset).fit().summary())
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def resident_memory(sizes):
    table = []
    for rows, levels in [(sizes[-1], 0), (10 * sizes[-1], 0), (sizes[-1] * 24 // 100, 1000)]:
        # A spawned process would inherit this one's peak; a child of the fork server does not.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            seconds, peak = pool.apply(_fit_with_factor, (rows, levels))
        row = {"Rows": f"{rows:,}", "Levels of an added factor": f"{levels:,}" if levels else ""}
        table.append(row | {"Time": duration(seconds), "Peak": f"{peak / 1e9:.2g} GB"})
    return pd.DataFrame(table)


def start_up(sizes):
    taken = {IMPORT_DEPENDENCIES: [], FIRST_FIT: []}
    with tempfile.TemporaryDirectory() as folder:
        # An ordinary installation has its bytecode cached. The first round writes it here.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        for code in [*taken] * 6:
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            taken[code].append(time.perf_counter() - start)
    dependencies, ours = (np.median(seconds[1:]) for seconds in taken.values())
    row = {
        "Importing the dependencies": duration(dependencies),
        "Importing smaftsvm and fitting": duration(ours),
        "Difference": duration(ours - dependencies),
    }
    return pd.DataFrame([row])


def plot(sizes, path):
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for method, most in ({"smaftsvm": np.inf} | LARGEST).items():
        shown = [size for size in sizes if size <= most]
        seconds = [measure(method, size).seconds for size in shown]
        style = {"color": "black", "linewidth": 2.5} if method == "smaftsvm" else {}
        axes.loglog(shown, seconds, marker="o", label=method, **style)
    axes.set(
        xlabel="Rows",
        ylabel="Seconds to fit and summarise",
        title="x1 + x2 + x3 + s(z), one thread",
    )
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize="small")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
