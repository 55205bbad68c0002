"""Measure the default coefficients on subsamples of real datasets, and under row deletions.

python benchmarks/stability.py [subsamples] [deletions] [--trial]
"""

import argparse

import numpy as np
import pandas as pd
import report
import survset
from lifelines import CoxPHFitter
from threadpoolctl import threadpool_limits

from smaftsvm import InputError, SemiparamAFT

LARGEST = ("prostateSurvival", "flchain", "Dialysis", "rhc", "UnempDur", "Aids2")
SUBSAMPLE_COUNT, EVENT_COUNT, MAX_COLUMNS = 100, 120, 8
MIN_EVENT_FRACTION = 0.1  # In both values of an indicator, so that every subsample has events.
MIN_FULL_DATA_Z = 4.0  # Power is measured on the effects that Cox's model finds in all the rows.
DELETION_COUNT = 50
SEED = 7000


def build_numeric_frame(dataset):
    """Return the outcome and the first `MAX_COLUMNS` columns that every subsample can estimate."""
    frame = dataset.frame
    references = [
        f"{name}_{frame[name][frame['status'] == 1].mode()[0]}" for name in dataset.categorical
    ]
    columns = (
        pd.get_dummies(frame.drop(columns=["time", "status"]))
        .drop(columns=references)
        .astype(float)
    )
    among_events = columns[frame["status"] == 1]
    mode_fraction = among_events.apply(lambda column: column.value_counts(normalize=True).iloc[0])
    columns = columns.loc[:, mode_fraction < 1 - MIN_EVENT_FRACTION].iloc[:, :MAX_COLUMNS]
    columns = columns.set_axis([f"x{j}" for j in range(columns.shape[1])], axis=1)
    return frame[["time", "status"]].join(columns)


def build_model(formula, frame, outcome):
    """Read the times as the full dataset's were, whatever this sample's own ties suggest."""
    rounding = outcome.rounding if outcome.rounding in ("up", "down", "nearest") else None
    options = {
        "resolution": outcome.resolution,
        "rounding": rounding if outcome.resolution else None,
    }
    return SemiparamAFT.from_formula(formula, frame, **options)


def compute_cox_z(frame):
    return -CoxPHFitter().fit(frame, "time", "status").summary["z"].to_numpy()


def measure_subsamples(name):
    frame, formula = build_numeric_frame(survset.load(name, None)), "Surv(time, status) ~ ."
    full_model = SemiparamAFT.from_formula(formula, frame)
    outcome, dists = full_model.prepared.encoder.outcome, (None, "loglogistic")
    expected = {dist: full_model.fit(dist=dist, cov_type="none").params.iloc[1:] for dist in dists}
    full_z, rng = compute_cox_z(frame), np.random.default_rng(SEED)
    is_effect, signs = np.abs(full_z) > MIN_FULL_DATA_Z, np.sign(full_z)
    covered, rejected = {dist: [] for dist in dists}, {"Wald": [], "score": [], "Cox": []}
    for _ in range(SUBSAMPLE_COUNT):
        sample = frame.sample(round(EVENT_COUNT / frame["status"].mean()), random_state=rng)
        model = build_model(formula, sample, outcome)
        fits = {dist: model.fit(dist=dist) for dist in dists}
        for dist, results in fits.items():
            interval = results.conf_int().iloc[1:]
            covered[dist].append(expected[dist].between(interval[0], interval[1]))
        z = fits[None].tvalues.iloc[1:].to_numpy()
        rejected["Wald"].append(signs * z > 1.96)
        rejected["score"].append((fits[None].test_terms()["pvalue"] < 0.05) & (signs * z > 0))
        rejected["Cox"].append(signs * compute_cox_z(sample) > 1.96)
    table = {"default": covered[None], "loglogistic": covered["loglogistic"]} | rejected
    table = pd.DataFrame({key: np.mean(values, axis=0) for key, values in table.items()})
    table.loc[~is_effect, list(rejected)] = np.nan
    return table


def summarize_subsamples(name, table):
    power = table[["Wald", "score", "Cox"]].mean()
    return {
        "Dataset": name,
        "Coefficients": str(len(table)),
        "Covered": f"{table['default'].mean():.1%}",
        "Worst coefficient": f"{table['default'].min():.0%}",
        "Log-logistic: covered": f"{table['loglogistic'].mean():.1%}",
        "Log-logistic: worst": f"{table['loglogistic'].min():.0%}",
        "Wald power over Cox's": f"{power['Wald'] / power['Cox']:.2f}",
        "Score power over Cox's": f"{power['score'] / power['Cox']:.2f}",
    }


def tabulate_subsamples():
    tables = {name: measure_subsamples(name) for name in LARGEST}
    tables["All"] = pd.concat(tables)
    return pd.DataFrame([summarize_subsamples(*item) for item in tables.items()])


def measure_deletions(name):
    """Return the largest changes of any coefficient, in its standard errors on all the rows."""
    dataset = survset.load(name)
    model = SemiparamAFT.from_formula(dataset.linear_formula, dataset.frame)
    full, parametric = model.fit(), model.fit(dist="loglogistic", cov_type="none")
    groups = np.random.default_rng(SEED).permutation(full.nobs) % DELETION_COUNT
    changes = []
    for group in range(DELETION_COUNT):
        try:
            reduced = model.restrict(groups != group)
            default = reduced.fit(cov_type="none").params - full.params
            other = reduced.fit(dist="loglogistic", cov_type="none").params - parametric.params
        except InputError as error:
            print(f"{name}, deletion {group}: {error}")
            continue
        changes.append(np.abs([default / full.bse, other / full.bse])[:, 1:])
    default, other = np.swapaxes(changes, 0, 1)
    return {
        "Dataset": name,
        "Default": f"{default.max():.2f}",
        "Log-logistic": f"{other.max():.2f}",
        "Largest excess in one deletion": f"{(default - other).max():.2f}",
    }


def tabulate_deletions():
    return pd.DataFrame([measure_deletions(name) for name in survset.CLINICAL])


SECTIONS = {"subsamples": tabulate_subsamples, "deletions": tabulate_deletions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--trial", action="store_true", help="print the tables, and store nothing")
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        print(text := report.markdown(SECTIONS[section]()), end="\n\n", flush=True)
        if not arguments.trial:
            report.write_section("stability.md", section, text)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
