"""A partitioned format: *parts* of a few thousand rows, each with 16-bit local column numbers.

A product gathers a part's items of x into a small buffer, and indexes that. So the indices take
half the bytes, and the rows may be in any order that keeps a part's columns few.

Rows and columns come in *nodes* of `size` unknowns, and an entry is a dense block. Within a part,
nodes are sorted by length and interleaved in *slices* of `lanes`, as in `slices.py`.

A Hermitian matrix may be stored as a *triangle*. A part's first local columns are then its own
nodes. An entry between two of those is stored once, and applied in both directions; each node's
first entry is its diagonal. An entry between two parts is stored in both, so that each item of y is
still written by one task.

This file converts CSR, in two passes. Each task takes a range of parts.
"""

from typing import NamedTuple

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


class PartedMatrix(NamedTuple):
    """The stored matrix. Part p has the positions `tops[p]:tops[p + 1]`."""

    nodes: Array  # the row node at each position
    tops: Array
    columns: Array  # part p's local column i >= 1 is node `columns[col_starts[p] + i - 1]`
    col_starts: Array
    starts: Array  # entry j of position i lies at `starts[i // lanes] + j * lanes + i % lanes`
    indices: Array  # each entry's local column; 0 for padding, whose item of x is 0
    values: Array  # `size * size` for each entry, column by column; or codes into a table


class Ordering(NamedTuple):
    """A division of the nodes into parts."""

    nodes: Array  # in their new order
    places: Array  # the inverse of that; negative for nodes that are left out
    bounds: Array  # (parts, 2): the range of positions of each part


class HashTables(NamedTuple):
    """For each task, a map from a node's position to its local column."""

    keys: Array  # (tasks, SLOTS)
    numbers: Array


@inline
def _number(keys: Array, numbers: Array, place: int, count: int) -> int:
    """Return a node's local column, given its position and the `count` of local columns so far.

    A new node gets `count + 1`. Near positions hash to near slots, which keeps the table in cache.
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
    """Empty a hash table, give the nodes `own` the first local columns, and return their number."""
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
    ordering: Ordering,
    lanes: int,
    is_triangle: bool,
    table: HashTables,
    out: tuple[Array, Array, Array],
) -> None:
    """The first pass: sort the nodes by length, and count what must be stored.

    `out` gets the sorted nodes, each slice's entries, and each part's local columns; the last two
    from position 1 on. A part with more than MAX_COLUMNS is left unfinished.
    """
    (indptr, cols), (order, places, bounds), (nodes, slice_sizes, col_counts) = graph, ordering, out
    keys, numbers = table.keys[task], table.numbers[task]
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
    table: HashTables,
    parts: PartedMatrix,
) -> None:
    """The second pass: fill `columns`, and `indices` and `values`, which must be zeros.

    `shape` is the number of values in an entry, `lanes`, and whether to store a triangle.
    """
    (indptr, cols, values), (block, lanes, is_triangle) = matrix, shape
    nodes, tops, columns, col_starts, starts, indices, packed = parts
    keys, numbers = table.keys[task], table.numbers[task]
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
