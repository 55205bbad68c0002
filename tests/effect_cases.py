"""One confounded cohort, fitted with every kind of outcome, estimator and weight."""

from functools import cache

import numpy as np
import pandas as pd

from smaftsvm import PLSAFT, BuckleyJames, SemiparamAFT


def simulate_cohort(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    arm = 1 * (rng.normal(size=n) + x > 0)
    event_time = np.exp(1 + 0.5 * arm + 0.5 * x + 0.6 * rng.normal(size=n))
    end = np.floor(rng.uniform(3, 13, n))
    data = pd.DataFrame({"arm": arm, "x": x, "g": g, "time": np.minimum(event_time, end)})
    data["status"], data["lower"] = event_time < end, np.floor(data["time"])
    data["upper"] = (data["lower"] + 1).where(data["status"])
    data["start"], data["count"] = rng.uniform(-1, 2, n).clip(0), rng.integers(1, 4, n)
    return data.assign(id=np.arange(n), site=np.arange(n) % 25, w=rng.uniform(0.3, 3, n))


def split_episodes(data):
    cut = (data["start"] + data["time"]) / 2
    return pd.concat([data.assign(start=cut), data.assign(time=cut, status=False)])


DATA = simulate_cohort()
TRUNCATED = DATA.query("time > start")
CURE_DATA = DATA.assign(
    time=DATA["time"].where(DATA["id"] % 3 > 0, 40 + DATA["w"]),
    status=DATA["status"] & (DATA["id"] % 3 > 0),
)
RIGHT_CENSORED = "time, status"
CASES = {
    "plain": (SemiparamAFT, RIGHT_CENSORED, DATA, {}, {}),
    "delayed": (SemiparamAFT, "start, time, status", TRUNCATED, {}, {}),
    "subjects": (SemiparamAFT, "start, time, status", split_episodes(TRUNCATED), {"id": "id"}, {}),
    "interval": (SemiparamAFT, "lower, upper, type='interval2'", DATA, {}, {}),
    "cure": (SemiparamAFT, RIGHT_CENSORED, CURE_DATA, {"cure": "arm"}, {}),
    "clusters": (SemiparamAFT, RIGHT_CENSORED, DATA, {"groups": "site"}, {}),
    "sampling": (SemiparamAFT, RIGHT_CENSORED, DATA, {"weights": "w"}, {}),
    "frequency": (
        SemiparamAFT,
        RIGHT_CENSORED,
        DATA,
        {"weights": "count", "weight_type": "frequency"},
        {},
    ),
    "shrink": (SemiparamAFT, RIGHT_CENSORED, DATA, {}, {"shrink": True}),
    "huber": (SemiparamAFT, RIGHT_CENSORED, DATA, {}, {"loss": "huber"}),
    "buckley-james": (BuckleyJames, RIGHT_CENSORED, DATA, {}, {}),
    "pls": (PLSAFT, RIGHT_CENSORED, DATA, {}, {}),
}


@cache
def fit_case(case, terms="arm + x + g"):
    model, outcome, data, options, fit_options = CASES[case]
    return model.from_formula(f"Surv({outcome}) ~ {terms}", data, **options).fit(
        n_boot=60, **fit_options
    )
