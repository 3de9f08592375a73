"""Cache blocking for matrices without locality, such as those of large graphs.

The rows are cut into *stripes*, whose sums fit the cache. A stripe's entries are sorted by column,
so that x is read nearly in order. Each stripe is cut into *tiles* of `2 ** TILE_BITS` columns, so
an entry's row and column within its tile fit one 32-bit word. Each task takes a range of stripes,
and writes the rows of those.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import (
    free,
    get,
    heap_array,
    madd,
    offset,
    put,
    stack_array,
    zero,
)
from jitstride._kernels.sparse.spmv import store_scaled
from jitstride._kernels.split import even_share, row_share
from jitstride._runtime.jit import inline, kernel, serial

TILE_BITS = 16
TILE_MASK = (1 << TILE_BITS) - 1
# Entries are sorted only into so many buckets of columns, which takes a single counting pass.
MAX_BUCKETS = 4096
_BATCH, _AHEAD = 8, 128  # entries


class Tiled(NamedTuple):
    """The entries, by stripe and then by column."""

    tops: Array  # the first row of each stripe, and the number of rows
    starts: Array  # `starts[stripe * tiles + tile]` is a tile's first entry
    positions: Array  # of each entry in its tile: `row << TILE_BITS | column`
    values: Array


@serial
def cut_rows(indptr: Array, row_cost: int, cuts: Array) -> None:
    """Set the bounds of ranges of rows with equal work."""
    for i in range(cuts.size - 1):
        put(cuts, i, row_share(i, cuts.size - 1, indptr, row_cost)[0])
    put(cuts, cuts.size - 1, indptr.size - 1)


@kernel
def fill_tiles(task: int, tasks: int, matrix: Csr, bucket_bits: int, tiled: Tiled) -> None:
    """Fill `starts`, `positions` and, unless that array is empty, `values`.

    A bucket is `2 ** bucket_bits` columns.
    """
    indptr, cols, values = matrix
    tops, starts, positions, packed = tiled
    stripes = tops.size - 1
    tiles = (starts.size - 1) // stripes
    places = heap_array(MAX_BUCKETS, np.intp)
    first, stop = even_share(task, tasks, stripes)
    for stripe in range(first, stop):
        top, bottom = get(tops, stripe), get(tops, stripe + 1)
        for bucket in range(MAX_BUCKETS):
            put(places, bucket, 0)
        place = offset(indptr, top)
        for k in range(place, offset(indptr, bottom)):
            bucket = offset(cols, k) >> bucket_bits
            put(places, bucket, get(places, bucket) + 1)
        for bucket in range(MAX_BUCKETS):
            size = get(places, bucket)
            put(places, bucket, place)
            place += size
        for tile in range(tiles):
            put(starts, stripe * tiles + tile, get(places, tile << TILE_BITS >> bucket_bits))
        for row in range(top, bottom):
            for k in range(offset(indptr, row), offset(indptr, row + 1)):
                col = offset(cols, k)
                place = get(places, col >> bucket_bits)
                put(places, col >> bucket_bits, place + 1)
                put(positions, place, (row - top) << TILE_BITS | col & TILE_MASK)
                if packed.size:
                    put(packed, place, get(values, k))
    free(places)


@functools.cache
def tiled_product_kernel(is_weighted: bool) -> kernel:
    """y = alpha A x + beta y. Unless weighted, every entry is `values[0]`."""

    @inline
    def add_entry(sums: Array, row: int, values: Array, k: int, item: Any) -> None:
        put(sums, row, madd(get(sums, row), get(values, k * is_weighted), item))

    @inline
    def add_tile(sums: Array, positions: Array, values: Array, x: Array, k: int, end: int) -> None:
        """Add the entries `k:end`. x is prefetched, since within a bucket it is read in no
        order."""
        items, rows = stack_array(_BATCH, x), stack_array(_BATCH, np.intp)
        while k + _BATCH <= min(end, positions.size - _AHEAD):
            prefetch_stream(positions, k, _BATCH)
            if is_weighted:
                prefetch_stream(values, k, _BATCH)
            for j in range(_BATCH):  # before any store, so that no load waits for one's address
                put(items, j, get(x, offset(positions, k + j) & TILE_MASK))
                put(rows, j, offset(positions, k + j) >> TILE_BITS)
                if j % 2 == 0:  # several entries share a line, and loads are scarce
                    prefetch(x, offset(positions, k + j + _AHEAD) & TILE_MASK)
            for j in range(_BATCH):
                add_entry(sums, get(rows, j), values, k + j, get(items, j))
            k += _BATCH
        while k < end:
            position = offset(positions, k)
            add_entry(sums, position >> TILE_BITS, values, k, get(x, position & TILE_MASK))
            k += 1

    @kernel
    def tiled_product(
        task: int, tasks: int, arrays: Any, x: Array, y: Array, alpha: Any, beta: Any
    ) -> None:
        (tops, starts, positions, values), workspace = arrays
        stripes, sums = tops.size - 1, workspace[task]
        tiles = (starts.size - 1) // stripes
        first, stop = even_share(task, tasks, stripes)
        for stripe in range(first, stop):
            top, height = get(tops, stripe), get(tops, stripe + 1) - get(tops, stripe)
            for row in range(height):
                put(sums, row, zero(sums))
            for tile in range(tiles):
                at = stripe * tiles + tile
                across = x[tile << TILE_BITS :]
                add_tile(sums, positions, values, across, get(starts, at), get(starts, at + 1))
            for row in range(height):
                store_scaled(y, top + row, get(sums, row), alpha, beta)

    return tiled_product


def tiles_walk(visit: Callable[..., int]) -> Callable[..., int]:
    """Return the walk, as `walks.py` defines it, whose units are tiles.

    Entry k has the value `values[k * entry_step + col * column_step]`, so there may be one for each
    entry, one for each column, or one for all.
    """

    @inline
    def walk_tile(arrays: Any, unit: int, state: Any, count: int) -> int:
        (tops, starts, positions, values), entry_step, column_step = arrays
        stripes = tops.size - 1
        stripe, tile = unit % stripes, unit // stripes
        at = stripe * ((starts.size - 1) // stripes) + tile
        for k in range(get(starts, at), get(starts, at + 1)):
            row = get(tops, stripe) + (offset(positions, k) >> TILE_BITS)
            col = (tile << TILE_BITS) + (offset(positions, k) & TILE_MASK)
            value = get(values, k * entry_step + col * column_step)
            count = visit(state, count, row, col, value)
        return count

    return walk_tile


@kernel
def match_columns(
    task: int, tasks: int, cols: Array, bits: Array, factors: Array, changed: Array
) -> None:
    """Set `factors[col]` to any one of the column's values, and `changed[task]` if that changed
    one.

    So a second call changes nothing if, and only if, each column holds a single value.
    """
    (first, stop), has_changed = even_share(task, tasks, cols.size), False
    for k in range(first, stop):
        if get(factors, offset(cols, k)) != get(bits, k):  # most lines then stay shared
            put(factors, offset(cols, k), get(bits, k))
            has_changed = True
    put(changed, task, has_changed)
