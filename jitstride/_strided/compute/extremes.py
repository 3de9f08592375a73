"""Maxima, minima and where they lie; and `any` and `all`, which are the extremes of booleans."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._dtypes import (
    FLOAT32,
    INDEX_LIMIT,
    INT64,
    DType,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import families
from jitstride._kernels.reduce.runs import Runs, reduce_runs
from jitstride._memory.addresses import DATA_FIELD
from jitstride._memory.fresh import new_array
from jitstride._passes.choice import PASS_FROM_ITEMS, SHARED_BYTES, is_number
from jitstride._passes.forms import Call, Form, form_of, planner
from jitstride._passes.reduce.run import Reduction, ReductionLaunch
from jitstride._passes.ufuncs import find_loop
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for
from jitstride._strided.compute import pointwise
from jitstride._strided.compute.reducing import (
    as_result,
    as_word,
    by_numpys_reduction,
    is_small,
    item_count,
    native,
)
from jitstride._strided.layout import Ints

_EARLY_ITEMS = 16
_RUN_BYTES, _FEW_ROWS = 32 * 1024, 16
_LONG_ROW, _LONG_SEARCH = 1024, 32  # items, for a maximum and for its position
_BOOL, _UINT8 = map(np.dtype, "?B")


@functools.cache
def _ordered(dtype: DType, is_least: bool) -> tuple[DType, int]:
    """Return the dtype in which items are compared, and the bits to flip in them first."""
    held: Any = _UINT8 if dtype.kind == "b" else FLOAT32 if dtype.char == "e" else native(dtype)
    reversing = -0.0 if held.kind == "f" else ~held.type(0)
    return held, as_word(reversing, held) if is_least else 0


def _plan_ordered(x: Form, dims: Ints, is_least: bool, dtype: DType) -> Call:
    held, flip = _ordered(dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    casts = (dtype, held) if dtype.kind == "b" else (held,)
    reduction = Reduction(families.EXTREME, casts, (held,), (stored,))
    launch, ufunc = ReductionLaunch(reduction, dims, x, option=flip), _ufunc(is_least)

    def run(items: Array) -> Array:
        (best,), _ = launch.run(items, items)
        if launch.counts is not None:
            best = as_result(ufunc.reduce(best), stored)
        return best if stored is dtype else best.view(dtype)

    return Call(run)


def _ufunc(is_least: bool) -> np.ufunc:
    return np.minimum if is_least else np.maximum


def _has_long_rows(x: Form, dims: Ints, least: int) -> bool:
    """Return whether each output's items are many and adjacent, so that NumPy's loop is fast."""
    is_inner = dims == tuple(range(len(x.shape)))[len(x.shape) - len(dims) :]
    is_plain = x.is_row_major and x.is_aligned and x.dtype.isnative and x.dtype.char != "e"
    return is_plain and is_inner and item_count(x, dims) >= least


def _plan_runs(x: Form, length: int, ufunc: np.ufunc) -> Callable[[Array], Array] | None:
    """Plan the vector of the extremes of each `length` items of a contiguous array."""
    if not (loop := find_loop(ufunc, x.dtype, x.dtype)).function:
        return None
    runs = Runs(loop.function, loop.data, x.dtype.itemsize, x.size, length)
    count, work = -(-x.size // length), x.nbytes // (2 * BYTES_PER_WORK)

    def run(items: Array) -> Array:
        best, tasks = new_array((count,), x.dtype), min(count, tasks_for(work))
        reduce_runs(tasks, runs, id(items) + DATA_FIELD, id(best) + DATA_FIELD)
        return best

    return run


def _plan_long_rows(x: Form, dims: Ints, ufunc: np.ufunc) -> Call | None:
    """Plan a reduction whose outputs' items are adjacent, if NumPy's loop suits them."""
    length, shape = item_count(x, dims), x.shape[: len(x.shape) - len(dims)]
    if not _has_long_rows(x, dims, _LONG_ROW):
        return None
    if x.nbytes < SHARED_BYTES:
        return by_numpys_reduction(ufunc, dims, None, x.dtype)
    if not shape and (of_runs := _plan_runs(x, _RUN_BYTES // x.dtype.itemsize, ufunc)):
        return Call(lambda items: np.asarray(ufunc.reduce(of_runs(items))))
    if x.size >= _FEW_ROWS * length and (of_rows := _plan_runs(x, length, ufunc)):
        return Call(lambda items: of_rows(items).reshape(shape))
    return None


@planner
def plan_extreme(x: Form, dims: Ints, is_least: bool) -> Call:
    """Plan the maxima or the minima, over dimensions that are not empty."""
    if x.dtype == bool:
        return plan_truth(x, dims, is_least)
    if is_small(x) or x.dtype.kind == "c":
        return by_numpys_reduction(_ufunc(is_least), dims, None, native(x.dtype))
    return _plan_long_rows(x, dims, _ufunc(is_least)) or _plan_ordered(
        x, dims, is_least, native(x.dtype)
    )


def extreme(x: Array, dims: Ints, is_least: bool) -> Array:
    """Return those extremes."""
    result: Array = plan_extreme(form_of(x), dims, is_least).run(x)
    return result


def greatest(integers: Array) -> int:
    """Return the maximum of a vector that is not empty."""
    if integers.size < PASS_FROM_ITEMS:
        return integers.item(integers.argmax())
    return int(extreme(integers, (0,), False))


@planner
def plan_truth(x: Form, dims: Ints, is_all: bool) -> Call:
    """Plan whether any item is other than zero, or all are."""
    ufunc: np.ufunc = np.logical_and if is_all else np.logical_or
    if not is_number(x.dtype):
        return Call(lambda items: as_result(items.all(dims) if is_all else items.any(dims)))
    if is_small(x):
        return by_numpys_reduction(ufunc, dims, _BOOL, None)
    if x.dtype.kind == "c":

        def whole(items: Array) -> Any:
            flags = pointwise.apply(np.not_equal, np.not_equal, items, 0)
            return plan_truth(form_of(flags), dims, is_all).run(flags)

    elif x.dtype.kind == "b" and (by_rows := _plan_long_rows(x, dims, ufunc)):
        whole = by_rows.run
    elif x.dtype.kind == "u" and (by_rows := _plan_long_rows(x, dims, _ufunc(is_all))):

        def whole(items: Array) -> Any:
            return np.asarray(by_rows.run(items) != 0)

    else:
        whole = _plan_ordered(x, dims, is_all, _BOOL).run
    if len(dims) < len(x.shape):
        return Call(whole)
    longest, decide = x.shape.index(max(x.shape)), all if is_all else any
    head = tuple(slice(_EARLY_ITEMS) if dim == longest else 0 for dim in dims)

    def run(items: Array) -> Any:
        """The first few items usually settle it."""
        is_settled = decide(items[head].tolist()) != is_all
        return np.array(not is_all) if is_settled else whole(items)

    return Call(run)


def _plan_located_by_numpy(x: Form, dim: int | None, is_least: bool, has_values: bool) -> Call:
    search = np.ndarray.argmin if is_least else np.ndarray.argmax

    if not has_values or dim is None:
        return Call(lambda items: [np.asarray(search(items, dim), None, "C")])

    def run(items: Array) -> list[Array]:
        indices = np.asarray(search(items, dim), order="C")
        if x.dtype.kind in "biuf":
            return [as_result(_ufunc(is_least).reduce(items, dim)), indices]
        values = np.take_along_axis(items, np.expand_dims(indices, dim), dim)
        return [as_result(values.squeeze(dim)), indices]

    return Call(run)


def _plan_located_in_runs(x: Form, is_least: bool) -> Call | None:
    """Find the first run that holds the extreme, and search only that."""
    length, search = (
        _RUN_BYTES // x.dtype.itemsize,
        np.ndarray.argmin if is_least else np.ndarray.argmax,
    )
    if not (of_runs := _plan_runs(x, length, _ufunc(is_least))):
        return None

    def run(items: Array) -> list[Array]:
        start = int(search(of_runs(items))) * length
        return [np.asarray(start + search(items.ravel()[start : start + length]))]

    return Call(run)


@planner
def plan_located(x: Form, dim: int | None, is_least: bool, has_values: bool) -> Call:
    """Plan a list of the extremes, if they are wanted, and of where each first occurs.

    That is along a dimension that is not empty, or among all items in row-major order. A NaN beats
    every number.
    """
    dims = tuple(range(len(x.shape))) if dim is None else (dim,)
    stops_early = x.dtype == bool and x.is_row_major and dim is None
    has_long_rows = _has_long_rows(x, dims, _LONG_ROW if has_values else _LONG_SEARCH)
    is_whole = has_long_rows and len(dims) == len(x.shape) and not has_values
    is_quick = stops_early or (has_long_rows and x.nbytes < SHARED_BYTES * (1 if is_whole else 4))
    if is_quick or is_small(x) or x.dtype.kind == "c":
        return _plan_located_by_numpy(x, dim, is_least, has_values)
    if is_whole and (call := _plan_located_in_runs(x, is_least)):
        return call
    dtype, (held, flip) = native(x.dtype), _ordered(x.dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    results = stored if has_values else None, INT64
    reduction = Reduction(families.LOCATED, (held,), (held, INT64), results)
    launch = ReductionLaunch(reduction, dims, x, option=flip)

    def run(items: Array) -> list[Array]:
        found, _ = launch.run(items, items)
        if launch.counts is not None:
            values, indices = found
            best = _ufunc(is_least).reduce(values)
            is_best = (values == best) | (values != values)
            first = np.minimum.reduce(indices, where=is_best, initial=INDEX_LIMIT)
            found = [as_result(best, stored), as_result(first)]
        return [found[0].view(dtype), found[1]] if has_values else found[-1:]

    return Call(run)
