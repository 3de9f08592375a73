"""Dense products with tall blocks of vectors.

A *block* is a C-ordered (n, k) array. A *stack* is a (count, n, k) array of blocks, and stands for
the matrix that has all their columns side by side.
"""

import functools

import numpy as np

from jitstride._kernels import Array, block
from jitstride._kernels.tall import CHUNK, Tall, combination_kernel, gram_kernel
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.target import cpu_has
from jitstride._runtime.threads import tasks_for

_MAX_GROUPS = 128  # of rows; their number fixes the order of a sum, whatever the threads
_ROWS_PER_COLUMN = 16  # in a group, at least, so that the groups' sums stay small
_PRODUCTS_PER_WORK = 16


@functools.cache
def _registers(itemsize: int) -> tuple[int, int]:
    return LINE_BYTES // itemsize, 8 if cpu_has("avx512f") else 4


def _padded(width: int, lanes: int) -> int:
    return -(-width // lanes) * lanes


def _groups(rows: int, columns: int) -> int:
    return max(1, min(_MAX_GROUPS, rows // max(4 * CHUNK, _ROWS_PER_COLUMN * columns)))


def _over_groups(sums: Array) -> Array:
    return sums[0] if len(sums) == 1 else np.add.reduce(sums)


def block_columns(stack: Array) -> Tall:
    """Describe a block or a stack to the kernels."""
    count, rows, width = stack.shape if stack.ndim == 3 else (1, *stack.shape)
    return Tall(stack.reshape(-1), count, width, rows * width, width, 1)


def gram(u: Array, v: Array) -> Array:
    """Return `U^H V` in double precision, for a block or a stack U and a block V."""
    left, (rows, width), registers = block_columns(u), v.shape, _registers(v.itemsize)
    height, padded = left.blocks * left.width, _padded(width, registers[0])
    sums = np.zeros((_groups(rows, height), height, padded), np.promote_types(v.dtype, float))
    tasks = min(len(sums), tasks_for(rows * height * padded // _PRODUCTS_PER_WORK))
    gram_kernel(*registers)(tasks, left, v, sums)
    return _over_groups(sums)[:, :width].conj()


def combine_columns(
    rows: int, source: Tall, factors: Array, target: Tall, adds: bool = False
) -> None:
    """Set `V = U C`, or add that to V, which may share U's memory."""
    (height, width), registers = factors.shape, _registers(source.items.itemsize)
    padded = np.zeros((height, _padded(width, registers[0])), source.items.dtype)
    padded[:, :width] = factors
    tasks = tasks_for(rows * padded.size // _PRODUCTS_PER_WORK)
    combination_kernel(*registers)(tasks, rows, source, padded, target, adds)


def combine(u: Array, factors: Array, v: Array, adds: bool = False) -> None:
    """Set `V = U @ factors`, or add that to V, for blocks or stacks."""
    combine_columns(u.shape[-2], block_columns(u), factors, block_columns(v), adds)


def residuals(x: Array, factors: Array, y: Array, out: Array) -> Array:
    """Set `out[:, j] = x[:, j] - factors[j] * y[:, j]`, and return its columns' squared norms."""
    sums = np.zeros((_groups(*x.shape), x.shape[1] + LINE_BYTES // 4))  # lines of their own
    tasks = min(len(sums), tasks_for(x.size // 2))
    block.residuals(tasks, x, np.array(factors, x.real.dtype), y, out, sums)
    return _over_groups(sums)[: x.shape[1]]


def squares(x: Array) -> Array:
    """Return the squared norm of each column of a block, which must be writable."""
    return residuals(x, np.zeros(x.shape[1]), x, x)


def scale_columns(x: Array, factors: Array) -> None:
    """Multiply each column by a real factor."""
    block.scale_columns(tasks_for(x.size // 2), np.array(factors, x.real.dtype), x)
