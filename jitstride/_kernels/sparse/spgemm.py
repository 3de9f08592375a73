"""C = A B for CSR matrices by Gustavson's method, in two passes: count, then fill.

Each task has a row of `marks`, with one mark for each column of B. They start as zeros and are
never cleared, so a task touches only the pages of its own columns.

Consecutive rows often share their structure, which is then worked out once for a *stack* of them.
The unknowns of one node have the same columns; on a grid, each row's lie one further to the right.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import (
    either,
    get,
    madd,
    offset,
    put,
    stack_array,
    zero,
)
from jitstride._kernels.simd.vectors import vget, vmadd, vput
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.sparse.sort import sort_distinct, sort_row
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

_AHEAD = 16  # entries of A
_ROWS_AHEAD, _STREAMED = 128, 16
_LINE = 8  # entries of B
DENSE_FROM = 4  # a row with one in so many of all columns is summed in place

# The rows' accumulated terms; `marks`; and how many entries to prefetch, of B's rows and of marks.
Shared = tuple[Array, Array, int, int]
# The most rows in a stack; their shift; and `find_alike` for A, and for B if there is a shift.
Stacks = tuple[int, int, Array, Array]


@inline
def _prefetch_rows(a_cols: Array, k: int, b: Any, marks: Array, shared: Shared) -> int:
    """Prefetch for later entries of A, and return where the next new row of B starts."""
    b_indptr, b_cols, last = b[0], b[1], a_cols.size - 1
    prefetch(b_indptr, offset(a_cols, min(k + 2 * _AHEAD, last)))
    start = offset(b_indptr, offset(a_cols, min(k + _AHEAD, last)))
    for j in range(start, start + shared[2], 2 * _LINE):
        prefetch(b_cols, j)
    prefetch(b_cols, start + shared[2] - 1)
    if shared[3]:
        nearer = offset(b_indptr, offset(a_cols, min(k + _AHEAD // 2, last)))
        for j in range(nearer, min(nearer + shared[3], b_cols.size)):
            prefetch(marks, offset(b_cols, j))
    return start


@inline
def _are_alike(cols: Array, row: tuple[int, int], earlier: tuple[int, int], shift: int) -> bool:
    (start, end), distance = row, row[0] - earlier[0]
    if (end - earlier[1] != distance) | (start == end):
        return False
    if offset(cols, end - 1) - offset(cols, end - 1 - distance) != shift:
        return False
    differs = False
    for k in range(start, end):
        differs |= offset(cols, k) - offset(cols, k - distance) != shift
    return not differs


@inline
def _prefetch_stack(indptr: Array, items: Array, row: int, height: int) -> None:
    """Prefetch what follows a stack. A grid has too many streams for the hardware."""
    for i in range(row, row + height, _STREAMED):
        prefetch(indptr, i + _ROWS_AHEAD)
    for k in range(offset(indptr, row), offset(indptr, row + height), _STREAMED):
        prefetch_stream(items, k, _STREAMED)


@kernel
def find_alike(task: int, tasks: int, pattern: Pair, shift: int, is_alike: Array) -> None:
    """Say of each row whether the next one has its columns plus `shift`."""
    (indptr, cols), last = pattern, is_alike.size - 1
    first, stop = even_share(task, tasks, is_alike.size)
    for row in range(first, stop):
        own, below = row_range(indptr, row), row_range(indptr, min(row + 1, last))
        put(is_alike, row, row < last and _are_alike(cols, below, own, shift))


@inline
def _stack_height(a_cols: Array, own: tuple[int, int], row: int, stop: int, stacks: Stacks) -> int:
    most, shift, a_is_alike, b_is_alike = stacks
    height = 1
    while height < min(most, stop - row) and get(a_is_alike, row + height - 1):
        height += 1
    for k in range(own[0], own[1] if shift else own[0]):
        reached = 1
        while reached < height and get(b_is_alike, offset(a_cols, k) + reached - 1):
            reached += 1
        height = reached
    return height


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
def count_product(
    task: int, tasks: int, a: Pair, b: Pair, shared: Shared, stacks: Stacks, lengths: Array
) -> None:
    """Set `lengths[row + 1]`."""
    (a_indptr, a_cols), (b_indptr, b_cols), last_row_with = a, b, shared[1][task]
    row, stop = row_share(task, tasks, shared[0], ROW_COST)
    while row < stop:
        own, earlier, length = row_range(a_indptr, row), (0, 0), 0
        height = _stack_height(a_cols, own, row, stop, stacks)
        for k in range(own[0], own[1]):
            if length == last_row_with.size:
                break
            if shared[2]:
                _prefetch_rows(a_cols, k, b, last_row_with, shared)
            elif stacks[1]:
                _prefetch_stack(b_indptr, b_cols, offset(a_cols, k), height)
            j, end = terms = row_range(b_indptr, offset(a_cols, k))
            if (stacks[0] > 1) & (stacks[1] == 0) and _are_alike(b_cols, terms, earlier, 0):
                continue
            while j < end:
                col = offset(b_cols, j)
                length += offset(last_row_with, col) != ~row
                put(last_row_with, col, ~row)
                j += 1
            earlier = terms
        for _ in range(height):
            row += 1
            put(lengths, row, length)


@functools.cache
def fill_kernel(lanes: int) -> kernel:
    """Return the kernel that fills the columns and values of `c`.

    The rows of a stack, which has no shift, are summed as one vector of `lanes`.
    """

    @inline
    def add_term(sums: Array, slot: int, factors: Any, value: Any) -> None:
        vput(sums, slot * lanes, vmadd(vget(sums, slot * lanes, lanes), value, factors))

    @inline
    def add_terms(b: Csr, middle: int, factors: Any, room: Any, start: int, length: int) -> int:
        """Return the row's new length. No branch asks whether a column is new: none could guess."""
        (b_indptr, b_cols, b_values), (place_of, found, sums) = b, room
        j, end = row_range(b_indptr, middle)
        while j < end:
            col = offset(b_cols, j)
            slot = offset(place_of, col) - 1 - start
            is_new = slot < 0
            slot = either(is_new, length, slot)
            put(place_of, col, start + slot + 1)
            put(found, length, col)
            add_term(sums, slot, factors, get(b_values, j))
            j, length = j + 1, length + is_new
        return length

    @inline
    def add_in_place(b: Csr, middle: int, factors: Any, room: Any, start: int) -> None:
        (b_indptr, b_cols, b_values), (place_of, _, sums) = b, room
        first, end = row_range(b_indptr, middle)
        for j in range(first, end):
            col = offset(b_cols, j)
            put(place_of, col, start + 1)
            add_term(sums, col, factors, get(b_values, j))

    @kernel
    def fill_product(
        task: int, tasks: int, a: Csr, b: Csr, shared: Shared, stacks: Stacks, scratch: Any, c: Csr
    ) -> None:
        """`scratch` has each task's room for a row's columns, their sums, and bits to sort them."""
        (a_indptr, a_cols, a_values), (indptr, cols, values) = a, c
        place_of = shared[1][task]  # from 1; one before the row's start was left by earlier work
        room = _, found, sums = place_of, scratch[0][task], scratch[1][task]
        lane_room, width = stack_array(lanes, values), place_of.size
        row, stop = row_share(task, tasks, shared[0], ROW_COST)
        while row < stop:
            own, (start, end) = row_range(a_indptr, row), row_range(indptr, row)
            height = _stack_height(a_cols, own, row, stop, stacks) if lanes > 1 else 1
            is_dense, length = DENSE_FROM * (end - start) >= width, 0
            for i in range((width if is_dense else end - start) * lanes):
                put(sums, i, zero(sums))
            for k in range(own[0], own[1]):
                if shared[2]:
                    later = _prefetch_rows(a_cols, k, b, place_of, shared)
                    for j in range(later, later + shared[2] + _LINE - 1, _LINE):
                        prefetch(b[2], j)
                for i in range(lanes):
                    put(lane_room, i, get(a_values, k + min(i, height - 1) * (own[1] - own[0])))
                factors, middle = vget(lane_room, 0, lanes), offset(a_cols, k)
                if is_dense:
                    add_in_place(b, middle, factors, room, start)
                else:
                    length = add_terms(b, middle, factors, room, start, length)
            col = 0
            while is_dense & (length < end - start):
                put(cols, start + length, col)
                col, length = col + 1, length + (offset(place_of, col) > start)
            if not is_dense:
                sort_distinct(found, length, scratch[2][task], cols, start)
            for k in range(start, end):
                col = offset(cols, k)
                slot = col if is_dense else offset(place_of, col) - 1 - start
                prefetch_stream(values, start + (k - start) * height, 1)
                for i in range(lanes):
                    if i < height:
                        put(cols, k + i * length, col)
                        put(values, k + i * length, get(sums, slot * lanes + i))
            row += height

    return fill_product


@inline
def _list_columns(
    a_cols: Array, own: tuple[int, int], b: Csr, place_of: Array, start: int, found: Array
) -> None:
    length = 0
    for k in range(own[0], own[1]):
        first, end = row_range(b[0], offset(a_cols, k))
        for j in range(first, end):
            col = offset(b[1], j)
            put(found, length, col)
            length += offset(place_of, col) <= start
            put(place_of, col, start + 1)


@kernel
def fill_shifted(
    task: int, tasks: int, a: Csr, b: Csr, shared: Shared, stacks: Stacks, scratch: Any, c: Csr
) -> None:
    """`fill_product` for a grid. A stack's first row shows where each term goes, in all of them."""
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), (indptr, cols, values) = a, b, c
    place_of, found, bits = shared[1][task], scratch[0][task], scratch[1][task]
    row, stop = row_share(task, tasks, shared[0], ROW_COST)
    while row < stop:
        own, (start, end) = row_range(a_indptr, row), row_range(indptr, row)
        height, length = _stack_height(a_cols, own, row, stop, stacks), end - start
        _prefetch_stack(a_indptr, a_values, row, height)
        _list_columns(a_cols, own, b, place_of, start, found)
        sort_distinct(found, length, bits, cols, start)
        for k in range(start, end):
            put(place_of, offset(cols, k), k + 1)
        for i in range(1, height):
            for k in range(length):
                put(cols, start + i * length + k, get(cols, start + k) + i)
        for k in range(start, start + height * length):
            put(values, k, zero(values))
        for k in range(own[0], own[1]):
            first, last = row_range(b_indptr, offset(a_cols, k))
            _prefetch_stack(b_indptr, b_cols, offset(a_cols, k), height)
            _prefetch_stack(b_indptr, b_values, offset(a_cols, k), height)
            for j in range(first, last):
                to, in_a, in_b = offset(place_of, offset(b_cols, j)) - 1, k, j
                for _ in range(height):
                    put(values, to, madd(get(values, to), get(b_values, in_b), get(a_values, in_a)))
                    to, in_a, in_b = to + length, in_a + own[1] - own[0], in_b + last - first
        row += height


@functools.cache
def fill_runs_kernel(width: int) -> kernel:
    """Return `fill_product` for a B and a C whose values are vectors of `width` items."""

    @kernel
    def fill_runs(
        task: int, tasks: int, a: Csr, b: Csr, shared: Shared, scratch: Any, c: Csr
    ) -> None:
        work, marks, is_scattered, _ = shared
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
                    later = _prefetch_rows(a_cols, k, b, place_of, shared) * width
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
