"""The maximum or minimum of each run of adjacent items, by NumPy's own inner loop.

That uses the widest vectors for every item size, where `box.py` always takes 16 lanes. Each task
takes a range of runs.
"""

from typing import NamedTuple

from jitstride._kernels.simd.memory import memcpy, word_at
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import kernel


class Runs(NamedTuple):
    """A contiguous array, cut into runs of equal length; the last may be shorter."""

    function: int  # the address of NumPy's loop
    data: int  # its last argument
    itemsize: int
    items: int
    length: int


@kernel
def reduce_runs(task: int, tasks: int, runs: Runs, source_field: int, target_field: int) -> None:
    """The last two arguments are where the data pointers of the input and the output are kept."""
    size, length = runs.itemsize, runs.length
    first, stop = even_share(task, tasks, (runs.items + length - 1) // length)
    for run in range(first, stop):
        items, best = (
            word_at(source_field) + run * length * size,
            word_at(target_field) + run * size,
        )
        memcpy(best, items, size)
        count = on_stack(min(length, runs.items - run * length))
        call(
            runs.function, (on_stack((best, items, best)), count, on_stack((0, size, 0)), runs.data)
        )
