"""LU with partial pivoting, a column at a time, and its triangular solves.

Each column is a sparse solve with the columns of L so far, whose pattern a depth-first search finds
first: Gilbert and Peierls, SIAM J. Sci. Stat. Comput. 9 (1988) 862-874. Searches skip what
symmetric pruning shows to be redundant: Eisenstat and Liu, SIAM J. Sci. Comput. 14 (1993) 253-257.

Any row may become a pivot, so this needs no luck; but it runs on one thread, without SIMD. L and U
are held by columns and without their diagonals, as the `Csr` of their transposes.
"""

from typing import NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.pivots import (
    DOUBTFUL,
    DOUBTFUL_BELOW,
    STAND_IN_FOR_ZERO,
    ZEROS,
    swap,
)
from jitstride._kernels.direct.scalars import reciprocal, size_of
from jitstride._kernels.simd.pointers import at, pointers
from jitstride._kernels.simd.scalars import as_item, get, madd, offset, put, zero
from jitstride._runtime.jit import inline, serial


class Elimination(NamedTuple):
    """The state between columns. The rows of L keep their first numbers until the end."""

    order: Array  # the column that each step eliminates
    steps: Array  # at which each row became a pivot, or -1
    pivots: Array
    searched: Array  # where each column of L ends, as far as searches go; -1 until it is pruned
    visits: Array  # the last step to reach each row; starts as -1
    x: Array  # zeros
    reached: Array  # the pivotal rows of the present column from the end, the others from the start
    path: Array  # the rows of the search
    cursors: Array  # and where it goes on in each one's column


@inline
def _reach(
    state: Elimination, lower: Csr, row: int, step: int, free: int, top: int
) -> tuple[int, int]:
    """List the rows that a new one leads to: the pivotal ones in topological order."""
    depth = 0
    while True:
        if row >= 0:
            put(state.visits, row, step)
            if get(state.steps, row) < 0:
                put(state.reached, free, row)
                free += 1
            else:
                put(state.path, depth, row)
                put(state.cursors, depth, get(lower.indptr, get(state.steps, row)))
                depth += 1
        if not depth:
            return free, top
        col, k, row = (
            offset(state.steps, get(state.path, depth - 1)),
            offset(state.cursors, depth - 1),
            -1,
        )
        end = (
            offset(state.searched, col)
            if get(state.searched, col) >= 0
            else offset(lower.indptr, col + 1)
        )
        while k < end and get(state.visits, get(lower.cols, k)) == step:
            k += 1
        if k < end:
            row = offset(lower.cols, k)
            put(state.cursors, depth - 1, k + 1)
        else:
            depth, top = depth - 1, top - 1
            put(state.reached, top, get(state.path, depth))


@inline
def _prune(state: Elimination, lower: Csr, col: int, pivot_row: int) -> None:
    """If a column of L holds the new pivot's row, its rows that are still free can be reached by
    that."""
    start, end, holds_it = offset(lower.indptr, col), offset(lower.indptr, col + 1), False
    for k in range(start, end):
        holds_it |= get(lower.cols, k) == pivot_row
    for k in range(start, end if holds_it else 0):
        if get(state.steps, get(lower.cols, k)) >= 0:
            swap(lower.cols, k, start)
            swap(lower.values, k, start)
            start += 1
    put(state.searched, col, start if holds_it else -1)


@inline
def _choose_row(state: Elimination, free: int) -> int:
    """Return the row of the largest candidate; or any free row, if there is none."""
    best, largest, row = -1, -1.0, 0
    for i in range(free):
        size = size_of(get(state.x, get(state.reached, i)))
        if size > largest:
            best, largest = offset(state.reached, i), size
    while best < 0:
        best, row = row if get(state.steps, row) < 0 else -1, row + 1
    return best


@serial
def eliminate(
    columns: Csr,
    given: Elimination,
    factors: tuple[Csr, Csr],
    step: int,
    budget: int,
    findings: Array,
) -> int:
    """Take steps until `budget` multiplications are spent or a factor may overflow. Return the
    next."""
    matrix, state, lower, upper = (
        pointers(columns),
        pointers(given),
        pointers(factors[0]),
        pointers(factors[1]),
    )
    n, x = given.order.size, state.x
    while step < n and budget > 0:
        in_l, in_u, col = (
            offset(lower.indptr, step),
            offset(upper.indptr, step),
            offset(state.order, step),
        )
        if in_l + n > factors[0].cols.size or in_u + n > factors[1].cols.size:
            break
        free, top = 0, n
        for k in range(offset(matrix.indptr, col), offset(matrix.indptr, col + 1)):
            row = offset(matrix.cols, k)
            put(x, row, get(matrix.values, k))
            if get(matrix.values, k) != 0 and get(state.visits, row) != step:
                free, top = _reach(state, lower, row, step, free, top)
        for i in range(top, n):
            row = offset(state.reached, i)
            item, earlier = get(x, row), offset(state.steps, row)
            put(x, row, zero(x))
            put(upper.cols, in_u + i - top, earlier)
            put(upper.values, in_u + i - top, item)
            k, end = offset(lower.indptr, earlier), offset(lower.indptr, earlier + 1)
            budget -= 8 + end - k
            while k < end:
                put(
                    x,
                    get(lower.cols, k),
                    madd(get(x, get(lower.cols, k)), -item, get(lower.values, k)),
                )
                k += 1
        chosen = _choose_row(state, free)
        pivot = get(x, chosen)
        put(findings, DOUBTFUL, get(findings, DOUBTFUL) + (size_of(pivot) < DOUBTFUL_BELOW))
        put(state.pivots, step, pivot)
        if size_of(pivot) < 1e-300:
            put(findings, ZEROS, get(findings, ZEROS) + 1)
            put(state.pivots, step, zero(x))
            pivot = as_item(x, STAND_IN_FOR_ZERO)
        inverse = reciprocal(pivot)
        put(state.steps, chosen, step)
        for i in range(free):
            row = offset(state.reached, i)
            put(lower.cols, in_l, row)
            put(lower.values, in_l, get(x, row) * inverse)
            put(x, row, zero(x))
            in_l += row != chosen
        put(lower.indptr, step + 1, in_l)
        put(upper.indptr, step + 1, in_u + n - top)
        for k in range(in_u, in_u + n - top):
            if get(state.searched, get(upper.cols, k)) < 0:
                _prune(state, lower, offset(upper.cols, k), chosen)
        step, budget = step + 1, budget - 16
    return step


@serial
def substitute(
    triangle: Csr, inverses: Array, is_ascending: bool, by_columns: bool, block: Array
) -> None:
    """Solve in place for a C-ordered block, with a triangle held by columns or else by rows.

    `inverses` has the reciprocals of its diagonal, and is empty if that is 1.
    """
    (indptr, others, values), (n, width) = pointers(triangle), block.shape
    for turn in range(n):
        line = turn if is_ascending else n - 1 - turn
        own, inverse = (
            at(block, line * width),
            get(inverses, line) if inverses.size else as_item(block, 1.0),
        )
        for j in range(width):
            item, k, end = get(own, j), offset(indptr, line), offset(indptr, line + 1)
            while not by_columns and k < end:
                item, k = (
                    madd(item, -get(values, k), get(block, offset(others, k) * width + j)),
                    k + 1,
                )
            item *= inverse
            put(own, j, item)
            while k < end:
                place = offset(others, k) * width + j
                put(block, place, madd(get(block, place), -item, get(values, k)))
                k += 1
