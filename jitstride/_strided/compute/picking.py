"""Pick items by index or by mask into a contiguous array, on all threads. Indices are checked."""

import functools
import math
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._dtypes import INT64
from jitstride._kernels import Array
from jitstride._kernels.copy import picking
from jitstride._memory.addresses import address
from jitstride._memory.fresh import new_array
from jitstride._passes import converted, gathered
from jitstride._passes.axes import Axis, fused
from jitstride._passes.casting import PASS_FROM_ITEMS
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for
from jitstride._strided.layout import Ints, check_shape, contiguous_strides, fastest_first


class BadIndexError(IndexError, RuntimeError):
    """Raised where PyTorch raises now one and now the other."""


def as_indices(index: Any) -> Array:
    """Return an array-like of integers as an ndarray."""
    indices = as_ndarray(index, "index")
    if indices.dtype.kind not in "iu" and indices.size:
        raise TypeError(f"index has dtype {indices.dtype}, expected integers")
    return indices


@functools.lru_cache(maxsize=64)
def _plan(shape: Ints, steps: Ints, index_steps: Ints, size: int) -> tuple[int, Array]:
    """Return the bytes that are moved at a time, and the fields of the axes that count those."""
    strides = zip(contiguous_strides(shape), steps, index_steps, strict=True)
    axes = fused(map(Axis, shape, strides))
    if len(axes) > 1 and axes[0].strides[1:] == (size, 0):
        size *= axes.pop(0).extent
    records = [picking.TargetAxis(extent, *strides[1:]) for extent, strides in axes]
    return size, np.array(records or [picking.TargetAxis(1, 0, 0)], np.intp)


def _refuse_bad(indices: Array, least: int, limit: int) -> None:
    if (is_bad := (indices < least) | (indices >= limit)).any():
        at = [*map(int, np.unravel_index(is_bad.argmax(), indices.shape))]
        raise BadIndexError(
            f"index {indices[tuple(at)]}, at {at}, is out of range for the extent {limit}"
        )


def _picked(x: Array, dim: int, indices: Array, at: int, shape: Ints, may_wrap: bool) -> Array:
    """The axes of `indices` are those of the result from `at` on, and stand for `dim` at least."""
    check_shape(shape)
    require_memory(math.prod(shape) * x.itemsize, f"a result of shape {shape}")
    result, limit = new_array(shape, x.dtype), x.shape[dim]
    least = -limit if may_wrap and indices.dtype.kind == "i" else 0
    if not result.size:
        _refuse_bad(indices, least, limit)
        return result
    words = indices if indices.dtype == INT64 else converted(indices, INT64)
    steps = *x.strides[:dim], *[0] * (len(shape) - x.ndim + 1), *x.strides[dim + 1 :]
    index_steps = (0,) * at + words.strides + (0,) * (len(shape) - at - words.ndim)
    size, axes = _plan(shape, steps, index_steps, x.itemsize)
    count = result.nbytes // size
    target, source, chosen = map(address, (result, x, words))
    job = picking.Job(target, source, chosen, count, size, x.strides[dim], least, limit)
    tasks = min(count, tasks_for(count + result.nbytes // BYTES_PER_WORK))
    picking.pick(tasks, job, axes, failed := np.zeros(1, bool))
    if failed[0]:
        _refuse_bad(indices, least, limit)
        raise BadIndexError("the indices changed while they were being read")
    return result


def gather(x: Array, dim: int, indices: Array) -> Array:
    """Return an item for each index, which replaces its own position along `dim`."""
    return _picked(x, dim, indices, 0, indices.shape, may_wrap=False)


def take(x: Array, dim: int, indices: Array, may_wrap: bool) -> Array:
    """Return `np.take(x, indices, dim)`. Unless they may wrap, negative indices are refused."""
    order = fastest_first(x.shape, x.strides)[::-1]
    if order != sorted(order) and x.size // max(1, x.shape[dim]) * indices.size >= PASS_FROM_ITEMS:
        # Reading in the order of memory, and then transposing, beats reading across it.
        at, extra = order.index(dim), indices.ndim - 1
        picked = _take(x.transpose(order), at, indices, may_wrap)
        places = [order.index(d) + extra * (order.index(d) > at) for d in range(x.ndim)]
        picked = picked.transpose(*places[:dim], *range(at, at + extra + 1), *places[dim + 1 :])
        return picked if picked.flags.c_contiguous else gathered(picked)
    return _take(x, dim, indices, may_wrap)


def _take(x: Array, dim: int, indices: Array, may_wrap: bool) -> Array:
    shape = *x.shape[:dim], *indices.shape, *x.shape[dim + 1 :]
    return _picked(x, dim, indices, dim, shape, may_wrap)


def true_positions(mask: Array) -> Array:
    """Return `np.flatnonzero(mask)` of booleans."""
    flags = for_kernel(mask, mask.dtype).reshape(-1).view(np.uint8)
    ends = np.empty(tasks := tasks_for(flags.size // 4), INT64)
    picking.count_true(tasks, flags, ends)
    positions = new_array((int(np.cumsum(ends, out=ends)[-1]),), INT64)
    picking.list_true(tasks, flags, ends, positions)
    return positions
