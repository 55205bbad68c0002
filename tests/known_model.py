"""Tune terms on a least-squares working model, whose results have closed forms."""

import numpy as np

from smaftsvm import SemiparamAFT
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.smoothing.tuner import Search, Tuner
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.terms.design import Design, standardize_columns
from smaftsvm.terms.kernel_term import make_terms

NOISE = 0.25


def dataset_of(right_side, y, **columns):
    data = {"time": np.exp(y), "status": np.ones(len(y)), **columns}
    return SemiparamAFT.from_formula(f"Surv(time, status) ~ {right_side}", data).prepared.dataset


def tune_terms(terms, blocks, linear, y, dataset=None, criterion="reml", C=None):
    ones = np.ones(len(y))
    working = WorkingRegression(
        WeightedResponse(y, ones > 0, ones), y, ones, NOISE, y @ y / 2, "squared"
    )
    design = Design.of(linear, blocks)
    search = Search(criterion, dataset, 0, None)
    tuner = Tuner(working, design, np.zeros(design.matrix.shape[1]), 0.0, search)
    return tuner.run(terms, [C] * len(terms))


def tune(right_side, y, criterion="reml", C=None, **columns):
    """Return the tuned design and coefficients, for errors of variance `NOISE`."""
    dataset = dataset_of(right_side, y, **columns)
    linear = standardize_columns(dataset.covariates.linear, dataset.weights)
    terms = make_terms(dataset, linear)
    blocks = [term.rough_block(1e-3) for term in terms]
    return tune_terms(terms, blocks, linear.columns, y, dataset, criterion, C)


def errors(rng, n):
    return NOISE**0.5 * rng.normal(size=n)


def smoother(design):
    """Return the matrix that takes the response to the coefficients."""
    matrix = design.matrix
    return np.linalg.solve(matrix.T @ matrix + np.diag(design.penalty), matrix.T)


def covariance(design, prior_covariance):
    """Return the coefficients' sampling covariance plus that of their smoothing bias."""
    hat_matrix = smoother(design)
    bias = hat_matrix @ design.matrix - np.eye(len(hat_matrix))
    return NOISE * (hat_matrix @ hat_matrix.T + bias @ prior_covariance @ bias.T)


def curve_with_se(tuned, at, prior_covariance=None):
    design, (block,), (indices,) = tuned.design, tuned.design.blocks, tuned.design.indices
    columns = block.features.transform(np.reshape(at, (len(at), -1)))
    block_covariance = covariance(
        design, design.prior_covariance if prior_covariance is None else prior_covariance
    )[indices, indices]
    return columns @ tuned.coef[indices], np.sqrt(
        np.einsum("ij,jk,ik->i", columns, block_covariance, columns)
    )
