"""Coverage and speed of standardised effects, contrasts, pooling and the likelihood-ratio test.

python benchmarks/effects.py coverage|size|speed [--studies 200] [--write]
"""

import argparse
import subprocess
import tempfile
import time
import tracemalloc
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from report import markdown, write_section
from scipy.optimize import brentq
from scipy.special import expit, ndtr
from speed_timing import FORMULA, simulate

import smaftsvm
from smaftsvm import SemiparamAFT
from smaftsvm.evaluation.likelihood_ratio import likelihood_columns

ROWS, TIME, SIGMA, RIVAL_RATE = 500, 3.0, 0.7, 0.1
MODEL = "~ arm * g + x + s(z)"
ARMS = {"arm": [0, 1]}
SITE_EFFECTS = np.array([0.0, 0.2, -0.2, 0.1])


def people(rng, rows, clusters=None):
    """Return subjects whose treatment follows covariates that also prolong life."""
    cluster = np.arange(rows) % (clusters or rows)
    x = (rng.normal(size=rows) + rng.normal(size=rows)[cluster]) / np.sqrt(2)
    z, g = rng.uniform(size=rows), rng.integers(2, size=rows)
    arm = 1 * (rng.uniform(size=rows) < expit(0.8 * x + z - 0.5))
    site = rng.integers(len(SITE_EFFECTS), size=rows)
    return pd.DataFrame({"arm": arm, "g": g, "x": x, "z": z, "site": site, "cluster": cluster})


def location(frame, arm):
    return 0.7 + arm * (0.3 + 0.3 * frame.g) + 0.6 * frame.x + 0.5 * np.sin(5 * frame.z)


def followed(rng, frame, extra=0.0, shared=0.0):
    errors = rng.normal(size=(2, len(frame)))
    errors = np.sqrt(1 - shared) * errors[0] + np.sqrt(shared) * errors[1][frame.cluster]
    life = np.exp(location(frame, frame.arm) + extra + SIGMA * errors)
    end = rng.uniform(1, 10, len(frame))
    return frame.assign(life=life, time=np.minimum(life, end), status=life < end)


@cache
def truth():
    """Return each quantity under both arms, from 300,000 subjects."""
    frame, found = people(np.random.default_rng(0), 300_000), defaultdict(list)
    grid = np.linspace(0, TIME, 121)
    middles = (grid[1:] + grid[:-1]) / 2
    for arm in (0, 1):
        centre = location(frame, arm).to_numpy()

        def alive(t, centre=centre):
            return ndtr((centre - np.log(t)) / SIGMA).mean()

        curve = np.array([1.0, *map(alive, grid[1:])])
        found["survival"].append(curve[-1])
        found["risk"].append(1 - curve[-1])
        found["rmst"].append((curve[1:] + curve[:-1]).mean() / 2 * TIME)
        found["quantile"].append(brentq(lambda t, alive=alive: alive(t) - 0.5, 0.1, 50))
        found["incidence"].append(-np.diff(curve) @ np.exp(-RIVAL_RATE * middles))
    return {name: np.array(values) for name, values in found.items()}


def covers(table, value, prefix="ci"):
    return ((table[f"{prefix}_lower"] <= value) & (value <= table[f"{prefix}_upper"])).to_numpy()


def standardized(method, name, point):
    values = truth()[name]
    level = method(point)
    level = level[level["cause"] == "own"] if "cause" in level else level
    yield f"{name}, untreated", covers(level, values)[0]
    yield f"{name}, treated", covers(level, values)[1]
    for contrast, value in (
        ("difference", values[1] - values[0]),
        ("ratio", values[1] / values[0]),
    ):
        yield f"{name} {contrast}", covers(method(point, contrast), value)[0]


def fit(formula, frame, **options):
    return SemiparamAFT.from_formula(formula, frame, **options).fit()


def effects_of(results, names=("risk", "rmst", "quantile")):
    population = results.get_standardized(ARMS)
    for name in names:
        yield from standardized(
            getattr(population, name), name, 0.5 if name == "quantile" else TIME
        )
    table = results.compare_levels("arm", by="g")
    yield "subgroup's ratio", covers(table, np.exp([0.3, 0.6])).mean()


def plain(rng):
    frame = followed(rng, people(rng, ROWS))
    yield from effects_of(fit(f"Surv(time, status) {MODEL}", frame))


def clusters(rng):
    frame = followed(rng, people(rng, ROWS, clusters=40), shared=0.3)
    yield from effects_of(fit(f"Surv(time, status) {MODEL}", frame, groups="cluster"), ["risk"])


def weights(rng):
    frame = followed(rng, people(rng, 2 * ROWS))
    probability = 0.2 + 0.6 * expit(2 * frame.x)
    frame = frame.assign(w=1 / probability)[rng.uniform(size=len(frame)) < probability]
    yield from effects_of(fit(f"Surv(time, status) {MODEL}", frame, weights="w"), ["risk"])


def intervals(rng):
    frame = followed(rng, people(rng, ROWS))
    end = np.floor(rng.uniform(2, 10, ROWS))
    seen = frame.life < end
    frame["lower"] = np.where(seen, np.floor(frame.life), end)
    frame["upper"] = (frame.lower + 1).where(seen)
    yield from effects_of(fit(f"Surv(lower, upper, type='interval2') {MODEL}", frame), ["risk"])


def competing(rng):
    frame = followed(rng, people(rng, ROWS))
    rival = rng.exponential(1 / RIVAL_RATE, ROWS)
    frame["cause"] = np.where(rival < frame.time, 2, frame.status)
    frame["time"] = np.minimum(frame.time, rival)
    fits = {
        "own": fit(f"Surv(time, cause == 1) {MODEL}", frame),
        "rival": fit("Surv(time, cause == 2) ~ arm + x", frame),
    }
    yield from standardized(smaftsvm.standardized_incidence(fits, ARMS).risk, "incidence", TIME)


def contrasts(rng):
    frame = people(rng, ROWS)
    frame = followed(rng, frame, extra=SITE_EFFECTS[frame.site])
    results = fit("Surv(time, status) ~ arm * g + x + C(site) + s(z, by=arm)", frame)
    later, earlier = np.triu_indices(len(SITE_EFFECTS), 1)[::-1]
    ratios = np.exp(SITE_EFFECTS[later] - SITE_EFFECTS[earlier])
    yield "all pairs at once", covers(results.compare_levels("site", pairwise=True), ratios).all()
    table, ratio = results.compare_levels("arm", by="z"), np.exp(0.3 + 0.3 * frame.g.mean())
    yield "ratio along z, pointwise", covers(table, ratio).mean()
    yield "ratio along z, band", covers(table, ratio, "band").all()
    yield "no interaction with z kept", table["interaction_pvalue"].iloc[0] > 0.05


def imputed(rng, copies=5):
    """Impute three in ten values of x from their true law, given the treatment and outcome."""
    frame = followed(rng, people(rng, ROWS))
    absent, grid = rng.uniform(size=ROWS) < 0.3, np.linspace(-4, 4, 161)[:, None]
    own = frame[absent]
    centre = location(own.assign(x=0.0), own.arm).to_numpy() + 0.6 * grid
    residual = (np.log(own.time.to_numpy()) - centre) / SIGMA
    treated = expit(0.8 * grid + own.z.to_numpy() - 0.5)
    distribution = np.exp(-(grid**2) / 2) * np.where(own.arm, treated, 1 - treated)
    distribution = (
        distribution * np.where(own.status, np.exp(-(residual**2) / 2), ndtr(-residual))
    ).cumsum(axis=0)
    fits = []
    for _ in range(copies):
        filled = frame.copy()
        filled.loc[absent, "x"] = grid[
            (distribution < rng.uniform(size=len(own)) * distribution[-1]).sum(axis=0), 0
        ]
        fits.append(fit(f"Surv(time, status) {MODEL}", filled))
    pooled = smaftsvm.pool(fits)
    yield "coefficient", covers(pooled.time_ratios().loc[["x"]], np.exp(0.6))[0]
    yield from effects_of(pooled, ["risk"])


DESIGNS = [plain, clusters, weights, intervals, competing, contrasts, imputed]


def coverage(studies, first_seed):
    rows = []
    for design in DESIGNS:
        hits = defaultdict(list)
        for seed in range(first_seed, first_seed + studies):
            for name, hit in design(np.random.default_rng(seed)):
                hits[name].append(hit)
        listed = "; ".join(f"{name} {100 * np.mean(own):.1f}" for name, own in hits.items())
        rows.append({"Studies": design.__name__, "Coverage, %": listed})
        print(rows[-1], flush=True)
    return pd.DataFrame(rows)


def size(studies, first_seed):
    """Return how often the likelihood-ratio test rejects a true smaller model at 5%."""
    larger = {"one column": "x + z + w", "five levels": "x + z + C(site)", "a curve": "x + s(z)"}
    rejected = defaultdict(list)
    for seed in range(first_seed, first_seed + studies):
        rng, rows = np.random.default_rng(seed), (150, 500)[seed % 2]
        frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("xzw"))
        errors = [rng.normal(size=rows), np.log(rng.exponential(size=rows))][seed // 2 % 2]
        life = np.exp(0.5 * frame.x + 0.2 * frame.z + SIGMA * errors)
        end = rng.exponential(3, rows)
        frame = frame.assign(time=np.minimum(life, end), status=life < end)
        frame["site"] = rng.integers(5, size=rows)
        for spread, dispersion in (("learned", None), ("equal", "1")):
            small, *others = (
                SemiparamAFT.from_formula(
                    f"Surv(time, status) ~ {terms}", frame, dispersion=dispersion
                ).fit(cov_type="none")
                for terms in ("x + z", *larger.values())
            )
            for name, large in zip(larger, others, strict=True):
                columns = likelihood_columns([small.record, large.record], [small.aic, large.aic])
                rejected[spread, name].append(columns["lr_pvalue"][1] < 0.05)
    shares = pd.Series({key: f"{100 * np.mean(own):.1f}%" for key, own in rejected.items()})
    return shares.unstack()[list(larger)].rename_axis("Spread").reset_index()


R_TIMES = """
suppressMessages(library(flexsurv))
study <- read.csv(commandArgs(TRUE)[1])
seconds <- function(call) sum(system.time(call)[1:2])
cat(seconds(survreg(Surv(time, status) ~ x1 + x2 + x3 + pspline(z), study, dist = "lognormal")), "")
if (nrow(study) > 10000) cat("nan") else {
  fit <- flexsurvreg(
    Surv(time, status) ~ x1 + x2 + x3 + splines::ns(z, 4), data = study, dist = "lnorm"
  )
  at <- list(list(x3 = 0), list(x3 = 1))
  setTimeLimit(cpu = 5)
  started <- proc.time()
  done <- try(standsurv(fit, study, at = at, t = seq(0.1, 10, 0.1), ci = TRUE), silent = TRUE)
  spent <- sum((proc.time() - started)[1:2])
  cat(if (inherits(done, "try-error")) -spent else spent)
}
"""


def speed(*_):
    """Time two standardised curves with limits at 100 times, after the fit."""
    rows = []
    for count in (1_000, 10_000, 100_000):
        dataset = simulate(count).astype({"status": int})
        results = fit(FORMULA, dataset)

        def curves(results=results):
            start = time.process_time()
            results.get_standardized({"x3": [0, 1]}).survival(np.linspace(0.1, 10, 100))
            return time.process_time() - start

        seconds = np.median([curves() for _ in range(3)])
        tracemalloc.start()
        curves()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        with tempfile.TemporaryDirectory() as folder:
            dataset.to_csv(Path(folder, "study.csv"))
            Path(folder, "times.R").write_text(R_TIMES)
            printed = subprocess.check_output(["Rscript", "times.R", "study.csv"], cwd=folder)
        survreg, standsurv = map(float, printed.split()[-2:])
        stopped = "stopped after " * (standsurv < 0)
        rows.append(
            {
                "Rows": f"{count:,}",
                "smaftsvm": f"{seconds:.2f} s",
                "Its memory": f"{peak:.0f} MB",
                "`standsurv`": "not run"
                if np.isnan(standsurv)
                else f"{stopped}{abs(standsurv):.0f} s",
                "One `survreg` fit": f"{survreg:.2f} s",
            }
        )
        print(rows[-1], flush=True)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parts = {"coverage": coverage, "size": size, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--write", action="store_true", help="rewrite the table in the manual")
    arguments = parser.parse_args()
    text = markdown(parts[arguments.part](arguments.studies, arguments.first_seed))
    print(text)
    if arguments.write:
        write_section("effects.md", arguments.part, text)
