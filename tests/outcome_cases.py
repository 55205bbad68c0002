"""One small dataset of each kind of outcome, in which g lengthens time by exp(0.5)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from smaftsvm import SemiparamAFT

START_STOP, INTERVAL = "Surv(start, stop, status)", 'Surv(lower, upper, type="interval2")'


class Case(NamedTuple):
    outcome: str
    data: pd.DataFrame
    options: dict

    def model(self, terms="g + x", data=None, model=SemiparamAFT, **options):
        data = self.data if data is None else data
        return model.from_formula(f"{self.outcome} ~ {terms}", data, **self.options | options)


def simulate_subjects(seed, n=200, cured=(0.0, 0.0), end=(2, 9)):
    """Return right-censored subjects with their true `time`; `cured` has the cure fractions."""
    rng = np.random.default_rng(seed)
    g, x, z = rng.integers(0, 2, n), rng.normal(size=n), rng.uniform(size=n)
    time = np.exp(1 + 0.5 * g - 0.3 * x + 0.5 * rng.normal(size=n))
    time[rng.uniform(size=n) < np.take(cured, g)] = np.inf
    stop = np.minimum(time, rng.uniform(*end, n))
    columns = {"g": g, "x": x, "z": z, "time": time, "stop": stop, "status": time == stop}
    labels = {"id": np.arange(n), "site": np.arange(n) % 40, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame({"start": 0.0} | columns | labels | {"count": rng.integers(1, 4, n)})


def add_delayed_entry(data, latest=2.5):
    start = np.random.default_rng(1).uniform(-0.5, latest, len(data)).clip(0)
    return data.assign(start=start).query("stop > start")


def censor_at_visits(data, exact=0.25, gap=1.5):
    """Mix left-censored, interval-censored, exact and right-censored rows."""
    rng = np.random.default_rng(2)
    phase = rng.uniform(0, gap, len(data))
    upper = np.ceil((data["stop"] - phase) / gap) * gap + phase
    known = (rng.uniform(size=len(data)) < exact) | ~data["status"]
    return data.assign(
        lower=data["stop"].where(known, (upper - gap).clip(0)),
        upper=data["stop"].where(known, upper).where(data["status"]),
    )


def split_episodes(data, cuts):
    """Cut in two each row that has its value of `cuts` inside it."""
    inside = (data["start"] < cuts) & (cuts < data["stop"])
    before = data.assign(stop=cuts, status=False)[inside]
    return pd.concat([before, data.assign(start=data["start"].mask(inside, cuts))]).reset_index(
        drop=True
    )


def add_time_varying_x(data, gaps=True):
    """Give x a new value at times 1, 2 and 4, and take some of the middle rows away."""
    rng = np.random.default_rng(3)
    for cut in (1.0, 2.0, 4.0):
        data = split_episodes(data, cut)
    data = data.assign(x=data["x"] + 0.4 * rng.normal(size=len(data)))
    middle = (data["start"] == 1) & (data["stop"] == 2) & data["id"].duplicated(keep=False)
    return data[~(middle & (data["id"] % 3 == 0) & gaps)]


def _round_times(data):
    data = data.assign(stop=np.ceil(data["stop"] * 2) / 2, start=np.floor(data["start"] * 2) / 2)
    return add_time_varying_x(data)


PLAIN, CURED = simulate_subjects(0), simulate_subjects(0, 300, (0.3, 0.6), (10, 25))
CASES = {
    "right": Case("Surv(stop, status)", PLAIN, {}),
    "delayed": Case(START_STOP, add_delayed_entry(PLAIN), {}),
    "changing": Case(START_STOP, add_time_varying_x(add_delayed_entry(PLAIN)), {"id": "id"}),
    "rounded changing": Case(
        START_STOP,
        _round_times(add_delayed_entry(PLAIN)),
        {"id": "id", "resolution": 0.5, "rounding": "up"},
    ),
    "interval": Case(INTERVAL, censor_at_visits(PLAIN), {}),
    "one visit": Case(
        INTERVAL,
        PLAIN.assign(
            lower=(3 * PLAIN["w"]).where(PLAIN["time"] > 3 * PLAIN["w"]),
            upper=(3 * PLAIN["w"]).where(PLAIN["time"] <= 3 * PLAIN["w"]),
        ),
        {},
    ),
    "left": Case(
        'Surv(stop, status, type="left")',
        PLAIN.assign(stop=PLAIN["time"].clip(2.5), status=PLAIN["time"] > 2.5),
        {},
    ),
    "cure": Case("Surv(stop, status)", CURED, {"cure": "g"}),
    "cure delayed": Case(START_STOP, add_delayed_entry(CURED), {"cure": "g"}),
    "cure changing": Case(
        START_STOP, add_time_varying_x(add_delayed_entry(CURED)), {"id": "id", "cure": "g"}
    ),
    "cure interval": Case(INTERVAL, censor_at_visits(CURED), {"cure": "g"}),
}
