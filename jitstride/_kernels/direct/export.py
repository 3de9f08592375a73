"""One plane of the fronts as a sparse matrix: the CSR form of its transpose, with unsorted rows."""

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.layout import PANEL, SLIVER, Tree, item_at, pivots_of, slivers
from jitstride._kernels.direct.pivots import swap
from jitstride._kernels.direct.scalars import reciprocal
from jitstride._kernels.simd.scalars import get, offset, put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel, serial


@kernel
def count_columns(
    task: int, tasks: int, tree: Tree, swaps: Array, lengths: Array, origins: Array
) -> None:
    """Set `lengths[1:]` to the entries in each column; and the row that `swaps` bring to each
    position."""
    start, stop = even_share(task, tasks, tree.parent.size)
    for front in range(start, stop):
        first, k = offset(tree.first, front), pivots_of(tree, front)
        for col in range(k):
            put(lengths, first + col + 1, k - col + get(tree.border, front))
            put(origins, first + col, first + col)
        for col in range(k if swaps.size else 0):
            swap(origins, first + col, first + col - col % PANEL + offset(swaps, first + col))


@kernel
def list_columns(
    task: int, tasks: int, tree: Tree, plane: Array, positions: Array, out: Csr
) -> None:
    """Write those entries. `positions` has where each row of a border ends up."""
    start, stop = even_share(task, tasks, tree.parent.size)
    for front in range(start, stop):
        first, k, base = (
            offset(tree.first, front),
            pivots_of(tree, front),
            offset(tree.factor_at, front),
        )
        for col in range(k):
            to = offset(out.indptr, first + col) - col
            for row in range(col, k + offset(tree.border, front)):
                beyond = row - k
                if beyond < 0:
                    put(out.cols, to + row, first + row)
                else:
                    put(
                        out.cols,
                        to + row,
                        get(positions, get(tree.rows, get(tree.rows_at, front) + beyond)),
                    )
                own = row if beyond < 0 else SLIVER * slivers(k) + beyond
                item = get(plane, base + item_at(own, col, k))
                put(out.values, to + row, reciprocal(item) if row == col else item)


@serial
def count_cycles(perm: Array) -> int:
    """Count the cycles of a permutation, which is overwritten."""
    count = 0
    for start in range(perm.size):
        count, item = count + (get(perm, start) >= 0), start
        while get(perm, item) >= 0:
            following = offset(perm, item)
            put(perm, item, -1)
            item = following
    return count
