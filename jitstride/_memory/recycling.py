"""Reuse the memory of a large result that was just freed, for the next result of its size.

The system takes about as long to clear new pages as arithmetic takes to fill them. NumPy avoids
that cost by overwriting operands that look like temporaries. Here, a block is reused only once
nothing refers to it. A block that is not reused goes back to the system within KEPT_SECONDS or so.
"""

import functools
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitstride._kernels import Array

KEPT_SECONDS = 0.2
_lent: dict[weakref.ref[Any], Array] = {}


class _Lease:
    """The base of every view of a block, so it ends with the last of them."""

    def __init__(self, block: Array, is_reused: bool) -> None:
        self.__array_interface__, self._block = block.__array_interface__, block
        self.is_reused = is_reused


def holder_of(array: Array) -> object:
    """Return what lent an array its memory, beneath all views; None if an ndarray owns it."""
    base = array.base
    while type(base) is np.ndarray:
        base = base.base
    return base


def is_reused(array: Array) -> bool:
    """Return whether a new array's pages held an earlier one, and so will not be cleared."""
    return type(holder := holder_of(array)) is _Lease and holder.is_reused


def _spares(nbytes: int | None = None) -> Iterator[Array]:
    """Take the blocks whose leases have ended. Of threads that race for one, one gets it."""
    for lease, block in _lent.copy().items():
        if lease() is None and nbytes in (None, block.size) and _lent.pop(lease, None) is block:
            yield block


def free_spares() -> None:
    """Give back all blocks that are not in use."""
    list(_spares())


def _free_later(ended: queue.SimpleQueue[Any]) -> None:
    while True:
        ended.get()
        time.sleep(KEPT_SECONDS)
        while not ended.empty():
            ended.get()
        free_spares()


@functools.cache
def _ended_leases() -> queue.SimpleQueue[Any]:
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_free_later, args=(ended,), name="jitstride-free", daemon=True).start()
    return ended


def recycled(nbytes: int) -> Array:
    """Return uninitialised bytes. If no spare fits, all are freed, so the peak does not rise."""
    if (spare := next(_spares(nbytes), None)) is None:
        free_spares()
    block = np.empty(nbytes, np.uint8) if spare is None else spare
    if sys.is_finalizing():  # a new thread would never run, and starting it would wait for that
        return block
    try:
        on_end = _ended_leases().put  # not Python code, which would swallow a Ctrl-C
    except RuntimeError:  # no thread may start
        return block
    _lent[weakref.ref(lease := _Lease(block, spare is not None), on_end)] = block
    return np.asarray(lease)


if hasattr(os, "register_at_fork"):  # the child lacks the thread
    os.register_at_fork(after_in_child=_ended_leases.cache_clear)
    os.register_at_fork(after_in_child=_lent.clear)
