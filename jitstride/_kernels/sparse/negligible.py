"""The size below which an entry of a canonical CSR matrix is only rounding noise.

Row i's limit is `16 eps * abs(A[i, i])`. The diagonal decides, since a row's largest entry would
change with the scale of other unknowns. Only a row whose diagonal is zero uses its largest entry.
"""

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.order import magnitude
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel

_NEGLIGIBLE = 16 * 2.0**-52  # for float32 too, which may be multiplied in double precision


@kernel
def negligible_limits(
    task: int, tasks: int, matrix: Csr, stride: int, limits: Array, counts: Array
) -> None:
    """Set the limit of every `stride`th row.

    `counts[task]` gets the number of entries in those rows, and the number below their limit.
    """
    (indptr, cols, values), seen, small = matrix, 0, 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first + -first % stride, stop, stride):
        start, end, largest, diagonal = offset(indptr, row), offset(indptr, row + 1), 0.0, 0.0
        for k in range(start, end):
            size = magnitude(get(values, k))
            largest, diagonal = max(largest, size), size if offset(cols, k) == row else diagonal
        limit = _NEGLIGIBLE * (diagonal if diagonal else largest)
        put(limits, row // stride, limit)
        for k in range(start, end):
            small += magnitude(get(values, k)) < limit
        seen += end - start
    put(counts, 2 * task, seen)
    put(counts, 2 * task + 1, small)
