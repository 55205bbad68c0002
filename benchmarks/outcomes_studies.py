"""Simulated studies of each kind of outcome, whose true effects and survival are known.

In all of them log T = centre + g/2 - 0.3 x + scale ε for a binary g and a normal x, unless a
study says otherwise. The errors have median zero and the normal's interquartile range.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from smaftsvm import SemiparamAFT

SLOPES = {"g": 0.5, "x": -0.3}
CURE_ODDS = (-0.85, 1.25)  # 30% never fail where g is 0, and 60% where it is 1.
RIGHT, START_STOP = "Surv(stop, status)", "Surv(start, stop, status)"
INTERVAL = 'Surv(lower, upper, type="interval2")'


def _standard(family, *shapes):
    low, middle, high = family(*shapes).ppf([0.25, 0.5, 0.75])
    scale = 1.349 / (high - low)
    return family(*shapes, loc=-middle * scale, scale=scale)


DISTRIBUTIONS = {
    "normal": _standard(stats.norm),
    "Weibull": _standard(stats.gumbel_l),
    "t(3)": _standard(stats.t, 3),
}


@dataclass(frozen=True)
class Simulated:
    """A study, with the true chance that g = x = 0 outlives `given` by `time`."""

    frame: pd.DataFrame
    outcome: str
    time: float
    survival: float
    given: float | None = None
    slopes: dict = field(default_factory=SLOPES.copy)
    options: dict = field(default_factory=dict)

    def fit(self, terms="g + x", **options):
        formula = f"{self.outcome} ~ {terms}"
        return SemiparamAFT.from_formula(formula, self.frame, **self.options).fit(**options)


def subjects(rng, distribution, n, centre=1.0, scale=0.6, slopes=SLOPES, cure=None):
    """Return covariates and failure times, which are infinite for the cured."""
    frame = pd.DataFrame({"g": rng.integers(0, 2, n), "x": rng.normal(size=n)})
    location = centre + slopes["g"] * frame["g"] + slopes["x"] * frame["x"]
    frame["time"] = np.exp(np.minimum(location + scale * distribution.rvs(n, random_state=rng), 50))
    if cure:
        cured = rng.uniform(size=n) < special.expit(cure[0] + cure[1] * frame["g"])
        frame.loc[cured, "time"] = np.inf
    return frame


def truth(distribution, time, given=None, centre=1.0, scale=0.6, cure=None):
    """Return the fields of `Simulated` that describe the true survival."""
    share = special.expit(cure[0]) if cure else 0.0

    def alive(t):
        return share + (1 - share) * distribution.sf((np.log(t) - centre) / scale)

    survival = alive(time) if given is None else alive(given + time) / alive(given)
    return {"time": time, "given": given, "survival": survival}


def followed(frame, end):
    return frame.assign(stop=np.minimum(frame["time"], end), status=frame["time"] <= end)


def _cure_options(cure):
    return {"cure": "g"} if cure else {}


def right_censored(rng, distribution, n, end=(1, 9), cure=None):
    frame = followed(subjects(rng, distribution, n, cure=cure), rng.uniform(*end, n))
    return Simulated(frame, RIGHT, **truth(distribution, 3, cure=cure), options=_cure_options(cure))


def delayed(rng, distribution, n, entry=(0, 3), later=0.0, length=8, cure=None):
    """Entry is uniform, and `later` by that much where g is 1 and for each unit of x above 0."""
    frame = subjects(rng, distribution, 40 * n, cure=cure)
    frame["start"] = rng.uniform(*entry, len(frame)) + later * (frame["g"] + frame["x"].clip(0))
    frame = frame[frame["time"] > frame["start"]].iloc[:n]
    frame = followed(frame, frame["start"] + length * rng.uniform(0.2, 1, n))
    true = truth(distribution, 1.5, np.mean(entry), cure=cure)
    return Simulated(frame, START_STOP, **true, options=_cure_options(cure))


def age_scale(rng, distribution, n, ages=(60, 85)):
    """Death at about 80, among those who are alive at entry and followed for up to 15 years."""
    shape, slopes = {"centre": np.log(80), "scale": 0.12}, {"g": 0.05, "x": -0.03}
    frame = subjects(rng, distribution, 8 * n, slopes=slopes, **shape)
    frame["start"] = rng.uniform(*ages, len(frame))
    frame = frame[frame["time"] > frame["start"]].iloc[:n]
    frame = followed(frame, frame["start"] + rng.uniform(5, 15, n))
    return Simulated(
        frame, START_STOP, **truth(distribution, 10, ages[0] + 5, **shape), slopes=slopes
    )


def visited(rng, distribution, n, gap=1.0, visits=7, jitter=0.5, unit=0.0, exact=0.0, cure=None):
    """Failure is found at the next visit, except that a share is seen `exact`ly."""
    frame = subjects(rng, distribution, n, cure=cure)
    times = (gap * rng.uniform(1 - jitter, 1 + jitter, (n, visits))).cumsum(axis=1)
    if unit:
        times = np.ceil(times / unit) * unit
    times = np.column_stack([np.zeros(n), times, np.full(n, np.inf)])
    after = (times < frame[["time"]].to_numpy()).sum(axis=1)
    lower, upper = times[np.arange(n), after - 1], times[np.arange(n), after]
    seen = (rng.uniform(size=n) < exact) & (upper < np.inf)
    time = np.ceil(frame["time"] / unit) * unit if unit else frame["time"]
    frame = frame.assign(lower=np.where(seen, time, lower), upper=np.where(seen, time, upper))
    return Simulated(
        frame, INTERVAL, **truth(distribution, 3, cure=cure), options=_cure_options(cure)
    )


def left_censored(rng, distribution, n):
    frame = subjects(rng, distribution, n)
    frame = frame.assign(stop=frame["time"].clip(2.5), status=frame["time"] > 2.5)
    return Simulated(frame, 'Surv(stop, status, type="left")', **truth(distribution, 3))


def histories(rng, distribution, edges, g, x, cure=None):
    """Return the rows of subjects whose g and x hold between successive `edges`."""
    n, count = g.shape
    speed = np.exp(-SLOPES["g"] * g - SLOPES["x"] * x)
    spent = np.column_stack([np.zeros(n), (speed * np.diff(edges)).cumsum(axis=1)[:, :-1]])
    life = np.exp(np.minimum(1 + 0.6 * distribution.rvs(n, random_state=rng), 50))
    if cure:
        life[rng.uniform(size=n) < special.expit(cure[0])] = np.inf
    time = edges[:, :-1] + (life[:, None] - spent) / speed
    columns = {"start": edges[:, :-1], "end": edges[:, 1:], "time": time, "g": g, "x": x}
    frame = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    frame = followed(frame.assign(id=np.arange(n).repeat(count)), frame["end"])
    return frame[frame["stop"] > frame["start"]]


def treated_later(rng, distribution, n, entry=0.0, cure=None):
    """The treatment g begins during follow-up, always after entry."""
    drawn = 2 * n if entry else n
    start, length = rng.uniform(0, entry, drawn), rng.uniform(2, 30 if cure else 9, drawn)
    switch = start + np.minimum(rng.exponential(3, drawn), length)
    edges = np.column_stack([np.zeros(drawn), switch, start + length])
    g, x = np.tile([0, 1], (drawn, 1)), rng.normal(size=(drawn, 1)).repeat(2, axis=1)
    frame = histories(rng, distribution, edges, g, x, cure)
    frame = frame.assign(start=np.maximum(frame["start"], start[frame["id"]]))
    frame = frame[frame["stop"] > frame["start"]]
    frame = frame[frame["id"].isin(frame["id"].unique()[:n])]
    options = {"id": "id"} | ({"cure": "1"} if cure else {})
    return Simulated(frame, START_STOP, **truth(distribution, 2, 1, cure=cure), options=options)


def measured(rng, distribution, n, step=0.25, rounded=False):
    """x is measured anew at every `step`; a `rounded` event is recorded at the step's end."""
    count = round(7 / step)
    edges = np.tile(step * np.arange(count + 1), (n, 1))
    x = rng.normal(size=(n, 1)) * 0.8 + 0.6 * rng.normal(size=(n, count))
    frame = histories(rng, distribution, edges, rng.integers(0, 2, (n, 1)).repeat(count, axis=1), x)
    if rounded:
        frame = frame.assign(stop=frame["end"])
    return Simulated(frame, START_STOP, **truth(distribution, 3), options={"id": "id"})


STUDIES = {
    "Right censoring": right_censored,
    "Delayed entry": delayed,
    "Entry that depends on covariates": partial(delayed, later=1.5),
    "Three in four fail before entry": partial(delayed, entry=(4, 8)),
    "Age as the time scale": age_scale,
    "Entry after the age of 80": partial(age_scale, ages=(80, 90)),
    "Treatment begins during follow-up": treated_later,
    "The same, with delayed entry": partial(treated_later, entry=2.0),
    "Up to 28 rows a subject": measured,
    "Person-periods in whole years": partial(measured, step=1, rounded=True),
    "Visits about a year apart": visited,
    "One visit a subject": partial(visited, gap=4, visits=1, jitter=0.9),
    "The same three visits for all": partial(visited, gap=1.5, visits=3, jitter=0),
    "Very wide intervals": partial(visited, gap=6, visits=4, jitter=0.8),
    "Intervals with tied exact times": partial(visited, gap=1.5, unit=0.25, exact=0.4),
    "Left censoring": left_censored,
    "Cure, long follow-up": partial(right_censored, end=(10, 40), cure=CURE_ODDS),
    "Cure, short follow-up": partial(right_censored, end=(2, 5), cure=CURE_ODDS),
    "Cure with delayed entry": partial(delayed, length=40, cure=CURE_ODDS),
    "Cure with visits": partial(visited, gap=1.5, visits=16, cure=CURE_ODDS),
    "Cure with a later treatment": partial(treated_later, cure=CURE_ODDS),
}
