"""The product of two sparse matrices: count each row's entries, allocate, then fill."""

import math
import operator

import numpy as np

from jitstride._dtypes import INT32, DType, accumulator_dtype, index_dtype
from jitstride._entries import convert
from jitstride._entries.checks import new_indptr
from jitstride._entries.combine import share_a_pattern
from jitstride._entries.entries import Entries
from jitstride._entries.locality import CACHED_BYTES, miss_rate, scatters_rows
from jitstride._entries.pattern import CsrPattern, Pattern
from jitstride._entries.values import apply, with_dense
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.sparse import spgemm
from jitstride._kernels.sparse.compress import compress_sorted_rows
from jitstride._kernels.sparse.segments import accumulate, count_up
from jitstride._kernels.sparse.sort import KEY_PADDING, bit_words
from jitstride._memory.fresh import empty
from jitstride._runtime.machine import memory_bytes, require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute.extremes import greatest
from jitstride._strided.compute.picking import taken, true_positions

_MIN_WORKSPACE_BYTES = 256 << 20
_SCRATCH_GAP = KEY_PADDING + 4 * spgemm.GAP
_MOST_PREFETCHED, _MOST_MARKS = 128, 8  # entries of a row of the right factor
_SAMPLED_ROWS, _SUPERNODES_FROM_ROWS = 256, 4096
_LANES, _SHIFTED_ROWS = 4, 32  # the most rows in a supernode, without a shift and with one
_LEAST_IN_NODES, _LEAST_ON_GRIDS = 0.4, 0.7  # shares of the rows that are like the next
_NO_FLAGS = np.empty(0, bool)
_SINGLE_ROWS = spgemm.Supernodes(1, 0, _NO_FLAGS, _NO_FLAGS)
# With more columns than this for each entry, renumbering the used ones costs less than the marks.
_HYPERSPARSE_COLS = 8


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
    """Return the fraction of rows, in a sample, whose columns plus `shift` are those of the next
    row."""
    indptr, cols = pattern
    tops = np.arange(1, 6, 2) * indptr.size // 7
    samples = [_alike((indptr[top : top + _SAMPLED_ROWS], cols), shift) for top in tops]
    return float(np.mean(samples))


def _supernodes(a: Pair, b: Pair, dtype: DType) -> spgemm.Supernodes:
    """Return the supernodes of two patterns, if a sample shows that many rows belong to one."""
    if dtype.kind in "fc" and min(a[0].size, b[0].size) > _SUPERNODES_FROM_ROWS:
        if _share_alike(a, 0) > _LEAST_IN_NODES:
            return spgemm.Supernodes(_LANES, 0, _alike(a, 0), _NO_FLAGS)
        if min(_share_alike(a, 1), _share_alike(b, 1)) > _LEAST_ON_GRIDS:
            a_is_alike = _alike(a, 1)
            b_is_alike = a_is_alike if all(map(operator.is_, a, b)) else _alike(b, 1)
            return spgemm.Supernodes(_SHIFTED_ROWS, 1, a_is_alike, b_is_alike)
    return _SINGLE_ROWS


def _multiply_used_rows(left: Entries, rows: Array, right: Entries) -> Entries:
    """Leave the empty rows of `left` out of all passes. `rows` has the row of each entry."""
    starts = np.append(0, true_positions(apply(np.not_equal, rows[1:], rows[:-1])) + 1)
    indptr, cols = left.pattern.arrays
    packed = np.append(starts, left.nnz).astype(indptr.dtype)
    used = Entries(CsrPattern(packed, cols, (starts.size, left.shape[1]), True), left.values)
    product = multiply(used, right).triplets()
    result = new_indptr(left.shape[0], index_dtype(product.nnz, max(INT32, cols.dtype)))
    own_rows, own_cols = product.pattern.arrays
    numbered = taken(taken(rows, starts), own_rows)
    compress_sorted_rows(tasks_for(result.size // 2), numbered, 0, 0, result)
    shape = left.shape[0], right.shape[1]
    return Entries(CsrPattern(result, own_cols, shape, True), product.values)


def is_diagonal(pattern: Pattern) -> bool:
    """Return whether a CSR pattern is that of the identity."""
    if not pattern.shape[0] == pattern.shape[1] == pattern.nnz:
        return False
    steps = count_up(empty(pattern.nnz + 1, pattern.arrays[1].dtype))
    return share_a_pattern(pattern, CsrPattern(steps, steps[:-1], pattern.shape, True))


@np.errstate(all="ignore")  # as quiet as any other product
def _scaled(matrix: Entries, factors: Array) -> Entries:
    """Multiply by a diagonal matrix, given as a row or a column. The pattern stays as it is."""
    return Entries(matrix.pattern.owned(), with_dense(np.multiply, matrix, factors).values)


def multiply(left: Entries, right: Entries, work: Array | None = None) -> Entries:
    """Return the matrix product as canonical CSR. `work` is `count_terms`, if that is known.

    The values of `right` may be vectors, if their dtype is the result's.
    """
    left, right = convert.alike(left, right)
    if right.values.ndim == 1 and is_diagonal(left.pattern):
        return _scaled(right, left.values[:, None])
    if right.values.ndim == 1 and is_diagonal(right.pattern):
        return _scaled(left, right.values[None])
    if work is None and (listed := left.pattern.listed) and left.nnz:
        return _multiply_used_rows(left, listed.rows, right)
    a, b = left.arrays(), right.arrays()
    shape, dtype = (left.shape[0], right.shape[1]), np.promote_types(left.dtype, right.dtype)
    summed_in = accumulator_dtype(dtype)
    used_cols, width = None, shape[1]
    if width > _HYPERSPARSE_COLS * b.cols.size:
        used_cols, packed_cols = np.unique(b.cols, return_inverse=True)
        b, width = b._replace(cols=packed_cols), used_cols.size
    work = count_terms(left, right) if work is None else work
    terms, depth = int(work[-1]), math.prod(right.values.shape[1:])
    entry_bytes = b.cols.itemsize + depth * summed_in.itemsize
    if terms * entry_bytes > memory_bytes():  # counting the entries could take hours
        # A row of the product is at least as long as the average of the rows that it sums.
        least = int((np.diff(work) // np.maximum(np.diff(a.indptr), 1)).sum())
        require_memory(least * entry_bytes, f"a product of {least} entries or more")

    # Each task's marks and scratch grow with the width, so fewer tasks take a very wide product.
    wide_enough = index_dtype(max(min(terms, shape[0] * width), shape[0]))
    budget = max(_MIN_WORKSPACE_BYTES, 4 * (a.values.nbytes + b.values.nbytes))
    tasks = max(
        1, min(tasks_for(terms, per_thread=1), budget // (1 + width * wide_enough.itemsize))
    )
    marks = np.zeros((tasks, width + spgemm.GAP), wide_enough)
    indptr = new_indptr(shape[0], max(wide_enough, b.cols.dtype))  # mixed widths are more kernels
    shared = spgemm.Work(
        work, marks, *_prefetched(a.cols, b.cols, right.shape[0], marks[0, :width])
    )
    patterns = (a.indptr, a.cols), (b.indptr, b.cols)
    nodes = _supernodes(*patterns, dtype) if depth == 1 else _SINGLE_ROWS
    spgemm.count_product(tasks, *patterns, shared, nodes, indptr)
    longest, nnz = greatest(indptr), accumulate(indptr)
    require_memory(nnz * entry_bytes, f"a product of {nnz} entries")
    tasks = max(1, min(tasks, budget // (1 + longest * entry_bytes)))
    cols, sums = empty(nnz, b.cols.dtype), empty(nnz * depth, summed_in)
    lanes, slots = (
        max(depth, nodes.most_rows),
        width if spgemm.DENSE_FROM * longest >= width else longest,
    )
    workspace = spgemm.Workspace(
        found=np.empty((tasks, longest + _SCRATCH_GAP), cols.dtype),
        sums=np.empty((tasks, 0 if nodes.shift else slots * lanes + _SCRATCH_GAP), summed_in),
        bits=np.zeros((tasks, bit_words(width) + spgemm.GAP), np.int64),
    )
    fill = spgemm.fill_shifted if nodes.shift else spgemm.fill_kernel(lanes, depth > 1)
    fill(tasks, a, b, shared, nodes, workspace, Csr(indptr, cols, sums))
    pattern = CsrPattern(indptr, cols if used_cols is None else used_cols[cols], shape, True)
    if right.values.ndim > 1:
        sums = sums.reshape(nnz, depth)
    return Entries(pattern, sums.astype(dtype, copy=False))
