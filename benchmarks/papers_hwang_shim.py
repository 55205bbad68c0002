"""Hwang and Shim (2010), section 5: 200 data sets at each level of censoring, and Figure 5.1."""

from pathlib import Path

import numpy as np
import pandas as pd
import report
from matplotlib.figure import Figure

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import simulate_hwang_shim

RESULTS = Path(__file__).parent / "results" / "papers-hwang-shim.csv"
DATA_SETS = 200
CENSORED = (0.2, 0.4)
AS_PUBLISHED = {"censoring": "km", "criterion": "gacv"}
ESTIMATORS = {
    "SVM1": ("s(z)", {"method": "quadprog", **AS_PUBLISHED}),
    "SVM2": ("s(z)", {"method": "irwls", **AS_PUBLISHED}),
    "SVM2, tiny δ": ("s(z)", {"method": "irwls", "loss": "absolute", **AS_PUBLISHED}),
    "Orbe et al.": ("s(z, kernel='cubic')", {"loss": "squared", **AS_PUBLISHED}),
    "Our default": ("s(z)", {}),
}
PUBLISHED = {"SVM1": (0.008, 0.119), "SVM2": (0.012, 0.009), "Orbe et al.": (0.049, 0.169)}
PUBLISHED["SVM2, tiny δ"] = PUBLISHED["SVM2"]


def fit(estimator, dataset):
    smooth, options = ESTIMATORS[estimator]
    formula = f"Surv(time, status) ~ x + {smooth}"
    model = SemiparamAFT.from_formula(formula, dataset, transform="identity")
    return model.fit(**options, cov_type="none")


def error(estimator, dataset):
    """Return the mean squared error of the fitted regression function over the study's rows."""
    results = fit(estimator, dataset)
    fitted = results.predict(dataset)
    if results.settings.get("loss") == "squared":
        # Least squares estimates the mean, whereas predict moves it to the residuals' median.
        fitted -= float(results.record.fit.distribution.quantile(0.5))
    return np.mean((fitted - dataset["median"]) ** 2)


def measure():
    rows = []
    for censored in CENSORED:
        for seed in range(DATA_SETS):
            dataset = simulate_hwang_shim(censored, seed)
            errors = {estimator: error(estimator, dataset) for estimator in ESTIMATORS}
            rows.append({"censored": censored, "seed": seed, **errors})
        print(f"Hwang and Shim, {censored:.0%} censored: done", flush=True)
    pd.DataFrame(rows).to_csv(RESULTS, index=False, float_format="%.4g")


def draw_figure(path):
    dataset = simulate_hwang_shim(0.2, seed=0)
    results, grid = fit("Our default", dataset), np.linspace(0, 1, 101)
    # Each panel holds the other part of the model at its mean, where sin(πz) is 2/π.
    over_z = [results.predict(dataset.assign(x=value)).mean() for value in grid]
    panels = {
        "x": (1 + 2 / np.pi + grid, over_z),
        "z": (1.5 + np.sin(np.pi * grid), results.predict(pd.DataFrame({"x": 0.5, "z": grid}))),
    }
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    events, censored = dataset[dataset["status"] == 1], dataset[dataset["status"] == 0]
    for ax, (name, (truth, fitted)) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        ax.plot(events[name], events["time"], ".", color="0.25", label="Event")
        ax.plot(
            censored[name], censored["time"], "o", color="0.25", fillstyle="none", label="Censored"
        )
        ax.plot(grid, truth, color="black", label="True function")
        ax.plot(grid, fitted, "--", color="tab:red", label="Our default fit")
        ax.set_xlabel(name)
    figure.axes[0].set_ylabel("y")
    figure.legend(handles=ax.lines, loc="outside upper center", ncols=4, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)


def publish():
    errors, rows = pd.read_csv(RESULTS), []
    for place, censored in enumerate(CENSORED):
        for estimator in ESTIMATORS:
            values = errors.loc[errors["censored"] == censored, estimator]
            published = f"{PUBLISHED[estimator][place]:.3f}" if estimator in PUBLISHED else ""
            rows.append(
                {
                    "Censored": f"{censored:.0%}",
                    "Estimator": estimator,
                    "Published": published,
                    "Our mean (SE)": f"{values.mean():.4f} ({values.sem():.4f})",
                    "Median": f"{values.median():.4f}",
                    "Worst": f"{values.max():.3f}",
                }
            )
    report.write_section("papers.md", "hwang-shim", report.markdown(pd.DataFrame(rows)))
    draw_figure(report.DOCS / "images" / "hwang-shim-figure.png")
