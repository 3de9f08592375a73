"""The public `dot`, `norm` and `axpby`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import (
    checked_output,
    checked_scalar,
    for_kernel,
    writable_output,
)
from jitstride._dtypes import (
    SAFE_SQUARES,
    DType,
    Number,
    accumulator_dtype,
    inexact_dtype,
    is_neutral,
    kernel_scalars,
    real_dtype,
    value_dtype,
)
from jitstride._kernels import Array, vector
from jitstride._operators.space import Space
from jitstride._passes import arithmetic, copy_into, gathered
from jitstride._passes.copy.plan import may_overlap_itself
from jitstride._passes.forms import Form, form_of, new_form, planner
from jitstride._passes.vectors import vector_dot, vector_tasks
from jitstride._strided.base import operand
from jitstride._strided.compute import sums
from jitstride._strided.compute.reducing import ENGINE_FROM_ITEMS
from jitstride._strided.copying import Out

_BLAS_DTYPES = frozenset(map(np.dtype, "fdFD"))


@planner
def _are_flat_alike(x: Form, y: Form) -> bool:
    """Return whether two arrays can be read as vectors of one of BLAS's dtypes, item for item."""
    if (x.dtype, x.shape, x.strides) != (
        y.dtype,
        y.shape,
        y.strides,
    ) or x.dtype not in _BLAS_DTYPES:
        return False
    is_column_major = x.strides[::-1] == new_form(x.dtype, x.shape[::-1]).strides
    return x.is_aligned and y.is_aligned and (x.is_row_major or is_column_major)


def _as_vectors(dtype: DType, *arrays: Array) -> list[Array]:
    """Return arrays as vectors for a `Space`, or nothing if that would take a large copy."""
    dtype = accumulator_dtype(dtype)
    are_ready = all(a.dtype == dtype and a.flags.c_contiguous and a.flags.aligned for a in arrays)
    if are_ready or arrays[0].size < ENGINE_FROM_ITEMS:
        return [for_kernel(array, dtype).ravel() for array in arrays]
    return []


def dot(x: ArrayLike, y: ArrayLike) -> np.number[Any] | np.bool_:
    """Return the sum of `conj(x) * y` over arrays of one shape, summed in double precision.

    Raises:
        ValueError: The shapes differ.

    >>> float(js.linalg.dot([1.0, 2.0], [3.0, 4.0]))
    11.0
    """
    (first, one), (second, two) = operand(x, "x"), operand(y, "y")
    if _are_flat_alike(one, two):
        return one.dtype.type(vector_dot(first.ravel("K"), second.ravel("K")))
    first_dtype, second_dtype = value_dtype(one.dtype, "x"), value_dtype(two.dtype, "y")
    if first.shape != second.shape:
        raise ValueError(f"x has shape {first.shape} and y has shape {second.shape}: expected one")
    dtype = np.promote_types(first_dtype, second_dtype)
    if dtype.kind in "fc" and (vectors := _as_vectors(dtype, first, second)):
        return dtype.type(vector_dot(*vectors))
    return (
        sums.dot(first, second, dtype)
        if first.size >= ENGINE_FROM_ITEMS
        else np.vdot(first, second)
    )


def norm(x: ArrayLike) -> np.floating[Any]:
    """Return the 2-norm of all of `x`, without needless overflow or underflow.

    >>> round(float(js.linalg.norm([3e200, 4e200])) / 1e200, 9)
    5.0
    """
    array, form = operand(x, "x")
    if _are_flat_alike(form, form):
        squares = vector_dot(items := array.ravel("K"), items).real
        if SAFE_SQUARES[0] < squares < SAFE_SQUARES[1]:
            return real_dtype(form.dtype).type(math.sqrt(squares))
    dtype = inexact_dtype(value_dtype(form.dtype, "x"))
    if vectors := _as_vectors(dtype, array):
        return real_dtype(dtype).type(Space(array.size, vectors[0].dtype).norm(vectors[0]))
    return real_dtype(dtype).type(sums.norm(array))


@planner
def _update_dtype(a: type[Any], x: DType, b: type[Any], y: DType) -> DType:
    """Return the dtype of `a * x + b * y`, from the scalars' types. `bool` promotes nothing."""
    dtype = np.result_type(a(1) * np.empty(0, x), value_dtype(y, "y"))
    return np.result_type(b(1) * np.empty(0, dtype))


def axpby(a: Number, x: ArrayLike, b: Number, y: Out) -> Out:
    """Set `y = a * x + b * y` and return `y`, which is not read if `b` is 0. Any layouts are fast.

    Raises:
        ValueError: The shapes differ, or `y` is read-only.
        TypeError: `y` cannot hold the result's dtype.

    >>> js.linalg.axpby(2, [1, 2], -1, np.ones(2))
    array([1., 3.])
    """
    a, b, (source, form) = checked_scalar(a, "a"), checked_scalar(b, "b"), operand(x, "x")
    dtype = value_dtype(form.dtype, "x")
    target = writable_output(y, "y")
    a_type, b_type = bool if is_neutral(a) else type(a), bool if is_neutral(b) or not b else type(b)
    dtype = _update_dtype(a_type, dtype, b_type, target.dtype)
    checked_output(target, source.shape, dtype, "y")
    if dtype.kind in "fc":
        a, b = kernel_scalars(dtype, a, b)
    else:
        a, b = dtype.type(a), dtype.type(b)
    is_plain = form.dtype == dtype and _are_flat_alike(form, form_of(target))
    if is_plain and not np.may_share_memory(target, source):
        vector.scale_and_add(vector_tasks(target.size), a, source.ravel("K"), b, target.ravel("K"))
    elif may_overlap_itself(target.shape, target.strides, target.itemsize):
        copy_into(target, axpby(a, source, b, gathered(target)))
    else:
        arithmetic.scale_and_add(a, source, b, target, dtype)
    return y
