"""How a strided copy is described to its kernels: equal blocks of the index space.

A block spans an edge of *inner* axes, close together in the target, and an edge of *across* axes,
close together in the source. Item (i, j) of a block lies at `inner[i] + across[j]` on each side,
so any number of short axes tile as well as two long ones. Where an extent does not divide evenly,
the last block steps back and overlaps its neighbour: no kernel needs a remainder loop.

A plan is one array of integers, indexed by the names below; all strides and offsets are in bytes.
Each side comes as the place where its address is kept, so one compilation serves every rank and
dtype. For an ndarray, that is its `id` plus DATA_FIELD.
"""

from typing import NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.memory import address_of, word_at
from jitstride._kernels.simd.scalars import get
from jitstride._runtime.jit import subroutine

REGISTER_BYTES = 32
MAX_EDGE = 256  # items in an edge that has offset tables
TRANSPOSED_BLOCK_BYTES = (
    64 * 1024
)  # rows long enough to stream from memory, in a block that fits L2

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
    """Return where a block starts on each side. Blocks run in target order, and wrap around."""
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
