"""The product of two sparse matrices: count each row's entries, allocate, then fill."""

import math

import numpy as np

from jitstride._dtypes import DType, accumulator_dtype, index_dtype
from jitstride._entries import convert
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.locality import CACHED_BYTES, miss_rate, scatters_rows
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Pair
from jitstride._kernels.sparse import spgemm
from jitstride._kernels.sparse.segments import accumulate
from jitstride._kernels.sparse.sort import KEY_PADDING, bit_words
from jitstride._memory.fresh import empty
from jitstride._runtime.machine import memory_bytes, require_memory
from jitstride._runtime.threads import tasks_for

_MIN_WORKSPACE_BYTES = 256 << 20
_SCRATCH_GAP = KEY_PADDING + 1024  # items; prefetchers would share closer rows between cores
_MOST_PREFETCHED, _MOST_MARKS = 128, 8  # entries of a row of the right factor
_SAMPLED_ROWS, _STACKED_FROM_ROWS = 256, 4096
_LANES, _SHIFTED_ROWS = 4, 32  # the most rows in a stack
_LEAST_IN_NODES, _LEAST_ON_GRIDS = 0.4, 0.7  # shares of the rows that are like the next
_NO_FLAGS = np.empty(0, bool)
_HYPERSPARSE_COLS = 8  # for each entry; beyond this, renumbering costs less than the marks


def count_terms(left: Entries, right: Entries) -> Array:
    """Return the `indptr` of the multiplications in each row of a product of CSR matrices."""
    work = empty(left.shape[0] + 1, np.int64)
    spgemm.count_terms(tasks_for(left.nnz), left.pattern.arrays, right.pattern.arrays[0], work)
    accumulate(work)
    return work


def _prefetched(a_cols: Array, b_cols: Array, b_rows: int, marks: Array) -> tuple[int, int]:
    """Return how many entries to prefetch of each row of the right factor, and of their marks."""
    usual = -(-b_cols.size // max(1, b_rows))
    if b_cols.nbytes < CACHED_BYTES or not scatters_rows(a_cols, b_cols.size):
        return 0, 0
    marks_miss = miss_rate(b_cols, marks.size // 4, marks.itemsize) > 0.5
    return min(usual + usual // 4, _MOST_PREFETCHED), min(usual, _MOST_MARKS) * bool(marks_miss)


def _alike(pattern: Pair, shift: int) -> Array:
    is_alike = np.empty(pattern[0].size - 1, bool)
    spgemm.find_alike(tasks_for(int(pattern[0][-1] - pattern[0][0])), pattern, shift, is_alike)
    return is_alike


def _share_alike(pattern: Pair, shift: int) -> float:
    indptr, cols = pattern
    tops = np.arange(1, 6, 2) * indptr.size // 7
    samples = [_alike((indptr[top : top + _SAMPLED_ROWS], cols), shift) for top in tops]
    return float(np.mean(samples))


def _stacks(a: Pair, b: Pair, dtype: DType) -> spgemm.Stacks:
    """Return how rows are stacked, if a sample shows that many can be."""
    if dtype.kind in "fc" and min(a[0].size, b[0].size) > _STACKED_FROM_ROWS:
        if _share_alike(a, 0) > _LEAST_IN_NODES:
            return _LANES, 0, _alike(a, 0), _NO_FLAGS
        if min(_share_alike(a, 1), _share_alike(b, 1)) > _LEAST_ON_GRIDS:
            is_alike = _alike(a, 1)
            is_same = a[0] is b[0] and a[1] is b[1]
            return _SHIFTED_ROWS, 1, is_alike, is_alike if is_same else _alike(b, 1)
    return 1, 0, _NO_FLAGS, _NO_FLAGS


def multiply(left: Entries, right: Entries, work: Array | None = None) -> Entries:
    """Return the matrix product as canonical CSR. `work` is `count_terms`, if that is known.

    The values of `right` may be vectors, if their dtype is the result's.
    """
    left, right = convert.alike(left, right)
    a, b = left.arrays(), right.arrays()
    shape, dtype = (left.shape[0], right.shape[1]), np.promote_types(left.dtype, right.dtype)
    summed_in = accumulator_dtype(dtype)
    used_cols, width = None, shape[1]
    if width > _HYPERSPARSE_COLS * b[1].size:
        used_cols, packed_cols = np.unique(b[1], return_inverse=True)
        b, width = (b[0], packed_cols, b[2]), used_cols.size
    work = count_terms(left, right) if work is None else work
    terms, run = int(work[-1]), math.prod(right.values.shape[1:])
    entry_bytes = b[1].itemsize + run * summed_in.itemsize
    if terms * entry_bytes > memory_bytes():  # counting the entries could take hours
        # A row of the product is at least as long as the average of the rows that it sums.
        least = int((np.diff(work) // np.maximum(np.diff(a[0]), 1)).sum())
        require_memory(least * entry_bytes, f"a product of {least} entries or more")

    # Each task's marks and scratch grow with the width, so fewer tasks take a very wide product.
    wide_enough = index_dtype(max(min(terms, shape[0] * width), shape[0]))
    budget = max(_MIN_WORKSPACE_BYTES, 4 * (a[2].nbytes + b[2].nbytes))
    tasks = max(
        1, min(tasks_for(terms, per_thread=1), budget // (1 + width * wide_enough.itemsize))
    )
    marks = np.zeros((tasks, width), wide_enough)
    indptr = new_indptr(shape[0], max(wide_enough, b[1].dtype))  # mixed widths are more kernels
    shared = work, marks, *_prefetched(a[1], b[1], right.shape[0], marks[0])
    stacks = lanes, shift, _, _ = _stacks(a[:2], b[:2], dtype)
    spgemm.count_product(tasks, a[:2], b[:2], shared, stacks, indptr)
    longest, nnz = int(indptr.max()), accumulate(indptr)
    require_memory(nnz * entry_bytes, f"a product of {nnz} entries")
    tasks = max(1, min(tasks, budget // (1 + longest * entry_bytes)))
    cols, sums = empty(nnz, b[1].dtype), empty(nnz * run, summed_in)
    result = indptr, cols, sums

    def rooms(items: int, like: Array) -> Array:
        return np.empty((tasks, items + _SCRATCH_GAP), like.dtype)

    bits = np.zeros((tasks, bit_words(width)), np.int64)
    if run > 1:
        scratch = tuple(rooms(longest * run, like) for like in (cols, sums, indptr, indptr))
        spgemm.fill_runs_kernel(run)(tasks, a, b, shared, scratch, result)
    elif shift:
        spgemm.fill_shifted(tasks, a, b, shared, stacks, (rooms(longest, cols), bits), result)
    else:
        slots = width if spgemm.DENSE_FROM * longest >= width else longest
        scratch = rooms(longest, cols), rooms(slots * lanes, sums), bits
        spgemm.fill_kernel(lanes)(tasks, a, b, shared, stacks, scratch, result)
    pattern = CsrPattern(indptr, cols if used_cols is None else used_cols[cols], shape, True)
    if right.values.ndim > 1:
        sums = sums.reshape(nnz, run)
    return Entries(pattern, sums.astype(dtype, copy=False))
