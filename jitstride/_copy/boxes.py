"""Plan a reduction from layouts alone: cut the items into boxes, and those into slabs and rows.

An axis has three strides: the bytes of x and of y, and the items of the output. That of a reduced
axis is 0; a fourth is then the step of the index that is reported.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from jitstride._copy.axes import Axis, Ints, fused
from jitstride._copy.plan import plan_move
from jitstride._copy.tiling import (
    evened,
    growing_chunks,
    leading_run,
    mover_address,
    packed,
    row_offsets,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import tiled
from jitstride._kernels.simd.lanes import LANES, STEPPED_FROM

_X, _Y, _OUT, _INDEX = range(4)
_UNITS = 128  # enough to share among the threads of a large machine
_PART_ITEMS = 128  # of each output at least, so that joining the parts costs next to nothing
_PART_BYTES = 256 * 1024
_COMBINED_ITEMS = 48  # that pay for combining a vector's lanes
_WIDE_RUN = 64


class Output(NamedTuple):
    """A plane of the states, and how it is stored."""

    plane: int
    cast: int  # the address of a loop, or 0
    itemsize: int


def _size(axes: list[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def _arranged(axes: list[Axis], step: int, has_indices: bool) -> tuple[bool, int, list[Axis]]:
    """Return whether a box's loop is vertical, the rank of its run, and its axes in that order."""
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


class Boxes:
    """How a reduction's items are cut up, which fixes the order of its sums."""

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
        boxes_in_part = max(1, _PART_BYTES // (math.prod(self._chunks) * sizes[_X]))
        most = min(
            _UNITS // self.kept_boxes, self._reduced_boxes // boxes_in_part, items // _PART_ITEMS
        )
        self.parts = 1 << max(1, most).bit_length() - 1

    def _run_step(self, axes: list[Axis]) -> int:
        """Return the step at which the loop can read x where it lies."""
        return axes[0].strides[_X] if axes and self._sizes[_X] >= STEPPED_FROM else self._sizes[_X]

    def _choose_chunks(self) -> list[int]:
        if self._axes and not self._has_indices:
            (extent, strides), size = self._axes[0], self._sizes[_X]
            lies_well = strides[_X] == self._run_step(self._axes) and not strides[_OUT]
            lies_well &= len(self._sizes) == 1 or strides[_Y] in (0, self._sizes[_Y])
            if lies_well and extent * size > tiled.BOX_BYTES:  # it needs no stage, so may be long
                return [evened(extent, _PART_BYTES // size)] + [1] * (len(self._axes) - 1)
        room, limits = tiled.MAX_SLOTS, []
        for extent, strides in self._axes:
            limits.append(
                Axis(min(extent, room) if strides[_OUT] else extent, strides[: len(self._sizes)])
            )
            room //= limits[-1].extent if strides[_OUT] else 1
        most = tiled.BOX_BYTES // max(self._sizes)
        chunks = [choice for choice in growing_chunks(limits) if math.prod(choice) <= most][-1]
        return [evened(axis.extent, n) for axis, n in zip(self._axes, chunks, strict=True)]

    def _describe(self, axes: list[Axis], outputs: list[Output], start: int) -> list[Array]:
        """Return the words of one kind of box, which will lie in the table from `start` on."""
        in_place = self._run_step(axes), *self._sizes[1:]
        is_vertical, rank, order = _arranged(axes, in_place[_X], self._has_indices)
        extents, run = [axis.extent for axis in order], _size(order[:rank])
        kept = [axis for axis in axes if axis.strides[_OUT]]
        strides = np.array([axis.strides for axis in order], np.intp).reshape(-1, 4)
        is_spread = len(self._sizes) > 1 and not strides[:rank, _Y].any()
        moves: list[tuple[list[int], list[int], list[int], int, bool] | None] = [None, None]
        for k, size in enumerate(self._sizes):
            lies_well = run >= LANES and leading_run(order, k, in_place[k]) >= rank
            if not lies_well and not (k == _Y and is_spread):
                staged, _ = packed(extents, size, rank)
                moves[k] = extents, staged, strides[:, k].tolist(), size, True
                strides[:, k] = staged
        for _, _, size in outputs:
            slots, steps = [a.extent for a in kept], [a.strides[_OUT] * size for a in kept]
            moves.append((slots, steps, packed(slots, size)[0], size, False))
        first_slab = len(order) - len(kept) + rank * is_vertical
        rows, slabs = (
            row_offsets(extents[dims], strides[dims][:, [_X, _Y, _INDEX]]).ravel()
            for dims in (slice(rank, first_slab), slice(first_slab, None))
        )
        index_step = order[0].strides[_INDEX] if order else 0
        x_step = self._sizes[_X] if moves[_X] else in_place[_X]
        header = is_vertical, run, len(rows) // 3, len(slabs) // 3, is_spread, index_step, x_step
        at = start + tiled.BOX_FIELDS + len(outputs) * tiled.OUTPUT_FIELDS
        at += len(header) + len(rows) + len(slabs)
        is_dense = leading_run(axes, _X, self._sizes[_X]) == len(axes)
        is_dense &= _size(axes) * self._sizes[_X] <= tiled.BOX_BYTES
        words, plans = [_size(kept), _size(axes) // _size(kept), is_dense], []
        for fields, move in zip([(), (), *outputs], moves, strict=True):
            if move:
                shape, target, source = map(tuple, move[:3])
                plans.append(plan := plan_move(shape, target, source, *move[3:]))
                words += *fields, mover_address(plan.run), at, (at := at + plan.table.size)
            else:
                words += 0, 0, 0
        return [np.array([*words, *header], np.intp), rows, slabs, *(p.table for p in plans)]

    def table(self, loop: int, outputs: list[Output]) -> Array:
        """Return what `run_reduction` reads."""
        axes, chunks = self._axes, self._chunks
        uneven = [dim for dim, axis in enumerate(axes) if axis.extent % chunks[dim]]
        fields: list[int] = []
        for count, dim in self._kept + self._reduced:
            x, y, out, index = (chunks[dim] * stride for stride in axes[dim].strides)
            fields += count, 1 << uneven.index(dim) if dim in uneven else 0, x, y, out + index
        counts = (
            self.kept_boxes,
            self._reduced_boxes,
            self.parts,
            len(self._kept),
            len(self._reduced),
        )
        words = [*counts, loop, tiled.HEADER + len(fields), len(outputs), *fields]
        start, blocks = len(words) + (1 << len(uneven)), []
        for tails in itertools.product((False, True), repeat=len(uneven)):
            extents = [*chunks]
            for dim in itertools.compress(reversed(uneven), tails):
                extents[dim] = axes[dim].extent % chunks[dim]
            box = [Axis(n, axis.strides) for n, axis in zip(extents, axes, strict=True) if n > 1]
            words.append(start)
            blocks += (described := self._describe(box, outputs, start))
            start += sum(map(len, described))
        return np.concatenate([np.array(words, np.intp), *blocks])
