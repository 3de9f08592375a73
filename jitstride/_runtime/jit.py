"""The decorators that kernels are written with."""

from collections.abc import Callable
from typing import Any

from jitstride._runtime import pool
from jitstride._runtime.calls import call, entry_point, on_stack, reraise
from jitstride._runtime.decorators import brief, inline, serial, subroutine
from jitstride._runtime.threads import get_num_threads

__all__ = ["brief", "inline", "kernel", "serial", "subroutine"]


def _new_launcher(body: Callable[..., None]) -> Callable[..., int]:
    def launch(run_job: int, team: int, threads: int, tasks: int, arguments: Any) -> int:
        entry = entry_point(body, arguments)
        reraise(call(run_job, (team, threads, tasks, entry, on_stack(arguments))))
        return entry

    return serial(launch)


class kernel:
    """Turn `body(task, tasks, *arguments)` into a call `(tasks, *arguments)` that runs them all.

    Tasks may run at the same time and in any order, so none may wait for another. `body` is the
    compiled single task, for callers that are compiled themselves.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.body = serial(function)
        self._launch: Callable[..., int] | None = None

    def __call__(self, tasks: int, *arguments: Any) -> None:
        if tasks == 1:
            self.body(0, 1, *arguments)
            return
        run_job, team = pool.addresses()
        self._launcher()(run_job, team, get_num_threads(), tasks, arguments)

    def address(self, *like: Any) -> int:
        """Return a C function of `(task, tasks, &arguments)`, for arguments of these types."""
        return self._launcher()(*pool.addresses(), 1, 0, like)

    def _launcher(self) -> Callable[..., int]:
        self._launch = self._launch or _new_launcher(self.body)
        return self._launch
