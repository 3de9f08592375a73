"""Block sparse rows (BSR): products with dense `size x size` blocks, and their conversion from CSR.

A *block row* is `size` consecutive rows that consist of full blocks. A `Bsr` holds any subset of
the block rows, so that irregular rows can go into a second one, whose size is 1. A block needs one
index for all its values. In a product, each task writes the rows of a range of block rows.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.formats.slices import SCRATCH, SIGMA
from jitstride._kernels.formats.walks import Walk
from jitstride._kernels.panels import Registers, panel_kernel
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.panels import Panel, get_row, prefetch_row, store_row
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vsplat, vzero
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.sparse.spmv import row_product, store_scaled
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel


class Bsr(NamedTuple):
    """Some block rows, in the order in which they are multiplied."""

    tops: Array  # the first row of each
    indptr: Array  # where its blocks start
    distances: Array  # of each block: its first column, less its first row
    values: Array  # `size * size` for each block, column by column


@inline
def _is_made_of_blocks(indptr: Array, cols: Array, top: int, size: int) -> bool:
    start = offset(indptr, top)
    length = offset(indptr, top + 1) - start
    if length % size:
        return False
    for row in range(top + 1, top + size):
        if offset(indptr, row + 1) - offset(indptr, row) != length:
            return False
    differs = False
    for k in range(start, start + length, size):
        differs |= offset(cols, k + size - 1) - offset(cols, k) != size - 1
    for k in range(start + length, start + size * length):
        differs |= get(cols, k) != get(cols, k - length)
    return not differs


@kernel
def find_blocks(
    task: int, tasks: int, indptr: Array, cols: Array, size: int, stride: int, is_regular: Array
) -> None:
    """Say of every `stride`th block row whether it is made of blocks."""
    first, stop = even_share(task, tasks, is_regular.size)
    for i in range(first, stop):
        put(is_regular, i, _is_made_of_blocks(indptr, cols, i * stride * size, size))


@kernel
def order_block_rows(
    task: int, tasks: int, indptr: Array, size: int, chosen: Array, tops: Array, counts: Array
) -> None:
    """Sort the chosen block rows by length within windows of SIGMA, so that loops end predictably.

    `tops[i]` gets the first row of the block row at position i, and `counts[i + 1]` its blocks.
    """
    keys, unsorted = stack_array(SCRATCH, counts), stack_array(SCRATCH, tops)
    first, stop = even_share(task, tasks, -(-chosen.size // SIGMA))
    for at in range(first * SIGMA, stop * SIGMA, SIGMA):
        height = min(SIGMA, chosen.size - at)
        for i in range(height):
            top = offset(chosen, at + i) * size
            put(keys, i, (offset(indptr, top + 1) - offset(indptr, top)) // size)
            put(unsorted, i, top)
        sort_row(keys, unsorted, 0, height, counts[1:], tops, at)


@kernel
def fill_blocks(task: int, tasks: int, size: int, matrix: Csr, blocked: Bsr) -> None:
    """Fill distances and values from a CSR matrix."""
    (sources, cols, values), (tops, indptr, distances, packed) = matrix, blocked
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for i in range(first, stop):
        start, count = offset(indptr, i), offset(indptr, i + 1) - offset(indptr, i)
        source, top = offset(sources, offset(tops, i)), offset(tops, i)
        for block in range(count):
            put(distances, start + block, offset(cols, source + block * size) - top)
        for row in range(size):
            for k in range(count * size):
                put(packed, (start * size + k) * size + row, get(values, source + k))
            source += count * size


@functools.cache
def blocked_product_kernel(size: int) -> kernel:
    """y = alpha A x + beta y, in the listed rows alone."""

    @kernel
    def blocked_product(
        task: int, tasks: int, arrays: Bsr, x: Array, y: Array, alpha: Any, beta: Any
    ) -> None:
        tops, indptr, distances, values = arrays
        totals = stack_array(size, y.dtype)
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for i in range(first, stop):
            top, start, end = offset(tops, i), offset(indptr, i), offset(indptr, i + 1)
            if size == 1:
                store_scaled(
                    y, top, row_product(distances, values, x, top, start, end), alpha, beta
                )
            else:
                total = vzero(y, size)
                for k in range(start, end):
                    col = top + offset(distances, k)
                    for j in range(size):
                        column = vget(values, (k * size + j) * size, size)
                        total = vmadd(total, column, vsplat(get(x, col + j), size))
                vput(totals, 0, total)
                for j in range(size):
                    store_scaled(y, top + j, get(totals, j), alpha, beta)

    return blocked_product


@functools.cache
def bsr_block_kernel(size: int, registers: Registers) -> kernel:
    """Return the kernel for a block of columns. A row of X is loaded once for all rows of a
    block."""
    items, area, held = registers.items, size * size, size * registers.items

    @inline
    def multiply(
        task: int, tasks: int, arrays: Bsr, x: Array, y: Array, alpha: Any, beta: Any, panel: Panel
    ) -> None:
        tops, indptr, distances, values = arrays
        totals, zeros, ahead = stack_array(held, y), vzero(y, items), panel.ahead // size
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        later_row, later = first, 0
        for i in range(first, stop):
            top, end = offset(tops, i), offset(indptr, i + 1)
            later = max(later, offset(indptr, i))
            while (ahead > 0) & (later < min(end + ahead, offset(indptr, stop))):
                while later >= offset(indptr, later_row + 1):
                    later_row += 1
                    for j in range(size):
                        prefetch_row(zeros, y, offset(tops, later_row) + j, panel)
                for j in range(size):
                    col = offset(tops, later_row) + offset(distances, later) + j
                    prefetch_row(zeros, x, col, panel)
                later += 1
            for row in range(size):
                vput(totals, row * items, zeros)
            for k in range(offset(indptr, i), end):
                prefetch_stream(values, k * area, area)
                for j in range(size):
                    row_of_x = get_row(zeros, x, top + offset(distances, k) + j, panel)
                    for row in range(size):
                        total, value = (
                            vget(totals, row * items, items),
                            get(values, k * area + j * size + row),
                        )
                        vput(totals, row * items, vmadd(total, value, row_of_x))
            for row in range(size):
                store_row(vget(totals, row * items, items), y, top + row, panel, alpha, beta)

    return panel_kernel(multiply, registers)


@functools.cache
def blocks_walk(size: int) -> Walk:
    """Return the walk, as `walks.py` defines it, whose units are block rows."""

    def walk_with(visit: Callable[..., int]) -> Callable[..., int]:
        @inline
        def walk_block_row(arrays: Bsr, number: int, state: Any, count: int) -> int:
            tops, indptr, distances, values = arrays
            top = offset(tops, number)
            for k in range(offset(indptr, number), offset(indptr, number + 1)):
                for item in range(size * size):
                    row, col = top + item % size, top + offset(distances, k) + item // size
                    count = visit(state, count, row, col, get(values, k * size * size + item))
            return count

        return walk_block_row

    return walk_with
