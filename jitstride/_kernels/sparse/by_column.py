"""The transpose of a CSR matrix, by a counting sort that keeps each column's entries in order.

Consecutive spans of entries form *groups*, each with its own cursor into every column. Within a
group, each *owner* takes a range of columns and skips the spans that cannot touch it.
"""

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.sparse.build import put_entry, row_builder
from jitstride._kernels.sparse.owners import (
    NONE,
    SCATTERED,
    is_owned,
    pick_owned,
    span_kind,
    span_reach,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.jit import inline, kernel

_CACHED_COLS = 1 << 14  # a span that reaches further misses L2, and prefetches
_AHEAD = 48


@kernel
def count_columns(
    task: int, tasks: int, cols: Array, bounds: Array, cuts: Array, counts: Array
) -> None:
    """Set each group's number of entries in each column."""
    groups, picked = counts.shape[0], stack_array(SPAN, np.intp)
    group, owner = task % groups, task // groups
    low, high, count = get(cuts, owner), get(cuts, owner + 1), counts[group]
    for col in range(low, high):
        put(count, col, 0)
    first, last = even_share(group, groups, bounds.shape[0])
    for span in range(first, last):
        kind = span_kind(bounds, span, low, high, groups)
        if kind == SCATTERED:
            for k in picked[: pick_owned(cols, span, low, high, (cols, cols), picked)]:
                put(count, offset(cols, k), get(count, offset(cols, k)) + 1)
        elif kind != NONE:
            for k in range(span * SPAN, min((span + 1) * SPAN, cols.size)):
                if is_owned(offset(cols, k), low, high):
                    put(count, offset(cols, k), get(count, offset(cols, k)) + 1)


@inline
def _place_picked(matrix: Csr, picked: Array, cursor: Array, out: Csr) -> None:
    indptr, cols, values = matrix
    for k in picked:
        prefetch(cursor, offset(cols, k))
        prefetch(values, k)
    row = row_of(indptr, get(picked, 0))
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
def place_entries(
    task: int, tasks: int, matrix: Csr, bounds: Array, cuts: Array, cursors: Array, out: Csr
) -> None:
    """Write each entry at its cursor."""
    (indptr, cols, values), groups = matrix, cursors.shape[0]
    group, owner = task % groups, task // groups
    low, high, cursor = get(cuts, owner), get(cuts, owner + 1), cursors[group]
    picked, (first, last) = stack_array(SPAN, np.intp), even_share(group, groups, bounds.shape[0])
    for span in range(first, last):
        kind = span_kind(bounds, span, low, high, groups)
        count = pick_owned(cols, span, low, high, (cols, cols), picked) if kind == SCATTERED else 0
        if count:
            _place_picked(matrix, picked[:count], cursor, out)
        if (kind == NONE) | (kind == SCATTERED):
            continue
        start, stop = span * SPAN, min((span + 1) * SPAN, cols.size)
        prefetches = (span_reach(bounds, span) > _CACHED_COLS) & (stop + 2 * _AHEAD <= cols.size)
        row = row_of(indptr, start)
        while start < stop:
            end = min(offset(indptr, row + 1), stop)
            for k in range(start, end):
                if prefetches:
                    prefetch(cursor, get(cols, k + 2 * _AHEAD))
                    later = offset(cursor, get(cols, k + _AHEAD))
                    prefetch(out[1], later)
                    prefetch(out[2], later)
                col = offset(cols, k)
                if is_owned(col, low, high):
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
def _place_cursors(cursors: Array, col: int, _out: Csr, at: int, _limit: int) -> int:
    for slot in range(col, cursors.size, cursors.shape[1]):
        count = offset(cursors, slot)
        put(cursors, slot, at)
        at += count
    return at


place_cursors = row_builder(_column_length, _place_cursors)
