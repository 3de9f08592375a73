"""Apply a loop to ndarrays of any layouts, on all threads."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from jitstride._copy import float_errors
from jitstride._copy.moving import BYTES_PER_WORK, detached, is_same_view, overlaps
from jitstride._copy.tiling import plan_pass
from jitstride._kernels import Array
from jitstride._kernels.copy.tiled import TILES, run_tiles
from jitstride._kernels.copy.walk import DATA_FIELD
from jitstride._runtime.threads import tasks_for


def _broadcast_strides(array: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    if array.shape == shape:
        return array.strides
    dims = zip(array.shape, array.strides, strict=True)
    return (0,) * (len(shape) - array.ndim) + tuple([step * (n > 1) for n, step in dims])


def run_pass(
    loop: int,
    target: Array,
    operands: Sequence[Array],
    *,
    is_fresh: bool = False,
    may_fail: bool = False,
    is_watched: bool = False,
) -> int:
    """Fill a target, whose items are distinct, as if all operands were read first.

    Args:
        operands: Arrays that broadcast to the target's shape.
        is_fresh: The target was just allocated.
        may_fail: The loop can raise, so it is tried on all items before any is stored.
        is_watched: Return the floating-point flags that were raised, instead of 0.
    """
    if not target.size:
        return 0
    arrays, is_read = [target], is_fresh  # a page is in cache once it has been cleared
    for operand in operands:
        if not is_fresh and overlaps(target, operand):
            is_read |= (is_in_place := is_same_view(target, operand))
            operand = operand if is_in_place else detached(operand)
        arrays.append(operand)
    layouts = tuple([_broadcast_strides(array, target.shape) for array in arrays])
    sizes = tuple([array.itemsize for array in arrays])
    tables = plan_pass(target.shape, layouts, sizes, is_read)
    work = target.size * (sizes[0] + max(sizes)) // BYTES_PER_WORK
    tasks = tasks_for(work, per_thread=1) if is_fresh else tasks_for(work)  # few share a fresh page
    places = np.array([id(array) + DATA_FIELD for array in arrays] + [0] * tasks)
    watch = float_errors.READ_AND_CLEAR if is_watched else 0
    for is_dry in (True, False) if may_fail and not is_fresh else (False,):
        for table in tables:
            run_tiles(min(tasks, table.item(TILES)), table, places, loop, is_dry, watch)
    flags: int = functools.reduce(operator.or_, places[len(arrays) :].tolist())
    return flags & float_errors.ALL
