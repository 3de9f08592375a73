"""How a task reports the floating-point flags, such as overflow, that it raised on its thread.

`flags[0]` is the address of NumPy's function that reads and clears this thread's flags. Task t
leaves its own in `flags[1 + t]`. `_passes/float_errors.py` makes that array, and reads it.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, put
from jitstride._runtime.calls import call
from jitstride._runtime.jit import inline


@inline
def clear_flags(flags: Array) -> None:
    """Forget what earlier work on this thread has raised."""
    call(get(flags, 0), ())


@inline
def note_flags(flags: Array, task: int) -> None:
    """Record what has been raised since `clear_flags`."""
    put(flags, 1 + task, call(get(flags, 0), ()))
