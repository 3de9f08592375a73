"""`Y = A^H (A X)` for a block X, in one pass over canonical CSR.

For each row a of A, the kernel gathers `t = a X`, and then scatters `Y += a^H t` while the row is
still in cache. The rows are cut into `len(ys)` fixed groups. Each has a private copy `ys[g]` of Y,
and the caller adds those up.

X and each Y are C-ordered, with one row more than A has columns. That row belongs to an optional
dense `column` of A, which holds the rank-one term of a centred matrix.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.scalars import get, offset
from jitstride._kernels.simd.vectors import vadd, vget, vmadd, vput, vzero
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel


@functools.cache
def normal_kernel(width: int) -> kernel:
    """Return the kernel for blocks of exactly this width."""

    @inline
    def place(cols: Array, k: int) -> int:
        return offset(cols, k) * width

    @inline
    def gathered(total: Any, matrix: Csr, k: int, x: Array) -> Any:
        return vmadd(total, get(matrix.values, k), vget(x, place(matrix.cols, k), width))

    @inline
    def added(y: Array, at: int, values: Array, k: int, total: Any) -> Any:
        return vmadd(vget(y, at, width), get(values, k).conjugate(), total)

    @kernel
    def normal_product(
        task: int, tasks: int, matrix: Csr, column: Array, x: Array, ys: Array
    ) -> None:
        (indptr, cols, values), last = matrix, x.size - width
        first, stop = even_share(task, tasks, len(ys))
        for group in range(first, stop):
            y, (top, bottom) = ys[group], row_share(group, len(ys), indptr, ROW_COST)
            for at in range(0, y.size, width):
                vput(y, at, vzero(y, width))
            for row in range(top, bottom):
                k, end = row_range(indptr, row)
                a = b = c = d = vzero(y, width)
                while k + 4 <= end:
                    prefetch_stream(cols, k, 4)
                    prefetch_stream(values, k, 4)
                    a, b = gathered(a, matrix, k, x), gathered(b, matrix, k + 1, x)
                    c, d = gathered(c, matrix, k + 2, x), gathered(d, matrix, k + 3, x)
                    k += 4
                while k < end:
                    a, k = gathered(a, matrix, k, x), k + 1
                total = vadd(vadd(a, b), vadd(c, d))
                if column.size:
                    total = vmadd(total, get(column, row), vget(x, last, width))
                    vput(y, last, vmadd(vget(y, last, width), get(column, row).conjugate(), total))
                k = offset(indptr, row)
                while k + 4 <= end:  # the loads come first, so that none waits for a store
                    places = (
                        place(cols, k),
                        place(cols, k + 1),
                        place(cols, k + 2),
                        place(cols, k + 3),
                    )
                    a, b = (
                        added(y, places[0], values, k, total),
                        added(y, places[1], values, k + 1, total),
                    )
                    c, d = (
                        added(y, places[2], values, k + 2, total),
                        added(y, places[3], values, k + 3, total),
                    )
                    vput(y, places[0], a)
                    vput(y, places[1], b)
                    vput(y, places[2], c)
                    vput(y, places[3], d)
                    k += 4
                while k < end:
                    vput(y, place(cols, k), added(y, place(cols, k), values, k, total))
                    k += 1

    return normal_product
