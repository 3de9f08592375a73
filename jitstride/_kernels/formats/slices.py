"""Sliced ELLPACK, SELL-C-sigma: Kreutzer et al., SIAM J. Sci. Comput. 36 (2014) C401-C423.

The rows are sorted by length within windows of SIGMA, and cut into *slices* of LANES rows. A slice
stores the first entry of each of its rows, then the second of each, and so on, so that it is summed
as one SIMD vector. Its shorter rows are padded with zeros in column 0. Each task takes a range of
slices, and writes the rows of those.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.panels import Registers, panel_kernel
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.panels import (
    Panel,
    add_row,
    prefetch_row,
    store_row,
)
from jitstride._kernels.simd.scalars import get, madd, offset, put, stack_array, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vsum, vtake, vzero
from jitstride._kernels.sparse.sort import KEY_PADDING, sort_row
from jitstride._kernels.sparse.spmv import store_scaled
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, subroutine

LANES = 8
SIGMA = 192  # rows in a window that is sorted by length, which keeps the padding small
SCRATCH = SIGMA + KEY_PADDING
SORT_WORK = 16  # for each row
_SLICE_COST = LANES * ROW_COST


class Sell(NamedTuple):
    """Entry j of the row at position i lies at `starts[i // LANES] + j * LANES + i % LANES`."""

    rows: Array  # the row at each position
    lengths: Array  # of those rows
    starts: Array  # of each slice
    cols: Array
    values: Array


@kernel
def sort_scopes(task: int, tasks: int, indptr: Array, out: tuple[Array, Array, Array]) -> None:
    """Sort each window. `out` gets the rows, their lengths, and from position 1 each slice's
    size."""
    rows, lengths, sizes = out
    keys, unsorted = stack_array(SCRATCH, np.int32), stack_array(SCRATCH, np.int32)
    first, stop = even_share(task, tasks, -(-rows.size // SIGMA))
    for top in range(first * SIGMA, stop * SIGMA, SIGMA):
        height = min(SIGMA, rows.size - top)
        for i in range(height):
            put(keys, i, offset(indptr, top + i + 1) - offset(indptr, top + i))
            put(unsorted, i, top + i)
        sort_row(keys, unsorted, 0, height, lengths, rows, top)
        for i in range(top, top + height, LANES):
            put(sizes, i // LANES + 1, LANES * offset(lengths, min(i + LANES, rows.size) - 1))


@kernel
def fill_slices(task: int, tasks: int, matrix: Csr, sliced: Sell) -> None:
    """Fill the columns and values, which must be zeros."""
    (indptr, cols, values), (rows, lengths, starts, own_cols, packed) = matrix, sliced
    first, stop = row_share(task, tasks, starts, _SLICE_COST)
    for i in range(first * LANES, min(stop * LANES, rows.size)):
        source, head = offset(indptr, offset(rows, i)), offset(starts, i // LANES) + i % LANES
        for k in range(offset(lengths, i)):
            put(own_cols, head + k * LANES, get(cols, source + k))
            put(packed, head + k * LANES, get(values, source + k))


@inline
def store_lanes(
    y: Array, rows: Array, at: int, count: int, totals: Array, alpha: Any, beta: Any
) -> None:
    """Set `y[rows[at + i]] = alpha * totals[i] + beta * y[rows[at + i]]` for `count` lanes at
    most."""
    if (count >= LANES) & (alpha == 1) & (beta == 0):
        for lane in range(LANES):
            put(y, offset(rows, at + lane), get(totals, lane))
    else:
        for lane in range(min(count, LANES)):
            store_scaled(y, offset(rows, at + lane), get(totals, lane), alpha, beta)


@subroutine
def _sum_without_padding(
    lengths: Array, start: int, cols: Array, values: Array, x: Array, totals: Array
) -> None:
    for lane in range(min(LANES, lengths.size)):
        total = zero(x)
        for k in range(start + lane, start + LANES * offset(lengths, lane), LANES):
            total = madd(total, get(values, k), get(x, offset(cols, k)))
        put(totals, lane, total)


@kernel
def sell_product(
    task: int, tasks: int, sliced: Sell, x: Array, y: Array, alpha: Any, beta: Any
) -> None:
    """y = alpha A x + beta y, for floats or complex numbers."""
    rows, lengths, starts, cols, values = sliced
    totals = stack_array(LANES, y)
    first, stop = row_share(task, tasks, starts, _SLICE_COST)
    for i in range(first, stop):
        total, k, end = vzero(y, LANES), offset(starts, i), offset(starts, i + 1)
        while k < end:
            prefetch_stream(values, k, LANES)
            prefetch_stream(cols, k, LANES)
            total = vmadd(total, vget(values, k, LANES), vtake(x, cols, k, LANES))
            k += LANES
        vput(totals, 0, total)
        check = vsum(total)
        if check != check:  # the padding may have met an infinity
            _sum_without_padding(lengths[i * LANES :], offset(starts, i), cols, values, x, totals)
        store_lanes(y, rows, i * LANES, rows.size - i * LANES, totals, alpha, beta)


@functools.cache
def sell_block_kernel(registers: Registers) -> kernel:
    """Return the kernel for `Y = alpha A X + beta Y`.

    A few rows are summed side by side as far as the shortest goes, and then each is finished alone.
    """
    items, together, _ = registers
    held = together * items

    @inline
    def multiply(
        task: int, tasks: int, arrays: Sell, x: Array, y: Array, alpha: Any, beta: Any, panel: Panel
    ) -> None:
        rows, lengths, starts, cols, values = arrays
        totals, zeros = stack_array(held, y), vzero(y, items)
        near, far = panel.ahead // LANES * LANES, panel.ahead // together * LANES
        first, stop = row_share(task, tasks, starts, _SLICE_COST)
        for i in range(first * LANES, min(stop * LANES, rows.size), together):
            k = head = offset(starts, i // LANES) + i % LANES
            lead = min(max(near, LANES * offset(lengths, i)), far)  # the next slice, or this one
            for lane in range(together):
                vput(totals, lane * items, zeros)
                if lead:
                    prefetch_row(
                        zeros, y, offset(rows, min(i + lane + LANES, rows.size - 1)), panel
                    )
            while k < head + LANES * offset(lengths, i):
                prefetch_stream(values, k, LANES)
                prefetch_stream(cols, k, LANES)
                if (lead > 0) & (k + lead + together <= cols.size):
                    for lane in range(together):
                        prefetch_row(zeros, x, offset(cols, k + lead + lane), panel)
                for lane in range(together):
                    total, col = vget(totals, lane * items, items), offset(cols, k + lane)
                    vput(totals, lane * items, add_row(total, get(values, k + lane), x, col, panel))
                k += LANES
            for lane in range(together):
                if i + lane < rows.size:
                    total, rest = vget(totals, lane * items, items), k + lane
                    while rest < head + LANES * offset(lengths, i + lane):
                        if lead:
                            later = offset(cols, min(rest + far, cols.size - 1))
                            prefetch_row(zeros, x, later, panel)
                        total = add_row(total, get(values, rest), x, offset(cols, rest), panel)
                        rest += LANES
                    store_row(total, y, offset(rows, i + lane), panel, alpha, beta)

    return panel_kernel(multiply, registers)


def slices_walk(visit: Callable[..., int]) -> Callable[..., int]:
    """Return the walk, as `walks.py` defines it, whose units are rows."""

    @inline
    def walk_row(arrays: Sell, i: int, state: Any, count: int) -> int:
        rows, lengths, starts, cols, values = arrays
        head = offset(starts, i // LANES) + i % LANES
        for k in range(head, head + LANES * offset(lengths, i), LANES):
            count = visit(state, count, offset(rows, i), offset(cols, k), get(values, k))
        return count

    return walk_row
