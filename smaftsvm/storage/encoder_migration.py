"""Migrations of the encoder, which format versions 1 and 2 stored as nested dictionaries."""

from itertools import pairwise
from typing import Any

import numpy as np

from smaftsvm.storage.state import Saved

State = dict[str, Any]

_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


def migrate_encoder_version_1(state: State) -> State:
    """Convert an encoder from format version 1 to version 2."""
    old, empty = state["outcome"], np.empty(0, dtype=np.int64)
    outcome = {
        "name": old["name"],
        "form": "right",
        "parts": {role: _add_types(old[role]) for role in ("time", "status") if old[role]},
        "transform": old["transform"],
    }
    empty_layout = dict.fromkeys(("names", "terms", "copied", "blocks"), ())
    return state | {
        "outcome": outcome,
        "factors": {
            code: factor | {"expression": _add_types(factor["expression"]), "open_ended": False}
            for code, factor in state["factors"].items()
        },
        "cure": None,
        "cured": empty_layout | {"widths": empty, "copied_to": empty},
        "offsets": [],
        "id": None,
    }


def _add_types(expression: State) -> State:
    # Version 1 recorded only whether a column was numeric or text.
    types = {column: {"kind": "number"} for column in expression["numeric"]}
    types |= {column: {"kind": "label"} for column in expression["text"]}
    return expression | {"types": {"value": types}, "verbatim": True}


def migrate_encoder_version_2(state: State) -> Saved:
    """Convert an encoder from format version 2 to the records of version 3."""
    parts = {role: _convert_expression(part) for role, part in state["outcome"]["parts"].items()}
    return Saved.from_fields(
        "encoder",
        formula=state["formula"],
        dispersion=state["dispersion"],
        outcome=Saved.from_fields("surv", **state["outcome"] | {"parts": parts}),
        factors={code: _convert_factor(factor) for code, factor in state["factors"].items()},
        linear=_convert_layout(state["linear"]),
        smooths=tuple(map(_convert_smooth, state["smooths"])),
        dispersion_layout=_convert_layout(state["spread"]),
        cure=state["cure"],
        cure_layout=_convert_layout(state["cured"]),
        offsets=tuple(state["offsets"]),
        id=state["id"],
        array_columns=None if state["array_columns"] is None else tuple(state["array_columns"]),
        ranges=_convert_ranges(state.get("ranges")),
    )


def read_term_columns(layout: State) -> dict[str, tuple[int, ...]]:
    """Return the column indices of each term in a layout of format version 1 or 2."""
    bounds = pairwise([0, *np.cumsum(layout["widths"]).tolist()])
    return {term: tuple(range(*pair)) for term, pair in zip(layout["terms"], bounds, strict=True)}


def _convert_layout(state: State) -> Saved:
    return Saved.from_fields(
        "layout",
        names=tuple(state["names"]),
        terms=read_term_columns(state),
        numeric_columns=dict(zip(state["copied"], state["copied_to"].tolist(), strict=True)),
        blocks=tuple(
            Saved.from_fields(
                "product",
                start=block["start"],
                factors=tuple(block["factors"]),
                contrasts=tuple(block["contrasts"]),
            )
            for block in state["blocks"]
        ),
    )


def _convert_ranges(state: State | None) -> Saved:
    if state is None:
        return Saved.from_fields("input ranges")
    minimum, maximum, is_two_valued, is_binary = state["values"]
    return Saved.from_fields(
        "input ranges",
        names=tuple(state["names"]),
        minimum=minimum,
        maximum=maximum,
        is_two_valued=is_two_valued == 1,
        is_binary=is_binary == 1,
    )


def _convert_smooth(state: State) -> Saved:
    spec = Saved.from_fields("smooth options", **state["spec"])
    return Saved.from_fields(
        "smooth call", inputs=tuple(state["inputs"]), spec=spec, by=state["by"]
    )


def _convert_factor(state: State) -> Saved:
    return Saved.from_fields(
        "factor",
        expression=_convert_expression(state["expression"]),
        levels=_decode_constant(state["levels"]),
        allows_unseen=state["open_ended"],
    )


def _convert_expression(state: State) -> Saved:
    objects = {
        key: Saved.from_fields("import", name=key.removesuffix("()"), path=value["import"])
        if "import" in value
        else _decode_constant(value)
        for key, value in state["objects"].items()
    }
    return Saved.from_fields(
        "expression",
        code=state["code"],
        columns=state["columns"],
        objects=objects,
        types=_decode_constant(state["types"]),
        transform_settings=tuple(map(_decode_constant, state["learned"])),
        verbatim=state["verbatim"],
        digests=state.get("digests", {}),
    )


def _decode_constant(state: State) -> Any:
    if "float" in state:
        return float(state["float"])
    if "items" not in state:
        return state["value"]
    items = [_decode_constant(item) for item in state["items"]]
    return np.array(items) if state["type"] == "array" else _CONTAINERS[state["type"]](items)
