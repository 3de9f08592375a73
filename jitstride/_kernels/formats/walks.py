"""Count and list the entries of any format, or read one diagonal, given the format's *walk*.

A walk is the loop over a format's entries. It is a function that takes an inline
`visit(state, count, row, col, value) -> count`, and returns an inline
`(arrays, unit, state, count) -> count`. That calls `visit` for each entry of one *unit*, such as a
slice or a block row.
"""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

Walk = Callable[[Callable[..., int]], Callable[..., int]]
COUNT, LIST, DIAGONAL = range(3)  # modes of a single kernel, since each walk is slow to compile


@inline
def _record(state: Any, count: int, row: int, col: int, value: Any) -> int:
    mode, shift, (rows, cols, values) = state
    if mode == LIST:
        put(rows, count, row)
        put(cols, count, col)
        put(values, count, value)
    elif (mode == DIAGONAL) & (col - row == shift):
        put(values, min(row, col), value)
    return count + 1


@functools.cache
def listing_kernel(walk: Walk) -> kernel:
    """Return the kernel that visits a range of units in each task.

    A task adds its number of entries to `ends[task]`, and lists them from that position on. `state`
    is the mode, the diagonal to read, and the arrays for rows, columns and values.
    """
    walk_unit = walk(_record)

    @kernel
    def list_entries(
        task: int, tasks: int, arrays: Any, units: int, ends: Array, state: Any
    ) -> None:
        count, (first, stop) = get(ends, task), even_share(task, tasks, units)
        for unit in range(first, stop):
            count = walk_unit(arrays, unit, state, count)
        put(ends, task, count)

    return list_entries


def listed_rows_walk(visit: Callable[..., int]) -> Callable[..., int]:
    """Return the walk of `(rows, indptr, cols, values)`: CSR whose row i is the matrix's
    `rows[i]`."""

    @inline
    def walk_row(arrays: Any, i: int, state: Any, count: int) -> int:
        rows, indptr, cols, values = arrays
        for k in range(offset(indptr, i), offset(indptr, i + 1)):
            count = visit(state, count, offset(rows, i), offset(cols, k), get(values, k))
        return count

    return walk_row
