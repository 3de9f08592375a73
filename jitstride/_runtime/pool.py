"""The threads that tasks run on: Numba's pool where it is safe, else Python threads.

Numba's workqueue layer aborts the process when two threads use it at once, and GNU OpenMP hangs
after a fork. Kernels release the GIL, so plain Python threads serve in both cases.
"""

import contextlib
import importlib
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

_NATIVE_LAYERS = {"omp": "numba.np.ufunc.omppool", "tbb": "numba.np.ufunc.tbbpool"}
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC process flag

_lock = threading.Lock()
_entry_points: tuple[int, ...] | None = None  # None until the pool starts
_executor: futures.ThreadPoolExecutor | None = None


def native_entry_points() -> tuple[int, ...]:
    """Return the addresses that `fan_out` needs, or () if Numba's pool must not be used."""
    global _entry_points
    if _entry_points is None:
        with _lock:
            if _entry_points is None:
                _entry_points = () if _was_forked() else _start_numba_pool()
    return _entry_points


def describe() -> str:
    """Name the threads in use, starting them if need be."""
    if native_entry_points():
        return str(numba.threading_layer())
    with contextlib.suppress(ValueError):
        return f"Python threads (Numba's layer is {numba.threading_layer()})"
    return "Python threads"


def run_on_python_threads(
    body: Callable[..., None], threads: int, tasks: int, arguments: tuple[Any, ...]
) -> None:
    """Run `body(task, tasks, *arguments)` for every task, the calling thread taking part."""
    unclaimed = iter(range(tasks))

    def work() -> None:
        for task in unclaimed:
            body(task, tasks, *arguments)

    helpers = []
    with contextlib.suppress(RuntimeError):  # no thread can start: the caller does it all
        for _ in range(min(threads, tasks) - 1):
            helpers.append(_helper_threads().submit(work))
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        _wait_through_interrupts(started)
    for helper in started:
        helper.result()


def _wait_through_interrupts(helpers: list[futures.Future[None]]) -> None:
    """Hold Ctrl-C back until no helper can write to buffers that the caller is about to free."""
    try:
        for helper in helpers:
            helper.exception()
    except BaseException:
        _wait_through_interrupts(helpers)
        raise


def _helper_threads() -> futures.ThreadPoolExecutor:
    global _executor
    if _executor is None:
        _executor = futures.ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "jitstride")
    return _executor


def _was_forked() -> bool:
    """Detect a fork that came before our import, which no hook of ours has seen."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        flags = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6])
        if flags & _FORKED_WITHOUT_EXEC:
            return True
    in_child = multiprocessing.parent_process() is not None
    return in_child and multiprocessing.get_start_method(allow_none=True) != "spawn"


def _start_numba_pool() -> tuple[int, ...]:
    def start() -> None:
        with contextlib.suppress(ValueError):  # no layer loads
            numba.get_num_threads()

    start_method = multiprocessing.get_start_method(allow_none=True)
    try:
        if _tbb_may_be_chosen():
            start()  # TBB survives a fork only from the thread that started it
        else:
            # Starting resets the calling thread's OpenMP count, which is PyTorch's too.
            throwaway = threading.Thread(target=start)
            throwaway.start()
            throwaway.join()
        layer = importlib.import_module(_NATIVE_LAYERS[numba.threading_layer()])
        return layer.parallel_for, layer.get_num_threads, layer.set_num_threads
    except (KeyError, ValueError, RuntimeError, ImportError, AttributeError):
        return ()
    finally:
        if start_method is None:
            multiprocessing.set_start_method(None, force=True)


def _tbb_may_be_chosen() -> bool:
    layer = str(numba.config.THREADING_LAYER).lower()
    if layer == "default":
        layer = numba.config.THREADING_LAYER_PRIORITY[0]
    if layer in ("omp", "workqueue"):
        return False
    try:
        numba.np.ufunc.parallel._check_tbb_version_compatible()
    except (ImportError, AttributeError):
        return False
    return True


def _after_fork_in_child() -> None:
    global _lock, _entry_points, _executor
    _lock, _entry_points, _executor = threading.Lock(), (), None
    global_compiler_lock.release()


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_after_fork_in_child,
    )
