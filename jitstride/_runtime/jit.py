"""The decorators that kernels are written with. Nothing is loaded before its first call."""

from collections.abc import Callable
from typing import Any

from jitstride._runtime import dispatch, loader, pool
from jitstride._runtime.arguments import entry_point, kind_of, words_in
from jitstride._runtime.decorators import inline, rare, specialised, subroutine
from jitstride._runtime.dispatch import THREADS_SHIFT
from jitstride._runtime.threads import get_num_threads

__all__ = ["brief", "inline", "kernel", "rare", "serial", "specialised", "subroutine"]


class serial:
    """A function that Python calls on one thread, and that returns an integer or nothing.

    Each combination of dtypes, ranks and layouts is a variant. `body` runs those that are loaded.
    """

    _style = dispatch.SERIAL

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = inline(function)
        self.body: Callable[..., int] = self._add_variant
        self._variants = b""

    def __call__(self, *arguments: Any) -> Any:
        return self.body(*arguments)

    def address(self, *arguments: Any) -> int:
        """Return the `entry_point` for arguments like these."""
        entry = entry_point(self.function, kind_of(arguments), self._style == dispatch.KERNEL)
        return loader.address_of(entry, self.function.__name__)

    def _add_variant(self, *arguments: Any) -> int:
        entry, words = self.address(*arguments), words_in(kind_of(arguments))
        new = dispatch.variant(entry, self._style, arguments, words)
        # Of threads that race, one may lose its variant here, and will add it again.
        self._variants = variants = new + self._variants.replace(new, b"")
        self.body = body = dispatch.dispatcher(variants, self._add_variant)
        return body(*arguments)


class brief(serial):
    """A function that always ends sooner than the GIL could change hands."""

    _style = dispatch.BRIEF


class kernel(serial):
    """Turn `body(task, tasks, *arguments)` into a call `(tasks, *arguments)` that runs them all.

    Tasks may run at the same time and in any order, so none may wait for another.
    """

    _style = dispatch.KERNEL

    def __call__(self, tasks: int, *arguments: Any) -> None:
        if tasks == 1:
            self.body(0, 1, *arguments)
        else:
            self.body(-pool.address(), get_num_threads() << THREADS_SHIFT | tasks, *arguments)
