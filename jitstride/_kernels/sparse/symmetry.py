"""Compare each entry `A[i, j]` of a canonical CSR matrix with its mirror image, `conj(A[j, i])`.

Each task takes a range of rows, finds the mirrors by binary search, and fills its own row of a
report. WORST is the greatest `abs(A[i, j] - conj(A[j, i])) / min(scales[i], scales[j])`, and
WORST_ENTRY that entry's position. UNMATCHED counts the entries whose mirror is not stored. BALANCE
is the number of entries below the diagonal, less the number above.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, stack_array, zero
from jitstride._kernels.simd.vectors import vcount_above, vget_masked
from jitstride._kernels.sparse.order import magnitude
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel, subroutine

WORST, WORST_ENTRY, UNMATCHED, BALANCE = range(4)
_SEARCHED = 32  # columns at once, with no branch to mispredict
_BATCH = 128
_PENALTY_FROM = 1e3  # a diagonal entry, over the largest other entry of its row
_ENTRY, _ROW, _MIRROR, _SCRATCH = range(0, 4 * _BATCH, _BATCH)


@kernel
def row_scales(
    task: int, tasks: int, matrix: Csr, cap: float, scales: Array, largest: Array
) -> None:
    """Set each row's largest finite magnitude, where the diagonal entry counts as at most `cap`.

    Row `task` of `largest`, which is (tasks, 2), gets the greatest of those among the task's
    ordinary rows, and among its penalty rows.
    """
    (indptr, cols, values), ordinary, penalised = matrix, 0.0, 0.0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        diagonal = others = 0.0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            size = magnitude(get(values, k))
            size = size if size < math.inf else 0.0
            is_diagonal = offset(cols, k) == row
            diagonal, others = (
                max(diagonal, size * is_diagonal),
                max(others, size * (not is_diagonal)),
            )
        scale = max(others, min(diagonal, cap))
        put(scales, row, scale)
        if diagonal > _PENALTY_FROM * others:
            penalised = max(penalised, scale)
        else:
            ordinary = max(ordinary, scale)
    put(largest, 2 * task, ordinary)
    put(largest, 2 * task + 1, penalised)


@inline
def find_entry(indptr: Array, cols: Array, row: int, col: int) -> int:
    """Return where an entry is stored, or -1."""
    k, length = offset(indptr, row), offset(indptr, row + 1) - offset(indptr, row)
    while length > _SEARCHED:
        half = length >> 1
        k, length = (k + half, length - half) if offset(cols, k + half) <= col else (k, half)
    at = k + length - 1 - vcount_above(vget_masked(cols, k, _SEARCHED, (1 << length) - 1), col)
    return at if at >= k and offset(cols, at) == col else -1


@inline
def _locate_mirrors(matrix: Csr, scales: Array, batch: Array, count: int) -> None:
    """Find a batch's mirrors. Each loop prefetches for the next, so that cache misses overlap."""
    indptr, cols, values = matrix
    for i in range(count):
        col = offset(cols, get(batch, _ENTRY + i))
        prefetch(indptr, col)
        prefetch(scales, col)
    for i in range(count):
        col = offset(cols, get(batch, _ENTRY + i))
        start, end = offset(indptr, col), offset(indptr, col + 1)
        prefetch(cols, start)
        prefetch(cols, (start + end) >> 1)
        prefetch(cols, end - 1)
    for i in range(count):
        at = find_entry(indptr, cols, offset(cols, get(batch, _ENTRY + i)), get(batch, _ROW + i))
        prefetch(values, at)
        put(batch, _MIRROR + i, at)


@subroutine
def _judge(matrix: Csr, scales: Array, batch: Array, count: int, report: Array, out: Any) -> None:
    """Add a batch's comparisons to the report."""
    (_, cols, values), (mirrored, is_matched) = matrix, out
    _locate_mirrors(matrix, scales, batch, count)
    for i in range(count):
        k, row, at = get(batch, _ENTRY + i), get(batch, _ROW + i), get(batch, _MIRROR + i)
        col, value = offset(cols, k), get(values, k)
        image = get(values, at).conjugate() if at >= 0 else zero(values)
        if at < 0:
            put(report, UNMATCHED, get(report, UNMATCHED) + 1)
            if is_matched.size:
                put(is_matched, k, False)
        if value != image and (value == value or image == image):
            scale = min(get(scales, row), get(scales, col)) if scales.size else 0.0
            error = abs(value - image) / scale if scale else math.inf
            error = error if error == error else math.inf
            if error > get(report, WORST):
                put(report, WORST, error)
                put(report, WORST_ENTRY, k)
            if mirrored.size:
                put(mirrored, k, value.real if col == row else image)


@kernel
def compare_mirrors(
    task: int,
    tasks: int,
    matrix: Csr,
    scales: Array,
    sides: tuple[int, bool],
    reports: Array,
    out: Pair,
) -> None:
    """Check the upper triangle, or the lower, in every `stride`th row.

    Args:
        scales: Of each row. If it is empty, any difference counts as infinite.
        sides: `(stride, is_lower)`.
        out: Two arrays with an item for each entry, either of which may be empty. The first gets
            the mirror image of each value that differs from it. The second gets False for each
            entry without a mirror.
    """
    (indptr, cols, _), (stride, is_lower) = matrix, sides
    batch, report = stack_array(_SCRATCH, np.intp), reports[task]
    count = balance = 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first + -first % stride, stop, stride):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            put(batch, _ENTRY + count, k)
            put(batch, _ROW + count, row)
            count += (offset(cols, k) < row) == is_lower
            balance += int(offset(cols, k) < row) - int(offset(cols, k) > row)
            if count == _BATCH:
                _judge(matrix, scales, batch, count, report, out)
                count = 0
    _judge(matrix, scales, batch, count, report, out)
    put(report, BALANCE, balance)
