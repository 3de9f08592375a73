"""The matching of rows to columns whose entries have the greatest product, and its scaling.

With the costs `-log(abs(A[i, j]))` that is an assignment problem, which shortest augmenting paths
solve: Duff and Koster, SIAM J. Matrix Anal. Appl. 22 (2001) 973-996. It keeps *prices* such that
`cost - row price - column price` is never negative, and is 0 where matched. So their exponentials
scale the matched entries to 1, and no other above that.
"""

import math
from typing import NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.heap import Heap, lift, pop
from jitstride._kernels.direct.scalars import size_of
from jitstride._kernels.simd.pointers import pointers
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import inline, kernel, serial


class Matching(NamedTuple):
    """The state of the search. The integers start as -1, and the floats as infinity."""

    row_of: Array  # each column's partner, or -1
    col_of: Array  # each row's
    row_prices: Array
    col_prices: Array
    reached_from: Array  # the row before each column, on its shortest path
    touched: Array  # the columns that the present search has reached
    heap: Heap  # of columns, by minus their distances; those start as minus infinity


@kernel
def find_costs(task: int, tasks: int, values: Array, costs: Array) -> None:
    """A stored zero costs infinity, as if it were absent."""
    first, stop = even_share(task, tasks, values.size)
    for k in range(first, stop):
        size = min(size_of(get(values, k)), 1e308)
        put(costs, k, -math.log2(size) if size else math.inf)


@serial
def match_greedily(costs: Csr, state: Matching) -> None:
    """Set the first prices, and match where that costs nothing more: on the diagonal if
    possible."""
    indptr, cols, values = costs
    for row in range(indptr.size - 1):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            put(state.row_prices, row, min(get(state.row_prices, row), get(values, k)))
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            excess = get(values, k) - get(state.row_prices, row)
            put(state.col_prices, get(cols, k), min(get(state.col_prices, get(cols, k)), excess))
    for takes_any in range(2):
        for row in range(indptr.size - 1):
            for k in range(
                offset(indptr, row), offset(indptr, row + 1) if get(state.col_of, row) < 0 else 0
            ):
                col = offset(cols, k)
                is_tight = get(values, k) - get(state.row_prices, row) <= get(state.col_prices, col)
                if (takes_any or col == row) and is_tight and get(state.row_of, col) < 0:
                    put(state.row_of, col, row)
                    put(state.col_of, row, col)
                    break


@inline
def _search(costs: Csr, state: Matching, row: int) -> tuple[int, float, int]:
    """Run Dijkstra's method. Return the nearest free column or -1, its distance, and those
    touched."""
    heap, length, nearest, end, size, count = state.heap, 0.0, math.inf, -1, 0, 0
    while True:
        for k in range(offset(costs.indptr, row), offset(costs.indptr, row + 1)):
            col = offset(costs.cols, k)
            reduced = get(costs.values, k) - get(state.row_prices, row) - get(state.col_prices, col)
            distance, known = length + max(0.0, reduced), -get(heap.keys, col)
            if distance < min(nearest, known):
                put(heap.keys, col, -distance)
                put(state.reached_from, col, row)
                if known == math.inf:
                    put(state.touched, count, col)
                    count += 1
                if get(state.row_of, col) < 0:
                    nearest, end = distance, col
                else:
                    lift(heap, col, size if known == math.inf else offset(heap.places, col))
                    size += known == math.inf
        if not size or -get(heap.keys, get(heap.vertices, 0)) >= nearest:
            return end, nearest, count
        col, size = pop(heap, size), size - 1
        row, length = offset(state.row_of, col), -get(heap.keys, col)


@serial
def augment(matrix: Csr, matching: Matching, first: int, budget: int) -> int:
    """Match the free rows from `first` on, until the searches have touched `budget` columns.

    Return the next row; or `~row` of one that cannot be matched, so the matrix is singular.
    """
    costs, state = pointers(matrix), pointers(matching)
    for start in range(first, matching.row_of.size):
        if get(state.col_of, start) >= 0:
            continue
        if budget < 0:
            return start
        col, nearest, count = _search(costs, state, start)
        if col < 0:
            return ~start
        put(state.row_prices, start, get(state.row_prices, start) + nearest)
        for i in range(count):
            other = offset(state.touched, i)
            gap, partner = nearest + get(state.heap.keys, other), offset(state.row_of, other)
            if gap > 0 and partner >= 0:
                put(state.col_prices, other, get(state.col_prices, other) - gap)
                put(state.row_prices, partner, get(state.row_prices, partner) + gap)
            put(state.heap.keys, other, -math.inf)
        while col >= 0:
            row = offset(state.reached_from, col)
            following = offset(state.col_of, row)
            put(state.row_of, col, row)
            put(state.col_of, row, col)
            col = following
        budget -= count
    return matching.row_of.size
