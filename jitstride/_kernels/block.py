"""Item-by-item operations on C-ordered (n, k) blocks, with a factor for each row or each column."""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import as_item, get, madd, put, zero
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel


@kernel
def relax(
    task: int, tasks: int, step: float, weights: Array, b: Array, ax: Array, x: Array
) -> None:
    """x += step weights (b - ax), with a weight for each row."""
    (first, stop), width = even_share(task, tasks, len(x)), x.shape[1]
    for row in range(first, stop):
        factor = step * get(weights, row)
        for i in range(row * width, (row + 1) * width):
            put(x, i, madd(get(x, i), factor, get(b, i) - get(ax, i)))


@kernel
def scale_rows(task: int, tasks: int, step: float, weights: Array, b: Array, x: Array) -> None:
    """x = step weights b, with a weight for each row."""
    (first, stop), width = even_share(task, tasks, len(x)), x.shape[1]
    for row in range(first, stop):
        factor = step * get(weights, row)
        for i in range(row * width, (row + 1) * width):
            put(x, i, madd(zero(x), factor, get(b, i)))


@kernel
def residuals(
    task: int, tasks: int, x: Array, factors: Array, y: Array, out: Array, sums: Array
) -> None:
    """Set `out[:, j] = x[:, j] - factors[j] * y[:, j]`, and sum the squares of each column.

    The rows are cut into `len(sums)` fixed groups, and group g adds its squares to `sums[g, j]`.
    """
    (first, stop), width = even_share(task, tasks, len(sums)), x.shape[1]
    for group in range(first, stop):
        (top, bottom), squares = even_share(group, len(sums), len(x)), sums[group]
        for at in range(top * width, bottom * width, width):
            for j in range(width):
                put(out, at + j, madd(get(x, at + j), -get(factors, j), get(y, at + j)))
            for j in range(width):
                item = get(out, at + j)
                real, imag = as_item(sums, item.real), as_item(sums, item.imag)
                put(squares, j, get(squares, j) + real * real + imag * imag)


@kernel
def scale_columns(task: int, tasks: int, factors: Array, x: Array) -> None:
    """x *= factors, by column."""
    (first, stop), width = even_share(task, tasks, len(x)), x.shape[1]
    for at in range(first * width, stop * width, width):
        for j in range(width):
            put(x, at + j, madd(zero(x), get(factors, j), get(x, at + j)))
