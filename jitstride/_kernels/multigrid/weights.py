"""The weights of the l1-Jacobi smoother: Baker et al., SIAM J. Sci. Comput. 33 (2011) 2864-2887.

They are taken of the matrix scaled to a unit diagonal. With `d[i] = abs(A[i, i]) ** -0.5`,

    w[i] = 1 / (A[i, i] * sum(d[i] * abs(A[i, j]) * d[j] for j)).

For a definite matrix the eigenvalues of `diag(w) A` then lie in (0, 1], with no need to estimate
any.
"""

import math

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.sparse.build import row_range
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import kernel


@kernel
def find_scales(
    task: int, tasks: int, matrix: Csr, diagonal: Array, floor: float, out: Array
) -> None:
    """Set `out = d`; but 0 for a row with nothing off the diagonal, which decouples from the rest.

    A diagonal entry whose size is not between `floor` and infinity is set to 0, and so is its d.
    """
    indptr, cols, values = matrix
    first, stop = even_share(task, tasks, out.size)
    for row in range(first, stop):
        size, (k, end) = abs(get(diagonal, row)), row_range(indptr, row)
        while k < end and (offset(cols, k) == row or get(values, k) == 0):
            k += 1
        if not floor < size < math.inf:
            put(diagonal, row, 0)
            k = end
        put(out, row, 1 / math.sqrt(size) if k < end else 0.0)


@kernel
def bounding_weights(
    task: int, tasks: int, matrix: Csr, diagonal: Array, scales: Array, out: Array, faults: Array
) -> None:
    """Set `out = w`, given d as `scales`.

    A row without a finite weight gets 0. `faults[task]` gets the first such row, or the number of
    rows.
    """
    (indptr, cols, values), fault = matrix, out.size
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        total = 0.0
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            total += abs(get(values, k)) * get(scales, offset(cols, k))
        total = total * get(scales, row) if get(scales, row) else 1.0
        if total < math.inf and get(diagonal, row) != 0:
            put(out, row, 1 / (get(diagonal, row) * total))
        else:
            put(out, row, 0)
            fault = min(fault, row)
    put(faults, task, fault)
