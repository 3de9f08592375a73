"""Tall-skinny matrix products: `U^H V`, which is small, and `U C`, which is tall.

Both work on CHUNK rows at a time, through a buffer whose rows are padded to whole SIMD vectors of
`lanes` items. So one kernel serves every width, and `U C` may overwrite U. The microkernel holds
`height` vectors of sums in registers.
"""

import functools
from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch, prefetch_items
from jitstride._kernels.simd.scalars import free, get, heap_array, put, stack_array, zero
from jitstride._kernels.simd.vectors import vconjugate, vget, vmadd, vput, vzero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

CHUNK = 64  # rows
_RUN = 4  # items that are moved as one vector


class Tall(NamedTuple):
    """A tall matrix that consists of `blocks` blocks of `width` columns each, side by side.

    Item (i, j) of block b is `items[b * block_step + i * row_step + j * column_step]`.
    """

    items: Array
    blocks: int
    width: int
    block_step: int
    row_step: int
    column_step: int


@functools.cache
def _multiplier(lanes: int, height: int) -> Any:
    held = height * lanes

    @inline
    def multiply(out: Array, a: Array, steps: Any, b: Array, shape: tuple[int, int, int]) -> None:
        """`out += a @ b`, where `shape` is (rows of a, columns of a, padded columns of b).

        `steps` are a's steps down and across, and its prefetch distance. `out` has `height` spare
        rows.
        """
        (row_step, inner_step, ahead), (rows, inner, width) = steps, shape
        totals = stack_array(held, out)
        for top in range(0, rows, height):
            for left in range(0, width, lanes):
                for i in range(height):
                    vput(totals, i * lanes, vget(out, (top + i) * width + left, lanes))
                k, at = 0, top * row_step
                while k < inner:
                    prefetch(a, at + ahead)
                    row_of_b = vget(b, k * width + left, lanes)
                    for i in range(height):
                        item = get(a, at + min(i, rows - top - 1) * row_step)
                        vput(
                            totals, i * lanes, vmadd(vget(totals, i * lanes, lanes), item, row_of_b)
                        )
                    k, at = k + 1, at + inner_step
                for i in range(height):
                    vput(out, (top + i) * width + left, vget(totals, i * lanes, lanes))

    return multiply


@functools.cache
def gram_kernel(lanes: int, height: int) -> kernel:
    """Return the kernel that adds `U^T conj(V)` over group g of the rows to `sums[g]`.

    V is a C-ordered matrix. `sums` is (groups, columns of U, padded columns of V), in double
    precision. Each task takes a range of groups, whose number alone fixes the order of summation.
    """
    multiply = _multiplier(lanes, height)

    @kernel
    def gram(task: int, tasks: int, u: Tall, v: Array, sums: Array) -> None:
        columns, (rows, width) = u.width, v.shape
        groups, _, padded = sums.shape
        room = heap_array((CHUNK + columns + height) * padded, v)
        chunk, partial, area = room[: CHUNK * padded], room[CHUNK * padded :], columns * padded
        for at in range(0, room.size, lanes):
            vput(room, at, vzero(v, lanes))
        first, stop = even_share(task, tasks, groups)
        for group in range(first, stop):
            top, bottom = even_share(group, groups, rows)
            for start in range(top, bottom, CHUNK):
                inner = min(CHUNK, bottom - start)
                for row in range(inner):
                    prefetch_items(v, (start + CHUNK + row) * width, width)
                    j, at = 0, (start + row) * width
                    while j + _RUN <= width:
                        vput(chunk, row * padded + j, vconjugate(vget(v, at + j, _RUN)))
                        j += _RUN
                    while j < width:
                        put(chunk, row * padded + j, get(v, at + j).conjugate())
                        j += 1
                for number in range(u.blocks):
                    block = u.items[number * u.block_step + start * u.row_step :]
                    steps = u.column_step, u.row_step, CHUNK * u.row_step
                    multiply(partial, block, steps, chunk, (columns, inner, padded))
                    total = sums[group, number * columns : (number + 1) * columns]
                    for at in range(area):
                        put(total, at, get(total, at) + get(partial, at))
                        put(partial, at, zero(partial))
        free(room)

    return gram


@functools.cache
def combination_kernel(lanes: int, height: int) -> kernel:
    """Return the kernel that sets `V = U C`, or adds that to V. C is `factors`, with padded
    rows."""
    multiply = _multiplier(lanes, height)

    @kernel
    def combine(
        task: int, tasks: int, rows: int, u: Tall, factors: Array, v: Tall, adds: bool
    ) -> None:
        padded = factors.shape[1]
        sums = heap_array((CHUNK + height) * padded, factors)
        first, stop = even_share(task, tasks, -(-rows // CHUNK))
        for start in range(first * CHUNK, stop * CHUNK, CHUNK):
            size = min(CHUNK, rows - start)
            for at in range(0, sums.size, lanes):
                vput(sums, at, vzero(sums, lanes))
            for number in range(u.blocks):
                block = u.items[number * u.block_step + start * u.row_step :]
                if u.column_step == 1:
                    prefetch_items(block, CHUNK * u.row_step, CHUNK * u.row_step)
                steps = u.row_step, u.column_step, CHUNK * u.row_step
                multiply(sums, block, steps, factors[number * u.width :], (size, u.width, padded))
            for number in range(v.blocks):
                to, at = number * v.block_step + start * v.row_step, number * v.width
                if v.column_step == 1:
                    _write(v.items, (to, v.row_step, v.width), sums, (at, padded, 1), size, adds)
                else:
                    _write(v.items, (to, v.column_step, size), sums, (at, 1, padded), v.width, adds)
        free(sums)

    return combine


@inline
def _write(out: Array, runs: Any, sums: Array, places: Any, count: int, adds: bool) -> None:
    """Write `count` contiguous runs, each from items of `sums` that lie a step apart."""
    (to, to_step, length), (at, run_step, step) = runs, places
    for _ in range(count):
        i = 0
        while not adds and step == 1 and i + _RUN <= length:
            vput(out, to + i, vget(sums, at + i, _RUN))
            i += _RUN
        while i < length:
            item = get(sums, at + i * step)
            put(out, to + i, get(out, to + i) + item if adds else item)
            i += 1
        to, at = to + to_step, at + run_step
