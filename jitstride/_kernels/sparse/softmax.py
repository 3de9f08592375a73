"""The softmax of each row's stored values."""

import math

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, put
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel


@kernel
def softmax_rows(task: int, tasks: int, indptr: Array, values: Array, out: Array) -> None:
    """Set `out` to the softmax of each row's real values, worked out in double precision."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        start, end = row_range(indptr, row)
        largest, total = -math.inf, 0.0
        for k in range(start, end):
            largest = max(largest, 1.0 * get(values, k))
        for k in range(start, end):
            weight = math.exp(get(values, k) - largest)
            total += weight
            put(out, k, weight)
        for k in range(start, end):
            put(out, k, get(out, k) / total)
