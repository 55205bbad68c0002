"""Cross-validate smaftsvm and its peers on real studies, all on the same folds.

Each study's scores are kept in results/, a file for each method, so one method can be rerun alone.
The tables in docs/prediction.md are rebuilt from all those files. R peers need Rscript on PATH.
"""

import argparse
import re
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import prediction_peers as peers
import report
import survset
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from threadpoolctl import threadpool_limits

from smaftsvm import PLSAFT, BuckleyJames, SemiparamAFT

RESULTS = Path(__file__).parent / "results"
MAX_GENES = 2000


def ours(model, dataset, times, smooth=False, **options):
    formula = dataset.smooth_formula if smooth else dataset.linear_formula
    for fold in range(survset.FOLDS):
        test = dataset.folds == fold
        fit = model.from_formula(formula, dataset.frame[~test]).fit(cov_type="none", **options)
        yield fit.predict_survival(dataset.frame[test], times).to_numpy()


CLINICAL_METHODS = {
    "shrink=True, smooths": partial(ours, SemiparamAFT, smooth=True, shrink=True),
    "shrink=True, linear": partial(ours, SemiparamAFT, shrink=True),
    "SemiparamAFT, smooths": partial(ours, SemiparamAFT, smooth=True),
    "SemiparamAFT, linear": partial(ours, SemiparamAFT),
    "BuckleyJames": partial(ours, BuckleyJames),
    "BuckleyJames, ridge": partial(ours, BuckleyJames, ridge="cv"),
    "PLSAFT": partial(ours, PLSAFT),
    "Cox": peers.cox,
    "Ridge Cox": peers.ridge_cox,
    "Coxnet": peers.coxnet,
    "Boosting": peers.boosting,
    "Forest": peers.forest,
    "mgcv Cox": peers.mgcv_cox,
}
GENE_METHODS = {
    name: CLINICAL_METHODS[name]
    for name in ("shrink=True, linear", "BuckleyJames, ridge", "PLSAFT", "Coxnet", "Forest")
}
SECTIONS = {
    "clinical": (survset.CLINICAL, CLINICAL_METHODS, "gain"),
    "genes": (survset.GENES, GENE_METHODS, "concordance"),
}


def curve_at(time, event, points, side="right", reverse=False):
    """Return Kaplan-Meier's curve, or that of the censoring, at the points or just before them."""
    steps, curve = kaplan_meier_estimator(event, time, reverse=reverse)
    return np.append(1.0, curve)[np.searchsorted(steps, points, side=side)]


def score(method, dataset):
    """Return the per cent of Kaplan-Meier's Brier score saved, the concordance and the seconds."""
    follow_up, event = dataset.frame["time"].to_numpy(), dataset.frame["status"].to_numpy() > 0
    times = np.unique(np.quantile(follow_up[event], np.arange(1, 10) / 10, method="lower"))
    alive = follow_up[:, None] > times
    uncensored = partial(curve_at, follow_up, event, reverse=True)
    weights = np.where(
        alive, 1 / uncensored(times), (event / uncensored(follow_up, side="left"))[:, None]
    )
    start = time.perf_counter()
    predictions = list(method(dataset, times))
    seconds = (time.perf_counter() - start) / survset.FOLDS
    brier, baseline, concordance = 0.0, 0.0, []
    for fold, survival in enumerate(predictions):
        test = dataset.folds == fold
        pooled = curve_at(follow_up[~test], event[~test], times)
        brier += np.sum(weights[test] * (alive[test] - survival) ** 2)
        baseline += np.sum(weights[test] * (alive[test] - pooled) ** 2)
        risk = -survival.mean(axis=1)
        concordance.append(concordance_index_censored(event[test], follow_up[test], risk)[0])
    return {"gain": 100 * (1 - brier / baseline), "concordance": np.mean(concordance)}, seconds


def measure(method, names):
    """Return a row of scores for each study."""
    rows = {}
    for name in names:
        dataset = survset.load(name, most_columns=MAX_GENES if name in survset.GENES else None)
        rows[name], seconds = score(method, dataset)
        gain, concordance = rows[name].values()
        print(f"{name:18}{gain:7.2f}{concordance:7.3f}{seconds:8.2f} s a fit", flush=True)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("study")


def results_file(section, method):
    return (
        RESULTS / f"prediction-{section}-{re.sub(r'[^a-z]+', '-', method.lower()).strip('-')}.csv"
    )


def tables(section):
    """Return the means over the studies, and each study's scores with its best in bold."""
    names, methods, key = SECTIONS[section]
    files = {method: results_file(section, method) for method in methods}
    stored = {m: pd.read_csv(path, index_col="study") for m, path in files.items() if path.exists()}
    scores = pd.concat(stored, axis=1).swaplevel(axis=1).loc[list(names)]
    main, style = scores[key], "{:.2f}" if key == "gain" else "{:.3f}"
    regret = main.rsub(main.max(axis=1), axis=0)
    means = pd.DataFrame(
        {
            "Brier score saved, %": scores["gain"].mean().map("{:.2f}".format),
            "Concordance": scores["concordance"].mean().map("{:.3f}".format),
            "Mean regret": regret.mean().map(style.format),
            "Worst regret": regret.max().map(style.format),
            "Studies won": (regret == 0).sum().astype(str),
        }
    ).loc[regret.mean().sort_values().index]
    cells = main.map(style.format)
    cells = cells.mask(regret == 0, "**" + cells + "**")
    return "\n\n".join(
        report.markdown(frame.rename_axis(title).reset_index())
        for title, frame in (("Method", means), ("Study", cells))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--section", choices=SECTIONS, default="clinical")
    parser.add_argument("--methods", nargs="*", help="default: all; none only rebuilds the tables")
    parser.add_argument("--studies", nargs="+", help="print these studies' scores; store nothing")
    arguments = parser.parse_args()
    names, methods, _ = SECTIONS[arguments.section]
    chosen = list(methods) if arguments.methods is None else arguments.methods
    if unknown := set(chosen) - set(methods) or set(arguments.studies or ()) - set(names):
        parser.error(f"unknown: {sorted(unknown)}. Methods: {list(methods)}. Studies: {names}.")
    for method in chosen:
        print(method, flush=True)
        with threadpool_limits(1):
            scores = measure(methods[method], arguments.studies or names)
        print(f"{'Mean':18}{scores['gain'].mean():7.2f}{scores['concordance'].mean():7.3f}")
        if not arguments.studies:
            scores.to_csv(results_file(arguments.section, method), float_format="%.4f")
    if not arguments.studies:
        report.write_section("prediction.md", arguments.section, tables(arguments.section))


if __name__ == "__main__":
    main()
