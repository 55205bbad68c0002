"""Which datasets can determine their unpenalized coefficients."""

import numpy as np
import pytest
from input_cases import make_frame, prepared

from smaftsvm import InputError
from smaftsvm.data.validation import check_estimable

FRAME = make_frame()


def check_formula(terms, frame, **options):
    result = prepared(terms, frame, **options)
    check_estimable(result.dataset, result.eventless)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
def test_rank_does_not_depend_on_unit_or_origin(unit, origin):
    frame = FRAME.assign(
        near=(FRAME.x + 1e-3 * FRAME.u) * unit + origin,
        total=(FRAME.x - 2 * FRAME.u) * unit + origin,
    )
    check_formula("x + z + near", frame)
    with pytest.raises(InputError, match="columns x, u, total are collinear"):
        check_formula("x + z + u + total + k", frame)


def test_a_column_that_varies_only_by_rounding_is_constant():
    with pytest.raises(InputError, match="column c is constant"):
        check_formula("x + c", FRAME.assign(c=np.where(FRAME.flag, 0.1 + 0.2, 0.3)))


@pytest.mark.parametrize(
    ("terms", "censored", "where"),
    [
        ("g + x", "g == 'a'", "g = 'a'"),
        ("g + x", "g == 'c'", "g = 'c'"),
        ("C(k, Sum)", "k == 3", "k = 3"),
        ("g*flag", "g == 'a' and not flag", "g = 'a' and flag = False"),
        ("s(z, by=g)", "g == 'b'", "g = 'b'"),
        ("x + I(flag * 1)", "flag", r"I\(flag \* 1\) differs from 0"),
    ],
)
def test_levels_without_events_are_named(terms, censored, where):
    with pytest.raises(InputError, match=f"no events where {where}, so .* no finite estimate"):
        check_formula(terms, FRAME.assign(d=FRAME.d * ~FRAME.eval(censored)))


def test_a_cell_without_events_is_harmless_without_its_interaction():
    frame = FRAME.assign(d=FRAME.d * ~FRAME.eval("g == 'a' and flag"))
    assert prepared("g + flag", frame).eventless == ()
    check_formula("g + flag", frame)


def test_the_dispersion_formula_is_checked_too():
    with pytest.raises(InputError, match="no events where g = 'a'"):
        check_formula("x", FRAME.assign(d=FRAME.d * (FRAME.g != "a")), dispersion="g")
    with pytest.raises(InputError, match="dispersion columns u, I"):
        check_formula("x", FRAME, dispersion="u + I(2 * u)")


def test_agrees_with_the_singular_values_on_the_event_rows():
    rng = np.random.default_rng(0)
    is_full_rank = []
    for _ in range(60):
        frame = FRAME.assign(d=rng.permutation(len(FRAME)) < rng.integers(10, 30))
        dataset = prepared("g*flag + x", frame).dataset
        on_events = np.c_[np.ones(len(frame)), dataset.covariates.linear][dataset.outcome.event]
        is_full_rank.append(np.linalg.matrix_rank(on_events) == on_events.shape[1])
        if is_full_rank[-1]:
            check_estimable(dataset)
        else:
            with pytest.raises(InputError, match="no finite estimate"):
                check_estimable(dataset)
    assert any(is_full_rank) and not all(is_full_rank)
