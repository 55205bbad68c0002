"""Fit public right-censored studies with default settings, beside a log-logistic model.

The gap is the largest difference in a linear effect, in units of the larger of its two standard
errors. Both fits see the same rows, so a gap over 2 is more than sampling error explains.
Needs Rscript on PATH.
"""

import argparse
import re
import tempfile
import warnings
from pathlib import Path

import lifelines
import lifelines.datasets
import numpy as np
import pandas as pd
import patsy
import report
from peers import run_r
from real_study_list import LIFELINES, SURVIVAL
from threadpoolctl import threadpool_limits

from smaftsvm import SemiparamAFT
from smaftsvm.errors import InputError

LARGEST_GAP = 2


def load_frames():
    with tempfile.TemporaryDirectory() as folder:
        run_r("export_survival.R", folder, *(dataset.name for dataset in SURVIVAL))
        for dataset in SURVIVAL:
            yield dataset, pd.read_csv(Path(folder, f"{dataset.name}.csv"))
    for dataset in LIFELINES:
        yield dataset, getattr(lifelines.datasets, f"load_{dataset.name}")()


def tidy(dataset, frame):
    """Add the outcome as `followed` and `failed`, and drop times of 0, which have no logarithm."""
    frame = frame.rename(columns=lambda name: re.sub(r"\W", "_", name))
    frame = frame.query(dataset.rows) if dataset.rows else frame
    frame = frame.assign(followed=frame.eval(dataset.time), failed=frame.eval(dataset.event))
    return frame.query("followed > 0").reset_index(drop=True)


def log_logistic(dataset, frame):
    """Return the linear effects and standard errors, with a natural spline for each smooth."""
    linear = patsy.dmatrix(dataset.linear, frame, return_type="dataframe").drop(columns="Intercept")
    if linear.empty:
        linear = pd.DataFrame(index=frame.index)
    splines = [
        patsy.dmatrix("cr(z, 3, constraints='center') - 1", {"z": frame[name]})
        for name in dataset.curved
    ]
    columns = np.hstack([linear, *splines])
    centre, scale = columns.mean(axis=0), columns.std(axis=0)
    design = pd.DataFrame((columns - centre) / scale).add_prefix("c")
    design[["followed", "failed"]] = frame[["followed", "failed"]].to_numpy(float)
    with warnings.catch_warnings(action="ignore"):
        fitter = lifelines.LogLogisticAFTFitter().fit(design, "followed", "failed")
    table = fitter.summary.loc["alpha_", ["coef", "se(coef)"]]
    if linear.columns.empty:  # then the intercept, a median in both models, is all there is
        return table.loc[["Intercept"]]
    count = linear.shape[1]
    return table.loc[design.columns[:count]].div(scale[:count], axis=0).set_axis(linear.columns)


def compare(dataset, frame, method):
    terms = " + ".join([dataset.linear, *(f"s({name})" for name in dataset.curved)])
    row = {"Study": dataset.name, "Terms": f"`{terms}`"}
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = SemiparamAFT.from_formula(f"Surv(followed, failed) ~ {terms}", frame)
            results = model.fit(method=method)
    except InputError as refusal:
        return row | {"Flags": f"refused: {refusal}"}
    peer = log_logistic(dataset, frame.loc[results.predict().dropna().index])
    ours, errors = results.params[peer.index], results.bse[peer.index]
    gaps = (ours - peer["coef"]).abs() / np.maximum(errors, peer["se(coef)"])
    term = gaps.idxmax()
    flags = [str(warning.message) for warning in caught]
    flags += ["not converged"] * (not results.converged) + ["gap"] * int(gaps[term] > LARGEST_GAP)
    # A wild standard error would hide any gap.
    flags += ["standard errors"] * int(not (errors / peer["se(coef)"]).between(1 / 3, 3).all())
    return row | {
        "Rows": f"{results.nobs:.0f}",
        "Events": f"{results.n_events:.0f}",
        "Furthest effect": f"`{term}`",
        "Ours": f"{ours[term]:.3g} ({errors[term]:.2g})",
        "Log-logistic": "{:.3g} ({:.2g})".format(*peer.loc[term]),
        "Gap": f"{gaps[term]:.2f}",
        "Flags": "; ".join(flags),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["irwls", "quadprog"], default="irwls")
    parser.add_argument("--studies", nargs="+", choices=[s.name for s in SURVIVAL + LIFELINES])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        rows = [
            compare(dataset, tidy(dataset, frame), arguments.method)
            for dataset, frame in load_frames()
            if dataset.name in (arguments.studies or [dataset.name])
        ]
    table = pd.DataFrame(rows).fillna("")
    print(report.markdown(table))
    print(f"\n{(table['Flags'] != '').sum()} of {len(table)} studies flagged")
