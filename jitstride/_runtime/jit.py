"""The decorators that kernels are written with."""

from collections.abc import Callable
from typing import Any

from numba import types

from jitstride._runtime import pool
from jitstride._runtime.calls import (
    compiled_address,
)
from jitstride._runtime.decorators import brief, inline, serial, specialised, subroutine
from jitstride._runtime.launching import THREADS_SHIFT, KernelCompiler
from jitstride._runtime.threads import get_num_threads

__all__ = ["brief", "inline", "kernel", "serial", "specialised", "subroutine"]


class kernel:
    """Turn `body(task, tasks, *arguments)` into a call `(tasks, *arguments)` that runs them all.

    Tasks may run at the same time and in any order, so none may wait for another. `body` is the
    compiled single task, for callers that are compiled themselves.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.body = serial(function, pipeline_class=KernelCompiler)

    def __call__(self, tasks: int, *arguments: Any) -> None:
        if tasks == 1:
            self.body(0, 1, *arguments)
        else:
            self.body(-pool.address(), get_num_threads() << THREADS_SHIFT | tasks, *arguments)

    def address(self, *argument_types: Any) -> int:
        """Compile the body for Numba's types of the arguments, for `try_compiled`."""
        return compiled_address(self.body, (types.intp, types.intp, *argument_types))
