"""Elementwise operations on two canonical CSR matrices, by merging the sorted columns of each row.

Sums, differences, maxima and minima take the union of the patterns, and products the intersection.
A merge is a series of comparisons. Where the rows repeat one shape, the CPU predicts those, and
branches are fastest. Elsewhere it is faster to advance the positions by arithmetic.
"""

import functools
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import as_item, get, madd, offset, plus, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.sparse.order import larger, smaller
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel


class Operands(NamedTuple):
    """Two canonical CSR matrices of one shape."""

    a: Csr
    b: Csr
    is_reversed: bool = False  # asks for `a - b` in place of the sum, or for minima, not maxima


@inline
def _row_ranges(pair: Operands, row: int) -> tuple[tuple[int, int], tuple[int, int]]:
    return row_range(pair.a.indptr, row), row_range(pair.b.indptr, row)


@inline
def _count_shared(pair: Operands, row: int) -> int:
    """Return the number of columns that both matrices have in a row."""
    a_cols, b_cols = pair.a.cols, pair.b.cols
    (i, i_end), (j, j_end) = _row_ranges(pair, row)
    shared = 0
    while (i < i_end) & (j < j_end):
        a_col, b_col = get(a_cols, i), get(b_cols, j)
        i += a_col <= b_col
        j += b_col <= a_col
        shared += a_col == b_col
    return shared


@inline
def _count_shared_by_branches(pair: Operands, row: int) -> int:
    a_cols, b_cols = pair.a.cols, pair.b.cols
    (i, i_end), (j, j_end) = _row_ranges(pair, row)
    shared = 0
    for k in range(i, i_end):
        while j < j_end and get(b_cols, j) < get(a_cols, k):
            j += 1
        if j == j_end:
            break
        shared += get(b_cols, j) == get(a_cols, k)
    return shared


@inline
def _sum(a: Any, b: Any, _subtracts: bool) -> Any:
    return plus(a, b)


@inline
def _term(out: Array, value: Any, is_second: bool, subtracts: bool) -> Any:
    """Return a value's share of a sum or a difference, in the result's dtype."""
    value = as_item(out, value)
    return as_item(out, -value) if is_second & subtracts else value


@inline
def _extreme(a: Any, b: Any, is_min: bool) -> Any:
    return smaller(a, b) if is_min else larger(a, b)


@inline
def _lone_extreme(out: Array, value: Any, _is_second: bool, is_min: bool) -> Any:
    """Return the extreme of a value and the other matrix's absent entry."""
    return _extreme(as_item(out, value), zero(out), is_min)


@functools.cache
def union_kernel(is_predictable: bool, is_extreme: bool) -> kernel:
    """Return the builder of `a + b` or `a - b`; or, if `is_extreme`, of the maxima or the
    minima."""
    alone, together = (_lone_extreme, _extreme) if is_extreme else (_term, _sum)
    count_shared = _count_shared_by_branches if is_predictable else _count_shared

    @inline
    def count_union(pair: Operands, row: int) -> int:
        (i, i_end), (j, j_end) = _row_ranges(pair, row)
        return i_end - i + j_end - j - count_shared(pair, row)

    @inline
    def fill_union(pair: Operands, row: int, out: Csr, at: int, _limit: int) -> int:
        (_, a_cols, a_values), (_, b_cols, b_values), is_reversed = pair
        (i, i_end), (j, j_end) = _row_ranges(pair, row)
        values = out.values
        while (i < i_end) & (j < j_end):
            a_col, b_col = offset(a_cols, i), offset(b_cols, j)
            a, b = as_item(values, get(a_values, i)), as_item(values, get(b_values, j))
            both = together(
                a, b if is_extreme else alone(values, b, True, is_reversed), is_reversed
            )
            a, b = alone(values, a, False, is_reversed), alone(values, b, True, is_reversed)
            if a_col == b_col:
                put_entry(out, at, a_col, both)
                i += 1
                j += 1
            elif not is_predictable:
                # Store both values: that of the lesser column here, and the other one place further
                # on, where the next step overwrites it.
                put(out.cols, at, min(a_col, b_col))
                put(values, at + (a_col > b_col), a)
                put(values, at + (b_col > a_col), b)
                i += a_col < b_col
                j += b_col < a_col
            elif a_col < b_col:
                put_entry(out, at, a_col, a)
                i += 1
            else:
                put_entry(out, at, b_col, b)
                j += 1
            at += 1
        for k in range(i_end - i):
            put_entry(
                out,
                at + k,
                get(a_cols, i + k),
                alone(values, get(a_values, i + k), False, is_reversed),
            )
        for k in range(j_end - j):
            put_entry(
                out,
                at + k,
                get(b_cols, j + k),
                alone(values, get(b_values, j + k), True, is_reversed),
            )
        return at + i_end - i + j_end - j

    return row_builder(count_union, fill_union)


@inline
def _are_apart(pair: Operands, row: int) -> bool:
    """Return whether a row is empty in one matrix, or ends there before it starts in the other."""
    a_cols, b_cols = pair.a.cols, pair.b.cols
    (i, i_end), (j, j_end) = _row_ranges(pair, row)
    if (i == i_end) | (j == j_end):
        return True
    return (get(a_cols, i_end - 1) < get(b_cols, j)) | (get(b_cols, j_end - 1) < get(a_cols, i))


@inline
def _count_intersection(pair: Operands, row: int) -> int:
    return 0 if _are_apart(pair, row) else _count_shared(pair, row)


@inline
def _fill_intersection(pair: Operands, row: int, out: Csr, at: int, _limit: int) -> int:
    if _are_apart(pair, row):
        return at
    (_, a_cols, a_values), (_, b_cols, b_values) = pair.a, pair.b
    (i, i_end), (j, j_end) = _row_ranges(pair, row)
    while (i < i_end) & (j < j_end):
        a_col, b_col = offset(a_cols, i), offset(b_cols, j)
        if a_col == b_col:
            put_entry(out, at, a_col, madd(zero(out.values), get(a_values, i), get(b_values, j)))
            at += 1
        i += a_col <= b_col
        j += b_col <= a_col
    return at


intersection = row_builder(_count_intersection, _fill_intersection)


@kernel
def compare_values(task: int, tasks: int, pair: Operands, like: Array, differs: Array) -> None:
    """Set `differs[task]` if two values differ in the dtype of `like`. An absent one is 0."""
    (_, a_cols, a_values), (_, b_cols, b_values) = pair.a, pair.b
    first, stop = row_share(task, tasks, pair.a.indptr, ROW_COST)
    for row in range(first, stop):
        (i, i_end), (j, j_end) = _row_ranges(pair, row)
        while (i < i_end) | (j < j_end):
            in_a = j == j_end or (i < i_end and get(a_cols, i) <= get(b_cols, j))
            in_b = i == i_end or (j < j_end and get(b_cols, j) <= get(a_cols, i))
            a = as_item(like, get(a_values, i)) if in_a else zero(like)
            if a != (as_item(like, get(b_values, j)) if in_b else zero(like)):
                put(differs, task, True)
                return
            i += in_a
            j += in_b


@kernel
def compare_indices(task: int, tasks: int, a: Array, b: Array, differs: Array) -> None:
    """Set `differs[task]` if two arrays of one length differ."""
    first, stop = even_share(task, tasks, a.size)
    found = False
    for i in range(first, stop):
        found |= get(a, i) != get(b, i)
    put(differs, task, found)
