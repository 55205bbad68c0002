"""One dataset, written to each format and read back by pandas."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from smaftsvm import InputError, SemiparamAFT, datasets

GBSG = datasets.load_gbsg()[::3].reset_index(drop=True)
DATASET = pd.DataFrame(
    {
        "time": GBSG.rfstime.mask(GBSG.index == 2, 0),
        "status": GBSG.status,
        "fate": np.where(GBSG.status, "dead", "alive"),
        "arm": np.where(GBSG.hormon, "tamoxifen", "none"),
        "pgr": GBSG.pgr.mask(GBSG.index % 20 == 0),
        "grade": GBSG.grade - 1,
        "nodes": GBSG.nodes,
    }
)


def read_from_sql(path):
    with closing(sqlite3.connect(path)) as database:
        DATASET.to_sql("dataset", database, index=False)
        return pd.read_sql("select * from dataset", database)


def build_file_reader(write, read):
    def round_trip(path):
        write(path)
        return read(path)

    return round_trip


def write_sas(path):
    pyreadstat.write_xport(DATASET, str(path), file_format_version=5)


READERS = {
    "csv": build_file_reader(DATASET.to_csv, pd.read_csv),
    "xlsx": build_file_reader(DATASET.to_excel, pd.read_excel),
    "dta": build_file_reader(DATASET.to_stata, pd.read_stata),
    "sav": build_file_reader(lambda path: pyreadstat.write_sav(DATASET, str(path)), pd.read_spss),
    "xpt": build_file_reader(write_sas, lambda path: pd.read_sas(path, encoding=None)),  # As bytes.
    "parquet": build_file_reader(DATASET.to_parquet, pd.read_parquet),
    "sqlite": read_from_sql,
}


@pytest.mark.parametrize("suffix", READERS)
def test_each_reader_gives_the_same_dataset(suffix, tmp_path):
    frame = READERS[suffix](tmp_path / f"dataset.{suffix}")
    for status in ("status", "status != 0", "fate != 'alive'"):
        formula = f"Surv(time, {status}) ~ arm + C(grade > 0) + I(pgr == 0) + nodes"
        actual, expected = (
            SemiparamAFT.from_formula(formula, f).prepared for f in (frame, DATASET)
        )
        assert (actual.dropped, actual.dataset.linear_names) == (
            expected.dropped,
            expected.dataset.linear_names,
        )
        assert_allclose(actual.dataset.covariates.linear, expected.dataset.covariates.linear)
        for bound in ("lower", "upper"):
            assert_allclose(
                *(getattr(result.dataset.outcome, bound) for result in (actual, expected))
            )
        encoded = actual.encoder.encode(DATASET).covariates.linear
        assert_allclose(encoded, expected.encoder.encode(frame).covariates.linear)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, status) ~ 1", "status == 'Died'"),
        ("Surv(time, status == 1) ~ 1", "no events.*'Alive', 'Died'"),
        ("Surv(time, status != 0) ~ 1", "every row an event.*'Alive', 'Died'"),
        ("Surv(time, status == 'Died') ~ s(nodes)", "nodes holds numbers as text.*'one'"),
        ("Surv(time, status == 'Died') ~ nodes", "nodes holds numbers as text.*'one'"),
    ],
)
def test_value_labels_are_named_as_the_cause(suffix, formula, message, tmp_path):
    path, labels = tmp_path / "dataset", {"status": {0: "Alive", 1: "Died"}, "nodes": {1: "one"}}
    if suffix == "dta":
        DATASET.to_stata(path, value_labels=labels)
    else:
        pyreadstat.write_sav(DATASET, str(path), variable_value_labels=labels)
    frame = pd.read_stata(path) if suffix == "dta" else pd.read_spss(path)
    with pytest.raises(InputError, match=message):
        SemiparamAFT.from_formula(formula, frame)
