"""Fixtures for the tests of regularized regression."""

import threading

import pytest

from smaftsvm.estimators.regularized.imputation import Regression


@pytest.fixture
def worker_threads(monkeypatch):
    """The set of threads, other than the test's, in which `Regression.solve` has run."""
    threads, test_thread, solve = set(), threading.get_ident(), Regression.solve

    def record_thread(*arguments, **options):
        if (thread := threading.get_ident()) != test_thread:
            threads.add(thread)
        return solve(*arguments, **options)

    monkeypatch.setattr(Regression, "solve", record_thread)
    return threads
