"""Count, then fill: the frame of every kernel that builds a CSR matrix row by row.

The rows are cut into *chunks*. The first pass counts each chunk's entries. The second deals the
chunks out by those counts, and writes the columns, the values and `indptr`.
"""

from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, rare


@rare
def _share(part: int, parts: int, count: int, indptr: Array, cost: int) -> tuple[int, int]:
    """Return a part of `range(count)`: by an `indptr` and a cost for each, or else evenly."""
    return row_share(part, parts, indptr, cost) if cost else even_share(part, parts, count)


def chunk_builder(walk_rows: Callable[..., Any]) -> kernel:
    """Return the kernel for `count_then_fill`, given an inline function.

    `walk_rows(source, top, bottom, out, at, limit)` returns `at` plus the entries of those rows. If
    `at < limit` it also writes them and their `indptr`, and may scribble below `limit`.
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
        """`ends` is the chunks' `indptr`. While `chunk_cost` is 0, it gets their counts instead."""
        chunks = ends.size - 1
        first, stop = _share(task, tasks, chunks, ends, chunk_cost)
        for chunk in range(first, stop):
            top, bottom = _share(chunk, chunks, rows, balance, ROW_COST * (balance.size > 0))
            at, limit = (get(ends, chunk), get(ends, chunk + 1)) if chunk_cost else (0, 0)
            if chunk_cost and at == limit:
                for row in range(top, bottom):
                    put(out[0], row + 1, at)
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
            put(out[0], row + 1, at)
        return at

    return chunk_builder(each_row)


@inline
def row_range(indptr: Array, row: int) -> tuple[int, int]:
    """Return where a row's entries start and end."""
    return offset(indptr, row), offset(indptr, row + 1)


@inline
def put_entry(out: Csr, at: int, col: int, value: Any) -> None:
    """Write one entry."""
    put(out[1], at, col)
    put(out[2], at, value)
