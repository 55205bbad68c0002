"""Draws from the sampling distribution of any estimator's solution.

A replicate of the one-step (score) bootstrap draws a weight for each independent unit, and takes
one Newton step on the weighted equations. The covariance of such steps is known exactly, so the
replicates are moment-matched to it, with its corrections (second-order balance). The full bootstrap
adds to each replicate the difference between its refit and its Newton step.
"""

from dataclasses import dataclass

import numpy as np

from smaftsvm.estimators.interface import Refitter, Sample, Solution
from smaftsvm.estimators.product_limit import ProductLimitSolution
from smaftsvm.inference.bootstrap import Resampler, bootstrap, draw_weighted_sums
from smaftsvm.inference.covariance import Covariance
from smaftsvm.inference.greenwood import draw_kaplan_meier_curves
from smaftsvm.inference.options import InferenceOptions
from smaftsvm.inference.records import DegreesOfFreedom, Draws
from smaftsvm.support.arrays import Array, Mask
from smaftsvm.support.linalg import compute_square_root

SANDWICH_DRAWS = 200
# With clusters or sampling weights, weight perturbations are scaled by this factor, which keeps
# refits near their Newton steps.
CLUSTER_PERTURBATION_SCALE = 0.5


@dataclass(frozen=True)
class RefitAndStep:
    """Computes each replicate's refit and its one-step approximation."""

    refit: Refitter
    weights: Array
    influence: Array
    perturbation_scale: float

    def __call__(self, weights: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """Return both as changes of the parameters, and whether each refit converged."""
        weight_changes = weights - self.weights
        refits, converged = self.refit(self.weights + self.perturbation_scale * weight_changes)
        return np.hstack(
            [refits / self.perturbation_scale, weight_changes @ self.influence]
        ), converged


def standardized(sample: Array) -> Array:
    """Return the nearest sample of mean zero and unit covariance, or as near as its size allows."""
    centred = sample - sample.mean(axis=0)
    count, size = centred.shape
    tall = centred if count > size else centred.T
    values, vectors = np.linalg.eigh(tall.T @ tall)
    kept = values > 1e-12 * values[-1]
    tall = tall @ ((vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T)
    return tall * np.sqrt(count - 1) if count > size else tall.T * np.sqrt(size)


def _balance_steps(steps: Array, covariance: Covariance, root: Array, seed: int) -> Array:
    """Return the nearest replicates that have mean zero and the covariance ``root.T @ root``."""
    sd = np.sqrt(np.einsum("ij,ij->j", root, root)) + 1e-150
    whiten = np.linalg.pinv(root / sd, 1e-6) / sd[:, None]
    # Normal noise supplies the variance that reweighting lacks, such as the smoothing bias.
    values, vectors = np.linalg.eigh(whiten.T @ covariance.uncorrected @ whiten)
    noise = np.random.default_rng([seed, 1]).standard_normal(steps.shape)
    deficit_root = (vectors * np.sqrt((1 - values).clip(0))) @ vectors.T
    return standardized(steps @ whiten + noise @ deficit_root) @ root


def _refit_replicates(
    covariance: Covariance, options: InferenceOptions
) -> tuple[Array, Array, int]:
    """Return the Newton steps, the refits' differences from them, and the failure count."""
    solution, equations, bread = covariance.solution, covariance.equations, covariance.bread
    dataset = solution.dataset
    influence = np.zeros((len(dataset), len(bread)))
    for rows, scores in equations.influence():
        influence[rows] = scores @ bread.T
    perturbation_scale = 1.0 if covariance.units.is_iid else CLUSTER_PERTURBATION_SCALE
    replicate = RefitAndStep(
        solution.build_refitter(), dataset.weights, influence, perturbation_scale
    )
    estimates, n_failed = bootstrap(replicate, Resampler.of(dataset), options)
    refits, steps = np.split(estimates, [-len(bread)], axis=1)
    size = refits.shape[1]
    nonlinearity = refits - steps[:, :size]
    if not covariance.units.is_iid:
        # Refits shrink a high-leverage unit's score, which would undo the CR2 correction.
        centred_steps = steps[:, :size] - steps[:, :size].mean(axis=0)
        nonlinearity -= centred_steps * (
            np.sum(centred_steps * nonlinearity, axis=0)
            / (np.sum(centred_steps**2, axis=0) + 1e-300)
        ).clip(max=0)
    nonlinearity = np.hstack(
        [nonlinearity, -nonlinearity @ (bread[size:, size:] @ equations.slope[size:, :size]).T]
    )
    return steps, nonlinearity - nonlinearity.mean(axis=0), n_failed


def _compute_df(covariance: Covariance, jacobian: Array) -> tuple[DegreesOfFreedom, float]:
    """Return the degrees of freedom of the coefficients with `jacobian`, and of predictions."""
    cluster_correction = covariance.cluster_correction
    wishart = cluster_correction.build_wishart(jacobian[: len(cluster_correction.model.root)])
    single = np.array(
        [wishart.compute_df(contrast[:, None]) for contrast in np.eye(len(jacobian.T))]
    )
    finite_df, df = single[~np.isnan(single)], max(cluster_correction.effective_units - 1, 1.0)
    harmonic_mean = len(finite_df) / np.sum(1 / finite_df) if len(finite_df) else df
    return DegreesOfFreedom(single, wishart), min(df, harmonic_mean)


def _stack_coefficients(sample: Sample, size: int) -> Array:
    """Return the linear coefficients, then those of each ancillary predictor."""
    return np.hstack([sample.coef[:, :size], *sample.ancillary.values()])


def compute_draws(solution: Solution, options: InferenceOptions) -> Draws | None:
    """Return the draws that `options.cov_type` asks for."""
    if options.cov_type == "none":
        return None
    covariance = Covariance(solution, is_robust=options.cov_type != "nonrobust")
    rng, root = np.random.default_rng([options.seed, 2]), compute_square_root(covariance.matrix)
    refitting, nonlinearity, n_failed = options.cov_type == "full-bootstrap", np.zeros(1), 0
    if refitting:
        steps, nonlinearity, n_failed = _refit_replicates(covariance, options)
    elif options.cov_type == "bootstrap":
        sums = draw_weighted_sums(
            solution.dataset, covariance.units, covariance.unit_scores, options
        )
        steps = sums @ covariance.bread.T
    if options.cov_type.endswith("bootstrap"):
        steps = _balance_steps(steps, covariance, root, options.seed)
    else:
        steps = standardized(rng.standard_normal((SANDWICH_DRAWS, len(root)))) @ root
    sample = solution.report(steps + nonlinearity)

    matched, coef_covariance, reference, df = (
        len(steps) > len(root) and not refitting,
        None,
        None,
        np.inf,
    )
    if not (matched and covariance.units.is_iid):
        size = len(solution.dataset.linear_names) + 1
        reported = _stack_coefficients(
            solution.report(np.eye(len(root) + 1, len(root)), grid_size=0), size
        )
        jacobian = reported[:-1] - reported[-1]
        if not matched:
            # These replicates are not moment-matched; they only measure the nonlinearity.
            ratio = _stack_coefficients(sample, size).std(axis=0) / (
                (steps @ jacobian).std(axis=0) + 1e-300
            )
            coef_covariance = (jacobian * ratio).T @ covariance.matrix @ (jacobian * ratio)
        if covariance.is_robust and not covariance.units.is_iid:
            reference, df = _compute_df(covariance, jacobian[:, :size])
    if isinstance(solution, ProductLimitSolution):
        sample = draw_kaplan_meier_curves(solution, covariance.units, sample, rng)
        coef_covariance = None if solution.median else coef_covariance
    cov_type = options.cov_type.removeprefix("full-")
    return Draws(
        *sample,
        cov_type,
        n_failed,
        df=df,
        refitted=refitting,
        covariance=coef_covariance,
        reference=reference,
    )
