"""Check bias, coverage and test sizes by simulation, and write docs/calibration.md's tables.

python benchmarks/calibration.py [SECTION ...] [--studies N] [--jobs N] [--trial]
"""

import argparse

import numpy as np
import pandas as pd
from design_search import WORST, search_dataset, worst_kinds
from hard_designs import CURVES, INTERVALS, SHARP_DISTRIBUTIONS, TESTS
from joblib import Parallel, delayed, parallel_config
from report import markdown, write_section
from scipy import stats

from smaftsvm import SemiparamAFT
from smaftsvm.datasets import load_gbsg, simulate_study
from smaftsvm.datasets.simulators import CENSORING_DISTRIBUTIONS, ERROR_DISTRIBUTIONS, observe

FORMULA = "Surv(time, status) ~ x + s(z)"
GBSG = "Surv(rfstime, status) ~ hormon + size + s(age)"
FIRST_SEED = 20_000  # Far from the seeds on which the estimator's constants were chosen.
CENSORINGS = ("long", "early", "very early", "dependent")
SPREADS = (None, "1", "group")
OTHERS = {
    "Buckley-James": {"censoring": "buckley-james"},
    "Squared loss": {"loss": "squared"},
    "`km`": {"censoring": "km"},
    "quadprog": {"method": "quadprog"},
}
DISTRIBUTIONS = {
    "normal": stats.norm(scale=0.6),
    "t2": stats.t(2, scale=0.4),
    "extreme": stats.gumbel_l(loc=-0.6 * np.log(np.log(2)), scale=0.6),
}


def repeat(dataset, studies, *design):
    seeds = range(FIRST_SEED, FIRST_SEED + studies)
    return pd.DataFrame(Parallel()(delayed(dataset)(*design, seed) for seed in seeds))


def share(outcomes):
    """Return the rate of some outcomes, leaving out the studies that printed none."""
    given = outcomes.dropna()
    if given.empty:
        return "none printed"
    return f"{given.mean():.1%}" + (f" of {len(given)}" if len(given) < len(outcomes) else "")


def percent(shares):
    return shares.mean().map("{:.1%}".format).to_dict()


def covers(limits, truth):
    return (limits.iloc[:, 0] <= truth) & (truth <= limits.iloc[:, 1])


def recovery_dataset(errors, censoring, seed):
    data = simulate_study(400, errors, censoring, seed)
    model = SemiparamAFT.from_formula(FORMULA, data)
    fits = {
        "Default": model.fit(cov_type="none"),
        "Buckley-James": model.fit(censoring="buckley-james", cov_type="none"),
        "quadprog": model.fit("quadprog", cov_type="none"),
        "`km`": model.fit(censoring="km", cov_type="none"),
    }
    slopes = {name: fit.params["x"] for name, fit in fits.items()}
    defaults = fits["Default"], fits["Buckley-James"], fits["quadprog"]
    failed = sum(not fit.converged or abs(fit.params["x"] - 0.5) > 0.5 for fit in defaults)
    return {"censored": 1 - data.status.mean(), **slopes, "failed": failed}


def recovery(studies):
    designs = [("normal", kind) for kind in CENSORINGS]
    designs += [("t2", "early"), ("extreme", "very early")]
    for errors, censoring in designs:
        runs = repeat(recovery_dataset, studies, errors, censoring)
        slopes = runs.drop(columns=["censored", "failed"])
        yield {
            "Errors, censoring": f"{errors}, {censoring}",
            "Censored": f"{runs.censored.mean():.0%}",
            **{name: f"{one.mean():.3f} ± {one.sem():.3f}" for name, one in slopes.items()},
            "Diverged": str(runs.failed.sum()),
        }


def criteria_dataset(errors, censoring, seed):
    data = simulate_study(400, errors, censoring, seed)
    model = SemiparamAFT.from_formula(FORMULA, data)
    fitted = {
        f"`{name}`": model.fit(criterion=name, cov_type="none").predict(which="linear")
        for name in ("reml", "gacv", "acv", "cv")
    }
    return {name: np.mean((values - data["median"]) ** 2) for name, values in fitted.items()}


def criteria(studies):
    for design in [("normal", "long"), ("t2", "early"), ("normal", "very early")]:
        errors = repeat(criteria_dataset, studies, *design).mean()
        yield {"Errors, censoring": ", ".join(design)} | errors.map("{:.4f}".format).to_dict()


def coverage_dataset(n, errors, censoring, seed):
    data = simulate_study(n, errors, censoring, seed)
    model = SemiparamAFT.from_formula(FORMULA, data)
    # The smooth is centred over the rows, so b takes in the curve's mean there.
    truth = np.array([(data["median"] - 0.5 * data.x).mean(), 0.5])
    limits = model.fit().conf_int()
    covered = covers(limits, truth)
    return {
        "Censored": 1 - data.status.mean(),
        "b": covered["Intercept"],
        "β": covered["x"],
        "length": limits.loc["x"].diff().iloc[1],
    }


def coverage(studies):
    designs = [("normal", "long"), ("t2", "early"), ("extreme", "early"), ("normal", "very early")]
    for n in (100, 400):
        for errors, censoring in designs:
            runs = repeat(coverage_dataset, studies, n, errors, censoring)
            length = {"Length for β": f"{runs.pop('length').mean():.3f}"}
            design = {"Rows": str(n), "Errors, censoring": f"{errors}, {censoring}"}
            yield design | percent(runs) | length


def null_dataset(n, errors, censoring, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.standard_normal(n),
        "idle": rng.uniform(size=n),
        "straight": rng.uniform(size=n),
        "g": rng.choice(list("abc"), n),
    }
    median = 0.5 + 0.5 * columns["x"] + columns["straight"]
    time = np.exp(median + ERROR_DISTRIBUTIONS[errors](rng, n))
    data = observe(
        time, np.exp(CENSORING_DISTRIBUTIONS[censoring](rng, columns["x"])), columns, median
    )
    formula = "Surv(time, status) ~ x + g + s(idle) + s(straight)"
    fit = SemiparamAFT.from_formula(formula, data).fit()
    pvalues = {
        "Factor": fit.test_terms().loc["g", "pvalue"],
        "Factor, Wald": fit.wald_test_terms().table.loc["g", "pvalue"],
        "Any effect": fit.smooths.loc["s(idle)", "p_no_effect"],
        "Non-linearity": fit.smooths.loc["s(straight)", "p_linear"],
        "Constant effects": fit.spread_test["pvalue"],
    }
    return {name: pvalue < 0.05 for name, pvalue in pvalues.items()}


def tests(studies):
    for n, errors, censoring in [(200, "normal", "long"), (400, "extreme", "early")]:
        runs = repeat(null_dataset, studies, n, errors, censoring)
        yield {"Rows": str(n), "Errors, censoring": f"{errors}, {censoring}"} | percent(runs)


def bands_dataset(n, errors, censoring, seed):
    data = simulate_study(n, errors, censoring, seed)
    fit = SemiparamAFT.from_formula(FORMULA, data).fit()
    curve = fit.smooth_frame()
    truth = 0.7 * (np.sin(2 * np.pi * curve.z) - np.sin(2 * np.pi * data.z).mean())
    new, distribution = simulate_study(40, errors, "none", seed + 1_000_000), DISTRIBUTIONS[errors]
    median, prediction = new["median"].to_numpy(), fit.get_prediction(new, which="linear")
    limits, interval = prediction.summary_frame(), ["ci_lower", "ci_upper"]
    inside = distribution.cdf(limits[["obs_ci_lower", "obs_ci_upper"]].to_numpy() - median[:, None])
    times = np.exp(median[:, None] + distribution.ppf((np.arange(2000) + 0.5) / 2000))
    truths = {
        "Median": (limits, median),
        "Survival at 1.5": (prediction.survival(1.5), distribution.sf(np.log(1.5) - median)),
        "Mean up to 1.8": (prediction.rmst(1.8), np.minimum(times, 1.8).mean(axis=1)),
        "Median left at 1": (
            prediction.quantile(0.5, given=1),
            np.exp(median + distribution.isf(distribution.sf(-median) / 2)) - 1,
        ),
    }
    return {
        "Pointwise band": covers(curve[interval], truth).mean(),
        "Simultaneous band": covers(curve[["band_lower", "band_upper"]], truth).all(),
        "New time": np.diff(inside).mean(),
    } | {name: covers(table[interval], value).mean() for name, (table, value) in truths.items()}


def bands(studies):
    for n, errors, censoring in [
        (100, "normal", "long"),
        (100, "extreme", "early"),
        (400, "t2", "early"),
        (400, "normal", "very early"),
    ]:
        runs = repeat(bands_dataset, studies, n, errors, censoring)
        yield {"Rows": str(n), "Errors, censoring": f"{errors}, {censoring}"} | percent(runs)


def dispersion_dataset(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 2, 400)
    median = 1 + 0.5 * group
    time = np.exp(median + (0.5 + 0.5 * group) * rng.standard_normal(400))
    data = observe(time, rng.uniform(1.5, 4, 400), {"group": group}, median)
    formula = "Surv(time, status) ~ group"
    found = {"censored": 1 - data.status.mean()}
    for spread in SPREADS:
        fit = SemiparamAFT.from_formula(formula, data, dispersion=spread).fit()
        ratio, *limits = np.log(fit.time_ratios(quantile=0.5).iloc[0, :3])
        found |= {
            f"effect {spread}": ratio,
            f"covered {spread}": limits[0] <= 0.5 <= limits[1],
            f"flagged {spread}": fit.spread_test["pvalue"] < 0.05,
        }
    return found


def dispersion(studies):
    runs = repeat(dispersion_dataset, studies)
    for spread in SPREADS:
        effect = runs[f"effect {spread}"]
        yield {
            "`dispersion`": f"`{spread!r}`",
            "Effect": f"{effect.mean():.3f} ± {effect.sem():.3f}",
            "Covered": share(runs[f"covered {spread}"]),
            "Unequal scale is reported": share(runs[f"flagged {spread}"]),
        }


def hard_dataset(design, options, seed):
    """Return whether the interval covers, or else whether the test rejects."""
    trial = design(np.random.default_rng(seed))
    fit = trial.model().fit(**options)
    if trial.truth is None:
        pvalue = fit.wald_test_terms().table.loc[trial.term, "pvalue"]
        pvalues = {"outcome": pvalue, "score": fit.test_terms().loc[trial.term, "pvalue"]}
        return {name: np.nan if np.isnan(p) else float(p < 0.05) for name, p in pvalues.items()}
    lower, upper = fit.conf_int().loc[trial.term]
    return {
        "outcome": np.nan if np.isnan(lower) else float(lower <= trial.truth <= upper),
        "estimate": fit.params[trial.term],
        "se": fit.bse[trial.term],
    }


def hard(designs, heading, studies):
    for name, design in designs.items():
        # What the clusters cannot support is refused for its design, whatever the draw.
        runs = repeat(hard_dataset, 10, design, {})
        runs = runs if runs.outcome.isna().all() else repeat(hard_dataset, studies, design, {})
        row = {"Design": name, heading: share(runs.outcome)}
        if "score" in runs:
            row["Rejected by `test_terms`"] = share(runs.score)
        if "se" in runs:
            ratio = runs.se.mean() / runs.estimate.std()
            row["Standard error over true"] = "" if np.isnan(ratio) else f"{ratio:.2f}"
        yield row


def hard_intervals(studies):
    return hard(INTERVALS, "Covered", studies)


def hard_tests(studies):
    return hard(TESTS, "Rejected by `wald_test_terms`", studies)


def sharp_distributions(studies):
    return hard(SHARP_DISTRIBUTIONS, "Covered", studies)


def other_estimators(studies):
    for name, design in (INTERVALS | TESTS).items():
        # Every estimator tests its smooths on the likelihood, so one such design is enough.
        if not name.startswith("A smooth") or "twin" in name:
            yield {"Design": name} | {
                estimator: share(repeat(hard_dataset, studies, design, options).outcome)
                for estimator, options in OTHERS.items()
            }


def curve_dataset(design, seed):
    trial = design(np.random.default_rng(seed))
    at = np.linspace(*trial.data.z.quantile([0.005, 0.995]), 50)
    curve = trial.model().fit().smooth_frame(at=at)
    truth = trial.truth(at) - trial.truth(trial.data.z).mean()
    return {
        "Pointwise band": covers(curve[["ci_lower", "ci_upper"]], truth).mean(),
        "Simultaneous band": covers(curve[["band_lower", "band_upper"]], truth).all(),
    }


def hard_curves(studies):
    for name, design in CURVES.items():
        yield {"Design": name} | percent(repeat(curve_dataset, studies, design))


def search(studies):
    runs = repeat(search_dataset, studies, {})
    for outcome, heading in [("missed", "Interval misses"), ("rejected", "Test rejects")]:
        every = "all", runs[outcome].count(), runs[outcome].mean()
        for kind, count, rate in [every, *worst_kinds(runs, outcome, 5).to_numpy()]:
            yield {"Error": heading, "Kind": kind, "Studies": str(count), "Rate": f"{rate:.1%}"}


def worst(studies):
    for traits in WORST:
        runs = repeat(search_dataset, studies, traits)
        yield {name.capitalize(): str(traits[name]) for name in ("x", "spread", "rows", "law")} | {
            "Interval misses": share(runs.missed),
            "Test rejects": share(runs.rejected),
        }


def refits(studies):
    cases = {
        f"{n:,} simulated rows": (FORMULA, simulate_study(n, seed=FIRST_SEED))
        for n in (100, 400, 1000, 5000)
    } | {"`gbsg`": (GBSG, load_gbsg())}
    for name, case in cases.items():
        model = SemiparamAFT.from_formula(*case)
        ratios = model.fit(cov_type="full-bootstrap", n_boot=studies).bse / model.fit().bse
        yield {
            "Study": name,
            "Least": f"{ratios.min() - 1:+.1%}",
            "Most": f"{ratios.max() - 1:+.1%}",
        }


def seeds(studies):
    model = SemiparamAFT.from_formula(GBSG, load_gbsg())
    for name, options in ({"Default": {}} | OTHERS).items():
        errors = pd.DataFrame(model.fit(seed=seed, **options).bse for seed in range(studies))
        yield {"Estimator": name} | (errors.std() / errors.mean()).map("{:.2%}".format).to_dict()


SECTIONS = {
    section.__name__: section
    for section in (
        *(recovery, criteria, coverage, tests, bands, dispersion, hard_intervals, hard_tests),
        *(hard_curves, sharp_distributions, other_estimators, search, worst, refits, seeds),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--studies", type=int, default=500, help="for each row of a table")
    parser.add_argument("--jobs", type=int, default=-1, help="workers; by default all cores")
    parser.add_argument("--trial", action="store_true", help="print the tables and write nothing")
    arguments = parser.parse_args()
    for name in arguments.sections:
        with parallel_config(n_jobs=arguments.jobs):
            table = markdown(pd.DataFrame(SECTIONS[name](arguments.studies)))
        table += (
            f"\n\nFrom `python benchmarks/calibration.py {name} --studies {arguments.studies}`."
        )
        print(table, flush=True)
        if not arguments.trial:
            write_section("calibration.md", name, table)
