"""The peers of prediction.py.

Each takes a study and some times, and yields for each fold the survival of its rows at those times,
as predicted from the other folds.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from peers import run_r
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv
from survset import FOLDS

TREES = 200
INNER_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def splits(dataset):
    """Yield each fold's training covariates, times and events, and its test covariates."""
    x, time, event = (
        dataset.matrix(),
        dataset.frame["time"].values,
        dataset.frame["status"].values > 0,
    )
    for fold in range(FOLDS):
        train = dataset.folds != fold
        yield x[train], time[train], event[train], x[~train]


def efron_steps(time, event, risk):
    """Return the events' times in order, and the step that each adds to the baseline hazard."""
    order = np.argsort(time)
    time, event, ratio = time[order], event[order], np.exp(risk[order])
    at_risk = ratio[::-1].cumsum()[::-1][np.searchsorted(time, time[event])]
    _, first, tie, size = np.unique(
        time[event], return_index=True, return_inverse=True, return_counts=True
    )
    gone = (np.arange(len(tie)) - first[tie]) / size[tie] * np.bincount(tie, ratio[event])[tie]
    return time[event], 1 / (at_risk - gone)


def partial_likelihood(time, event, risk):
    return risk[event].sum() + np.log(efron_steps(time, event, risk)[1]).sum()


def proportional(time, event, risk, new_risk, times):
    """Return the survival curves of new rows, given the log hazard ratios of old and new."""
    failures, steps = efron_steps(time, event, risk)
    return np.exp(-np.outer(np.exp(new_risk), steps @ (failures[:, None] <= times)))


def in_r(fitter, right_side, dataset, times):
    with tempfile.TemporaryDirectory() as folder:
        dataset_file, risks_file = Path(folder, "study.csv"), Path(folder, "risks.csv")
        dataset.frame.assign(fold=dataset.folds).to_csv(dataset_file, index=False)
        run_r("prediction_peers.R", fitter, right_side, dataset_file, risks_file)
        risks = pd.read_csv(risks_file).to_numpy().T
    for fold, (_, time, event, _) in enumerate(splits(dataset)):
        test = dataset.folds == fold
        yield proportional(time, event, risks[fold, ~test], risks[fold, test], times)


def cox(dataset, times):
    return in_r("coxph", dataset.right_side(), dataset, times)


def mgcv_cox(dataset, times):
    """Smooths by REML, with a smaller basis where there are many or a column has few values."""
    few = any(dataset.frame[name].nunique() < 20 for name in dataset.smooth)
    size = 4 if len(dataset.smooth) > 10 else 6 if few else 10
    # With too few events for its unpenalised slopes the fit stops, so they are shrunk as well.
    basis = "ts" if dataset.frame["status"].sum() < 5 * len(dataset.smooth) else "tp"
    return in_r("gam", dataset.right_side(f"s({{}}, k = {size}, bs = '{basis}')"), dataset, times)


def tuned_cox(x, time, event, **settings):
    """Return the slopes at the best cross-validated partial likelihood, as glmnet does."""
    outcome = Surv.from_arrays(event, time)
    with warnings.catch_warnings(action="ignore"):
        path = CoxnetSurvivalAnalysis(**settings).fit(x, outcome)
        scores = []
        for kept, _ in INNER_FOLDS.split(x, event):
            inner = CoxnetSurvivalAnalysis(**settings | {"alphas": path.alphas_})
            risks = (x @ inner.fit(x[kept], outcome[kept]).coef_).T
            scores.append(
                [
                    partial_likelihood(time, event, risk)
                    - partial_likelihood(time[kept], event[kept], risk[kept])
                    for risk in risks
                ]
            )
    # A path stops once it no longer changes, so its last score stands for the rest.
    total = pd.DataFrame(scores).ffill(axis=1).sum(skipna=False)
    return path.coef_[:, total.idxmax()]


def penalized_cox(dataset, times, **settings):
    for x, time, event, new in splits(dataset):
        scaler = StandardScaler().fit(x)
        x, new = scaler.transform(x), scaler.transform(new)
        slopes = tuned_cox(x, time, event, **settings)
        yield proportional(time, event, x @ slopes, new @ slopes, times)


def ridge_cox(dataset, times):
    return penalized_cox(dataset, times, l1_ratio=1e-6, alphas=np.geomspace(10, 1e-3, 25))


def net_settings(wide):
    return {"l1_ratio": 0.5, "n_alphas": 30, "alpha_min_ratio": 0.15 if wide else 0.005}


def coxnet(dataset, times):
    return penalized_cox(
        dataset, times, **net_settings(len(dataset.numeric) > len(dataset.frame) / 2)
    )


def on_grid(time, event, times):
    """Return the outcome with its times rounded up to a grid of 50 that holds `times`."""
    grid = np.union1d(np.quantile(time[event], np.linspace(0, 1, 41)), [*times, time.max()])
    return Surv.from_arrays(event, grid[np.searchsorted(grid, time)])


def forest(dataset, times):
    """Log-rank trees."""
    for x, time, event, new in splits(dataset):
        outcome = on_grid(time, event, times)
        leaf = 15 if len(x) > 500 else 8
        trees = RandomSurvivalForest(TREES, min_samples_leaf=leaf, random_state=0).fit(x, outcome)
        curves = trees.predict_survival_function(new, return_array=True)
        curves = np.hstack([np.ones((len(new), 1)), curves])
        yield curves[:, np.searchsorted(trees.unique_times_, times, side="right")]


def boosting(dataset, times):
    """Shallow trees on Cox's loss, their number chosen by cross-validation."""
    settings = {
        "objective": "survival:cox",
        "base_score": 1.0,
        "learning_rate": 0.05,
        "max_depth": 2,
        "min_child_weight": 3,
        "subsample": 0.7,
        "max_bin": 64,
        "nthread": 1,
    }
    for x, time, event, new in splits(dataset):
        rows = xgboost.DMatrix(x, label=np.where(event, time, -time), nthread=1)
        inner = list(INNER_FOLDS.split(x, event))
        rounds = len(xgboost.cv(settings, rows, 600, folds=inner, early_stopping_rounds=25))
        trees = xgboost.train(settings, rows, rounds)
        risks = (trees.inplace_predict(part, predict_type="margin") for part in (x, new))
        yield proportional(time, event, *(risk.astype(float) for risk in risks), times)
