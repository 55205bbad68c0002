"""The tables of score tests: of no effect, and of effects that are constant over quantiles."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from smaftsvm.formula.hierarchy import list_tested_columns
from smaftsvm.inference.records import ALL_CONSTANT, CONSTANT, EQUAL_SCALE, NO_EFFECT
from smaftsvm.inference.score_statistics import ChiSquareTest
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.results.tables.joint_tests import JointTest, compute_joint_test
from smaftsvm.storage.record import Record

SIGNIFICANCE_LEVEL = 0.05
_MISSING = ChiSquareTest(np.nan, np.nan, np.nan)


def get_score_tests(record: Record, hypothesis: str) -> dict[str, ChiSquareTest]:
    """Return the fit's score tests of one hypothesis, by term."""
    return {
        test.term: ChiSquareTest(test.statistic, test.df, test.pvalue)
        for test in record.tests
        if test.hypothesis == hypothesis
    }


def _convert_wald_test(test: JointTest) -> ChiSquareTest:
    if test.df_denom == np.inf:
        return ChiSquareTest(test.statistic, test.df_constraint, test.pvalue)
    return ChiSquareTest.from_pvalue(test.pvalue, test.df_constraint)


def list_unscored_terms(record: Record) -> dict[str, tuple[int, ...]]:
    """Return the linear terms without a score test, and the indices in `params` that test each."""
    scored = get_score_tests(record, NO_EFFECT)
    return {
        term: tuple(index + 1 for index in indices)
        for term, indices in list_tested_columns(record.encoder.linear).items()
        if term not in scored
    }


def _build_table(tests: dict[str, ChiSquareTest]) -> pd.DataFrame:
    index = pd.Index(list(tests), dtype=str, name="term")
    return pd.DataFrame(list(tests.values()), index, list(ChiSquareTest._fields), dtype=float)


def tabulate_term_tests(record: Record) -> pd.DataFrame:
    """Return each term's score test, or its Wald test if the fit has none."""
    tests = get_score_tests(record, NO_EFFECT)
    if record.estimate.draws is not None:
        block = Coefficients.of(record)
        for term, indices in list_unscored_terms(record).items():
            tests[term] = _convert_wald_test(compute_joint_test(record, block, indices))
    terms = [*record.encoder.terms, *(smooth.name for smooth in record.fit.smooths)]
    return _build_table({term: tests.get(term, _MISSING) for term in terms})


def tabulate_constant_effects(record: Record) -> pd.DataFrame:
    """Return each main effect's test of a constant time ratio, and a row ``global``."""
    tests = get_score_tests(record, CONSTANT)
    joint, submodel = (
        get_score_tests(record, ALL_CONSTANT).get("global"),
        record.fit.ancillary.get("dispersion"),
    )
    if (
        submodel is not None
        and submodel.column_indices is None
        and record.estimate.draws is not None
    ):
        # The stated terms' estimates are asymptotically independent of the others' scores.
        block = Coefficients.of(record, "dispersion")
        wald_tests = {
            term: _convert_wald_test(compute_joint_test(record, block, indices))
            for term, indices in submodel.terms.items()
        }
        parts = [
            _convert_wald_test(compute_joint_test(record, block, range(len(submodel.names)))),
            *[joint] * bool(joint),
        ]
        statistic, df, _ = np.sum(np.array(parts), axis=0)
        tests, joint = (
            wald_tests | tests,
            ChiSquareTest(statistic, df, float(chdtrc(df, statistic))),
        )
    table = _build_table(tests)
    return pd.concat([table, _build_table({"global": joint or _MISSING})])


def list_varying_terms(record: Record) -> list[str]:
    """Return the terms whose effect differs between quantiles, if the combined test shows any."""
    combined = get_score_tests(record, EQUAL_SCALE).values()
    if not any(test.pvalue < SIGNIFICANCE_LEVEL for test in combined):
        return []
    tests = get_score_tests(record, CONSTANT)
    return [term for term, test in tests.items() if test.pvalue < SIGNIFICANCE_LEVEL]
