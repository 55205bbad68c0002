"""The design effect of clustered or duplicated rows on the scores of the smooths."""

import numpy as np

from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.support.arrays import Array, Indices
from smaftsvm.terms.design import Design


def _label_duplicates(keys: Array) -> Indices | None:
    """Return a common label for keys that are equal up to rounding; None if all are distinct."""
    if np.diff(np.sort(keys)).min() > 1e-13:
        return None
    order = keys.argsort()
    labels = np.zeros(len(keys), dtype=np.intp)
    labels[order[1:]] = np.cumsum(np.diff(keys[order]) > 1e-13)
    return labels


def estimate_cluster_effect(rows: WeightedResponse, design: Design, score: Array) -> float:
    """Return the variance of the smooths' scores over what independent rows would give.

    The marginal likelihood would mistake correlation within a cluster, or between duplicate rows,
    for structure in the curve. Without clusters, the result is the smaller of two design effects:
    that of identical rows, and that of rows with equal covariates. The first alone may reflect
    discrete data, and the second alone lack of fit.
    """
    if not design.blocks:
        return 1.0
    smooth_columns = design.matrix[:, design.linear.shape[1] :]
    partitions: list[Indices | None] = [rows.groups]
    if rows.groups is None:
        if not rows.has_frequency_weights:
            return 1.0
        keys = design.matrix @ np.cos(np.arange(design.matrix.shape[1]))
        outcome = (rows.response - rows.response.min()) / rows.scale + 0.618 * rows.event
        partitions = [_label_duplicates(keys + outcome)]
        if partitions[0] is None and rows.total == len(keys):
            return 1.0
        partitions.append(_label_duplicates(keys))
    column_scores = smooth_columns.T * (rows.weights * score)
    clustered = min(
        sum(
            np.sum((column_score if units is None else np.bincount(units, column_score)) ** 2)
            for column_score in column_scores
        )
        for units in partitions
    )
    independent = (rows.variance_weights * score**2) @ np.einsum(
        "ij,ij->i", smooth_columns, smooth_columns
    )
    return max(float(clustered / (independent + 1e-300)), 1.0)
