"""The softmax of each row of a C-ordered matrix, in one pass over memory.

A task takes blocks of rows that fit the cache. It subtracts each row's maximum, calls NumPy's inner
loop of `exp` on the whole block, and divides each row by its sum. A NaN reaches the whole row
through that sum, so the maximum need not heed it.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.lanes import LANES, larger, rotated
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import as_item, get, put, stack_array
from jitstride._kernels.simd.vectors import vadd, vget, vput, vsum, vwiden, vzero
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import inline, kernel

_BLOCK_ITEMS = 2048


@inline
def _maximum(x: Array, start: int, stop: int) -> Any:
    if stop - start < LANES:
        best = get(x, start)
        for i in range(start + 1, stop):
            best = get(x, i) if get(x, i) > best else best
        return best
    lanes, room = vget(x, stop - LANES, LANES), stack_array(LANES, x)
    for i in range(start, stop - LANES, LANES):
        lanes = larger(lanes, vget(x, i, LANES))
    lanes = larger(lanes, rotated((lanes,), 8)[0])
    lanes = larger(lanes, rotated((lanes,), 4)[0])
    lanes = larger(lanes, rotated((lanes,), 2)[0])
    vput(room, 0, larger(lanes, rotated((lanes,), 1)[0]))
    return get(room, 0)


@inline
def _sum(x: Array, start: int, stop: int) -> float:
    total = 0.0
    if stop - start >= LANES:
        lanes = vwiden(vzero(x, LANES))
        while start + LANES <= stop:
            lanes, start = vadd(lanes, vwiden(vget(x, start, LANES))), start + LANES
        total = vsum(lanes)
    for i in range(start, stop):
        total += get(x, i)
    return total


@kernel
def softmax_of_rows(
    task: int, tasks: int, x: Array, width: int, exp: tuple[int, int], out: Array
) -> None:
    """`x` and `out` are flat. `exp` is the address of NumPy's loop, and its last argument."""
    block, steps = max(1, _BLOCK_ITEMS // width) * width, on_stack((x.itemsize, x.itemsize))
    first, stop = even_share(task, tasks, (x.size + block - 1) // block)
    for begin in range(first * block, stop * block, block):
        end = min(begin + block, x.size)
        for start in range(begin, end, width):
            largest = _maximum(x, start, start + width)
            for i in range(start, start + width):
                put(out, i, get(x, i) - largest)
        items = address_of(out) + begin * x.itemsize
        call(exp[0], (on_stack((items, items)), on_stack(end - begin), steps, exp[1]))
        for start in range(begin, end, width):
            total = as_item(out, _sum(out, start, start + width))
            for i in range(start, start + width):
                put(out, i, get(out, i) / total)
