"""The frame of every kernel that multiplies a block of columns, a panel at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel


class Registers(NamedTuple):
    """What such a kernel is compiled for."""

    items: int  # of a vector: a power of two
    rows: int  # of sums that it may hold at once
    is_exact: bool  # the block is as wide as a vector


def panel_kernel(multiply: Callable[..., None], registers: Registers) -> kernel:
    """Return the kernel for `BlockProduct`, given an inline function.

    `multiply(chunk, chunks, arrays, x, y, alpha, beta, panel)` sets `y = alpha A x + beta y` in a
    share of the rows. Its x and y are flat, and start at the panel.
    """
    items, _, is_exact = registers

    @kernel
    def block_product(
        task: int, tasks: int, arrays: Any, x: Array, y: Array, alpha: Any, beta: Any, plan: Any
    ) -> None:
        stride, ahead, chunks = items if is_exact else plan[0], plan[1], plan[2]
        first, stop = even_share(task, tasks, chunks)
        for chunk in range(first, stop):
            at = 0
            while at < stride:
                # The last panel must fill half a vector, so the one before may leave it more.
                left = stride - at
                width = left if left <= items else items if 2 * left >= 3 * items else items // 2
                panel = stride, items if is_exact else width, ahead
                multiply(chunk, chunks, arrays, x[at:], y[at:], alpha, beta, panel)
                at += width

    return block_product
