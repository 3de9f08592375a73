"""`Y = alpha A X + beta Y` for the partitioned format of `parts.py`, and a block of columns.

As in `parts_product.py`, each task takes a range of parts, and first gathers a part's rows of X
into a buffer, where each is a whole, aligned SIMD vector. `arrays` is
`(PartedMatrix, table, widest)`, the last being the most local columns of any part.
"""

import functools
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.formats.parts_product import lanes_for, value_readers
from jitstride._kernels.panels import Registers, panel_kernel
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.panels import Panel, get_row, prefetch_row, store_row
from jitstride._kernels.simd.scalars import free, get, heap_array, offset, stack_array
from jitstride._kernels.simd.vectors import vadd, vget, vmadd, vput, vzero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

_OUTPUT_AHEAD = 16  # rows


@functools.cache
def parts_block_kernel(
    size: int, is_triangle: bool, is_coded: bool, registers: Registers
) -> kernel:
    """Return the kernel for one layout and one register blocking."""
    items, lanes = registers.items, lanes_for(size, is_triangle)
    together = min(lanes, max(1, registers.rows >> is_triangle))  # nodes, of a slice's `lanes`
    value_at, mirrored = value_readers(is_triangle, is_coded)
    step = items << is_triangle  # a triangle keeps each row's sums behind its x
    height, area, held = together * size, lanes * size * size, together * size * items

    @inline
    def gather(columns: Array, x: Array, local: Array, panel: Panel) -> None:
        zeros = vzero(x, items)
        for at in range(0, size * step, items):
            vput(local, at, zeros)
        for i in range(columns.size):
            later = offset(columns, min(i + panel.ahead // (2 * size), columns.size - 1))
            for j in range(size):
                prefetch_row(zeros, x, later * size + j, panel)
                at = ((i + 1) * size + j) * step
                vput(local, at, get_row(zeros, x, offset(columns, i) * size + j, panel))
                if is_triangle:
                    vput(local, at + items, zeros)

    @inline
    def add_entries(entries: Any, k: int, local: Array, sums: Any, both_ways: bool) -> None:
        (indices, values, table), (own, totals) = entries, sums
        prefetch_stream(values, k * size * size, area)
        for lane in range(together):
            corner = offset(indices, k + lane) * size
            for across in range(size):
                at = (corner + across) * step
                row_of_x, other = vget(local, at, items), vget(local, at + step - items, items)
                for down in range(size):
                    value = value_at(values, table, ((k + lane) * size + across) * size + down)
                    to = (lane * size + down) * items
                    vput(totals, to, vmadd(vget(totals, to, items), value, row_of_x))
                    other = vmadd(other, mirrored(value), vget(own, to, items))
                if both_ways:
                    vput(local, at + items, other)

    @inline
    def multiply(
        task: int, tasks: int, arrays: Any, x: Array, y: Array, alpha: Any, beta: Any, panel: Panel
    ) -> None:
        (nodes, tops, columns, col_starts, starts, indices, values), table, widest = arrays
        local = heap_array((widest + 1 + lanes) * size * step, y)
        own, totals, zeros = stack_array(held, y), stack_array(held, y), vzero(y, items)
        entries = indices, values, table
        first, stop = even_share(task, tasks, tops.size - 1)
        for part in range(first, stop):
            top, bottom = offset(tops, part), offset(tops, part + 1)
            gather(columns[get(col_starts, part) : get(col_starts, part + 1)], x, local, panel)
            for i in range(top, bottom, together):
                k, end = offset(starts, i // lanes) + i % lanes, offset(starts, i // lanes + 1)
                at = (i - top + 1) * size * step
                for row in range(height):
                    vput(totals, row * items, zeros)
                    if is_triangle:
                        vput(own, row * items, vget(local, at + row * step, items))
                if is_triangle:
                    add_entries(entries, k, local, (own, totals), False)
                    k += lanes
                while k < end:
                    prefetch_stream(indices, k, lanes)
                    add_entries(entries, k, local, (own, totals), is_triangle)
                    k += lanes
                for row in range(height):
                    total, place = vget(totals, row * items, items), i + row // size
                    if is_triangle:
                        to = at + row * step + items
                        vput(local, to, vadd(vget(local, to, items), total))
                    elif place < bottom:
                        later = offset(nodes, min(place + _OUTPUT_AHEAD, nodes.size - 1))
                        prefetch_row(zeros, y, later * size + row % size, panel)
                        node = offset(nodes, place)
                        store_row(total, y, node * size + row % size, panel, alpha, beta)
            for place in range(top, bottom if is_triangle else top):
                later = offset(nodes, min(place + _OUTPUT_AHEAD, nodes.size - 1))
                for j in range(size):
                    prefetch_row(zeros, y, later * size + j, panel)
                    total = vget(local, ((place - top + 1) * size + j) * step + items, items)
                    store_row(total, y, offset(nodes, place) * size + j, panel, alpha, beta)
        free(local)

    return panel_kernel(multiply, registers)
