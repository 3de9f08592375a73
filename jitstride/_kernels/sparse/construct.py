"""Build CSR matrices from dense arrays, diagonals, BSR blocks, Kronecker factors and submatrices.

Each of the first four is a pair of functions of one row, for `build.row_builder`.
"""

from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, madd, offset, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel


class Diagonals(NamedTuple):
    """Diagonal d has `items[starts[d] + steps[d] * col]` at `col = row + offsets[d] < width`."""

    offsets: Array  # ascending
    starts: Array
    steps: Array  # 1; or 0 where one item stands for the whole diagonal
    items: Array
    width: int


class Factors(NamedTuple):
    """The factors of `kron(a, b)`."""

    a: Csr
    b: Csr
    b_width: int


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
def _diagonal_item(source: Diagonals, number: int, row: int) -> Any:
    col = row + get(source.offsets, number)
    if (col < 0) | (col >= source.width):
        return zero(source.items)
    return get(source.items, get(source.starts, number) + get(source.steps, number) * col)


@inline
def _count_diagonals(source: Diagonals, row: int) -> int:
    count = 0
    for number in range(source.offsets.size):
        count += _diagonal_item(source, number, row) != 0
    return count


@inline
def _fill_diagonals(source: Diagonals, row: int, out: Csr, at: int, _limit: int) -> int:
    for number in range(source.offsets.size):
        value = _diagonal_item(source, number, row)
        if value != 0:
            put_entry(out, at, row + get(source.offsets, number), value)
            at += 1
    return at


from_diagonals = row_builder(_count_diagonals, _fill_diagonals)


@inline
def _count_blocks(blocks: Csr, row: int) -> int:
    start, stop = row_range(blocks.indptr, row // blocks.values.shape[1])
    return (stop - start) * blocks.values.shape[2]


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
def _factor_rows(source: Factors, row: int) -> tuple[tuple[int, int], tuple[int, int]]:
    a_indptr, b_indptr = source.a.indptr, source.b.indptr
    a_row = row // (b_indptr.size - 1)
    return row_range(a_indptr, a_row), row_range(b_indptr, row - a_row * (b_indptr.size - 1))


@inline
def _count_kronecker(source: Factors, row: int) -> int:
    (i, i_end), (j, j_end) = _factor_rows(source, row)
    return (i_end - i) * (j_end - j)


@inline
def _fill_kronecker(source: Factors, row: int, out: Csr, at: int, _limit: int) -> int:
    (i_start, i_end), (j_start, j_end) = _factor_rows(source, row)
    for i in range(i_start, i_end):
        left, a = offset(source.a.cols, i) * source.b_width, get(source.a.values, i)
        j = j_start
        while j < j_end:
            product = madd(zero(out.values), a, get(source.b.values, j))
            put_entry(out, at, left + offset(source.b.cols, j), product)
            at += 1
            j += 1
    return at


kronecker = row_builder(_count_kronecker, _fill_kronecker)


@kernel
def add_row_starts(task: int, tasks: int, indptr: Array, cursors: Array, base: int) -> None:
    """Set `cursors[row]` to `indptr[row]`, plus `base`; or plus its old value, if `base` is -1.

    Summed over matrices that stand side by side, that gives where each row of the whole starts.
    """
    first, stop = even_share(task, tasks, cursors.size)
    for row in range(first, stop):
        start = offset(indptr, row) if indptr.size else 0
        put(cursors, row, start + (offset(cursors, row) if base < 0 else base))


@kernel
def append_rows(task: int, tasks: int, piece: Csr, left: int, out: Csr) -> None:
    """Copy each row of a submatrix to the position `out.indptr[row]`, and advance that cursor.

    `left` is added to the columns.
    """
    indptr, cols, values = piece
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        (start, end), at = row_range(indptr, row), offset(out.indptr, row)
        for k in range(end - start):
            put_entry(out, at + k, left + offset(cols, start + k), get(values, start + k))
        put(out.indptr, row, at + end - start)


@kernel
def append_matrix(task: int, tasks: int, piece: Csr, left: int, at: int, out: Csr) -> None:
    """Copy a submatrix that has its rows to itself, from position `at` on.

    `left` is added to the columns, and `out.indptr[row]` is set to the end of each row.
    """
    indptr, cols, values = piece
    first, stop = even_share(task, tasks, out.indptr.size)
    for row in range(first, stop):
        put(out.indptr, row, at + offset(indptr, row + 1))
    first, stop = even_share(task, tasks, cols.size)
    for k in range(first, stop):
        put_entry(out, at + k, left + offset(cols, k), get(values, k))
