"""A small simulated dataset and helpers for the tests of input handling."""

import json

import numpy as np
import pandas as pd

from smaftsvm.formula import capture_environment, prepare
from smaftsvm.storage.schema import from_saved, to_saved
from smaftsvm.storage.state import flatten, rebuild


def make_frame(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "u": rng.normal(size=rows),
            "z": rng.uniform(0.1, 1, rows),
            "g": rng.permutation(np.resize(["b", "a", "c"], rows)),
            "k": rng.permutation(np.resize([1, 2, 3], rows)),
            "flag": rng.permutation(np.resize([True, False], rows)),
        }
    )
    location = 1 + 0.5 * frame.x + 0.7 * np.sin(6 * frame.z) + 0.4 * (frame.g == "b")
    survival = np.exp(location + 0.5 * rng.normal(size=rows))
    censoring = rng.exponential(15, rows)
    return frame.assign(t=np.minimum(survival, censoring), d=(survival <= censoring).astype(int))


def changed(frame, column, rows, value):
    """Copy the frame with `value` in some rows of a column, widening its dtype as needed."""
    values = frame[column].tolist()
    for row in rows:
        values[row] = value
    return frame.assign(**{column: values})


def prepared(terms, frame, **options):
    return prepare(f"Surv(t, d) ~ {terms}", frame, environment=capture_environment(1), **options)


def serialize_encoder(encoder):
    """Return the JSON text and the arrays that a saved file holds for `encoder`."""
    arrays = []
    return json.dumps(flatten(to_saved(encoder), arrays), allow_nan=False), arrays


def reload_encoder(encoder, environment=None):
    text, arrays = serialize_encoder(encoder)
    return from_saved(rebuild(json.loads(text), arrays), environment)
