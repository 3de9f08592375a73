"""Gram-Schmidt's two steps, `w += U c` and `V^H w`, in one pass over many long vectors.

U and V are flat arrays in which consecutive vectors start `stride` items apart. Each task takes a
range of the blocks of `vector.py`, and writes those items of w and those rows of `sums`.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, put
from jitstride._kernels.simd.vectors import vconjugate, vget, vmadd, vsum, vwiden, vzero
from jitstride._kernels.split import even_share
from jitstride._kernels.vector import block_range
from jitstride._runtime.jit import inline, kernel

_LANES = 8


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


@inline
def _finish_dot(lanes: Any, memory: Array, at: int, w: Array) -> Any:
    total = vsum(lanes)
    for i in range(w.size - w.size % _LANES, w.size):
        total = madd(total, get(memory, at + i).conjugate(), get(w, i))
    return total


@inline
def _four_dots(memory: Array, places: Any, w: Array, sums: Array) -> Any:
    """Return the lanes of four dot products with w. Four streams at once read a quarter faster."""
    at_a, at_b, at_c, at_d = places
    a = b = c = d = vzero(sums, _LANES)
    for i in range(0, w.size - _LANES + 1, _LANES):
        lanes = vwiden(vget(w, i, _LANES))
        a = vmadd(a, vconjugate(vget(memory, at_a + i, _LANES)), lanes)
        b = vmadd(b, vconjugate(vget(memory, at_b + i, _LANES)), lanes)
        c = vmadd(c, vconjugate(vget(memory, at_c + i, _LANES)), lanes)
        d = vmadd(d, vconjugate(vget(memory, at_d + i, _LANES)), lanes)
    return a, b, c, d


@kernel
def add_and_project(
    task: int, tasks: int, vectors: Any, stride: int, factors: Array, w: Array, sums: Array
) -> None:
    """Set `w += U @ factors`, and then `sums[block, j]` to that block's share of `V[j]^H w`.

    `vectors` is (U, V), and `sums` is (blocks, vectors of V). Where U and V overlap, a block is
    read from memory only once.
    """
    (added, projected), (blocks, count) = vectors, sums.shape
    first, stop = even_share(task, tasks, blocks)
    for block in range(first, stop):
        start, end = block_range(block, w.size)
        _add_multiples(added, stride, factors, w[start:end], start)
        for j in range(0, count, 4):
            at, last = j * stride + start, (count - 1) * stride + start
            places = (
                at,
                min(at + stride, last),
                min(at + 2 * stride, last),
                min(at + 3 * stride, last),
            )
            lanes = _four_dots(projected, places, w[start:end], sums)
            for k in range(min(4, count - j)):
                dot = _finish_dot(lanes[k], projected, places[k], w[start:end])
                put(sums, block * count + j + k, dot)
