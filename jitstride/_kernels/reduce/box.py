"""The loop of a reduction: take one box of items into the states of its outputs.

A box is *slabs* of *rows*, and each row is an evenly stepped *run*. A slab's rows are reduced
together. If the run lies along kept axes, each of its items has a slot of its own, and the loop is
*vertical*. If not, a slab has one slot, and its lanes are combined at the end. The layout alone
fixes the boxes and lanes, and so the bits. The next box is prefetched meanwhile.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._kernels.reduce.families import Family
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
from jitstride._kernels.simd.memory import nth_word, prefetch_address, prefetch_far
from jitstride._runtime.jit import inline
from jitstride._runtime.loader import address_of
from jitstride._runtime.machine import LINE_BYTES

# A box is described by this header; then by the offsets of each row in x, in y and in the index;
# and then by those of each slab. Along a run, y either advances or is spread.
IS_VERTICAL, RUN, ROWS, SLABS, IS_SPREAD, INDEX_STEP, X_STEP, HEADER = range(8)
X, Y, INDEX, OFFSETS = range(4)
_AHEAD_BYTES = 2048
_STEPPED_AHEAD, _ITEMS_IN_HINT = 1024, 4  # for prefetching a run with small gaps
_BUNDLE = 8  # rows that a vertical loop reads side by side, between loading a state and storing it


@inline
def _offset(box: int, row: int, operand: int) -> int:
    return nth_word(box, HEADER + row * OFFSETS + operand)


def _box_loop(family: Family, x_chain: str, y_chain: str, planes: str) -> Callable[..., None]:
    start, begin, step, combine, end, has_indices = family
    option_dtype, is_binary = x_chain.split()[-1], bool(y_chain)
    y_chain = y_chain or x_chain
    x_size, y_size = (np.dtype(chain.split()[0]).itemsize for chain in (x_chain, y_chain))

    @inline
    def take(partial: Any, state: Any, row: Any, at: int, positions: Any, option: Any) -> Any:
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
        """Ask for as much of the next box as one vector took of this, or memory would lie idle."""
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
    def row_at(box: int, row: int, x: int, y: int) -> Any:
        return (
            x + _offset(box, row, X),
            y + _offset(box, row, Y),
            nth_word(box, IS_SPREAD),
            nth_word(box, X_STEP),
        )

    @inline
    def vertical(
        box: int, x: int, y: int, place: Any, seen: int, index: int, option: Any, hints: Any
    ) -> int:
        ahead, shift = hints
        run, rows, first = nth_word(box, RUN), nth_word(box, ROWS), 0
        while first < rows:
            stop, done = min(first + _BUNDLE, rows), 0
            stretch = seen + first, stop - first, index + _offset(box, first, INDEX), 1
            while done < run:
                at = max(0, min(done, run - LANES))  # the last vector steps back
                here = place[0], place[1] + at
                state = old = load_planes(here, planes, 0)
                if seen + first == 0:
                    state = start(
                        load_stepped(
                            x + at * nth_word(box, X_STEP), nth_word(box, X_STEP), x_chain
                        ),
                        option,
                    )
                partial, row = begin(state, option), first
                while row < stop:
                    items, position = row_at(box, row, x, y), filled(row - first, "i4")
                    partial = take(partial, state, items, at, position, option)
                    # Rows that lie apart end before the hardware's own prefetch gains speed.
                    fetch_vector(items[0] + at * items[3] + shift)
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
        run, rows, first = nth_word(box, RUN), nth_word(box, ROWS), 0
        state = load_planes(place, planes, 1)
        lanes = LANES + (x_size >= 4 and seen < 0)  # hides the step: unrolled, the loop is slower
        stepped = 0 if nth_word(box, X_STEP) == x_size else run - LANES + 1
        if seen == 0:  # a row's first item is the likeliest to lie far from the others
            state = start(load(x + run // 2 * nth_word(box, X_STEP), x_chain, 1), option)
        while first < rows:
            stop = first + 1 if has_indices else rows  # indices rise only along a run
            partial, row = begin(state, option), first
            while row < stop:
                items, done = row_at(box, row, x, y), 0
                while x_size >= STEPPED_FROM and done < stepped:
                    fetch_stepped(items[0] + done * items[3], items[3])
                    partial = take(partial, state, items, done, counting(done), option)
                    done += LANES
                adjacent = items[0], items[1], items[2], x_size
                while done + LANES <= run:
                    if x_size == 4:  # a vector is then one line; for other sizes this costs time
                        prefetch_address(items[0] + done * x_size + _AHEAD_BYTES)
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
            counts = seen + first * run, (stop - first) * run
            indices = index + _offset(box, first, INDEX), nth_word(box, INDEX_STEP)
            state = end(state, partial, (counts[0], counts[1], indices[0], indices[1]), option)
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
        """`seen` items went into each state before, and `at` is the address of the option.

        `ahead` is where the next box is expected to start, if it has no gaps; or else 0.
        `shift` is how far off it lies, if it has gaps and is not staged; or else 0.
        """
        option, rows = load(at, option_dtype, 1), nth_word(box, ROWS)
        for slab in range(nth_word(box, SLABS)):
            first, second = x + _offset(box, rows + slab, X), y + _offset(box, rows + slab, Y)
            if nth_word(box, IS_VERTICAL):
                place = states, slab * nth_word(box, RUN)
                ahead = vertical(box, first, second, place, seen, index, option, (ahead, shift))
            else:
                ahead = horizontal(box, first, second, (states, slab), seen, index, option, ahead)

    return reduce_box


@functools.cache
def box_loop_address(family: Family, x_chain: str, y_chain: str, planes: str) -> int:
    """Compile the loop for items that pass through these casts, and for states of these dtypes."""
    return address_of(_box_loop(family, x_chain, y_chain, planes))
