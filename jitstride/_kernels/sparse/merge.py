"""Walk two canonical CSR matrices side by side: their sum, product, extremes and differences.

Merging two rows is a run of comparisons. Where rows repeat one shape the CPU predicts them, and
branches are fastest; elsewhere arithmetic on the outcomes is.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import as_item, get, madd, offset, plus, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.sparse.order import larger, smaller
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

Operands = tuple[Csr, Csr]


@inline
def _count_shared(pair: Operands, row: int) -> int:
    (a_indptr, a_cols, _), (b_indptr, b_cols, _) = pair
    (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
    shared = 0
    while (i < i_end) & (j < j_end):
        a_col, b_col = get(a_cols, i), get(b_cols, j)
        i += a_col <= b_col
        j += b_col <= a_col
        shared += a_col == b_col
    return shared


@inline
def _count_shared_by_branches(pair: Operands, row: int) -> int:
    (a_indptr, a_cols, _), (b_indptr, b_cols, _) = pair
    (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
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
    value = as_item(out, value)
    return as_item(out, -value) if is_second & subtracts else value


@inline
def _extreme(a: Any, b: Any, is_min: bool) -> Any:
    return smaller(a, b) if is_min else larger(a, b)


@inline
def _lone_extreme(out: Array, value: Any, _is_second: bool, is_min: bool) -> Any:
    return _extreme(as_item(out, value), zero(out), is_min)


@functools.cache
def union_kernel(is_predictable: bool, is_extreme: bool) -> kernel:
    """Build `a + b`, or the maxima. The source is the pair, and a flag for `a - b` or minima."""
    alone, together = (_lone_extreme, _extreme) if is_extreme else (_term, _sum)
    count_shared = _count_shared_by_branches if is_predictable else _count_shared

    @inline
    def count_union(source: tuple[Operands, bool], row: int) -> int:
        pair = source[0]
        (i, i_end), (j, j_end) = row_range(pair[0][0], row), row_range(pair[1][0], row)
        return i_end - i + j_end - j - count_shared(pair, row)

    @inline
    def fill_union(source: tuple[Operands, bool], row: int, out: Csr, at: int, _limit: int) -> int:
        ((a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values)), flag = source
        (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
        values = out[2]
        while (i < i_end) & (j < j_end):
            a_col, b_col = offset(a_cols, i), offset(b_cols, j)
            a, b = as_item(values, get(a_values, i)), as_item(values, get(b_values, j))
            both = together(a, b if is_extreme else alone(values, b, True, flag), flag)
            a, b = alone(values, a, False, flag), alone(values, b, True, flag)
            if a_col == b_col:
                put_entry(out, at, a_col, both)
                i += 1
                j += 1
            elif not is_predictable:
                # Write both values: the later one where the next step overwrites it.
                put(out[1], at, min(a_col, b_col))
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
                out, at + k, get(a_cols, i + k), alone(values, get(a_values, i + k), False, flag)
            )
        for k in range(j_end - j):
            put_entry(
                out, at + k, get(b_cols, j + k), alone(values, get(b_values, j + k), True, flag)
            )
        return at + i_end - i + j_end - j

    return row_builder(count_union, fill_union)


@inline
def _are_apart(pair: Operands, row: int) -> bool:
    """Return whether a row is empty in one matrix, or ends there before it starts in the other."""
    (a_indptr, a_cols, _), (b_indptr, b_cols, _) = pair
    (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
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
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values) = pair
    (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
    while (i < i_end) & (j < j_end):
        a_col, b_col = offset(a_cols, i), offset(b_cols, j)
        if a_col == b_col:
            put_entry(out, at, a_col, madd(zero(out[2]), get(a_values, i), get(b_values, j)))
            at += 1
        i += a_col <= b_col
        j += b_col <= a_col
    return at


intersection = row_builder(_count_intersection, _fill_intersection)


@kernel
def compare_values(task: int, tasks: int, pair: Operands, like: Array, differs: Array) -> None:
    """Set `differs[task]` if two values differ in the dtype of `like`. An absent one is 0."""
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values) = pair
    first, stop = row_share(task, tasks, a_indptr, ROW_COST)
    for row in range(first, stop):
        (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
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
