"""Plan a reduction from shapes and strides alone, for `_kernels/reduce/tiled.py`.

The index space is cut into boxes, and each shape of box is arranged as the slabs, rows and runs of
`_kernels/reduce/box.py`.

Each axis carries four strides: in x and in y, in bytes; in the output, in items; and in the index
that `argmax` reports. The output's is 0 along a reduced axis, and the index's along a kept one.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.reduce import tiled
from jitstride._kernels.reduce.box import Rows
from jitstride._kernels.simd.lanes import LANES, STEPPED_FROM
from jitstride._passes.axes import Axis, Ints, fused
from jitstride._passes.copy.plan import add_mover
from jitstride._passes.map.plan import (
    evened,
    growing_chunks,
    leading_run,
    packed,
    row_offsets,
)
from jitstride._passes.table import Table

_X, _Y, _OUT, _INDEX = range(4)
_UNITS = 128  # enough to share among the threads of a large machine
_SPLIT_ITEMS = 128  # the least for each output, so that combining the splits is cheap
_SPLIT_BYTES = 256 * 1024
_COMBINED_ITEMS = 48  # reduced items that repay combining the lanes of a vector
_WIDE_RUN = 64


class Output(NamedTuple):
    """One array to fill: from which plane of the states, and through which cast."""

    plane: int
    cast: int  # the address of a loop, or 0
    itemsize: int


def _size(axes: list[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def _arranged(axes: list[Axis], step: int, has_indices: bool) -> tuple[bool, int, list[Axis]]:
    """Choose the direction of a box's SIMD loop.

    Return whether it is vertical, how many axes form the run, and the axes in the order run, rows,
    slabs.
    """
    kept, reduced = ([a for a in axes if bool(a.strides[_OUT]) == is_kept] for is_kept in (1, 0))
    is_vertical = bool(axes and axes[0].strides[_OUT])
    if has_indices and reduced and reduced[0].extent < LANES:
        reduced.sort(key=lambda axis: -axis.extent)
    along = kept if is_vertical else reduced[: 1 if has_indices else None]
    rank = leading_run(along, _X, step)
    is_worth_it = _size(along) >= LANES and (is_vertical or _size(reduced) >= _COMBINED_ITEMS)
    if not is_worth_it or _size(along[: rank or 1]) < LANES:  # it is transposed into a stage
        is_vertical = _size(kept) >= min(_size(reduced), _WIDE_RUN)
        is_vertical &= bool(kept) or not has_indices  # several axes would make up the index
        along, rank = kept if is_vertical else reduced[: 1 if has_indices else None], 0
    rank = rank or len(along)
    order = kept[:rank] + reduced + kept[rank:] if is_vertical else reduced + kept
    return is_vertical, rank, order


def _store(table: Table, kept: list[Axis], output: Output) -> tiled.Store:
    """Plan the copy of a box's contiguous slots to their places in an output array."""
    extents, size = [axis.extent for axis in kept], output.itemsize
    target, source = [axis.strides[_OUT] * size for axis in kept], packed(extents, size)[0]
    mover_at = add_mover(table, (*extents,), (*target,), (*source,), size, False)
    return tiled.Store(output.plane, output.cast, size, mover_at)


class Boxes:
    """A reduction's grid of boxes and its splits, which fix the order of summation."""

    def __init__(self, axes: list[Axis], sizes: Ints, has_indices: bool) -> None:
        self._axes, self._sizes, self._has_indices = fused(axes), sizes, has_indices
        self._chunks = self._choose_chunks()
        pieces = [
            (math.ceil(axis.extent / chunk), dim)
            for dim, (axis, chunk) in enumerate(zip(self._axes, self._chunks, strict=True))
            if chunk < axis.extent
        ]
        self._kept = [piece for piece in pieces if self._axes[piece[1]].strides[_OUT]]
        self._kept.sort(key=lambda piece: self._axes[piece[1]].strides[_OUT])
        self._reduced = [piece for piece in pieces if piece not in self._kept]
        self.kept_boxes, self._reduced_boxes = (
            math.prod(count for count, _ in each) for each in (self._kept, self._reduced)
        )
        items = _size([axis for axis in self._axes if not axis.strides[_OUT]])
        boxes_in_split = max(1, _SPLIT_BYTES // (math.prod(self._chunks) * sizes[_X]))
        most = min(
            _UNITS // self.kept_boxes, self._reduced_boxes // boxes_in_split, items // _SPLIT_ITEMS
        )
        self.splits = 1 << max(1, most).bit_length() - 1

    def _run_step(self, axes: list[Axis]) -> int:
        """Return the step along a run at which the loop can read x without staging it."""
        return axes[0].strides[_X] if axes and self._sizes[_X] >= STEPPED_FROM else self._sizes[_X]

    def _choose_chunks(self) -> list[int]:
        """Return a box's extent along each axis."""
        if self._axes and not self._has_indices:
            (extent, strides), size = self._axes[0], self._sizes[_X]
            is_readable = strides[_X] == self._run_step(self._axes) and not strides[_OUT]
            is_readable &= len(self._sizes) == 1 or strides[_Y] in (0, self._sizes[_Y])
            if is_readable and extent * size > tiled.BOX_BYTES:  # it needs no stage, so may be long
                return [evened(extent, _SPLIT_BYTES // size)] + [1] * (len(self._axes) - 1)
        room, limits = tiled.MAX_SLOTS, []
        for extent, strides in self._axes:
            limits.append(
                Axis(min(extent, room) if strides[_OUT] else extent, strides[: len(self._sizes)])
            )
            room //= limits[-1].extent if strides[_OUT] else 1
        most = tiled.BOX_BYTES // max(self._sizes)
        chunks = [choice for choice in growing_chunks(limits) if math.prod(choice) <= most][-1]
        return [evened(axis.extent, n) for axis, n in zip(self._axes, chunks, strict=True)]

    def _shape(self, table: Table, axes: list[Axis], outputs: list[Output]) -> tiled.BoxShape:
        """Describe the boxes that have these axes. What that refers to is added to the table."""
        in_place = self._run_step(axes), *self._sizes[1:]
        is_vertical, rank, order = _arranged(axes, in_place[_X], self._has_indices)
        extents, run = [axis.extent for axis in order], _size(order[:rank])
        kept = [axis for axis in axes if axis.strides[_OUT]]
        strides = np.array([axis.strides for axis in order], np.intp).reshape(-1, 4)
        is_spread = len(self._sizes) > 1 and not strides[:rank, _Y].any()
        movers = [0, 0]
        for k, size in enumerate(self._sizes):
            is_readable = run >= LANES and leading_run(order, k, in_place[k]) >= rank
            if not is_readable and not (k == _Y and is_spread):
                staged, source = packed(extents, size, rank)[0], (*strides[:, k].tolist(),)
                movers[k] = add_mover(table, (*extents,), (*staged,), source, size, True)
                strides[:, k] = staged
        first_slab = len(order) - len(kept) + rank * is_vertical
        row_starts, slab_starts = (
            row_offsets(extents[dims], strides[dims][:, [_X, _Y, _INDEX]])  # as in `box.Offsets`
            for dims in (slice(rank, first_slab), slice(first_slab, None))
        )
        rows = Rows(
            is_vertical=is_vertical,
            run=run,
            rows=len(row_starts),
            slabs=len(slab_starts),
            is_spread=is_spread,
            index_step=order[0].strides[_INDEX] if order else 0,
            x_step=self._sizes[_X] if movers[_X] else in_place[_X],
        )
        has_no_gaps = leading_run(axes, _X, self._sizes[_X]) == len(axes)
        return tiled.BoxShape(
            slots=_size(kept),
            items=_size(axes) // _size(kept),
            is_dense=has_no_gaps and _size(axes) * self._sizes[_X] <= tiled.BOX_BYTES,
            x_mover_at=movers[_X],
            y_mover_at=movers[_Y],
            stores_at=table.add([_store(table, kept, output) for output in outputs]),
            rows_at=table.add(rows, row_starts, slab_starts),
        )

    def table(self, loop: int, outputs: list[Output]) -> Array:
        """Return the table that `reduce_boxes` reads."""
        axes, chunks, table = self._axes, self._chunks, Table(tiled.Header)
        uneven = [dim for dim, axis in enumerate(axes) if axis.extent % chunks[dim]]
        edge_bits = {dim: 1 << bit for bit, dim in enumerate(uneven)}
        grid, shapes = [], []
        for count, dim in self._kept + self._reduced:
            x, y, out, index = (chunks[dim] * stride for stride in axes[dim].strides)
            grid.append(tiled.GridAxis(count, edge_bits.get(dim, 0), x, y, out + index))
        for mask in range(1 << len(uneven)):
            extents = [
                axis.extent % chunks[dim] if mask & edge_bits.get(dim, 0) else chunks[dim]
                for dim, axis in enumerate(axes)
            ]
            box = [Axis(n, axis.strides) for n, axis in zip(extents, axes, strict=True) if n > 1]
            shapes.append(self._shape(table, box, outputs))
        header = tiled.Header(
            kept_boxes=self.kept_boxes,
            reduced_boxes=self._reduced_boxes,
            splits=self.splits,
            kept_axes=len(self._kept),
            reduced_axes=len(self._reduced),
            outputs=len(outputs),
            loop=loop,
            axes_at=table.add(grid),
            shapes_at=table.add(shapes),
        )
        return table.finished(header)
