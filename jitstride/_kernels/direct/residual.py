"""The residual of a solution, with its componentwise backward error; and the step of refinement.

That error is `max(abs(b - A x) / (abs(A) abs(x) + abs(b)))`: Oettli and Prager, Numer. Math. 6
(1964) 405-409. Arrays are vectors, or C-ordered blocks whose width is a multiple of 8.
"""

import math
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.layout import SLIVER
from jitstride._kernels.direct.scalars import size_of
from jitstride._kernels.simd.scalars import get, madd, offset, put, stack_array, zero
from jitstride._kernels.simd.vectors import vabs_parts, vany_above, vget, vmadd, vput
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel

UNDERFLOW = 1e-290  # added to the terms, since smaller ones have lost digits
_CANCELLED = 2.0**-26


class System(NamedTuple):
    """`A x = b`, and the residual."""

    matrix: Csr
    b: Array
    x: Array
    r: Array


@inline
def _worse(error: float, residual: Any, terms: float) -> float:
    size, terms = size_of(residual), terms + UNDERFLOW
    if size <= error * terms:
        return error
    return size / terms if size < math.inf else math.inf


@kernel
def vector_residual(task: int, tasks: int, system: System, errors: Array) -> None:
    """Set r, and `errors[task]`, which is infinite if r is not finite."""
    (indptr, cols, values), b, x, r = system
    (first, stop), error = row_share(task, tasks, indptr, ROW_COST), 0.0
    for row in range(first, stop):
        total, terms, k = get(b, row), size_of(get(b, row)), offset(indptr, row)
        while k < offset(indptr, row + 1):
            value, col = get(values, k), offset(cols, k)
            total, terms = (
                madd(total, -value, get(x, col)),
                madd(terms, size_of(value), size_of(get(x, col))),
            )
            k += 1
        put(r, row, total)
        error = _worse(error, total, terms)
    put(errors, task, error)


@kernel
def block_residual(task: int, tasks: int, system: System, errors: Array) -> None:
    """Do the same for a block."""
    (indptr, cols, values), b, x, r = system
    (first, stop), error, width = row_share(task, tasks, indptr, ROW_COST), 0.0, b.shape[1]
    held = stack_array(SLIVER, b)
    for row in range(first, stop):
        for left in range(0, width, SLIVER):
            total = vget(b, row * width + left, SLIVER)
            terms = vabs_parts(total)
            for k in range(offset(indptr, row), offset(indptr, row + 1)):
                value, place = get(values, k), offset(cols, k) * width + left
                total = vmadd(total, -value, vget(x, place, SLIVER))
                terms = vmadd(terms, size_of(value), vabs_parts(vget(x, place, SLIVER)))
            vput(r, row * width + left, total)
            if vany_above(vabs_parts(total), error, terms):
                vput(held, 0, terms)
                for j in range(SLIVER):
                    error = _worse(error, get(r, row * width + left + j), get(held, j).real)
    put(errors, task, error)


@kernel
def add_correction(task: int, tasks: int, x: Array, correction: Array) -> None:
    """Add x to its correction, which are flat. An item that this all but cancels was noise, and
    becomes 0.

    Otherwise a row such as `x[i] = 0` could never be met. If the item is not 0, the next step finds
    it.
    """
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        total = get(x, i) + get(correction, i)
        put(correction, i, zero(x) if size_of(total) <= _CANCELLED * size_of(get(x, i)) else total)
