"""Stream compaction: keep the entries that a *rule* accepts, in their order.

A rule is an inline function `rule(settings, row, col, tested, k)` of entry k. It returns the
entry's column in the result, or a negative number to drop it. The verdicts on 32 entries form a bit
mask, and the entries whose bits are set are then copied, with no branch on any single verdict.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import count_ones, get, lowest_bit, offset, put, stack_array
from jitstride._kernels.sparse.build import chunk_builder, put_entry
from jitstride._kernels.sparse.order import is_less, magnitude
from jitstride._runtime.jit import inline, kernel

Rule = Callable[..., Any]
_BATCH = 32  # entries, each with a bit in a mask; branching on each would mispredict


class Source(NamedTuple):
    """The entries to filter, and what the rule needs."""

    indptr: Array  # of CSR; for COO, it delimits any runs of entries
    rows: Array  # of COO
    cols: Array
    tested: Array  # what a rule reads at an entry's position
    payload: Array  # the values that are copied
    settings: Any  # the rule's own parameters


@functools.cache
def filter_kernel(rule: Rule, is_compressed: bool) -> kernel:
    """Return the builder for `count_then_fill` that applies a rule to a `Source`."""
    goes_by_rows = is_compressed and rule in (in_band, locate_diagonal, above_limits, same_label)

    @inline
    def mark(source: Source, start: int, stop: int, row: int, new_cols: Array) -> int:
        """Return the mask of the entries `start:stop`, and set their new columns."""
        indptr, cols, tested, settings = source.indptr, source.cols, source.tested, source.settings
        mask, i = 0, 0
        if goes_by_rows:
            while start + i < stop:
                end = min(offset(indptr, row + 1), stop)
                while start + i < end:
                    col = rule(settings, row, offset(cols, start + i), tested, start + i)
                    put(new_cols, i, col)
                    mask |= (col >= 0) << i
                    i += 1
                row += 1
            return mask
        for i in range(stop - start):
            own_row = 0 if is_compressed else offset(source.rows, start + i)
            col = rule(settings, own_row, offset(cols, start + i), tested, start + i)
            put(new_cols, i, col)
            mask |= (col >= 0) << i
        return mask

    @inline
    def walk_kept(source: Source, row: int, bottom: int, out: Csr, at: int, limit: int) -> int:
        indptr, payload, is_filling = source.indptr, source.payload, at < limit
        new_cols, last = stack_array(_BATCH, np.intp), offset(indptr, bottom)
        for start in range(offset(indptr, row), last, _BATCH):
            stop = min(start + _BATCH, last)
            mask = mark(source, start, stop, row, new_cols)
            while (is_filling | goes_by_rows) and row < bottom and offset(indptr, row + 1) <= stop:
                row += 1
                if is_filling:
                    put(
                        out.indptr,
                        row,
                        at + count_ones(mask & ~(-1 << offset(indptr, row) - start)),
                    )
            while is_filling & (mask != 0):
                i = lowest_bit(mask)
                put_entry(out, at, get(new_cols, i), get(payload, start + i))
                at += 1
                mask &= mask - 1
            at += count_ones(mask)
        return at

    return chunk_builder(walk_kept)


@inline
def in_range(settings: Any, _row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep the columns `start:stop`."""
    start, stop = settings
    return col - start if col < stop else -1


@inline
def out_of_range(settings: Any, _row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep all columns but `start:stop`, with their numbers."""
    start, stop = settings
    return col if (col < start) | (col >= stop) else -1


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
def above_limits(limits: Array, row: int, col: int, tested: Array, k: int) -> int:
    """Keep the values that reach the limit of their row, or that of their column."""
    return -1 if magnitude(get(tested, k)) < min(get(limits, row), get(limits, col)) else col


@inline
def same_label(labels: Array, row: int, col: int, _tested: Array, _k: int) -> int:
    """Keep the entries of a square matrix whose row and column have the same label."""
    return col if get(labels, row) == get(labels, col) else -1


@functools.cache
def compares(comparison: Callable[[Any, Any], Any]) -> Rule:
    """Return the rule that keeps the values for which a comparison with a number holds."""
    takes_less, takes_equal, takes_greater = (comparison(value, 0) for value in (-1, 0, 1))

    @inline
    def holds(number: Any, _row: int, col: int, tested: Array, k: int) -> int:
        value = get(tested, k)
        is_kept = (takes_less & is_less(value, number)) | (takes_greater & is_less(number, value))
        if takes_less and takes_greater:  # which NaN passes too
            is_kept = value != number
        return col if is_kept | (takes_equal & (value == number)) else -1

    return holds
