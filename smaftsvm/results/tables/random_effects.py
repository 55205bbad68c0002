"""The tables of ``ridge()`` and ``re()`` terms."""

import numpy as np
import pandas as pd

from smaftsvm.errors import InputError
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.storage.record import Record


def tabulate_variances(record: Record) -> pd.DataFrame:
    """Return each term's number of coefficients, its variance and its degrees of freedom."""
    terms = record.fit.shrunken
    rows = [
        (component.size, component.variance, np.sqrt(component.variance), component.edf)
        for component in terms
    ]
    table = pd.DataFrame(
        rows, [component.name for component in terms], ["size", "variance", "sd", "edf"], float
    )
    return table.astype({"size": int})


def tabulate_level_effects(record: Record, term: str | None, alpha: float) -> pd.DataFrame:
    """Return the effect of each level of one ``re()`` term, with its interval."""
    factors, draws = record.encoder.factors, record.estimate.draws
    indices_by_name = {
        component.name: component.indices
        for component in record.fit.shrunken
        if component.name in factors
    }
    names = [
        name for name in indices_by_name if term in (None, name, factors[name].expression.code)
    ]
    if len(names) != 1:
        raise InputError(
            f"Name one of the model's re() terms, which are {list(indices_by_name)}; got {term!r}."
            if indices_by_name
            else "The model has no re() term. Add one to the formula, as in x + re(centre)."
        )
    indices, levels = indices_by_name[names[0]], factors[names[0]].levels or ()
    sample = None if draws is None else draws.coef[:, indices]
    block = Coefficients(
        levels, record.fit.coef[indices], sample, None, np.full(len(indices), np.inf)
    )
    return block.table(alpha)[["coef", "se", "ci_lower", "ci_upper"]]
