"""The transpose of a CSR matrix, by a counting sort that keeps each column's entries in order.

Consecutive spans of entries form *groups*, each with its own cursor into every column. Within a
group, each *owner* takes a range of columns and skips the spans that cannot touch it.
"""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.sparse.build import Matrix, put_entry, row_builder
from jitstride._kernels.sparse.owners import is_banded, pick_owned
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share, first_row_reaching
from jitstride._runtime.jit import inline, kernel

_CACHED_COLS = 1 << 14  # a span that reaches further misses L2, and prefetches
_AHEAD = 24


@inline
def _visit_picked(matrix: Matrix, picked: Array, cursor: Array, out: Matrix) -> None:
    indptr, cols, values = matrix
    if not (out[0].size and picked.size):
        for k in picked:
            put(cursor, offset(cols, k), get(cursor, offset(cols, k)) + 1)
        return
    for k in picked:
        prefetch(cursor, offset(cols, k))
        prefetch(values, k)
    row = first_row_reaching(indptr, 0, get(picked, 0) + 1) - 1
    for i in range(picked.size):
        later = offset(cursor, offset(cols, get(picked, min(i + _AHEAD, picked.size - 1))))
        prefetch(out[1], later)
        prefetch(out[2], later)
        k = get(picked, i)
        while offset(indptr, row + 1) <= k:
            row += 1
        at = offset(cursor, offset(cols, k))
        put_entry(out, at, row, get(values, k))
        put(cursor, offset(cols, k), at + 1)


@kernel
def visit_columns(
    task: int, tasks: int, matrix: Matrix, bounds: Array, cuts: Array, cursors: Array, out: Matrix
) -> None:
    """Count into `cursors` if `out` has no `indptr`; else write each entry at its cursor."""
    (indptr, cols, values), groups = matrix, cursors.shape[0]
    group, owner = task % groups, task // groups
    low, high, cursor = get(cuts, owner), get(cuts, owner + 1), cursors[group]
    if not out[0].size:
        for col in range(low, high):
            put(cursor, col, 0)
    picked = stack_array(SPAN, np.intp)
    first, last = even_share(group, groups, bounds.shape[0])
    for span in range(first, last):
        least, greatest = get(bounds, 2 * span), get(bounds, 2 * span + 1)
        if (greatest < low) | (least >= high):
            continue
        start, stop = span * SPAN, min((span + 1) * SPAN, cols.size)
        if ((least < low) | (greatest >= high)) & (
            not is_banded(least, greatest, low, high, groups)
        ):
            count = pick_owned(cols, span, low, high, (cols, cols), picked)
            _visit_picked(matrix, picked[:count], cursor, out)
            continue
        if not out[0].size:
            for k in range(start, stop):
                col = offset(cols, k)
                if (col >= low) & (col < high):
                    put(cursor, col, get(cursor, col) + 1)
            continue
        prefetches = (greatest - least > _CACHED_COLS) & (stop + 2 * _AHEAD <= cols.size)
        row = first_row_reaching(indptr, 0, start + 1) - 1
        while start < stop:
            end = min(offset(indptr, row + 1), stop)
            for k in range(start, end):
                if prefetches:
                    prefetch(cursor, get(cols, k + 2 * _AHEAD))
                    later = offset(cursor, get(cols, k + _AHEAD))
                    prefetch(out[1], later)
                    prefetch(out[2], later)
                col = offset(cols, k)
                if (col >= low) & (col < high):
                    at = offset(cursor, col)
                    put_entry(out, at, row, get(values, k))
                    put(cursor, col, at + 1)
            start = end
            row += 1


@inline
def _column_length(cursors: Array, col: int) -> int:
    length = 0
    for group in range(cursors.shape[0]):
        length += offset(cursors, group * cursors.shape[1] + col)
    return length


@inline
def _place_cursors(cursors: Array, col: int, _out: Matrix, at: int, _limit: int) -> int:
    for slot in range(col, cursors.size, cursors.shape[1]):
        count = offset(cursors, slot)
        put(cursors, slot, at)
        at += count
    return at


place_cursors = row_builder(_column_length, _place_cursors)
