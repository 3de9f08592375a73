"""`take`, `gather` and `put`: copy items whose position along one axis is read from int64 indices.

The last two kernels turn a boolean mask into such indices, by count, prefix sum and fill.
"""

from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of, memcpy, move, prefetch_address, word_at
from jitstride._kernels.simd.scalars import either, get, put
from jitstride._kernels.split import even_share, tally
from jitstride._runtime.calls import on_stack
from jitstride._runtime.jit import inline, kernel

TARGET, SOURCE, INDICES, FAILED = range(4)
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
def _pick_rows(
    job: Job, axes: tuple[TargetAxis, TargetAxis], places: Any, box: Any, size: int
) -> bool:
    """Copy `box`, some rows of some items, along the target's two fastest axes.

    Return whether all indices were valid.
    """
    (target, first_source, first_index), (along, across), (rows, count) = places, axes, box
    step, limit = job.step, job.limit
    for row in range(rows):
        source, at = first_source + row * across.source_step, first_index + row * across.index_step
        end = target + count * size
        while target < end:
            index = word_at(at)
            if np.uint64(index) >= np.uint64(limit):
                if not job.least <= index < 0:
                    return False
                index += limit
            if size > 16 and target + _AHEAD * size < end:
                prefetch_address(source + word_at(at + _AHEAD * along.index_step) * step)
            _move(target, source + index * step, size)
            target, source, at = target + size, source + along.source_step, at + along.index_step
    return True


@kernel
def pick(task: int, tasks: int, job: Job, axes: Array, words: Array) -> None:
    """Fill a range of the contiguous target.

    `axes` has a `TargetAxis` in each of two or more rows, fastest first. `words` has the places of
    the data pointers of the target, the source and the indices; and then FAILED, which a bad index
    sets.
    """
    size, records = job.size, address_of(axes)
    inner = along, across = record_at(TargetAxis, records, 0), record_at(TargetAxis, records, 1)
    item, stop = even_share(task, tasks, job.items)
    while item < stop:
        source, indices, rest = word_at(get(words, SOURCE)), word_at(get(words, INDICES)), item
        for dim in range(len(axes)):
            axis = record_at(TargetAxis, records, dim)
            source += rest % axis.extent * axis.source_step
            indices += rest % axis.extent * axis.index_step
            rest //= axis.extent
        count = min(along.extent - item % along.extent, stop - item)
        rows = min(across.extent - item // along.extent % across.extent, (stop - item) // count)
        box = rows if count == along.extent else 1, count
        places = word_at(get(words, TARGET)) + item * size, source, indices
        if size == 4:  # the usual sizes get loops of their own
            is_good = _pick_rows(job, inner, places, box, 4)
        elif size == 8:
            is_good = _pick_rows(job, inner, places, box, 8)
        elif size == 1:
            is_good = _pick_rows(job, inner, places, box, 1)
        elif size == 2:
            is_good = _pick_rows(job, inner, places, box, 2)
        else:
            is_good = _pick_rows(job, inner, places, box, size)
        if not is_good:
            put(words, FAILED, 1)
            return
        item += box[0] * count


@kernel
def flatten_indices(
    task: int, tasks: int, indices: Array, extent: int, is_first: bool, flat: Array, bad: Array
) -> None:
    """Take one more axis into row-major positions. Count the indices that lie outside it in
    `bad`."""
    (first, stop), outside = even_share(task, tasks, flat.size), 0
    for i in range(first, stop):
        index = get(indices, i) + (extent & get(indices, i) >> 63)
        outside += (index < 0) | (index >= extent)
        put(flat, i, index if is_first else get(flat, i) * extent + index)
    tally(bad, 0, outside)


@inline
def _place_items(positions: Array, low: int, high: int, places: Any, size: int) -> None:
    (target, source, source_step), nowhere = places, on_stack((0, 0))
    for i in range(positions.size):
        at = get(positions, i)
        is_owned = (low <= at) & (at < high)
        if size <= 16:  # a branch would be mispredicted
            _move(either(is_owned, target + at * size, nowhere), source + i * source_step, size)
        elif is_owned:
            memcpy(target + at * size, source + i * source_step, size)


@kernel
def place(task: int, tasks: int, positions: Array, extent: int, size: int, places: Any) -> None:
    """Set `target[positions] = source`, for items of `size` bytes and checked positions.

    `places` has the addresses of the two, and the source's step. Each task owns a range of the
    target and reads all positions, so that of repeated ones the last wins.
    """
    low, high = even_share(task, tasks, extent)
    if size == 4:
        _place_items(positions, low, high, places, 4)
    elif size == 8:
        _place_items(positions, low, high, places, 8)
    else:
        _place_items(positions, low, high, places, size)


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
