"""C = A + B for canonical CSR matrices, in two passes: count, then fill.

Merging two rows is a run of comparisons. Where rows repeat one shape the CPU predicts them, and
branches are fastest; elsewhere arithmetic on the outcomes is.
"""

import functools

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, offset, plus, put
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

Structure = tuple[Array, Array]
Matrix = tuple[Array, Array, Array]


@inline
def _copy_entry(source: Matrix, at: int, target: Matrix, to: int) -> None:
    put(target[1], to, get(source[1], at))
    put(target[2], to, get(source[2], at))


@functools.cache
def union_kernels(is_predictable: bool) -> tuple[kernel, kernel]:
    """Return the kernel that counts and the one that fills."""

    @kernel
    def count_union(
        task: int, tasks: int, a: Structure, b: Structure, work: Array, lengths: Array
    ) -> None:
        """Set `lengths[row + 1]`. `work` is the sum of the two `indptr`s."""
        (a_indptr, a_cols), (b_indptr, b_cols) = a, b
        first, stop = row_share(task, tasks, work, ROW_COST)
        for row in range(first, stop):
            i, i_end = offset(a_indptr, row), offset(a_indptr, row + 1)
            j, j_end = offset(b_indptr, row), offset(b_indptr, row + 1)
            length = i_end - i + j_end - j
            if is_predictable:
                for k in range(i, i_end):
                    while j < j_end and get(b_cols, j) < get(a_cols, k):
                        j += 1
                    if j == j_end:
                        break
                    length -= get(b_cols, j) == get(a_cols, k)
            else:
                while (i < i_end) & (j < j_end):
                    a_col, b_col = get(a_cols, i), get(b_cols, j)
                    i += a_col <= b_col
                    j += b_col <= a_col
                    length -= a_col == b_col
            put(lengths, row + 1, length)

    @kernel
    def fill_union(task: int, tasks: int, a: Matrix, b: Matrix, c: Matrix) -> None:
        """Fill the columns and values of `c`, whose `indptr` is given. Values have one dtype."""
        (a_indptr, a_cols, a_values), (b_indptr, b_cols, b_values), (indptr, cols, values) = a, b, c
        first, stop = row_share(task, tasks, indptr, ROW_COST)
        for row in range(first, stop):
            i, i_end = offset(a_indptr, row), offset(a_indptr, row + 1)
            j, j_end = offset(b_indptr, row), offset(b_indptr, row + 1)
            k = offset(indptr, row)
            while (i < i_end) & (j < j_end):
                a_col, b_col = offset(a_cols, i), offset(b_cols, j)
                if a_col == b_col:
                    put(cols, k, a_col)
                    put(values, k, plus(get(a_values, i), get(b_values, j)))
                    i += 1
                    j += 1
                elif not is_predictable:
                    # Write both values: the later one where the next step overwrites it.
                    put(cols, k, min(a_col, b_col))
                    put(values, k + (a_col > b_col), get(a_values, i))
                    put(values, k + (b_col > a_col), get(b_values, j))
                    i += a_col < b_col
                    j += b_col < a_col
                elif a_col < b_col:
                    _copy_entry(a, i, c, k)
                    i += 1
                else:
                    _copy_entry(b, j, c, k)
                    j += 1
                k += 1
            for rest in range(i_end - i):
                _copy_entry(a, i + rest, c, k + rest)
            for rest in range(j_end - j):
                _copy_entry(b, j + rest, c, k + rest)

    return count_union, fill_union
