"""Cache-sized tiles with 16-bit indices, for graphs, whose columns have no locality."""

import functools
from typing import Any

import numpy as np

from jitstride._formats.format import Format, Triplets
from jitstride._formats.model import Matrix, Proposal
from jitstride._kernels import Array
from jitstride._kernels.formats.tiles import (
    MAX_BUCKETS,
    TILE_BITS,
    TILE_MASK,
    fill_tiles,
    tiled_product_kernel,
)
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.threads import tasks_for

_PANEL_BYTES = 512 * 1024  # of sums, at most; half of that on average
_MIN_PANELS = 32
_TASKS_PER_THREAD = 4
_MIN_MISS_RATE = 0.25
_POSITION_BYTES = 4
_UPDATE_COST = 5  # reading and writing a sum in L2 for each entry
_STREAMED_LINE_COST = 2


class Tiles(Format):
    """Entries by panel of rows, then by column; one value if they are all the same."""

    def __init__(self, matrix: Matrix, is_weighted: bool) -> None:
        super().__init__(matrix.pattern, matrix.values)
        self.name = "tiles" if is_weighted else "unweighted tiles"
        tops = _panel_tops(matrix)
        starts = np.empty((tops.size - 1) * _tiles_across(matrix) + 1, np.intp)
        starts[-1] = matrix.nnz
        positions = np.empty(matrix.nnz, np.uint32)
        values = np.empty(matrix.nnz * is_weighted, matrix.values.dtype)
        bucket_bits = ((matrix.cols - 1) // MAX_BUCKETS).bit_length()
        tasks = tasks_for(matrix.nnz, _TASKS_PER_THREAD)
        fill_tiles(tasks, matrix.arrays, tops, bucket_bits, (starts, positions, values))
        self._arrays = tops, starts, positions, values if is_weighted else matrix.values[:1].copy()
        self._product = tiled_product_kernel(is_weighted)
        self._height = int(np.diff(tops).max())
        self.own_bytes = sum(array.nbytes for array in self._arrays)

    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        tops, _, positions, _ = self._arrays
        tasks = min(tasks_for(positions.size, _TASKS_PER_THREAD), tops.size - 1)
        workspace = np.empty((tasks, self._height), y.dtype)
        self._product(tasks, *self._arrays, x, y, alpha, beta, workspace)

    def triplets(self) -> Triplets:
        tops, starts, positions, values = self._arrays
        sizes = np.diff(starts)
        panel, tile = np.divmod(np.arange(sizes.size), sizes.size // (tops.size - 1))
        rows = np.repeat(tops[panel], sizes) + (positions >> TILE_BITS)
        cols = np.repeat(tile << TILE_BITS, sizes) + (positions & TILE_MASK)
        return rows.astype(np.int32), cols.astype(np.int32), np.resize(values, positions.size)


def _tiles_across(matrix: Matrix) -> int:
    return ((matrix.cols - 1) >> TILE_BITS) + 1


def _panel_height(matrix: Matrix) -> int:
    return min(1 << TILE_BITS, _PANEL_BYTES // matrix.x_itemsize)


def _panel_tops(matrix: Matrix) -> Array:
    """Cut the rows into panels of equal work, counting rows so that none is too tall."""
    height = _panel_height(matrix)
    panels = max(_MIN_PANELS, 2 * -(-matrix.rows // (height - 1)))
    work = matrix.arrays[0] / matrix.nnz + np.linspace(0, 1, matrix.rows + 1)
    cuts = np.searchsorted(work, np.arange(panels) * (2 / panels))
    return np.unique(np.append(cuts, matrix.rows))


def propose(matrix: Matrix, to_beat: float) -> Proposal | None:
    """Offer tiles, unless x stays in cache anyway or they would hold too little."""
    panels = max(_MIN_PANELS, 2 * matrix.rows // _panel_height(matrix))
    tiles = panels * _tiles_across(matrix)
    if (
        matrix.miss_rate < _MIN_MISS_RATE
        or matrix.cols > MAX_BUCKETS << TILE_BITS
        or tiles * LINE_BYTES > matrix.nnz
    ):
        return None
    x_bytes = matrix.cols * matrix.x_itemsize
    lines = min(matrix.nnz, panels * x_bytes // LINE_BYTES)
    cost = matrix.nnz * (_POSITION_BYTES + _UPDATE_COST) + lines * _STREAMED_LINE_COST
    if cost >= to_beat:
        return None
    values = matrix.values
    is_weighted = bool((values[:64] != values[0]).any() or (values != values[0]).any())
    cost += values.nbytes * is_weighted
    return Proposal(cost, functools.partial(Tiles, matrix, is_weighted))
