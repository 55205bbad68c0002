"""Migrations of a saved state from each format version to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from smaftsvm.distributions.step import tabulate
from smaftsvm.storage.encoder_migration import (
    migrate_encoder_version_1,
    migrate_encoder_version_2,
    read_term_columns,
)
from smaftsvm.storage.state import Saved

# Records of version 1 that only changed their tag.
_RETAGGED = {
    "Facts": "facts",
    "TermTest": "test",
    "FittedSmooth": "smooth",
    "FeatureMap": "features",
    "InputScale": "input scale",
    "SmoothInput": "smooth input",
    "SmoothSpec": "smooth options",
}


def migrate_version_1(record: Saved) -> Saved:
    """Return the state of version 2, with tabulated draws and normal confidence intervals."""
    old = record.fields
    (encoder,) = old["encoder"].parts
    estimate, training = old["estimate"].fields, old["training"]
    if training is not None:
        dataset = _convert_dataset(training.fields["study"].fields, encoder)
        training = Saved.from_fields("training", study=dataset, frame=training.fields["frame"])
    return Saved.from_fields(
        "record",
        estimate=Saved.from_fields(
            "estimate",
            fit=_convert_fit(estimate["fit"].fields, encoder["spread"]),
            draws=estimate["draws"] and _convert_draws(**estimate["draws"].fields),
            tests=_retag_records(estimate["tests"]),
        ),
        encoder=Saved.from_fields("encoder", state=migrate_encoder_version_1(encoder)),
        facts=_retag_records(old["facts"]),
        training=training,
    )


def _retag_records(value: Any) -> Any:
    if isinstance(value, Saved):
        return Saved(
            _RETAGGED[value.tag], [[name, _retag_records(part)] for name, part in value.parts]
        )
    return tuple(map(_retag_records, value)) if isinstance(value, tuple) else value


def _convert_fit(old: dict[str, Any], spread: dict[str, Any]) -> Saved:
    coef, centre, distribution = (
        old.pop("spread_coef"),
        old.pop("spread_centre"),
        old.pop("curve").fields,
    )
    distribution["tail"], open_end = distribution.pop("law"), np.full(len(coef), np.inf)
    predictor = Saved.from_fields(
        "side",
        names=tuple(spread["names"]),
        terms=read_term_columns(spread),
        picked=None,
        low=-open_end,
        high=open_end,
        centre=centre,
        coef=coef,
    )
    old["smooths"], old["sides"] = (
        _retag_records(old["smooths"]),
        {"spread": predictor} if len(coef) else {},
    )
    return Saved.from_fields("fit", law=Saved.from_fields("step law", **distribution), **old)


def _convert_draws(spread_coef: np.ndarray, quantiles: np.ndarray, **unchanged: Any) -> Saved:
    knots, log_odds = tabulate(quantiles)
    return Saved.from_fields(
        "draws",
        origin=np.zeros(len(knots)),
        sides={"spread": spread_coef} if spread_coef.size else {},
        knots=knots,
        log_odds=log_odds,
        limit_rule="normal",
        **unchanged,
    )


def _convert_dataset(old: dict[str, Any], encoder: dict[str, Any]) -> Saved:
    response, event, names = old.pop("response"), old.pop("event"), old.pop("spread_names")
    columns, linear = old.pop("covariates").fields, encoder["linear"]
    columns["smooths"] = _retag_records(columns["smooths"])
    crossed = {block["start"] for block in linear["blocks"] if len(block["factors"]) > 1}
    return Saved.from_fields(
        "study",
        outcome=Saved.from_fields(
            "outcome",
            lower=response,
            upper=np.where(event, response, np.inf),
            logged=encoder["outcome"]["transform"] == "log",
        ),
        covariates=Saved.from_fields("covariates", cure=np.empty((len(event), 0)), **columns),
        main_effects={
            term: indices
            for term, indices in read_term_columns(linear).items()
            if crossed.isdisjoint(indices)
        },
        dispersion=Saved.from_fields(
            "side formula", names=names, terms=read_term_columns(encoder["spread"])
        ),
        **old,
    )


def migrate_version_2(record: Saved) -> Saved:
    """Return the state of version 3, in which the encoder consists of schema records.

    Version 3 also has no ``may_cure`` field, and the key "dispersion" in place of "spread".
    """
    estimate, training = record.fields["estimate"], record.fields["training"]
    parts = {name: _rename_dispersion(estimate.fields[name]) for name in ("fit", "draws")}
    if training is not None:
        dataset = _remove_field(training.fields["study"], "may_cure")
        training = _replace_fields(training, study=dataset)
    return _replace_fields(
        record,
        estimate=_replace_fields(estimate, **parts),
        encoder=migrate_encoder_version_2(record.fields["encoder"].fields["state"]),
        training=training,
    )


def _rename_dispersion(record: Saved | None) -> Saved | None:
    if record is None:
        return None
    items = record.fields["sides"].items()
    return _replace_fields(
        record, sides={"dispersion" if key == "spread" else key: value for key, value in items}
    )


def _remove_field(record: Saved, name: str) -> Saved:
    return Saved(record.tag, [part for part in record.parts if part[0] != name])


def _replace_fields(record: Saved, **fields: Any) -> Saved:
    return Saved.from_fields(record.tag, **record.fields | fields)


MIGRATIONS: dict[int, Callable[[Saved], Saved]] = {1: migrate_version_1, 2: migrate_version_2}
