"""Plan an elementwise pass from shapes and strides alone, for `_kernels/map/tiled.py`.

The axes are fused, and a tile is grown by doubling until it fills the cache. Each doubling goes to
the operand whose contiguous pieces within the tile are shortest, so that all operands use whole
cache lines even if they are transposed against one another. Equal tiles cover as much as they can,
and the remainder along each axis gets a smaller tiling of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import tiled
from jitstride._passes.axes import Axis, Ints, ascending, broadcast_strides, fused
from jitstride._passes.copy.plan import add_mover
from jitstride._passes.table import Table
from jitstride._runtime.machine import LINE_BYTES

_TILE_ITEMS = 32 * 1024
_TILE_BYTES = 128 * 1024  # of all staged operands together; the rest of the stage is for padding
_DOUBLED_FROM_ITEMS = 1 << 20  # from here the tile is doubled, as longer reads pay in main memory
_LONG_RUN = 32  # items that pay for a call of the loop
_WHOLE_ROW = 256  # items that pay for locating a tile
_CHUNK_MULTIPLE = 16  # suits every kernel's vectors
_PREFETCHED_BYTES = 4096  # the hardware follows a longer row by itself
_BROADCAST_WEIGHT = 8  # a broadcast operand is read again and again, so mostly from cache
_STREAMED_RUN_BYTES = 256


def leading_run(axes: list[Axis], operand: int, step: int) -> int:
    """Return the number of axes, from the first, along which an operand advances evenly."""
    for rank, axis in enumerate(axes):
        if axis.strides[operand] != step:
            return rank
        step *= axis.extent
    return len(axes)


def packed(extents: list[int], step: int, padded_from: int = -1) -> tuple[list[int], int]:
    """Return the strides of a contiguous staging buffer, fastest axis first, and its size in bytes.

    `step` is the item size. The stride of axis `padded_from` is padded if it is a multiple of 256
    bytes.
    """
    strides = []
    for dim, extent in enumerate(extents):
        if dim == padded_from and step % (4 * LINE_BYTES) == 0:
            step += LINE_BYTES  # or a column of the stage would fall into few sets of the cache
        strides.append(step)
        step *= extent
    return strides, step


def row_offsets(extents: list[int], strides: Array) -> Array:
    """Return the (rows, operands) offsets of all points of a grid, given (axes, operands)
    strides."""
    offsets = np.zeros((1, strides.shape[1]), np.intp)
    for extent, steps in zip(extents, strides, strict=True):
        offsets = (np.arange(extent)[:, None, None] * steps + offsets).reshape(-1, len(steps))
    return offsets


def _frontier(
    axes: list[Axis], chunks: list[int], order: list[int], step: int
) -> tuple[float, int]:
    """Return the length in bytes of an operand's contiguous pieces within a tile, and the axis that
    cuts them.

    `order` lists the axes by the operand's strides. The length is infinite if no axis is cut.
    """
    for dim in order:
        step *= chunks[dim]
        if chunks[dim] < axes[dim].extent:
            return step, dim
    return math.inf, 0


def evened(extent: int, limit: int) -> int:
    """Return a chunk size up to `limit`: one that divides the extent, or else that splits it
    evenly."""
    fewest = math.ceil(extent / limit)
    for pieces in range(fewest, min(fewest * 3 // 2, fewest + 64) + 1):
        if extent % pieces == 0 and (pieces == 1 or extent // pieces % (_CHUNK_MULTIPLE // 2) == 0):
            return extent // pieces
    even = math.ceil(extent / fewest)
    return min(limit, even + -even % _CHUNK_MULTIPLE)


def growing_chunks(axes: list[Axis], scale: int = 1) -> list[list[int]]:
    """Return the extents of ever larger tiles, from a single item up to the largest allowed."""
    walks = []
    for strides in zip(*(axis.strides for axis in axes), strict=True):
        steps = sorted((abs(stride), dim) for dim, stride in enumerate(strides) if stride)
        if steps:
            weight = 1 if len(steps) == len(axes) else _BROADCAST_WEIGHT
            walks.append(([dim for _, dim in steps], weight * min(LINE_BYTES, steps[0][0])))
    history = [chunks := [1] * len(axes)]
    while True:
        visited, dim = min((_frontier(axes, chunks, *w) for w in walks), default=(math.inf, 0))
        if visited == math.inf:
            return history
        chunks = [*chunks]
        chunks[dim] = min(2 * chunks[dim], axes[dim].extent)
        if math.prod(chunks) > scale * _TILE_ITEMS:
            return history
        history.append(chunks)


class Loop(NamedTuple):
    """What the plan must know of the inner loop."""

    sizes: Ints  # of each operand's items, the target's first
    mode: int  # how to write the target; short rows are never streamed
    takes_constants: bool = False  # it heeds a step of 0, so such an operand needs no stage


class _Tile:
    """A tile's shape, seen as rows: the first `run_rank` axes form a row, and the others count
    rows.

    `staged` lists the operands whose rows are not contiguous, and which so need a staging buffer.
    """

    def __init__(self, axes: list[Axis], chunks: list[int], loop: Loop) -> None:
        sizes, mode, takes_constants = loop
        pairs = zip(axes, chunks, strict=True)
        self.axes = [Axis(chunk, axis.strides) for axis, chunk in pairs if chunk > 1]
        self.sizes = sizes
        # The step of each operand along a run, unless it is constant.
        self.steps = [*sizes]
        if mode == tiled.MASKED and self.axes:
            self.steps[0] = self.axes[0].strides[0]
        runs = [max(self._run(k, size), self._run(k, 0)) for k, size in enumerate(self.steps)]
        extents = [axis.extent for axis in self.axes]
        long_runs = (rank for rank in runs if math.prod(extents[:rank]) >= _LONG_RUN)
        self.run_rank = min(long_runs, default=len(extents))
        if mode == tiled.MASKED:
            self.run_rank = min(self.run_rank, runs[0])
        self.run = math.prod(extents[: self.run_rank])
        self.strip = tiled.STRIP_BYTES // max(sizes)
        self.staged = [
            k
            for k, step in enumerate(self.steps)
            if self._run(k, step) < self.run_rank and not (takes_constants and self.is_constant(k))
        ]
        self.stage_bytes = sum(math.prod(self.stage_shape(k)) * sizes[k] for k in self.staged)

    def _run(self, operand: int, step: int) -> int:
        return leading_run(self.axes, operand, step)

    def is_constant(self, operand: int) -> bool:
        """Return whether an operand is constant along a row. Only one strip of it is then
        staged."""
        return self.run_rank > 0 and self._run(operand, 0) >= self.run_rank

    def stage_shape(self, operand: int) -> list[int]:
        """Return the extents of what is staged of an operand: rows that repeat are left out."""
        run, rows = self.axes[: self.run_rank], self.axes[self.run_rank :]
        shape = [axis.extent for axis in run]
        if self.is_constant(operand):
            shape = [min(self.run, self.strip)] + [1] * (len(run) - 1)
        return shape + [axis.extent if axis.strides[operand] else 1 for axis in rows]

    def stage_strides(self, operand: int) -> tuple[Ints, int]:
        """Return the strides of a staged operand, and the bytes that it takes."""
        shape = self.stage_shape(operand)
        strides, nbytes = packed(shape, self.sizes[operand], self.run_rank)
        return broadcast_strides((*shape,), (*strides,), len(shape)), nbytes + -nbytes % LINE_BYTES


class Tiling(NamedTuple):
    """Equal tiles that cover a box of the index space, and the table that `run_tiles` reads."""

    pieces: int  # that tasks can share
    table: Array


def _tiling(
    tile: _Tile, outer: list[Axis], starts: list[int], mode: int, pieces: int = 1
) -> Tiling:
    """Describe the tiles whose corners lie along the `outer` axes, from `starts` on."""
    row_shape = [axis.extent for axis in tile.axes[tile.run_rank :]]
    table, operands, row_strides, stage = Table(tiled.Header), [], [], 0
    is_streamed = mode == tiled.STREAMED
    if is_streamed and (0 in tile.staged or tile.run * tile.sizes[0] < _STREAMED_RUN_BYTES):
        mode, is_streamed = tiled.DIRECT, False
    for k, (size, step) in enumerate(zip(tile.sizes, tile.steps, strict=True)):
        strides, row_bytes = tuple(axis.strides[k] for axis in tile.axes), tile.run * size
        own_stage, mover_at, prefetched, prefetch_step = stage, 0, 0, LINE_BYTES
        if k in tile.staged:
            in_stage, stage_bytes = tile.stage_strides(k)
            sides = (in_stage, strides) if k else (strides, in_stage)
            mover_at = add_mover(table, tuple(tile.stage_shape(k)), *sides, size, k > 0)
            stage, strides = stage + stage_bytes, in_stage
        elif row_bytes < _PREFETCHED_BYTES and any(strides[tile.run_rank :]):
            prefetched = row_bytes + LINE_BYTES - 1
            if is_streamed and not k:  # only the partial cache lines at a row's ends are read
                prefetch_step = row_bytes - 1
        step *= not tile.is_constant(k)
        operands.append(
            tiled.Operand(starts[k], step, prefetched, prefetch_step, own_stage, mover_at)
        )
        row_strides.append(strides[tile.run_rank :])
    assert stage <= tiled.STAGE_BYTES
    offsets = row_offsets(row_shape, np.array(row_strides, np.intp).T)
    is_buffered = mode > tiled.MASKED or any(map(tile.is_constant, tile.staged))
    header = tiled.Header(
        operands=len(operands),
        tiles=math.prod(axis.extent for axis in outer),
        pieces=pieces,
        rows=len(offsets),
        run=tile.run,
        strip=tile.strip if is_buffered else tile.run,
        mode=mode,
        outer_axes=len(outer),
        operands_at=table.add(operands),
        rows_at=table.add(offsets),
        outer_counts_at=table.add([axis.extent for axis in outer]),
        outer_steps_at=table.add([axis.strides for axis in outer]),
    )
    return Tiling(header.tiles * pieces, table.finished(header))


def _cover(
    axes: list[Axis], choices: list[list[int]], starts: list[int], loop: Loop, room: int
) -> list[Tiling]:
    """Cover the axes with the largest of the `choices` whose buffers fit `room`; recurse on the
    rest."""
    for choice in reversed(choices):
        chunks = [evened(axis.extent, chunk) for axis, chunk in zip(axes, choice, strict=True)]
        if (tile := _Tile(axes, chunks, loop)).stage_bytes <= room:
            break
    outer = [
        Axis(extent // chunk, tuple(chunk * stride for stride in strides))
        for (extent, strides), chunk in zip(axes, chunks, strict=True)
        if extent >= 2 * chunk
    ]
    tilings, axes = [_tiling(tile, outer, starts, loop.mode)], [*axes]
    for dim, ((extent, strides), chunk) in enumerate(zip(axes, chunks, strict=True)):
        if rest := extent % chunk:
            moved = [at + (extent - rest) * step for at, step in zip(starts, strides, strict=True)]
            axes[dim] = Axis(rest, strides)
            tilings += _cover(axes, choices, moved, loop, room)
            axes[dim] = Axis(extent - rest, strides)
    return tilings


def _whole_rows(axes: list[Axis], starts: list[int], loop: Loop) -> list[Tiling]:
    """Return the tiling by rows, if those are long and can be read where they lie."""
    if not axes or (run := axes[0].extent) < _WHOLE_ROW:
        return []
    tile = _Tile(axes, [run] + [1] * (len(axes) - 1), loop)
    for k, size in enumerate(loop.sizes):
        is_read_again = axes[0].strides[k] and not all(axis.strides[k] for axis in axes)
        if k in tile.staged or (is_read_again and run * size > _TILE_BYTES):
            return []
    return [_tiling(tile, axes[1:], starts, loop.mode, max(1, run // tiled.PIECE))]


def plan_pass(shape: Ints, layouts: tuple[Ints, ...], loop: Loop, lead: int) -> list[Tiling]:
    """Return the tilings that together visit each item once, given each operand's byte strides.

    The target comes first. The loop sees the items in the order in which they lie in operand
    `lead`.
    """
    axes, starts = ascending(shape, layouts, lead)
    axes, scale = fused(axes, lead), 1 + (math.prod(shape) >= _DOUBLED_FROM_ITEMS)
    by_rows = _whole_rows(axes, starts, loop)
    return by_rows or _cover(axes, growing_chunks(axes, scale), starts, loop, scale * _TILE_BYTES)
