"""The product of two sparse matrices: count each row's entries, allocate, then fill."""

import math

import numpy as np

from jitstride._copy.fresh import empty
from jitstride._dtypes import accumulator_dtype, index_dtype
from jitstride._entries import convert
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.locality import miss_rate
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array
from jitstride._kernels.sparse import spgemm
from jitstride._kernels.sparse.segments import accumulate
from jitstride._kernels.sparse.sort import KEY_PADDING
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

_MIN_WORKSPACE_BYTES = 256 << 20
_SCRATCH_GAP = KEY_PADDING + 1024  # items; prefetchers would share closer rows between cores
_SCATTERED_MISS_RATE = 0.05  # from here, prefetching the rows of the right factor pays
_HYPERSPARSE_COLS = 8  # for each entry; beyond this, renumbering costs less than the marks


def count_terms(left: Entries, right: Entries) -> Array:
    """Return the `indptr` of the multiplications in each row of a product of CSR matrices."""
    work = empty(left.shape[0] + 1, np.int64)
    spgemm.count_terms(tasks_for(left.nnz), left.pattern.arrays, right.pattern.arrays[0], work)
    accumulate(work)
    return work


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

    # Each task's marks and scratch grow with the width, so fewer tasks take a very wide product.
    wide_enough = index_dtype(max(min(terms, shape[0] * width), shape[0]))
    budget = max(_MIN_WORKSPACE_BYTES, 4 * (a[2].nbytes + b[2].nbytes))
    tasks = max(
        1, min(tasks_for(terms, per_thread=1), budget // (1 + width * wide_enough.itemsize))
    )
    marks = np.zeros((tasks, width), wide_enough)
    indptr = new_indptr(shape[0], max(wide_enough, b[1].dtype))  # mixed widths are more kernels
    shared = work, marks, bool(miss_rate(a[1], left.shape[1], 8) > _SCATTERED_MISS_RATE)
    spgemm.count_product(tasks, a[:2], b[:2], shared, indptr)
    longest, nnz = int(indptr.max()), accumulate(indptr)
    entry_bytes = b[1].itemsize + run * summed_in.itemsize
    require_memory(nnz * entry_bytes, f"a product of {nnz} entries")
    tasks = max(1, min(tasks, budget // (1 + longest * entry_bytes)))
    cols, sums = empty(nnz, b[1].dtype), empty(nnz * run, summed_in)
    fill, parts = spgemm.fill_product, [cols, sums]
    if run > 1:
        fill, parts = spgemm.fill_runs_kernel(run), [cols, sums, indptr, indptr]
    scratch = tuple(np.empty((tasks, longest * run + _SCRATCH_GAP), part.dtype) for part in parts)
    fill(tasks, a, b, shared, scratch, (indptr, cols, sums))
    pattern = CsrPattern(indptr, cols if used_cols is None else used_cols[cols], shape, True)
    if right.values.ndim > 1:
        sums = sums.reshape(nnz, run)
    return Entries(pattern, sums.astype(dtype, copy=False))
