"""The sum, the element-wise product and extremes, and the comparison of two sparse matrices."""

import operator
from typing import Any

import numpy as np

from jitstride._dtypes import kernel_view, ordered_view
from jitstride._entries import convert, values
from jitstride._entries.build import Target, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._entries.pattern import CooPattern, Pattern
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import merge
from jitstride._runtime.jit import kernel
from jitstride._runtime.threads import tasks_for

_FEW_INDICES = 256  # are compared first, which settles most cases
_SAMPLED_FROM = 2048  # entries; merging fewer takes less time than finding the better way
_NNZ = operator.attrgetter("nnz")


def _finds_difference(comparison: kernel, work: int, *arguments: object) -> bool:
    differs = np.zeros(tasks_for(work), bool)
    comparison(differs.size, *arguments, differs)
    return True in differs.tolist()


def _are_equal_indices(first: Array, second: Array) -> bool:
    if first is second or first[:_FEW_INDICES].tobytes() != second[:_FEW_INDICES].tobytes():
        return first is second
    is_settled = first.size <= _FEW_INDICES
    return is_settled or not _finds_difference(
        merge.compare_indices, first.size // 4, first, second
    )


def share_a_pattern(a: Pattern, b: Pattern) -> bool:
    """Return whether two patterns of one shape and format have equal index arrays."""
    (a_indptr, a_cols), (b_indptr, b_cols) = a.arrays, b.arrays
    if a.nnz != b.nnz or not _are_equal_indices(a_cols, b_cols):
        return False
    return _are_equal_indices(a_indptr, b_indptr)


_apply_quietly = np.errstate(all="ignore")(values.apply)


def _merged(ufunc: np.ufunc, a: Entries, b: Entries) -> Entries:
    """Add, subtract, multiply or take extremes, element by element, into canonical CSR."""
    dtype = values.result_dtype(ufunc, a.dtype, b.values)
    a, b = convert.alike(a, b)
    left: Any = a.pattern
    right: Any = b.pattern
    if share_a_pattern(left, right):
        return a.with_values(_apply_quietly(ufunc, a.values, b.values))
    is_extreme, entries = ufunc is np.maximum or ufunc is np.minimum, left.nnz + right.nnz
    view = ordered_view if is_extreme else kernel_view
    first = Csr(left.indptr, left.cols, view(a.values))
    second = Csr(right.indptr, right.cols, view(b.values))
    source = merge.Operands(first, second, ufunc is np.subtract or ufunc is np.minimum)
    if ufunc is np.multiply:
        builder, most = merge.intersection, min(left.nnz, right.nnz)
    else:
        is_predictable = entries < _SAMPLED_FROM or (left.is_regular and right.is_regular)
        builder, most = merge.union_kernel(is_predictable, is_extreme), entries
    target, longer = Target(left.shape, dtype, left.index_dtypes), max(left, right, key=_NNZ)
    return count_then_fill(builder, source, target, entries, longer.indptr, view, most)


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
