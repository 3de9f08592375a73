"""Rows and columns in any order, with repeats; and a diagonal."""

from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, plus, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.sparse.symmetry import find_entry
from jitstride._kernels.split import even_share, first_row_reaching
from jitstride._runtime.jit import inline, kernel

_ROWS_AHEAD = 8


@inline
def _picked(picks: Any, i: int) -> int:
    """`picks` is `(listed, start, step)`: a list of rows or, if that is empty, a range."""
    listed, start, step = picks
    return offset(listed, min(i, listed.size - 1)) if listed.size else start + i * step


@inline
def _count_row(source: Any, i: int) -> int:
    (indptr, _, _), picks = source
    start, stop = row_range(indptr, _picked(picks, i))
    return stop - start


@inline
def _copy_row(source: Any, i: int, out: Csr, at: int, _limit: int) -> int:
    (indptr, cols, values), picks = source
    if picks[0].size:
        prefetch(indptr, _picked(picks, i + 2 * _ROWS_AHEAD))
        first, end = row_range(indptr, _picked(picks, i + _ROWS_AHEAD))
        for k in (first, (first + end) >> 1, end - 1):
            prefetch(cols, k)
            prefetch(values, k)
    start, stop = row_range(indptr, _picked(picks, i))
    for k in range(stop - start):
        put_entry(out, at + k, get(cols, start + k), get(values, start + k))
    return at + stop - start


take_rows = row_builder(_count_row, _copy_row)


@kernel
def link_picks(
    task: int, tasks: int, picks: Array, firsts: Array, links: Array, repeats: Array
) -> None:
    """Set `firsts[col]` to where a column is first picked, or -1. Each task owns some columns.

    Pair i + 1 of `links` gets where it is picked next, and how often from i on; pair 0 is zeros.
    `repeats[task]` gets whether any is picked twice.
    """
    low, high = even_share(task, tasks, firsts.size)
    for col in range(low, high):
        put(firsts, col, -1)
    has_repeats = False
    for i in range(picks.size - 1, -1, -1):
        col = offset(picks, i)
        if (col >= low) & (col < high):
            following = offset(firsts, col)
            put(firsts, col, i)
            has_repeats |= following >= 0
            if links.size:
                put(links, 2 * i + 2, following)
                put(links, 2 * i + 3, 1 + offset(links, 2 * following + 3))
    put(repeats, task, has_repeats)


@inline
def _first_pick(source: Any, k: int) -> int:
    """`keys` is empty, or the sorted columns that `firsts` has a slot for."""
    (_, cols, _), keys, firsts, _ = source
    col = offset(cols, k)
    if not keys.size:
        return offset(firsts, col)
    slot = first_row_reaching(keys, 0, col)
    return offset(firsts, slot) if offset(keys, slot) == col else -1


@inline
def _count_repeats(source: Any, row: int) -> int:
    start, stop = row_range(source[0][0], row)
    count = 0
    for k in range(start, stop):
        count += offset(source[3], 2 * _first_pick(source, k) + 3)
    return count


@inline
def _fill_repeats(source: Any, row: int, out: Csr, at: int, _limit: int) -> int:
    (indptr, _, values), _, _, links = source
    start, stop = row_range(indptr, row)
    for k in range(start, stop):
        pick = _first_pick(source, k)
        while pick >= 0:
            put_entry(out, at, pick, get(values, k))
            at += 1
            pick = offset(links, 2 * pick + 2)
    return at


take_linked_cols = row_builder(_count_repeats, _fill_repeats)


@kernel
def take_elements(task: int, tasks: int, matrix: Csr, rows: Array, cols: Array, out: Array) -> None:
    """Set `out[i] = A[rows[i], cols[i]]`, for canonical CSR."""
    indptr, stored, values = matrix
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        prefetch(indptr, get(rows, min(i + 2 * _ROWS_AHEAD, stop - 1)))
        prefetch(stored, offset(indptr, get(rows, min(i + _ROWS_AHEAD, stop - 1))))
        at = find_entry(indptr, stored, get(rows, i), get(cols, i))
        put(out, i, get(values, at) if at >= 0 else zero(out))


@kernel
def put_at(task: int, tasks: int, positions: Array, items: Array, out: Array) -> None:
    """Set `out[positions] = items`, for distinct positions."""
    first, stop = even_share(task, tasks, positions.size)
    for i in range(first, stop):
        put(out, offset(positions, i), get(items, i))


@kernel
def sum_diagonal(task: int, tasks: int, matrix: Csr, corner: tuple[int, int], out: Array) -> None:
    """Set `out` to the diagonal that starts at `corner`, adding duplicates in their order."""
    indptr, cols, values = matrix
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        put(out, i, 0)
        start, end = row_range(indptr, corner[0] + i)
        for k in range(start, end):
            if offset(cols, k) == corner[1] + i:
                put(out, i, plus(get(out, i), get(values, k)))
