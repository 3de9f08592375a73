"""The small dense part of a step of `_solvers/krylov/arnoldi.py`, whose header has the method.

The stored vectors are `U = Q R`. Given `U^H w`, this finds `Q^H w`, and decides whether w is
independent enough of U to be stored as it is. It calls no BLAS, and so wakes none of its threads.
"""

import math
from typing import NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, madd, put, zero
from jitstride._runtime.jit import serial

REPEAT, ACCEPTED, VANISHED = range(3)


class Tables(NamedTuple):
    """R and its inverse, upper triangular and of one capacity; and three vectors of that length."""

    r: Array
    inverse: Array
    taken: Array  # the multiples of the columns of U that w has lost
    factors: Array  # those that the next pass adds
    column: Array  # the parts of the first w along Q, once the step has ended


@serial
def weigh_overlaps(tables: Tables, first: int, dots: Array, slack: float, least: float) -> int:
    """Note a pass that added `factors[first:]`, and then found the `dots` of U and of w with w.

    Return VANISHED if the norm of w is at most `least`; ACCEPTED, after extending R, if its overlap
    with U is within `slack` of the rest; and else REPEAT, with the factors that remove the overlap.
    """
    (r, inverse, taken, factors, column), count = tables, dots.size - 1
    stride, norm = len(r), math.sqrt(get(dots, count).real)
    for j in range(count):
        put(taken, j, get(taken, j) - get(factors, j) if j >= first else get(taken, j))
        put(column, j, zero(r))
    for i in range(count):
        for j in range(i, count):
            term = get(inverse, i * stride + j).conjugate()
            put(column, j, madd(get(column, j), term, get(dots, i)))
    along = parts = 0.0  # squares, relative to that of the norm
    is_gone = not norm > least
    for i in range(0 if is_gone else count):
        part = zero(r)
        for j in range(i, count):
            part = madd(part, get(inverse, i * stride + j), get(column, j))
        put(factors, i, -part)
        along, parts = along + (abs(get(column, i)) / norm) ** 2, parts + (abs(part) / norm) ** 2
    share = 0.0 if is_gone else math.sqrt(max(0.0, 1 - along))  # of the norm, outside the span of U
    is_accepted = math.sqrt(parts) <= slack * share and share > 0.5
    for i in range(count):
        total = get(column, i) if is_accepted else zero(r)
        if is_accepted:
            put(r, i * stride + count, total / norm)
            put(inverse, i * stride + count, get(factors, i) / (share * norm))
        for j in range(i, count):
            total = madd(total, get(r, i * stride + j), get(taken, j))
        put(column, i, total)
    put(column, count, share * norm if is_accepted else 0.0)
    if is_accepted:
        put(r, count * stride + count, share)
        put(inverse, count * stride + count, 1 / share)
    return ACCEPTED if is_accepted else VANISHED if is_gone else REPEAT
