"""Sparse to dense: each task clears a range of dense rows, and adds their entries in stored order.

`is_fresh` promises that the dense array is untouched pages of zeros, and that no entry is repeated.
Then nothing is cleared, and nothing is read, since a page that is read before it is written takes
two page faults.
"""

from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, plus, put, zero
from jitstride._kernels.sparse.owners import (
    NONE,
    Share,
    span_kind,
    span_visitor,
)
from jitstride._kernels.split import even_share, row_share
from jitstride._runtime.jit import inline, kernel

_CLEARED_PER_ENTRY = 4  # dense items cleared in the time that one entry takes
_CLEARED_AT_ONCE = 2048  # items, at least: they stay in cache, and repay starting a loop


@inline
def _clear(dense: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        put(dense, i, zero(dense))


@inline
def _add(dense: Array, at: int, values: Array, k: int, is_fresh: bool) -> None:
    put(dense, at, plus(zero(dense) if is_fresh else get(dense, at), get(values, k)))


@kernel
def densify_compressed(
    task: int, tasks: int, matrix: Csr, dense: Array, depth: int, is_fresh: bool
) -> None:
    """Each entry has `depth` values, which lie side by side in a row of `dense`."""
    (indptr, cols, values), width = matrix, dense.shape[1]
    first, stop = row_share(task, tasks, indptr, 1 + width // _CLEARED_PER_ENTRY)
    cleared = (stop if is_fresh else first) * width
    for row in range(first, stop):
        start = row * width
        if cleared < start + width:
            end = min(cleared + max(width, _CLEARED_AT_ONCE), stop * width)
            _clear(dense, cleared, end)
            cleared = end
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            if depth == 1:
                _add(dense, start + get(cols, k), values, k, is_fresh)
            else:
                for i in range(depth):
                    _add(dense, start + get(cols, k) * depth + i, values, k * depth + i, is_fresh)


@inline
def _add_triplet(dense: Array, row: int, k: int, state: Any) -> None:
    cols, values, is_fresh = state
    _add(dense, row * dense.shape[1] + get(cols, k), values, k, is_fresh)


_add_span = span_visitor(_add_triplet)


@kernel
def densify_triplets(
    task: int, tasks: int, triplets: Any, bounds: Array, dense: Array, is_fresh: bool
) -> None:
    """`bounds` has each span's least and greatest row, as in `owners.py`."""
    (rows, cols, values), (height, width) = triplets, dense.shape
    low, high = even_share(task, tasks, height)
    cleared = high if is_fresh else low
    share = Share(bounds, 1, 0, low, high)
    for span in range(bounds.shape[0]):
        if span_kind(share, span) == NONE:
            continue
        # Clearing rows just before their first entry leaves them in cache for it.
        needed = max(cleared, min(get(bounds, 2 * span + 1) + 1, high))
        _clear(dense, cleared * width, needed * width)
        cleared = needed
        _add_span(rows, span, share, dense, (cols, values), (cols, values, is_fresh))
    _clear(dense, cleared * width, high * width)
