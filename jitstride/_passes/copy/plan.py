"""Plan a strided copy from shapes and strides alone. `_kernels/copy/walk.py` describes the result.

1. Axes are reversed to ascend in the target, and fused. A run that is contiguous on both sides
becomes one large item.
2. `_Planner._methods` lists the kernels that may suit what is left, fastest first. Each method
tries to form the two edges of a block for its kernel, and returns None if it cannot.
3. The axes that the block does not cover whole become the outer axes, which number the blocks.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy import gather, transpose, walk
from jitstride._kernels.copy.mover import Mover
from jitstride._kernels.copy.walk import MAX_EDGE, REGISTER_BYTES, TRANSPOSED_BLOCK_BYTES
from jitstride._kernels.simd.shuffles import WINDOW, byte_lookup
from jitstride._passes.axes import Ints, ascending, fused
from jitstride._passes.copy.windows import find_windows
from jitstride._passes.table import Table
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import LINE_BYTES, PAGE_BYTES

_LONG_RUN_BYTES = 1024  # a shorter contiguous run is treated as one item
_LONG_ROW = 16  # items that pay for starting a stepped loop
_ROW_BLOCK_BYTES = 32 * 1024  # small enough to share out, large enough to hide a block's set-up
_TRANSPOSED_ROW_BYTES, _FAR_ROW_BYTES = 2048, 512
_FEW_ROWS = 64
_FEW_STREAMS, _CACHE_WAYS = 24, 8  # what the first level of the cache can follow
_COMPACT_BYTES = 32 * 1024  # rows this close together need no buffer
_SHARED_CACHE_BYTES = 30 << 20

_FEW_ITEMS = 32  # not worth compiling another kernel for
_SCATTERED_BYTES = 8 << 20  # target rows that are spread this far miss the TLB and the cache
_WHOLE_SIZES = 1, 2, 4, 8, 16  # items that one instruction moves
_PICKED_ROW_BYTES = 512, 256  # the shorter row leaves room in the table for more windows
_MAX_CHANNELS = 8
_MIN_PIXELS = 64
_MOST_COLUMNS, _LEAST_COLUMN = 64, 8  # the columns in a block, and the fewest items in each
_VECTOR_STEPS = range(-1, 5)  # wider steps gain nothing from loading whole vectors
_MIN_TRANSPOSED_ITEMS = 512  # in a block; fewer do not pay for staging it
_THREADED_BYTES = 768 * 1024
_KERNEL_START_NS, _ROW_NS, _ITEM_NS = 2500, 6, 0.25
_PLANS_KEPT = 256  # of about 8 KiB each
_TARGET, _SOURCE = range(2)


class CopyPlan(NamedTuple):
    """A kernel and the table that it reads."""

    run: kernel
    table: Array
    is_scattered: bool  # every task writes to every page of the target
    # If set, a tiled pass that follows this side's order is faster for a large copy.
    detour: int | None = None


@dataclass
class _Axis:
    """An axis of the copy, and how much of it a block covers."""

    extent: int
    strides: list[int]  # in the target and in the source
    chunk: int = 0  # the extent within one block; 0 for an axis outside the block


@dataclass
class _Edge:
    """One dimension of a block, which is built up from axes until it holds about `limit` items.

    It stays open while it covers its axes whole, and has room for at least a factor of 2.
    """

    limit: int
    # Each axis along the edge, with the indices that the edge takes of it, and the last of those.
    walks: list[tuple[_Axis, range, int]] = field(default_factory=list)
    size: int = 1
    is_open: bool = True

    def add(self, axis: _Axis, multiple: int = 1) -> None:
        """Extend the edge along an axis: by all of it, or by an even chunk if that would pass the
        limit.

        If the block's other edge has already split this axis, this one grows by whole chunks of
        that. The first axis of an edge is split at a `multiple` where possible, to suit the
        kernel's vectors.
        """
        piece = axis.chunk or 1
        room = self.limit // self.size * piece
        axis.chunk = axis.extent
        if axis.extent > room:
            even = max(piece, math.ceil(axis.extent / math.ceil(axis.extent / room)))
            axis.chunk = even if self.walks else min(room, even + -even % multiple)
        positions = range(0, axis.chunk, piece)
        self.walks.append((axis, positions, axis.chunk - piece))
        self.size *= len(positions)
        self.is_open = axis.chunk == axis.extent and 2 * self.size <= self.limit

    def offsets(self, side: int, most: int = MAX_EDGE) -> Array:
        """Return the byte offsets of the edge's items on one side, with at most `most` along an
        axis.

        Kernels for long rows read only the first offsets, to learn the step.
        """
        offsets = np.zeros(1, np.intp)
        for axis, positions, last in self.walks:
            steps = np.arange(min(len(positions), most)) * positions.step
            offsets = (np.minimum(steps, last)[:, None] * axis.strides[side] + offsets).ravel()
        return offsets


class _Planner:
    """The fused axes of one copy, whose items have `size` bytes."""

    def __init__(
        self, shape: Ints, target: Ints, source: Ints, itemsize: int, into_cache: bool = False
    ) -> None:
        axes, self.starts = ascending(shape, (target, source), _TARGET)
        self.axes = [_Axis(extent, [*strides]) for extent, strides in fused(axes, _TARGET)]
        self.into_cache, self.size, self.itemsize = into_cache, itemsize, itemsize
        if self.axes and self.axes[0].strides == [itemsize, itemsize]:
            self.size *= self.axes.pop(0).extent  # what is contiguous on both sides is one item

    def plan(self) -> CopyPlan:
        """Use the first method that suits the layouts."""
        if self.size >= _LONG_RUN_BYTES or not self.axes:
            run = gather.runs_kernel(self._is_large())
            self.axes.insert(0, _Axis(self.size, [1, 1]))
            self.size = 1
            return self._finish(run, *self._rows())
        for method in self._methods():
            if plan := method():
                return plan
            for axis in self.axes:
                axis.chunk = 0
        return self._items()

    def _methods(self) -> Iterator[Callable[[], CopyPlan | None]]:
        if math.prod(axis.extent for axis in self.axes) < _FEW_ITEMS:
            return
        is_whole, first = self.size in _WHOLE_SIZES, self.axes[0]
        is_transposed = first.strides[_SOURCE] != 0 and self._closest(_SOURCE) is not first
        if is_whole and is_transposed:
            yield from (functools.partial(self._channels, side) for side in (_SOURCE, _TARGET))
            yield self._squares
            if self.size >= 4:  # too few for shuffles to gain
                yield self._columns
        elif is_whole:
            yield self._packed
        if self.size < WINDOW:
            yield from (functools.partial(self._picks, size) for size in _PICKED_ROW_BYTES)
        if is_whole:
            yield self._columns if is_transposed else self._stepped

    def loop_overhead(self) -> float:
        """Estimate the nanoseconds by which NumPy's row-by-row loop is slower than a plain copy."""
        items = math.prod(axis.extent for axis in self.axes)
        if self.size > min(16, self.itemsize) or not self.axes:
            return items * _ROW_NS
        step = abs(self.axes[0].strides[_SOURCE])
        per_item = 0 if step == 0 else _ITEM_NS if step < LINE_BYTES else 2 * _ITEM_NS
        return items * (per_item + _ROW_NS / self.axes[0].extent)

    def _is_large(self) -> bool:
        read = math.prod(axis.extent for axis in self.axes if axis.strides[_SOURCE])
        written = math.prod(axis.extent for axis in self.axes)
        return is_worth_streaming(self.size * written, self.size * read)

    def _make_ascending(self, axis: _Axis, side: int) -> None:
        """Reverse an axis on both sides, if it descends on one. That copies the same items."""
        if axis.strides[side] < 0:
            for each, stride in enumerate(axis.strides):
                self.starts[each] += stride * (axis.extent - 1)
                axis.strides[each] = -stride

    def _closest(self, side: int) -> _Axis | None:
        """Return the axis not yet in the block that has the least stride on a side; 0 counts as
        greatest."""
        free = (axis for axis in self.axes if not axis.chunk)
        return min(free, key=lambda axis: abs(axis.strides[side]) or math.inf, default=None)

    def _filled(self, side: int, limit: int) -> _Edge:
        """Return an edge of up to `limit` items, along the axes with the least strides on a
        side."""
        edge = _Edge(limit, is_open=limit > 1)
        while edge.is_open and (axes := [a for a in self.axes if a.chunk < a.extent]):
            edge.add(min(axes, key=lambda a: abs(a.strides[side]) * (a.chunk or 1) or math.inf))
        return edge

    def _extend(self, edge: _Edge, side: int, multiple: int = 1) -> None:
        """Add the axis that keeps an edge contiguous on one side, or close the edge."""
        axis = self._closest(side)
        if axis and abs(axis.strides[side]) == self.size * edge.size:
            self._make_ascending(axis, side)
            edge.add(axis, multiple)
        else:
            edge.is_open = False

    def _rows(self) -> tuple[_Edge, _Edge]:
        """Return the edges of a block of long rows along the target's fastest axis."""
        inner = _Edge(_ROW_BLOCK_BYTES // self.size)
        inner.add(self.axes[0], LINE_BYTES)
        return inner, self._filled(_TARGET, min(MAX_EDGE, inner.limit // inner.size))

    def _packed(self) -> CopyPlan | None:
        """Plan rows that are contiguous in the target, and have a small step in the source."""
        target_step, source_step = self.axes[0].strides
        step, remainder = divmod(source_step, self.size)
        is_long = self.axes[0].extent >= max(_LONG_ROW, REGISTER_BYTES // self.size)
        if is_long and target_step == self.size < 16 and not remainder and step in _VECTOR_STEPS:
            return self._finish(gather.packing_kernel(self.size, step), *self._rows())
        return None

    def _stepped(self) -> CopyPlan | None:
        """Plan rows with any constant steps."""
        is_long = self.axes[0].extent >= _LONG_ROW
        return self._finish(gather.stepped_kernel(self.size), *self._rows()) if is_long else None

    def _channels(self, packed_side: int) -> CopyPlan | None:
        """Convert between pixels of a few channels on one side and planes on the other."""
        channels = _Edge(_MAX_CHANNELS)
        self._extend(channels, packed_side)
        pixel_bytes = channels.size * self.size
        axis = self._closest(packed_side)
        if not channels.walks or channels.size < channels.walks[0][0].extent or axis is None:
            return None
        if pixel_bytes >= LINE_BYTES or axis.extent < _MIN_PIXELS:
            return None
        if (axis.strides[packed_side], axis.strides[1 - packed_side]) != (pixel_bytes, self.size):
            return None
        pixels = _Edge(_ROW_BLOCK_BYTES // pixel_bytes)
        pixels.add(axis, REGISTER_BYTES)
        if packed_side == _SOURCE:
            return self._finish(transpose.split_kernel(self.size, channels.size), pixels, channels)
        return self._finish(transpose.merge_kernel(self.size, channels.size), channels, pixels)

    def _squares(self) -> CopyPlan | None:
        """Plan a transpose by squares in registers: an edge is contiguous on each of the two
        sides."""
        side = min(16, REGISTER_BYTES // self.size)
        # Long rows in the target keep a block within few pages. That is impossible if the source's
        # fastest axis has a huge stride in the target, and then long reads matter more.
        closest = self._closest(_SOURCE)
        is_far = closest and abs(closest.strides[_TARGET]) * _FEW_ROWS >= _SCATTERED_BYTES
        row_bytes = _FAR_ROW_BYTES if is_far else _TRANSPOSED_ROW_BYTES
        inner = _Edge(min(MAX_EDGE, row_bytes // self.size))
        across = _Edge(TRANSPOSED_BLOCK_BYTES // (inner.limit * self.size))
        if self.into_cache:
            inner, across = _Edge(MAX_EDGE), _Edge(MAX_EDGE)
        while inner.is_open or across.is_open:
            if inner.is_open and (inner.size <= across.size or not across.is_open):
                self._extend(inner, _TARGET, side)
            else:
                self._extend(across, _SOURCE, side)
        if inner.size * 2 <= inner.limit and across.walks:  # short rows leave room for more of them
            for axis, _, _ in across.walks:
                axis.chunk = 0
            across = _Edge(min(MAX_EDGE, TRANSPOSED_BLOCK_BYTES // 2 // (inner.size * self.size)))
            while across.is_open:
                self._extend(across, _SOURCE, side)
        while side > min(inner.size, across.size):
            side //= 2
        is_narrow = side < 4 and side * self.size < REGISTER_BYTES
        if is_narrow or inner.size * across.size < _MIN_TRANSPOSED_ITEMS:
            return None
        spread = sum(abs(axis.strides[_TARGET]) * last for axis, _, last in across.walks)
        is_long = inner.size * self.size >= 4 * LINE_BYTES
        is_scattered = is_long and spread >= _SCATTERED_BYTES
        if spread < _COMPACT_BYTES and self._are_few_streams(inner, across):
            return self._finish(transpose.strips_kernel(self.size, side), inner, across)
        if self.into_cache or spread < _COMPACT_BYTES:
            plan = self._finish(transpose.direct_transpose_kernel(self.size, side), inner, across)
            can_stream = self._is_large() and self.itemsize in _WHOLE_SIZES[:-1]
            return plan._replace(detour=_TARGET) if can_stream else plan
        run = transpose.buffered_transpose_kernel(
            self.size, side, is_long and (is_scattered or self._is_large())
        )
        return self._finish(run, inner, across, is_scattered)

    def _are_few_streams(self, inner: _Edge, across: _Edge) -> bool:
        """Return whether the source's rows are few and long, and share few sets of the cache."""
        if self.into_cache or self.size < 4 or inner.size > _FEW_STREAMS:
            return False
        sets = inner.offsets(_SOURCE) % PAGE_BYTES // LINE_BYTES
        is_long = across.walks[0][0].extent * self.size >= PAGE_BYTES
        return is_long and np.bincount(sets).max() <= _CACHE_WAYS

    def _picks(self, row_bytes: int) -> CopyPlan | None:
        """Gather small items with byte shuffles, if that takes fewer steps than moving each."""
        inner = _Edge(row_bytes // self.size)
        while inner.is_open:
            self._extend(inner, _TARGET, WINDOW)
        if inner.size * self.size < WINDOW or not byte_lookup():
            return None
        sources = (inner.offsets(_SOURCE, inner.size)[:, None] + np.arange(self.size)).ravel()
        moves = WINDOW // self.size * (1 if self.size in _WHOLE_SIZES else 2)
        most = min(
            max(moves // 2 + 1, 4) if self.size < 8 else moves // 2, MAX_EDGE * 8 // row_bytes
        )
        if not (found := find_windows(sources, most)):
            return None
        starts, masks = found
        across = self._filled(_SOURCE, _ROW_BLOCK_BYTES // row_bytes)
        run = gather.picking_kernel(starts.shape[1])
        plan = self._finish(run, _Edge(1, size=sources.size), across)
        plan.table[walk.INNER_FROM :][: starts.size] = starts.ravel()
        plan.table[walk.INNER_TO :].view(np.uint8)[: masks.size] = masks.ravel()
        return plan

    def _columns(self) -> CopyPlan | None:
        """Plan a transpose item by item, for a source with gaps that is small enough for the
        cache."""
        inner = _Edge(_MOST_COLUMNS)
        if (closest := self._closest(_SOURCE)) is None or self._is_large():
            return None
        (across := _Edge(MAX_EDGE)).add(closest)
        while inner.is_open:
            self._extend(inner, _TARGET, 8)
        if inner.size < 2 or across.size < _LEAST_COLUMN or inner.size * across.size < MAX_EDGE:
            return None
        return self._finish(gather.columns_kernel(self.size), inner, across)

    def _items(self) -> CopyPlan:
        """Plan the general copy through offset tables, which suits any layouts."""
        limit = 64 if self.size <= 4 else 32 if self.size <= 32 else 16
        inner = self._filled(_TARGET, limit)
        move = min(1 << (self.size.bit_length() - 1), REGISTER_BYTES)
        run = gather.items_kernel(move, move != self.size)
        plan = self._finish(run, inner, self._filled(_SOURCE, limit))
        if self.itemsize > 4 or self.itemsize not in _WHOLE_SIZES or self.size >= 8:
            return plan
        # A tiled pass may beat this for small items. Its two steps can both use SIMD: one closes
        # the gaps on one side, and the other transposes.
        return plan._replace(detour=min((_SOURCE, _TARGET), key=self._unbroken_bytes))

    def _unbroken_bytes(self, side: int) -> int:
        """Return the length of the contiguous runs on one side."""
        size = self.size
        for axis in sorted(self.axes, key=lambda axis: abs(axis.strides[side])):
            if abs(axis.strides[side]) == size:
                size *= axis.extent
        return size

    def _finish(
        self, run: kernel, inner: _Edge, across: _Edge, scattered: bool = False
    ) -> CopyPlan:
        """Write the table for a kernel and its block."""
        outer = [
            walk.OuterAxis(
                math.ceil(axis.extent / chunk), chunk, axis.extent - chunk, *axis.strides
            )
            for axis in self.axes
            if (chunk := axis.chunk or 1) < axis.extent
        ]
        table = np.append(np.zeros(walk.OUTER_AXES, np.intp), np.array(outer, np.intp))
        block_count = math.prod(axis.blocks for axis in outer)
        table[walk.TARGET_START], table[walk.SOURCE_START] = self.starts
        table[walk.ITEMSIZE], table[walk.BLOCKS] = self.size, block_count
        table[walk.INNER], table[walk.ACROSS] = inner.size, across.size
        for start, offsets in (
            (walk.INNER_TO, inner.offsets(_TARGET)),
            (walk.INNER_FROM, inner.offsets(_SOURCE)),
            (walk.ACROSS_TO, across.offsets(_TARGET)),
            (walk.ACROSS_FROM, across.offsets(_SOURCE)),
        ):
            table[start : start + offsets.size] = offsets
        return CopyPlan(run, table, scattered)


def is_worth_streaming(written: int, read: int) -> bool:
    """Return whether a target would leave the cache anyway, so that stores may as well skip it."""
    return written + min(read, 3 * written) >= _SHARED_CACHE_BYTES


def may_overlap_itself(shape: Ints, strides: Ints, itemsize: int) -> bool:
    """Return False if each item of a layout surely has bytes of its own."""
    reach = itemsize
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


@functools.lru_cache(maxsize=_PLANS_KEPT)
def plan_copy(
    shape: Ints, target: Ints, source: Ints, itemsize: int, is_forced: bool = False
) -> CopyPlan | None:
    """CopyPlan a copy between non-empty layouts, given byte strides.

    Return None to leave it to NumPy: if that is quicker (unless forced), or if items may overlap.
    """
    if may_overlap_itself(shape, target, itemsize):
        return None
    planner = _Planner(shape, target, source, itemsize)
    is_small = not is_forced and math.prod(shape) * itemsize < _THREADED_BYTES
    return None if is_small and planner.loop_overhead() < _KERNEL_START_NS else planner.plan()


@functools.cache
def _entry_point(run: kernel) -> int:
    return run.address(0, 1, np.empty(0, np.intp), 0, 0)


def add_mover(
    table: Table, shape: Ints, target: Ints, source: Ints, itemsize: int, into_cache: bool
) -> int:
    """Plan the copy of one tile into another kernel's table, and return the `Mover`'s offset.

    `into_cache` says that the target is a staging buffer.
    """
    plan = _Planner(shape, target, source, itemsize, into_cache).plan()
    return table.add(Mover(_entry_point(plan.run), plan.table.size), plan.table)
