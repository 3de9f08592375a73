"""Between entries and dense arrays."""

import math

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import INT32, kernel_view, value_dtype
from jitstride._entries.build import Target, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._kernels.sparse import construct
from jitstride._kernels.sparse.densify import densify_compressed, densify_triplets
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

# The C library maps an allocation this large afresh, so its zeros cost nothing until touched.
_FRESH_PAGES_FROM_BYTES = 32 << 20
_ITEMS_PER_WORK = 2
_CLEARED_BYTES = 32  # in the time that one entry takes


def to_dense(matrix: Entries, dense: Array | None = None) -> Array:
    """Write every element to a contiguous array of the values' dtype, or to a new one."""
    (pattern, values), is_fresh = matrix, False
    if dense is None:
        shape = pattern.shape + values.shape[1:]
        if (nbytes := math.prod(shape) * values.itemsize) >= _FRESH_PAGES_FROM_BYTES:
            require_memory(nbytes, f"a dense array of shape {shape}")
            is_fresh = pattern.is_canonical
        dense = (np.zeros if is_fresh else np.empty)(shape, values.dtype)
    if not dense.size:
        return dense
    tasks, out = tasks_for(values.size + dense.nbytes // _CLEARED_BYTES, 1), kernel_view(dense)
    if values.ndim > 1:
        values, out = values.reshape(-1), out.reshape(len(out), -1)
    if pattern.is_compressed:
        arrays = *pattern.arrays, kernel_view(values)
        densify_compressed(tasks, arrays, out, out.shape[1] // pattern.shape[1], is_fresh)
    else:
        listed = pattern.triplets()
        arrays = *listed.arrays, kernel_view(values)
        densify_triplets(tasks, arrays, listed.survey.row_bounds, out, is_fresh)
    return dense


def holds_nonzero(values: Array, sparse_dims: int) -> Array:
    """Return which blocks of the trailing dimensions hold anything but zeros."""
    return np.asarray(values.any(tuple(range(sparse_dims, values.ndim))))


def from_dense(dense: Array, name: str) -> Entries:
    """Return the non-zero elements as canonical CSR. Dimensions after the second stay dense."""
    dtype = value_dtype(dense.dtype, name)
    if dense.ndim > 2:
        is_stored = holds_nonzero(dense, 2)
        return from_dense(is_stored, name).with_values(
            np.ascontiguousarray(dense[is_stored], dtype)
        )
    if dense.flags.f_contiguous and not dense.flags.c_contiguous:
        return transposed_rows(from_dense(dense.T, name))
    if dense.dtype != dtype or not dense.flags.aligned:
        dense = for_kernel(dense, dtype)
    target = Target((dense.shape[0], dense.shape[1]), dtype, (INT32, INT32))
    work = dense.size // _ITEMS_PER_WORK
    return count_then_fill(construct.from_dense, kernel_view(dense), target, work, most=dense.size)
