"""What every format can do once it can walk its entries: list them, and multiply by its transpose.

A *walk* takes an inline `visit(state, count, row, col, value) -> count`, and returns an inline
`(arrays, unit, state, count) -> count` that calls it for each entry of one unit, such as a slice.
Units are shared out in a fixed number of *chunks*.
"""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, offset, plus, put, zero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

Walk = Callable[[Callable[..., int]], Callable[..., int]]
COUNT, LOW, HIGH, FIELDS = range(4)  # of a chunk's entries, and of their columns


@inline
def _record(state: Any, count: int, row: int, col: int, value: Any) -> int:
    extent, shift, (rows, cols, values) = state
    if rows.size:
        put(rows, count, row)
        put(cols, count, col)
        put(values, count, value)
    elif not values.size:
        put(extent, LOW, min(col, get(extent, LOW)))
        put(extent, HIGH, max(col + 1, get(extent, HIGH)))
    elif col - row == shift:
        put(values, min(row, col), value)
    return count + 1


@functools.cache
def listing_kernel(walk: Walk) -> kernel:
    """With no room in `out`, fill each chunk's `extents`; with values alone, one diagonal.

    Otherwise write all triplets, each chunk's from its COUNT on.
    """
    walk_unit = walk(_record)

    @kernel
    def list_entries(
        task: int, tasks: int, arrays: Any, units: int, extents: Array, shift: int, out: Any
    ) -> None:
        chunks = extents.shape[0]
        first, stop = even_share(task, tasks, chunks)
        for chunk in range(first, stop):
            count, (low, high) = get(extents[chunk], COUNT), even_share(chunk, chunks, units)
            for unit in range(low, high):
                count = walk_unit(arrays, unit, (extents[chunk], shift, out), count)
            put(extents[chunk], COUNT, count)

    return list_entries


@inline
def _add_transposed(state: Any, start: int, row: int, col: int, value: Any) -> int:
    x, sums = state
    put(sums, start + col, madd(get(sums, start + col), value, get(x, row)))
    return start


@inline
def _add(state: Any, start: int, row: int, col: int, value: Any) -> int:
    return _add_transposed(state, start, col, row, value)


@functools.cache
def summing_kernel(walk: Walk, is_transposed: bool) -> kernel:
    """Group g sums its units' products into a window of `sums`, for `add_windows`.

    `windows[g]` is its first unit, its least output, and where that lies in `sums`.
    """
    walk_unit = walk(_add_transposed if is_transposed else _add)

    @kernel
    def sum_in_windows(
        task: int, tasks: int, arrays: Any, windows: Array, x: Array, sums: Array
    ) -> None:
        first, stop = even_share(task, tasks, windows.shape[0] - 1)
        for group in range(first, stop):
            own, following = windows[group], windows[group + 1]
            for i in range(get(own, 2), get(following, 2)):
                put(sums, i, zero(sums))
            for unit in range(get(own, 0), get(following, 0)):
                walk_unit(arrays, unit, (x, sums), get(own, 2) - get(own, 1))

    return sum_in_windows


@kernel
def add_windows(task: int, tasks: int, windows: Array, sums: Array, y: Array, clear: bool) -> None:
    """Add the windows to y, in their order."""
    first, stop = even_share(task, tasks, y.size)
    for i in range(first, stop if clear else first):
        put(y, i, zero(y))
    for group in range(windows.shape[0] - 1):
        low, start = offset(windows[group], 1), offset(windows[group], 2)
        high = low + offset(windows[group + 1], 2) - start
        for i in range(max(first, low), min(stop, high)):
            put(y, i, plus(get(y, i), get(sums, start + i - low)))
