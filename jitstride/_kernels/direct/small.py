"""A whole solve in one call, for a system so small that an analysis would take longer.

It is dense LU with interchanges on the equilibrated matrix, and then iterative refinement.
"""

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.graphs import fill
from jitstride._kernels.direct.layout import SLIVER, slivers
from jitstride._kernels.direct.pivots import dense_lu, swap
from jitstride._kernels.direct.residual import System, correct, residual_of_rows
from jitstride._kernels.direct.scalars import reciprocal, scale_for, size_of
from jitstride._kernels.simd.pointers import Pointer, at, pointers
from jitstride._kernels.simd.scalars import free, get, heap_array, offset, put, zero
from jitstride._runtime.jit import inline, serial

_MOST_SOLVES = 4


@inline
def _fill_scaled(matrix: Csr, size: int, block: Pointer, scales: Pointer) -> None:
    """Write the column-major matrix. `scales` gets those of the rows, and then of the columns."""
    (indptr, cols, values), height, by_col = matrix, SLIVER * slivers(size), at(scales, size)
    fill(block, height * size, 0)
    fill(by_col, size, 0)
    for row in range(size):
        largest = 0.0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            largest = max(largest, size_of(get(values, k)))
        put(scales, row, scale_for(largest))
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            scaled = size_of(get(values, k)) * get(scales, row)
            put(by_col, get(cols, k), max(get(by_col, get(cols, k)), scaled))
    for col in range(size):
        put(by_col, col, scale_for(get(by_col, col)))
    for row in range(size):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            scaled = get(values, k) * get(scales, row) * get(by_col, get(cols, k))
            put(block, offset(cols, k) * height + row, scaled)


@inline
def _substitute(block: Pointer, size: int, swaps: Pointer, y: Pointer) -> None:
    """Solve in place. Below the diagonal, `block` has the columns of L times their pivots."""
    height = SLIVER * slivers(size)
    for j in range(size):
        swap(y, j, offset(swaps, j))
    for turn in range(2 * size):
        j = min(turn, 2 * size - 1 - turn)
        column = at(block, j * height)
        item = get(y, j) * reciprocal(get(column, j))
        first, stop = (j + 1, size) if turn < size else (0, j)
        for i in range(first, stop):
            put(y, i, get(y, i) - item * get(column, i))
        if turn >= size:
            put(y, j, item)


@serial
def solve_small(matrix: Csr, b: Array, x: Array, goal: float) -> int:
    """Return whether x has reached the goal for its backward error, with no doubtful pivot."""
    size, items = b.size, SLIVER * slivers(b.size) * (b.size + 1)
    numbers, scales = heap_array(items + size, b), heap_array(2 * size, np.float64)
    block, r, swaps = at(numbers, 0), at(numbers, items), heap_array(size, np.int32)
    system = System(pointers(matrix), at(b, 0), at(x, 0), r)
    _fill_scaled(system.matrix, size, block, at(scales, 0))
    is_sound, is_met = not dense_lu(block, size, at(swaps, 0), True).doubtful, False
    for i in range(size):
        put(x, i, zero(x))
        put(r, i, get(b, i))
    for _ in range(_MOST_SOLVES * is_sound):
        for i in range(size):
            put(r, i, get(r, i) * get(scales, i))
        _substitute(block, size, at(swaps, 0), r)
        for i in range(size):
            put(x, i, correct(get(x, i), get(r, i) * get(scales, size + i)))
        error, excess = residual_of_rows(system, size, 0, size)
        is_met = error <= goal and excess <= 0
        if is_met:
            break
    free(numbers)
    free(scales)
    free(swaps)
    return is_met
