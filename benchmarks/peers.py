"""Fits a method to a list of simulated studies, and gives each fit's seconds and error.

The error is the mean squared error of the median log time on the training rows. A fit that fails
has NaN for both.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from smaftsvm import SemiparamAFT

HERE = Path(__file__).parent


def run_r(script, *arguments):
    """Run one of this folder's R scripts with the `Rscript` on PATH; return what it prints."""
    return subprocess.check_output(["Rscript", HERE / script, *arguments])


def fit_in_r(method, right_hand_side, studies, summary=False):
    rows = pd.concat(
        dataset.assign(study=index, y=np.log(dataset["time"])).drop(columns="time")
        for index, dataset in enumerate(studies)
    )
    with tempfile.TemporaryDirectory() as folder:
        studies_file, fits_file = Path(folder, "studies.csv"), Path(folder, "fits.csv")
        rows.to_csv(studies_file, index=False, float_format="%.10g")
        run_r("peers.R", method, right_hand_side, studies_file, fits_file, *["summary"] * summary)
        return pd.read_csv(fits_file, dtype=float)


def fit_in_python(fit, studies):
    """`fit(study)` returns a function that gives the fitted medians, which is not timed."""
    fits = []
    for dataset in studies:
        observed = dataset.drop(columns="median")
        try:
            start = time.perf_counter()
            median = fit(observed)
            seconds = time.perf_counter() - start
            fits.append((seconds, np.mean((np.asarray(median()) - dataset["median"].values) ** 2)))
        except (ValueError, ArithmeticError) as error:
            print(str(error).partition("\n")[0], file=sys.stderr)
            fits.append((np.nan, np.nan))
    return pd.DataFrame(fits, columns=["seconds", "mse"])


def fit_smaftsvm(formula, dataset, model=SemiparamAFT, transform="log", cov_type="none", **options):
    unfitted = model.from_formula(formula, dataset, transform=transform)
    results = unfitted.fit(cov_type=cov_type, **options)
    if cov_type != "none":
        str(results.summary())
    return lambda: results.predict(which="linear")


def fit_lifelines(right_hand_side, dataset):
    from lifelines import LogLogisticAFTFitter

    with warnings.catch_warnings(action="ignore"):
        fitter = LogLogisticAFTFitter().fit(dataset, "time", "status", formula=right_hand_side)
    return lambda: np.log(fitter.predict_median(dataset))


def fit_xgboost(dataset):
    """Shallow trees on the logistic AFT loss, stopped early on a fifth of the rows, then refit."""
    import xgboost

    covariates = dataset.drop(columns=["time", "status"]).to_numpy()
    # Labels are single precision. Trees start from a median of one, so centre the log times.
    centre = np.median(np.log(dataset["time"]))
    lower = np.exp(np.clip(np.log(dataset["time"].to_numpy()) - centre, -25, 25))
    upper = np.where(dataset["status"], lower, np.inf)

    def matrix(rows):
        return xgboost.DMatrix(
            covariates[rows],
            label_lower_bound=lower[rows],
            label_upper_bound=upper[rows],
            nthread=1,
        )

    settings = {
        "objective": "survival:aft",
        "aft_loss_distribution": "logistic",
        "aft_loss_distribution_scale": 0.4,
        "base_score": 1.0,
        "learning_rate": 0.15,
        "max_depth": 2,
        "min_child_weight": 10,
        "max_delta_step": 1,
        "max_bin": 64,
        "nthread": 1,
    }
    kept = np.arange(len(dataset)) % 5 > 0
    trial = xgboost.train(
        settings,
        matrix(kept),
        500,
        evals=[(matrix(~kept), "validation")],
        early_stopping_rounds=15,
        verbose_eval=False,
    )
    everything = matrix(slice(None))
    trees = xgboost.train(settings, everything, trial.best_iteration + 1)
    return lambda: centre + trees.predict(everything, output_margin=True)
