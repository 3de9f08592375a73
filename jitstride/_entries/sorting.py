"""Sort entries into CSR rows with ascending columns, leaving duplicates in their input order.

This plans the bucket sort of `_kernels/sparse/compress.py`, and takes short cuts for entries that
are compressed, or sorted by row or by column already.
"""

from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import INT64, index_dtype, raw_items
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, CsrPattern, Pattern
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import compress
from jitstride._kernels.sparse.sort import KEY_PADDING, sort_rows
from jitstride._memory.fresh import empty, touched
from jitstride._passes import copy_into, gathered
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
    may_repeat: bool = True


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


class _Bins(NamedTuple):
    triplets: Any
    shift: int  # a bin has `2 ** shift` rows
    starts: Array
    limit: int  # a bin with more entries has been sorted already


def _sort_bins(bins: _Bins, shares: Array, out: Csr) -> int:
    """Return the number of duplicates in the bins that this sorts."""
    (triplets, shift, starts, limit), size = bins, shares.item(-1) + KEY_PADDING
    scratch = np.empty(size, out.cols.dtype), np.empty(size, out.values.dtype)
    arguments = triplets, (shift, limit), starts, shares, scratch, out
    compress.sort_bins(len(shares) - 1, *arguments, repeats := np.zeros(1, INT64))
    return repeats.item()


def _suits_transposing(pattern: CooPattern) -> bool:
    if pattern.survey.col_descents or not pattern.survey.descents:
        return False
    is_plain = pattern.rows.dtype == pattern.cols.dtype and max(pattern.shape) <= pattern.nnz
    return is_plain and pattern.by_row.reach <= _CACHED_ROWS


def _transposed(pattern: CooPattern, payload: Array) -> SortedRows:
    """Entries sorted by column are the CSR form of the transpose, so one counting sort suffices."""
    rows = for_kernel(pattern.rows, pattern.rows.dtype)
    indptr = new_indptr(pattern.shape[1], index_dtype(pattern.nnz, rows.dtype))
    compress.compress_sorted_rows(tasks_for(pattern.nnz), pattern.cols, 0, 0, indptr)
    columns = CsrPattern(indptr, rows, pattern.shape[::-1], False)
    columns.by_col = pattern.by_row
    result = transposed_rows(Entries(columns, payload))
    return SortedRows(*result.pattern.arrays, result.values, pattern.has_duplicates is not False)


def _sort_compressed(pattern: CsrPattern, payload: Array, tasks: int) -> SortedRows:
    cols, moved = empty(pattern.nnz, pattern.cols.dtype), empty(pattern.nnz, payload.dtype)
    indptr, repeats = gathered(pattern.indptr), np.zeros(1, INT64)
    rows, out = Csr(indptr, pattern.cols, raw_items(payload)), Csr(indptr, cols, raw_items(moved))
    sort_rows(tasks, rows, out, repeats)
    return SortedRows(indptr, cols, moved, repeats.item() > 0)


def sort_entries(given: Pattern, payload: Array) -> SortedRows:
    """Sort entries by row and column. COO's arrays are not copied if they were in order already."""
    if type(given) is CsrPattern and not given.has_hubs(tasks := tasks_for(given.work + given.nnz)):
        return _sort_compressed(given, payload, tasks)
    pattern = given.triplets()
    (height, width), nnz = pattern.shape, pattern.nnz
    if _suits_transposing(pattern):
        return _transposed(pattern, payload)
    indptr = new_indptr(height, index_dtype(nnz, pattern.rows.dtype))
    tasks = tasks_for(nnz, per_thread=1)
    if not pattern.survey.descents:
        compress.compress_sorted_rows(tasks, pattern.rows, 0, 0, indptr)
        cols = for_kernel(pattern.cols, pattern.cols.dtype)
        return SortedRows(indptr, cols, payload, pattern.survey.repeats > 0)

    triplets = pattern.rows, pattern.cols, raw_items(payload)
    if tasks == 1 and nnz <= _LEAST_SHARED_BIN and pattern.cols.flags.c_contiguous:  # one bin
        bins = _Bins(triplets, (height - 1).bit_length(), np.array((0, nnz)), nnz)
        out = np.empty(nnz, pattern.cols.dtype), np.empty(nnz, triplets[2].dtype)
        repeats = _sort_bins(bins, np.array(((0, 0), (1, nnz))), Csr(indptr, *out))
        return SortedRows(indptr, out[0], out[1].view(payload.dtype), repeats > 0)

    shift = ((height - 1) // min(1 << _BIN_BITS, max(2, nnz // _BIN_ENTRIES))).bit_length()
    binned = _room_for(triplets)
    starts = _deal(triplets, _ROWS, shift, ((height - 1) >> shift) + 1, binned)
    bins = _Bins(binned, shift, starts, max(nnz // tasks, _LEAST_SHARED_BIN))
    # A bin with more than one thread's share, as around a hub, is sorted by them all.
    sizes = np.diff(starts)
    for b in (shared := np.flatnonzero(sizes > bins.limit).tolist()):
        own = tuple(array[starts[b] : starts[b + 1]] for array in binned)
        _sort_on_all_threads(own, shift, (width - 1).bit_length())
        pointers = indptr[b << shift : ((b + 1) << shift) + 1]
        compress.compress_sorted_rows(tasks, own[0], b << shift, int(starts[b]), pointers)
        sizes[b] = 0
    shares = _share_bins(sizes, tasks_for(nnz, _SORT_TASKS_PER_THREAD))
    repeats = _sort_bins(bins, shares, Csr(indptr, *binned[1:]))
    return SortedRows(indptr, binned[1], binned[2].view(payload.dtype), bool(repeats or shared))
