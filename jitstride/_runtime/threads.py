"""The thread count, and how many tasks a piece of work is worth."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator

import numpy as np

from jitstride._runtime.cores import default_thread_count, thread_limit

# The least work worth a task, in sparse entries: about 15 microseconds, a few thread launches.
TASK_GRAIN = 16384
_SHARED_TASK_GRAIN = 8 * TASK_GRAIN
_TASKS_PER_THREAD = 8
BYTES_PER_WORK = 24  # copying this much takes about as long as multiplying a sparse entry


class _ThreadSettings(threading.local):
    count = 0  # 0 defers to the process's count
    block: object = None  # the `threads` block that set it
    forced_tasks = 0


_this_thread = _ThreadSettings()
_process_count = 0  # 0 until first needed, so that the environment can be set after import
# Each thread's last request for the process, as a serial number and a count: the latest holds.
_requests: dict[int, tuple[int, int]] = {}
_request_numbers = itertools.count()


def _checked(count: int) -> int:
    # Not `numbers.Integral`: without the GIL it takes a lock, which a fork can leave held.
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"the thread count must be a positive integer, got {count!r}")
    return min(int(count), thread_limit())


@functools.cache
def _default_count() -> int:
    return _checked(default_thread_count())


def _follow_latest_request() -> int:
    global _process_count
    while True:  # until no other thread has changed them meanwhile
        seen = _requests.copy()
        _process_count = count = max(seen.values())[1] if seen else _default_count()
        if seen == _requests:
            return count


def get_num_threads() -> int:
    """Return the number of threads that a kernel called from this thread may use."""
    return _this_thread.count or _process_count or _follow_latest_request()


def set_num_threads(n: int) -> None:
    """Set the thread count for the whole process. It is clamped to the number of cores."""
    _requests[threading.get_ident()] = next(_request_numbers), _checked(n)
    _follow_latest_request()


def limit_threads(n: int) -> None:
    """Set the count for the process, and for the `threads` block that this thread is in."""
    set_num_threads(n)
    if _this_thread.block:
        _this_thread.count = _checked(n)


def checkpoint() -> Callable[[], None]:
    """Return a function that takes back the counts that this thread sets from now on."""
    thread, block, count = threading.get_ident(), _this_thread.block, _this_thread.count
    request = _requests.get(thread)

    def restore() -> None:
        if request:
            _requests[thread] = request
        else:
            _requests.pop(thread, None)
        _follow_latest_request()
        if _this_thread.block is block:
            _this_thread.count = count

    return restore


def threads(n: int) -> contextlib.AbstractContextManager[None]:
    """Return a context manager that sets the thread count for the calling thread alone.

    Raises:
        ValueError: `n` is not a positive integer.

    >>> with js.threads(1):
    ...     js.get_num_threads()
    1
    """
    return _thread_count_scope(_checked(n))


@contextlib.contextmanager
def _thread_count_scope(count: int) -> Iterator[None]:
    previous = _this_thread.count, _this_thread.block
    _this_thread.count, _this_thread.block = count, object()
    try:
        yield
    finally:
        _this_thread.count, _this_thread.block = previous


def tasks_for(work: int, per_thread: int = _TASKS_PER_THREAD) -> int:
    """Return how many tasks to cut `work` into.

    Long work gets up to `per_thread` for each thread, so that those who finish early can help.
    """
    if work < 2 * TASK_GRAIN or (count := get_num_threads()) == 1:
        return _this_thread.forced_tasks or 1
    if (rounds := work // (count * _SHARED_TASK_GRAIN)) > 1:
        return _this_thread.forced_tasks or count * min(per_thread, rounds)
    return _this_thread.forced_tasks or min(work // TASK_GRAIN, count)


@contextlib.contextmanager
def forced_tasks(count: int) -> Iterator[None]:
    """Cut all work into `count` tasks, whatever its size, to test or compile any split."""
    previous, _this_thread.forced_tasks = _this_thread.forced_tasks, count
    try:
        yield
    finally:
        _this_thread.forced_tasks = previous
