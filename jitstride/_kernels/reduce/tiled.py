"""Run a reduction. A *unit* is a box of outputs, with one of a fixed number of *parts* of the boxes
of items that go into them: its task owns those outputs of that part.

A box whose rows are not contiguous is staged by a copy kernel, and another stores the outputs.
Those, the loop and the cast of the result are called by address, so this is compiled once.
"""

import math

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.tiled import call_mover
from jitstride._kernels.float_flags import clear_flags, note_flags
from jitstride._kernels.simd.lanes import PLANE_BYTES
from jitstride._kernels.simd.memory import address_of, word_at
from jitstride._kernels.simd.scalars import free, get, heap_array, put
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import inline, kernel, rare

MAX_SLOTS, MAX_PLANES = 1024, 3
BOX_BYTES = 32 * 1024
_CAST_AT = MAX_PLANES * PLANE_BYTES
_STAGE_AT, _STAGE_BYTES = _CAST_AT + PLANE_BYTES, 2 * BOX_BYTES + 256  # rows are padded
_WORKSPACE_ITEMS = (_STAGE_AT + 2 * _STAGE_BYTES) // 8

# A table has this header, and then the fields of each kept and each reduced axis between boxes.
# The last box along an axis may be short: the sum of those axes' TAILs says where the position of
# such a box's fields is found.
KEPT_BOXES, REDUCED_BOXES, PARTS, KEPT_AXES, REDUCED_AXES = range(5)
LOOP, KINDS_AT, OUTPUTS, HEADER = range(5, 9)
PIECES, TAIL, X_STEP, Y_STEP, OUT_STEP, AXIS_FIELDS = range(6)  # a reduced axis steps the index
# A mover takes three words. The outputs' fields come next, and then the box as its loop reads it.
SLOTS, ITEMS, IS_DENSE, X_MOVER, Y_MOVER, BOX_FIELDS = 0, 1, 2, 3, 6, 9
PLANE, CAST, ITEMSIZE, MOVER, OUTPUT_FIELDS = 0, 1, 2, 3, 6
# What changes between calls: where the addresses of x, y and the outputs are kept, and the option.
X_PLACE, Y_PLACE, OPTION, PART_ITEMS, OUTPUT_PLACES = range(5)


@rare
def _locate(table: Array, first: int, count: int, box: int) -> tuple[int, int, int, int]:
    """Return a box's tails and its offsets along some of the axes."""
    tails, x, y, out = 0, 0, 0, 0
    for axis in range(first, first + count):
        fields = HEADER + axis * AXIS_FIELDS
        pieces = get(table, fields + PIECES)
        rest = box // pieces
        position = box - rest * pieces
        tails += get(table, fields + TAIL) if position == pieces - 1 else 0
        x += position * get(table, fields + X_STEP)
        y += position * get(table, fields + Y_STEP)
        out += position * get(table, fields + OUT_STEP)
        box = rest
    return tails, x, y, out


@inline
def _staged(table: Array, mover: int, stage: int, items: int) -> int:
    if not get(table, mover):
        return items
    call_mover(table, mover, stage, items)
    return stage


@inline
def _store(table: Array, fields: int, states: int, slots: int, target: int) -> None:
    source = states + get(table, fields + PLANE) * PLANE_BYTES
    if get(table, fields + CAST):
        call(get(table, fields + CAST), (slots, on_stack((states + _CAST_AT, source))))
        source = states + _CAST_AT
    call_mover(table, fields + MOVER, target, source)


@kernel
def run_reduction(
    task: int,
    tasks: int,
    table: Array,
    places: Array,
    divisor: float,
    is_root: bool,
    counts: Array,
    flags: Array,
) -> None:
    """A first plane of floats is divided, and then may have its root taken, before it is stored.

    `counts` gets the number of items in each part of an output. For `flags`, see `float_flags`.
    """
    clear_flags(flags)
    workspace = heap_array(_WORKSPACE_ITEMS, np.float64)
    states, kept_axes, outputs = address_of(workspace), get(table, KEPT_AXES), get(table, OUTPUTS)
    option, previous = address_of(places) + 8 * OPTION, 0
    first, stop = even_share(task, tasks, get(table, KEPT_BOXES) * get(table, PARTS))
    for unit in range(first, stop):
        part = unit // get(table, KEPT_BOXES)
        kept_box, fields, seen = unit - part * get(table, KEPT_BOXES), 0, 0
        kept_tails, x_start, y_start, out = _locate(table, 0, kept_axes, kept_box)
        x_start += word_at(get(places, X_PLACE))
        y_start += word_at(get(places, Y_PLACE))
        low, high = even_share(part, get(table, PARTS), get(table, REDUCED_BOXES))
        for box in range(low, high):
            tails, x, y, index = _locate(table, kept_axes, get(table, REDUCED_AXES), box)
            fields = get(table, get(table, KINDS_AT) + kept_tails + tails)
            shift, is_packed = 0, get(table, fields + IS_DENSE) | get(table, fields + X_MOVER)
            if (box + 1 < high) & (not is_packed):
                shift = _locate(table, kept_axes, get(table, REDUCED_AXES), box + 1)[1] - x
            x += x_start
            ahead, previous = 2 * x - previous if get(table, fields + IS_DENSE) else 0, x
            x = _staged(table, fields + X_MOVER, states + _STAGE_AT, x)
            y = _staged(table, fields + Y_MOVER, states + _STAGE_AT + _STAGE_BYTES, y_start + y)
            rows = address_of(table) + 8 * (fields + BOX_FIELDS + outputs * OUTPUT_FIELDS)
            call(get(table, LOOP), (rows, x, y, states, seen, index, option, ahead, shift))
            seen += get(table, fields + ITEMS)
        slots = get(table, fields + SLOTS)
        for slot in range(slots if divisor != 1 else 0):
            put(workspace, slot, get(workspace, slot) / divisor)
        for slot in range(slots if is_root else 0):
            put(workspace, slot, math.sqrt(get(workspace, slot)))
        for k in range(outputs):
            own = fields + BOX_FIELDS + k * OUTPUT_FIELDS
            at = (part * get(places, PART_ITEMS) + out) * get(table, own + ITEMSIZE)
            _store(table, own, states, slots, word_at(get(places, OUTPUT_PLACES + k)) + at)
        if kept_box == 0:
            put(counts, part, seen)
    free(workspace)
    note_flags(flags, task)
