"""The score tests of a fit: of each term, of each smooth's linearity, and of constant effects."""

from collections.abc import Iterator

import numpy as np

from smaftsvm.estimators.aft_fit import AFTFit
from smaftsvm.inference.location_tests import LocationTests
from smaftsvm.inference.records import (
    ALL_CONSTANT,
    CONSTANT,
    EQUAL_SCALE,
    NO_EFFECT,
    TermTest,
)
from smaftsvm.inference.scale_tests import run_scale_tests
from smaftsvm.inference.score_statistics import combine_tests
from smaftsvm.inference.smooth_basis import build_smooth_basis, stack_bases
from smaftsvm.inference.units import Units
from smaftsvm.support.linalg import compute_weighted_cross
from smaftsvm.support.parallel import limit_blas_threads

# Smooths whose first basis functions have a higher squared correlation can replace each other.
CONCURVITY_LIMIT = 0.25


def _test_smooths(model: AFTFit, tests: LocationTests) -> Iterator[TermTest]:
    """Test each smooth against fixed basis functions, so that its tuning cannot bias the test."""
    bases, all_rows = (
        [build_smooth_basis(term, model.data.rows) for term in model.terms],
        slice(0, len(tests.weights)),
    )
    concurvity = np.zeros((len(bases), len(bases)))
    if len(bases) > 1:
        first = np.array([stack_bases([basis], all_rows)[:, :1].sum(axis=1) for basis in bases]).T
        gram = compute_weighted_cross(first, tests.weights, first)
        concurvity = gram**2 / (np.outer(gram.diagonal(), gram.diagonal()) + 1e-300)
        np.fill_diagonal(concurvity, 0.0)
    for basis, indices, overlaps in zip(bases, model.design.indices, concurvity, strict=True):
        columns, dropped = stack_bases([basis], all_rows), np.r_[indices]
        # The penalty on a concurve smooth would bias this test, so its basis is added unpenalized.
        concurve_columns = [
            stack_bases([bases[other]], all_rows)[:, bases[other].hypotheses[NO_EFFECT][1]]
            for other in np.flatnonzero(overlaps > CONCURVITY_LIMIT)
        ]
        for hypothesis, (fitted, tested) in basis.hypotheses.items():
            added = np.hstack([columns[:, fitted], *concurve_columns])
            nested_tests = (
                tests.test(columns[:, tested], dropped, added, basis.counts) if len(tested) else []
            )
            yield TermTest(basis.term.smooth.name, hypothesis, *combine_tests(nested_tests))


@limit_blas_threads()
def run_score_tests(model: AFTFit) -> tuple[TermTest, ...]:
    """Return every test of a fit."""
    if len(model.coef) == 1:
        return ()
    dataset, units = model.data.dataset, Units(model.data.dataset)
    location_tests = LocationTests(model, units)
    tests = [*_test_smooths(model, location_tests)]
    for term, indices in dataset.tested_terms.items():
        dropped = np.array(indices) + 1
        (test,) = location_tests.test(model.design.matrix[:, dropped], dropped)
        tests.append(TermTest(term, NO_EFFECT, *test))
    by_term, joint = run_scale_tests(model, units)
    tests += [TermTest(term, CONSTANT, *test) for term, test in by_term.items()]
    if joint is not None:
        tests.append(TermTest("global", ALL_CONSTANT, *joint))
    if by_term := {term: test for term, test in by_term.items() if not np.isnan(test.pvalue)}:
        worst = min(by_term, key=lambda term: by_term[term].pvalue)
        tests.append(TermTest(worst, EQUAL_SCALE, *combine_tests([*by_term.values()])))
    return tuple(tests)
