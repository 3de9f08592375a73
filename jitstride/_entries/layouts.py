"""Entries from the raw arrays of each storage layout. Nothing about those is trusted."""

import math
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._dtypes import index_dtype, value_dtype
from jitstride._entries import construct
from jitstride._entries.checks import INDEX_DTYPES, checked_shape, index_array, value_array
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, CsrPattern
from jitstride._kernels import Array
from jitstride._memory.recycling import holder_of

_COPIED_ITEMS = 4096  # copying fewer takes less time than marking them as borrowed


def compressed_rows(indptr: Any, indices: Any, values: Any, shape: Any, copy: bool) -> Entries:
    """Check CSR. Extents after the second are those of dense blocks of values."""
    shape = checked_shape(shape, may_have_dense_dims=True)
    arrays = index_array(indptr, "indptr", copy), index_array(indices, "indices", copy)
    pattern = CsrPattern.checked(*arrays, shape[:2])
    return Entries(pattern, value_array(values, (pattern.nnz, *shape[2:]), copy))


def compressed_cols(indptr: Any, indices: Any, values: Any, shape: Any) -> Entries:
    """Check CSC, and return it as canonical CSR."""
    is_small = getattr(values, "size", math.inf) < _COPIED_ITEMS
    transpose = compressed_rows(indptr, indices, values, checked_shape(shape)[::-1], is_small)
    return canonical_csr(transpose.transposed())


def compressed_blocks(indptr: Any, indices: Any, values: Any, shape: Any) -> Entries:
    """Check BSR, and return it as CSR."""
    (rows, cols), blocks = checked_shape(shape), as_ndarray(values, "values")
    if blocks.ndim != 3 or 0 in blocks.shape[1:]:
        raise ValueError(f"values has shape {blocks.shape}, expected a list of 2-D blocks")
    _, height, width = blocks.shape
    if rows % height or cols % width:
        raise ValueError(f"shape {(rows, cols)} is not made of whole {height} x {width} blocks")
    grid = rows // height, cols // width, height, width
    return construct.from_blocks(compressed_rows(indptr, indices, blocks, grid, copy=False))


def padded_diagonals(offsets: Any, values: Any, shape: Any) -> Entries:
    """Check DIA, and return its non-zero items as canonical CSR."""
    (rows, cols), data = checked_shape(shape), as_ndarray(values, "values")
    shifts = as_ndarray(offsets, "offsets")
    if shifts.ndim != 1 or (shifts.size and shifts.dtype.kind not in "iu"):
        raise ValueError(f"offsets is {shifts!r}, expected a list of integers")
    if data.ndim != 2 or len(data) != shifts.size:
        raise ValueError(f"values has shape {data.shape}, expected a row for each offset")
    # A diagonal may miss the matrix, but SciPy would wrap around one beyond its index dtype.
    limits, listed, seen = np.iinfo(index_dtype(max(rows, cols))), shifts.tolist(), set()
    for position, shift in enumerate(listed):
        if shift in seen or not limits.min <= shift <= limits.max:
            fault = "repeated" if shift in seen else f"out of range for shape {(rows, cols)}"
            raise ValueError(f"offsets[{position}] is {shift}, which is {fault}")
        seen.add(shift)
    data = for_kernel(data, value_dtype(data.dtype, "values"))
    return construct.from_padded_diagonals(listed, data, (rows, cols))


def triplet_pattern(rows: Any, cols: Any, shape: Any, copy: bool) -> CooPattern:
    """Check separate row and column arrays."""
    height, width = checked_shape(shape)
    arrays = index_array(rows, "rows", copy), index_array(cols, "cols", copy)
    return CooPattern.checked(*arrays, (height, width))


def triplets(rows: Any, cols: Any, values: Any, shape: Any, copy: bool) -> Entries:
    """Check COO with separate row and column arrays."""
    pattern = triplet_pattern(rows, cols, shape, copy)
    return Entries(pattern, value_array(values, (pattern.nnz,), copy))


def _unpickled_indices(data: Any, name: str) -> Array:
    """Indices that lie in `bytes` cannot change. Others may lie in a buffer that gets reused."""
    is_long = type(data) is np.ndarray and data.ndim == 1 and data.size >= _COPIED_ITEMS
    is_frozen = is_long and not data.flags.writeable and type(holder_of(data)) is bytes
    if is_frozen and data.dtype in INDEX_DTYPES:
        return for_kernel(data, data.dtype)
    return index_array(data, name, copy=True)


def unpickled(
    kind: type[CsrPattern | CooPattern], major: Any, cols: Any, values: Any, shape: Any
) -> Entries:
    """Check the arrays of a pickle, and keep them without a copy where that is safe."""
    shape = checked_shape(shape, may_have_dense_dims=kind is CsrPattern)
    arrays = _unpickled_indices(major, "the rows"), _unpickled_indices(cols, "the columns")
    pattern = kind.checked(*arrays, shape[:2])
    return Entries(pattern, value_array(values, (pattern.nnz, *shape[2:]), copy=False))


def _index_pairs(indices: Any, copy: bool) -> Array:
    """Return (nnz, 2) indices. Unless they are shared, each column is contiguous."""
    array = as_ndarray(indices, "indices")
    if not array.size and not hasattr(indices, "dtype"):
        array = array.astype(np.int64)
    if array.shape == (0,):
        array = array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] != 2:
        is_flipped = array.ndim == 2 and len(array) == 2
        advice = ": transpose them, or use COOTensor.from_triplets" if is_flipped else ""
        raise ValueError(f"indices has shape {array.shape}, expected (nnz, 2){advice}")
    if not copy and array.flags.c_contiguous:
        return index_array(array, "indices", copy, ndim=2)
    return index_array(array.T, "indices", copy, ndim=2).T


def pairs(indices: Any, values: Any, shape: Any, copy: bool) -> Entries:
    """Check COO with one (nnz, 2) array of indices."""
    height, width = checked_shape(shape)
    array = _index_pairs(indices, copy)
    pattern = CooPattern.checked(array[:, 0], array[:, 1], (height, width), array)
    return Entries(pattern, value_array(values, (pattern.nnz,), copy))
