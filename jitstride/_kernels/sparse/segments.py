"""Arrays made of segments, which an `indptr` delimits."""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import offset, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel, serial

_STRIDE = 16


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
    limit = offset(indptr, stop)
    for i in range(first, stop):
        k, end = offset(indptr, i), offset(indptr, i + 1)
        while (k < end) & (k + _STRIDE <= limit):  # the next segments overwrite any excess
            for lane in range(_STRIDE):
                put(out, k + lane, i)
            k += _STRIDE
        while k < end:
            put(out, k, i)
            k += 1
