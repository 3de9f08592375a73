"""The sum, the element-wise product and extremes, and the comparison of two sparse matrices."""

import numpy as np

from jitstride._dtypes import kernel_view, ordered_view
from jitstride._entries import convert, values
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._entries.locality import irregularity
from jitstride._entries.pattern import CooPattern
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import merge
from jitstride._runtime.jit import kernel
from jitstride._runtime.threads import tasks_for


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
    """Add, subtract, multiply or take extremes, element by element, into canonical CSR."""
    dtype = values.result_dtype(ufunc, a.dtype, b.values)
    a, b = convert.alike(a, b)
    if _share_a_pattern(a, b):
        with np.errstate(all="ignore"):
            return a.with_values(values.apply(ufunc, a.values, b.values))
    indptrs: list[Array] = [matrix.pattern.arrays[0] for matrix in (a, b)]
    view = ordered_view if (is_extreme := ufunc in (np.maximum, np.minimum)) else kernel_view
    builder = merge.intersection
    first, second = (Csr(*matrix.pattern.arrays, view(matrix.values)) for matrix in (a, b))
    source = merge.Operands(first, second, ufunc in (np.subtract, np.minimum))
    if ufunc is not np.multiply:
        builder = merge.union_kernel(bool(max(map(irregularity, indptrs)) < 0.5), is_extreme)
    target, balance = Target(a.shape, dtype, common_index_dtypes(a, b)), indptrs[b.nnz > a.nnz]
    return count_then_fill(builder, source, target, a.nnz + b.nnz, balance, view)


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


def larger_or_smaller(ufunc: np.ufunc, a: Entries, b: Entries) -> Entries:
    """Return `np.maximum` or `np.minimum` of the elements, as canonical CSR without zeros."""
    return without_zeros(_merged(ufunc, a, b))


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
    pair, like = merge.Operands(a.arrays(), b.arrays()), kernel_view(np.empty(0, dtype))
    return not _finds_difference(merge.compare_values, a.nnz + b.nnz, pair, like)
