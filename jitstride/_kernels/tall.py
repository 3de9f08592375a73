"""Products of tall, thin matrices: `U^H V`, which is small, and `U C`, which is tall.

Both work on a few rows at a time, through a buffer whose rows are padded to whole vectors. So one
kernel serves every width, and `U C` may overwrite U.
"""

import functools
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch, prefetch_items
from jitstride._kernels.simd.scalars import free, get, heap_array, put, stack_array, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vzero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

CHUNK = 64  # rows
# Matrices side by side in a flat array: their number, the columns of each, and the steps in items
# from one matrix, row and column to the next.
Layout = tuple[int, int, int, int, int]


@functools.cache
def _multiplier(lanes: int, height: int) -> Any:
    held = height * lanes

    @inline
    def multiply(out: Array, a: Array, steps: Any, b: Array, shape: tuple[int, int, int]) -> None:
        """`out += a @ b`. Rows of `out` and b are padded, and `out` has `height` to spare."""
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
    """Set `sums[g]` to `U^T conj(V)` over group g of the rows, in double precision.

    V is one C-ordered matrix, and the rows of `sums` are padded.
    """
    multiply = _multiplier(lanes, height)

    @kernel
    def gram(task: int, tasks: int, u: Array, layout: Layout, v: Array, sums: Array) -> None:
        (count, columns, matrix_step, row_step, column_step), (rows, width) = layout, v.shape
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
                    for j in range(width):
                        put(chunk, row * padded + j, get(v, (start + row) * width + j).conjugate())
                for number in range(count):
                    part = u[number * matrix_step + start * row_step :]
                    steps = column_step, row_step, CHUNK * row_step
                    multiply(partial, part, steps, chunk, (columns, inner, padded))
                    total = sums[group, number * columns : (number + 1) * columns]
                    for at in range(area):
                        put(total, at, get(total, at) + get(partial, at))
                        put(partial, at, zero(partial))
        free(room)

    return gram


@functools.cache
def combination_kernel(lanes: int, height: int) -> kernel:
    """Set `V = U C`, or add that to V. The rows of C are padded."""
    multiply = _multiplier(lanes, height)

    @kernel
    def combine(
        task: int, tasks: int, rows: int, source: Any, factors: Array, target: Any, adds: bool
    ) -> None:
        (u, (count, columns, matrix_step, row_step, column_step)), (v, layout) = source, target
        padded = factors.shape[1]
        sums = heap_array((CHUNK + height) * padded, factors)
        first, stop = even_share(task, tasks, -(-rows // CHUNK))
        for start in range(first * CHUNK, stop * CHUNK, CHUNK):
            size = min(CHUNK, rows - start)
            for at in range(0, sums.size, lanes):
                vput(sums, at, vzero(sums, lanes))
            for number in range(count):
                part = u[number * matrix_step + start * row_step :]
                if column_step == 1:
                    prefetch_items(part, CHUNK * row_step, CHUNK * row_step)
                steps = row_step, column_step, CHUNK * row_step
                multiply(sums, part, steps, factors[number * columns :], (size, columns, padded))
            for number in range(layout[0]):
                to, at = number * layout[2] + start * layout[3], number * layout[1]
                if layout[4] == 1:
                    _write(v, (to, layout[3], layout[1]), sums, (at, padded, 1), size, adds)
                else:
                    _write(v, (to, layout[4], size), sums, (at, 1, padded), layout[1], adds)
        free(sums)

    return combine


@inline
def _write(out: Array, runs: Any, sums: Array, places: Any, count: int, adds: bool) -> None:
    """Write `count` contiguous runs, each from items of `sums` that lie a step apart."""
    (to, to_step, length), (at, run_step, step) = runs, places
    for _ in range(count):
        i = 0
        while i < length:
            item = get(sums, at + i * step)
            put(out, to + i, get(out, to + i) + item if adds else item)
            i += 1
        to, at = to + to_step, at + run_step
