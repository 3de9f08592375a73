"""C = A + B for canonical CSR matrices, in two passes: count, then fill."""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, plus, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import kernel

Matrix = tuple[Array, Array, Array]


@kernel
def count_union(
    task: int,
    tasks: int,
    a: tuple[Array, Array],
    b: tuple[Array, Array],
    work: Array,
    lengths: Array,
) -> None:
    """Set `lengths[row + 1]`. `work` is the sum of the two `indptr`s."""
    (a_indptr, a_cols), (b_indptr, b_cols) = a, b
    first, stop = row_share(task, tasks, work, ROW_COST)
    for row in range(first, stop):
        i, i_end = offset(a_indptr, row), offset(a_indptr, row + 1)
        j, j_end = offset(b_indptr, row), offset(b_indptr, row + 1)
        length = 0
        while (i < i_end) & (j < j_end):
            a_col, b_col = get(a_cols, i), get(b_cols, j)
            i += a_col <= b_col
            j += b_col <= a_col
            length += 1
        put(lengths, row + 1, length + i_end - i + j_end - j)


@kernel
def fill_union(task: int, tasks: int, a: Matrix, b: Matrix, c: Matrix) -> None:
    """Fill the columns and values of `c`, whose `indptr` is given. All values have one dtype."""
    (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), (indptr, cols, values) = a, b, c
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        i, i_end = offset(a_indptr, row), offset(a_indptr, row + 1)
        j, j_end = offset(b_indptr, row), offset(b_indptr, row + 1)
        k = offset(indptr, row)
        while (i < i_end) & (j < j_end):
            a_col, b_col = offset(a_cols, i), offset(b_cols, j)
            if a_col == b_col:
                put(values, k, plus(get(a_values, i), get(b_values, j)))
            else:
                # Which side leads is unpredictable: write both, the loser where it is overwritten.
                put(values, k + (a_col > b_col), get(a_values, i))
                put(values, k + (b_col > a_col), get(b_values, j))
            put(cols, k, min(a_col, b_col))
            i += a_col <= b_col
            j += b_col <= a_col
            k += 1
        for rest in range(i_end - i):
            put(cols, k + rest, get(a_cols, i + rest))
            put(values, k + rest, get(a_values, i + rest))
        for rest in range(j_end - j):
            put(cols, k + rest, get(b_cols, j + rest))
            put(values, k + rest, get(b_values, j + rest))
