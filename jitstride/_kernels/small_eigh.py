"""All eigenpairs of a small Hermitian matrix, without LAPACK, which would wake BLAS's threads.

Householder reflections reduce it to tridiagonal form, whose off-diagonal is then made real. The QL
method with implicit shifts diagonalises that: Golub and Van Loan, Matrix Computations, section 8.3.
All matrices are C-ordered and n x n, and every inner loop adds a multiple of one row to another.
"""

import math
from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, put, zero
from jitstride._runtime.jit import inline, serial, subroutine

_EPS, _TINY, _MOST_SWEEPS = 2.0**-53, 1e-140, 60


class Workspace(NamedTuple):
    """Arrays that need no initial values."""

    rotations: Array  # real, n x n: a row for each eigenvector of the tridiagonal matrix
    off_diagonal: Array  # n real numbers
    phases: Array  # n numbers of the matrix's dtype, of magnitude 1
    sums: Array  # n more


@subroutine
def _add_multiple(y: Array, to: int, factor: Any, x: Array, at: int, count: int) -> None:
    for i in range(count):
        put(y, to + i, madd(get(y, to + i), factor, get(x, at + i)))


@inline
def _make_reflector(a: Array, at: int, count: int) -> Any:
    """Turn x into the v, of length `sqrt(2)` or 0, for which `x - (x v^H) v` is a multiple of e_1.

    Return that multiple.
    """
    first, largest, squares = get(a, at), 0.0, 0.0
    for i in range(1, count):
        largest = max(largest, abs(get(a, at + i).real) + abs(get(a, at + i).imag))
    if largest < _TINY * _TINY:
        for i in range(count):
            put(a, at + i, zero(a))
        return first
    largest = max(largest, abs(first))
    for i in range(count):
        item = get(a, at + i) / largest
        squares += item.real * item.real + item.imag * item.imag
    norm = largest * math.sqrt(squares)
    multiple = -norm * (first / abs(first)) if abs(first) > _TINY * norm else zero(a) - norm
    put(a, at, first - multiple)
    scale = 1 / (norm * math.sqrt(1 + abs(first) / norm))
    for i in range(count):
        put(a, at + i, get(a, at + i) * scale)
    return multiple


@inline
def _tridiagonalise(a: Array, diagonal: Array, work: Workspace) -> None:
    """Row k of `a` keeps its reflector to the right of the diagonal."""
    n, sums, phase = len(a), work.sums, zero(a) + 1
    for k in range(n):
        v, count = k * n + k + 1, n - k - 1
        put(diagonal, k, get(a, v - 1).real)
        put(work.phases, k, phase)
        coupling = _make_reflector(a, v, count) if count else zero(a)
        put(work.off_diagonal, k, abs(coupling))
        if abs(coupling) > _TINY * _TINY:
            phase *= coupling.conjugate() / abs(coupling)
            phase /= abs(phase)
        # With H = I - v^H v and w = v A - (v A v^H / 2) v, H A H is A - v^H w - w^H v.
        form = 0.0
        for i in range(count):
            put(sums, i, zero(a))
        for i in range(count):
            _add_multiple(sums, 0, get(a, v + i), a, v + (i + 1) * n, count)
        for i in range(count):
            form += (get(sums, i) * get(a, v + i).conjugate()).real
        _add_multiple(sums, 0, zero(a) - form / 2, a, v, count)
        for i in range(count):
            _add_multiple(a, v + (i + 1) * n, -get(a, v + i).conjugate(), sums, 0, count)
            _add_multiple(a, v + (i + 1) * n, -get(sums, i).conjugate(), a, v, count)


@inline
def _sweep(d: Array, e: Array, z: Array, top: int, bottom: int) -> None:
    """Chase one bulge from `bottom` up to `top`, with Wilkinson's shift."""
    n, gap = d.size, (get(d, top + 1) - get(d, top)) / (2 * get(e, top))
    root = gap + math.copysign(math.hypot(gap, 1.0), gap)
    along, sine, cosine, shift = get(d, bottom) - get(d, top) + get(e, top) / root, 1.0, 1.0, 0.0
    for i in range(bottom - 1, top - 1, -1):
        bulge, coupling = sine * get(e, i), cosine * get(e, i)
        length = math.sqrt(bulge * bulge + along * along)
        length = length if length > _TINY else math.hypot(bulge, along)
        sine, cosine = (bulge / length, along / length) if length else (0.0, 1.0)
        if i + 1 < bottom:
            put(e, i + 1, length)
        lower = get(d, i + 1) - shift
        mixed = (get(d, i) - lower) * sine + 2 * cosine * coupling
        shift, along = sine * mixed, cosine * mixed - coupling
        put(d, i + 1, lower + shift)
        for at in range(i * n, i * n + n):
            upper, following = get(z, at), get(z, at + n)
            put(z, at, cosine * upper - sine * following)
            put(z, at + n, sine * upper + cosine * following)
    put(d, top, get(d, top) - shift)
    put(e, top, along)


@inline
def _is_negligible(d: Array, e: Array, i: int) -> bool:
    coupling = get(e, i)
    return coupling * coupling <= _EPS * _EPS * abs(get(d, i) * get(d, i + 1)) + _TINY * _TINY


@serial
def decompose(a: Array, values: Array, vectors: Array, work: Workspace) -> int:
    """Set the values, in no order, and their vectors as columns. Return 1 if that failed.

    `a` is overwritten. Its greatest item must be about 1, so that squares stay in range.
    """
    n, z, e, sums = len(a), work.rotations, work.off_diagonal, work.sums
    _tridiagonalise(a, values, work)
    for at in range(z.size):
        put(z, at, 0.0)
    for i in range(n):
        put(z, i * n + i, 1.0)
    for top in range(n):
        for sweeps in range(_MOST_SWEEPS + 1):
            bottom = top
            while bottom < n - 1 and not _is_negligible(values, e, bottom):
                bottom += 1
            put(e, bottom, 0.0)
            if bottom == top:
                break
            if sweeps == _MOST_SWEEPS:
                return 1
            _sweep(values, e, z, top, bottom)
    for i in range(n):
        for j in range(n):
            put(vectors, i * n + j, get(work.phases, i) * get(z, j * n + i))
    for k in range(n - 2, -1, -1):
        for j in range(n):
            put(sums, j, zero(a))
        for i in range(k + 1, n):
            _add_multiple(sums, 0, get(a, k * n + i), vectors, i * n, n)
        for i in range(k + 1, n):
            _add_multiple(vectors, i * n, -get(a, k * n + i).conjugate(), sums, 0, n)
    return 0
