"""Prefix sums, and other work on arrays that an `indptr` cuts into segments."""

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import as_item, get, lowest_bit, offset, put
from jitstride._kernels.simd.vectors import vput, vsplat
from jitstride._kernels.split import ROW_COST, ROWS_IN_A_MASK, even_share, nonempty_rows, row_share
from jitstride._runtime.jit import kernel
from jitstride._runtime.threads import tasks_for

_STRIDE = 16


@kernel
def _add_lengths(task: int, tasks: int, lengths: Array, totals: Array, is_running: bool) -> None:
    """Sum each task's share onto `totals[task]`, writing the running sums if asked."""
    first, stop = even_share(task, tasks, lengths.size)
    total = get(totals, task)
    if is_running:
        for i in range(first, stop):
            total += offset(lengths, i)
            put(lengths, i, total)
    else:
        for i in range(first, stop):
            total += offset(lengths, i)
    put(totals, task, total)


def accumulate(lengths: Array) -> int:
    """Turn `[_, *lengths]` into an `indptr` in place, by a parallel prefix sum. Return the total.

    The total is exact even if it is too large for the array's dtype.
    """
    lengths[0], totals = 0, np.zeros(tasks_for(lengths.size // 4, per_thread=1), np.intp)
    if totals.size > 1:
        _add_lengths(totals.size, lengths, totals, False)
        totals = totals.cumsum() - totals
    _add_lengths(totals.size, lengths, totals, True)
    return int(totals[-1])


@kernel
def _count_up(task: int, tasks: int, out: Array, start: int) -> None:
    """Set `out[i] = start + i`."""
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        put(out, i, start + i)


def count_up(out: Array, start: int = 0) -> Array:
    """Fill an array with the integers from `start` on, and return it."""
    _count_up(tasks_for(out.size // 4), out, start)
    return out


@kernel
def number_segments(task: int, tasks: int, indptr: Array, out: Array) -> None:
    """Set `out[indptr[i]:indptr[i + 1]] = i`, which turns CSR's `indptr` into COO's rows."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    limit = offset(indptr, stop)
    for top in range(first, stop, ROWS_IN_A_MASK):
        rows = nonempty_rows(indptr, top, stop)
        while rows:
            i, rows = top + lowest_bit(rows), rows & rows - 1
            k, end = offset(indptr, i), offset(indptr, i + 1)
            while (k < end) & (k + _STRIDE <= limit):  # the next segments overwrite any excess
                vput(out, k, vsplat(as_item(out, i), _STRIDE))
                k += _STRIDE
            while k < end:
                put(out, k, i)
                k += 1
