"""Turns each study's error into the tables of docs/accuracy.md."""

import numpy as np
import pandas as pd
from scenarios import SCENARIOS

OURS = "smaftsvm"


def paired_ratio(first, second):
    """Return the ratio of mean errors where both fits succeeded, and its Monte Carlo error."""
    both = first.notna() & second.notna()
    first, second = first[both], second[both]
    ratio = first.mean() / second.mean()
    return ratio, (first - ratio * second).sem() / second.mean()


def failures(errors, ours):
    """Count the missing errors, among the studies that were run."""
    return int((errors.isna() & ours.notna()).sum())


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def number(value, digits):
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def ratios_to_peers(results):
    """Return our error over each peer's, with its standard error, by scenario and peer."""
    ours = results[OURS]
    rows = [
        (name, peer, *paired_ratio(ours.loc[name], errors.loc[name]))
        for peer, errors in results.items()
        for name in ours.index.intersection(errors.index)
        if peer != OURS and errors.loc[name].notna().any()
    ]
    table = pd.DataFrame(rows, columns=["scenario", "peer", "ratio", "error"])
    return table.astype({"ratio": float, "error": float}).dropna(subset="ratio")


def error_table(results, ratios, names):
    results = {
        method: errors for method, errors in results.items() if errors.index.isin(names).any()
    }
    means = pd.DataFrame({method: errors.mean(axis=1) for method, errors in results.items()})
    best = ratios.sort_values("ratio").groupby("scenario").last()
    names = [name for name in names if name in means.index]
    rows = []
    for name in names:
        row = {"Scenario": name}
        for method, errors in results.items():
            failed = (
                failures(errors.loc[name], results[OURS].loc[name]) if name in errors.index else 0
            )
            row[method] = number(means.loc[name, method], 4) + (f" ({failed})" if failed else "")
        if name in best.index:
            row["Ratio to best peer"] = "{ratio:.2f} ± {error:.2f}".format(**best.loc[name])
        rows.append(row)
    overall = {method: number(geometric_mean(means.loc[names, method]), 4) for method in results}
    overall["Ratio to best peer"] = number(geometric_mean(best["ratio"].reindex(names)), 2)
    return pd.DataFrame([*rows, {"Scenario": "Geometric mean"} | overall]).fillna("")


def peer_table(results, ratios):
    rows = []
    for peer, own in ratios.groupby("peer", sort=False):
        errors = results[peer].loc[own["scenario"]]
        worst, best = own.loc[own["ratio"].idxmin()], own.loc[own["ratio"].idxmax()]
        rows.append(
            {
                "Peer": peer,
                "Its error over ours, geometric mean": number(1 / geometric_mean(own["ratio"]), 2),
                "At its worst": f"{1 / worst['ratio']:.2f} ({worst['scenario']})",
                "At its best": f"{1 / best['ratio']:.2f} ({best['scenario']})",
                "Failed fits": f"{errors.isna().sum().sum()} of {errors.size}",
            }
        )
    return pd.DataFrame(rows)


def scenario_table():
    return pd.DataFrame(
        {
            "Scenario": name,
            "Design": scenario.description,
            "Censored": f"{1 - np.mean([scenario.simulate(s)['status'] for s in range(20)]):.0%}",
            "Our terms": f"`x + {scenario.smooths}`",
        }
        for name, scenario in SCENARIOS.items()
    )


def tables(results):
    """Return the page's tables by section, from each method's errors by scenario and seed."""
    ratios = ratios_to_peers(results)
    held_out = [name for name, scenario in SCENARIOS.items() if scenario.held_out]
    hard = [name for name, scenario in SCENARIOS.items() if scenario.hard]
    tuning = [name for name in SCENARIOS if name not in held_out + hard]
    return {
        "tuning": error_table(results, ratios, tuning),
        "held-out": error_table(results, ratios, held_out),
        "hard": error_table(results, ratios, hard),
        "peers": peer_table(results, ratios[~ratios["scenario"].isin(hard)]),
        "scenarios": scenario_table(),
    }
