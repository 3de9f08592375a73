"""Compare each entry of a canonical CSR matrix with its mirror image."""

import math
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, zero
from jitstride._kernels.sparse.build import Matrix
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

WORST, WORST_ENTRY, UNEQUAL, UNMATCHED, BALANCE, FIELDS = range(6)
_AHEAD = 16


@kernel
def row_scales(task: int, tasks: int, matrix: Matrix, scales: Array) -> None:
    """Set each row's largest finite magnitude."""
    indptr, _, values = matrix
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        largest = 0.0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            size = max(abs(get(values, k).real), abs(get(values, k).imag))
            largest = size if (size > largest) & (size < math.inf) else largest
        put(scales, row, largest)


@inline
def _find(indptr: Array, cols: Array, row: int, col: int) -> int:
    """Return where an entry is stored, or -1."""
    k, length = offset(indptr, row), offset(indptr, row + 1) - offset(indptr, row)
    while length > 1:
        half = length >> 1
        k += half * (offset(cols, k + half) <= col)
        length -= half
    return k if length and offset(cols, k) == col else -1


@kernel
def compare_mirrors(
    task: int,
    tasks: int,
    matrix: Matrix,
    scales: Array,
    sides: tuple[int, bool],
    report: Array,
    out: tuple[Array, Array],
) -> None:
    """Look up the mirrors of the upper triangle, or of the lower, in every `stride`th row.

    Without `scales`, any difference is infinite. BALANCE counts the lower entries that no upper
    one mirrors. Where `out` has room, it gets the mirrors' conjugates, and which entries have one.
    """
    (indptr, cols, values), (stride, is_lower), (mirrored, is_matched) = matrix, sides, out
    worst = worst_entry = unequal = unmatched = balance = 0.0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first + -first % stride, stop, stride):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            prefetch(indptr, offset(cols, min(k + 2 * _AHEAD, cols.size - 1)))
            later = offset(indptr, offset(cols, min(k + _AHEAD, cols.size - 1)))
            prefetch(cols, later)
            prefetch(values, later)
            col, value = offset(cols, k), get(values, k)
            image: Any = value
            balance += col < row
            if (col < row) == is_lower:
                at = _find(indptr, cols, col, row)
                image = get(values, at).conjugate() if at >= 0 else zero(values)
                unmatched += at < 0
                balance -= (at >= 0) & (col > row)
                if is_matched.size:
                    put(is_matched, k, at >= 0)
                if value != image and (value == value or image == image):
                    unequal += 1
                    scale = min(get(scales, row), get(scales, col)) if scales.size else 0.0
                    error = abs(value - image) / scale if scale else math.inf
                    if not error <= worst:
                        worst, worst_entry = error if error == error else math.inf, k
                    image = value.real if col == row else image
            if mirrored.size:
                put(mirrored, k, image)
    for field, number in enumerate((worst, worst_entry, unequal, unmatched, balance)):
        put(report[task], field, number)
