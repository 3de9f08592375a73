"""Clear the rows of a dense matrix, and add a sparse one's entries to them in input order.

`is_fresh` promises untouched pages of zeros and no duplicates. Then nothing is cleared, and nothing
is read: a page that is read before it is written faults twice.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, plus, put, stack_array, zero
from jitstride._kernels.sparse.owners import NONE, WHOLE, pick_owned, span_kind
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import even_share, row_share
from jitstride._runtime.jit import inline, kernel

_CLEARED_PER_ENTRY = 4  # dense items cleared in the time that one entry takes


@inline
def _clear(dense: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        put(dense, i, zero(dense))


@inline
def _add(dense: Array, at: int, values: Array, k: int, is_fresh: bool) -> None:
    put(dense, at, plus(zero(dense) if is_fresh else get(dense, at), get(values, k)))


@kernel
def densify_compressed(task: int, tasks: int, matrix: Csr, dense: Array, is_fresh: bool) -> None:
    """`dense` is (rows, columns, depth), where each entry has `depth` values."""
    (indptr, cols, values), (_, width, depth) = matrix, dense.shape
    first, stop = row_share(task, tasks, indptr, 1 + width // _CLEARED_PER_ENTRY)
    for row in range(first, stop):
        start = row * width * depth
        if not is_fresh:
            _clear(dense, start, start + width * depth)
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            if depth == 1:
                _add(dense, start + get(cols, k), values, k, is_fresh)
            else:
                for i in range(depth):
                    _add(dense, start + get(cols, k) * depth + i, values, k * depth + i, is_fresh)


@kernel
def densify_triplets(
    task: int, tasks: int, triplets: Any, bounds: Array, dense: Array, is_fresh: bool
) -> None:
    """Each task owns some rows, and skips the spans whose `bounds` lie outside them."""
    (rows, cols, values), (height, width) = triplets, dense.shape
    low, high = even_share(task, tasks, height)
    cleared = high if is_fresh else low
    picked = stack_array(SPAN, np.intp)
    for span in range(bounds.shape[0]):
        kind = span_kind(bounds, span, low, high, 1)
        if kind == NONE:
            continue
        # Clearing rows just before their first entry leaves them in cache for it.
        needed = max(cleared, min(get(bounds, 2 * span + 1) + 1, high))
        _clear(dense, cleared * width, needed * width)
        cleared = needed
        start, stop = span * SPAN, min((span + 1) * SPAN, rows.size)
        if kind == WHOLE:
            for k in range(start, stop):
                _add(dense, get(rows, k) * width + get(cols, k), values, k, is_fresh)
        else:
            for i in range(pick_owned(rows, span, low, high, (cols, values), picked)):
                k = get(picked, i)
                _add(dense, get(rows, k) * width + get(cols, k), values, k, is_fresh)
    _clear(dense, cleared * width, high * width)
