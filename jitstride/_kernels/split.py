"""How a task finds its share of the work, and reports on it.

Shares are consecutive ranges that cover all of the work.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get
from jitstride._kernels.simd.vectors import bits_differing
from jitstride._runtime.atomics import subtract
from jitstride._runtime.jit import inline, rare

# What starting a row costs, in entries: its pointer, its output and the loop's exit.
ROW_COST = 2
ROWS_IN_A_MASK = 32
_SAMPLED_ROWS, _SHORT_ROW = 16, 32


@inline
def even_share(task: int, tasks: int, count: int) -> tuple[int, int]:
    """Return this task's part of `range(count)`."""
    size, extra = count // tasks, count % tasks
    return task * size + min(task, extra), (task + 1) * size + min(task + 1, extra)


@rare
def first_row_reaching(indptr: Array, row_cost: int, cost: int) -> int:
    """Return the first row that has at least `cost` of work before it."""
    low, high = 0, indptr.size - 1
    while low < high:
        middle = (low + high) >> 1
        if get(indptr, middle) + middle * row_cost < cost:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def row_of(indptr: Array, entry: int) -> int:
    """Return the row that holds an entry."""
    return first_row_reaching(indptr, 0, entry + 1) - 1


@inline
def row_share(task: int, tasks: int, indptr: Array, row_cost: int) -> tuple[int, int]:
    """Return this task's range of rows, balanced by entries plus `row_cost` (> 0) a row."""
    rows = indptr.size - 1
    if tasks == 1:
        return 0, rows
    low, high = even_share(task, tasks, get(indptr, rows) + rows * row_cost)
    return first_row_reaching(indptr, row_cost, low), first_row_reaching(indptr, row_cost, high)


@inline
def nonempty_rows(indptr: Array, top: int, stop: int) -> int:
    """Return a mask whose bit i says that row `top + i` lies before `stop`, and has entries.

    A loop over its set bits spends no time, and no mispredicted branch, on the empty rows.
    """
    if top + ROWS_IN_A_MASK <= stop:
        return bits_differing(indptr, top, ROWS_IN_A_MASK)
    mask = 0
    for i in range(stop - top):
        mask |= (get(indptr, top + i) != get(indptr, top + i + 1)) << i
    return mask


@inline
def has_ragged_rows(indptr: Array, top: int) -> bool:
    """Return whether the rows from `top` on are short, and too unequal to predict a loop's exit."""
    if top + _SAMPLED_ROWS + 1 >= indptr.size:
        return False
    changes = 0
    for row in range(top, top + _SAMPLED_ROWS):
        middle = get(indptr, row + 1)
        changes += middle - get(indptr, row) != get(indptr, row + 2) - middle
    entries = get(indptr, top + _SAMPLED_ROWS) - get(indptr, top)
    return (2 * changes > _SAMPLED_ROWS) & (entries < _SHORT_ROW * _SAMPLED_ROWS)


@inline
def tally(counts: Array, index: int, amount: int) -> None:
    """Add a task's count to an item of an int64 array that all tasks share."""
    if amount:
        subtract(address_of(counts) + 8 * index, 0 - amount)
