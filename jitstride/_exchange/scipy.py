"""SciPy's sparse arrays and matrices."""

import functools
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, read_only
from jitstride._entries import layouts
from jitstride._entries.checks import index_array
from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._exchange import common_indices
from jitstride._kernels import Array
from jitstride._optional import require
from jitstride._passes import gathered


def is_scipy_sparse(matrix: Any) -> bool:
    """Return whether this is a SciPy sparse array or matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(matrix))


def is_scipy_matrix(matrix: Any) -> bool:
    """Return whether this is of one of the old classes, for which `*` is the matrix product."""
    return is_scipy_sparse(matrix) and isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)


def _used_arrays(m: Any) -> tuple[Array, Array, Array]:
    """SciPy allows spare room after the last entry."""
    indptr, indices, data = m.indptr, m.indices, m.data
    if (
        type(indptr) is type(indices) is type(data) is np.ndarray
        and indptr.size
        and indptr.item(-1) == indices.size == data.size
    ):
        return indptr, indices, data
    indptr = index_array(indptr, "indptr", copy=False)
    used = slice(max(0, int(indptr[-1])) if indptr.size else 0)
    indices, data = np.atleast_1d(as_ndarray(indices, "indices"), as_ndarray(data, "data"))
    return indptr, indices[used], data[used]


def _narrow_indices(indices: list[Any], extent: int) -> Array:
    array = index_array(indices, "indices", copy=False)
    fits = extent < 2**31 and (not array.size or 0 <= array.min() <= array.max() < extent)
    return array.astype(np.int32) if fits else array


def _from_lists(m: Any) -> Entries:
    lengths = [len(row) for row in m.rows]
    if lengths != [len(row) for row in m.data]:
        raise ValueError("the lists in rows and in data differ in length")
    indptr = _narrow_indices([0, *itertools.accumulate(lengths)], sum(lengths) + 1)
    cols, values = (list(itertools.chain.from_iterable(lists)) for lists in (m.rows, m.data))
    arrays = indptr, _narrow_indices(cols, m.shape[1]), np.array(values, m.dtype)
    return layouts.compressed_rows(*arrays, m.shape, copy=False)


def _from_dictionary(m: Any) -> Entries:
    if not all(isinstance(key, tuple) and len(key) == 2 for key in m.keys()):  # noqa: SIM118
        raise ValueError("each key must be a row and a column")
    rows, cols = ([key[axis] for key in m.keys()] for axis in (0, 1))  # noqa: SIM118
    arrays = *map(_narrow_indices, (rows, cols), m.shape), np.array(list(m.values()), m.dtype)
    return canonical_csr(layouts.triplets(arrays[0], arrays[1], arrays[2], m.shape, copy=False))


def from_scipy(m: Any, copy: bool) -> Entries:
    """Return COO as COO, and any other format as CSR."""
    if m.ndim != 2:
        raise ValueError(f"expected a 2-D sparse array, got shape {m.shape}")
    match m.format:
        case "csr":
            return layouts.compressed_rows(*_used_arrays(m), m.shape, copy)
        case "coo":
            return layouts.triplets(m.row, m.col, m.data, m.shape, copy)
        case "csc":
            return layouts.compressed_cols(*_used_arrays(m), m.shape)
        case "bsr":
            return layouts.compressed_blocks(*_used_arrays(m), m.shape)
        case "dia":
            return layouts.padded_diagonals(m.offsets, m.data, m.shape)
        case "lil":
            return _from_lists(m)
        case "dok":
            return _from_dictionary(m)
    return from_scipy(m.tocsr(), copy)  # a subclass's own format, whose arrays we cannot know


@functools.cache
def _model(format: str) -> Any:
    return getattr(require("scipy.sparse", "scipy"), f"{format}_array")((1, 1))


def _new_array(format: str, indices: Sequence[Array], values: Array, shape: tuple[int, int]) -> Any:
    """Return SciPy's array over checked arrays. Its constructor would take 8 microseconds more."""
    if values.dtype.char == "e":
        raise TypeError("SciPy has no float16 sparse arrays: call astype(np.float32) first")
    model, (major, minor) = _model(format), indices
    fields = {"data": values, "_shape": shape}
    if format == "coo":
        fields.update(coords=(major, minor), has_canonical_format=False)
    else:
        fields.update(indptr=major, indices=minor)
    if not fields.keys() <= vars(model).keys():  # a release that holds them in another way
        parts = ((major, minor),) if format == "coo" else (minor, major)
        return type(model)((values, *parts), shape)
    result = object.__new__(type(model))
    result.__dict__ = vars(model) | fields
    return result


def to_csc(matrix: Entries) -> Any:
    """Return a canonical `csc_array` with arrays of its own."""
    pattern, values = canonical_csr(matrix.transposed())
    is_shared = values is matrix.values
    indices = common_indices(pattern, copy=is_shared)
    result = _new_array("csc", indices, gathered(values) if is_shared else values, matrix.shape)
    result.has_canonical_format = True
    return result


def to_scipy(matrix: Entries, copy: bool) -> Any:
    """Return a `csr_array`, a `coo_array`, or for transposed CSR a `csc_array`."""
    pattern, values = matrix
    if pattern.is_transposed:
        return to_scipy(matrix.transposed(), copy).T
    # SciPy sorts CSR rows in place, which would part shared values from their indices.
    copy = copy or (pattern.is_compressed and not pattern.is_canonical)
    indices = common_indices(pattern, copy)
    if not copy:
        indices = [*map(read_only, indices)]
    values = gathered(values) if copy else values.view()
    return _new_array("csr" if pattern.is_compressed else "coo", indices, values, pattern.shape)
