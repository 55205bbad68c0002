"""Reads R's stored answers and the studies behind them; README.md describes the files."""

import json
from pathlib import Path

import pandas as pd

from smaftsvm import datasets

HERE = Path(__file__).parent
SHIPPED = {"gbsg": datasets.load_gbsg, "lung": datasets.load_lung, "veteran": datasets.load_veteran}


def answers(script):
    """Return the stored output of ``script.R``."""
    return json.loads((HERE / f"{script}.json").read_text(encoding="utf-8"))


def dataset(name):
    """Return a study as R fitted it, which is without flchain's three deaths at time 0."""
    if name in SHIPPED:
        return SHIPPED[name]()
    if name == "flchain":
        return pd.read_csv(HERE / "flchain.csv.gz").query("futime > 0")
    return pd.read_csv(HERE / f"{name}.csv")
