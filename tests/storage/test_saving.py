import copy
import dataclasses
import datetime
import io
import json
import pickle
import pickletools
import subprocess
import sys
import typing
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest
from known_fit import dataset, known_results
from pandas.testing import assert_frame_equal, assert_series_equal

import smaftsvm
from smaftsvm import PLSAFT, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.errors import InputError
from smaftsvm.storage.record import Record
from smaftsvm.storage.schema import SCHEMA

ROWS = 137
DATA = simulate_study(ROWS).assign(
    g=np.resize(["a", "b"], ROWS),
    ward=[f"ward-{row % 30}" for row in range(ROWS)],
    patient_name=[f"secret-{row}" for row in range(ROWS)],
)
DATA.index = [f"record-{row}" for row in range(ROWS)]


@pytest.fixture(scope="module")
def results():
    formula = "Surv(time, status) ~ g + standardize(x) + s(z)"
    return SemiparamAFT.from_formula(formula, DATA, groups="ward", dispersion="g").fit(n_boot=30)


def save_to_bytes(results, **options):
    file = io.BytesIO()
    results.save(file, **options)
    return file.getvalue()


def reload_results(results, **options):
    return smaftsvm.load(io.BytesIO(save_to_bytes(results, **options)))


def assert_same(actual, expected):
    assert str(actual.summary()) == str(expected.summary())
    frames = (fit.get_prediction(DATA).summary_frame() for fit in (actual, expected))
    assert_frame_equal(*frames, check_exact=True)
    assert_frame_equal(actual.tuning, expected.tuning)


@pytest.mark.parametrize(
    "clone", [reload_results, copy.deepcopy, lambda results: pickle.loads(pickle.dumps(results))]
)
def test_a_copy_is_the_same(results, clone):
    actual = clone(results)
    assert_same(actual, results)
    assert_frame_equal(actual.residuals(), results.residuals())
    actual.remove_data()
    assert len(results.predict()) == ROWS


def test_a_new_process_gives_the_same(results, tmp_path):
    results.save(tmp_path / "fit")
    DATA.to_pickle(tmp_path / "new")
    script = (
        "import pandas, smaftsvm; fit = smaftsvm.load('fit'); print(fit.summary()); "
        "print(fit.predict(pandas.read_pickle('new')).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == f"{results.summary()}\n{results.predict(DATA).tolist()}\n"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol_works(results, protocol):
    assert save_to_bytes(pickle.loads(pickle.dumps(results, protocol))) == save_to_bytes(results)


def test_the_schema_lists_every_field_of_every_record():
    listed = {entry.record: set(entry.attributes.values()) for entry in SCHEMA.values()}
    pending = [Record]
    while pending:
        kind = pending.pop()
        if dataclasses.is_dataclass(kind):
            assert listed.get(kind) == {field.name for field in dataclasses.fields(kind)}, kind
            pending.extend(typing.get_type_hints(kind).values())
        pending.extend(typing.get_args(kind))


@pytest.mark.parametrize(
    "label",
    [
        datetime.date(2020, 2, 29),
        datetime.datetime(2020, 2, 29, 1, 2, 3, 4, datetime.UTC),
        datetime.time(23, 59),
        datetime.timedelta(-3, 4, 5),
        Decimal("1.10"),
        Fraction(1, 3),
        uuid.UUID(int=7),
        PurePosixPath("scans/1"),
        b"\xff\x00",
        1 + 2j,
        frozenset([1, 2.5]),  # With text in it, the printed order would vary by process.
        np.datetime64("2020-01-01T00:00:00.000000001"),
        pd.Timestamp("2020-10-25 00:30:00.000000001", tz="UTC").tz_convert("Europe/Paris"),
        pd.Timedelta(1),
        pd.Period("2020Q1"),
        pd.Interval(0, 1.5, "left"),
    ],
    ids=lambda label: type(label).__name__,
)
def test_index_labels_round_trip(label):
    data = dataset().set_axis(pd.Index([label, *"abc", *range(2, 58)], dtype=object))
    actual = reload_results(known_results("x", [1, 2], data=data)).predict().index[0]
    assert (type(actual), actual, str(actual)) == (type(label), label, str(label))


def test_saving_an_unsupported_label_raises(tmp_path):
    data = dataset().set_axis([object() for _ in range(60)])
    results = known_results("x", [1, 2], data=data)
    with pytest.raises(InputError, match=r"type object.*remove_data"):
        results.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    assert_series_equal(reload_results(results, remove_data=True).params, results.params)


def test_no_private_path_is_stored(results):
    assert b"smaftsvm." not in save_to_bytes(results)
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(results))]
    assert [t for t in texts if isinstance(t, str) and "smaftsvm" in t] == ["smaftsvm.results"]


def test_unused_columns_are_never_stored(results):
    assert b"record-5" in save_to_bytes(results)
    assert b"secret" not in save_to_bytes(results)


def test_remove_data_leaves_no_row(results):
    pls = PLSAFT.from_formula("Surv(time, status) ~ x + z", DATA).fit(n_components=1, n_boot=20)
    assert pls.scores.index.equals(DATA.index)
    for fit in (results, pls):
        content = save_to_bytes(fit, remove_data=True)
        assert b"record-" not in content
        assert b"ward-" not in content
        with np.load(io.BytesIO(content)) as members:
            assert all(ROWS not in members[name].shape for name in members if name.isdigit())
        redacted = copy.copy(fit)
        redacted.remove_data()
        assert save_to_bytes(redacted) == content
        assert_same(reload_results(redacted), fit)
        with pytest.raises(InputError, match="remove_data"):
            redacted.predict()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) // 2, name="id"),
        pd.Index([*range(58), "a", ("b", 1)], dtype=object),
        pd.Index([*range(59), None], dtype="Int64"),
        pd.date_range("2020-03-01", periods=60, tz="Europe/Paris"),
        pd.interval_range(0, 60),
        pd.period_range("2020-03", periods=60, freq="M"),
        pd.CategoricalIndex(np.resize(["v", "u"], 60), categories=["v", "u"], ordered=True),
        pd.MultiIndex.from_product(
            [list("abc"), pd.date_range("2020", periods=20)], names=["p", "q"]
        ),
    ],
    ids=lambda index: str(index.dtype),
)
@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_the_index_survives_any_column_types(index, backend):
    data = dataset().convert_dtypes(dtype_backend=backend).set_axis(index)
    results = known_results("g + x", [1, 2, 3, 4], data=data)
    actual = reload_results(results)
    assert_series_equal(actual.predict(), results.predict(), check_freq=False)
    assert actual.record.training.frame["g"].tolist() == data["g"].tolist()


def test_a_local_function_is_given_again_when_loading():
    def cube(x):
        return x**3

    results = SemiparamAFT.from_formula("Surv(time, status) ~ cube(x)", DATA).fit(n_boot=20)
    assert_same(copy.deepcopy(results), results)
    assert_same(smaftsvm.load(io.BytesIO(save_to_bytes(results)), {"cube": cube}), results)
    with pytest.raises(InputError, match="environment="):
        reload_results(results).predict(DATA)


def test_an_interrupted_save_leaves_the_old_file(results, tmp_path, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    path = tmp_path / "fit"
    results.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        results.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_corrupted_file_raises_or_loads_unchanged(results):
    content, rng = save_to_bytes(results), np.random.default_rng(0)
    for invalid in (b"", content[: len(content) // 2], pickle.dumps([1])):
        with pytest.raises(InputError, match="damaged"):
            smaftsvm.load(io.BytesIO(invalid))
    for position in rng.integers(len(content), size=40):
        flipped = bytearray(content)
        flipped[position] ^= 0xFF
        try:
            actual = smaftsvm.load(io.BytesIO(flipped))
        except InputError as error:
            assert "damaged" in str(error)
        else:
            assert save_to_bytes(actual) == content


def test_a_newer_file_raises():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps({"format": "smaftsvm results", "version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        smaftsvm.load(io.BytesIO(file.getvalue()))
