"""Huang and Harrington's Tables 1 and 2: 50 samples of one design for each p, ρ and error law."""

from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import report

from smaftsvm import PLSAFT, BuckleyJames, InputError
from smaftsvm.datasets import simulate_huang_harrington
from smaftsvm.estimators.loss_based.rows import Rows
from smaftsvm.estimators.regularized.imputation import Regression
from smaftsvm.estimators.regularized.rules import Components
from smaftsvm.estimators.regularized.space import rotate

RESULTS = Path(__file__).parent / "results" / "papers-huang-harrington.csv"
OTHER_DESIGNS = RESULTS.with_name("papers-huang-harrington-designs.csv")
SAMPLES, MAX_COMPONENTS = 50, 8
DESIGNS, SAMPLES_PER_DESIGN = 19, 5
CELLS = list(product((0.0, 0.3), (10, 25, 40, 50, 100)))
FIXED = [f"k={count}" for count in range(1, MAX_COMPONENTS + 1)]
HALVED = (25, 40)  # Where the chapter found that PLS at least halves the error.
COLUMNS = ("BJ", "Optimal", "Dominant", "CV")

# In the order of CELLS: the mean squared error of each column, then its standard error.
TABLE_1 = [
    ("0.103 (0.008)", "0.060 (0.004)", "0.060 (0.004)", "0.063 (0.004)"),
    ("0.487 (0.030)", "0.187 (0.008)", "0.195 (0.007)", "0.204 (0.010)"),
    ("2.298 (0.209)", "0.222 (0.010)", "0.235 (0.009)", "0.243 (0.011)"),
    ("", "0.452 (0.014)", "0.517 (0.021)", "0.542 (0.022)"),
    ("", "1.136 (0.026)", "1.176 (0.028)", "1.287 (0.027)"),
    ("0.135 (0.011)", "0.069 (0.004)", "0.082 (0.006)", "0.093 (0.006)"),
    ("0.590 (0.057)", "0.181 (0.004)", "0.191 (0.001)", "0.223 (0.009)"),
    ("3.242 (0.350)", "0.288 (0.007)", "0.307 (0.013)", "0.326 (0.011)"),
    ("", "0.298 (0.009)", "0.301 (0.009)", "0.373 (0.018)"),
    ("", "0.738 (0.016)", "0.749 (0.016)", "0.912 (0.028)"),
]
# The optimal, dominant and cross-validated numbers of components.
TABLE_1_COMPONENTS = [
    *("1.2, 1, 1.2", "1.4, 1, 1.2", "1.5, 1, 1.2", "2.4, 2, 1.6", "3.6, 3, 2.1"),
    *("1.9, 2, 1.7", "1.8, 1, 1.5", "1.9, 2, 1.6", "1.9, 2, 1.8", "3.6, 3, 5.4"),
]
TABLE_2_CV = (0.065, 0.209, 0.378, 0.417, 1.053, 0.086, 0.264, 0.363, 0.336, 0.706)
PUBLISHED = {"extreme": TABLE_1, "normal": [("", "", "", f"{cv:.3f}") for cv in TABLE_2_CV]}


def effect_error(sample, slopes):
    truth = sample.coefficients
    return np.mean((sample.validation[truth.index].to_numpy() @ (slopes - truth.to_numpy())) ** 2)


def build(model, sample):
    return model.from_formula("Surv(time, status) ~ .", sample.training.drop(columns="median"))


def fixed_errors(model, sample):
    """Return the error of each number of components, from the one path that `fit(k)` follows."""
    dataset = model.prepared.dataset
    linear, space = rotate(dataset)
    rules = [Components(count + 1) for count in range(MAX_COMPONENTS)]
    path = Regression(Rows.of(dataset), space).fit_path(rules)
    slopes = space.to_columns(linear, np.array([fit.slopes for fit in path])) / linear.scale
    return {name: effect_error(sample, row) for name, row in zip(FIXED, slopes, strict=True)}


def shrunken_fits(pls, linear):
    return {
        "CV": pls.fit(criterion="leave-two-out", cov_type="none"),
        "Default": pls.fit(cov_type="none"),
        "Ridge": linear.fit("cv", cov_type="none"),
    }


def sample_errors(sample):
    pls, linear = build(PLSAFT, sample), build(BuckleyJames, sample)
    fits = shrunken_fits(pls, linear)
    with suppress(InputError):  # Fewer events than coefficients.
        fits["BJ"] = linear.fit(cov_type="none")
    row = fixed_errors(pls, sample) | {"components": fits["CV"].settings["n_components"]}
    log_time = np.log(sample.validation["time"])
    for name, results in fits.items():
        row[name] = effect_error(sample, results.params.to_numpy()[1:])
        predicted = results.predict(sample.validation, which="linear")
        row[f"{name} absolute"] = np.abs(log_time - predicted).mean()
    return row | {"Truth absolute": np.abs(log_time - sample.validation["median"]).mean()}


def measure():
    rows = []
    for errors, (rho, p) in product(PUBLISHED, CELLS):
        for seed in range(SAMPLES):
            measured = sample_errors(simulate_huang_harrington(p, rho, errors, seed))
            rows.append({"errors": errors, "rho": rho, "p": p, "seed": seed, **measured})
        print(f"Huang and Harrington, {errors} errors, ρ = {rho}, p = {p}: done", flush=True)
    pd.DataFrame(rows).to_csv(RESULTS, index=False, float_format="%.4g")
    measure_other_designs()


def design_errors(sample):
    pls = build(PLSAFT, sample)
    row = {"Optimal": min(fixed_errors(pls, sample).values())}
    if len(sample.coefficients) in HALVED:
        linear = build(BuckleyJames, sample)
        fits = shrunken_fits(pls, linear)
        with suppress(InputError):
            fits["BJ"] = linear.fit(cov_type="none")
        row |= {name: effect_error(sample, fit.params.to_numpy()[1:]) for name, fit in fits.items()}
    return row


def measure_other_designs():
    """Show how much of a difference from Table 1 the draw of the design can explain."""
    rows = []
    for (rho, p), design in product(CELLS, range(1, DESIGNS + 1)):
        for seed in range(design * SAMPLES_PER_DESIGN, (design + 1) * SAMPLES_PER_DESIGN):
            measured = design_errors(
                simulate_huang_harrington(p, rho, seed=seed, design_seed=design)
            )
            rows.append({"rho": rho, "p": p, "design": design, **measured})
    pd.DataFrame(rows).to_csv(OTHER_DESIGNS, index=False, float_format="%.4g")


def with_error(values):
    values = values.dropna()
    if values.empty:
        return ""
    fewer = f" on {len(values)}" if len(values) < SAMPLES else ""
    return f"{values.mean():.3f} ({values.sem():.3f}){fewer}"


def ratio_to_plain(samples):
    """Return CV's mean error over BJ's, where both were fitted, with its delta-method error."""
    paired = samples.dropna(subset="BJ")
    if paired.empty:
        return ""
    ratio = paired["CV"].mean() / paired["BJ"].mean()
    error = (paired["CV"] - ratio * paired["BJ"]).sem() / paired["BJ"].mean()
    return f"{ratio:.2f} ({error:.2f})"


def cells_of(results, errors):
    """Yield each cell's labels and samples, with the optimal and dominant columns added."""
    for rho, p in CELLS:
        cell = results[
            (results["errors"] == errors) & (results["rho"] == rho) & (results["p"] == p)
        ]
        cell = cell.assign(
            Optimal=cell[FIXED].min(axis=1), Dominant=cell[cell[FIXED].mean().idxmin()]
        )
        yield {"ρ": f"{rho:g}", "p": f"{p}"}, cell


def squared_error_table(results, errors):
    rows = []
    for (labels, cell), published in zip(cells_of(results, errors), PUBLISHED[errors], strict=True):
        rows.append(labels | {"Source": "published"} | dict(zip(COLUMNS, published, strict=True)))
        ours = {name: with_error(cell[name]) for name in (*COLUMNS, "Default", "Ridge")}
        rows.append({"Source": "ours"} | ours | {"CV / BJ": ratio_to_plain(cell)})
    return pd.DataFrame(rows).fillna("")


def design_table(results):
    designs, rows = pd.read_csv(OTHER_DESIGNS).groupby(["rho", "p"]), []
    for place, (labels, cell) in enumerate(cells_of(results, "extreme")):
        fixed, samples = cell[FIXED].to_numpy(), designs.get_group(CELLS[place])
        others = samples.groupby("design")["Optimal"].mean()
        optimal, dominant = fixed.argmin(axis=1).mean() + 1, fixed.mean(axis=0).argmin() + 1
        rows.append(
            labels
            | {
                "Components, published": TABLE_1_COMPONENTS[place],
                "Components, ours": f"{optimal:.1f}, {dominant}, {cell['components'].mean():.1f}",
                "Optimal error, published": TABLE_1[place][1].split()[0],
                "Other designs: mean (range)": (
                    f"{others.mean():.3f} ({others.min():.3f} to {others.max():.3f})"
                ),
            }
        )
    return pd.DataFrame(rows)


def fresh_design_table():
    """Return the errors over the other designs, with standard errors between designs."""
    designs, rows = pd.read_csv(OTHER_DESIGNS).groupby(["rho", "p"]), []
    for (rho, p), published in zip(CELLS, TABLE_1, strict=True):
        if p in HALVED:
            samples = designs.get_group((rho, p))
            means = samples.groupby("design").mean()
            ours = {
                name: f"{means[name].mean():.3f} ({means[name].sem():.3f})"
                for name in ("CV", "Default", "Ridge")
            }
            labels = {"ρ": f"{rho:g}", "p": f"{p}", "CV, published": published[3].split()[0]}
            rows.append(labels | ours | {"CV / BJ": ratio_to_plain(samples)})
    return pd.DataFrame(rows)


def absolute_error_table(results):
    names = {name: name for name in ("BJ", "CV", "Default", "Ridge")} | {"Truth": "True median"}
    return pd.DataFrame(
        {"Errors": errors}
        | labels
        | {title: with_error(cell[f"{name} absolute"]) for name, title in names.items()}
        for errors in PUBLISHED
        for labels, cell in cells_of(results, errors)
    )


def publish():
    results = pd.read_csv(RESULTS)
    tables = {errors: squared_error_table(results, errors) for errors in PUBLISHED}
    tables |= {"designs": design_table(results), "absolute": absolute_error_table(results)}
    tables["fresh-designs"] = fresh_design_table()
    for name, table in tables.items():
        report.write_section("papers.md", name, report.markdown(table))
