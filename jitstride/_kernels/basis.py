"""One pass over many vectors, which lie `stride` items apart in one array."""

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
    """Memory serves four streams at once a quarter faster than one after another."""
    a = b = c = d = vzero(sums, _LANES)
    for i in range(0, w.size - _LANES + 1, _LANES):
        lanes = vwiden(vget(w, i, _LANES))
        a = vmadd(a, vconjugate(vget(memory, places[0] + i, _LANES)), lanes)
        b = vmadd(b, vconjugate(vget(memory, places[1] + i, _LANES)), lanes)
        c = vmadd(c, vconjugate(vget(memory, places[2] + i, _LANES)), lanes)
        d = vmadd(d, vconjugate(vget(memory, places[3] + i, _LANES)), lanes)
    return a, b, c, d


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
