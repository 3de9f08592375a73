"""The two passes of every kernel that builds a CSR matrix row by row: count, then fill.

The rows are cut into *chunks*, several for each task. The first pass counts each chunk's entries,
and the caller turns the counts into offsets and allocates the result. The second pass shares the
chunks out by those counts. Each chunk writes its own columns, values and items of `indptr`.
"""

from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, rare


@rare
def _share(number: int, shares: int, count: int, indptr: Array, cost: int) -> tuple[int, int]:
    """Return one share of `range(count)`: balanced by an `indptr` plus `cost` for each, or even."""
    return row_share(number, shares, indptr, cost) if cost else even_share(number, shares, count)


def chunk_builder(walk_rows: Callable[..., Any]) -> kernel:
    """Return the kernel for `count_then_fill`, given an inline function of a range of rows.

    `walk_rows(source, top, bottom, out, at,
    limit)` returns `at` plus the number of entries in the rows `top:bottom`. If `at <
    limit`, it also writes those entries from position `at` on, and the rows' ends in `indptr`. It
    may write provisional entries anywhere below `limit`.
    """

    @kernel
    def build_rows(
        task: int,
        tasks: int,
        source: Any,
        rows: int,
        balance: Array,
        ends: Array,
        chunk_cost: int,
        out: Csr,
    ) -> None:
        """Run one pass: the count if `chunk_cost` is 0, and else the fill.

        Args:
            balance: An `indptr` of the work in each row, by which to cut the chunks; or empty.
            ends: The count sets `ends[chunk + 1]`. The fill expects their running sums.
            chunk_cost: What starting a chunk costs the fill, in entries.
        """
        chunks = ends.size - 1
        first, stop = _share(task, tasks, chunks, ends, chunk_cost)
        for chunk in range(first, stop):
            top, bottom = _share(chunk, chunks, rows, balance, ROW_COST * (balance.size > 0))
            at, limit = (get(ends, chunk), get(ends, chunk + 1)) if chunk_cost else (0, 0)
            if chunk_cost and at == limit:
                for row in range(top, bottom):
                    put(out.indptr, row + 1, at)
                continue
            at = walk_rows(source, top, bottom, out, at, limit)
            if not chunk_cost:
                put(ends, chunk + 1, at)

    return build_rows


def row_builder(count_row: Callable[..., Any], fill_row: Callable[..., Any]) -> kernel:
    """Return the kernel for `count_then_fill`, given two inline functions of one row.

    `count_row(source, row)` returns the number of entries. `fill_row(source, row, out, at, limit)`
    writes them from `at` on, and returns where they end.
    """

    @inline
    def each_row(source: Any, top: int, bottom: int, out: Csr, at: int, limit: int) -> int:
        if at == limit:
            for row in range(top, bottom):
                at += count_row(source, row)
            return at
        for row in range(top, bottom):
            if at < limit:
                at = fill_row(source, row, out, at, limit)
            put(out.indptr, row + 1, at)
        return at

    return chunk_builder(each_row)


@inline
def row_range(indptr: Array, row: int) -> tuple[int, int]:
    """Return where a row's entries start and end."""
    return offset(indptr, row), offset(indptr, row + 1)


@inline
def put_entry(out: Csr, at: int, col: int, value: Any) -> None:
    """Write one entry."""
    put(out.cols, at, col)
    put(out.values, at, value)
