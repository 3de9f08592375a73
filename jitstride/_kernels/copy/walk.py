"""How a strided copy is described to its kernels: as equal 2-D blocks of the index space.

A block has two *edges*, each of which may combine several axes. The *inner* edge runs along axes
whose strides are small in the target, and the *across* edge along axes whose strides are small in
the source. On each side, item (i, j) of a block lies at the offset `inner[i] + across[j]`, so many
short axes can be blocked as well as two long ones. Where the block size does not divide an extent,
the last block overlaps its neighbour. Some items are then copied twice, but no kernel needs a
remainder loop.

A plan is one array of integers: the header below, the four offset tables, and an `OuterAxis` for
each axis along which the blocks are numbered. All strides and offsets are in bytes.

Every copy kernel takes `(task, tasks, plan, target_at, source_at)`, and copies a range of blocks.
The last two are the addresses at which the data pointers are kept; for an ndarray, its `id` plus
`DATA_FIELD`. So one compilation serves every rank, and every dtype of one size.
"""

from typing import NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of, word_at
from jitstride._kernels.simd.scalars import get
from jitstride._runtime.jit import subroutine

REGISTER_BYTES = 32
MAX_EDGE = 256  # items in an edge that has offset tables
TRANSPOSED_BLOCK_BYTES = 64 * 1024  # long rows, in a block that still fits L2

TARGET_START, SOURCE_START, ITEMSIZE, BLOCKS, INNER, ACROSS, INNER_TO = range(7)
INNER_FROM, ACROSS_TO, ACROSS_FROM, OUTER_AXES = (INNER_TO + MAX_EDGE * k for k in range(1, 5))


class OuterAxis(NamedTuple):
    """An axis along which there are several blocks."""

    blocks: int
    chunk: int  # the extent of a block along it
    last_start: int  # where the last block starts, so that it ends with the axis
    target_stride: int
    source_stride: int


_AXIS_WORDS = len(OuterAxis._fields)


@subroutine
def block_addresses(plan: Array, block: int, target_at: int, source_at: int) -> tuple[int, int]:
    """Return where a block starts in the target and in the source.

    Blocks are numbered in the target's order. A number past the end wraps around, which lets
    kernels prefetch the next block without a test.
    """
    target = word_at(target_at) + get(plan, TARGET_START)
    source = word_at(source_at) + get(plan, SOURCE_START)
    for word in range(OUTER_AXES, plan.size, _AXIS_WORDS):
        axis = record_at(OuterAxis, address_of(plan) + word * plan.itemsize, 0)
        rest = block // axis.blocks
        start = min((block - rest * axis.blocks) * axis.chunk, axis.last_start)
        target += start * axis.target_stride
        source += start * axis.source_stride
        block = rest
    return target, source
