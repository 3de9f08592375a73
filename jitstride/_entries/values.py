"""Apply NumPy's ufuncs to a matrix's values, on all threads. The pattern stays as it is."""

from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType, raw_items, value_dtype
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._kernels.sparse.with_dense import BLOCK, Dense, Loop, with_dense_kernel
from jitstride._memory.addresses import address
from jitstride._memory.fresh import new_array
from jitstride._passes import copy_into, float_errors, gathered
from jitstride._passes.choice import PASS_FROM_ITEMS, SLOW_FROM_ITEMS
from jitstride._passes.forms import planner
from jitstride._passes.ufuncs import find_loop, recipe_for, ufunc_loop_address
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute import pointwise

_PYTHON_NUMBERS = int, float, complex
# On contiguous values, NumPy ends these about as soon as a plan is found; but not for float16.
_CHEAP = frozenset((np.add, np.subtract, np.multiply, np.equal, np.less, np.greater_equal))


@planner
def _result_dtype(ufunc: np.ufunc, dtype: DType, kind: Any) -> DType:
    return value_dtype(find_loop(ufunc, dtype, kind).result_dtype, "the result")


def apply(ufunc: np.ufunc, values: Array, *other: Any, out: Array | None = None) -> Array:
    """Return `ufunc(values, *other)` for kernel-ready values. `other` is a number, or more such.

    `out` has the result's dtype, and may be `values`.
    """
    is_quick = values.size < PASS_FROM_ITEMS and ufunc in _CHEAP and values.itemsize != 2
    if out is values:
        if is_quick:
            return ufunc(values, *other, values)
        pointwise.update(ufunc, values, *other)
        return values
    if out is not None:
        copy_into(out, apply(ufunc, values, *other))
        return out
    if is_quick or values.size < SLOW_FROM_ITEMS:
        out = (
            ufunc(values, *other)
            if values.ndim == 1
            else np.asarray(ufunc(values, *other), None, "C")
        )
    else:
        out = pointwise.apply(ufunc, ufunc, values, *other, is_row_major=True)
    dtype = value_dtype(out.dtype, "the result")
    return out if out.dtype is dtype else out.view(dtype)


def result_dtype(ufunc: np.ufunc, dtype: DType, other: Any) -> DType:
    """Return the dtype of `ufunc` of such values and a number or an array."""
    kind = type(other) if type(other) in _PYTHON_NUMBERS else np.asarray(other).dtype
    return _result_dtype(ufunc, dtype, kind)


def conjugated(matrix: Entries) -> Entries:
    """Return a copy with the complex conjugates."""
    is_complex = matrix.dtype.kind == "c"
    return matrix.with_values(
        apply(np.conjugate, matrix.values) if is_complex else gathered(matrix.values)
    )


def with_all_axes(dense: Array, shape: tuple[int, ...]) -> Array:
    """Return an operand with the axes of a shape, after checking that it broadcasts to that."""
    return dense.reshape(_padded(dense.shape, shape))


@planner
def _padded(own: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    padded = (1,) * (len(shape) - len(own)) + own
    extents = zip(padded, shape, strict=False)
    if len(padded) != len(shape) or any(n not in (1, m) for n, m in extents):
        raise ValueError(f"an operand of shape {own} does not broadcast to shape {shape}")
    return padded


def with_dense(ufunc: np.ufunc, matrix: Entries, dense: Array) -> Entries:
    """Return the entries `ufunc(A[i, j], dense[i, j])`, where `dense` is broadcast to A's shape."""
    pattern, values = matrix
    dense = with_all_axes(dense, matrix.shape + values.shape[1:])
    if pattern.is_transposed:
        return with_dense(ufunc, matrix.transposed(), dense.T).transposed()
    loop, dtype = (
        find_loop(ufunc, values.dtype, dense.dtype),
        result_dtype(ufunc, values.dtype, dense),
    )
    if values.ndim > 1 or not loop.function or values.size <= BLOCK:
        if len(dense) == 1:
            factors = dense[0, 0] if dense.shape[1] == 1 else dense[0].take(pattern.arrays[1], 0)
        else:
            rows, cols = pattern.triplets().arrays
            factors = dense[:, 0].take(rows, 0) if dense.shape[1] == 1 else dense[rows, cols]
        return matrix.with_values(np.asarray(ufunc(values, factors), dtype, "C"))
    dense = dense[tuple(slice(None if stride else 1) for stride in dense.strides)]
    dense = for_kernel(dense, value_dtype(dense.dtype, "the operand"))
    steps = dense.shape[1] * (dense.shape[0] > 1), int(dense.shape[1] > 1)
    out, tasks = new_array(values.shape, dtype), tasks_for(values.size)
    recipe = recipe_for(loop, values.dtype, dense.dtype, dtype)
    with_dense_kernel(pattern.is_compressed)(
        tasks,
        *pattern.arrays,
        Dense(raw_items(dense).reshape(-1), *steps),
        Loop(
            ufunc_loop_address(),
            recipe,
            address(values),
            values.itemsize,
            address(out),
            out.itemsize,
        ),
        flags := float_errors.new_flags(),
    )
    float_errors.report(ufunc.__name__, float_errors.raised(flags))
    return matrix.with_values(out)
