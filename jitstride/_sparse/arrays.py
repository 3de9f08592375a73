"""Reading and allocating the arrays of a sparse tensor."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from jitstride._arrays import INDEX_LIMIT, as_ndarray, for_kernel, integers
from jitstride._copy import gathered
from jitstride._kernels import Array

DType = np.dtype[Any]
INT16, INT32, INT64 = map(np.dtype, ("int16", "int32", "int64"))


class TooLargeError(MemoryError, ValueError):
    """A result that no allocation could hold, refused before one is tried."""


@functools.cache
def memory_bytes() -> int:
    """Return the size of the machine's memory."""
    with contextlib.suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return 2**47


def require_memory(nbytes: int, what: str) -> None:
    """Refuse to build something larger than the machine's memory."""
    if nbytes > memory_bytes():
        raise TooLargeError(
            f"{what} needs {nbytes} bytes ({nbytes / 2**30:.3g} GiB), and this machine has "
            f"{memory_bytes() / 2**30:.3g} GiB of memory"
        )


def index_dtype(largest: int, at_least: DType = INT32) -> DType:
    """Return the narrowest index dtype, from `at_least` up, that holds `largest`."""
    needed = INT16 if largest < 2**15 else INT32 if largest < 2**31 else INT64
    return needed if needed.itemsize > at_least.itemsize else at_least


def new_indptr(rows: int, dtype: DType) -> Array:
    """Return an `indptr` of which only the first item is set."""
    require_memory((rows + 1) * dtype.itemsize, f"the indptr of {rows} rows")
    indptr = np.empty(rows + 1, dtype)
    indptr[0] = 0
    return indptr


def checked_shape(shape: Any, may_have_dense_dims: bool = False) -> tuple[int, ...]:
    """Return the shape of a sparse tensor as Python ints."""
    extents = integers(shape, "shape")
    if len(extents) < 2 or (len(extents) > 2 and not may_have_dense_dims):
        expected = "at least 2" if may_have_dense_dims else "2"
        raise ValueError(f"shape {extents} has {len(extents)} dimensions, expected {expected}")
    for dim, extent in enumerate(extents):
        if not 0 <= extent <= INDEX_LIMIT:
            raise ValueError(f"shape[{dim}] is {extent}, expected 0 to {INDEX_LIMIT}")
    return extents


def _own_or_share(array: Array, dtype: DType, copy: bool) -> Array:
    # A view, so that a later change to the caller's shape or dtype does not reach a kernel.
    return gathered(array) if copy and array.dtype == dtype else for_kernel(array, dtype).view()


def index_array(data: Any, name: str, copy: bool, ndim: int = 1) -> Array:
    """Return indices as contiguous int16, int32 or int64; their range is not yet checked."""
    array = as_ndarray(data, name)
    kind, size = array.dtype.kind, array.itemsize
    if kind not in "iu" and (array.size or hasattr(data, "dtype")):
        raise TypeError(
            f"{name} has dtype {array.dtype}, but indices are integers: "
            f"convert them with np.asarray({name}).astype(np.int64)"
        )
    if array.ndim != ndim:
        raise ValueError(f"{name} has shape {array.shape}, expected {ndim} dimension(s)")
    if kind == "u" and size == 8 and array.size and array.max() > INDEX_LIMIT:
        raise ValueError(f"{name}[{array.argmax()}] is {array.max()}, which is out of range")
    bytes_needed = min(8, max(2, size * 2 if kind == "u" else size))
    return _own_or_share(array, np.dtype(f"i{bytes_needed}"), copy)


def value_dtype(dtype: Any, name: str) -> DType:
    """Return the native form of a dtype that kernels can compute with."""
    result = np.dtype(dtype)
    if result.char not in "?bhilqpBHILQPefdFD" or result.kind not in "biufc":
        raise TypeError(
            f"{name} has dtype {result}: expected bool, an integer, float16/32/64 or complex64/128"
        )
    return np.dtype(result.name)


def value_array(data: Any, shape: tuple[int, ...], copy: bool) -> Array:
    """Return values of the given shape as a contiguous, writable array."""
    array = as_ndarray(data, "values")
    dtype = value_dtype(array.dtype, "values")
    if array.shape != shape:
        if array.shape != (0,) or shape[0]:
            raise ValueError(
                f"values has shape {array.shape}, expected {shape}: one for each entry"
            )
        array = array.reshape(shape)
    return _own_or_share(array, dtype, copy or not array.flags.writeable)


def raw_items(values: Array) -> Array:
    """View values as one dtype per item size, for kernels that only move them."""
    return values.view(np.complex128 if values.itemsize == 16 else f"i{values.itemsize}")


def out_of_range(indices: Array, name: str, extent: int, suffix: str = "") -> ValueError:
    """Return the error for the first index outside `range(extent)`."""
    position = int(np.argmax((indices < 0) | (indices >= extent)))
    return ValueError(
        f"{name}[{position}{suffix}] is {indices[position]}, which is out of range: "
        f"expected 0 <= index < {extent}"
    )


def check_given(parts: dict[str, Any], whole_name: str, whole: Any, expected: type) -> None:
    """Require either all of a constructor's parts, or a whole tensor alone."""
    missing = [name for name, part in parts.items() if part is None]
    if whole is None:
        if missing:
            raise TypeError(f"{expected.__name__} is missing {', '.join(missing)}")
    elif not isinstance(whole, expected):
        raise TypeError(f"{whole_name} must be a {expected.__name__}, got {type(whole).__name__}")
    elif len(missing) < len(parts):
        raise TypeError(f"give either {whole_name} or {', '.join(parts)}, not both")
