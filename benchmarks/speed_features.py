"""Our own times for what has no peer in the benchmark, on a small study and a large one."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from speed_timing import FORMULA, LINEAR, OUTCOME, duration, median_seconds, simulate

from smaftsvm import AFTResults, SemiparamAFT, compare_models
from smaftsvm.sklearn import AFTRegressor

LARGE = 100_000
TIMES = [0.5, 1, 2, 3, 5]


def wide_dataset(rows):
    """Add 200 inputs, of which ten have a curved effect, arms, sites and clusters of ten."""
    rng = np.random.default_rng(1)
    inputs = pd.DataFrame(rng.uniform(size=(rows, 200))).add_prefix("w")
    dataset = simulate(rows).assign(arm=rng.choice(["a", "b"], rows), clinic=np.arange(rows) // 10)
    dataset["site"] = rng.choice([f"site {k}" for k in range(50)], rows)
    dataset["time"] *= np.exp(0.2 * np.cos(4 * inputs.iloc[:, :10]).sum(axis=1))
    entry = dataset["time"] * rng.uniform(0, 0.5, rows)
    upper = (1.3 * dataset["time"]).where(dataset["status"] == 1)
    return dataset.assign(entry=entry, upper=upper).join(inputs)


def fit(dataset, terms=f"{LINEAR} + s(z)", outcome=OUTCOME, options=None, **design):
    model = SemiparamAFT.from_formula(f"{outcome} ~ {terms}", dataset, **design)
    results = model.fit(**options or {})
    str(results.summary())
    return results


def fitting_calls(dataset):
    def joined(template, count, separator=" + "):
        return separator.join(template.format(index) for index in range(count))

    formulas = {
        "One smooth": f"{LINEAR} + s(z)",
        "5 smooths": f"{LINEAR} + s(z) + {joined('s(w{})', 4)}",
        "10 smooths": f"{LINEAR} + s(z) + {joined('s(w{})', 9)}",
        "A kernel of 2 inputs": f"{LINEAR} + s(z, w0)",
        "A kernel of 20 inputs": f"{LINEAR} + s(z, {joined('w{}', 19, ', ')})",
        "200 linear columns": f"{LINEAR} + {joined('w{}', 197)} + s(z)",
        "A smooth with 50 `by` levels": f"{LINEAR} + site + s(z, by=site)",
        "`re()` with a level for each ten rows": f"{LINEAR} + s(z) + re(clinic)",
    }
    return {name: partial(fit, dataset, terms) for name, terms in formulas.items()} | {
        "`dispersion`": partial(fit, dataset, dispersion="arm"),
        "Clusters": partial(fit, dataset, groups="clinic"),
        "Delayed entry": partial(fit, dataset, outcome="Surv(entry, time, status)"),
        "Intervals": partial(fit, dataset, outcome='Surv(time, upper, type="interval2")'),
        "`cure`": partial(fit, dataset, cure="arm"),
        "quadprog": partial(fit, dataset, options={"method": "quadprog"}),
        "Gehan's ranks": partial(fit, dataset, options={"loss": "gehan"}),
        "`shrink=True`": partial(fit, dataset, options={"shrink": True}),
    }


def prediction_calls(dataset, results):
    pair = {"line": fit(dataset, f"{LINEAR} + z"), "curve": results}
    return {
        "`compare_models` on two fits": lambda: compare_models(pair),
        "Medians": lambda: results.predict(dataset),
        "Medians with intervals": lambda: results.get_prediction(dataset).summary_frame(),
        "3 quantiles": lambda: results.predict_quantile(dataset, [0.25, 0.5, 0.75]),
        "Survival at 5 times": lambda: results.predict_survival(dataset, TIMES),
        "The same with intervals": lambda: results.get_prediction(dataset).survival(TIMES),
        "Restricted mean": lambda: results.predict_rmst(dataset, 3),
        "Restricted mean with intervals": lambda: results.get_prediction(dataset).rmst(3),
        "Median remaining life": lambda: results.predict_quantile(dataset, 0.5, given=1),
        "Standardised risks at 5 times": lambda: results.get_standardized({"x3": [0, 1]}).risk(
            TIMES
        ),
        "Residuals": results.residuals,
        "Concordance": results.concordance,
        "Brier score at 5 times": lambda: results.brier_score(times=TIMES),
        "A smooth with its bands": results.smooth_frame,
    }


def plot_calls(dataset, results):
    def draw(plot, *arguments, **options):
        figure = Figure()
        plot(*arguments, ax=figure.subplots(), **options)
        figure.savefig(io.BytesIO(), format="png")

    surface = fit(dataset, f"{LINEAR} + s(z, w0)")
    return {
        "Plot of a smooth": partial(draw, results.plot.smooth),
        "Plot of a surface": partial(draw, surface.plot.surface),
        "Forest plot": partial(draw, results.plot.forest),
        "Plot of GACV": partial(draw, results.plot.tuning),
        "Plot of residuals by group": partial(draw, results.plot.residuals, by="x3"),
        "Plot of 3 survival curves": partial(draw, results.plot.survival, dataset.head(3)),
    }


def estimator_calls(dataset):
    estimator = AFTRegressor(FORMULA.partition("~")[2])
    covariates = dataset[["x1", "x2", "x3", "z"]]
    outcome = np.rec.fromarrays([dataset["status"] == 1, dataset["time"]], names="event,time")
    return {
        "scikit-learn `fit`": lambda: estimator.fit(covariates, outcome),
        "scikit-learn `predict`": lambda: estimator.predict(covariates),
        "scikit-learn `score`": lambda: estimator.score(covariates, outcome),
    }


def time_features(rows):
    dataset = wide_dataset(rows)
    results = fit(dataset)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model")
        calls = (
            fitting_calls(dataset)
            | prediction_calls(dataset, results)
            | plot_calls(dataset, results)
        )
        calls |= {"`save`": partial(results.save, file), "`load`": partial(AFTResults.load, file)}
        calls |= estimator_calls(dataset)
        return {name: duration(median_seconds(call)) for name, call in calls.items()}


def features(sizes):
    sizes = sorted({sizes[0], min(sizes[-1], LARGE)})
    table = pd.DataFrame({f"{rows:,} rows": time_features(rows) for rows in sizes})
    return table.reset_index(names="Work")
