"""The sum and the product of two sparse matrices, as canonical patterns with values."""

import numpy as np

from jitstride._arrays import kernel_view
from jitstride._kernels import Array, add, spgemm
from jitstride._kernels.segments import accumulate
from jitstride._kernels.sort import KEY_PADDING
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import index_dtype, new_indptr, require_memory
from jitstride._sparse.convert import canonical
from jitstride._sparse.pattern import CooPattern, CsrPattern, Pattern
from jitstride._sparse.products import accumulator_dtype

_MIN_WORKSPACE_BYTES = 256 << 20
_SCRATCH_GAP = KEY_PADDING + 1024  # items; prefetchers would share closer rows between cores
_HYPERSPARSE_COLS = 8  # for each entry; beyond this, renumbering costs less than the marks


def add_triplets(
    a: CooPattern, a_values: Array, b: CooPattern, b_values: Array
) -> tuple[Pattern, Array]:
    """Add matrices of any extent."""
    joined = CooPattern(np.append(a.rows, b.rows), np.append(a.cols, b.cols), a.shape)
    return canonical(joined, np.append(a_values, b_values))


def add_compressed(
    a: CsrPattern, a_values: Array, b: CsrPattern, b_values: Array
) -> tuple[CsrPattern, Array]:
    """Add canonical matrices with values of one dtype."""
    if a is b or (
        a.nnz == b.nnz and np.array_equal(a.indptr, b.indptr) and np.array_equal(a.cols, b.cols)
    ):
        with np.errstate(all="ignore"):
            return a, a_values + b_values
    dtype = index_dtype(a.nnz + b.nnz, np.promote_types(a.indptr.dtype, b.indptr.dtype))
    work, indptr = np.add(a.indptr, b.indptr, dtype=dtype), new_indptr(a.shape[0], dtype)
    tasks = tasks_for(a.nnz + b.nnz)
    count_union, fill_union = add.union_kernels(max(a.irregularity(), b.irregularity()) < 0.5)
    count_union(tasks, (a.indptr, a.cols), (b.indptr, b.cols), work, indptr)
    nnz = accumulate(indptr)
    cols = np.empty(nnz, np.promote_types(a.cols.dtype, b.cols.dtype))
    values = np.empty(nnz, a_values.dtype)
    fill_union(
        tasks,
        (a.indptr, a.cols, kernel_view(a_values)),
        (b.indptr, b.cols, kernel_view(b_values)),
        (indptr, cols, kernel_view(values)),
    )
    return CsrPattern(indptr, cols, a.shape, True), values


def multiply_compressed(
    a: CsrPattern, a_values: Array, b: CsrPattern, b_values: Array
) -> tuple[CsrPattern, Array]:
    """Multiply matrices whose duplicates, if any, may be taken as separate terms."""
    shape = a.shape[0], b.shape[1]
    dtype = np.promote_types(a_values.dtype, b_values.dtype)
    summed_in = accumulator_dtype(dtype)
    used_cols, b_cols, width = None, b.cols, shape[1]
    if width > _HYPERSPARSE_COLS * b.nnz:
        used_cols, b_cols = np.unique(b.cols, return_inverse=True)
        width = used_cols.size
    work = np.empty(shape[0] + 1, np.int64)
    spgemm.count_terms(tasks_for(a.nnz), (a.indptr, a.cols), b.indptr, work)
    terms = accumulate(work)

    # Each task's marks and scratch grow with the width, so fewer tasks take a very wide product.
    wide_enough = index_dtype(max(min(terms, shape[0] * width), shape[0]))
    budget = max(_MIN_WORKSPACE_BYTES, 4 * (a_values.nbytes + b_values.nbytes))
    tasks = max(
        1, min(tasks_for(terms, per_thread=1), budget // (1 + width * wide_enough.itemsize))
    )
    marks, indptr = np.empty((tasks, width), wide_enough), new_indptr(shape[0], wide_enough)
    spgemm.count_product(tasks, (a.indptr, a.cols), (b.indptr, b_cols), work, marks, indptr)
    longest, nnz = int(indptr.max()), accumulate(indptr)
    entry_bytes = b_cols.itemsize + summed_in.itemsize
    require_memory(nnz * entry_bytes, f"a product of {nnz} entries")
    tasks = max(1, min(tasks, budget // (1 + longest * entry_bytes)))
    cols, values = np.empty(nnz, b_cols.dtype), np.empty(nnz, summed_in)
    scratch = tuple(
        np.empty((tasks, longest + _SCRATCH_GAP), part.dtype) for part in (cols, values)
    )
    spgemm.fill_product(
        tasks,
        (a.indptr, a.cols, kernel_view(a_values)),
        (b.indptr, b_cols, kernel_view(b_values)),
        work,
        marks,
        scratch,
        (indptr, cols, values),
    )
    pattern = CsrPattern(indptr, cols if used_cols is None else used_cols[cols], shape, True)
    return pattern, values.astype(dtype, copy=False)
