"""Reduce one strided array x, or two of one shape x and y, over some of their axes.

The index space is cut into a grid of cache-sized *boxes*. Boxes that differ only along reduced axes
feed the same outputs, whose running *states* stay in a workspace until all those boxes are done. If
there are too few outputs to occupy the threads, the reduced boxes are divided into a fixed number
of *splits*, as in a split-K matrix product, and the caller combines the splits' results.

A unit of work is one box of outputs in one split. Each task takes a range of units, and is the only
one to write their outputs. A box whose rows are strided is first gathered into a buffer by a copy
kernel. Those kernels, the loop over a box and the final cast are called by address, so this kernel
is compiled just once. The table, which `_passes/reduce/plan.py` writes, holds the records below.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.mover import call_mover
from jitstride._kernels.float_flags import FLAG_WORDS, clear_flags, note_flags
from jitstride._kernels.records import record_at, record_bytes
from jitstride._kernels.simd.lanes import PLANE_BYTES
from jitstride._kernels.simd.memory import address_of, nth_word, word_at
from jitstride._kernels.simd.scalars import free, get, heap_array, put
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import WORD_BYTES, call, on_stack
from jitstride._runtime.jit import inline, kernel, rare

MAX_SLOTS = 1024  # outputs of one box
MAX_PLANES = 3  # numbers in the state of one output; each has an array, or plane, of its own
BOX_BYTES = 32 * 1024
# The workspace holds the planes, a plane for casting, and a stage each for x and y.
_CAST_AT = MAX_PLANES * PLANE_BYTES
_STAGE_AT, _STAGE_BYTES = _CAST_AT + PLANE_BYTES, 2 * BOX_BYTES + 256  # rows are padded
_WORKSPACE_ITEMS = (_STAGE_AT + 2 * _STAGE_BYTES) // 8


class Header(NamedTuple):
    """The start of the table."""

    kept_boxes: int  # the size of the grid along the kept axes
    reduced_boxes: int  # and along the reduced ones
    splits: int
    kept_axes: int
    reduced_axes: int
    outputs: int  # arrays to fill
    loop: int  # the address of a loop from `box.py`
    axes_at: int  # a `GridAxis` for each kept axis, and then for each reduced one
    shapes_at: int  # a `BoxShape` for each bit mask of truncated axes


class GridAxis(NamedTuple):
    """An axis along which there are several boxes.

    If they do not divide its extent, the last box is truncated, and the axis has an `edge_bit`.
    The bit mask of a box's truncated axes indexes the descriptors of the shapes.
    """

    boxes: int
    edge_bit: int
    x_step: int  # bytes from one box to the next
    y_step: int
    out_step: int  # items of the output; along a reduced axis, the step of the reported index


class BoxShape(NamedTuple):
    """What all boxes of one shape share."""

    slots: int  # outputs that it feeds
    items: int  # that it adds to each
    is_dense: int  # its items of x have no gaps
    x_mover_at: int  # the `Mover` that stages x, or 0
    y_mover_at: int
    stores_at: int  # a `Store` for each output array
    rows_at: int  # the `box.Rows` that the loop reads


class Store(NamedTuple):
    """How a plane of the states goes to an output array."""

    plane: int
    cast: int  # the address of a loop, or 0
    itemsize: int  # in the output
    mover_at: int


class Call(NamedTuple):
    """What changes from call to call. The places of the outputs' data pointers follow it."""

    option: int  # the bits of the family's option; first, so that its address is the record's
    x_place: int  # where x's data pointer is kept
    y_place: int
    split_items: int  # of an output array, from one split to the next


_CALL_AT, _OUTPUT_PLACES_AT = FLAG_WORDS * WORD_BYTES, record_bytes(Call)


@rare
def _locate(axes: int, first: int, count: int, box: int) -> tuple[int, int, int, int]:
    """Return a box's mask of truncated axes, and its offsets in x, y and the output.

    The boxes are numbered along `count` grid axes from `first` on.
    """
    edges, x, y, out = 0, 0, 0, 0
    for number in range(first, first + count):
        axis = record_at(GridAxis, axes, number)
        rest = box // axis.boxes
        position = box - rest * axis.boxes
        edges += axis.edge_bit if position == axis.boxes - 1 else 0
        x += position * axis.x_step
        y += position * axis.y_step
        out += position * axis.out_step
        box = rest
    return edges, x, y, out


@inline
def _staged(table: int, mover_at: int, stage: int, items: int) -> int:
    """Return where the loop finds a box's items, after gathering them if they have a mover."""
    if not mover_at:
        return items
    call_mover(table + mover_at, stage, items)
    return stage


@inline
def _store(table: int, store: Store, states: int, slots: int, target: int) -> None:
    source = states + store.plane * PLANE_BYTES
    if store.cast:
        call(store.cast, (slots, on_stack((states + _CAST_AT, source))))
        source = states + _CAST_AT
    call_mover(table + store.mover_at, target, source)


@kernel
def reduce_boxes(
    task: int,
    tasks: int,
    words: Array,
    call_words: Array,
    divisor: float,
    is_root: bool,
    counts: Array,
) -> None:
    """Run the reduction whose table is `words`, on the arrays that `call_words` leads to.

    Args:
        divisor: Divides the first plane before it is stored, unless it is 1.
        is_root: Take that plane's square root as well.
        call_words: The words of `float_flags.py`, and then a `Call`.
        counts: Gets, if there are several splits, the number of items in each output of each.
    """
    clear_flags(call_words)
    workspace = heap_array(_WORKSPACE_ITEMS, np.float64)
    table, option, states = (
        address_of(words),
        address_of(call_words) + _CALL_AT,
        address_of(workspace),
    )
    plan, given = record_at(Header, table, 0), record_at(Call, option, 0)
    axes, shapes, previous = table + plan.axes_at, table + plan.shapes_at, 0
    first, stop = even_share(task, tasks, plan.kept_boxes * plan.splits)
    for unit in range(first, stop):
        split = unit // plan.kept_boxes
        kept_box, seen = unit - split * plan.kept_boxes, 0
        kept_edges, x_start, y_start, out = _locate(axes, 0, plan.kept_axes, kept_box)
        x_start += word_at(given.x_place)
        y_start += word_at(given.y_place)
        low, high = even_share(split, plan.splits, plan.reduced_boxes)
        for box in range(low, high):
            edges, x, y, index = _locate(axes, plan.kept_axes, plan.reduced_axes, box)
            shape, shift = record_at(BoxShape, shapes, kept_edges + edges), 0
            if (box + 1 < high) & (not shape.is_dense | shape.x_mover_at):
                shift = _locate(axes, plan.kept_axes, plan.reduced_axes, box + 1)[1] - x
            x += x_start
            ahead, previous = 2 * x - previous if shape.is_dense else 0, x
            x = _staged(table, shape.x_mover_at, states + _STAGE_AT, x)
            y = _staged(table, shape.y_mover_at, states + _STAGE_AT + _STAGE_BYTES, y_start + y)
            rows = table + shape.rows_at
            call(plan.loop, (rows, x, y, states, seen, index, option, ahead, shift))
            seen += shape.items
        shape = record_at(BoxShape, shapes, kept_edges)
        for slot in range(shape.slots if divisor != 1 else 0):
            put(workspace, slot, get(workspace, slot) / divisor)
        for slot in range(shape.slots if is_root else 0):
            put(workspace, slot, math.sqrt(get(workspace, slot)))
        for k in range(plan.outputs):
            store = record_at(Store, table + shape.stores_at, k)
            at = (split * given.split_items + out) * store.itemsize
            target = word_at(nth_word(option + _OUTPUT_PLACES_AT, k)) + at
            _store(table, store, states, shape.slots, target)
        if (kept_box == 0) & (plan.splits > 1):
            put(counts, split, seen)
    free(workspace)
    note_flags(call_words)
