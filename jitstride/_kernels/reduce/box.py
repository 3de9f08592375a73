"""The inner loop of a reduction, which adds one box of items to the states of its outputs.

The loop sees a box as a 3-D array of `slabs x rows x run` items. Items along a run lie a constant
step apart, and are loaded as SIMD vectors of LANES items. The rows of a slab are reduced together.

- In the *vertical* loop, the run lies along kept axes. Each lane belongs to an output of its own,
  as when the columns of a C-ordered matrix are summed.
- In the *horizontal* loop, the run lies along reduced axes. A slab has one output, and its lanes
  are combined at the end, as when the rows of that matrix are summed.

The layout alone fixes the boxes and lanes, so results do not depend on the thread count. While one
box is read, the next is prefetched. `families.py` supplies the arithmetic.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels.records import record_at, record_bytes
from jitstride._kernels.reduce.families import Family, Stretch
from jitstride._kernels.simd.lanes import (
    LANES,
    STEPPED_FROM,
    counting,
    filled,
    load,
    load_planes,
    load_stepped,
    rotated,
    store_planes,
    within,
)
from jitstride._kernels.simd.memory import prefetch_address, prefetch_far
from jitstride._runtime.jit import inline
from jitstride._runtime.loader import address_of
from jitstride._runtime.machine import LINE_BYTES

_AHEAD_BYTES = 2048
_STEPPED_AHEAD, _ITEMS_IN_HINT = 1024, 4  # for prefetching a run with small gaps
_BUNDLE = 8  # rows that a vertical loop reads side by side, between loading a state and storing it


class Rows(NamedTuple):
    """A box, as a record of the table. An `Offsets` follows for each row, then for each slab."""

    is_vertical: int
    run: int  # items in a row
    rows: int  # in a slab
    slabs: int
    is_spread: int  # y is constant along a run; otherwise it is contiguous there
    index_step: int  # of the reported index, along a run
    x_step: int  # bytes, along a run


class Offsets(NamedTuple):
    """Where a row starts within its slab, or a slab within its box."""

    x: int  # bytes
    y: int
    first_index: int


class _Row(NamedTuple):
    """The addresses at which a run starts, and how it goes on."""

    x: int
    y: int
    is_spread: int
    x_step: int


_OFFSETS_AT = record_bytes(Rows)


@inline
def _offsets(box: int, row: int) -> Offsets:
    return record_at(Offsets, box + _OFFSETS_AT, row)


@inline
def _row_at(box: int, row: int, x: int, y: int) -> _Row:
    rows, offsets = record_at(Rows, box, 0), _offsets(box, row)
    return _Row(x + offsets.x, y + offsets.y, rows.is_spread, rows.x_step)


def _box_loop(family: Family, x_chain: str, y_chain: str, planes: str) -> Callable[..., None]:
    start, begin, step, combine, end, has_indices = family
    option_dtype, is_binary = x_chain.split()[-1], bool(y_chain)
    y_chain = y_chain or x_chain
    x_size, y_size = (np.dtype(chain.split()[0]).itemsize for chain in (x_chain, y_chain))

    @inline
    def take(partial: Any, state: Any, row: _Row, at: int, positions: Any, option: Any) -> Any:
        """Return the partial result after one more vector, from position `at` of a row."""
        x, y, is_spread, x_step = row
        items = others = load_stepped(x + at * x_step, x_step, x_chain)
        if is_binary:
            others = load(y, y_chain, 1) if is_spread else load(y + at * y_size, y_chain, 0)
        return step(partial, state, items, others, positions, option)

    @inline
    def fetch_vector(address: int) -> None:
        prefetch_far(address)
        if x_size > 4:
            prefetch_far(address + LINE_BYTES)

    @inline
    def fetch(ahead: int) -> int:
        """Prefetch as many bytes of the next box as a vector takes of this one. Return the new
        end."""
        if ahead:
            fetch_vector(ahead)
            ahead += LANES * x_size
        return ahead

    @inline
    def fetch_stepped(address: int, x_step: int) -> None:
        if abs(x_step) * _ITEMS_IN_HINT <= LINE_BYTES:  # asking for only some lines costs time
            for item in range(0, LANES, _ITEMS_IN_HINT):
                prefetch_far(address + (_STEPPED_AHEAD + item) * x_step)

    @inline
    def vertical(
        box: int, x: int, y: int, place: Any, seen: int, index: int, option: Any, hints: Any
    ) -> int:
        (ahead, shift), (states, first_slot) = hints, place
        layout = record_at(Rows, box, 0)
        run, rows, x_step, first = layout.run, layout.rows, layout.x_step, 0
        while first < rows:
            stop, done = min(first + _BUNDLE, rows), 0
            first_index = index + _offsets(box, first).first_index
            stretch = Stretch(seen + first, stop - first, first_index, 1)
            while done < run:
                at = max(0, min(done, run - LANES))  # the last vector overlaps the one before
                here = states, first_slot + at
                state = old = load_planes(here, planes, 0)
                if seen + first == 0:
                    state = start(load_stepped(x + at * x_step, x_step, x_chain), option)
                partial, row = begin(state, option), first
                while row < stop:
                    items, position = _row_at(box, row, x, y), filled(row - first, "i4")
                    partial = take(partial, state, items, at, position, option)
                    # Rows that lie apart end before the hardware's own prefetch gains speed.
                    fetch_vector(items.x + at * items.x_step + shift)
                    row, ahead = row + 1, fetch(ahead)
                state = end(state, partial, stretch, option)
                if done + LANES > run:
                    state = within(done - at, run - at, state, old)
                store_planes(here, state, 0)
                done += LANES
            first = stop
        return ahead

    @inline
    def horizontal(
        box: int, x: int, y: int, place: Any, seen: int, index: int, option: Any, ahead: int
    ) -> int:
        layout = record_at(Rows, box, 0)
        run, rows, x_step, first = layout.run, layout.rows, layout.x_step, 0
        state = load_planes(place, planes, 1)
        # Equal to LANES, but opaque to LLVM, which would unroll the loop and slow it down.
        lanes = LANES + (x_size >= 4 and seen < 0)
        stepped = 0 if x_step == x_size else run - LANES + 1
        if seen == 0:  # a row's first item is the likeliest to lie far from the others
            state = start(load(x + run // 2 * x_step, x_chain, 1), option)
        while first < rows:
            # Ties go to the first index, so rows go singly.
            stop = first + 1 if has_indices else rows
            partial, row = begin(state, option), first
            while row < stop:
                items, done = _row_at(box, row, x, y), 0
                while x_size >= STEPPED_FROM and done < stepped:
                    fetch_stepped(items.x + done * items.x_step, items.x_step)
                    partial = take(partial, state, items, done, counting(done), option)
                    done += LANES
                adjacent = _Row(items.x, items.y, items.is_spread, x_size)
                while done + LANES <= run:
                    if x_size == 4:  # a vector is then one line; for other sizes this costs time
                        prefetch_address(items.x + done * x_size + _AHEAD_BYTES)
                    partial = take(partial, state, adjacent, done, counting(done), option)
                    done, ahead = done + lanes, fetch(ahead)
                if done < run:
                    at = max(0, run - LANES)
                    more = take(partial, state, items, at, counting(at), option)
                    partial = within(done - at, run - at, more, partial)
                row += 1
            partial = combine(partial, rotated(partial, 8))
            partial = combine(partial, rotated(partial, 4))
            partial = combine(partial, rotated(partial, 2))
            partial = combine(partial, rotated(partial, 1))
            first_index, count = index + _offsets(box, first).first_index, (stop - first) * run
            stretch = Stretch(seen + first * run, count, first_index, layout.index_step)
            state = end(state, partial, stretch, option)
            first = stop
        store_planes(place, state, 1)
        return ahead

    def reduce_box(
        box: int,
        x: int,
        y: int,
        states: int,
        seen: int,
        index: int,
        at: int,
        ahead: int,
        shift: int,
    ) -> None:
        """Add the box at addresses x and y to the states, whose planes start at `states`.

        Args:
            seen: The number of items that each state has taken in so far.
            index: The index to report for the box's first item.
            at: The address of the family's option.
            ahead: Where the next box is expected to start, if it has no gaps; or else 0.
            shift: The distance to the next box, if it has gaps and is read in place; or else 0.
        """
        option, layout = load(at, option_dtype, 1), record_at(Rows, box, 0)
        for slab in range(layout.slabs):
            offsets = _offsets(box, layout.rows + slab)
            first, second = x + offsets.x, y + offsets.y
            if layout.is_vertical:
                place = states, slab * layout.run
                ahead = vertical(box, first, second, place, seen, index, option, (ahead, shift))
            else:
                ahead = horizontal(box, first, second, (states, slab), seen, index, option, ahead)

    return reduce_box


@functools.cache
def box_loop_address(family: Family, x_chain: str, y_chain: str, planes: str) -> int:
    """Compile the loop for items that pass through these casts, and for states of these dtypes."""
    return address_of(_box_loop(family, x_chain, y_chain, planes))
