"""Copy kernels that need no transposition in registers. `walk.py` describes their arguments.

Most handle a block one row at a time, where a row is the block's inner edge. They differ in how a
row lies in memory: contiguous, evenly stepped, within a few short windows, or anywhere.
"""

import functools
from collections.abc import Callable

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.walk import (
    ACROSS,
    ACROSS_FROM,
    ACROSS_TO,
    BLOCKS,
    INNER,
    INNER_FROM,
    INNER_TO,
    ITEMSIZE,
    REGISTER_BYTES,
    block_addresses,
)
from jitstride._kernels.copy.writing import write_streamed
from jitstride._kernels.simd.memory import address_of, memcpy, move, move_repeated, prefetch_address
from jitstride._kernels.simd.scalars import get, put, stack_array
from jitstride._kernels.simd.shuffles import WINDOW, move_picked, move_stepped
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import fence
from jitstride._runtime.jit import inline, kernel

_UNROLL = 8
_RUN_STEP = 128
_PREFETCHED_ITEM = 8  # for smaller items a prefetch each costs more than it saves


def _row_by_row(copy_row: Callable[[Array, int, int, int, int], None]) -> kernel:
    """Return the kernel that calls `copy_row(plan, target, source, ahead, row)` for each row.

    `ahead` is the distance in the source to the same row of the next block, for prefetching.
    """

    @kernel
    def copy_rows(task: int, tasks: int, plan: Array, target_at: int, source_at: int) -> None:
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        following = block_addresses(plan, first, target_at, source_at)
        for block in range(first, stop):
            target, source = following
            following = block_addresses(plan, block + 1, target_at, source_at)
            for j in range(get(plan, ACROSS)):
                to, at = target + get(plan, ACROSS_TO + j), source + get(plan, ACROSS_FROM + j)
                prefetch_address(to + following[0] - target)
                copy_row(plan, to, at, following[1] - source, j)
        fence()

    return copy_rows


@functools.cache
def runs_kernel(is_streamed: bool) -> kernel:
    """Return the kernel for rows that are contiguous on both sides. INNER counts their bytes."""

    @inline
    def run(plan: Array, target: int, source: int, _ahead: int, _row: int) -> None:
        last = get(plan, INNER) - _RUN_STEP
        if last < 0:
            memcpy(target, source, get(plan, INNER))
            return
        move(target, source, REGISTER_BYTES)
        for offset in range(-target % REGISTER_BYTES, last, _RUN_STEP):
            move(target + offset, source + offset, _RUN_STEP)
        move(target + last, source + last, _RUN_STEP)

    @inline
    def streamed(plan: Array, target: int, source: int, _ahead: int, _row: int) -> None:
        write_streamed(target, source, get(plan, INNER), source)

    return _row_by_row(streamed if is_streamed else run)


@functools.cache
def stepped_kernel(size: int) -> kernel:
    """Return the kernel for rows of `size`-byte items with any constant step on each side."""

    @inline
    def any_steps(plan: Array, target: int, source: int, _ahead: int, _row: int) -> None:
        count = get(plan, INNER)
        to_step, from_step = get(plan, INNER_TO + 1), get(plan, INNER_FROM + 1)
        for _ in range(count // _UNROLL):
            for _ in range(_UNROLL):
                move(target, source, size)
                target += to_step
                source += from_step
        for i in range(count % _UNROLL):
            move(target + i * to_step, source + i * from_step, size)

    return _row_by_row(any_steps)


@functools.cache
def packing_kernel(size: int, step: int) -> kernel:
    """Return the kernel for `target[i] = source[i * step]`, with a small step that may be 0 or
    -1."""
    width = REGISTER_BYTES // size

    @inline
    def repeated(plan: Array, target: int, source: int, _ahead: int, _row: int) -> None:
        last = get(plan, INNER) - width
        for i in range(0, last, width):
            move_repeated(target + i * size, source, size, width)
        move_repeated(target + last * size, source, size, width)

    @inline
    def packed(plan: Array, target: int, source: int, _ahead: int, _row: int) -> None:
        last = get(plan, INNER) - width
        for i in range(0, last, width):
            move_stepped(target + i * size, source + i * size * step, size, step, width)
        move_stepped(target + last * size, source + last * size * step, size, step, width)

    return _row_by_row(packed if step else repeated)


@functools.cache
def picking_kernel(windows: int) -> kernel:
    """Return the kernel that builds each 16 bytes of a contiguous target row by byte shuffles.

    Those bytes come from `windows` loads of 16 bytes each from the source. In the plan, INNER is a
    row's bytes, the table INNER_FROM has the offsets of the loads, and INNER_TO their shuffle
    masks.
    """

    @inline
    def picked(plan: Array, target: int, source: int, ahead: int, _row: int) -> None:
        last, masks = get(plan, INNER) - WINDOW, address_of(plan) + INNER_TO * plan.itemsize
        for i in range((last + 2 * WINDOW - 1) // WINDOW):
            place = source, plan, INNER_FROM + i * windows
            to = target + min(i * WINDOW, last)
            move_picked(to, place, masks + i * windows * WINDOW, windows)

    return _row_by_row(picked)


def _column_copier(size: int, width: int) -> Callable[[Array, int, int, int], None]:
    @inline
    def copy_group(plan: Array, target: int, source: int, first: int) -> None:
        sources = stack_array(width, np.intp)
        for i in range(width):
            put(sources, i, source + get(plan, INNER_FROM + first + i))
        for j in range(get(plan, ACROSS)):
            to, at = target + first * size + get(plan, ACROSS_TO + j), get(plan, ACROSS_FROM + j)
            if width == _UNROLL:
                prefetch_address(to + _RUN_STEP)
            for i in range(width):
                move(to + i * size, get(sources, i) + at, size)

    return copy_group


@functools.cache
def columns_kernel(size: int) -> kernel:
    """Return the kernel that transposes item by item, into rows that are contiguous in the target.

    It copies up to eight columns at a time, so that their source addresses stay in registers.
    """
    eight, four, two, one = (_column_copier(size, width) for width in (_UNROLL, 4, 2, 1))

    @kernel
    def copy_columns(task: int, tasks: int, plan: Array, target_at: int, source_at: int) -> None:
        inner, (first, stop) = get(plan, INNER), even_share(task, tasks, get(plan, BLOCKS))
        for block in range(first, stop):
            target, source = block_addresses(plan, block, target_at, source_at)
            for i in range(0, inner & -8, 8):
                eight(plan, target, source, i)
            if inner & 4:
                four(plan, target, source, inner & -8)
            if inner & 2:
                two(plan, target, source, inner & -4)
            if inner & 1:
                one(plan, target, source, inner & -2)

    return copy_columns


@functools.cache
def items_kernel(size: int, is_ragged: bool) -> kernel:
    """Return the general kernel, which takes each item's place from the offset tables.

    An item is one move of `size` bytes. If it `is_ragged` it is longer, and takes overlapping
    moves.
    """

    @inline
    def items(plan: Array, target: int, source: int, ahead: int, row: int) -> None:
        last = get(plan, ITEMSIZE) - size
        if size < _PREFETCHED_ITEM and row % _PREFETCHED_ITEM == 0:
            for i in range(get(plan, INNER)):
                prefetch_address(source + get(plan, INNER_FROM + i) + ahead)
        for i in range(get(plan, INNER)):
            to, at = target + get(plan, INNER_TO + i), source + get(plan, INNER_FROM + i)
            if size >= _PREFETCHED_ITEM:
                prefetch_address(at + ahead)
            move(to, at, size)
            if is_ragged:
                if size == REGISTER_BYTES:
                    for offset in range(size, last, size):
                        prefetch_address(at + offset + ahead)
                        move(to + offset, at + offset, size)
                move(to + last, at + last, size)

    return _row_by_row(items)
