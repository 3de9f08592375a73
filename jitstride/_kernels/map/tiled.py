"""Compute `target = f(*operands)` over strided arrays, one cache-sized tile at a time.

A tile consists of `rows` rows of `run` items each. An operand whose rows are contiguous is read
where it lies. Any other is *staged*: a copy kernel first gathers its tile into a contiguous buffer.
A staged target is scattered back after the tile is computed. The inner loop `f` sees contiguous
items only. It and the copy kernels are called by address, so this kernel is compiled just once.

Operand 0 is the target. Each task takes a range of tiles, and writes the target's items in those.
Where nothing is staged, a tile is one whole row, and tasks share its *pieces* of PIECE items.
The table, which `_passes/map/plan.py` writes, consists of the records below.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.mover import call_mover
from jitstride._kernels.copy.writing import write_streamed
from jitstride._kernels.float_flags import FLAG_WORDS, clear_flags, note_flags
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of, memcpy, nth_word, prefetch_address, word_at
from jitstride._kernels.simd.scalars import free, get, heap_array, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import fence
from jitstride._runtime.calls import call, call_users, raise_again
from jitstride._runtime.jit import inline, kernel
from jitstride._runtime.machine import LINE_BYTES

MAX_OPERANDS = 64
STAGE_BYTES = 384 * 1024
STRIP_BYTES = 4096  # of the widest operand, in one call of the loop
PIECE = 1024  # a multiple of any loop's unrolling, so that the bits do not depend on the cuts
_ROWS_AHEAD = 2
_LOOP_WORDS = 2 * MAX_OPERANDS

# The modes, which say where the loop writes.
DIRECT = 0  # to the target, or to its stage
MASKED = 1  # to the target even if that is strided, since a stage would be stored whole
BUFFERED = 2  # to a buffer that is then copied, since the target is an operand too
STREAMED = 3  # to a buffer that is then stored past the cache
DRY = 4  # to a buffer that is dropped: a trial of a loop that may raise


class Header(NamedTuple):
    """The start of the table."""

    operands: int
    tiles: int
    pieces: int  # in a tile; the last also takes the remainder of the row
    rows: int  # in a tile
    run: int  # items in a row
    strip: int  # items in one call of the loop
    mode: int
    outer_axes: int  # along which the tiles are numbered, fastest first
    operands_at: int  # an `Operand` for each
    rows_at: int  # a (rows, operands) array of offsets from a tile's corner
    outer_counts_at: int  # the number of tiles along each outer axis
    outer_steps_at: int  # an (outer axes, operands) array of the bytes from one tile to the next


class Operand(NamedTuple):
    """How one operand is reached. All sizes are in bytes."""

    start: int  # from the array's first item to the corner of tile 0
    item_step: int  # along a row, as the loop sees it; 0 if the row is constant
    prefetched: int  # how much of a later row to prefetch
    prefetch_step: int
    stage: int  # its place in the staging buffer
    mover_at: int  # the `Mover` that stages it; 0 if it is used where it lies


@inline
def _operand(table: int, number: int) -> Operand:
    return record_at(Operand, table + record_at(Header, table, 0).operands_at, number)


@inline
def _locate(table: int, tile: int, places: Array, corners: Array) -> None:
    """Set `corners[k]` to the address of a tile's first item in operand k."""
    plan = record_at(Header, table, 0)
    for k in range(plan.operands):
        put(corners, k, word_at(get(places, FLAG_WORDS + k)) + _operand(table, k).start)
    for axis in range(plan.outer_axes):
        count = nth_word(table + plan.outer_counts_at, axis)
        rest = tile // count
        position = tile - rest * count
        for k in range(plan.operands):
            step = nth_word(table + plan.outer_steps_at, axis * plan.operands + k)
            put(corners, k, get(corners, k) + position * step)
        tile = rest


@inline
def _prefetch_row(table: int, row: int, bases: Array, following: Array) -> None:
    """Prefetch a row of this tile, or of the following one if `row` is past the end."""
    plan = record_at(Header, table, 0)
    if row >= plan.rows:
        row, bases = min(row - plan.rows, plan.rows - 1), following
    for k in range(plan.operands):
        operand = _operand(table, k)
        ahead = get(bases, k) + nth_word(table + plan.rows_at, row * plan.operands + k)
        last = ahead + operand.prefetched
        while ahead < last:
            prefetch_address(ahead)
            ahead += operand.prefetch_step


@inline
def _run_share(
    task: int, tasks: int, table: int, places: Array, loop: int, recipe: int, stage: int
) -> int:
    """Compute a task's tiles. Return the exception that the loop raised, or 0."""
    plan, output = record_at(Header, table, 0), _operand(table, 0)
    count, size, mode = plan.operands, output.item_step, plan.mode
    strip = address_of(stack_array(STRIP_BYTES, np.uint8))
    # For each operand: the corners of this tile, of the next, and of the tile that its stage holds;
    # where the loop finds this tile; and where it finds this strip.
    corners, following = stack_array(MAX_OPERANDS, np.intp), stack_array(MAX_OPERANDS, np.intp)
    staged, bases = stack_array(MAX_OPERANDS, np.intp), stack_array(MAX_OPERANDS, np.intp)
    addresses = stack_array(_LOOP_WORDS, np.intp)
    for k in range(count):
        put(addresses, count + k, _operand(table, k).item_step)
    low, high = even_share(task, tasks, plan.tiles * plan.pieces)
    first, stop = low // plan.pieces, (high + plan.pieces - 1) // plan.pieces if low < high else 0
    _locate(table, first, places, following)
    for tile in range(first, stop):
        for k in range(count):
            put(corners, k, get(following, k))
        _locate(table, tile + 1, places, following)
        for k in range(count):
            corner, operand = get(corners, k), _operand(table, k)
            put(bases, k, stage + operand.stage if operand.mover_at else corner)
            if k and operand.mover_at and (tile == first or corner != get(staged, k)):
                call_mover(table + operand.mover_at, get(bases, k), corner)
                put(staged, k, corner)
        pieces_left = high - tile * plan.pieces
        end = plan.run if pieces_left >= plan.pieces else pieces_left * PIECE
        for row in range(plan.rows):
            _prefetch_row(table, row + _ROWS_AHEAD, bases, following)
            start = max(0, low - tile * plan.pieces) * PIECE
            while start < end:
                for k in range(count):
                    row_start = get(bases, k) + nth_word(table + plan.rows_at, row * count + k)
                    put(addresses, k, row_start + start * _operand(table, k).item_step)
                target, length = get(addresses, 0), min(plan.strip, end - start)
                if mode == STREAMED and start + length < end:  # end on a whole cache line
                    length -= (target + length * size) % LINE_BYTES // size
                put(addresses, 0, target if mode <= MASKED else strip)
                if loop > 0:
                    exception = call(loop, (length, address_of(addresses), recipe))
                else:
                    exception = call_users(-loop, (length, address_of(addresses)))
                if exception:
                    return exception
                if mode == STREAMED:
                    write_streamed(target, strip, length * size, strip)
                elif mode == BUFFERED:
                    memcpy(target, strip, length * size)
                start += length
        if output.mover_at and mode != DRY:
            call_mover(table + output.mover_at, get(corners, 0), get(bases, 0))
    return 0


@kernel
def run_tiles(task: int, tasks: int, table: Array, places: Array, loop: int, recipe: Array) -> None:
    """Run a table's tiles.

    Args:
        places: The words of `float_flags.py`; and then, for each operand, the address at which
            its data pointer is kept.
        loop: The address of the inner loop, negated if it calls a user's function.
        recipe: Words whose address is passed on to the loop.
    """
    stage, plan = heap_array(STAGE_BYTES, np.uint8), address_of(table)
    clear_flags(places)
    exception = _run_share(task, tasks, plan, places, loop, address_of(recipe), address_of(stage))
    fence()
    note_flags(places)
    free(stage)
    raise_again(exception)
