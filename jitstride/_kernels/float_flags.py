"""How a task reports the floating-point flags, such as overflow, that it raised on its thread.

The first two items of `words` are the address of NumPy's function that reads and clears this
thread's flags, or 0 if nobody is watching; and the flags of all tasks so far. A kernel may keep its
own words after those. `_passes/float_errors.py` has their first values, and reads the result.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get
from jitstride._runtime import atomics
from jitstride._runtime.calls import WORD_BYTES, call
from jitstride._runtime.jit import inline

READER, RAISED, FLAG_WORDS = range(3)
ALL = 15  # the four bits of NumPy's flags


@inline
def clear_flags(words: Array) -> None:
    """Forget what earlier work on this thread has raised."""
    if get(words, READER):
        call(get(words, READER), ())


@inline
def note_flags(words: Array) -> None:
    """Record what has been raised since `clear_flags`."""
    flags = call(get(words, READER), ()) & ALL if get(words, READER) else 0
    at = address_of(words) + RAISED * WORD_BYTES
    while flags & ~atomics.load(at):
        old = atomics.load(at)
        atomics.replace(at, old, old | flags)
