"""Fit a dataset with any estimator, and compute its draws and tests."""

from smaftsvm.data.survival_data import SurvivalData
from smaftsvm.estimators.interface import Estimator
from smaftsvm.inference.draws import compute_draws
from smaftsvm.inference.options import InferenceOptions
from smaftsvm.inference.records import Estimate, LazyTests, TermTest
from smaftsvm.inference.score_tests import run_score_tests
from smaftsvm.smoothing.tuner import Search
from smaftsvm.support.parallel import limit_blas_threads


@limit_blas_threads()
def estimate(
    dataset: SurvivalData, estimator: Estimator, criterion: str, inference: InferenceOptions
) -> Estimate:
    """Return the fit, its draws and its tests."""
    solution = estimator(dataset, Search(criterion, dataset, inference.seed, inference.n_jobs))

    def run_tests() -> tuple[TermTest, ...]:
        return run_score_tests(solution.get_tested_model())

    if inference.cov_type == "none":
        # Lazy tests keep the working arrays in memory, so only this case defers them.
        return Estimate(solution.fit, None, LazyTests(run_tests))
    return Estimate(solution.fit, compute_draws(solution, inference), run_tests())
