"""The outer loops of every sparse-times-block product, `Y = alpha A X + beta Y`.

X and Y are C-ordered. Their columns are taken a *panel* at a time: as many as a kernel can hold in
one SIMD vector, as `simd/panels.py` explains. Each task takes a range of chunks of Y's rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.panels import Panel
from jitstride._kernels.simd.scalars import either
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel


class Registers(NamedTuple):
    """The register blocking that such a kernel is compiled for."""

    items: int  # of a vector: a power of two
    rows: int  # of Y, whose sums it may hold at once
    is_exact: bool  # the block is as wide as a vector


class BlockPlan(NamedTuple):
    """What is known only when the kernel is called."""

    width: int  # of the block
    ahead: int  # as in `Panel`
    chunks: int  # ranges of rows, each of which stays in cache while its panels take turns


@inline
def panel_width(left: int, items: int) -> int:
    """Return the width of the next panel, given how many columns are left.

    The last panel must fill half a vector, so the one before may leave it more.
    """
    return left if left <= items else items if 2 * left >= 3 * items else items // 2


def panel_kernel(multiply: Callable[..., None], registers: Registers) -> kernel:
    """Return the kernel for `BlockProduct`, given an inline function.

    `multiply(chunk, chunks, arrays, x, y, alpha, beta, panel)` sets `y = alpha A x + beta y` in a
    share of the rows. Its x and y are flat, and start at the panel.
    """
    items, _, is_exact = registers

    @kernel
    def block_product(
        task: int,
        tasks: int,
        arrays: Any,
        x: Array,
        y: Array,
        alpha: Any,
        beta: Any,
        plan: BlockPlan,
    ) -> None:
        stride, ahead, chunks = items if is_exact else plan.width, plan.ahead, plan.chunks
        first, stop = even_share(task, tasks, chunks)
        for chunk in range(first, stop):
            at = 0
            while at < stride:
                width = panel_width(stride - at, items)
                panel = Panel(stride, either(is_exact, items, width), ahead)
                multiply(chunk, chunks, arrays, x[at:], y[at:], alpha, beta, panel)
                at += width

    return block_product
