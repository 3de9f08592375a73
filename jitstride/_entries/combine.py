"""The sum, the two products and the comparison of two sparse matrices."""

import math

import numpy as np

from jitstride._copy.fresh import empty
from jitstride._dtypes import accumulator_dtype, index_dtype, kernel_view
from jitstride._entries import convert, values
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._entries.pattern import CooPattern, CsrPattern, irregularity, miss_rate
from jitstride._kernels import Array
from jitstride._kernels.sparse import merge, spgemm
from jitstride._kernels.sparse.segments import accumulate
from jitstride._kernels.sparse.sort import KEY_PADDING
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

_MIN_WORKSPACE_BYTES = 256 << 20
_SCRATCH_GAP = KEY_PADDING + 1024  # items; prefetchers would share closer rows between cores
_SCATTERED_MISS_RATE = 0.05  # from here, prefetching the rows of the right factor pays
_HYPERSPARSE_COLS = 8  # for each entry; beyond this, renumbering costs less than the marks


def _finds_difference(comparison: kernel, work: int, *arguments: object) -> bool:
    differs = np.zeros(tasks_for(work), bool)
    comparison(differs.size, *arguments, differs)
    return bool(differs.any())


def _share_a_pattern(a: Entries, b: Entries) -> bool:
    return a.nnz == b.nnz and not any(
        first is not second
        and _finds_difference(merge.compare_indices, first.size // 4, first, second)
        for first, second in zip(a.pattern.arrays, b.pattern.arrays, strict=True)
    )


def _merged(ufunc: np.ufunc, a: Entries, b: Entries) -> Entries:
    """Add, subtract or multiply, element by element, into canonical CSR."""
    dtype = values.result_dtype(ufunc, a.dtype, b.values)
    a, b = convert.alike(a, b)
    if _share_a_pattern(a, b):
        with np.errstate(all="ignore"):
            return a.with_values(values.apply(ufunc, a.values, b.values))
    indptrs: list[Array] = [matrix.pattern.arrays[0] for matrix in (a, b)]
    builder, source = merge.intersection, (a.arrays(), b.arrays())
    if ufunc is not np.multiply:
        builder = merge.union_kernel(bool(max(map(irregularity, indptrs)) < 0.5))
        source = source, ufunc is np.subtract  # type: ignore[assignment]
    target, balance = Target(a.shape, dtype, common_index_dtypes(a, b)), indptrs[b.nnz > a.nnz]
    return count_then_fill(builder, source, target, a.nnz + b.nnz, balance)


def add(a: Entries, b: Entries, subtracts: bool) -> Entries:
    """Return the sum or the difference as canonical CSR."""
    return _merged(np.subtract if subtracts else np.add, a, b)


def add_triplets(a: Entries, b: Entries, subtracts: bool) -> Entries:
    """Return the sum or the difference as canonical COO, however many rows it has."""
    if not convert.is_hypersparse(a.shape[0], a.nnz + b.nnz):
        return add(a, b, subtracts).triplets()
    a, b = (convert.without_duplicates(matrix).triplets() for matrix in (a, b))
    dtype = values.result_dtype(np.subtract if subtracts else np.add, a.dtype, b.values)
    rows, cols = map(np.append, a.pattern.arrays, b.pattern.arrays)
    second = b.values.astype(dtype)
    terms = np.append(a.values.astype(dtype), -second if subtracts else second)
    return convert.canonical(Entries(CooPattern(rows, cols, a.shape), terms))


def intersect(a: Entries, b: Entries) -> Entries:
    """Return the element-wise product, where both have entries, as canonical CSR."""
    return _merged(np.multiply, a, b)


def are_equal(a: Entries, b: Entries) -> bool:
    """Return whether two matrices of one shape have equal elements."""
    if a.values.ndim > 1 or convert.is_hypersparse(a.shape[0], a.nnz + b.nnz):
        a, b = (m if m.values.ndim > 1 else m.triplets() for m in (a, b))
        a, b = (without_zeros(convert.canonical(matrix)) for matrix in (a, b))
        return all(
            map(np.array_equal, (*a.pattern.arrays, a.values), (*b.pattern.arrays, b.values))
        )
    a, b = convert.alike(a, b)
    dtype, kinds = np.promote_types(a.dtype, b.dtype), a.dtype.kind + b.dtype.kind
    if dtype.kind == "f" and kinds in ("iu", "ui"):  # no dtype holds both, and a float would round
        signed, dtype = a if kinds == "iu" else b, np.dtype(np.uint64)
        if values.apply(np.less, signed.values, 0).any():
            return False
    pair, like = (a.arrays(), b.arrays()), kernel_view(np.empty(0, dtype))
    return not _finds_difference(merge.compare_values, a.nnz + b.nnz, pair, like)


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
    is_scattered = miss_rate(a[1], left.shape[1], 8) > _SCATTERED_MISS_RATE
    spgemm.count_product(tasks, a[:2], b[:2], work, marks, is_scattered, indptr)
    longest, nnz = int(indptr.max()), accumulate(indptr)
    entry_bytes = b[1].itemsize + run * summed_in.itemsize
    require_memory(nnz * entry_bytes, f"a product of {nnz} entries")
    tasks = max(1, min(tasks, budget // (1 + longest * entry_bytes)))
    cols, sums = empty(nnz, b[1].dtype), empty(nnz * run, summed_in)
    fill, parts = spgemm.fill_product, [cols, sums]
    if run > 1:
        fill, parts = spgemm.fill_runs_kernel(run), [cols, sums, indptr, indptr]
    scratch = tuple(np.empty((tasks, longest * run + _SCRATCH_GAP), part.dtype) for part in parts)
    fill(tasks, a, b, work, marks, is_scattered, scratch, (indptr, cols, sums))
    pattern = CsrPattern(indptr, cols if used_cols is None else used_cols[cols], shape, True)
    if right.values.ndim > 1:
        sums = sums.reshape(nnz, run)
    return Entries(pattern, sums.astype(dtype, copy=False))
