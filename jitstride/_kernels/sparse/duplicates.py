"""Merge the duplicate entries of CSR rows whose columns ascend, summing them in stored order."""

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, plus, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

_PREFETCH_DISTANCE = 96


@kernel
def count_distinct(task: int, tasks: int, indptr: Array, cols: Array, lengths: Array) -> None:
    """Set `lengths[row + 1]` to the number of different columns in the row."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        start, end = offset(indptr, row), offset(indptr, row + 1)
        length = end - start
        for k in range(start + 1, end):
            length -= get(cols, k) == get(cols, k - 1)
        put(lengths, row + 1, length)


@kernel
def merge_duplicates(task: int, tasks: int, matrix: Csr, merged: Csr) -> None:
    """Fill the columns and values of `merged`, whose `indptr` is given."""
    indptr, cols, values = matrix
    merged_indptr, merged_cols, merged_values = merged
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    slot = offset(merged_indptr, first) - 1
    for row in range(first, stop):
        previous = -1
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            col = offset(cols, k)
            if col == previous:
                put(merged_values, slot, plus(get(merged_values, slot), get(values, k)))
            else:
                slot += 1
                put(merged_cols, slot, col)
                put(merged_values, slot, get(values, k))
            previous = col


@kernel
def mark_duplicates(task: int, tasks: int, indptr: Array, cols: Array, order: Array) -> None:
    """Replace `order[k]` by the negative `~order[k]` where entry k repeats the one before it."""
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        for k in range(offset(indptr, row) + 1, offset(indptr, row + 1)):
            if get(cols, k) == get(cols, k - 1):
                put(order, k, ~offset(order, k))


@inline
def _unmarked(position: int) -> int:
    return position ^ (position >> 63)


@kernel
def refill(
    task: int,
    tasks: int,
    indptr: Array,
    order: Array,
    values: Array,
    merged_indptr: Array,
    merged_values: Array,
) -> None:
    """Sum new values into a known pattern, with the bits that `merge_duplicates` would give.

    Sorted entry k has the value `values[order[k]]`, where `order` has passed `mark_duplicates`.
    """
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    slot, last = offset(merged_indptr, first) - 1, order.size - 1
    for k in range(offset(indptr, first), offset(indptr, stop)):
        prefetch(values, _unmarked(offset(order, min(k + _PREFETCH_DISTANCE, last))))
        position = offset(order, k)
        if position < 0:
            put(merged_values, slot, plus(get(merged_values, slot), get(values, ~position)))
        else:
            slot += 1
            put(merged_values, slot, get(values, position))
