"""Allocate results and workspaces.

On a NUMA machine, a page is placed near the thread that first writes to it. So a large array is
left untouched for the kernel that fills it.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.pages import HUGE_PAGE_BYTES, touch_ends, touch_pages
from jitstride._memory.addresses import address
from jitstride._memory.recycling import free_spares, recycled
from jitstride._runtime.machine import LINE_BYTES, memory_bytes, require_memory
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for

LARGE_BYTES = 8 << 20
_MAPPED_BYTES = 32 << 20  # from which the C library always maps new pages
_FEW_ITEMS = 2 * HUGE_PAGE_BYTES // 16  # of any numbers, too few to fill two huge pages
_RECYCLED_SHARE = 16  # a larger part of the memory is given back at once


def _tasks(fresh: Array) -> int:
    return tasks_for(fresh.nbytes // BYTES_PER_WORK, per_thread=1)


def _with_ends_touched(fresh: Array) -> Array:
    """Fault in the parts outside whole huge pages, which would delay the first and the last
    task."""
    if fresh.nbytes > 2 * HUGE_PAGE_BYTES and (tasks := _tasks(fresh)) > 2:
        touch_ends(tasks, fresh.reshape(-1).view(np.uint8))
    return fresh


def empty(count: int, dtype: Any) -> Array:
    """Return an uninitialised vector that owns its memory."""
    fresh = np.empty(count, dtype)
    return fresh if count < _FEW_ITEMS else _with_ends_touched(fresh)


def _within(memory: Array, shape: tuple[int, ...], dtype: np.dtype[Any], unit: int) -> Array:
    return np.ndarray(shape, dtype, memory, -address(memory) % unit)


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an uninitialised workspace that starts a cache line, however small it is."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + LINE_BYTES, np.uint8)
    return _within(memory, shape, dtype, LINE_BYTES)


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any], *, recycles: bool = False) -> Array:
    """Return an uninitialised, C-contiguous array.

    With `recycles`, it may reuse a block that was just freed, which suits an expression's
    temporaries.
    """
    if (nbytes := math.prod(shape) * dtype.itemsize) < LARGE_BYTES:
        return np.empty(shape, dtype)
    # NumPy's allocator asks for huge pages, but aligns neither to those nor to cache lines.
    unit = HUGE_PAGE_BYTES if nbytes >= _MAPPED_BYTES else LINE_BYTES
    if recycles and nbytes <= memory_bytes() // _RECYCLED_SHARE:
        memory = recycled(nbytes + unit)
    else:
        free_spares()
        memory = np.empty(nbytes + unit, np.uint8)
    return _with_ends_touched(_within(memory, shape, dtype, unit))


def new_result_array(shape: tuple[int, ...], dtype: np.dtype[Any], recycles: bool = False) -> Array:
    """Return `new_array`, or refuse one that could not fit in memory."""
    if (nbytes := math.prod(shape) * dtype.itemsize) < LARGE_BYTES:
        return np.empty(shape, dtype)
    require_memory(nbytes, f"a result of shape {shape}")
    return new_array(shape, dtype, recycles=recycles)


def touched(fresh: Array) -> Array:
    """Fault in a large new array's pages, ahead of work in which several threads write to each."""
    if fresh.nbytes >= LARGE_BYTES:
        touch_pages(_tasks(fresh), fresh.reshape(-1).view(np.uint8))
    return fresh
