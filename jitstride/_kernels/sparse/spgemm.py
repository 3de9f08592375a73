"""C = A B for CSR matrices by Gustavson's method, in two passes: count, then fill.

Each task has a row of `marks`, with one mark for each column of B. They start as zeros and are
never cleared, so a task touches only the pages of its own columns.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, madd, offset, put, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

_AHEAD = 12

Shared = tuple[Array, Array, bool]  # the rows' accumulated terms; `marks`; whether to prefetch


@inline
def _prefetch_rows(a_cols: Array, k: int, b_indptr: Array, b_cols: Array) -> int:
    """Prefetch for later entries of A, and return where the nearer one's row of B starts."""
    prefetch(b_indptr, offset(a_cols, min(k + 2 * _AHEAD, a_cols.size - 1)))
    start = offset(b_indptr, offset(a_cols, min(k + _AHEAD, a_cols.size - 1)))
    prefetch(b_cols, start)
    return start


@kernel
def count_terms(task: int, tasks: int, a: Pair, b_indptr: Array, terms: Array) -> None:
    """Set `terms[row + 1]` to the number of multiplications in the row."""
    indptr, cols = a
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        count = 0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            count += offset(b_indptr, offset(cols, k) + 1) - offset(b_indptr, offset(cols, k))
        put(terms, row + 1, count)


@kernel
def count_product(task: int, tasks: int, a: Pair, b: Pair, shared: Shared, lengths: Array) -> None:
    """Set `lengths[row + 1]`."""
    work, marks, is_scattered = shared
    (a_indptr, a_cols), (b_indptr, b_cols) = a, b
    last_row_with = marks[task]
    first, stop = row_share(task, tasks, work, ROW_COST)
    for row in range(first, stop):
        length = 0
        for k in range(offset(a_indptr, row), offset(a_indptr, row + 1)):
            middle = offset(a_cols, k)
            if is_scattered:
                _prefetch_rows(a_cols, k, b_indptr, b_cols)
            for j in range(offset(b_indptr, middle), offset(b_indptr, middle + 1)):
                col = offset(b_cols, j)
                length += offset(last_row_with, col) != ~row
                put(last_row_with, col, ~row)
        put(lengths, row + 1, length)


@kernel
def fill_product(
    task: int, tasks: int, a: Csr, b: Csr, shared: Shared, scratch: Any, c: Csr
) -> None:
    """Fill the columns and values of `c`. A task's row of `scratch` holds any row of C."""
    work, marks, is_scattered = shared
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), (indptr, cols, values) = a, b, c
    row_cols, row_values = scratch[0][task], scratch[1][task]
    place_of = marks[task]  # from 1; one before the row's start was left by earlier work
    first, stop = row_share(task, tasks, work, ROW_COST)
    for row in range(first, stop):
        start, length = offset(indptr, row), 0
        for k in range(offset(a_indptr, row), offset(a_indptr, row + 1)):
            middle, value = offset(a_cols, k), get(a_values, k)
            if is_scattered:
                later = _prefetch_rows(a_cols, k, b_indptr, b_cols)
                prefetch(b_values, later)
                prefetch(b_values, later + 7)
            for j in range(offset(b_indptr, middle), offset(b_indptr, middle + 1)):
                col = offset(b_cols, j)
                slot = offset(place_of, col) - 1 - start
                if slot < 0:
                    put(place_of, col, start + length + 1)
                    put(row_cols, length, col)
                    put(row_values, length, madd(zero(values), value, get(b_values, j)))
                    length += 1
                else:
                    put(row_values, slot, madd(get(row_values, slot), value, get(b_values, j)))
        sort_row(row_cols, row_values, 0, length, cols, values, start)


@functools.cache
def fill_runs_kernel(width: int) -> kernel:
    """Return `fill_product` for a B and a C whose values are vectors of `width` items."""

    @kernel
    def fill_runs(
        task: int, tasks: int, a: Csr, b: Csr, shared: Shared, scratch: Any, c: Csr
    ) -> None:
        work, marks, is_scattered = shared
        (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), (indptr, cols, values) = a, b, c
        row_cols, sums, place_of = scratch[0][task], scratch[1][task], marks[task]
        slots, order = scratch[2][task], scratch[3][task]
        first, stop = row_share(task, tasks, work, ROW_COST)
        for row in range(first, stop):
            start, length = offset(indptr, row), 0
            for i in range((offset(indptr, row + 1) - start) * width):
                put(sums, i, zero(sums))
            for k in range(offset(a_indptr, row), offset(a_indptr, row + 1)):
                middle, value = offset(a_cols, k), get(a_values, k)
                if is_scattered:
                    later = _prefetch_rows(a_cols, k, b_indptr, b_cols) * width
                    for line in range(0, 32, 8):
                        prefetch(b_values, later + line)
                for j in range(offset(b_indptr, middle), offset(b_indptr, middle + 1)):
                    col = offset(b_cols, j)
                    slot = offset(place_of, col) - 1 - start
                    if slot < 0:
                        slot, length = length, length + 1
                        put(place_of, col, start + length)
                        put(row_cols, slot, col)
                        put(slots, slot, slot)
                    total = vget(sums, slot * width, width)
                    vput(sums, slot * width, vmadd(total, value, vget(b_values, j * width, width)))
            sort_row(row_cols, slots, 0, length, cols[start:], order, 0)
            for i in range(length):
                vput(values, (start + i) * width, vget(sums, offset(order, i) * width, width))

    return fill_runs
