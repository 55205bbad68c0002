"""Time the tuned fit against cross-validated Coxnet and the forest, and re() on a million rows."""

import argparse
import resource
from functools import partial

import numpy as np
import pandas as pd
import prediction_peers as peers
import report
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv
from speed_timing import processor_seconds
from threadpoolctl import threadpool_limits

from smaftsvm import SemiparamAFT
from smaftsvm.sklearn import AFTSurvival

TIMED_TREES = 10  # Trees are independent and alike, so these few stand for the whole forest.


def outcome(rng, location):
    failure = np.exp(location + rng.normal(size=len(location)))
    limit = np.exp(rng.normal(1, 1, len(location)))
    return np.minimum(failure, limit), failure <= limit


def row(size, ours, peer, theirs):
    return size, f"{ours:.2f}", peer, f"{theirs:.1f}", f"{theirs / ours:.1f}"


def wide(rng):
    x = rng.normal(size=(200, 20_000))
    follow_up, event = outcome(rng, x[:, :10].sum(axis=1) / 2)
    ours = processor_seconds(lambda: AFTSurvival().fit(x, Surv.from_arrays(event, follow_up)), 5)
    coxnet = partial(peers.tuned_cox, x, follow_up, event)
    short = processor_seconds(partial(coxnet, **peers.net_settings(wide=True)), 3)
    yield row(
        "200 × 20,000", ours, "Coxnet, its default path of 100 penalties", processor_seconds(coxnet)
    )
    yield row("200 × 20,000", ours, "Coxnet, the short path of 30 used above", short)


def long(rng):
    x = rng.normal(size=(10_000, 10))
    follow_up, event = outcome(rng, np.sin(2 * x[:, 0]) + x[:, 1:5].sum(axis=1) / 3)
    model = AFTSurvival(" + ".join(f"s(x{column})" for column in range(10)))
    ours = processor_seconds(lambda: model.fit(x, Surv.from_arrays(event, follow_up)))
    trees = RandomSurvivalForest(TIMED_TREES, min_samples_leaf=15, random_state=0)
    theirs = processor_seconds(lambda: trees.fit(x, peers.on_grid(follow_up, event, [])))
    theirs *= peers.TREES / TIMED_TREES
    yield row("10,000 × 10 smooths", ours, "Forest", theirs)


def levels(rng):
    x, centre = rng.normal(size=(1_000_000, 3)), rng.integers(10_000, size=1_000_000)
    follow_up, event = outcome(rng, x.sum(axis=1) / 2 + rng.normal(0, 0.5, 10_000)[centre])
    frame = pd.DataFrame(x, columns=[*"abc"]).assign(time=follow_up, status=event, centre=centre)
    formula = "Surv(time, status) ~ a + b + c + re(centre)"
    taken = processor_seconds(lambda: SemiparamAFT.from_formula(formula, frame).fit())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        "With a million rows, three linear terms and `re()` of 10,000 levels, a fit with standard "
        f"errors takes {taken:.0f} s, and the process peaks at {peak:.1f} GB."
    )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with threadpool_limits(1):
        sentence = levels(np.random.default_rng(0))
        rows = [one for case in (wide, long) for one in case(np.random.default_rng(0))]
    columns = ["Rows × columns", "`AFTSurvival`, s", "Peer", "Peer, s", "Times as fast"]
    text = f"{report.markdown(pd.DataFrame(rows, columns=columns))}\n\n{sentence}"
    print(text)
    report.write_section("prediction.md", "speed", text)


if __name__ == "__main__":
    main()
