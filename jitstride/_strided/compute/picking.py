"""Pick items by index or by mask into a contiguous array, on all threads. Indices are checked."""

import math
from collections.abc import Sequence

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import INT64
from jitstride._kernels import Array
from jitstride._kernels.copy import picking
from jitstride._memory.addresses import DATA_FIELD, address
from jitstride._memory.fresh import new_array
from jitstride._passes import converted, gathered
from jitstride._passes.axes import Axis, fused
from jitstride._passes.choice import PASS_FROM_ITEMS
from jitstride._passes.forms import Call, Form, allocator, form_of, new_form, planner
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for
from jitstride._strided.layout import (
    Ints,
    MismatchError,
    check_shape,
    contiguous_strides,
    fastest_first,
    wrap_dim,
)


class BadIndexError(IndexError, RuntimeError):
    """Raised where PyTorch raises now one and now the other."""


def _check_indices(indices: Form) -> None:
    if indices.dtype.kind not in "iu" and indices.size:
        raise TypeError(f"index has dtype {indices.dtype}, expected integers")


def _axes(shape: Ints, steps: Ints, index_steps: Ints, size: int) -> tuple[int, Array]:
    """Return the bytes that are moved at a time, and the axes that count those."""
    strides = zip(contiguous_strides(shape), steps, index_steps, strict=True)
    axes = fused(map(Axis, shape, strides))
    if len(axes) > 1 and axes[0].strides[1:] == (size, 0):
        size *= axes.pop(0).extent
    records = [picking.TargetAxis(extent, *strides[1:]) for extent, strides in axes]
    return size, np.array(records + [picking.TargetAxis(1, 0, 0)] * (2 - len(records)), np.intp)


def _refuse_bad(indices: Array, least: int, limit: int) -> None:
    if (is_bad := (indices < least) | (indices >= limit)).any():
        at = [*map(int, np.unravel_index(is_bad.argmax(), indices.shape))]
        raise BadIndexError(
            f"index {indices[tuple(at)]}, at {at}, is out of range for the extent {limit}"
        )


def _plan(x: Form, dim: int, indices: Form, at: int, shape: Ints, may_wrap: bool) -> Call:
    """The axes of `indices` are those of the result from `at` on, and stand for `dim` at least."""
    check_shape(shape)
    dtype, limit, is_wide = x.dtype, x.shape[dim], indices.dtype == INT64
    least = -limit if may_wrap and indices.dtype.kind == "i" else 0
    index_steps = (indices if is_wide else new_form(INT64, indices.shape)).strides
    index_steps = (0,) * at + index_steps + (0,) * (len(shape) - at - len(index_steps))
    steps = *x.strides[:dim], *[0] * (len(shape) - len(x.shape) + 1), *x.strides[dim + 1 :]
    size, axes = _axes(shape, steps, index_steps, dtype.itemsize)
    nbytes = math.prod(shape) * dtype.itemsize
    count = nbytes and nbytes // size
    job, work = (
        picking.Job(count, size, x.strides[dim], least, limit),
        count + nbytes // BYTES_PER_WORK,
    )

    allocate = allocator(new_form(dtype, shape))

    def run(source: Array, given: Array) -> Array:
        result = allocate()
        if not count:
            _refuse_bad(given, least, limit)
            return result
        wide = given if is_wide else converted(given, INT64)
        places = id(result) + DATA_FIELD, id(source) + DATA_FIELD, id(wide) + DATA_FIELD, 0
        picking.pick(min(count, tasks_for(work)), job, axes, words := np.array(places, np.intp))
        if words.item(picking.FAILED):
            _refuse_bad(given, least, limit)
            raise BadIndexError("the indices changed while they were being read")
        return result

    return Call(run)


def _at_least_1d(form: Form) -> Form:
    """A kernel reads a 0-d array through such a form as well as through its own."""
    return form if form.shape else new_form(form.dtype, (1,))


def _reshaped(call: Call, shape: Ints) -> Call:
    return Call(lambda *arrays: call.run(*arrays).reshape(shape))


@planner
def plan_gather(x: Form, dim: int, indices: Form) -> Call:
    """Plan an item for each index, which replaces its own position along `dim`."""
    _check_indices(indices)
    source, shape = _at_least_1d(x), indices.shape or (1,)
    dim, pairs = wrap_dim(dim, len(source.shape)), enumerate(zip(shape, source.shape, strict=False))
    if len(shape) != len(source.shape) or any(n > most for d, (n, most) in pairs if d != dim):
        raise MismatchError(
            f"index has shape {indices.shape}: expected the dimensions of {source.shape}, "
            f"none larger except dimension {dim}"
        )
    call = _plan(source, dim, _at_least_1d(indices), 0, shape, may_wrap=False)
    return call if indices.shape else _reshaped(call, ())


@planner
def plan_index_select(x: Form, dim: int, indices: Form) -> Call:
    """Plan the listed positions of a dimension, none of which may be negative."""
    _check_indices(indices)
    dim = wrap_dim(dim, len(x.shape))
    if len(indices.shape) > 1 or (not x.shape and indices.size != 1):
        raise BadIndexError(
            f"index has shape {indices.shape}: expected a vector of positions in {x.shape}"
        )
    call = plan_take(_at_least_1d(x), dim, _at_least_1d(indices), False)
    return call if x.shape else _reshaped(call, ())


@planner
def plan_take(x: Form, dim: int, indices: Form, may_wrap: bool) -> Call:
    """Plan `np.take(x, indices, dim)`. Unless they may wrap, negative indices are refused."""
    order, shape = fastest_first(x.shape, x.strides)[::-1], x.shape
    shape = *shape[:dim], *indices.shape, *shape[dim + 1 :]
    if order == sorted(order) or math.prod(shape) < PASS_FROM_ITEMS:
        return _plan(x, dim, indices, dim, shape, may_wrap)
    # Reading in the order of memory, and then transposing, beats reading across it.
    at, extra = order.index(dim), len(indices.shape) - 1
    own, steps = (tuple(values[d] for d in order) for values in (x.shape, x.strides))
    in_order = _plan(
        new_form(x.dtype, own, steps),
        at,
        indices,
        at,
        (*own[:at], *indices.shape, *own[at + 1 :]),
        may_wrap,
    )
    places = [order.index(d) + extra * (order.index(d) > at) for d in range(len(order))]
    back = *places[:dim], *range(at, at + extra + 1), *places[dim + 1 :]

    def run(source: Array, given: Array) -> Array:
        picked: Array = in_order.run(source, given).transpose(back)
        return picked if picked.flags.c_contiguous else gathered(picked)

    return Call(run)


def flat_positions(indices: Sequence[Array], extents: Ints) -> Array | None:
    """Return the row-major positions of index arrays of one shape; None if one is out of range."""
    flat, bad = new_array(indices[0].shape, INT64, recycles=True), np.zeros(1, INT64)
    for axis, (own, extent) in enumerate(zip(indices, extents, strict=True)):
        arguments = for_kernel(own, INT64).ravel(), extent, not axis, flat.ravel(), bad
        picking.flatten_indices(tasks_for(flat.size // 2), *arguments)
    return None if bad.item() else flat


def put_rows(target: Array, positions: Array, source: Array) -> None:
    """Set `target[positions] = source`, for contiguous arrays that are apart, and valid positions.

    The source has a row for each position, or a single row for all.
    """
    size = target.nbytes // len(target)
    places = address(target), address(source), size * (source.nbytes > size)
    tasks = tasks_for(positions.size * (1 + size // BYTES_PER_WORK), per_thread=1)
    picking.place(tasks, positions.ravel(), len(target), size, places)


def taken(vector: Array, positions: Array) -> Array:
    """Return `vector[positions]`, for positions that are known to be in range."""
    if positions.size < PASS_FROM_ITEMS:
        return vector.take(positions, 0)
    result: Array = plan_take(form_of(vector), 0, form_of(positions), False).run(vector, positions)
    return result


def true_positions(mask: Array) -> Array:
    """Return `np.flatnonzero(mask)` of booleans."""
    if mask.size < PASS_FROM_ITEMS:
        return mask.ravel().nonzero()[0]
    flags = for_kernel(mask, mask.dtype).reshape(-1).view(np.uint8)
    ends = np.empty(tasks := tasks_for(flags.size // 4), INT64)
    picking.count_true(tasks, flags, ends)
    positions = new_array((int(np.cumsum(ends, out=ends)[-1]),), INT64)
    picking.list_true(tasks, flags, ends, positions)
    return positions
