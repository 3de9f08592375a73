"""Sliced DIA: each *slice* of SLICE consecutive rows is stored as the diagonals that cross it.

A product then needs no column indices. For each diagonal it multiplies SLICE values by SLICE
consecutive items of x, as SIMD vectors. A diagonal whose values are all equal, as in a stencil with
constant coefficients, stores just one. A mask tells which rows have an entry on the diagonal. x is
not read for the others, so padding never meets an infinity. Entries on poorly filled diagonals are
*left over*, and go into a CSR matrix.

A column that all rows of a slice share, as in a bordered matrix, is stored like a diagonal. Its
mask is `_COLUMN`, and its distance is counted from the slice's first row.

Each task takes a range of slices, and writes those rows of y.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.panels import Registers, panel_kernel
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.panels import (
    Panel,
    add_row,
    is_streamed,
    prefetch_row,
    store_row,
    stream_row,
)
from jitstride._kernels.simd.scalars import (
    count_ones,
    free,
    get,
    heap_array,
    lowest_bit,
    offset,
    put,
    stack_array,
)
from jitstride._kernels.simd.vectors import vget, vget_masked, vmadd, vput, vsplat, vzero
from jitstride._kernels.sparse.spmv import store_scaled
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import fence
from jitstride._runtime.jit import inline, kernel

SLICE = 32
DIAGONAL, VALUE, LEFT_OVER, VARYING, FIELDS = range(5)
_FULL, _COLUMN = 2**SLICE - 1, 0
_MIN_ENTRIES = SLICE // 4  # a thinner diagonal costs more than its entries do as plain rows
_MAX_ROW = 192  # a longer row is left over, or it would fill the hash table
_MAX_FOUND = 256
_SLOT_BITS = 10
_SLOTS = 1 << _SLOT_BITS
_STAGED = _MAX_FOUND * SLICE
_GOLDEN_RATIO = 0x9E3779B1
_NEAR = 4  # diagonals that lie so close read the same rows of x
_ROWS_AHEAD, _VALUES_AHEAD = 16, 1024
_THIN, _CONSTANT, _VARIES = range(3)


class Dia(NamedTuple):
    """The diagonals of all slices. Within a slice, those whose values vary come first."""

    # (slices + 1, FIELDS): a slice's first DIAGONAL, first VALUE and first LEFT_OVER entry, and the
    # number of its VARYING diagonals.
    starts: Array
    distances: Array  # of each diagonal: column less row
    masks: Array  # of each diagonal: a bit for each row of the slice that has an entry on it
    values: Array  # SLICE for each varying diagonal, and one for each constant one


@inline
def _slot_of(numbers: Array, distances: Array, distance: int) -> int:
    """Return the slot of a hash table that holds a diagonal's number, or the empty slot for it."""
    slot = distance * _GOLDEN_RATIO >> (32 - _SLOT_BITS) & (_SLOTS - 1)
    while get(numbers, slot) >= 0 and get(distances, get(numbers, slot)) != distance:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@inline
def _kind(lanes: Array, start: int, mask: int) -> int:
    """Return whether a diagonal is too thin to keep, has one constant value, or varies."""
    if count_ones(mask) < _MIN_ENTRIES:
        return _THIN
    some_value = get(lanes, start + lowest_bit(mask))
    for lane in range(SLICE):
        # An infinite value counts as varying. As a constant, it would multiply the masked lanes'
        # zeros.
        if mask >> lane & 1 and get(lanes, start + lane) - some_value != 0:
            return _VARIES
    return _CONSTANT


@inline
def _shared_columns(indptr: Array, cols: Array, top: int) -> tuple[int, int]:
    """Return how many first entries, and how many last ones, all rows of a slice have in common."""
    if top + SLICE >= indptr.size:
        return 0, 0
    head, tail = offset(indptr, top), offset(indptr, top + 1) - 1
    leading = trailing = shortest = _MAX_ROW
    for row in range(top + SLICE - 1, top - 1, -1):
        start, end = offset(indptr, row), offset(indptr, row + 1)
        shortest, i, j = min(shortest, end - start, tail + 1 - head), 0, 0
        while i < min(leading, shortest) and get(cols, start + i) == get(cols, head + i):
            i += 1
        while j < min(trailing, shortest) and get(cols, end - 1 - j) == get(cols, tail - j):
            j += 1
        leading, trailing = i, j
        if (leading + trailing == 0) | (end - start > _MAX_ROW):
            return 0, 0
    return leading, min(trailing, shortest - leading)


@kernel
def slice_matrix(
    task: int,
    tasks: int,
    matrix: Csr,
    stride: int,
    sliced: Dia,
    rest: Csr,
    is_filling: bool,
) -> None:
    """Convert CSR, in two calls.

    The first writes the sizes of every `stride`th slice to `sliced.starts`, and the caller turns
    those into running sums. The second, with `is_filling`, fills `sliced` and the left-over `rest`.
    """
    indptr, cols, values = matrix
    starts, kept_distances, kept_masks, packed = sliced
    numbers, lanes = stack_array(_SLOTS, np.int16), heap_array(_STAGED, values.dtype)
    distances, masks = stack_array(_MAX_FOUND, np.intp), stack_array(_MAX_FOUND, np.intp)
    slots = stack_array(_MAX_FOUND, np.intp)
    for slot in range(_SLOTS):
        put(numbers, slot, -1)
    first, stop = even_share(task, tasks, starts.shape[0] - 1)
    for i in range(first, stop):
        top, own = i * stride * SLICE, i * FIELDS
        bottom = min(top + SLICE, indptr.size - 1)
        leading, trailing = _shared_columns(indptr, cols, top)
        found = columns = leading + trailing
        for d in range(columns):
            for lane in range(SLICE):
                k = offset(indptr, top + lane + (d >= leading)) + d - columns * (d >= leading)
                put(lanes, d * SLICE + lane, get(values, k))
                put(distances, d, offset(cols, k) - top)
            put(masks, d, _FULL)
        for row in range(top, bottom):
            start, end = offset(indptr, row) + leading, offset(indptr, row + 1) - trailing
            for k in range(start, end if end - start <= _MAX_ROW else start):
                slot = _slot_of(numbers, distances, offset(cols, k) - row)
                d = offset(numbers, slot)
                if d < 0:
                    if found == _MAX_FOUND:
                        continue
                    d = found
                    found += 1
                    put(numbers, slot, d)
                    put(slots, d, slot)
                    put(distances, d, offset(cols, k) - row)
                    put(masks, d, 0)
                put(masks, d, get(masks, d) | 1 << (row - top))
                put(lanes, d * SLICE + row - top, get(values, k))

        varying = constant = 0
        uncovered = offset(indptr, bottom) - offset(indptr, top)
        for d in range(found):
            mask = get(masks, d)
            kind = _kind(lanes, d * SLICE, mask)
            if kind == _THIN:
                continue
            if is_filling:
                all_varying = offset(starts, own + VARYING)
                number = varying if kind == _VARIES else all_varying + constant
                put(kept_distances, offset(starts, own + DIAGONAL) + number, get(distances, d))
                put(
                    kept_masks,
                    offset(starts, own + DIAGONAL) + number,
                    _COLUMN if d < columns else mask,
                )
                at = offset(starts, own + VALUE) + number + min(number, all_varying) * (SLICE - 1)
                if kind == _VARIES:
                    vput(packed, at, vget_masked(lanes, d * SLICE, SLICE, mask))
                else:
                    put(packed, at, get(lanes, d * SLICE + lowest_bit(mask)))
            varying += kind == _VARIES
            constant += kind == _CONSTANT
            uncovered -= count_ones(mask)

        if not is_filling:
            put(starts, own + FIELDS + DIAGONAL, varying + constant)
            put(starts, own + FIELDS + VALUE, varying * SLICE + constant)
            put(starts, own + FIELDS + LEFT_OVER, uncovered)
            put(starts, own + VARYING, varying)
        elif rest.cols.size:
            at = offset(starts, own + LEFT_OVER)
            for row in range(top, bottom):
                start, end = offset(indptr, row) + leading, offset(indptr, row + 1) - trailing
                for k in range(start, end if uncovered else start):
                    d = offset(numbers, _slot_of(numbers, distances, offset(cols, k) - row))
                    mask = get(masks, d) if d >= 0 else 0
                    if (count_ones(mask) < _MIN_ENTRIES) | (mask >> (row - top) & 1 == 0):
                        put(rest.cols, at, get(cols, k))
                        put(rest.values, at, get(values, k))
                        at += 1
                put(rest.indptr, row + 1, at)
        for d in range(columns, found):
            put(numbers, get(slots, d), -1)
    free(lanes)


@inline
def _along(x: Array, start: int, mask: int) -> Any:
    """Return the items of x that a diagonal multiplies, with zeros for rows that are not on it."""
    if mask == _FULL:
        return vget(x, start, SLICE)
    return vsplat(get(x, start), SLICE) if mask == _COLUMN else vget_masked(x, start, SLICE, mask)


@kernel
def dia_product(
    task: int, tasks: int, arrays: Dia, x: Array, y: Array, alpha: Any, beta: Any
) -> None:
    """y = alpha A x + beta y."""
    starts, distances, masks, values = arrays
    totals = stack_array(SLICE, y.dtype)
    first, stop = even_share(task, tasks, starts.shape[0] - 1)
    for i in range(first, stop):
        top, total = i * SLICE, vzero(y, SLICE)
        at, begin = offset(starts, i * FIELDS + VALUE), offset(starts, i * FIELDS + DIAGONAL)
        middle = begin + offset(starts, i * FIELDS + VARYING)
        for d in range(begin, middle):
            along = _along(x, top + offset(distances, d), get(masks, d))
            prefetch_stream(values, at, SLICE)
            total = vmadd(total, vget(values, at, SLICE), along)
            at += SLICE
        for d in range(middle, offset(starts, (i + 1) * FIELDS + DIAGONAL)):
            along = _along(x, top + offset(distances, d), get(masks, d))
            total = vmadd(total, get(values, at), along)
            at += 1
        if (top + SLICE <= y.size) & (alpha == 1) & (beta == 0):
            vput(y, top, total)
        else:
            vput(totals, 0, total)
            for lane in range(min(SLICE, y.size - top)):
                store_scaled(y, top + lane, get(totals, lane), alpha, beta)


@functools.cache
def dia_block_kernel(registers: Registers) -> kernel:
    """Y = alpha A X + beta Y, for a few rows of a slice at a time."""
    items, together = registers.items, min(8, 2 * registers.rows)  # a diagonal is slow to start
    held, all_rows = together * items, 2**together - 1

    @inline
    def add_diagonal(
        totals: Array, values: Any, x: Array, line: tuple[int, int, int], panel: Panel
    ) -> None:
        (packed, at, step), (col, whole_mask, lane) = values, line
        mask = whole_mask >> lane & all_rows
        if mask == all_rows:
            for i in range(together):
                total, value = vget(totals, i * items, items), get(packed, at + i * step)
                vput(totals, i * items, add_row(total, value, x, col + i, panel))
        elif (mask != 0) | (whole_mask == _COLUMN):
            for i in range(together):
                if (mask >> i & 1) | (mask == 0):
                    total, value = vget(totals, i * items, items), get(packed, at + i * step)
                    row_of_x = col + i if mask else col - lane
                    vput(totals, i * items, add_row(total, value, x, row_of_x, panel))

    @inline
    def multiply(
        task: int, tasks: int, arrays: Dia, x: Array, y: Array, alpha: Any, beta: Any, panel: Panel
    ) -> None:
        starts, distances, masks, values = arrays
        totals, zeros, rows = stack_array(held, y), vzero(y, items), -(-y.size // panel.stride)
        streams = is_streamed(y, items, panel, beta)
        first, stop = even_share(task, tasks, starts.shape[0] - 1)
        for top in range(first * SLICE, min(stop * SLICE, rows), together):
            own, lane, fetched = top // SLICE * FIELDS, top % SLICE, -2 * SLICE
            for i in range(together):
                vput(totals, i * items, zeros)
                if not streams:
                    prefetch_row(zeros, y, top + SLICE + i, panel)
            at, begin = offset(starts, own + VALUE), offset(starts, own + DIAGONAL)
            middle = begin + offset(starts, own + VARYING)
            later = at + _VALUES_AHEAD + lane * (middle - begin)  # in order, unlike the reads
            for d in range(begin, offset(starts, own + FIELDS + DIAGONAL)):
                line = col, _, _ = top + offset(distances, d), offset(masks, d), lane
                if (panel.ahead > 0) & (abs(col - fetched) > _NEAR):
                    fetched = col
                    for i in range(together):
                        prefetch_row(zeros, x, col + _ROWS_AHEAD + i, panel)
                if d < middle:
                    prefetch(values, later + (d - begin) * together)
                    add_diagonal(totals, (values, at + lane, 1), x, line, panel)
                    at += SLICE
                else:
                    add_diagonal(totals, (values, at, 0), x, line, panel)
                    at += 1
            for i in range(together):
                total = vget(totals, i * items, items)
                if streams & (top + i < rows):
                    stream_row(total, y, top + i, panel, alpha)
                elif top + i < rows:
                    store_row(total, y, top + i, panel, alpha, beta)
        if streams:
            fence()

    return panel_kernel(multiply, registers)


def diagonals_walk(visit: Callable[..., int]) -> Callable[..., int]:
    """Return the walk, as `walks.py` defines it, whose units are slices."""

    @inline
    def walk_slice(arrays: Dia, i: int, state: Any, count: int) -> int:
        starts, distances, masks, values = arrays
        at, begin = offset(starts, i * FIELDS + VALUE), offset(starts, i * FIELDS + DIAGONAL)
        for d in range(begin, offset(starts, (i + 1) * FIELDS + DIAGONAL)):
            varies, mask = d - begin < offset(starts, i * FIELDS + VARYING), offset(masks, d)
            col, slope, mask = i * SLICE + offset(distances, d), mask != _COLUMN, mask or _FULL
            while mask:
                lane = lowest_bit(mask)
                value = get(values, at + lane * varies)
                count = visit(state, count, i * SLICE + lane, col + lane * slope, value)
                mask &= mask - 1
            at += SLICE if varies else 1
        return count

    return walk_slice
