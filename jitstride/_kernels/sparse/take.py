"""Indexing of CSR matrices: rows, columns or elements in any order and with repeats; a diagonal."""

from typing import NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, lowest_bit, offset, plus, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.sparse.symmetry import find_entry
from jitstride._kernels.split import ROWS_IN_A_MASK, even_share, first_row_reaching, nonempty_rows
from jitstride._runtime.jit import inline, kernel

_ROWS_AHEAD = 8


class PickedRows(NamedTuple):
    """Row i of the result is row `listed[i]`; or, if that list is empty, `start + i * step`."""

    matrix: Csr
    listed: Array
    start: int = 0
    step: int = 0


class PickedColumns(NamedTuple):
    """For each column of a matrix, a linked list of the result's columns that copy it."""

    matrix: Csr
    keys: Array  # the sorted columns that have a slot in `firsts`; empty if all have
    firsts: Array  # the heads of the lists
    links: Array  # see `link_picks`


@inline
def _picked(picks: PickedRows, i: int) -> int:
    listed = picks.listed
    return offset(listed, min(i, listed.size - 1)) if listed.size else picks.start + i * picks.step


@inline
def _count_row(picks: PickedRows, i: int) -> int:
    start, stop = row_range(picks.matrix.indptr, _picked(picks, i))
    return stop - start


@inline
def _copy_row(picks: PickedRows, i: int, out: Csr, at: int, _limit: int) -> int:
    indptr, cols, values = picks.matrix
    if picks.listed.size:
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
    """For each column, link the positions at which `picks` names it. Each task owns some columns.

    Args:
        firsts: Gets each column's first position, or -1.
        links: Empty, or (picks + 1, 2) zeros. Row i + 1 gets the next position after i with the
            same column, or -1, and the number of such positions from i on.
        repeats: Gets, for each task, whether any of its columns is picked twice.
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
def _first_pick(source: PickedColumns, k: int) -> int:
    keys, firsts, col = source.keys, source.firsts, offset(source.matrix.cols, k)
    if not keys.size:
        return offset(firsts, col)
    slot = first_row_reaching(keys, 0, col)
    return offset(firsts, slot) if offset(keys, slot) == col else -1


@inline
def _count_repeats(source: PickedColumns, row: int) -> int:
    start, stop = row_range(source.matrix.indptr, row)
    count = 0
    for k in range(start, stop):
        count += offset(source.links, 2 * _first_pick(source, k) + 3)
    return count


@inline
def _fill_repeats(source: PickedColumns, row: int, out: Csr, at: int, _limit: int) -> int:
    start, stop = row_range(source.matrix.indptr, row)
    for k in range(start, stop):
        pick = _first_pick(source, k)
        while pick >= 0:
            put_entry(out, at, pick, get(source.matrix.values, k))
            at += 1
            pick = offset(source.links, 2 * pick + 2)
    return at


take_linked_cols = row_builder(_count_repeats, _fill_repeats)


@inline
def _put_element(out: Array, i: int, matrix: Csr, is_canonical: bool, row: int, col: int) -> None:
    """Set `out[i] = A[row, col]`, adding duplicates in their stored order."""
    indptr, cols, values = matrix
    put(out, i, zero(out))
    start, end = row_range(indptr, row)
    if is_canonical:
        start = find_entry(indptr, cols, row, col)
        end = start + (start >= 0)
    for k in range(start, end):
        if offset(cols, k) == col:
            put(out, i, plus(get(out, i), get(values, k)))


@kernel
def take_elements(
    task: int, tasks: int, matrix: Csr, is_canonical: bool, rows: Array, cols: Array, out: Array
) -> None:
    """Set `out[i] = A[rows[i], cols[i]]`."""
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        prefetch(matrix.indptr, get(rows, min(i + 2 * _ROWS_AHEAD, stop - 1)))
        prefetch(matrix.cols, offset(matrix.indptr, get(rows, min(i + _ROWS_AHEAD, stop - 1))))
        _put_element(out, i, matrix, is_canonical, get(rows, i), get(cols, i))


@kernel
def put_at(task: int, tasks: int, positions: Array, items: Array, out: Array) -> None:
    """Set `out[positions] = items`, for distinct positions."""
    first, stop = even_share(task, tasks, positions.size)
    for i in range(first, stop):
        put(out, offset(positions, i), get(items, i))


@kernel
def sum_diagonal(
    task: int, tasks: int, matrix: Csr, is_canonical: bool, top: int, left: int, out: Array
) -> None:
    """Set `out[i] = A[top + i, left + i]`."""
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        put(out, i, zero(out))
    for start in range(top + first, top + stop, ROWS_IN_A_MASK):
        rows = nonempty_rows(matrix.indptr, start, top + stop)
        while rows:
            i, rows = start - top + lowest_bit(rows), rows & rows - 1
            _put_element(out, i, matrix, is_canonical, top + i, left + i)
