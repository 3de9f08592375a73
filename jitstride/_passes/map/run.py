"""Apply a loop to ndarrays of any layouts, on all threads."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map.tiled import BUFFERED, DIRECT, DRY, MASKED, STREAMED, run_tiles
from jitstride._memory.addresses import DATA_FIELD
from jitstride._memory.recycling import is_reused
from jitstride._passes import float_errors
from jitstride._passes.axes import broadcast_strides
from jitstride._passes.copy.plan import is_worth_streaming
from jitstride._passes.map.plan import plan_pass
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for

_NO_RECIPE = np.zeros(1, np.intp)


def _strides_in(array: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    if array.shape == shape:
        return array.strides
    return broadcast_strides(array.shape, array.strides, len(shape))


def _mode(target: Array, operands: Sequence[Array], recipe: Array) -> int:
    read = 0
    for operand in operands:
        if operand is target:
            # In our own loops a complex item takes two stores, and LLVM may put a load between.
            return BUFFERED if target.dtype.kind == "c" and recipe is _NO_RECIPE else DIRECT
        read += operand.nbytes * (0 not in operand.strides)
    return STREAMED if is_worth_streaming(target.nbytes, read) else DIRECT


def run_pass(
    loop: int,
    target: Array,
    operands: Sequence[Array],
    *,
    is_fresh: bool = False,
    may_fail: bool = False,
    is_watched: bool = False,
    is_serial: bool = False,
    is_masked: bool = False,
    lead: int = 0,
    recipe: Array = _NO_RECIPE,
    effort: int = 1,
) -> int:
    """Fill a target whose items are distinct.

    Args:
        operands: Arrays that broadcast to its shape. Each is the target, or lies apart from it.
        is_fresh: The target was just allocated, so nothing is lost if the loop fails.
        may_fail: The loop can raise, so it is tried on all items before any is stored.
        is_watched: Return the floating-point flags that were raised, instead of 0.
        is_serial: The loop must run on the calling thread.
        is_masked: The loop skips items, so it must write to the target itself, whatever its step.
        lead: Whose order the loop follows: 0 for the target's, 1 for the first operand's.
        recipe: Words whose address the loop gets.
        effort: How many times longer the loop takes than a copy.
    """
    if not target.size:
        return 0
    is_cleared = is_fresh and not is_reused(target)  # each page is then in cache when it is written
    arrays, mode = [target, *operands], DIRECT if is_cleared else _mode(target, operands, recipe)
    mode = MASKED if is_masked else mode
    layouts = tuple([_strides_in(array, target.shape) for array in arrays])
    sizes = tuple([array.itemsize for array in arrays])
    work = effort * target.size * (sizes[0] + max(sizes)) // BYTES_PER_WORK
    tasks = tasks_for(work, per_thread=1) if is_cleared else tasks_for(work)  # few share a page
    tasks = 1 if is_serial else tasks
    places = np.array([id(array) + DATA_FIELD for array in arrays] + [0] * tasks)
    watch = float_errors.READ_AND_CLEAR if is_watched else 0
    for each_mode in (DRY, mode) if may_fail and not is_fresh else (mode,):
        for tiles, table in plan_pass(target.shape, layouts, sizes, each_mode, lead):
            run_tiles(min(tasks, tiles), table, places, loop, recipe, watch)
    flags: int = functools.reduce(operator.or_, places[len(arrays) :].tolist())
    return flags & float_errors.ALL
