"""The tables that set our time beside a peer's. Each function takes the numbers of rows to try."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import run_r
from speed_timing import (
    OUTCOME,
    Timing,
    duration,
    median_seconds,
    simulate,
    take_turns,
    times,
)

from smaftsvm import SemiparamAFT

LARGEST = {"survreg": 1_000_000, "mgcv gam": 100_000, "lifelines": 1_000_000}


def default_fit(sizes):
    rows = []
    for size in sizes:
        rivals = [peer for peer, most in LARGEST.items() if size <= most]
        peers = take_turns(["smaftsvm", "no errors", *rivals], size)
        ours, bare = peers.pop("smaftsvm"), peers.pop("no errors").seconds
        ratios = pd.Series({peer: timing.seconds / ours.seconds for peer, timing in peers.items()})
        row = {"Rows": f"{size:,}", "smaftsvm": str(ours)}
        row |= {peer: str(peers.get(peer, "")) for peer in LARGEST}
        row["Fastest peer over ours"] = times(ratios.min())
        row["Without errors or summary"] = (
            f"{duration(bare)}, {times(ratios.min() * ours.seconds / bare)}"
        )
        rows.append(row)
    return pd.DataFrame(rows)


def pair(sizes, ours, peer):
    rows = []
    for size in sizes:
        own, other = take_turns([ours, peer], size).values()
        row = {"Rows": f"{size:,}", "smaftsvm": str(own), peer: str(other)}
        rows.append(row | {"Peer over ours": times(other.seconds / own.seconds)})
    return pd.DataFrame(rows)


def surface(sizes):
    return pair([size for size in sizes if size in (1000, 100_000)], "surface", "mgcv surface")


def buckley_james(sizes):
    return pair([size for size in sizes if size in (1000, 100_000)], "BuckleyJames", "rms::bj")


def median_regression(sizes, C=1.0, sigma2=0.1):
    dataset = simulate(sizes[0], follow_up=np.inf)
    # kqr has no linear terms, so take their effect out.
    curve = 1 + 0.7 * np.sin(2 * np.pi * dataset["z"])
    dataset = dataset.assign(time=dataset["time"] * np.exp(curve - dataset["median"]), median=curve)
    response = np.log(dataset["time"])

    def fit():
        formula = f"{OUTCOME} ~ s(z, sigma2={sigma2}, scale=False)"
        return SemiparamAFT.from_formula(formula, dataset).fit(
            method="quadprog", C=C, cov_type="none"
        )

    results = fit()
    fitted, state = results.predict(which="linear"), results.record.estimate.fit
    weights = state.coef[state.smooths[0].columns]
    objective = weights @ weights / 2 + C * np.abs(response - fitted).sum()
    ours = Timing(median_seconds(fit), np.mean((fitted - curve) ** 2))
    with tempfile.TemporaryDirectory() as folder:
        dataset_file, fit_file = Path(folder, "study.csv"), Path(folder, "fit.csv")
        dataset.assign(y=response).to_csv(dataset_file, index=False)
        run_r("kqr.R", dataset_file, str(C), str(sigma2), fit_file)
        peer = pd.read_csv(fit_file).iloc[0]
    print(f"kqr: {duration(peer['seconds'])}", flush=True)
    row = {
        "Rows": f"{len(dataset):,}",
        "quadprog": str(ours),
        "kqr": str(Timing(peer["seconds"], peer["mse"])),
        "kqr over ours": times(peer["seconds"] / ours.seconds),
        "Our objective": f"{objective:.6f}",
        "Its objective": f"{peer['objective']:.6f}",
    }
    return pd.DataFrame([row])
