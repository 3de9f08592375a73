"""Strength of connection, and the Jacobi step that smooths the prolongator along strong entries.

Given a near-nullspace vector b, the *coupling* of row i to column j is

    c[i, j] = -Re(conj(sign(A[i, i]) b[i]) A[i, j] b[j]).

For b = 1 and a positive diagonal that is `-A[i, j]`, as in classical AMG, so the positive entries
of high-order elements cannot hide an anisotropy. Row i's *strength* is

    s[i] = sqrt(max(c[i, j] for j != i)),

or 0 if the row is so diagonally dominant that the smoother solves it. Such a row takes no part in
coarser levels. The entry (i, j) is *strong* if `s[j] > 0` and

    c[i, j] > 0.3 * s[i] * min(s[i], s[j]).
"""

import math
from typing import Any, NamedTuple

from jitstride._kernels import Array, Csr
from jitstride._kernels.simd.scalars import get, offset, put, zero
from jitstride._kernels.sparse.build import put_entry, row_builder, row_range
from jitstride._kernels.split import ROW_COST, row_share
from jitstride._runtime.jit import inline, kernel

LEAST_OFF_DIAGONAL = 0.1  # the off-diagonal sum, over the diagonal, below which s[i] = 0
_THRESHOLD = 0.3
_DAMPING = 1.54


class Couplings(NamedTuple):
    """What decides which entries of a canonical CSR matrix are strong."""

    matrix: Csr
    diagonal: Array
    smooth: Array  # the near-nullspace vector b
    strengths: Array  # s, once `find_strengths` has filled it


@inline
def _facing(diagonal: Array, smooth: Array, row: int) -> Any:
    """Return the factor f for which `c[row, j] = Re(f * A[row, j] * b[j])`."""
    return -(get(smooth, row) * (get(diagonal, row) / abs(get(diagonal, row)))).conjugate()


@kernel
def find_strengths(task: int, tasks: int, source: Couplings) -> None:
    """Set each row's strength."""
    (indptr, cols, values), diagonal, smooth, out = source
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
    """Taking the lesser strength keeps a soft node tied to a stiff neighbour."""
    strength, other = get(strengths, row), get(strengths, col)
    return (coupling > _THRESHOLD * strength * min(strength, other)) & (other > 0) & (col != row)


@inline
def _count_strong(source: Couplings, row: int) -> int:
    (indptr, cols, values), diagonal, smooth, strengths = source
    if not get(strengths, row) > 0:
        return 0
    count, facing, (start, end) = 1, _facing(diagonal, smooth, row), row_range(indptr, row)
    for k in range(start, end):
        term = get(values, k) * get(smooth, offset(cols, k))
        count += _is_strong((facing * term).real, strengths, row, offset(cols, k))
    return count


@inline
def _fill_step(source: Couplings, row: int, out: Csr, at: int, limit: int) -> int:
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
        put(out.values, k, scale * get(out.values, k))
    put(out.values, middle, 1 + scale * (lumped / get(smooth, row)))
    return at


# Builds S = I - damping * D^-1 F. The filtered matrix F has A's strong entries, with the weak ones
# lumped into its diagonal so that F b = A b. D holds the absolute row sums of F, weighted by b, so
# the spectral radius of D^-1 F is at most 1. The pattern of S is the graph that is aggregated.
smoothing_step = row_builder(_count_strong, _fill_step)
