"""`y = a x + b y` for complex128 arrays, where x is contiguous along one axis and y along another.

This is the transpose-and-add of tensor contraction codes. Four such items fill a cache line, so the
staging buffer of the general tiled pass gains nothing, and leaving it out is up to twice as fast. A
*band* of BAND rows of y, and some columns, is updated a column at a time, which keeps the reads of
both arrays in flight together. Each task takes a range of bands.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vzero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

BAND = 8  # rows
# The columns of the table `axes`, which has a row for each axis. CHUNK is a band's extent, and IN_Y
# and IN_X are strides in items. x is contiguous along the first axis, and y along the second.
EXTENT, CHUNK, IN_Y, IN_X, FIELDS = range(5)


@inline
def _locate(axes: Array, band: int) -> tuple[int, int, int, int]:
    """Return where a band starts in y and in x, and its rows and columns."""
    rest, in_y, in_x, rows, cols = band, 0, 0, 0, 0
    for at in range(0, axes.size, FIELDS):
        extent, chunk = get(axes, at + EXTENT), get(axes, at + CHUNK)
        pieces = (extent + chunk - 1) // chunk
        start = rest % pieces * chunk
        rest //= pieces
        in_y, in_x = in_y + start * get(axes, at + IN_Y), in_x + start * get(axes, at + IN_X)
        rows = min(chunk, extent - start) if at == 0 else rows
        cols = min(chunk, extent - start) if at == FIELDS else cols
    return in_y, in_x, rows, cols


@inline
def _update(y: Array, to: int, x: Array, at: int, a: Any, b: Any) -> None:
    term = vget(x, at, 1) if a == 1 else vmadd(vzero(y, 1), a, vget(x, at, 1))
    vput(y, to, vmadd(term, b, vget(y, to, 1)))


@kernel
def accumulate_bands(
    task: int, tasks: int, axes: Array, bands: int, a: Any, x: Array, b: Any, y: Array
) -> None:
    """x and y are flat views from each array's first item to its last."""
    row_step, col_step = get(axes, IN_Y), get(axes, FIELDS + IN_X)
    first, stop = even_share(task, tasks, bands)
    following = _locate(axes, first)
    for band in range(first, stop):
        (in_y, in_x, rows, cols), following = following, _locate(axes, band + 1)
        for j in range(cols):
            for i in range(0, BAND, 4):
                prefetch(x, following[1] + j * col_step + i + 3)
                prefetch(y, following[0] + (i + (j & 3)) * row_step + j)
            if rows == BAND:
                for i in range(BAND):
                    _update(y, in_y + i * row_step + j, x, in_x + j * col_step + i, a, b)
            else:
                for i in range(rows):
                    _update(y, in_y + i * row_step + j, x, in_x + j * col_step + i, a, b)
