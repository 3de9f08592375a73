"""What the values of a matrix with a symmetric pattern say about how to factorise it.

Each task takes a range of rows. Entry k's *mirror* is the entry at the transposed place.
"""

import math

from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct.scalars import scale_for, size_of
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.scalars import get, offset, put, zero
from jitstride._kernels.sparse.symmetry import find_entry
from jitstride._kernels.split import ROW_COST, row_share, tally
from jitstride._runtime.jit import kernel, serial

# What `survey_rows` counts, and then what `survey_columns` does.
NOT_FINITE, EMPTY_ROWS, POSITIVE, NEGATIVE, WEAK, EMPTY_COLUMNS, UNSYMMETRIC, NOT_HERMITIAN = range(
    8
)
WEAK_BELOW = 1e-3  # a diagonal entry, over the largest in its row


@kernel
def find_mirrors(task: int, tasks: int, pattern: Pair, mirrors: Array, missing: Array) -> None:
    """Set the position of each entry's mirror, and count those that are not stored."""
    (indptr, cols), count = pattern, 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            prefetch(cols, get(indptr, get(cols, min(k + 16, cols.size - 1))))
            mirror = find_entry(indptr, cols, offset(cols, k), row)
            put(mirrors, k, mirror)
            count += mirror < 0
    tally(missing, 0, count)


@kernel
def gather_values(
    task: int, tasks: int, values: Array, sources: Array, scales: Pair, out: Csr
) -> None:
    """Set entry k to `values[sources[k] - 1]`, or to 0 for a source of 0; times any two scales."""
    (indptr, cols, items), (row_scales, col_scales) = out, scales
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            value = get(values, get(sources, k) - 1) if get(sources, k) else zero(values)
            if row_scales.size:
                value = value * get(row_scales, row) * get(col_scales, get(cols, k))
            put(items, k, value)


@kernel
def survey_rows(
    task: int, tasks: int, matrix: Csr, scales: Array, diagonal: Array, findings: Array
) -> None:
    """Set the power of two that gives each row a size of about 1, and its diagonal entry."""
    indptr, cols, values = matrix
    not_finite = empty = positive = negative = weak = 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        largest, own, k = 0.0, zero(values), offset(indptr, row)
        while k < offset(indptr, row + 1):
            value = get(values, k)
            size = max(abs(value.real), abs(value.imag))
            not_finite += not ((abs(value.real) < math.inf) & (abs(value.imag) < math.inf))
            largest, own, k = max(largest, size), value if offset(cols, k) == row else own, k + 1
        put(scales, row, scale_for(largest))
        put(diagonal, row, own)
        empty, weak = empty + (largest == 0), weak + (size_of(own) < WEAK_BELOW * largest)
        positive, negative = positive + (own.real > 0), negative + (own.real < 0)
    for at, count in enumerate((not_finite, empty, positive, negative, weak)):
        tally(findings, at, count)


@kernel
def survey_columns(
    task: int,
    tasks: int,
    matrix: Csr,
    mirrors: Array,
    tolerance: float,
    scales: Pair,
    findings: Array,
) -> None:
    """Set the columns' scales, for rows that have theirs. Compare each entry with its mirror.

    The two may differ by the tolerance, times the size of the smaller row.
    """
    (indptr, cols, values), (row_scales, col_scales) = matrix, scales
    empty = unsymmetric = not_hermitian = 0
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        largest, is_empty, k = 0.0, True, offset(indptr, row)
        while k < offset(indptr, row + 1):
            value, mirror, scale = (
                get(values, k),
                get(values, get(mirrors, k)),
                get(row_scales, get(cols, k)),
            )
            largest, is_empty = max(largest, size_of(mirror) * scale), is_empty & (mirror == 0)
            scale, k = max(scale, get(row_scales, row)), k + 1
            unsymmetric += size_of(value - mirror) * scale > tolerance
            not_hermitian += size_of(value - mirror.conjugate()) * scale > tolerance
        put(col_scales, row, scale_for(largest))
        empty += is_empty
    for at, count in enumerate((empty, unsymmetric, not_hermitian)):
        tally(findings, EMPTY_COLUMNS + at, count)


@kernel
def scale_entries(
    task: int, tasks: int, matrix: Csr, mirrors: Array, scales: Pair, out: Pair
) -> None:
    """Write the scaled values, and in each one's place that of its mirror."""
    (indptr, cols, values), (row_scales, col_scales), (by_row, by_col) = matrix, scales, out
    first, stop = row_share(task, tasks, indptr, ROW_COST)
    for row in range(first, stop):
        k = offset(indptr, row)
        while k < offset(indptr, row + 1):
            col = offset(cols, k)
            put(by_row, k, get(values, k) * get(row_scales, row) * get(col_scales, col))
            put(
                by_col,
                k,
                get(values, get(mirrors, k)) * get(row_scales, col) * get(col_scales, row),
            )
            k += 1


@serial
def pair_weak_rows(matrix: Csr, mirrors: Array, scales: Array, diagonal: Array, out: Pair) -> int:
    """Give each row with a weak diagonal the free neighbour that makes the best 2 x 2 pivot with
    it.

    The two then share a front: Duff and Pralet, SIAM J. Matrix Anal. Appl. 27 (2005) 313-340.
    Both arrays of `out` start as -1. The first gets the partners of both, and the second only that
    of the weak row. Return how many weak rows have none.
    """
    (indptr, cols, values), (partners, hosts), alone = matrix, out, 0
    for row in range(diagonal.size):
        own = size_of(get(diagonal, row)) * get(scales, row)
        if own >= WEAK_BELOW or get(partners, row) >= 0:
            continue
        best, strongest = -1, own
        for k in range(offset(indptr, row), offset(indptr, row + 1)):
            col = offset(cols, k)
            tie = (
                size_of(get(values, k))
                * get(scales, row)
                * (size_of(get(values, get(mirrors, k))) * get(scales, col))
            )
            if col != row and tie > strongest and get(partners, col) < 0:
                best, strongest = col, tie
        if best >= 0:
            put(partners, row, best)
            put(partners, best, row)
            put(hosts, row, best)
        alone += best < 0
    return alone
