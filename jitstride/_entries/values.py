"""New values on the same pattern: NumPy's ufuncs and casts, on all threads."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._copy import float_errors, gathered
from jitstride._copy.fresh import new_array
from jitstride._copy.ufuncs import find_loop
from jitstride._dtypes import DType, kernel_view, value_dtype
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._kernels.sparse import ufunc_loop
from jitstride._runtime.threads import tasks_for


class _Loop(NamedTuple):
    name: str
    dtype: DType  # of the operands
    result_dtype: DType
    function: int  # 0 if only NumPy can call it
    data: int


@functools.lru_cache(maxsize=256, typed=True)
def _find_loop(ufunc: np.ufunc, *kinds: Any) -> _Loop:
    """Return the inner loop for operands of these dtypes, or of these Python types."""
    loop = find_loop(ufunc, *kinds)
    function = loop.function if len(set(loop.dtypes[:-1])) == 1 else 0
    return _Loop(
        ufunc.__name__,
        loop.dtypes[0],
        value_dtype(loop.result_dtype, "the result"),
        function,
        loop.data,
    )


def _kind(operand: Any) -> Any:
    return type(operand) if type(operand) in (int, float, complex) else np.asarray(operand).dtype


def _is_worth_running(loop: _Loop, values: Array) -> bool:
    return bool(loop.function) and values.size > ufunc_loop.BLOCK


def _run(loop: _Loop, values: Array, fetch: Any, operand: Any, out: Array | None = None) -> Array:
    out = new_array(values.shape, loop.result_dtype) if out is None else out
    size, is_binary = loop.dtype.itemsize, operand is not None
    steps = size, size * (fetch is not ufunc_loop.fetch_scalar), out.itemsize
    like = kernel_view(np.zeros(1, loop.dtype))
    ufunc_loop.loop_kernel(fetch)(
        tasks := tasks_for(values.size),
        (loop.function, loop.data, is_binary, steps if is_binary else (size, out.itemsize, 0)),
        kernel_view(values).reshape(-1),
        operand if is_binary else like,
        like,
        out.reshape(-1).view(np.uint8),
        flags := float_errors.new_flags(tasks),
    )
    float_errors.report(loop.name, float_errors.raised(flags))
    return out


def apply(ufunc: np.ufunc, values: Array, *other: Any, out: Array | None = None) -> Array:
    """Return `ufunc(values, *other)` for kernel-ready values; `other` is a number, or more such.

    `out` has the result's dtype, and may be `values`.
    """
    loop = _find_loop(ufunc, values.dtype, *map(_kind, other))
    if not _is_worth_running(loop, values):
        return np.asarray(ufunc(values, *other, out=out), loop.result_dtype, "C")
    if not other:
        return _run(loop, values, ufunc_loop.fetch_scalar, None, out)
    if np.ndim(other[0]):
        return _run(loop, values, ufunc_loop.fetch_values, kernel_view(other[0]).reshape(-1), out)
    return _run(
        loop, values, ufunc_loop.fetch_scalar, kernel_view(np.array(other, loop.dtype)), out
    )


def result_dtype(ufunc: np.ufunc, dtype: DType, other: Any) -> DType:
    """Return the dtype of `ufunc` of such values and a number or an array."""
    return _find_loop(ufunc, dtype, _kind(other)).result_dtype


def conjugated(matrix: Entries) -> Entries:
    """Return a copy with the complex conjugates."""
    is_complex = matrix.dtype.kind == "c"
    return matrix.with_values(
        apply(np.conjugate, matrix.values) if is_complex else gathered(matrix.values)
    )


def with_all_axes(dense: Array, shape: tuple[int, ...]) -> Array:
    """Return an operand with the axes of a shape, after checking that it broadcasts to that."""
    padded = (1,) * (len(shape) - dense.ndim) + dense.shape
    extents = zip(padded, shape, strict=False)
    if len(padded) != len(shape) or any(n not in (1, m) for n, m in extents):
        raise ValueError(f"an operand of shape {dense.shape} does not broadcast to shape {shape}")
    return dense.reshape(padded)


def with_dense(ufunc: np.ufunc, matrix: Entries, dense: Array) -> Entries:
    """Apply a ufunc to each value and to what a broadcast array holds in its place."""
    pattern, values = matrix
    dense = with_all_axes(dense, matrix.shape + values.shape[1:])
    if pattern.is_transposed:
        return with_dense(ufunc, matrix.transposed(), dense.T).transposed()
    loop = _find_loop(ufunc, values.dtype, dense.dtype)
    if values.ndim > 1 or not _is_worth_running(loop, values):
        rows, cols = pattern.triplets().arrays
        factors = dense[0 if len(dense) == 1 else rows, 0 if dense.shape[1] == 1 else cols]
        return matrix.with_values(np.asarray(ufunc(values, factors), loop.result_dtype, "C"))
    dense = dense[tuple(slice(None if stride else 1) for stride in dense.strides)]
    dense = for_kernel(dense, value_dtype(dense.dtype, "the operand"))
    steps = dense.shape[1] * (dense.shape[0] > 1), int(dense.shape[1] > 1)
    fetch = ufunc_loop.fetch_by_rows if pattern.is_compressed else ufunc_loop.fetch_by_triplets
    operand = *pattern.arrays, kernel_view(dense).reshape(-1), steps
    return matrix.with_values(_run(loop, values, fetch, operand))
