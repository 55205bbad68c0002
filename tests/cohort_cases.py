"""One simulated cohort as each kind of outcome, with a true and a null model."""

import numpy as np
import pandas as pd

from smaftsvm import SemiparamAFT


def simulate_cohort(n=200):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, n))
    time, end = np.exp(1 + x + 0.5 * rng.normal(size=n)), rng.uniform(2, 12, n)
    data = pd.DataFrame(
        {"x": x, "noise": noise, "stop": np.minimum(time, end), "status": time < end}
    )
    data["lower"] = np.floor(data["stop"])
    data["upper"] = (data["lower"] + 1).where(data["status"])
    return data.assign(id=np.arange(n), start=rng.uniform(0, 1, n))


def simulate_episodes():
    data = simulate_cohort().query("stop > start")
    cut = (data["start"] + data["stop"]) / 2
    return pd.concat([data.assign(start=cut), data.assign(stop=cut, status=False)])


CASES = {
    "right": ("stop, status", simulate_cohort(), {}),
    "delayed": ("start, stop, status", simulate_cohort().query("stop > start"), {}),
    "subjects": ("start, stop, status", simulate_episodes(), {"id": "id"}),
    "interval": ("lower, upper, type='interval2'", simulate_cohort(), {}),
}


def fit_candidates(outcome, data, options):
    return [
        SemiparamAFT.from_formula(f"Surv({outcome}) ~ {term}", data, **options).fit(cov_type="none")
        for term in ("x", "noise")
    ]
