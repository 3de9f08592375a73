"""Copies between plain arrays, with NumPy's rules for broadcasting and casting."""

import functools
import operator
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import (
    as_ndarray,
    checked_output,
    fixed_size_dtype,
    writable_output,
)
from jitstride._kernels import Array
from jitstride._passes import cast_into, converted, gathered
from jitstride._passes.casting import is_numpys_copy, plan_cast
from jitstride._passes.choice import is_number
from jitstride._passes.forms import Call, DType, Form, allocator, new_form, planner
from jitstride._strided.layout import Ints, MismatchError, copy_order
from jitstride._strided.protocols import refuse_repeated_items
from jitstride._strided.storage import in_bytes, in_items

Out = TypeVar("Out", bound=ArrayLike)
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
_CAST_FIRST_ITEMS = 8192  # so that a broadcast does not cast each of them again and again


@functools.lru_cache(maxsize=1024)
def _extra_dims(own: Ints, shape: Ints, name: str) -> int:
    """Return how many leading extents of 1 an array must lose, to broadcast to a shape."""
    extra, pairs = max(0, len(own) - len(shape)), zip(own[::-1], shape[::-1], strict=False)
    if any(n != 1 for n in own[:extra]) or any(n not in (1, m) for n, m in pairs):
        raise MismatchError(f"cannot broadcast {name} of shape {own} to shape {shape}")
    return extra


def _broadcastable(array: Array, shape: Ints, name: str) -> Array:
    if array.shape == shape or not (extra := _extra_dims(array.shape, shape, name)):
        return array
    return array.reshape(array.shape[extra:])


def assign(
    target: Array, source: Array, casting: Casting = "unsafe", where: Array | None = None
) -> None:
    """Broadcast, cast and copy. Nothing is written unless all of it can be."""
    if source.dtype != target.dtype:
        if source.size < _CAST_FIRST_ITEMS and where is None:
            source = source.astype(target.dtype, casting=casting)
        elif not np.can_cast(source.dtype, target.dtype, casting):
            raise TypeError(f"cannot cast {source.dtype} to {target.dtype} by the rule {casting!r}")
    cast_into(target, _broadcastable(source, target.shape, "a source"), where)


def set_all(target: Array, source: Any) -> None:
    """Assign as NumPy does."""
    target[...] = source


@planner
def plan_assign(target: Form, source: Form) -> Call:
    """Plan `assign` for a tensor, which must be writable."""
    if not target.is_writable:
        raise ValueError("the tensor is read-only")
    if source.shape:
        refuse_repeated_items(target)
    is_fit = not _extra_dims(source.shape, target.shape, "a source")
    # NumPy copies an overlapping source first, except between vectors with different steps.
    is_safe = len(target.shape) != 1 or source.size == 1 or source.strides == target.strides
    if is_fit and is_safe and source.dtype == target.dtype and is_numpys_copy(target, source):
        return Call(set_all)
    return Call(assign)


@planner
def plan_fill(target: Form) -> Call:
    """Plan the same for a scalar of the tensor's dtype."""
    return plan_assign(target, new_form(target.dtype, ()))


@planner
def plan_copy_in_order(source: Form, dtype: DType, memory_format: Any) -> Call | None:
    """Plan a copy of numbers that PyTorch would make C- or Fortran-ordered; None for any other."""
    size = source.dtype.itemsize
    if not source.size or 1 in source.shape or not (is_number(source.dtype) and is_number(dtype)):
        return None
    if any(stride % size for stride in source.strides):
        return None
    strides, order = copy_order(source.shape, in_items(source.strides, size), memory_format)
    is_reversed = order == tuple(range(len(source.shape)))[::-1]
    target = new_form(dtype, source.shape, in_bytes(strides, dtype.itemsize))
    if order is not None and not is_reversed:
        return None
    if is_numpys_copy(target, source):
        if dtype == source.dtype and order is None:
            return Call(np.ndarray.copy)
        return Call(operator.methodcaller("astype", dtype, "F" if is_reversed else "C"))
    if dtype == source.dtype:
        return Call(
            lambda x: gathered(x.T, recycles=True).T if is_reversed else gathered(x, recycles=True)
        )
    allocate, cast = allocator(target), plan_cast(target, source)

    def run(items: Array) -> Array:
        cast(result := allocate(), items)
        return result

    return Call(run)


def copyto(
    dst: ArrayLike, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Copy `src` into `dst` as `numpy.copyto` does, on all threads. The two may overlap.

    Args:
        dst: A writable array or tensor, of any strides.
        src: Anything that broadcasts to its shape.
        casting: The casts that are allowed, by NumPy's names.
        where: Booleans that broadcast to its shape. Items where they are false keep their values.

    Raises:
        ValueError: `src` does not broadcast, or `dst` is read-only.
        TypeError: The cast is not allowed, or `dst` hands NumPy only a copy of its data.

    >>> square = np.array([[1, 2], [3, 4]])
    >>> js.copyto(square, square.T)
    >>> square.tolist()
    [[1, 3], [2, 4]]
    """
    target = writable_output(dst, "dst")
    if casting not in _CASTINGS:
        raise ValueError(f"casting must be one of {_CASTINGS}, got {casting!r}")
    if type(src) in (int, float, complex):  # these have no dtype: NumPy judges them by value
        source = np.empty((), target.dtype)
        np.copyto(source, src, casting)
    else:
        source = as_ndarray(src, "src")
    if where is True:
        return assign(target, source, casting)
    if (mask := as_ndarray(where, "where", bool)).dtype != bool:
        raise TypeError(f"where has dtype {mask.dtype}, expected bool")
    if mask.shape != target.shape:
        mask = np.broadcast_to(_broadcastable(mask, target.shape, "where"), target.shape)
    return assign(target, source, casting, mask)


@overload
def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, out: None = None
) -> Array: ...
@overload
def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None, *, out: Out) -> Out: ...
def ascontiguousarray(a: Any, dtype: Any = None, *, out: Out | None = None) -> Out | Array:
    """Return a C-contiguous ndarray as `numpy.ascontiguousarray` does, copying on all threads.

    With `out`, the values are written there and `out` is returned.

    Raises:
        ValueError: `out` has another shape, or is read-only.
        TypeError: `out` cannot hold the dtype.

    >>> js.ascontiguousarray(np.eye(2, 3).T).flags.c_contiguous
    True
    """
    array = as_ndarray(a, "a", dtype)
    if dtype is None and out is None and not array.flags.c_contiguous:
        return gathered(array)
    if not array.ndim:
        array = array.reshape(1)
    dtype = array.dtype if dtype is None else fixed_size_dtype(dtype)
    if out is None:
        return (
            array if array.flags.c_contiguous and dtype == array.dtype else converted(array, dtype)
        )
    target = checked_output(out, array.shape, dtype)
    assign(target, array if dtype in (array.dtype, target.dtype) else converted(array, dtype))
    return out


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a column-major ndarray as `numpy.asfortranarray` does, copying on all threads.

    >>> js.asfortranarray([[1, 2], [3, 4]], "f4").strides
    (4, 8)
    """
    array = as_ndarray(a, "a", dtype)
    transposed = array.T
    result = ascontiguousarray(transposed, dtype)
    return array if result is transposed else result.T
