"""Encoders of format versions 1 and 2 keep their behavior after migration."""

import numpy as np
import pytest

from smaftsvm import InputError
from smaftsvm.storage.encoder_migration import migrate_encoder_version_1, migrate_encoder_version_2
from smaftsvm.storage.schema import from_saved


def build_expression(code, *, numeric=(), text=(), objects=None):
    columns = {name: name for name in (*numeric, *text)}
    fields = {"code": code, "columns": columns, "objects": objects or {}, "learned": []}
    return fields | {"numeric": numeric, "text": text}


def build_layout(codes):
    return {
        "names": codes,
        "terms": codes,
        "widths": np.ones(len(codes), dtype=np.int64),
        "copied": [],
        "copied_to": np.empty(0, dtype=np.int64),
        "blocks": [
            {"start": index, "factors": [code], "contrasts": [None]}
            for index, code in enumerate(codes)
        ],
    }


def load_encoder(*expressions, environment=None, **version_2_fields):
    """Migrate a version 1 encoder that has one numeric term for each expression."""
    factors = {e["code"]: {"expression": e, "levels": {"value": None}} for e in expressions}
    time = build_expression("t", numeric=["t"])
    state = {
        "formula": f"Surv(t) ~ {' + '.join(factors)}",
        "dispersion": None,
        "outcome": {"name": "Surv(t)", "transform": "log", "time": time, "status": None},
        "factors": factors,
        "linear": build_layout(list(factors)),
        "smooths": [],
        "spread": build_layout([]),
        "array_columns": None,
    }
    saved = migrate_encoder_version_2(migrate_encoder_version_1(state) | version_2_fields)
    return from_saved(saved, environment)


def test_version_1_expressions_use_columns_verbatim():
    encoder = load_encoder(
        build_expression("x.fillna(0)", numeric=["x"]),
        build_expression("I(1 * (risk >= 'medium'))", text=["risk"]),
    )
    encoded = encoder.encode({"x": [None, 2], "risk": "high"})
    assert encoded.complete.tolist() == [False, True]
    # "high" sorts before "medium" alphabetically.
    assert encoded.covariates.linear.tolist() == [[2, 0]]


def test_constants_and_import_paths_are_migrated():
    objects = {
        "smaller()": {"import": "numpy:minimum"},
        "cap": {"float": "inf"},
        "selected": {"type": "set", "items": [{"value": 1}, {"value": 3}]},
    }
    code = "I(smaller(x, cap) * x.isin(selected))"
    encoder = load_encoder(build_expression(code, numeric=["x"], objects=objects))
    assert encoder.encode({"x": [1, 2, 3]}).covariates.linear.ravel().tolist() == [1, 0, 3]


def test_a_local_function_comes_from_the_environment():
    expression = build_expression("cube(x)", numeric=["x"], objects={"cube()": {"import": None}})
    encoder = load_encoder(expression, environment={"cube": lambda x: x**3})
    assert encoder.encode({"x": 2}).covariates.linear.tolist() == [[8]]
    with pytest.raises(InputError, match="environment="):
        load_encoder(expression).encode({"x": 2})


def test_input_ranges_are_migrated():
    ranges = {"names": ["x"], "values": np.array([[0.0], [1.0], [1.0], [1.0]])}
    encoder = load_encoder(build_expression("x", numeric=["x"]), ranges=ranges)
    with pytest.raises(InputError, match="only the values 0 and 1"):
        encoder.encode({"x": 2})
