"""Element-wise maxima and minima of canonical CSR matrices, and where each row's lie."""

from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import as_item, either, get, offset, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.sparse.order import is_less
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

_BEYOND = 2**63 - 1  # any column


@inline
def _beats(new: Any, old: Any, is_max: bool) -> bool:
    """The first NaN wins, and otherwise the first of equals."""
    return (is_less(old, new) if is_max else is_less(new, old)) | ((new != new) & (old == old))


@inline
def _merge_row(source: Any, row: int, out: Csr, at: int, limit: int) -> int:
    """The source is both matrices, an array of the result's dtype, and whether to take maxima."""
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), like, is_max = source
    (i, i_end), (j, j_end) = row_range(a_indptr, row), row_range(b_indptr, row)
    while (i < i_end) | (j < j_end):
        here, there = min(i, a_cols.size - 1), min(j, b_cols.size - 1)
        a_col = either(i < i_end, offset(a_cols, here), _BEYOND)
        b_col = either(j < j_end, offset(b_cols, there), _BEYOND)
        a, b = as_item(like, get(a_values, here)), as_item(like, get(b_values, there))
        a, b = a if a_col <= b_col else zero(like), b if b_col <= a_col else zero(like)
        value = b if _beats(b, a, is_max) else a
        if at < limit:
            put_entry(out, at, min(a_col, b_col), value)
        at, i, j = at + (value != 0), i + (a_col <= b_col), j + (b_col <= a_col)
    return at


@inline
def _count_row(source: Any, row: int) -> int:
    return _merge_row(source, row, (source[0][0], source[0][1], source[2]), 0, 0)


# Neither matrix may be without entries. Zeros are left out.
merged_extremes = row_builder(_count_row, _merge_row)


@kernel
def locate_extremes(
    task: int, tasks: int, matrix: Csr, width: int, is_max: bool, places: Array, leaders: Any
) -> None:
    """Set each row's first column with its extreme; and each task's best row, with that value."""
    indptr, cols, values = matrix
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    leader, leading = -1, zero(values)
    for row in range(first, stop):
        (start, end), place, best = row_range(indptr, row), 0, zero(values)
        for k in range(start, end):
            if (k == start) | _beats(get(values, k), best, is_max):
                place, best = offset(cols, k), get(values, k)
        if end - start < width and not _beats(best, zero(values), is_max):
            gap = 0
            while start + gap < end and offset(cols, start + gap) == gap:
                gap += 1
            place, best = min(place, gap) if best == 0 else gap, zero(values)
        put(places, row, place)
        if (row == first) | _beats(best, leading, is_max):
            leader, leading = row, best
    put(leaders[0], task, leader)
    put(leaders[1], task, leading)
