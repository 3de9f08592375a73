"""Copies between plain arrays, with NumPy's rules for broadcasting and casting."""

from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import as_ndarray, checked_output, fixed_size_dtype, writable_output
from jitstride._copy import copy_into, gathered
from jitstride._kernels import Array
from jitstride._strided.layout import MismatchError

Out = TypeVar("Out", bound=ArrayLike)
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


def assign(target: Array, source: Array, casting: Casting = "unsafe") -> None:
    """Broadcast, cast and copy. Nothing is written unless all of it can be."""
    if source.dtype != target.dtype:
        source = source.astype(target.dtype, casting=casting)
    if source.shape != target.shape:
        extra = max(0, source.ndim - target.ndim)
        try:
            source = np.broadcast_to(source.reshape(source.shape[extra:]), target.shape)
        except ValueError:
            message = f"cannot broadcast a source of shape {source.shape} to shape {target.shape}"
            raise MismatchError(message) from None
    copy_into(target, source)


def copyto(dst: ArrayLike, src: ArrayLike, casting: Casting = "same_kind") -> None:
    """Copy `src` into `dst` as `numpy.copyto` does, on all threads. The two may overlap.

    Args:
        dst: A writable array or tensor, of any strides.
        src: Anything that broadcasts to its shape.
        casting: The casts that are allowed, by NumPy's names.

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
    assign(target, source, casting)


@overload
def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, out: None = None
) -> Array: ...
@overload
def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None, *, out: Out) -> Out: ...
def ascontiguousarray(a: Any, dtype: Any = None, *, out: Any = None) -> Any:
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
    if dtype is not None:
        array = array.astype(fixed_size_dtype(dtype), copy=False)
    if out is None:
        return array if array.flags.c_contiguous else gathered(array)
    assign(checked_output(out, array.shape, array.dtype), array)
    return out
