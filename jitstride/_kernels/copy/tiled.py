"""Run a tiled pass: move a tile of each operand into cache, apply a loop to it, and store.

A tile is some rows of one length. An operand whose rows are contiguous is used where it lies; any
other is *staged* in a buffer, by one of the copy kernels. Those and the loop are called by address,
so this is compiled once. Operand 0 is the target.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.writing import write_streamed
from jitstride._kernels.simd.memory import address_of, memcpy, prefetch_address, word_at
from jitstride._kernels.simd.scalars import free, get, heap_array, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import fence
from jitstride._runtime.calls import call, call_users, on_stack, raise_again
from jitstride._runtime.jit import inline, kernel
from jitstride._runtime.machine import LINE_BYTES

MAX_OPERANDS = 64
STAGE_BYTES = 384 * 1024
STRIP_BYTES = 4096  # of the widest operand, in one call of the loop
# The loop writes to the target; or to a buffer that is then copied, streamed or dropped. A masked
# loop writes to the target even if that is not contiguous, since a buffer would be stored whole.
DIRECT, MASKED, BUFFERED, STREAMED, DRY = range(5)
_ROWS_AHEAD = 2
_LOOP_WORDS = MAX_OPERANDS + 1

# A pass is one array of integers. After this header come the fields of each operand; then each
# row's offset in each operand; then each outer axis, as its tiles and its step in each operand.
OPERANDS, TILES, ROWS, RUN, STRIP, AXES, MODE, HEADER = range(8)
START, ITEM_STEP, PREFETCHED, PREFETCH_STEP, STAGE, MOVER, PLAN, PLAN_END, FIELDS = range(9)


@inline
def _field(table: Array, operand: int, field: int) -> Any:
    return get(table, HEADER + operand * FIELDS + field)


@inline
def call_mover(table: Array, fields: int, target: int, source: int) -> None:
    """Run a copy kernel, whose address and the bounds of whose plan are at `table[fields:]`."""
    start, end = get(table, fields + 1), get(table, fields + 2)
    plan = address_of(table) + start * table.itemsize, end - start, table.itemsize
    words = 0, 1, plan[0], plan[1], plan[2], on_stack(target), on_stack(source)
    call(get(table, fields), (0, 1, on_stack(words)))


@inline
def _locate(table: Array, tile: int, places: Array, corners: Array) -> None:
    count = get(table, OPERANDS)
    for k in range(count):
        put(corners, k, word_at(get(places, k)) + _field(table, k, START))
    axis = HEADER + count * (FIELDS + get(table, ROWS))
    for _ in range(get(table, AXES)):
        rest = tile // get(table, axis)
        position = tile - rest * get(table, axis)
        for k in range(count):
            put(corners, k, get(corners, k) + position * get(table, axis + 1 + k))
        tile = rest
        axis += 1 + count


@inline
def _prefetch_row(table: Array, row: int, bases: Array, following: Array) -> None:
    count, rows = get(table, OPERANDS), get(table, ROWS)
    if row >= rows:
        row, bases = min(row - rows, rows - 1), following
    for k in range(count):
        ahead = get(bases, k) + get(table, HEADER + (FIELDS + row) * count + k)
        last = ahead + _field(table, k, PREFETCHED)
        while ahead < last:
            prefetch_address(ahead)
            ahead += _field(table, k, PREFETCH_STEP)


@inline
def _run_share(
    task: int, tasks: int, table: Array, places: Array, loop: int, recipe: int, stage: int
) -> int:
    """Return what the loop raised, or 0."""
    count, rows, run = get(table, OPERANDS), get(table, ROWS), get(table, RUN)
    strip = address_of(stack_array(STRIP_BYTES, np.uint8))
    corners, staged = stack_array(MAX_OPERANDS, np.intp), stack_array(MAX_OPERANDS, np.intp)
    bases, addresses = stack_array(MAX_OPERANDS, np.intp), stack_array(_LOOP_WORDS, np.intp)
    offsets, size = HEADER + count * FIELDS, _field(table, 0, ITEM_STEP)
    following = stack_array(MAX_OPERANDS, np.intp)
    mode = get(table, MODE)
    put(addresses, count, size)
    first, stop = even_share(task, tasks, get(table, TILES))
    _locate(table, first, places, following)
    for tile in range(first, stop):
        for k in range(count):
            put(corners, k, get(following, k))
        _locate(table, tile + 1, places, following)
        for k in range(count):
            corner = get(corners, k)
            put(bases, k, stage + _field(table, k, STAGE) if _field(table, k, MOVER) else corner)
            if k and _field(table, k, MOVER) and (tile == first or corner != get(staged, k)):
                call_mover(table, HEADER + k * FIELDS + MOVER, get(bases, k), corner)
                put(staged, k, corner)
        for row in range(rows):
            _prefetch_row(table, row + _ROWS_AHEAD, bases, following)
            start = 0
            while start < run:
                for k in range(count):
                    at = get(table, offsets + row * count + k) + start * _field(table, k, ITEM_STEP)
                    put(addresses, k, get(bases, k) + at)
                target, length = get(addresses, 0), min(get(table, STRIP), run - start)
                if mode == STREAMED and start + length < run:  # end on a whole line
                    length -= (target + length * size) % LINE_BYTES // size
                put(addresses, 0, target if mode <= MASKED else strip)
                words = length, address_of(addresses)
                exception = (
                    call(loop, (words[0], words[1], recipe))
                    if loop > 0
                    else call_users(-loop, words)
                )
                if exception:
                    return exception
                if mode == STREAMED:
                    write_streamed(target, strip, length * size, strip)
                elif mode == BUFFERED:
                    memcpy(target, strip, length * size)
                start += length
        if _field(table, 0, MOVER) and mode != DRY:
            call_mover(table, HEADER + MOVER, get(corners, 0), get(bases, 0))
    return 0


@kernel
def run_tiles(
    task: int, tasks: int, table: Array, places: Array, loop: int, recipe: Array, watch: int
) -> None:
    """`loop` is negated if it is a user's. `watch`, unless 0, reads and clears the float flags.

    `places` says where each operand's address is kept, and then has a slot for each task's flags.
    `recipe` is for the loop to read.
    """
    stage, flags_at = heap_array(STAGE_BYTES, np.uint8), get(table, OPERANDS) + task
    if watch:
        call(watch, ())
    exception = _run_share(task, tasks, table, places, loop, address_of(recipe), address_of(stage))
    fence()
    if watch:
        put(places, flags_at, get(places, flags_at) | call(watch, ()))
    free(stage)
    raise_again(exception)
