"""Estimates and standard errors of effects that few rows identify."""

import numpy as np
import pandas as pd

from smaftsvm import SemiparamAFT


def fit_model(terms, log_time, log_end=np.inf, dispersion=None, **columns):
    data = pd.DataFrame(columns).assign(
        time=np.exp(np.minimum(log_time, log_end)), status=log_time <= log_end
    )
    formula = f"Surv(time, status) ~ {terms}"
    return SemiparamAFT.from_formula(formula, data, dispersion=dispersion).fit()


def test_a_small_groups_effect_is_stable_when_the_error_density_is_discontinuous():
    def iterate_errors():
        for seed in range(30):
            rng, x = np.random.default_rng(seed), 1.0 * (np.arange(500) < 25)
            v, error = rng.normal(size=500), 0.6 * (rng.exponential(size=500) - np.log(2))
            log_time = 0.3 * x + 0.3 * v + np.exp(0.3 * x) * error
            log_end = 0.3 - 0.2 * x + 0.7 * rng.normal(size=500)
            yield (
                fit_model("x + v + C(g)", log_time, log_end, x=x, v=v, g=np.arange(500) % 4).params[
                    "x"
                ]
                - 0.3
            )

    assert max(iterate_errors()) < 1


def test_a_small_groups_standard_error_reflects_bimodal_errors():
    def compute_mean_standard_error():
        standard_errors = []
        for seed in range(10):
            rng, x = np.random.default_rng(seed), 1.0 * (np.arange(300) < 10)
            log_time = rng.choice([-0.7, 0.7], 300) + 0.3 * rng.normal(size=300)
            standard_errors.append(fit_model("x", log_time, dispersion="1", x=x).bse["x"])
        return np.mean(standard_errors)

    # Least squares would give 0.24, and a known mode for each row 0.095.
    assert 1.5 * 0.095 < compute_mean_standard_error() < 0.24


def test_estimating_a_small_groups_scale_widens_its_interval_like_students_t():
    rng, x = np.random.default_rng(0), 1.0 * (np.arange(400) < 10)
    log_time = 0.6 * rng.normal(size=400)
    log_time[:10] *= 0.6 / log_time[:10].std()
    tables = (
        fit_model("x", log_time, dispersion=variant, x=x).time_ratios(quantile=0.5)
        for variant in ("1", None)
    )
    known, estimated = (np.log(table.ci_upper["x"] / table.ci_lower["x"]) for table in tables)
    # Student's t on 10 to 20 degrees of freedom is 5% to 12% wider than the normal.
    assert 1.05 < estimated / known < 1.2


def test_a_high_leverage_row_with_a_large_scale_does_not_dominate_the_effect():
    rng = np.random.default_rng(0)
    x = np.append(rng.exponential(size=399), 60.0)
    log_time = 0.3 * x + 0.6 * np.exp(0.3 * x.clip(max=4)) * np.log(
        rng.exponential(size=400) / 0.693
    )
    results = fit_model("x", log_time, 1 + rng.normal(size=400), dispersion="x", x=x)
    assert abs(results.params["x"] - 0.3) < 0.2 and results.bse["x"] < 0.15


def test_a_scale_effect_is_found_among_many_null_columns():
    rng = np.random.default_rng(0)
    columns = {f"v{j}": rng.normal(size=400) for j in range(60)} | {"g": np.arange(400) % 2}
    log_time = 1 + 0.5 * columns["g"] + 0.5 * np.exp(0.6 * columns["v0"]) * rng.normal(size=400)
    log_end = np.log(rng.uniform(1.5, 5, 400))

    def fit_with_dispersion(dispersion=None):
        return fit_model(" + ".join(columns), log_time, log_end, dispersion, **columns)

    default = fit_with_dispersion()
    slopes = np.log(default.spread_ratios()["spread_ratio"]).abs()
    assert slopes["v0"] > 0.3 and slopes.idxmax() == "v0"
    assert 1.05 < default.bse["g"] / fit_with_dispersion("v0").bse["g"] < 2
