"""The decorators that compile kernels. Nothing is compiled before its first call.

Compiled code has no fast-math, so its bits do not depend on what LLVM inlines or reorders, and no
reference counts, so it cannot allocate: callers pass workspaces in.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from jitstride._runtime import cache, pool
from jitstride._runtime.fan_out import fan_out
from jitstride._runtime.threads import get_num_threads

_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _name_variant(function: Callable[..., Any]) -> None:
    """Put what a closure captured in its name, which keys its symbol and its cache file."""
    parts = [function.__name__]
    for cell in function.__closure__ or ():
        value = getattr(cell.cell_contents, "py_func", cell.cell_contents)
        parts.append(value.__qualname__ if callable(value) else f"{value:d}".replace("-", "m"))
    function.__qualname__ = "_".join(parts)


def serial(function: Callable[..., Any], release_gil: bool = True) -> Callable[..., Any]:
    """Compile a function that Python calls on one thread."""
    _name_variant(function)
    dispatcher: Callable[..., Any] = numba.njit(nogil=release_gil, **_OPTIONS)(function)
    cache.attach(dispatcher)
    return dispatcher


def brief(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that always ends sooner than the GIL could change hands."""
    return serial(function, release_gil=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, to be inlined into them."""
    _name_variant(function)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that kernels call, too large or too rarely run to force inline."""
    _name_variant(function)
    return register_jitable(**_OPTIONS)(function)


class kernel:
    """Turn `body(task, tasks, *arguments)` into a call `(tasks, *arguments)` that runs them all.

    Tasks may run at the same time and in any order. `body` is the compiled single task, for
    callers that are compiled themselves.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.body = serial(function)
        self._function = function

    @functools.cached_property
    def _parallel(self) -> Callable[..., int]:
        body = self.body

        def parallel(
            launch: int, get_count: int, set_count: int, threads: int, tasks: int, arguments: Any
        ) -> int:
            return fan_out(body, (launch, get_count, set_count), threads, tasks, arguments)

        parallel.__module__ = self._function.__module__
        return serial(parallel)

    def __call__(self, tasks: int, *arguments: Any) -> None:
        if tasks == 1:
            self.body(0, 1, *arguments)
            return
        # Always the whole team: GNU OpenMP destroys the threads that a smaller one leaves out.
        threads = get_num_threads()
        if threads == 1 or not (entry_points := pool.native_entry_points()):
            pool.run_on_python_threads(self.body, threads, tasks, arguments)
        elif self._parallel(*entry_points, threads, tasks, arguments):
            raise RuntimeError(f"a task of the kernel {self._function.__name__} failed")
