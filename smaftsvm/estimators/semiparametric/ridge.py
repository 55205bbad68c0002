"""Under ``shrink=True``, select the prior variance of every term."""

import numpy as np

from smaftsvm.optimize.newton import Prior
from smaftsvm.smoothing.variances import Hyperprior, VarianceBlock, select_variances
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.arrays import Array
from smaftsvm.support.linalg import compute_weighted_cross
from smaftsvm.terms.design import Design
from smaftsvm.terms.ridge import RidgeLinear

# Of a term's standard deviation, in units of the working model's scale.
TERM_HYPERPRIOR = Hyperprior(median=0.15, between=1.0, within=0.7)


def select_ridge_penalties(
    linear: RidgeLinear,
    design: Design,
    coef: Array,
    working: WorkingRegression,
    scale: float,
    is_tuned: list[bool],
) -> Design:
    """Return the design with penalties on the linear terms, and on each smooth that `is_tuned`."""
    rows = working.rows
    blocks = [VarianceBlock(indices, scale, TERM_HYPERPRIOR) for indices in linear.indices]
    for block, indices, is_selected in zip(design.blocks, design.indices, is_tuned, strict=True):
        columns = block.columns[:, block.features.free :]
        variance = np.einsum("i,ij,ij->", rows.weights, columns, columns) / rows.total
        if is_selected and variance > 1e-20:
            penalized = slice(indices.stop - columns.shape[1], indices.stop)
            blocks.append(VarianceBlock(penalized, scale / np.sqrt(variance), TERM_HYPERPRIOR))
    if not blocks:
        return design
    gradient = (rows.weights * working.score) @ design.matrix
    information = compute_weighted_cross(
        design.matrix, rows.weights * working.curvature, design.matrix
    )
    prior, design_effect = (
        Prior.centred(design.penalty),
        rows.weight_design_effect * rows.cluster_design_effect,
    )
    prior = select_variances(coef, gradient, information, prior, blocks, design_effect)
    return design.penalized(prior.precision)
