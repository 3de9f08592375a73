"""Choose the register blocking of a sparse-times-block product, and run `_kernels/panels.py`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._dtypes import DType
from jitstride._entries.locality import CACHED_BYTES
from jitstride._kernels import Array
from jitstride._kernels.panels import BlockPlan, Registers
from jitstride._kernels.simd.panels import Panel
from jitstride._kernels.sparse.scatter_blocks import block_scatter_kernel
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.target import cpu_has
from jitstride._runtime.threads import tasks_for

_MOST_ROWS = 8  # so many sums hide each other's latency
# A block that is exactly a vector of up to so many bytes gets a kernel of its own, which needs one
# load for a row in place of two. That gains a third.
_EXACT_BYTES = 32
_PREFETCHED_BYTES, _MOST_AHEAD = 6144, 96  # enough to hide the memory's latency, and no more
_PANEL_BYTES = 256  # of a row, at most
_NEAR_BYTES, _NEAR, _FAR = 8 << 20, 24, 64  # entries ahead, for rows in a typical L3 and beyond
_BYTES_PER_WORK = 32
_CHUNK_BYTES = 32768  # of y, which stay in cache with their rows of x from one panel to the next


def rows_ahead(row_bytes: int) -> int:
    """Return by how many entries to prefetch scattered rows of a block."""
    return min(_MOST_AHEAD, 1 + _PREFETCHED_BYTES // max(1, row_bytes))


@functools.lru_cache(256)
def _registers(width: int, itemsize: int, panel_bytes: int, held_rows: int) -> Registers:
    count, register_bytes = (32, 64) if cpu_has("avx512f") else (16, 32)
    row_room = count * 3 // 4 * register_bytes // held_rows  # the rest are for operands
    panel_bytes = min(panel_bytes, max(LINE_BYTES, 1 << row_room.bit_length() - 1))
    items = max(2, min(1 << (width - 1).bit_length(), panel_bytes // max(itemsize, 4)))
    nbytes = items * itemsize
    rows = min(_MOST_ROWS, 8 * register_bytes // nbytes)
    return Registers(items, rows, width == items and nbytes <= _EXACT_BYTES)


class BlockProduct(NamedTuple):
    """A matrix's arrays, and the factory of the kernels that multiply them by a block."""

    kernel_for: Callable[[Registers], kernel]
    arrays: Any
    dtype: DType
    work: int  # of a product with a vector
    units: int  # that the work can be cut into
    is_scattered: bool  # it reads the rows of x in an order that the hardware cannot foresee
    panel_bytes: int = _PANEL_BYTES
    held_rows: int = 1  # that the kernel keeps in registers, at least

    def run(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Set `y = alpha A x + beta y`."""
        if y.dtype.kind == "c" != self.dtype.kind and alpha.imag == beta.imag == 0:
            x, y, alpha, beta = x.view(y.real.dtype), y.view(y.real.dtype), alpha.real, beta.real
        width, itemsize, ahead = y.shape[1], y.itemsize, 0
        registers = _registers(width, itemsize, self.panel_bytes, self.held_rows)
        # The hardware does not prefetch well either when a panel covers only part of each row.
        if (self.is_scattered or width > registers.items) and x.nbytes > CACHED_BYTES:
            ahead = rows_ahead(registers.items * itemsize)
        chunks = tasks = tasks_for(self.work * (1 + width * itemsize // _BYTES_PER_WORK))
        if width > registers.items:
            chunks = max(tasks, min(self.units, y.nbytes // _CHUNK_BYTES))
        plan = BlockPlan(width, ahead, chunks)
        self.kernel_for(registers)(tasks, self.arrays, x.ravel(), y.ravel(), alpha, beta, plan)


def plan_block_scatter(
    x: Array, y: Array, is_compressed: bool, reach: float
) -> tuple[kernel, Panel]:
    """Return the kernel for a COO or transposed product, and the `Panel` of all the columns.

    x has two columns or more. `reach` is how far apart nearby entries' rows of y lie.
    """
    width = x.shape[1]
    items = min(max(4, _registers(width, y.itemsize, 2 * _PANEL_BYTES, 1).items), 64)
    scattered_bytes = reach * width * y.itemsize + (0 if is_compressed else x.nbytes)
    ahead = (
        0 if scattered_bytes <= CACHED_BYTES else _NEAR if scattered_bytes <= _NEAR_BYTES else _FAR
    )
    return block_scatter_kernel(items, is_compressed), Panel(width, width, ahead)
