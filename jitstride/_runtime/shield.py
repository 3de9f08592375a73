"""Run the compiler where nothing can disturb it: on a thread of its own, one job at a time.

Ctrl-C reaches only the thread that waits, so Numba is never left half imported or half way through
a registry. The stack is large whatever the caller's is, and a fork waits for the job to end.
"""

import gc
import logging  # noqa: F401 (its fork handler must run after ours: a job may need its lock)
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_STACK_BYTES = 16 << 20
_QUIET_SECONDS = 2.0
_NOTICE = "jitstride: compiling kernels for these dtypes; later runs will load them from disk"

_one_job = threading.RLock()
_starting = threading.Lock()
_fork_locks: list[Any] = [_one_job, _starting]
_inside = threading.local()
_waited = 0.0  # seconds, in all


def _work(job: Callable[..., Any], arguments: Any, outcome: list[Any], done: Any) -> None:
    try:
        with _one_job:
            _inside.is_compiling, was_collecting = True, gc.isenabled()
            gc.disable()  # the compiler makes many objects that last, and scanning them is a fifth
            try:
                outcome.append(job(*arguments))
            except BaseException as error:
                outcome += None, error
            finally:
                _inside.is_compiling = False
                if was_collecting:
                    gc.enable()
    finally:
        done.release()


def _start(work: threading.Thread) -> bool:
    with _starting:
        previous = threading.stack_size(_STACK_BYTES)
        try:
            work.start()
        except RuntimeError:  # at exit, or at a limit on threads
            return False
        finally:
            threading.stack_size(previous)
    return True


def _wait(done: Any) -> None:
    """Say once, on a terminal, why the program is slow."""
    global _waited
    before, start = _waited, time.monotonic()
    try:
        if before <= _QUIET_SECONDS and done.acquire(timeout=_QUIET_SECONDS - before):
            return
        if _waited <= _QUIET_SECONDS:
            _waited += _QUIET_SECONDS
            if getattr(sys.stderr, "isatty", bool)():
                print(_NOTICE, file=sys.stderr, flush=True)
        done.acquire()
    finally:
        _waited += time.monotonic() - start


def _numbas_lock() -> Any:
    private = sys.modules.get("jitstride._runtime.compiler.numba_private")
    return getattr(private, "compiler_lock", None)


def _is_inside_numba() -> bool:
    """A user's overload may call us while its thread holds the lock that ours would wait for."""
    frame: Any = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("numba."):
        frame = frame.f_back
    return bool(frame)


def run(job: Callable[..., Result], *arguments: Any) -> Result:
    """Return `job(*arguments)`. If the wait is interrupted, the job still runs to its end."""
    if getattr(_inside, "is_compiling", False) or _is_inside_numba():
        return job(*arguments)
    outcome: list[Any] = []
    (done := threading.Lock()).acquire()
    work = job, arguments, outcome, done
    if not _start(threading.Thread(None, _work, "jitstride compiler", work, daemon=False)):
        _work(*work)
    _wait(done)
    if outcome[1:]:
        raise outcome.pop()
    return outcome[0]


def hold_during_fork(lock: Any) -> None:
    """Keep a child from inheriting a lock that one of the parent's other threads holds."""
    _fork_locks.append(lock)


def _before_fork() -> None:
    _one_job.acquire()
    _inside.held = [_one_job]
    for lock in filter(None, [_numbas_lock(), *_fork_locks[1:]]):
        lock.acquire()
        _inside.held.append(lock)


def _after_fork() -> None:
    while getattr(_inside, "held", None):
        _inside.held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
