"""A caller's shape, indices and values, checked and made ready for kernels."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, borrowed, for_kernel, integers
from jitstride._dtypes import INDEX_LIMIT, INT16, INT32, INT64, DType, value_dtype
from jitstride._kernels import Array
from jitstride._memory.fresh import LARGE_BYTES, empty
from jitstride._passes import gathered
from jitstride._runtime.machine import require_memory

INDEX_DTYPES = INT32, INT64, INT16


def new_indptr(rows: int, dtype: DType) -> Array:
    """Return an `indptr` of which only the first item is set."""
    if (nbytes := (rows + 1) * dtype.itemsize) > LARGE_BYTES:
        require_memory(nbytes, f"the indptr of {rows} rows")
    indptr = empty(rows + 1, dtype)
    indptr[0] = 0
    return indptr


def checked_shape(shape: Any, may_have_dense_dims: bool = False) -> tuple[int, ...]:
    """Return the shape of a sparse tensor as Python ints."""
    if type(shape) is tuple and len(shape) == 2:
        rows, cols = shape
        if type(rows) is type(cols) is int and 0 <= rows <= INDEX_LIMIT >= cols >= 0:
            return shape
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
    if copy and array.ndim == ndim and array.dtype in INDEX_DTYPES:
        return gathered(array)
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
    bytes_needed = size * 2 if kind == "u" else size
    dtype = INT16 if bytes_needed <= 2 else INT32 if bytes_needed == 4 else INT64
    indices = _own_or_share(array, dtype, copy)
    return borrowed(indices) if not copy and np.may_share_memory(indices, array) else indices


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


def out_of_range(indices: Array, name: str, extent: int, suffix: str = "") -> ValueError:
    """Return the error for the first index outside `range(extent)`."""
    position = int(np.argmax((indices < 0) | (indices >= extent)))
    return ValueError(
        f"{name}[{position}{suffix}] is {indices[position]}, which is out of range: "
        f"expected 0 <= index < {extent}"
    )
