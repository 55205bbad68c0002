"""Check bands on hard curves, and linear effects beside a curve; write docs/smooths.md's tables.

python benchmarks/curves.py [SECTION ...] [--studies N]
"""

import argparse

import numpy as np
import pandas as pd
from report import markdown, write_section

from smaftsvm import SemiparamAFT

STUDIES, FIRST_SEED = 500, 50_000


def uniform(rng, n):
    return rng.uniform(size=n)


def normal(rng, n):
    return rng.normal(size=n)


def clumps(rng, n):
    return rng.normal(rng.choice([-2, 2], n), 0.3)


# The input's law, the curve and the number of rows.
CURVES = {
    "No effect": (uniform, lambda z: 0 * z, 300),
    "A line": (uniform, lambda z: z, 300),
    "A sine": (uniform, lambda z: 0.7 * np.sin(2 * np.pi * z), 400),
    "A sine, few rows": (uniform, lambda z: 0.7 * np.sin(2 * np.pi * z), 100),
    "A faint sine": (uniform, lambda z: 0.15 * np.sin(2 * np.pi * z), 300),
    "A line with a faint bend": (uniform, lambda z: z + 1.2 * (z - 0.5) ** 2, 300),
    "A threshold": (normal, lambda z: 0.6 * np.maximum(z - 0.3, 0), 600),
    "A kink": (uniform, lambda z: 2 * np.abs(z - 0.4) - 0.5, 600),
    "A dose response": (uniform, lambda z: 1.5 * z / (z + 0.1) - 1, 600),
    "A narrow bump": (uniform, lambda z: z - 0.6 + np.exp(-(((z - 0.35) / 0.07) ** 2)), 600),
    "A fast decay": (uniform, lambda z: 1.5 * np.exp(-12 * z) - 0.3, 400),
    "A late fall": (uniform, lambda z: -6 * np.maximum(z - 0.85, 0), 500),
    "A steep sigmoid": (normal, lambda z: 0.5 * np.tanh(4 * z), 500),
    "A logarithm": (uniform, lambda z: 0.3 * np.log(z + 0.02) + 0.2, 800),
    "A plateau with corners": (normal, lambda z: 0.7 * z.clip(-0.6, 0.6), 800),
    "A notch": (uniform, lambda z: -0.5 / (1 + ((z - 0.7) / 0.06) ** 2), 1000),
    "Two clumps of z": (clumps, lambda z: 0.5 * np.cos(z), 600),
    "Very skewed z": (lambda rng, n: rng.lognormal(0, 1.5, n), lambda z: 0.5 * np.sin(z / 3), 600),
    "20 cycles": (uniform, lambda z: 0.5 * np.sin(40 * np.pi * z), 3000),
    "A step": (uniform, lambda z: 0.8 * (z > 0.5) - 0.4, 600),
}


def fit(terms, rng, effect, **columns):
    """Fit a study with normal errors, of which about 25% are censored."""
    log_time = 1 + effect + 0.6 * rng.normal(size=len(effect))
    log_end = np.log(rng.uniform(2, 9, len(effect)))
    data = pd.DataFrame(columns).assign(
        time=np.exp(np.minimum(log_time, log_end)), status=log_time <= log_end
    )
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {terms}", data).fit()


def streams(studies, first):
    return map(np.random.default_rng, range(first, first + studies))


def band_dataset(rng, draw, shape, n):
    z = draw(rng, n)
    at = np.linspace(*np.quantile(z, [0.005, 0.995]), 50)
    curve = fit("s(z)", rng, shape(z), z=z).smooth_frame(at=at)
    error = np.abs(curve.effect - shape(at) + shape(z).mean())
    pointwise = (error < curve.ci_upper - curve.effect).mean()
    return pointwise, (error < curve.band_upper - curve.effect).all(), (error**2).mean()


def bands(studies, first):
    for name, design in CURVES.items():
        runs = [band_dataset(rng, *design) for rng in streams(studies, first)]
        pointwise, simultaneous, error = np.mean(runs, axis=0)
        yield {
            "Curve": name,
            "Rows": f"{design[2]:,}",
            "Pointwise": f"{pointwise:.1%}",
            "Simultaneous": f"{simultaneous:.1%}",
            "Squared error": f"{error:.4f}",
        }


def wave(rng, n=300, strength=0.8):
    z = rng.uniform(-1.5, 1.5, n)
    x = strength * np.sin(3 * z) + 0.3 * rng.normal(size=n)
    return fit("x + s(z)", rng, 0.3 * np.sin(3 * z), x=x, z=z)


def faint_line(rng, n=300):
    z = rng.normal(size=n)
    return fit("x + s(z)", rng, 0.08 * z, x=z + 0.5 * rng.normal(size=n), z=z)


def among_many(rng, n=500):
    z = rng.uniform(-1.5, 1.5, n)
    x = (np.sin(3 * z) + 0.5 * rng.normal(size=n) > 0) * 1
    idle = {f"w{place}": rng.normal(size=n) for place in range(10)}
    terms = " + ".join(["x", "C(g)", *idle, "s(z)"])
    return fit(terms, rng, 0.15 * np.sin(3 * z), x=x, z=z, g=rng.integers(0, 8, n), **idle)


def surface(rng, n=400):
    z, w = rng.uniform(-1.5, 1.5, (2, n))
    x = z * w + 0.3 * rng.normal(size=n)
    return fit("x + s(z, w)", rng, 0.15 * z * w, x=x, z=z, w=w)


def within_levels(rng, n=600):
    z, g = rng.uniform(-1.5, 1.5, n), rng.integers(0, 2, n)
    shape = np.where(g, np.sin(3 * z), np.cos(2 * z))
    x = 0.8 * shape + 0.3 * rng.normal(size=n)
    return fit("x + C(g) + s(z, by=g)", rng, 0.3 * shape, x=x, z=z, g=g)


def shifted(rng, shape, shift, n=600):
    x = rng.integers(0, 2, n)
    z = rng.normal(shift * x, 1)
    return fit("x + s(z, by=x)", rng, shape(z), x=x, z=z)


# In each, x has no effect.
EFFECTS = {
    "x is unrelated to z": lambda rng: wave(rng, strength=0),
    "x follows sin 3z": wave,
    "x follows it weakly": lambda rng: wave(rng, strength=0.15),
    "x follows z, whose effect is faint": faint_line,
    "A binary x follows sin 3z, among 17 idle columns": among_many,
    "x follows a surface": surface,
    "x follows another curve in each level": within_levels,
    "`s(z, by=x)`: a line; x shifts z by 1 SD": lambda rng: shifted(rng, lambda z: z / 2, 1),
    "The same: a faint line; 2 SD": lambda rng: shifted(rng, lambda z: z / 12, 2),
    "The same: a sine; 1 SD": lambda rng: shifted(rng, lambda z: np.sin(z) / 2, 1),
    "The same: a sine; 2 SD": lambda rng: shifted(rng, lambda z: np.sin(z) / 2, 2),
}


def effects(studies, first):
    for name, dataset in EFFECTS.items():
        fits = map(dataset, streams(studies, first))
        estimate, lower, upper = np.array([[f.params["x"], *f.conf_int().loc["x"]] for f in fits]).T
        yield {
            "Design": name,
            "Estimate of 0": f"{estimate.mean():.3f} ± {estimate.std() / studies**0.5:.3f}",
            "Covered": f"{np.mean(lower * upper < 0):.1%}",
            "Length": f"{np.mean(upper - lower):.3f}",
        }


SECTIONS = {section.__name__: section for section in (bands, effects)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--studies", type=int, help="print a trial on other seeds; write nothing")
    arguments = parser.parse_args()
    for section in arguments.sections:
        plan = (arguments.studies, 0) if arguments.studies else (STUDIES, FIRST_SEED)
        table = markdown(pd.DataFrame(SECTIONS[section](*plan)))
        print(table, end="\n\n", flush=True)
        if not arguments.studies:
            write_section("smooths.md", section, table)
