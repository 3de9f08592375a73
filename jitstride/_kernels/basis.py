"""One pass over many vectors, which lie `stride` items apart in one array."""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, put
from jitstride._kernels.split import even_share
from jitstride._kernels.vector import block_dot, block_range
from jitstride._runtime.jit import inline, kernel


@inline
def _add_multiples(memory: Array, stride: int, factors: Array, w: Array, start: int) -> None:
    j = 0
    while j + 4 <= factors.size:
        a, b, c, d = get(factors, j), get(factors, j + 1), get(factors, j + 2), get(factors, j + 3)
        at = j * stride + start
        for i in range(w.size):
            total = madd(madd(get(w, i), a, get(memory, at + i)), b, get(memory, at + stride + i))
            total = madd(total, c, get(memory, at + 2 * stride + i))
            put(w, i, madd(total, d, get(memory, at + 3 * stride + i)))
        j += 4
    while j < factors.size:
        a, at = get(factors, j), j * stride + start
        for i in range(w.size):
            put(w, i, madd(get(w, i), a, get(memory, at + i)))
        j += 1


@kernel
def add_and_project(
    task: int, tasks: int, vectors: Any, stride: int, factors: Array, w: Array, sums: Array
) -> None:
    """w += U factors; then reduce conj(v) * w for as many vectors of V as `sums` has columns.

    `vectors` is (U, V). A block that is in both comes from memory once.
    """
    (added, projected), (blocks, count) = vectors, sums.shape
    first, stop = even_share(task, tasks, blocks)
    for block in range(first, stop):
        start, end = block_range(block, w.size)
        _add_multiples(added, stride, factors, w[start:end], start)
        for j in range(count):
            put(sums, block * count + j, block_dot(projected[j * stride :], w, start, end, sums))
