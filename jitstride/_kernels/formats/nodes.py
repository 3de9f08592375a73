"""CSR to BSR for any pattern, padding the blocks where needed.

A *node* is `size` consecutive unknowns, such as the displacements at one point of a mesh. Block (I,
J) couples two nodes, and is stored if it holds any entry. Its absent entries are *gaps*.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels.simd.scalars import as_item, get, offset, put, stack_array, zero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

MAX_SIZE = 6
_END = 1 << 31  # beyond any column
COUNTS, PATTERN, VALUES = range(3)
GAP = -0.0  # stands for an absent entry; a stored one becomes a positive zero


@inline
def is_gap(value: Any) -> bool:
    return value == 0 and math.copysign(1.0, value.real) < 0


@kernel
def to_blocks(
    task: int, tasks: int, matrix: Any, size: int, stride: int, mode: int, out: Any
) -> None:
    """Merge the rows of every `stride`th node into blocks, whose values are in column-major order.

    `out` is `(node_indptr, node_cols, blocks)`. The mode COUNTS sets `node_indptr[node + 1]` to the
    number of blocks. Once those are summed, PATTERN fills `node_cols`, and VALUES also `blocks`.
    """
    (indptr, cols, values), (node_indptr, node_cols, blocks) = matrix, out
    cursors = stack_array(MAX_SIZE, np.intp)
    first, stop = even_share(task, tasks, node_indptr.size - 1)
    for node in range(first, stop):
        top, at = node * stride * size, offset(node_indptr, node) if mode != COUNTS else 0
        least = _END
        for row in range(size):
            k = offset(indptr, top + row)
            put(cursors, row, k)
            least = min(least, offset(cols, k)) if k < offset(indptr, top + row + 1) else least
        while least < _END:
            node_col, least = np.intp(np.uint32(least) // np.uint32(size)), _END
            corner = node_col * size
            for item in range(size * size if mode == VALUES else 0):
                put(blocks, at * size * size + item, as_item(values, GAP))
            for row in range(size):
                k, end = get(cursors, row), offset(indptr, top + row + 1)
                while k < end and offset(cols, k) < corner + size:
                    if mode == VALUES:
                        value = zero(values) if is_gap(get(values, k)) else get(values, k)
                        put(blocks, (at * size + offset(cols, k) - corner) * size + row, value)
                    k += 1
                put(cursors, row, k)
                least = min(least, offset(cols, k)) if k < end else least
            if mode != COUNTS:
                put(node_cols, at, node_col)
            at += 1
        if mode == COUNTS:
            put(node_indptr, node + 1, at)
