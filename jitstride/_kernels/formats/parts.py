"""Parts of a few thousand rows, each of which numbers its own columns in 16 bits.

A *node* is `size` rows or columns, and an entry a block of values in column-major order. Part p
holds `nodes[tops[p]:tops[p + 1]]`, and its column i is `columns[col_starts[p] + i - 1]`. Column 0
is padding, whose x is 0. Nodes are multiplied in *slices* of `lanes`, whose entries take turns:
slice s has those from `starts[s]` on.

In a *triangle*, a part's first columns are its own nodes. An entry between two of those is stored
once and applied both ways, except for each node's first, which is its diagonal. Entries that leave
the part are stored on both sides, so every output has one owner.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.formats.slices import SCRATCH, SIGMA
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.sparse.sort import sort_row
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

MAX_COLUMNS = (1 << 16) - 1
SLOTS = 1 << 17  # of the hash table that numbers a part's columns
_GOLDEN_RATIO = 0x9E3779B1
_EMPTY = -(2**31)
_AHEAD = 6


@inline
def _number(keys: Array, numbers: Array, place: int, count: int) -> int:
    """Return a column's number in its part, which is `count + 1` if it is new.

    Near places get near slots, which keeps the table in cache.
    """
    slot = (place + (place // SLOTS) * _GOLDEN_RATIO) & (SLOTS - 1)
    while get(keys, slot) != place:
        if get(keys, slot) == _EMPTY:
            if count < MAX_COLUMNS:
                put(keys, slot, place)
                put(numbers, slot, count + 1)
            return count + 1
        slot = (slot + (place * _GOLDEN_RATIO >> 13 | 1)) & (SLOTS - 1)
    return offset(numbers, slot)


@inline
def _start_numbering(keys: Array, numbers: Array, places: Array, own: Array) -> int:
    for slot in range(SLOTS):
        put(keys, slot, _EMPTY)
    for i in range(own.size):
        _number(keys, numbers, offset(places, offset(own, i)), i)
    return own.size


@inline
def _row_ahead(indptr: Array, cols: Array, order: Array, i: int) -> int:
    """Prefetch for a later node, and return where its entries start."""
    prefetch(indptr, offset(order, min(i + 2 * _AHEAD, order.size - 1)))
    start = offset(indptr, offset(order, min(i + _AHEAD, order.size - 1)))
    prefetch(cols, start)
    prefetch(cols, start + 15)
    return start


@kernel
def survey_parts(
    task: int,
    tasks: int,
    graph: Pair,
    ordering: tuple[Array, Array, Array],
    lanes: int,
    is_triangle: bool,
    table: Pair,
    out: tuple[Array, Array, Array],
) -> None:
    """Sort the nodes by length, and find each slice's entries and each part's columns.

    `ordering` is the nodes, their places (negative for any left out), and each part's bounds.
    A part with too many columns is left unfinished.
    """
    (indptr, cols), (order, places, bounds), (nodes, slice_sizes, col_counts) = graph, ordering, out
    keys, numbers = table[0][task], table[1][task]
    lengths, ranked = stack_array(SCRATCH, np.int32), stack_array(SCRATCH, np.int32)
    unsorted = stack_array(SCRATCH, np.int32)
    first, stop = even_share(task, tasks, bounds.shape[0])
    for part in range(first, stop):
        top, bottom = offset(bounds, 2 * part), offset(bounds, 2 * part + 1)
        count = _start_numbering(keys, numbers, places, order[top : bottom if is_triangle else top])
        for scope in range(top, bottom, SIGMA):
            if count > MAX_COLUMNS:
                break
            height = min(SIGMA, bottom - scope)
            for i in range(scope, scope + height):
                _row_ahead(indptr, cols, order, i)
                node, length = offset(order, i), int(is_triangle)
                for k in range(offset(indptr, node), offset(indptr, node + 1)):
                    place = offset(places, offset(cols, k))
                    length += (place < i) | (place >= bottom) | (not is_triangle)
                    count = max(count, _number(keys, numbers, place, count))
                put(lengths, i - scope, length)
                put(unsorted, i - scope, node)
            sort_row(lengths, unsorted, 0, height, ranked, nodes[scope:], 0)
            for i in range(0, height, lanes):
                longest = offset(ranked, min(i + lanes, height) - 1)
                put(slice_sizes, (scope + i) // lanes + 1, longest * lanes)
        put(col_counts, part + 1, count)


@kernel
def fill_parts(
    task: int,
    tasks: int,
    matrix: Csr,
    places: Array,
    shape: tuple[int, int, bool],
    table: Pair,
    parts: Any,
) -> None:
    """Fill the columns, and the indices and values, which must be zeros."""
    (indptr, cols, values), (block, lanes, is_triangle) = matrix, shape
    nodes, tops, columns, col_starts, starts, indices, packed = parts
    keys, numbers = table[0][task], table[1][task]
    first, stop = even_share(task, tasks, tops.size - 1)
    for part in range(first, stop):
        top, bottom, listed = offset(tops, part), offset(tops, part + 1), offset(col_starts, part)
        count = _start_numbering(keys, numbers, places, nodes[top : bottom if is_triangle else top])
        for i in range(count):
            put(columns, listed + i, get(nodes, top + i))
        for i in range(top, bottom):
            ahead = _row_ahead(indptr, cols, nodes, i) * block
            for line in range(0, 24, 8):
                prefetch(values, ahead + line)
            node, head = offset(nodes, i), offset(starts, i // lanes) + i % lanes
            own_place, at = offset(places, node), head + lanes * is_triangle
            for k in range(offset(indptr, node), offset(indptr, node + 1)):
                place = offset(places, offset(cols, k))
                if is_triangle & (place > own_place) & (place < bottom):
                    continue
                number = _number(keys, numbers, place, count)
                if number > count:
                    put(columns, listed + count, get(cols, k))
                    count = number
                is_diagonal = is_triangle & (place == own_place)
                to = head if is_diagonal else at
                at += lanes * (not is_diagonal)
                put(indices, to, number)
                for item in range(block):
                    put(packed, to * block + item, get(values, k * block + item))
