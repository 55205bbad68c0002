"""Score tests that each term's effect is the same at every quantile, against a trend in scale."""

from dataclasses import replace

import numpy as np

from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.estimators.submodels import build_main_effect_submodel
from smaftsvm.inference.score_statistics import ChiSquareTest, EfficientScore
from smaftsvm.inference.units import Units
from smaftsvm.likelihood.contribution import LOCATION, SCALE

MIN_RESIDUAL_INFORMATION = 1e-3  # Below this fraction, a stated dispersion already has a column.


def run_scale_tests(
    model: AFTFit, units: Units
) -> tuple[dict[str, ChiSquareTest], ChiSquareTest | None]:
    """Return a test for each main effect that is not in the dispersion formula, and for all."""
    fit, dataset, rows = model.fit, model.data.dataset, model.data.rows
    candidates = build_main_effect_submodel(dataset, time_invariant=True)
    if not (count := candidates.matrix.shape[1]):
        return {}, None
    designs = fit.likelihood.designs
    columns = np.vstack([candidates.matrix.T, designs.get(SCALE, candidates.matrix[:, :0]).T]).T
    likelihood = replace(
        fit.likelihood,
        designs={LOCATION: designs[LOCATION], SCALE: columns}
        | {name: design for name, design in designs.items() if name != SCALE},
    )
    first = len(model.coef)
    tested, params = first + np.arange(count), np.insert(fit.params, np.full(count, first), 0.0)
    derivatives = likelihood.evaluate(params)
    fitted, information = np.delete(np.arange(len(params)), tested), derivatives.information
    mixing = np.eye(len(params))[:, tested]
    mixing[fitted] = -(information[tested[:, None], fitted] @ fit.inverse_information).T
    score = derivatives.gradient @ mixing + fit.prior.compute_gradient(fit.params) @ mixing[fitted]
    # By the generalized information equality, the covariance with a score is the Jacobian.
    variance = (information + information.T) / 2
    variance[:, tested], variance[tested] = information[:, tested], information[:, tested].T
    variance = mixing.T @ variance @ mixing
    prior_variance = (mixing[fitted].T * fit.prior.precision) @ mixing[fitted]
    batches = ((batch, scores @ mixing) for batch, scores in likelihood.iterate_scores(params))
    squares, weights = candidates.matrix**2, rows.weights * model.working.curvature
    kurtosis = weights.sum() * (weights @ squares**2) / ((weights @ squares) ** 2 + 1e-300)
    efficient = EfficientScore(
        score,
        units.sum_scores(batches, count),
        units,
        variance,
        model.data.design_effect * prior_variance,
        kurtosis / rows.n_events,
        1.0,
    )
    is_new = np.abs(variance + prior_variance).diagonal() > MIN_RESIDUAL_INFORMATION * np.abs(
        information[tested, tested]
    )
    is_new &= ~np.isin(candidates.side.names, dataset.dispersion_names)
    terms = {
        term: np.array(column_indices)[is_new[list(column_indices)]]
        for term, column_indices in candidates.side.terms.items()
    }
    tests = {term: efficient.test(indices) for term, indices in terms.items() if len(indices)}
    return tests, efficient.test(np.flatnonzero(is_new)) if tests else None
