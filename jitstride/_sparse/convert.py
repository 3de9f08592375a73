"""Any pattern and its values to canonical form: sorted, with duplicates summed in input order."""

from typing import NamedTuple

import numpy as np

from jitstride._arrays import for_kernel, kernel_view
from jitstride._copy import gathered
from jitstride._kernels import Array, compress, duplicates
from jitstride._kernels.segments import accumulate
from jitstride._kernels.sort import KEY_PADDING
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import index_dtype, new_indptr, raw_items
from jitstride._sparse.pattern import CooPattern, CsrPattern, Order, Pattern

_BIN_ENTRIES = 8192  # a bin and its scratch fit in L2
_MAX_BINS = 1024  # the lines that the bins are being written at fit in L2
_SORT_TASKS_PER_THREAD = 4
_HYPERSPARSE_ROWS = 8  # for each entry; beyond this an indptr costs more than sorting the rows


class SortedRows(NamedTuple):
    """CSR arrays whose columns ascend within each row, duplicates in input order."""

    indptr: Array
    cols: Array
    payload: Array


def sort_entries(pattern: CooPattern, payload: Array) -> SortedRows:
    """Sort entries by row and column. Arrays that were in order already are not copied."""
    indptr = new_indptr(pattern.shape[0], index_dtype(pattern.nnz, pattern.rows.dtype))
    tasks = tasks_for(pattern.nnz, per_thread=1)
    if pattern.order is not Order.ANY:
        compress.compress_sorted_rows(tasks, pattern.rows, indptr)
        return SortedRows(indptr, for_kernel(pattern.cols, pattern.cols.dtype), payload)

    wanted_bins = min(_MAX_BINS, max(2, pattern.nnz // _BIN_ENTRIES))
    shift = ((pattern.shape[0] - 1) // wanted_bins).bit_length()
    counts = np.zeros((tasks, ((pattern.shape[0] - 1) >> shift) + 1), np.intp)
    compress.count_bins(tasks, pattern.rows, shift, counts)
    # Bin by bin, and within a bin task by task, which keeps the input order.
    places = counts.T.cumsum().reshape(-1, tasks).T - counts
    bin_starts = np.append(places[0], pattern.nnz)
    triplets = pattern.rows, pattern.cols, raw_items(payload)
    binned = tuple(np.empty(pattern.nnz, array.dtype) for array in triplets)
    compress.fill_bins(tasks, triplets, shift, np.ascontiguousarray(places), binned)

    shares = _share_bins(bin_starts, tasks_for(pattern.nnz, _SORT_TASKS_PER_THREAD))
    scratch = tuple(np.empty(shares[-1, 1] + KEY_PADDING, array.dtype) for array in binned[1:])
    compress.sort_bins(len(shares) - 1, binned, shift, bin_starts, shares, scratch, indptr)
    return SortedRows(indptr, binned[1], binned[2].view(payload.dtype))


def _share_bins(bin_starts: Array, tasks: int) -> Array:
    """Return each task's first bin and scratch offset; its scratch holds its largest bin."""
    sizes = np.diff(bin_starts)
    firsts = np.unique(np.searchsorted(bin_starts, np.arange(tasks) * bin_starts[-1] // tasks))
    firsts = firsts[firsts < sizes.size]
    scratch_ends = np.maximum.reduceat(sizes, firsts).cumsum()
    return np.column_stack([np.append(firsts, sizes.size), np.append(0, scratch_ends)])


def distinct_indptr(entries: SortedRows) -> Array:
    """Return the `indptr` that is left when duplicates merge."""
    indptr = np.empty_like(entries.indptr)
    duplicates.count_distinct(tasks_for(entries.cols.size), entries.indptr, entries.cols, indptr)
    accumulate(indptr)
    return indptr


def merged(entries: SortedRows, indptr: Array) -> SortedRows:
    """Return the entries with duplicates summed, given their `distinct_indptr`."""
    cols, values = (np.empty(indptr[-1], array.dtype) for array in entries[1:])
    duplicates.merge_duplicates(
        tasks_for(entries.cols.size),
        (entries.indptr, entries.cols, kernel_view(entries.payload)),
        (indptr, cols, kernel_view(values)),
    )
    return SortedRows(indptr, cols, values)


class Assembly:
    """A pattern's canonical form, and the order in which its values are summed into that."""

    def __init__(self, pattern: CooPattern) -> None:
        entries = sort_entries(pattern, np.arange(pattern.nnz, dtype=index_dtype(pattern.nnz)))
        indptr, cols, _ = merged(entries, distinct_indptr(entries))
        self.pattern = CsrPattern(indptr, cols, pattern.shape, True)
        self._indptr, self._order = entries.indptr, entries.payload
        duplicates.mark_duplicates(tasks_for(pattern.nnz), *entries)
        self.entries = pattern.nnz

    @property
    def nbytes(self) -> int:
        """The bytes of all arrays held."""
        return self.pattern.nbytes + self._indptr.nbytes + self._order.nbytes

    def refill(self, values: Array, out: Array) -> None:
        """Sum one value for each entry into the canonical values."""
        arrays = self._order, kernel_view(values), self.pattern.indptr, kernel_view(out)
        duplicates.refill(tasks_for(self.entries), self._indptr, *arrays)

    def slots(self) -> Array:
        """Return the canonical position of each entry."""
        is_first = self._order >= 0
        slots = np.empty(self.entries, np.intp)
        slots[np.where(is_first, self._order, ~self._order)] = is_first.cumsum() - 1
        return slots


def canonical_csr(pattern: Pattern, values: Array) -> tuple[CsrPattern, Array]:
    """Return canonical CSR. The values are always a new array."""
    if isinstance(pattern, CsrPattern) and pattern.is_canonical:
        return pattern, gathered(values)
    triplets = pattern.triplets()
    if values.ndim > 1:
        assembly = Assembly(triplets)
        sums = np.zeros((assembly.pattern.nnz, *values.shape[1:]), values.dtype)
        np.add.at(sums, assembly.slots(), values)
        return assembly.pattern, sums
    entries = sort_entries(triplets, values)
    if triplets.is_canonical:
        entries = entries._replace(cols=gathered(entries.cols), payload=gathered(values))
    elif (indptr := distinct_indptr(entries))[-1] < pattern.nnz:
        entries = merged(entries, indptr)
    return CsrPattern(entries.indptr, entries.cols, pattern.shape, True), entries.payload


def canonical(pattern: Pattern, values: Array) -> tuple[Pattern, Array]:
    """Return the canonical form in the same format. The values are always a new array."""
    if pattern.is_canonical:
        return pattern, gathered(values)
    if isinstance(pattern, CsrPattern):
        return canonical_csr(pattern, values)
    if pattern.shape[0] <= _HYPERSPARSE_ROWS * pattern.nnz:
        compressed, sums = canonical_csr(pattern, values)
        return compressed.triplets(), sums
    used_rows, rows = np.unique(pattern.rows, return_inverse=True)
    squeezed = CooPattern(rows, pattern.cols, (used_rows.size, pattern.shape[1]))
    compressed, sums = canonical_csr(squeezed, values)
    return CooPattern(used_rows[compressed.triplets().rows], compressed.cols, pattern.shape), sums


def without_duplicates(pattern: Pattern, values: Array) -> tuple[Pattern, Array]:
    """Return the arguments if no entry is repeated, and else their canonical form."""
    if pattern.is_canonical or pattern.has_duplicates is False:
        return pattern, values
    result = canonical(pattern, values)
    pattern.has_duplicates = result[0].nnz < pattern.nnz
    return result if pattern.has_duplicates else (pattern, values)


def ready_to_promote(
    pattern: Pattern, values: Array, dtype: np.dtype[np.generic]
) -> tuple[Pattern, Array]:
    """Sum bool and integer duplicates first if they would add differently in `dtype`."""
    if values.dtype.kind in "biu" and values.dtype != dtype:
        return without_duplicates(pattern, values)
    return pattern, values
