"""Level-1 BLAS operations on contiguous vectors, fused as the solvers need them.

Each task updates a range of items. To *reduce* an expression is to write its double-precision sum
over each BLOCK of items to `sums[block]`. The caller adds those up in order, so the total does not
depend on how the blocks were shared among tasks.
"""

from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, put, zero
from jitstride._kernels.simd.vectors import vconjugate, vget, vmadd, vsum, vwiden, vzero
from jitstride._kernels.sparse.order import magnitude
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import brief, inline, kernel

BLOCK = 1024  # a block of a few vectors stays in L1 between an update and its reduction
_LANES = 16


@inline
def block_range(block: int, size: int) -> tuple[int, int]:
    return block * BLOCK, min((block + 1) * BLOCK, size)


@inline
def _block_dot(x: Array, y: Array, start: int, stop: int, sums: Array) -> Any:
    lanes = vzero(sums, _LANES)
    while start + _LANES <= stop:
        lanes = vmadd(lanes, vconjugate(vget(x, start, _LANES)), vwiden(vget(y, start, _LANES)))
        start += _LANES
    total = vsum(lanes)
    for i in range(start, stop):
        total = madd(total, get(x, i).conjugate(), get(y, i))
    return total


@kernel
def block_dots(task: int, tasks: int, x: Array, y: Array, sums: Array) -> None:
    """Reduce conj(x) * y."""
    first, stop = even_share(task, tasks, sums.size)
    for block in range(first, stop):
        start, end = block_range(block, x.size)
        put(sums, block, _block_dot(x, y, start, end, sums))


@kernel
def scale_and_add(task: int, tasks: int, a: Any, x: Array, b: Any, y: Array) -> None:
    """y = a x + b y, where y is not read if b is 0 and a factor of 1 is not applied."""
    first, stop = even_share(task, tasks, y.size)
    for i in range(first, stop):
        total = get(x, i) if a == 1 else madd(zero(y), a, get(x, i))
        put(y, i, total if b == 0 else madd(total, b, get(y, i)))


@kernel
def step_residual(task: int, tasks: int, step: Any, q: Array, r: Array, sums: Array) -> None:
    """r -= step q, and reduce |r|^2."""
    first, stop = even_share(task, tasks, sums.size)
    for block in range(first, stop):
        start, end = block_range(block, r.size)
        for i in range(start, end):
            put(r, i, madd(get(r, i), -step, get(q, i)))
        put(sums, block, _block_dot(r, r, start, end, sums))


@kernel
def scale_rows(task: int, tasks: int, factor: float, weights: Array, b: Array, x: Array) -> None:
    """x = factor weights b, item by item."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        weight = get(weights, i) if factor == 1 else factor * get(weights, i)
        put(x, i, madd(zero(x), weight, get(b, i)))


@kernel
def scale_and_dot(task: int, tasks: int, weights: Array, r: Array, z: Array, sums: Array) -> None:
    """z = weights * r, and reduce conj(r) * z."""
    first, stop = even_share(task, tasks, sums.size)
    for block in range(first, stop):
        start, end = block_range(block, r.size)
        for i in range(start, end):
            put(z, i, madd(zero(z), get(weights, i), get(r, i)))
        put(sums, block, _block_dot(r, z, start, end, sums))


@kernel
def step_and_turn(
    task: int, tasks: int, step: Any, beta: Any, z: Array, p: Array, x: Array
) -> None:
    """x += step p, then p = z + beta p: the end of a step of conjugate gradients."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        direction = get(p, i)
        put(x, i, madd(get(x, i), step, direction))
        put(p, i, madd(get(z, i), beta, direction))


@kernel
def add_and_dot(
    task: int, tasks: int, a: Any, x: Array, b: Any, y: Array, z: Array, sums: Array
) -> None:
    """y = a x + b y, and reduce conj(z) * y, where z may be y."""
    first, stop = even_share(task, tasks, sums.size)
    for block in range(first, stop):
        start, end = block_range(block, y.size)
        for i in range(start, end):
            put(y, i, madd(madd(zero(y), a, get(x, i)), b, get(y, i)))
        put(sums, block, _block_dot(z, y, start, end, sums))


@kernel
def turn_and_step(task: int, tasks: int, factors: Any, vectors: Any, step: Any, x: Array) -> None:
    """p = a u + b v + c p, then x += step p, for `factors` (a, b, c) and `vectors` (u, v, p)."""
    (a, b, c), (u, v, p) = factors, vectors
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        direction = madd(madd(madd(zero(p), a, get(u, i)), b, get(v, i)), c, get(p, i))
        put(p, i, direction)
        put(x, i, madd(get(x, i), step, direction))


@kernel
def relax(
    task: int, tasks: int, step: float, weights: Array, b: Array, ax: Array, x: Array
) -> None:
    """x += step weights (b - ax): a damped Jacobi step, given the product `ax = A x`."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        put(x, i, madd(get(x, i), step * get(weights, i), get(b, i) - get(ax, i)))


@brief
def add_up(sums: Array, out: Array) -> None:
    """Set `out[0]` to the sum of `sums`, by Kahan's compensated summation."""
    total = plain = error = zero(sums)
    for i in range(sums.size):
        term = get(sums, i) - error
        error = (total + term) - total - term
        total += term
        plain += get(sums, i)
    put(out, 0, total if total == total else plain)  # an infinity turns the error into NaN


@kernel
def reciprocals(task: int, tasks: int, x: Array, out: Array, sums: Array) -> None:
    """out = 1 / x, and count the zeros, which are left as they are."""
    first, stop = even_share(task, tasks, sums.size)
    for block in range(first, stop):
        (start, end), zeros = block_range(block, x.size), 0
        for i in range(start, end):
            zeros += get(x, i) == 0
            put(out, i, 1 / get(x, i) if get(x, i) != 0 else get(x, i))
        put(sums, block, zeros)


@kernel
def keep_largest(task: int, tasks: int, x: Array, sizes: Array) -> None:
    """sizes = max(sizes, abs(x)), where a complex x counts as the larger of its two parts."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        put(sizes, i, max(get(sizes, i).real, magnitude(get(x, i))))


@kernel
def three_terms(task: int, tasks: int, factors: Any, vectors: Any, out: Array) -> None:
    """out = a u + b v + c w, where `out` may be any of the others."""
    (a, b, c), (u, v, w) = factors, vectors
    first, stop = even_share(task, tasks, out.size)
    for i in range(first, stop):
        put(out, i, madd(madd(madd(zero(out), a, get(u, i)), b, get(v, i)), c, get(w, i)))


@kernel
def fill_noise(task: int, tasks: int, counter: int, x: Array) -> None:
    """Set real numbers between -1 and 1, each from its own count: SplitMix64, by Steele et al."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        bits = np.uint64(counter + i) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        put(x, i, (np.int32(bits >> np.uint64(32)) + 0.5) * 2.0**-31)
