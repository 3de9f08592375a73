"""`argmax` and `argmin` along the rows of a canonical CSR matrix, whose absent entries count as
0."""

from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import either, get, offset, put, zero
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.sparse.order import is_less, larger, smaller
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

_CHUNK = 128


@inline
def _beats(new: Any, old: Any, is_max: bool) -> bool:
    """Return whether a later value displaces an earlier one. The first NaN, or of equals, wins."""
    return (is_less(old, new) if is_max else is_less(new, old)) | ((new != new) & (old == old))


@inline
def _holds_better(values: Array, start: int, best: Any, is_max: bool) -> bool:
    """Test a chunk in SIMD. Of a long row's chunks, few need a closer look."""
    count = 0
    for k in range(start, start + _CHUNK):
        count += _beats(get(values, k), best, is_max)
    return count > 0


@kernel
def locate_extremes(
    task: int, tasks: int, matrix: Csr, width: int, is_max: bool, places: Array, leaders: Any
) -> None:
    """Set `places[row]` to the first column that holds the row's extreme.

    `leaders` is two arrays with an item for each task: its best row, and that row's extreme.
    """
    indptr, cols, values = matrix
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    leader, leading = -1, zero(values)
    for row in range(first, stop):
        (start, end), place, best = row_range(indptr, row), 0, zero(values)
        if start < end:
            at, best = start, get(values, start)
            for chunk in range(start + 1, end, _CHUNK):
                if chunk + _CHUNK <= end and not _holds_better(values, chunk, best, is_max):
                    continue
                for k in range(chunk, min(chunk + _CHUNK, end)):
                    at = either(_beats(get(values, k), best, is_max), k, at)
                    best = larger(best, get(values, k)) if is_max else smaller(best, get(values, k))
            place = offset(cols, at)
        if end - start < width and not _beats(best, zero(values), is_max):
            gap = 0
            while start + gap < end and offset(cols, start + gap) == gap:
                gap += 1
            place, best = min(place, gap) if best == 0 else gap, zero(values)
        put(places, row, place)
        if (row == first) | _beats(best, leading, is_max):
            leader, leading = row, best
    best_rows, best_values = leaders
    put(best_rows, task, leader)
    put(best_values, task, leading)
