"""`y = alpha A x + beta y` for the partitioned format of `parts.py`.

Each task takes a range of parts, and writes the rows of those. It first gathers a part's items of x
into its own row of a workspace, which stays in cache. So any numbering of the caller's unknowns
costs only one scattered pass over x, and one over y.

`arrays` is `(PartedMatrix, table, workspace)`. If the matrix is *coded*, its values are small
integers that index `table`, the list of its distinct values.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.formats.nodes import is_gap
from jitstride._kernels.formats.slices import LANES, store_lanes
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import get, madd, offset, plus, put, stack_array, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vtake, vzero
from jitstride._kernels.sparse.spmv import store_scaled
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

_AHEAD = 32


def lanes_for(size: int, is_triangle: bool) -> int:
    """Return the nodes in a slice: enough for the sums to hide each other's latency."""
    return 1 if size > 1 else LANES // 2 if is_triangle else LANES


@inline
def _stored(values: Array, _table: Array, k: int) -> Any:
    return get(values, k)


@inline
def _looked_up(codes: Array, table: Array, k: int) -> Any:
    return get(table, offset(codes, k))


@inline
def _same(value: Any) -> Any:
    return value


@inline
def _never(_value: Any) -> bool:
    return False


@inline
def _conjugate(value: Any) -> Any:
    return value.conjugate()


def value_readers(is_triangle: bool, is_coded: bool) -> tuple[Callable[..., Any], ...]:
    """Return `value_at(values, table, k)`, and the function that takes `A[i, j]` to `A[j, i]`."""
    return _looked_up if is_coded else _stored, _conjugate if is_triangle else _same


@inline
def _stored_lanes(values: Array, _table: Array, k: int) -> Any:
    return vget(values, k, LANES)


@inline
def _looked_up_lanes(codes: Array, table: Array, k: int) -> Any:
    return vtake(table, codes, k, LANES)


@inline
def _gather(columns: Array, x: Array, local: Array, size: int, step: int) -> None:
    """Set `local` to a node of zeros, for padding, and then the listed nodes of x.

    With a `step` of 2, each item is followed by a zero, in which a triangle accumulates its sum.
    """
    for i in range(size * step):
        put(local, i, zero(local))
    for i in range(columns.size):
        prefetch(x, offset(columns, min(i + _AHEAD, columns.size - 1)) * size)
        for j in range(size):
            at = ((i + 1) * size + j) * step
            put(local, at, get(x, offset(columns, i) * size + j))
            if step > 1:
                put(local, at + 1, zero(local))


@functools.cache
def _rows_kernel(is_coded: bool) -> kernel:
    values_at = _looked_up_lanes if is_coded else _stored_lanes

    @kernel
    def rows_product(
        task: int, tasks: int, arrays: Any, x: Array, y: Array, alpha: Any, beta: Any
    ) -> None:
        (nodes, tops, columns, col_starts, starts, indices, values), table, workspace = arrays
        local, totals = workspace[task], stack_array(LANES, y)
        first, stop = even_share(task, tasks, tops.size - 1)
        for part in range(first, stop):
            _gather(columns[get(col_starts, part) : get(col_starts, part + 1)], x, local, 1, 1)
            bottom = offset(tops, part + 1)
            for i in range(offset(tops, part), bottom, LANES):
                ahead = min(i + _AHEAD, nodes.size - LANES)
                for lane in range(LANES if ahead >= 0 else 0):
                    prefetch(y, offset(nodes, ahead + lane))
                k, end = offset(starts, i // LANES), offset(starts, i // LANES + 1)
                total = vzero(y, LANES)
                while k < end:
                    prefetch_stream(values, k, LANES)
                    prefetch_stream(indices, k, LANES)
                    total = vmadd(
                        total, values_at(values, table, k), vtake(local, indices, k, LANES)
                    )
                    k += LANES
                vput(totals, 0, total)
                store_lanes(y, nodes, i, bottom - i, totals, alpha, beta)

    return rows_product


@functools.cache
def parts_product_kernel(size: int, is_triangle: bool, is_coded: bool) -> kernel:
    """Return the kernel for one layout. Only a whole matrix with a `size` of 1 can be coded."""
    if size == 1 and not is_triangle:
        return _rows_kernel(is_coded)
    lanes = lanes_for(size, is_triangle)
    width, mirrored = lanes * size, _conjugate if is_triangle else _same
    step = 1 + is_triangle  # a triangle keeps each sum beside its x, in the same cache line
    area = width * size

    @inline
    def add_entries(entries: Any, k: int, local: Array, registers: Any, both_ways: bool) -> None:
        """Add one entry for each node of a slice. With `both_ways`, add its mirror image too."""
        (indices, values), (at, own, totals) = entries, registers
        prefetch_stream(values, k * size * size, area)
        for lane in range(lanes):  # before any store, so that no load waits for one's address
            put(at, lane, offset(indices, k + lane) * size)
        for lane in range(lanes):
            for across in range(size):
                column = (get(at, lane) + across) * step
                item, other = get(local, column), get(local, column + is_triangle)
                for down in range(size):
                    value = get(values, ((k + lane) * size + across) * size + down)
                    row = lane * size + down
                    put(totals, row, madd(get(totals, row), value, item))
                    other = madd(other, mirrored(value), get(own, row))
                if both_ways:
                    put(local, column + 1, other)

    @kernel
    def parts_product(
        task: int, tasks: int, arrays: Any, x: Array, y: Array, alpha: Any, beta: Any
    ) -> None:
        (nodes, tops, columns, col_starts, starts, indices, values), _, workspace = arrays
        local, totals, own = workspace[task], stack_array(width, y), stack_array(width, y)
        entries, registers = (indices, values), (stack_array(lanes, np.intp), own, totals)
        first, stop = even_share(task, tasks, tops.size - 1)
        for part in range(first, stop):
            top, height = offset(tops, part), offset(tops, part + 1) - offset(tops, part)
            listed = columns[get(col_starts, part) : get(col_starts, part + 1)]
            _gather(listed, x, local, size, step)
            sums = size * step + 1 if is_triangle else (listed.size + 1) * size
            for i in range(0, height, lanes):
                k, end = offset(starts, (top + i) // lanes), offset(starts, (top + i) // lanes + 1)
                for row in range(width):
                    put(totals, row, zero(y))
                    put(own, row, get(local, sums - 1 + (i * size + row) * step))
                if is_triangle:
                    add_entries(entries, k, local, registers, False)
                    k += lanes
                while k < end:
                    add_entries(entries, k, local, registers, is_triangle)
                    k += lanes
                for row in range(width):
                    at = sums + (i * size + row) * step
                    total = get(totals, row)
                    put(local, at, plus(total, get(local, at)) if is_triangle else total)
            if (alpha == 1) & (beta == 0):
                for i in range(height):
                    prefetch(y, offset(nodes, top + min(i + _AHEAD, height - 1)) * size)
                    for j in range(size):
                        total = get(local, sums + (i * size + j) * step)
                        put(y, offset(nodes, top + i) * size + j, total)
            else:
                for i in range(height * size):
                    row = offset(nodes, top + i // size) * size + i % size
                    store_scaled(y, row, get(local, sums + i * step), alpha, beta)

    return parts_product


@functools.cache
def parts_walk(size: int, is_triangle: bool, is_coded: bool) -> Callable[..., Any]:
    """Return the walk, as `walks.py` defines one, whose units are parts."""
    lanes, is_absent = lanes_for(size, is_triangle), is_gap if size > 1 else _never
    value_at, mirrored = value_readers(is_triangle, is_coded)

    def walk_with(visit: Callable[..., int]) -> Callable[..., int]:
        @inline
        def walk_parts(arrays: Any, part: int, state: Any, count: int) -> int:
            (nodes, tops, columns, col_starts, starts, indices, values), table = arrays
            top, bottom = offset(tops, part), offset(tops, part + 1)
            for i in range(top, bottom):
                head = offset(starts, i // lanes) + i % lanes
                for k in range(head, offset(starts, i // lanes + 1), lanes):
                    number = offset(indices, k)
                    if not number:
                        continue
                    corner = offset(columns, offset(col_starts, part) + number - 1) * size
                    for item in range(size * size):
                        value = value_at(values, table, k * size * size + item)
                        if is_absent(value):
                            continue
                        row, col = offset(nodes, i) * size + item % size, corner + item // size
                        count = visit(state, count, row, col, value)
                        if is_triangle & (k != head) & (number <= bottom - top):
                            count = visit(state, count, col, row, mirrored(value))
            return count

        return walk_parts

    return walk_with
