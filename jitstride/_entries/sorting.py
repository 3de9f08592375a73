"""Sort COO entries into CSR rows with ascending columns, leaving duplicates in their input order.

This plans the bucket sort of `_kernels/sparse/compress.py`, and takes short cuts for entries that
are sorted by row or by column already.
"""

from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import index_dtype, raw_items
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, CsrPattern
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._kernels.sparse import compress
from jitstride._kernels.sparse.sort import KEY_PADDING
from jitstride._memory.fresh import empty, touched
from jitstride._passes import copy_into
from jitstride._runtime.threads import tasks_for

_BIN_ENTRIES = 8192  # a bin and its scratch fit in L2
_BIN_BITS = 10  # so few bins keep the cache lines that are being written in L2
_DIGIT_BITS = 7  # with more bins, each of many tasks would write only parts of cache lines
_LEAST_SHARED_BIN = 4 * _BIN_ENTRIES
_SORT_TASKS_PER_THREAD = 4
_CACHED_ROWS = 1 << 18  # entries that scatter further are better dealt into bins first
_ROWS, _COLS = 0, 1


class SortedRows(NamedTuple):
    """CSR arrays whose columns ascend within each row, duplicates in input order."""

    indptr: Array
    cols: Array
    payload: Array


def _room_for(triplets: Any) -> Any:
    return tuple(touched(empty(array.size, array.dtype)) for array in triplets)


def _deal(source: Any, key: int, shift: int, bins: int, target: Any) -> Array:
    """Do one stable counting sort of triplets, on the bits of index `key` from `shift` on.

    Return where each of the `bins` starts in `target`.
    """
    tasks = tasks_for(source[0].size, per_thread=1)
    digit = (shift, (1 << (bins - 1).bit_length()) - 1)
    places, starts = np.empty((tasks, bins), np.intp), np.empty(bins + 1, np.intp)
    compress.count_bins(tasks, source[key], digit, places)
    compress.place_bins(places, starts)
    source, target = ((arrays[key], arrays[1 - key], arrays[2]) for arrays in (source, target))
    compress.fill_bins(tasks, source, digit, places, target)
    return starts


def _sort_on_all_threads(triplets: Any, row_bits: int, col_bits: int) -> None:
    """Radix-sort triplets in place: by column, and then by the low `row_bits` of the row."""
    source, target = triplets, _room_for(triplets)
    for key, bits in ((_COLS, col_bits), (_ROWS, row_bits)):
        for shift in range(0, bits, _DIGIT_BITS):
            _deal(source, key, shift, 1 << min(_DIGIT_BITS, bits - shift), target)
            source, target = target, source
    for pair in zip(triplets, source, strict=True) if source is not triplets else ():
        copy_into(*pair)


def _share_bins(sizes: Array, tasks: int) -> Array:
    """Return each task's first bin and scratch offset; its scratch holds its largest bin."""
    starts = sizes.cumsum() - sizes
    firsts = np.unique(np.searchsorted(starts, np.arange(tasks) * sizes.sum() // tasks))
    firsts = firsts[firsts < sizes.size]
    scratch_ends = np.maximum.reduceat(sizes, firsts).cumsum()
    return np.column_stack([np.append(firsts, sizes.size), np.append(0, scratch_ends)])


def _suits_transposing(pattern: CooPattern) -> bool:
    is_plain = pattern.rows.dtype == pattern.cols.dtype and max(pattern.shape) <= pattern.nnz
    is_local = pattern.by_row.reach <= _CACHED_ROWS
    return pattern.is_sorted_by_col and not pattern.is_sorted and is_plain and is_local


def _transposed(pattern: CooPattern, payload: Array) -> SortedRows:
    """Entries sorted by column are the CSR form of the transpose, so one counting sort suffices."""
    rows = for_kernel(pattern.rows, pattern.rows.dtype)
    indptr = new_indptr(pattern.shape[1], index_dtype(pattern.nnz, rows.dtype))
    compress.compress_sorted_rows(tasks_for(pattern.nnz), pattern.cols, 0, 0, indptr)
    columns = CsrPattern(indptr, rows, pattern.shape[::-1], False, pattern.by_row)
    result = transposed_rows(Entries(columns, payload))
    return SortedRows(*result.pattern.arrays, result.values)


def sort_entries(pattern: CooPattern, payload: Array) -> SortedRows:
    """Sort entries by row and column. Arrays that were in order already are not copied."""
    (height, width), nnz = pattern.shape, pattern.nnz
    if _suits_transposing(pattern):
        return _transposed(pattern, payload)
    indptr = new_indptr(height, index_dtype(nnz, pattern.rows.dtype))
    tasks = tasks_for(nnz, per_thread=1)
    if pattern.is_sorted:
        compress.compress_sorted_rows(tasks, pattern.rows, 0, 0, indptr)
        return SortedRows(indptr, for_kernel(pattern.cols, pattern.cols.dtype), payload)

    shift = ((height - 1) // min(1 << _BIN_BITS, max(2, nnz // _BIN_ENTRIES))).bit_length()
    triplets = pattern.rows, pattern.cols, raw_items(payload)
    starts = _deal(
        triplets, _ROWS, shift, ((height - 1) >> shift) + 1, binned := _room_for(triplets)
    )

    limit, sort_tasks = max(nnz // tasks, _LEAST_SHARED_BIN), tasks_for(nnz, _SORT_TASKS_PER_THREAD)
    if sort_tasks == 1 and nnz <= _LEAST_SHARED_BIN:  # planning would outlast the sort
        shares = np.array([[0, 0], [starts.size - 1, nnz]], np.intp)
    else:
        # A bin with more than one thread's share, as around a hub, is sorted by them all.
        sizes = np.diff(starts)
        for b in np.flatnonzero(sizes > limit).tolist():
            own = tuple(array[starts[b] : starts[b + 1]] for array in binned)
            _sort_on_all_threads(own, shift, (width - 1).bit_length())
            pointers = indptr[b << shift : ((b + 1) << shift) + 1]
            compress.compress_sorted_rows(tasks, own[0], b << shift, int(starts[b]), pointers)
            sizes[b] = 0
        shares = _share_bins(sizes, sort_tasks)
    scratch = tuple(np.empty(shares[-1, 1] + KEY_PADDING, array.dtype) for array in binned[1:])
    compress.sort_bins(len(shares) - 1, binned, (shift, limit), starts, shares, scratch, indptr)
    return SortedRows(indptr, binned[1], binned[2].view(payload.dtype))
