"""Arrays made of segments, which an `indptr` delimits."""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import offset, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel, serial


@serial
def accumulate(lengths: Array) -> int:
    """Turn `[_, *lengths]` into an `indptr` in place; return the total, which may not have fit."""
    total = 0
    put(lengths, 0, 0)
    for i in range(1, lengths.size):
        total += offset(lengths, i)
        put(lengths, i, total)
    return total


@kernel
def number_segments(task: int, tasks: int, indptr: Array, out: Array) -> None:
    """Fill segment i with i."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for i in range(first, stop):
        for k in range(offset(indptr, i), offset(indptr, i + 1)):
            put(out, k, i)
