"""New CSR matrices from dense arrays, diagonals, blocks, Kronecker products and pieces."""

from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, madd, offset, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel


@inline
def _count_nonzero(dense: Array, row: int) -> int:
    line, count = dense[row], 0
    for col in range(line.size):
        count += get(line, col) != 0
    return count


@inline
def _fill_nonzero(dense: Array, row: int, out: Csr, at: int, limit: int) -> int:
    line, col = dense[row], 0
    while (col < line.size) & (at < limit):
        put_entry(out, at, col, get(line, col))
        at += get(line, col) != 0
        col += 1
    return at


from_dense = row_builder(_count_nonzero, _fill_nonzero)


@inline
def _diagonal_item(source: Any, number: int, row: int) -> Any:
    """Diagonal i has `items[starts[i] + steps[i] * col]` at `col = row + offsets[i] < width`."""
    offsets, starts, steps, items, width = source
    col = row + get(offsets, number)
    if (col < 0) | (col >= width):
        return zero(items)
    return get(items, get(starts, number) + get(steps, number) * col)


@inline
def _count_diagonals(source: Any, row: int) -> int:
    count = 0
    for number in range(source[0].size):
        count += _diagonal_item(source, number, row) != 0
    return count


@inline
def _fill_diagonals(source: Any, row: int, out: Csr, at: int, _limit: int) -> int:
    for number in range(source[0].size):
        value = _diagonal_item(source, number, row)
        if value != 0:
            put_entry(out, at, row + get(source[0], number), value)
            at += 1
    return at


from_diagonals = row_builder(_count_diagonals, _fill_diagonals)


@inline
def _count_blocks(blocks: Csr, row: int) -> int:
    start, stop = row_range(blocks[0], row // blocks[2].shape[1])
    return (stop - start) * blocks[2].shape[2]


@inline
def _fill_blocks(blocks: Csr, row: int, out: Csr, at: int, _limit: int) -> int:
    indptr, cols, values = blocks
    _, height, width = values.shape
    start, stop = row_range(indptr, row // height)
    for k in range(start, stop):
        first = (k * height + row % height) * width
        for j in range(width):
            put_entry(out, at + j, offset(cols, k) * width + j, get(values, first + j))
        at += width
    return at


from_blocks = row_builder(_count_blocks, _fill_blocks)


@inline
def _factor_rows(source: Any, row: int) -> tuple[tuple[int, int], tuple[int, int]]:
    (a_indptr, _, _), (b_indptr, _, _), _ = source
    a_row = row // (b_indptr.size - 1)
    return row_range(a_indptr, a_row), row_range(b_indptr, row - a_row * (b_indptr.size - 1))


@inline
def _count_kronecker(source: Any, row: int) -> int:
    (i, i_end), (j, j_end) = _factor_rows(source, row)
    return (i_end - i) * (j_end - j)


@inline
def _fill_kronecker(source: Any, row: int, out: Csr, at: int, _limit: int) -> int:
    (_, a_cols, a_values), (_, b_cols, b_values), b_width = source
    (i_start, i_end), (j_start, j_end) = _factor_rows(source, row)
    for i in range(i_start, i_end):
        left, a = offset(a_cols, i) * b_width, get(a_values, i)
        j = j_start
        while j < j_end:
            put_entry(out, at, left + offset(b_cols, j), madd(zero(out[2]), a, get(b_values, j)))
            at += 1
            j += 1
    return at


kronecker = row_builder(_count_kronecker, _fill_kronecker)


@kernel
def add_row_starts(task: int, tasks: int, indptr: Array, cursors: Array, base: int) -> None:
    """Add where each row starts to its cursor; or to `base`, if that is not negative."""
    first, stop = even_share(task, tasks, cursors.size)
    for row in range(first, stop):
        start = offset(indptr, row) if indptr.size else 0
        put(cursors, row, start + (offset(cursors, row) if base < 0 else base))


@kernel
def append_rows(task: int, tasks: int, piece: Csr, left: int, out: Csr) -> None:
    """Write each row, `left` columns further on, at its cursor in `out[0]`, and advance that."""
    indptr, cols, values = piece
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        (start, end), at = row_range(indptr, row), offset(out[0], row)
        for k in range(end - start):
            put_entry(out, at + k, left + offset(cols, start + k), get(values, start + k))
        put(out[0], row, at + end - start)


@kernel
def append_matrix(task: int, tasks: int, piece: Csr, left: int, at: int, out: Csr) -> None:
    """Write all entries from `at` on, `left` columns further on, and the ends of their rows."""
    indptr, cols, values = piece
    first, stop = even_share(task, tasks, out[0].size)
    for row in range(first, stop):
        put(out[0], row, at + offset(indptr, row + 1))
    first, stop = even_share(task, tasks, cols.size)
    for k in range(first, stop):
        put_entry(out, at + k, left + offset(cols, k), get(values, k))
