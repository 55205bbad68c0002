"""Fit seeded random studies that are awkward in many ways, and report every fault.

A fault is a hang, a crash, a warning, a NaN, a fit that does not converge, or one that claims to
have converged far from the truth. A clear refusal is no fault, and is counted apart.
"""

import argparse
import multiprocessing
import re
import time
import traceback
import warnings
from collections import Counter

import numpy as np
from stress_studies import BETA, draw_case
from threadpoolctl import threadpool_limits

from smaftsvm import SemiparamAFT
from smaftsvm.errors import InputError

NO_FAULT = ("sound", "refused")


def fit(case):
    model = SemiparamAFT.from_formula(
        case.formula, case.frame, dispersion=case.traits["dispersion"]
    )
    return model.fit(**case.options)


def judge(case, results):
    """Return a verdict on a finished fit, and the evidence."""
    fitted = results.predict(which="linear").to_numpy()
    numbers = {"params": results.params, "predictions": fitted, "edf": results.edf}
    if case.options.get("cov_type") != "none":
        numbers["bse"] = results.bse
    for name, values in numbers.items():
        if not np.isfinite(values).all():
            return "not finite", name
    if not results.converged:
        return "not converged", ""
    expected = case.frame["median"].to_numpy()
    if case.options["censoring"] == "km":  # it fits the events alone, wherever they lie
        expected = np.clip(fitted, *np.log(case.frame["time"].agg(["min", "max"])))
    # True medians span about 4. A few rows may stray further, at outlying z or a rare level.
    miss = np.quantile(np.abs(fitted - expected), 0.75)
    if miss > 10:
        return "diverged", f"a quarter of the fitted log medians are out by {miss:.3g}"
    effect = results.params.filter(["x", "twin"]).sum()
    if _pins_down_the_effect(case) and abs(effect - BETA) > 0.35:
        return "diverged", f"the effect of x is {effect:.3g}, not {BETA}"
    return "sound", ""


def _pins_down_the_effect(case):
    # Kaplan-Meier weights and coarse visits are biased by design.
    unbiased = case.options["censoring"] != "km" and not case.traits["distinct_times"]
    return unbiased and case.frame.drop_duplicates()["status"].sum() >= 150


def examine(case, connection):
    warnings.simplefilter("error")
    try:
        results = fit(case)
        str(results.summary())
        verdict = judge(case, results)
    except InputError as refusal:
        verdict = "refused", str(refusal)
    except Warning as warning:
        kind = "not converged" if "Convergence" in type(warning).__name__ else "warning"
        verdict = kind, _describe(warning)
    except Exception as error:
        verdict = "crash", _describe(error)
    connection.send(verdict)


def _describe(error):
    frames = traceback.extract_tb(error.__traceback__)
    place = next((f for f in reversed(frames) if "smaftsvm" in f.filename), frames[-1])
    return f"{error!r} in {place.name}, line {place.lineno}"


def examine_apart(case, limit):
    """Examine a case in its own process, since a signal cannot stop a loop in compiled code."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=examine, args=(case, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else ("hang", f"over {limit:g} s")
    except EOFError:
        return "crash", "the process died"
    finally:
        process.kill()
        process.join()


def replay(seed):
    case = draw_case(seed)
    print(case)
    warnings.simplefilter("error")
    results = fit(case)
    print(results.summary(), *judge(case, results), sep="\n")


def run(seeds, limit):
    verdicts, refusals, seconds = Counter(), Counter(), {}
    for seed in seeds:
        case = draw_case(seed)
        start = time.perf_counter()
        verdict, evidence = examine_apart(case, limit)
        seconds[seed] = time.perf_counter() - start
        verdicts[verdict] += 1
        if verdict == "refused":
            refusals[re.sub(r"\d+", "N", evidence)[:90]] += 1
        if verdict not in NO_FAULT:
            print(f"seed {seed}: {verdict}: {evidence}\n    {case}", flush=True)
    print("\nRefusals:", *(f"{n:6} {text}" for text, n in refusals.most_common()), sep="\n")
    print("\nVerdicts:", *(f"{n:6} {text}" for text, n in verdicts.most_common()), sep="\n")
    slowest = sorted(seconds, key=seconds.get, reverse=True)[:5]
    print("\nSlowest:", ", ".join(f"seed {seed} ({seconds[seed]:.1f} s)" for seed in slowest))
    return set(verdicts) <= set(NO_FAULT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--limit", type=float, default=60, help="seconds allowed for one fit")
    parser.add_argument("--replay", type=int, metavar="SEED", help="fit one study, in this process")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.replay is not None:
            replay(arguments.replay)
        elif not run(range(arguments.first, arguments.first + arguments.studies), arguments.limit):
            raise SystemExit(1)
