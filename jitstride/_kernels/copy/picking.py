"""`take` and `gather`: copy items whose position along one axis is read from int64 indices.

The last two kernels turn a boolean mask into such indices, by count, prefix sum and fill.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of, memcpy, move, prefetch_address, word_at
from jitstride._kernels.simd.scalars import get, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

TARGET, SOURCE, INDICES, FAILED = range(4)
_MAX_AXES = 64
_AHEAD = 8


class Job(NamedTuple):
    """The size of the work, and the axis of the source that the indices choose along."""

    items: int  # in the target
    size: int  # bytes in each
    step: int  # bytes along that axis
    least: int  # the least valid index; a negative one counts from the end
    limit: int  # the extent of that axis


class TargetAxis(NamedTuple):
    """An axis of the target, with the bytes that it advances in the other two arrays."""

    extent: int
    source_step: int
    index_step: int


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
def _pick_row(
    job: Job, axis: TargetAxis, places: tuple[int, int, int], count: int, size: int
) -> bool:
    """Copy `count` items along the target's fastest axis. Return whether all indices were valid."""
    target, source, indices = places
    step, least, limit = job.step, job.least, job.limit
    source_step, index_step = axis.source_step, axis.index_step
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
def pick(task: int, tasks: int, job: Job, axes: Array, words: Array) -> None:
    """Fill a range of the contiguous target.

    `axes` has a `TargetAxis` in each row, fastest first. `words` has the places of the data
    pointers of the target, the source and the indices; and then FAILED, which a bad index sets.
    """
    size, records, rank = job.size, address_of(axes), len(axes)
    item, stop = even_share(task, tasks, job.items)
    positions, fastest = stack_array(_MAX_AXES, np.intp), record_at(TargetAxis, records, 0)
    target, rest = word_at(get(words, TARGET)) + item * size, item
    source, indices = word_at(get(words, SOURCE)), word_at(get(words, INDICES))
    for dim in range(rank):
        axis = record_at(TargetAxis, records, dim)
        put(positions, dim, rest % axis.extent)
        rest //= axis.extent
        source += get(positions, dim) * axis.source_step
        indices += get(positions, dim) * axis.index_step
    while item < stop:
        count = min(fastest.extent - get(positions, 0), stop - item)
        places = target, source, indices
        if size == 4:  # the usual sizes get loops of their own
            is_good = _pick_row(job, fastest, places, count, 4)
        elif size == 8:
            is_good = _pick_row(job, fastest, places, count, 8)
        elif size == 1:
            is_good = _pick_row(job, fastest, places, count, 1)
        elif size == 2:
            is_good = _pick_row(job, fastest, places, count, 2)
        else:
            is_good = _pick_row(job, fastest, places, count, size)
        if not is_good:
            put(words, FAILED, 1)
            return
        item, target = item + count, target + count * size
        for dim in range(rank):  # an odometer, whose first axis always starts again
            axis, old = record_at(TargetAxis, records, dim), get(positions, dim)
            new = old + 1 if dim and old + 1 < axis.extent else 0
            source += (new - old) * axis.source_step
            indices += (new - old) * axis.index_step
            put(positions, dim, new)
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
