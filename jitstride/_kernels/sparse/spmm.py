"""Y = A X for a CSR matrix and a row-major block of columns, with SIMD across the columns."""

import functools

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vzero
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel

PANEL_BYTES = 256  # as much of a row of Y as the registers hold
_PREFETCH_DISTANCE = 16


@functools.cache
def block_product_kernel(panel: int) -> kernel:
    """Work on `panel` columns at a time; a last, partial panel steps back over the one before."""

    @kernel
    def csr_block_product(
        task: int, tasks: int, indptr: Array, cols: Array, values: Array, x: Array, y: Array
    ) -> None:
        width, last_entry = x.shape[1], cols.size - 1
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for row in range(first, stop):
            for panel_start in range(0, width, panel):
                column = min(panel_start, width - panel)
                total = vzero(y, panel)
                for k in range(offset(indptr, row), offset(indptr, row + 1)):
                    later = get(cols, min(k + _PREFETCH_DISTANCE, last_entry)) * width + column
                    prefetch(x, later)
                    prefetch(x, later + panel - 1)
                    x_row = vget(x, get(cols, k) * width + column, panel)
                    total = vmadd(total, get(values, k), x_row)
                vput(y, row * width + column, total)

    return csr_block_product
