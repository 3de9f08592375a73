"""Run one of NumPy's own inner loops over a matrix's values, block by block, on all threads.

So any ufunc gives NumPy's bits at NumPy's SIMD speed, and none needs compiling. Blocks are fixed,
so that no item moves between a loop's vector part and its tail with the thread count.
"""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.float_flags import clear_flags, note_flags
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import inline, kernel

BLOCK = 1024


@inline
def fetch_scalar(scalar: Array, _start: int, _stop: int, staged: Array) -> None:
    """The second operand is one number, if there is one."""
    put(staged, 0, get(scalar, 0))


@inline
def fetch_values(values: Array, start: int, stop: int, staged: Array) -> None:
    """The operand has an item for each entry."""
    for i in range(stop - start):
        put(staged, i, get(values, start + i))


@inline
def fetch_by_triplets(operand: Any, start: int, stop: int, staged: Array) -> None:
    """The second operand is a dense matrix, with a step (maybe 0) for rows and one for columns."""
    rows, cols, dense, (down, across) = operand
    for k in range(start, stop):
        put(staged, k - start, get(dense, offset(rows, k) * down + offset(cols, k) * across))


@inline
def fetch_by_rows(operand: Any, start: int, stop: int, staged: Array) -> None:
    """As `fetch_by_triplets`, for compressed rows."""
    indptr, cols, dense, (down, across) = operand
    k, row = start, row_of(indptr, start)
    while k < stop:
        end = min(offset(indptr, row + 1), stop) if down else stop
        while k < end:
            put(staged, k - start, get(dense, row * down + offset(cols, k) * across))
            k += 1
        row += 1


@functools.cache
def loop_kernel(fetch_second: Callable[..., Any]) -> kernel:
    """Return the kernel whose second operand comes from one of the `fetch` functions."""

    @kernel
    def run_loop(
        task: int,
        tasks: int,
        loop: Any,
        values: Array,
        operand: Any,
        like: Array,
        out: Array,
        flags: Array,
    ) -> None:
        """Operands are cast to the dtype of `like`. `out` is bytes; `steps` are the loop's."""
        function, data, is_binary, steps = loop
        clear_flags(flags)
        first, second = stack_array(BLOCK, like), stack_array(BLOCK, like)
        out_step = steps[2] if is_binary else steps[1]
        low, high = even_share(task, tasks, (values.size + BLOCK - 1) // BLOCK)
        for start in range(low * BLOCK, high * BLOCK, BLOCK):
            stop = min(start + BLOCK, values.size)
            fetch_values(values, start, stop, first)
            fetch_second(operand, start, stop, second)
            target = address_of(out) + start * out_step
            arrays = address_of(first), address_of(second) if is_binary else target, target
            call(function, (on_stack(arrays), on_stack(stop - start), on_stack(steps), data))
        note_flags(flags, task)

    return run_loop
