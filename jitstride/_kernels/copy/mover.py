"""Run a planned copy from inside another kernel, to move one tile into or out of a buffer."""

from typing import NamedTuple

from jitstride._kernels.records import record_at, record_bytes
from jitstride._runtime.calls import WORD_BYTES, call, on_stack
from jitstride._runtime.jit import inline


class Mover(NamedTuple):
    """A record of a table. The copy's own plan follows it."""

    kernel: int  # the address of a copy kernel's entry point
    plan_words: int


_PLAN_OFFSET = record_bytes(Mover)


@inline
def call_mover(mover_at: int, target: int, source: int) -> None:
    """Copy between two addresses, as task 0 of 1. `_runtime/arguments.py` explains the words."""
    mover = record_at(Mover, mover_at, 0)
    plan = mover_at + _PLAN_OFFSET
    words = 0, 1, plan, mover.plan_words, WORD_BYTES, on_stack(target), on_stack(source)
    call(mover.kernel, (0, 1, on_stack(words)))
