"""Group a CSR matrix's rows and columns `size` at a time. A block's absent entries become gaps."""

import math
from typing import Any

import numpy as np

from jitstride._kernels.simd.scalars import as_item, get, offset, put, stack_array, zero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel

MAX_SIZE = 6
GAP = -0.0  # stands for an absent entry; a stored one becomes a positive zero


@inline
def is_gap(value: Any) -> bool:
    return value == 0 and math.copysign(1.0, value.real) < 0


@kernel
def group_nodes(task: int, tasks: int, matrix: Any, size: int, stride: int, out: Any) -> None:
    """Count the blocks of every `stride`th node; or, fill what `out` has room for."""
    (indptr, cols, values), (node_indptr, node_cols, blocks) = matrix, out
    cursors = stack_array(MAX_SIZE, np.intp)
    first, stop = even_share(task, tasks, node_indptr.size - 1)
    for node in range(first, stop):
        top, at = node * stride * size, offset(node_indptr, node) if node_cols.size else 0
        for row in range(size):
            put(cursors, row, offset(indptr, top + row))
        while True:
            least = -1
            for row in range(size):
                if get(cursors, row) < offset(indptr, top + row + 1):
                    col = offset(cols, get(cursors, row))
                    least = col if least < 0 else min(least, col)
            if least < 0:
                break
            corner = least // size * size
            for row in range(size):
                k, end = get(cursors, row), offset(indptr, top + row + 1)
                for col in range(size):
                    is_stored = k < end and offset(cols, k) == corner + col
                    if blocks.size:
                        value = get(values, k) if is_stored else as_item(values, GAP)
                        value = zero(values) if is_stored and is_gap(value) else value
                        put(blocks, (at * size + col) * size + row, value)
                    k += is_stored
                put(cursors, row, k)
            if node_cols.size:
                put(node_cols, at, corner // size)
            at += 1
        if not node_cols.size:
            put(node_indptr, node + 1, at)
