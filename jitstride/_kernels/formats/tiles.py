"""Panels of rows whose entries are listed by column, so that x streams and y stays in cache.

A panel is cut into tiles of 2 ** TILE_BITS columns, and an entry's position in its tile is one
32-bit word. `starts[panel * tiles + tile]` is where a tile's entries begin.
"""

import functools
from collections.abc import Callable
from typing import Any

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
MAX_BUCKETS = 4096  # entries are ordered only by bucket of columns, which takes a single pass
_BATCH, _AHEAD = 8, 128  # entries


@serial
def cut_rows(indptr: Array, row_cost: int, cuts: Array) -> None:
    """Set the bounds of ranges of rows with equal work."""
    for i in range(cuts.size - 1):
        put(cuts, i, row_share(i, cuts.size - 1, indptr, row_cost)[0])
    put(cuts, cuts.size - 1, indptr.size - 1)


@kernel
def fill_tiles(
    task: int,
    tasks: int,
    matrix: Csr,
    tops: Array,
    bucket_bits: int,
    tiled: tuple[Array, Array, Array],
) -> None:
    """Fill the tiles' starts, their positions and, unless that array is empty, their values."""
    indptr, cols, values = matrix
    starts, positions, packed = tiled
    panels = tops.size - 1
    tiles = (starts.size - 1) // panels
    places = heap_array(MAX_BUCKETS, np.intp)
    first, stop = even_share(task, tasks, panels)
    for panel in range(first, stop):
        top, bottom = get(tops, panel), get(tops, panel + 1)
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
            put(starts, panel * tiles + tile, get(places, tile << TILE_BITS >> bucket_bits))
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
        """Within a bucket x is read in no order, which the hardware cannot prefetch."""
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
        tops, starts, positions, values, workspace = arrays
        panels, sums = tops.size - 1, workspace[task]
        tiles = (starts.size - 1) // panels
        first, stop = even_share(task, tasks, panels)
        for panel in range(first, stop):
            top, height = get(tops, panel), get(tops, panel + 1) - get(tops, panel)
            for row in range(height):
                put(sums, row, zero(sums))
            for tile in range(tiles):
                at = panel * tiles + tile
                across = x[tile << TILE_BITS :]
                add_tile(sums, positions, values, across, get(starts, at), get(starts, at + 1))
            for row in range(height):
                store_scaled(y, top + row, get(sums, row), alpha, beta)

    return tiled_product


def tiles_walk(visit: Callable[..., int]) -> Callable[..., int]:
    """The walk whose units are tiles, column by column. There is a value for each entry, for each
    column, or for all, whichever `steps` marks."""

    @inline
    def walk_tile(arrays: Any, unit: int, state: Any, count: int) -> int:
        tops, starts, positions, values, steps = arrays
        panels = tops.size - 1
        panel, tile = unit % panels, unit // panels
        at = panel * ((starts.size - 1) // panels) + tile
        for k in range(get(starts, at), get(starts, at + 1)):
            row = get(tops, panel) + (offset(positions, k) >> TILE_BITS)
            col = (tile << TILE_BITS) + (offset(positions, k) & TILE_MASK)
            count = visit(state, count, row, col, get(values, k * steps[0] + col * steps[1]))
        return count

    return walk_tile


@kernel
def match_columns(
    task: int, tasks: int, cols: Array, bits: Array, factors: Array, changed: Array
) -> None:
    """Set each column's factor to one of its values. A second call changes none if all agree."""
    (first, stop), has_changed = even_share(task, tasks, cols.size), False
    for k in range(first, stop):
        if get(factors, offset(cols, k)) != get(bits, k):  # most lines then stay shared
            put(factors, offset(cols, k), get(bits, k))
            has_changed = True
    put(changed, task, has_changed)
