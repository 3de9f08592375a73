"""The one filter: keep the entries that a rule accepts, in their order.

A rule is `rule(settings, row, col, tested, k)`. It returns the entry's new column, or -1.
"""

import functools
from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset
from jitstride._kernels.sparse.build import Matrix, put_entry, row_builder, row_range
from jitstride._kernels.sparse.order import is_less
from jitstride._runtime.jit import inline, kernel

Rule = Callable[..., Any]
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8


@functools.cache
def filter_kernel(rule: Rule, is_compressed: bool) -> kernel:
    """A source is `(indptr, rows, cols, tested, payload, settings)`.

    If it is not compressed, `indptr` delimits any runs of entries, and `rows` has their rows.
    """

    @inline
    def count_kept(source: Any, row: int) -> int:
        indptr, rows, cols, tested, _, settings = source
        start, stop = row_range(indptr, row)
        count = 0
        for k in range(start, stop):
            own_row = row if is_compressed else offset(rows, k)
            count += rule(settings, own_row, offset(cols, k), tested, k) >= 0
        return count

    @inline
    def fill_kept(source: Any, row: int, out: Matrix, at: int, limit: int) -> int:
        indptr, rows, cols, tested, payload, settings = source
        k, stop = row_range(indptr, row)
        while (k < stop) & (at < limit):
            own_row = row if is_compressed else offset(rows, k)
            col = rule(settings, own_row, offset(cols, k), tested, k)
            put_entry(out, at, col, get(payload, k))  # no branch: the next one overwrites a reject
            at += col >= 0
            k += 1
        return at

    return row_builder(count_kept, fill_kept)


@inline
def in_range(settings: Any, _row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep the columns `start:stop`."""
    start, stop = settings
    return col - start if col < stop else -1


@inline
def in_stepped_range(settings: Any, _row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep `length` columns, `step` apart."""
    start, step, length = settings
    new = (col - start) // step
    return new if (new * step == col - start) & (new < length) else -1


@inline
def in_table(table: Array, _row: int, col: int, _tested: Array, _k: int) -> int:
    """Look the new column up."""
    return offset(table, col)


@inline
def in_band(settings: Any, row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep the diagonals from `lowest` to `highest`."""
    lowest, highest = settings
    return col if (col - row >= lowest) & (col - row <= highest) else -1


@inline
def locate_diagonal(shift: int, row: int, col: int, _tested: Array, k: int) -> int:
    """Keep one diagonal, with each entry's position in place of its column."""
    return k if col - row == shift else -1


@inline
def compares(settings: Any, _row: int, col: int, tested: Array, k: int) -> int:
    """Keep the values whose comparison with a number has one of the `wanted` outcomes."""
    number, wanted = settings
    value = get(tested, k)
    outcome = is_less(value, number) * LESS | is_less(number, value) * GREATER
    outcome |= (value == number) * EQUAL
    return col if (outcome | (outcome == 0) * UNORDERED) & wanted else -1
