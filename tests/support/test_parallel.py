"""Tasks on joblib's backends, and the limit on BLAS threads."""

import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from smaftsvm.support import parallel
from smaftsvm.support.parallel import limit_blas_threads, run_tasks

TASKS = [(base, 2) for base in range(9)]
SQUARES = [base**2 for base in range(9)]


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set a limit other than 1, so that restoring it is observable under OMP_NUM_THREADS=1."""
    # A live thread that holds a threadpoolctl limit would stop other threads from changing it.
    with ThreadPoolExecutor(1) as executor:
        limiter = executor.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as executor:
        executor.submit(limiter.restore_original_limits).result()


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
def test_results_keep_their_order_on_each_backend(backend):
    with parallel_config(backend), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        assert run_tasks(pow, TASKS, 2, "Squares") == SQUARES


def test_n_jobs_none_follows_joblibs_setting():
    assert run_tasks(os.getpid, [()], None, "Here") == [os.getpid()]
    with parallel_config("threading", n_jobs=2):
        assert threading.get_ident() not in run_tasks(threading.get_ident, [()] * 4, None, "Away")


def test_a_long_run_shows_a_bar_if_it_can(monkeypatch, capsys):
    run_tasks(pow, TASKS, 1, "Squares")
    assert not capsys.readouterr().err
    monkeypatch.setattr(parallel, "QUIET_SECONDS", 0)
    run_tasks(pow, TASKS, 1, "Squares")
    assert "Squares" in capsys.readouterr().err
    monkeypatch.setattr(sys, "stderr", None)
    assert run_tasks(pow, TASKS, 1, "Squares") == SQUARES


def test_overlapping_fits_restore_the_callers_threads():
    parallel._get_controller.cache_clear()
    with threadpool_limits(2, "blas"):
        before, first, second = get_thread_counts(), limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == before


def test_the_limit_is_restored_when_another_thread_exits_last(two_blas_threads):
    expected, blocks = get_thread_counts(), [limit_blas_threads(), limit_blas_threads()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(blocks[0].__enter__).result()
        second.submit(blocks[1].__enter__).result()
        first.submit(blocks[0].__exit__, None, None, None).result()
        assert second.submit(get_thread_counts).result() <= {1}
        second.submit(blocks[1].__exit__, None, None, None).result()
        assert get_thread_counts() == expected
        assert first.submit(get_thread_counts).result() == expected
