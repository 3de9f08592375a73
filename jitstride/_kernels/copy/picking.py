"""Copy items whose position along one axis is read from an array of int64 indices."""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import memcpy, move, prefetch_address, word_at
from jitstride._kernels.simd.scalars import get, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

# A job is this header, and then the fields of each of the target's axes, fastest first. An index
# must be at least LEAST and below LIMIT; a negative one counts from the end.
TARGET, SOURCE, INDICES, ITEMS, SIZE, STEP, LEAST, LIMIT, FAILED, HEADER = range(10)
EXTENT, SOURCE_STEP, INDEX_STEP, FIELDS = range(4)
_MAX_AXES = 64
_AHEAD = 8


@inline
def _move(target: int, source: int, size: int) -> None:
    if size == 4:
        move(target, source, 4)
    elif size == 8:
        move(target, source, 8)
    elif size == 1:
        move(target, source, 1)
    elif size == 2:
        move(target, source, 2)
    elif size == 16:
        move(target, source, 16)
    else:
        memcpy(target, source, size)


@inline
def _pick_row(job: Array, places: tuple[int, int, int], count: int, size: int) -> bool:
    """Return whether every index was good."""
    target, source, indices = places
    step, least, limit = get(job, STEP), get(job, LEAST), get(job, LIMIT)
    source_step, index_step = get(job, HEADER + SOURCE_STEP), get(job, HEADER + INDEX_STEP)
    for k in range(count):
        index = word_at(indices + k * index_step)
        if index < least or index >= limit:
            return False
        if size > 16 and k + _AHEAD < count:
            prefetch_address(source + word_at(indices + (k + _AHEAD) * index_step) * step)
        index += limit & index >> 63
        _move(target + k * size, source + k * source_step + index * step, size)
    return True


@kernel
def pick(task: int, tasks: int, job: Array) -> None:
    """Fill a contiguous target. A bad index sets FAILED."""
    size = get(job, SIZE)
    item, stop = even_share(task, tasks, get(job, ITEMS))
    positions, axes = stack_array(_MAX_AXES, np.intp), (job.size - HEADER) // FIELDS
    source, indices, rest = get(job, SOURCE), get(job, INDICES), item
    target = get(job, TARGET) + item * size
    for axis in range(axes):
        fields = HEADER + axis * FIELDS
        put(positions, axis, rest % get(job, fields))
        rest //= get(job, fields)
        source += get(positions, axis) * get(job, fields + SOURCE_STEP)
        indices += get(positions, axis) * get(job, fields + INDEX_STEP)
    while item < stop:
        count = min(get(job, HEADER) - get(positions, 0), stop - item)
        places = target, source, indices
        if not (  # the usual sizes get loops of their own
            _pick_row(job, places, count, 4)
            if size == 4
            else _pick_row(job, places, count, 8)
            if size == 8
            else _pick_row(job, places, count, size)
        ):
            put(job, FAILED, 1)
            return
        item, target = item + count, target + count * size
        for axis in range(axes):  # an odometer, whose first axis always starts again
            fields, old = HEADER + axis * FIELDS, get(positions, axis)
            new = old + 1 if axis and old + 1 < get(job, fields) else 0
            source += (new - old) * get(job, fields + SOURCE_STEP)
            indices += (new - old) * get(job, fields + INDEX_STEP)
            put(positions, axis, new)
            if new:
                break


@kernel
def count_true(task: int, tasks: int, mask: Array, counts: Array) -> None:
    """Count the bytes that are not 0 in each task's share."""
    first, stop = even_share(task, tasks, mask.size)
    count = 0
    for at in range(first, stop):
        count += get(mask, at) != 0
    put(counts, task, count)


@kernel
def list_true(task: int, tasks: int, mask: Array, ends: Array, positions: Array) -> None:
    """List the positions of those bytes, given the running sums of the counts."""
    at, stop = even_share(task, tasks, mask.size)
    slot, end = get(ends, task - 1) if task else 0, get(ends, task)
    while slot < end and at < stop:
        put(positions, slot, at)
        slot += get(mask, at) != 0
        at += 1
