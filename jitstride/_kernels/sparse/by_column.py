"""The transpose of a CSR matrix, by a stable counting sort on the column index.

`count_columns` makes a histogram, `place_cursors` turns it into a write position for each column,
and `place_entries` moves each entry there. The work is divided as `owners.py` describes: each group
of entries has its own row of counts and cursors, and each owner a range of columns.
"""

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.sparse.build import chunk_builder, put_entry
from jitstride._kernels.sparse.owners import (
    NONE,
    SCATTERED,
    Division,
    adjacent_spans,
    is_owned,
    pick_owned,
    share_of,
    span_entries,
    span_kind,
    span_reach,
    span_visitor,
)
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import row_of
from jitstride._runtime.jit import inline, kernel

_CACHED_COLS = 1 << 14  # a span that reaches further misses L2, and prefetches
_AHEAD = 48


@inline
def _count_entry(counts: Array, col: int, _k: int, _state: int) -> None:
    put(counts, col, get(counts, col) + 1)


_count_span = span_visitor(_count_entry)


@kernel
def count_columns(task: int, tasks: int, cols: Array, division: Division, counts: Array) -> None:
    """Set `counts[group, col]` to the number of a group's entries in a column."""
    share = share_of(task, division)
    own, (first, stop) = counts[share.group], adjacent_spans(share)
    for col in range(share.low, share.high):
        put(own, col, 0)
    for span in range(first, stop):
        _count_span(cols, span, share, own, (cols, cols), 0)


@inline
def _place_picked(matrix: Csr, picked: Array, cursor: Array, out: Csr) -> None:
    """Move the listed entries, whose cursors and destinations are prefetched first."""
    indptr, cols, values = matrix
    for k in picked:
        prefetch(cursor, offset(cols, k))
        prefetch(values, k)
    row = row_of(indptr, get(picked, 0))
    for i in range(picked.size):
        later = offset(cursor, offset(cols, get(picked, min(i + _AHEAD, picked.size - 1))))
        prefetch(out.cols, later)
        prefetch(out.values, later)
        k = get(picked, i)
        while offset(indptr, row + 1) <= k:
            row += 1
        at = offset(cursor, offset(cols, k))
        put_entry(out, at, row, get(values, k))
        put(cursor, offset(cols, k), at + 1)


@kernel
def place_entries(
    task: int, tasks: int, matrix: Csr, division: Division, cursors: Array, out: Csr
) -> None:
    """Write each entry to `out` at `cursors[group, col]`, and advance that cursor."""
    (indptr, cols, values), share = matrix, share_of(task, division)
    picked, cursor = stack_array(SPAN, np.intp), cursors[share.group]
    first, last = adjacent_spans(share)
    for span in range(first, last):
        kind = span_kind(share, span)
        count = pick_owned(cols, span, share, (cols, cols), picked) if kind == SCATTERED else 0
        if count:
            _place_picked(matrix, picked[:count], cursor, out)
        if (kind == NONE) | (kind == SCATTERED):
            continue
        start, stop = span_entries(span, cols)
        prefetches = span_reach(share.bounds, span) > _CACHED_COLS
        prefetches &= stop + 2 * _AHEAD <= cols.size
        row = row_of(indptr, start)
        while start < stop:
            end = min(offset(indptr, row + 1), stop)
            for k in range(start, end):
                if prefetches:
                    prefetch(cursor, get(cols, k + 2 * _AHEAD))
                    later = offset(cursor, get(cols, k + _AHEAD))
                    prefetch(out.cols, later)
                    prefetch(out.values, later)
                col = offset(cols, k)
                if is_owned(col, share.low, share.high):
                    at = offset(cursor, col)
                    put_entry(out, at, row, get(values, k))
                    put(cursor, col, at + 1)
            start = end
            row += 1


@inline
def _place_cursors(cursors: Array, left: int, right: int, out: Csr, at: int, limit: int) -> int:
    """Count some columns' entries; or replace the counts by each group's first position."""
    groups, stride = cursors.shape
    if at == limit:
        for group in range(groups):
            for col in range(left, right):
                at += offset(cursors, group * stride + col)
        return at
    for col in range(left, right):
        slot = col
        while slot < cursors.size:
            count = offset(cursors, slot)
            put(cursors, slot, at)
            at, slot = at + count, slot + stride
        put(out.indptr, col + 1, at)
    return at


place_cursors = chunk_builder(_place_cursors)
