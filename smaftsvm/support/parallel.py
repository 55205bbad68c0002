"""Parallel tasks, and a limit of one BLAS thread that makes sums equal on every worker."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock, get_ident
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

QUIET_SECONDS = 5.0  # Shorter runs show no progress bar.

# The first block to enter sets the process-wide limit, and the last to exit restores it.
_lock, _process_limit = Lock(), ExitStack()
# Some libraries, such as MKL, have a limit for each thread instead.
_thread_limits: dict[int, ExitStack] = {}
_block_counts: Counter[int] = Counter()  # Open blocks, by thread.


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()


def _call_in_new_thread[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in a thread that has ended by the time this returns.

    threadpoolctl lets only the thread that set a process-wide limit change it, until that thread
    ends. Overlapping blocks may set and restore the limit from different threads.
    """
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread until the block, or the decorated function, ends."""
    limit_blas, thread_id = partial(_get_controller().limit, limits=1, user_api="blas"), get_ident()
    with _lock:
        if not _block_counts:
            _process_limit.callback(_call_in_new_thread(limit_blas).restore_original_limits)
        if not _block_counts[thread_id]:
            _thread_limits[thread_id] = ExitStack()
            _thread_limits[thread_id].enter_context(limit_blas())
        _block_counts[thread_id] += 1
    try:
        yield
    finally:
        with _lock:
            _block_counts[thread_id] -= 1
            if not _block_counts[thread_id]:
                del _block_counts[thread_id]
                _thread_limits.pop(thread_id).close()
            if not _block_counts:
                _call_in_new_thread(_process_limit.close)


def run_tasks[Result](
    function: Callable[..., Result],
    arguments: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    label: str,
) -> list[Result]:
    """Call a function once for each tuple of arguments, on any joblib backend.

    Parameters
    ----------
    function : callable
    arguments : sequence of tuple
    n_jobs : int or None
        The number of workers. None is one, unless ``joblib.parallel_config`` says otherwise.
    label : str
        Of the progress bar that a long run shows.

    Returns
    -------
    list
        The results, in the order of `arguments`.
    """
    # The bar follows the tasks as they are dispatched, since some backends return all at once.
    is_disabled = sys.stderr is None
    with tqdm(arguments, label, leave=False, delay=QUIET_SECONDS, disable=is_disabled) as progress:
        return Parallel(n_jobs)(delayed(function)(*task) for task in progress)
