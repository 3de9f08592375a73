"""The cache-blocked format, for graphs whose columns have no locality. See
`_kernels/formats/tiles.py`."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import raw_items
from jitstride._entries import values as values_of
from jitstride._formats.format import Format
from jitstride._formats.model import Profile, Proposal
from jitstride._formats.piece import Piece
from jitstride._kernels import Array
from jitstride._kernels.formats.tiles import (
    MAX_BUCKETS,
    TILE_BITS,
    Tiled,
    cut_rows,
    fill_tiles,
    match_columns,
    tiled_product_kernel,
    tiles_walk,
)
from jitstride._kernels.vector import scale_rows
from jitstride._memory.fresh import empty
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for

_STRIPE_BYTES = 512 * 1024  # of sums, at most; half of that on average
_MIN_STRIPES = 32
_TASKS_PER_THREAD = 4
_MIN_MISS_RATE = 0.25
_POSITION_BYTES = 4
_SETUP = 120  # for each entry
_SAMPLED_ENTRIES = 1 << 16
_UPDATE_COST = 8  # reading and writing a sum in L2 for each entry
_STREAMED_LINE_COST = 2


class Tiles(Format):
    """`factors`, if given, replaces the values: one number for all entries, or one for each
    column."""

    def __init__(self, matrix: Profile, factors: Array | None) -> None:
        super().__init__(matrix.pattern, matrix.values)
        is_weighted, self._is_scaled = factors is None, factors is not None and factors.size > 1
        self.name = "tiles" if is_weighted else "unweighted tiles"
        self.name = "tiles with a factor a column" if self._is_scaled else self.name
        tops = _stripe_tops(matrix)
        starts = np.empty((tops.size - 1) * _tiles_across(matrix) + 1, np.intp)
        starts[-1] = matrix.nnz
        positions = empty(matrix.nnz, np.uint32)
        values = empty(matrix.nnz * is_weighted, matrix.values.dtype)
        bucket_bits = ((matrix.cols - 1) // MAX_BUCKETS).bit_length()
        tasks = tasks_for(matrix.nnz, _TASKS_PER_THREAD)
        fill_tiles(
            tasks, matrix.arrays, bucket_bits, tiled := Tiled(tops, starts, positions, values)
        )
        self._arrays = tiled if factors is None else tiled._replace(values=factors)
        walked = self._arrays, int(is_weighted), int(self._is_scaled)
        self.pieces = [Piece(tiles_walk, walked, starts.size - 1, self.nnz)]
        self._product = tiled_product_kernel(is_weighted)
        self._height = int(np.diff(tops).max())
        self.nbytes = sum(array.nbytes for array in self._arrays)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        tiled = self._arrays
        if self._is_scaled:
            scaled = scratch("scaled x", x.size, x.dtype)
            scale_rows(tasks_for(x.size // 2), 1.0, tiled.values, x, scaled)
            x, tiled = scaled, tiled._replace(values=np.ones(1, self.dtype))
        tasks = min(tasks_for(self.nnz, _TASKS_PER_THREAD), tiled.tops.size - 1)
        workspace = scratch("tiles", (tasks, self._height), y.dtype)
        self._product(tasks, (tiled, workspace), x, y, alpha, beta)


def _tiles_across(matrix: Profile) -> int:
    return ((matrix.cols - 1) >> TILE_BITS) + 1


def _stripe_height(matrix: Profile) -> int:
    return min(1 << TILE_BITS, _STRIPE_BYTES // matrix.x_itemsize)


def _stripe_tops(matrix: Profile) -> Array:
    """Cut the rows into stripes of equal work. Rows count as work too, so no stripe is too tall."""
    height = _stripe_height(matrix)
    stripes = max(_MIN_STRIPES, 2 * -(-matrix.rows // (height - 2)))
    cut_rows(
        matrix.arrays.indptr, -(-matrix.nnz // matrix.rows), cuts := np.empty(stripes + 1, np.intp)
    )
    return np.unique(cuts)


def _has_one_value_a_column(cols: Array, values: Array, factors: Array) -> bool:
    changed = np.empty(tasks_for(cols.size), bool)
    for _ in range(2):
        match_columns(changed.size, cols, raw_items(values), raw_items(factors), changed)
    return not changed.any()


def column_factors(matrix: Profile) -> Array | None:
    """Return the one value of all entries, or a value for each column, if that is all there is."""
    (cols, values), factors = matrix.arrays[1:], np.zeros(matrix.cols, matrix.values.dtype)
    is_even = (values[:_SAMPLED_ENTRIES] == values[0]).all()
    if is_even and not values_of.apply(np.not_equal, values, values[0]).any():
        return values[:1].copy()
    # A complex product would be multiplied by 1 + 0j, which turns an infinity into NaN.
    if values.dtype.kind == "c" or matrix.nnz < 2 * matrix.cols:
        return None
    counts = _SAMPLED_ENTRIES, matrix.nnz
    is_factored = all(_has_one_value_a_column(cols[:n], values[:n], factors) for n in counts)
    return factors if is_factored else None


def propose(matrix: Profile, to_beat: float) -> Proposal | None:
    """Offer tiles, unless x stays in cache anyway or they would hold too little."""
    stripes = max(_MIN_STRIPES, 2 * matrix.rows // _stripe_height(matrix))
    tiles = stripes * _tiles_across(matrix)
    if (
        matrix.miss_rate < _MIN_MISS_RATE
        or matrix.columns > 1  # the sums of a block would not stay in cache
        or matrix.cols > MAX_BUCKETS << TILE_BITS
        or tiles * LINE_BYTES > matrix.nnz
    ):
        return None
    x_bytes = matrix.cols * matrix.x_itemsize
    lines = min(matrix.nnz, stripes * x_bytes // LINE_BYTES)
    cost: float = matrix.nnz * (_POSITION_BYTES + _UPDATE_COST) + lines * _STREAMED_LINE_COST
    cost += matrix.nnz * _SETUP / matrix.products
    if cost >= to_beat:
        return None
    factors = column_factors(matrix)
    if factors is None:
        cost += matrix.values.nbytes
    elif factors.size > 1:
        cost += 3 * x_bytes
    return Proposal(cost, functools.partial(Tiles, matrix, factors))
