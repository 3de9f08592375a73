"""Selecting entries. Each function returns a pattern and the positions of its values."""

import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._kernels import Array
from jitstride._kernels.segments import accumulate, count_in_segments, number_segments
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import index_dtype, new_indptr, require_memory
from jitstride._sparse.pattern import CooPattern, CsrPattern, Pattern
from jitstride._strided.views import position

Selector = int | range | Array


def read_selector(key: Any, dim: int, extent: int) -> Selector:
    """Return an index, the range of a slice, or the positions in an index array or a mask."""
    if isinstance(key, slice):
        return range(*key.indices(extent))
    if isinstance(key, int) and not isinstance(key, bool):
        return position(key, dim, extent)
    array = np.asarray(key) if key is None else as_ndarray(key, "an index")
    if array.ndim == 0 and array.dtype.kind in "iu":
        return position(operator.index(array), dim, extent)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise IndexError(f"index {key!r} is not an integer, a slice, or a 1-D index array or mask")
    if array.dtype.kind == "b":
        if array.size != extent:
            raise IndexError(f"a mask of {array.size} items cannot index an extent of {extent}")
        return np.flatnonzero(array)
    if array.size:
        position(int(array.min()), dim, extent)
        position(int(array.max()), dim, extent)
    indices = array.astype(np.intp)
    indices[indices < 0] += extent
    return indices


def _indptr_of(lengths: Array) -> Array:
    indptr = new_indptr(lengths.size, np.dtype(np.intp))
    indptr[1:] = lengths
    total = accumulate(indptr)
    require_memory(total * indptr.itemsize, f"a selection of {total} entries")
    return indptr


def _ranges(indptr: Array, starts: Array) -> Array:
    positions = np.empty(indptr[-1], np.intp)
    count_in_segments(tasks_for(positions.size), indptr, starts.astype(np.intp), positions)
    return positions


def _narrowed(indptr: Array, like: CsrPattern) -> Array:
    return indptr.astype(index_dtype(indptr[-1], like.indptr.dtype), copy=False)


def select_rows(pattern: CsrPattern, rows: range | Array) -> tuple[CsrPattern, Array]:
    """Take rows in any order, with repeats."""
    if isinstance(rows, range):
        rows = rows.start + np.arange(len(rows)) * (rows.step if len(rows) > 1 else 0)
    starts = pattern.indptr[rows]
    indptr = _indptr_of(pattern.indptr[rows + 1] - starts)
    positions = _ranges(indptr, starts)
    shape, cols = (rows.size, pattern.shape[1]), pattern.cols[positions]
    return CsrPattern(_narrowed(indptr, pattern), cols, shape, pattern.is_canonical), positions


def select_cols(pattern: CsrPattern, cols: range | Array) -> tuple[CsrPattern, Array]:
    """Take columns in any order, with repeats."""
    old = pattern.cols.astype(np.intp)
    if isinstance(cols, range):
        step = cols.step if len(cols) > 1 else 1
        new, remainder = np.divmod(old - cols.start, step)
        is_kept = (remainder == 0) & (new >= 0) & (new < len(cols))
        ends, positions = _indptr_of(is_kept), np.flatnonzero(is_kept)
        new, keeps_order = new[positions], step > 0
    else:
        order = np.argsort(cols, kind="stable")
        if pattern.shape[1] <= pattern.nnz + cols.size:
            table = _indptr_of(np.bincount(cols, minlength=pattern.shape[1]))
            firsts, lasts = table[old], table[old + 1]
        else:
            firsts, lasts = (np.searchsorted(cols[order], bound) for bound in (old, old + 1))
        ends = _indptr_of(lasts - firsts)
        positions = np.empty(ends[-1], np.intp)
        number_segments(tasks_for(positions.size), ends, positions)
        new, keeps_order = order[_ranges(ends, firsts)], bool(np.all(cols[1:] >= cols[:-1]))
    indptr, shape = _narrowed(ends[pattern.indptr], pattern), (pattern.shape[0], len(cols))
    new = new.astype(index_dtype(len(cols) - 1, pattern.cols.dtype))
    return CsrPattern(indptr, new, shape, pattern.is_canonical and keeps_order), positions


def select_entries(pattern: Pattern, is_kept: Array) -> tuple[Pattern, Array]:
    """Take the entries that a mask marks."""
    positions = np.flatnonzero(is_kept)
    cols = pattern.cols[positions]
    if isinstance(pattern, CooPattern):
        return CooPattern(pattern.rows[positions], cols, pattern.shape), positions
    indptr = _narrowed(_indptr_of(is_kept)[pattern.indptr], pattern)
    return CsrPattern(indptr, cols, pattern.shape, pattern.is_canonical), positions


def nonzero_pattern(is_stored: Array) -> CsrPattern:
    """Return the pattern of the true items in a boolean matrix."""
    height, width = is_stored.shape
    lengths = np.count_nonzero(is_stored, axis=1)
    indptr = _indptr_of(lengths)
    cols = np.flatnonzero(is_stored)
    cols -= np.repeat(np.arange(height) * width, lengths)
    indptr, cols = indptr.astype(index_dtype(cols.size)), cols.astype(index_dtype(width - 1))
    return CsrPattern(indptr, cols, (height, width), True)
