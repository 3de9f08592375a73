"""The residual of a solution, with its componentwise backward error; and the step of refinement.

That error is `max(abs(b - A x) / (abs(A) abs(x) + abs(b)))`: Oettli and Prager, Numer. Math. 6
(1964) 405-409. Arrays are vectors, or C-ordered blocks whose width is a multiple of 8.

The *excess* of a column is positive if the rounding errors of all terms reach a thousandth of b.
That happens when A is singular and x a huge multiple of a null vector, whose backward error is tiny
too.
"""

import math
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.direct.layout import SLIVER
from jitstride._kernels.direct.scalars import size_of
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.scalars import either, get, madd, offset, put, stack_array
from jitstride._kernels.simd.vectors import (
    vabs_parts,
    vany_above,
    vfirst,
    vget,
    vmadd,
    vput,
    vsum,
    vtake,
    vzero,
)
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, specialised
from jitstride._runtime.lazy import types

UNDERFLOW = 1e-302  # added to the terms, since smaller ones have lost digits
_CANCELLED = 2.0**-26
# A vector's residual is 0 below this error, so that the next solve skips most fronts.
_MET = 8 * 2.0**-52
_LOST = 1000 * 2.0**-52
_LANES = 4
_BAND = 512  # how far a row may well reach into x
WIDEST = 64  # columns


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


@inline
def _row(total: Any, cols: Array, values: Array, x: Array, k: int, end: int) -> tuple[Any, float]:
    """Return `total` less a row's terms, and the sum of the sizes of them all."""
    terms = size_of(total)
    while k < end:
        value, item = get(values, k), get(x, get(cols, k))
        total, terms = madd(total, -value, item), madd(terms, size_of(value), size_of(item))
        k += 1
    return total, terms


def _by_items(total: Any, cols: Array, values: Array, x: Array, k: int, end: int) -> Any:
    return _row(total, cols, values, x, k, end)


def _by_vectors(total: Any, cols: Array, values: Array, x: Array, k: int, end: int) -> Any:
    sums = terms = vzero(x, _LANES)
    while True:
        own, items = vget(values, k, _LANES), vtake(x, cols, k, _LANES)
        sums = vfirst(end - k, vmadd(sums, own, items), sums)
        terms = vfirst(end - k, vmadd(terms, vabs_parts(own), vabs_parts(items)), terms)
        k += _LANES
        if k >= end:
            return total - vsum(sums), size_of(total) + vsum(terms)


@specialised
def _padded_row(total: Any, cols: Any, values: Any, x: Any, k: Any, end: Any) -> Any:
    """The same. Real rows go by masked vectors, as in `sparse/spmv.py`, which read past `end`."""
    return _by_vectors if isinstance(x.dtype, types.Float) else _by_items


@inline
def _prefetch_vectors(system: System, row: int) -> None:
    """The stream of factors has pushed these out of the cache."""
    prefetch_stream(system.matrix.indptr, row, 1)
    prefetch_stream(system.b, row, 1)
    prefetch_stream(system.r, row, 1)
    prefetch_stream(system.x, row + _BAND, 1)


@inline
def residual_of_rows(system: System, size: int, first: int, stop: int) -> tuple[float, float]:
    """Set some of the `size` rows of r. Return their error, infinite unless r is finite, and
    excess."""
    ((indptr, cols, values), b, x, r), error, excess = system, 0.0, 0.0
    count = offset(indptr, size)
    for row in range(first, stop):
        k, end = offset(indptr, row), offset(indptr, row + 1)
        prefetch_stream(values, k, 8)
        prefetch_stream(cols, k, 8)
        _prefetch_vectors(system, row)
        if end + _LANES <= count:
            total, terms = _padded_row(get(b, row), cols, values, x, k, end)
        else:
            total, terms = _row(get(b, row), cols, values, x, k, end)
        put(r, row, total * either(size_of(total) < _MET * terms, 0, 1))
        error, excess = _worse(error, total, terms), excess + (_LOST * terms - size_of(get(b, row)))
    return error, excess


@kernel
def vector_residual(task: int, tasks: int, system: System, out: Array) -> None:
    """Set r. Row `task` of `out` gets the error and the excess."""
    first, stop = row_share(task, tasks, system.matrix.indptr, ROW_COST)
    for i, number in enumerate(residual_of_rows(system, system.b.size, first, stop)):
        put(out, 2 * task + i, number)


@kernel
def block_residual(task: int, tasks: int, system: System, out: Array) -> None:
    """Do the same for a block, with an excess for each column."""
    (indptr, cols, values), b, x, r = system
    (first, stop), error, width = row_share(task, tasks, indptr, ROW_COST), 0.0, b.shape[1]
    held, excess = stack_array(SLIVER, b), stack_array(WIDEST, b)
    for col in range(width):
        put(excess, col, 0)
    for row in range(first, stop):
        for left in range(0, width, SLIVER):
            total = vget(b, row * width + left, SLIVER)
            terms = vabs_parts(total)
            rest = vmadd(vget(excess, left, SLIVER), -1.0, terms)
            for k in range(offset(indptr, row), offset(indptr, row + 1)):
                value, items = get(values, k), vget(x, offset(cols, k) * width + left, SLIVER)
                total, terms = (
                    vmadd(total, -value, items),
                    vmadd(terms, size_of(value), vabs_parts(items)),
                )
            vput(r, row * width + left, total)
            vput(excess, left, vmadd(rest, _LOST, terms))
            if vany_above(vabs_parts(total), error, terms):
                vput(held, 0, terms)
                for j in range(SLIVER):
                    error = _worse(error, get(r, row * width + left + j), get(held, j).real)
    put(out, task * (width + 1), error)
    for col in range(width):
        put(out, task * (width + 1) + 1 + col, get(excess, col).real)


@inline
def correct(item: Any, correction: Any) -> Any:
    """Return the sum, or 0 if they all but cancel: the item was then noise.

    Otherwise a row such as `x[i] = 0` could never be met. If the item is not 0, the next step finds
    it.
    """
    total = item + correction
    return total - total if size_of(total) <= _CANCELLED * size_of(item) else total


@kernel
def add_correction(task: int, tasks: int, x: Array, correction: Array) -> None:
    """Add x to its correction. Both are flat."""
    first, stop = even_share(task, tasks, x.size)
    for i in range(first, stop):
        put(correction, i, correct(get(x, i), get(correction, i)))
