"""Which couplings of a matrix are strong, and the smoothing step along those.

With a smooth vector b, the *coupling* of j to i is the real part of `-conj(b[i]) A[i, j] b[j]`,
for a positive diagonal. So positive entries of higher-order elements cannot hide an anisotropy.
A row's *strength* is the root of its greatest coupling, and 0 if it takes no part.
"""

import math
from typing import Any

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

LEAST_OFF_DIAGONAL = 0.1  # of the diagonal; smoothing alone settles a row with less
_THRESHOLD = 0.3
_DAMPING = 1.54


@inline
def _facing(diagonal: Array, smooth: Array, row: int) -> Any:
    """Return what turns `A[row, j] b[j]` into a coupling."""
    return -(get(smooth, row) * (get(diagonal, row) / abs(get(diagonal, row)))).conjugate()


@kernel
def find_strengths(
    task: int, tasks: int, matrix: Csr, diagonal: Array, smooth: Array, out: Array
) -> None:
    """Set each row's strength."""
    indptr, cols, values = matrix
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        own, greatest, total = abs(get(diagonal, row) * get(smooth, row)), 0.0, 0.0
        if own:
            facing, (start, end) = _facing(diagonal, smooth, row), row_range(indptr, row)
            for k in range(start, end):
                term = get(values, k) * get(smooth, offset(cols, k))
                greatest = max(greatest, (facing * term).real * (offset(cols, k) != row))
                total += abs(term)
        put(out, row, math.sqrt(greatest) if total > (1 + LEAST_OFF_DIAGONAL) * own else 0.0)


@inline
def _is_strong(coupling: float, strengths: Array, row: int, col: int) -> bool:
    """The lesser strength counts too, so that a soft node stays tied to a stiff neighbour."""
    strength, other = get(strengths, row), get(strengths, col)
    return (coupling > _THRESHOLD * strength * min(strength, other)) & (other > 0) & (col != row)


@inline
def _count_strong(source: Any, row: int) -> int:
    (indptr, cols, values), diagonal, smooth, strengths = source
    if not get(strengths, row) > 0:
        return 0
    count, facing, (start, end) = 1, _facing(diagonal, smooth, row), row_range(indptr, row)
    for k in range(start, end):
        term = get(values, k) * get(smooth, offset(cols, k))
        count += _is_strong((facing * term).real, strengths, row, offset(cols, k))
    return count


@inline
def _fill_step(source: Any, row: int, out: Csr, at: int, limit: int) -> int:
    (indptr, cols, values), diagonal, smooth, strengths = source
    if not get(strengths, row) > 0:
        return at
    facing, (start, end) = _facing(diagonal, smooth, row), row_range(indptr, row)
    first, middle, lumped, strong = at, at, zero(values), 0.0
    for k in range(start, end):
        col = offset(cols, k)
        term = get(values, k) * get(smooth, col)
        is_strong = _is_strong((facing * term).real, strengths, row, col)
        if at < limit:  # an entry that is not kept is overwritten, which saves a branch
            put_entry(out, at, col, get(values, k))
        middle += is_strong & (col < row)
        at += is_strong | (col == row)
        strong += abs(term) * is_strong
        lumped += term * ((get(strengths, col) > 0) & (not is_strong))
    total = abs(facing) * (abs(lumped) + strong)
    scale = facing * get(smooth, row) * (_DAMPING / total if total > 0 else 0.0)
    for k in range(first, at):
        put(out[2], k, scale * get(out[2], k))
    put(out[2], middle, 1 + scale * (lumped / get(smooth, row)))
    return at


# I - damping D^-1 F, for canonical CSR. F has the strong entries, and the weak ones on its
# diagonal, so that F b = A b. D sums the sizes in each row of F, so D^-1 F has a radius within 1.
smoothing_step = row_builder(_count_strong, _fill_step)
