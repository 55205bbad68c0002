"""The bound on a fit's memory, and the error when it is exceeded."""

import tracemalloc

import pytest

from smaftsvm import InputError, SemiparamAFT
from smaftsvm.datasets import simulate_study
from smaftsvm.estimators import memory

FORMULA = "Surv(time, status) ~ x + s(z)"


def test_a_fit_and_its_summary_stay_within_the_bound():
    data = simulate_study(200_000)
    tracemalloc.start()
    model = SemiparamAFT.from_formula(FORMULA, data)
    str(model.fit().summary())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    bound = memory.estimate_bytes(model.prepared.dataset, memory.LIKELIHOOD)
    assert bound == pytest.approx(200_000 * 8 * (75 + 2 * 8 + 12 * 7.3))
    assert bound / 3 < peak < bound


def test_each_estimator_has_a_separate_memory_bound(monkeypatch):
    model = SemiparamAFT.from_formula(FORMULA, simulate_study(1000))
    default_bound = memory.estimate_bytes(model.prepared.dataset, memory.LIKELIHOOD)
    monkeypatch.setattr(memory, "MAX_BYTES", default_bound)
    assert model.fit().converged
    for options in ({"censoring": "km"}, {"method": "quadprog"}, {"loss": "gehan"}):
        with pytest.raises(InputError, match=r"exceeds the limit.*default estimator needs less"):
            model.fit(**options)
    monkeypatch.setattr(memory, "MAX_BYTES", default_bound - 1)
    with pytest.raises(InputError, match="1,000 rows may need"):
        model.fit()
