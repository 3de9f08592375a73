"""`Y = alpha A X + beta Y` for a CSR matrix and C-ordered blocks, with SIMD across their columns.

Each task writes a range of Y's rows. `_kernels/panels.py` has the loop over panels of columns.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.panels import Registers, panel_kernel
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.panels import (
    Panel,
    add_row,
    prefetch_row,
    store_row,
)
from jitstride._kernels.simd.scalars import get, offset
from jitstride._kernels.simd.vectors import vadd, vzero
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

_STREAMED = 16  # entries that each row prefetches
_OUTPUT_AHEAD = 8  # rows


@functools.cache
def csr_block_kernel(registers: Registers) -> kernel:
    """Return the kernel. It sums a row's even and odd entries apart, which hides their latency."""
    items = registers.items

    @inline
    def multiply(
        task: int, tasks: int, matrix: Csr, x: Array, y: Array, alpha: Any, beta: Any, panel: Panel
    ) -> None:
        (indptr, cols, values), ahead = matrix, panel.ahead
        prefetch_until = cols.size - ahead - 2 if ahead else 0
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for row in range(first, stop):
            k, end = offset(indptr, row), offset(indptr, row + 1)
            prefetch_stream(values, k, _STREAMED)
            prefetch_stream(cols, k, _STREAMED)
            even = odd = vzero(y, items)
            if ahead:
                prefetch_row(even, y, row + _OUTPUT_AHEAD, panel)
            while k + 2 <= end:
                if k < prefetch_until:
                    prefetch_row(even, x, offset(cols, k + ahead), panel)
                    prefetch_row(even, x, offset(cols, k + ahead + 1), panel)
                even = add_row(even, get(values, k), x, offset(cols, k), panel)
                odd = add_row(odd, get(values, k + 1), x, offset(cols, k + 1), panel)
                k += 2
            if k < end:
                if k < prefetch_until:
                    prefetch_row(even, x, offset(cols, k + ahead), panel)
                even = add_row(even, get(values, k), x, offset(cols, k), panel)
            store_row(vadd(even, odd), y, row, panel, alpha, beta)

    return panel_kernel(multiply, registers)
