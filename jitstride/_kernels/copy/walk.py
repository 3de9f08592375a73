"""How a strided copy is described to its kernels: equal blocks of the index space.

A block spans an edge of *inner* axes, close together in the target, and an edge of *across* axes,
close together in the source. Item (i, j) of a block lies at `inner[i] + across[j]` on each side,
so any number of short axes tile as well as two long ones. Where an extent does not divide evenly,
the last block steps back and overlaps its neighbour: no kernel needs a remainder loop.

A plan is one array of integers, indexed by the names below; all strides and offsets are in bytes.
Each side comes as the place where its address is kept, so one compilation serves every rank and
dtype. For an ndarray, that is its `id` plus DATA_FIELD.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import word_at
from jitstride._kernels.simd.scalars import get
from jitstride._runtime.jit import subroutine

DATA_FIELD = object.__basicsize__  # an ndarray's first field, in NumPy's ABI
REGISTER_BYTES = 32
MAX_EDGE = 256  # items in an edge that has offset tables
TILE_BLOCK_BYTES = 64 * 1024  # rows long enough to stream from memory, in a block that fits L2

TARGET_START, SOURCE_START, ITEMSIZE, BLOCKS, INNER, ACROSS, INNER_TO = range(7)
INNER_FROM, ACROSS_TO, ACROSS_FROM, OUTER_AXES = (INNER_TO + MAX_EDGE * k for k in range(1, 5))
# Each outer axis is (pieces, chunk, last start, target stride, source stride).
_AXIS_FIELDS = 5


@subroutine
def block_addresses(plan: Array, block: int, target_at: int, source_at: int) -> tuple[int, int]:
    """Return where a block starts on each side. Blocks run in target order, and wrap around."""
    target = word_at(target_at) + get(plan, TARGET_START)
    source = word_at(source_at) + get(plan, SOURCE_START)
    axis = OUTER_AXES
    while axis < plan.size:
        pieces = get(plan, axis)
        rest = block // pieces
        start = min((block - rest * pieces) * get(plan, axis + 1), get(plan, axis + 2))
        target += start * get(plan, axis + 3)
        source += start * get(plan, axis + 4)
        block = rest
        axis += _AXIS_FIELDS
    return target, source
