"""Copies between plain arrays, with NumPy's rules for broadcasting and casting."""

from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, checked_output, fixed_size_dtype, writable_output
from jitstride._kernels import Array
from jitstride._passes import cast_into, converted, gathered
from jitstride._strided.layout import MismatchError

Out = TypeVar("Out", bound=ArrayLike)
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
_CAST_FIRST_ITEMS = 8192  # so that a broadcast does not cast each of them again and again


def _broadcast(array: Array, shape: tuple[int, ...], name: str) -> Array:
    if array.shape == shape:
        return array
    extra = max(0, array.ndim - len(shape))
    try:
        return np.broadcast_to(array.reshape(array.shape[extra:]), shape)
    except ValueError:
        message = f"cannot broadcast {name} of shape {array.shape} to shape {shape}"
        raise MismatchError(message) from None


def assign(
    target: Array, source: Array, casting: Casting = "unsafe", where: Array | None = None
) -> None:
    """Broadcast, cast and copy. Nothing is written unless all of it can be."""
    if source.dtype != target.dtype:
        if source.size < _CAST_FIRST_ITEMS and where is None:
            source = source.astype(target.dtype, casting=casting)
        elif not np.can_cast(source.dtype, target.dtype, casting):
            raise TypeError(f"cannot cast {source.dtype} to {target.dtype} by the rule {casting!r}")
    cast_into(target, _broadcast(source, target.shape, "a source"), where)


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
    return assign(target, source, casting, _broadcast(mask, target.shape, "where"))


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
