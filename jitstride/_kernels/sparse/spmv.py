"""`y = alpha A x + beta y` for a CSR matrix. y is not read if beta is 0.

Each task writes a range of rows with about equal numbers of entries. A row's order of summation
depends only on the matrix, so the result does not depend on the thread count. A *hub*, a row that
is too long for one thread, is summed in fixed chunks of CHUNK entries, which `sum_chunks` can
compute beforehand on all threads.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch, prefetch_stream
from jitstride._kernels.simd.scalars import get, madd, offset, plus, put, zero
from jitstride._kernels.simd.vectors import vfirst, vget, vmadd, vsum, vtake, vzero
from jitstride._kernels.split import ROW_COST, even_share, has_ragged_rows, row_share
from jitstride._runtime.jit import inline, kernel, specialised, subroutine
from jitstride._runtime.lazy import types

CHUNK = 8192
_LANES = 4
_CACHED_BYTES = 6 << 20  # of a matrix that is likely to stay in cache between two products
_L3_BYTES = 32 << 20
_X_AHEAD = 256  # entries; their columns have been prefetched already


@inline
def store_scaled(y: Array, index: int, total: Any, alpha: Any, beta: Any) -> None:
    """Set `y[index] = alpha * total + beta * y[index]`."""
    if alpha != 1:
        total = madd(zero(y), alpha, total)
    if beta != 0:
        total = madd(total, beta, get(y, index))
    put(y, index, total)


@inline
def row_product(cols: Array, values: Array, x: Array, base: int, k: int, stop: int) -> Any:
    """Return the sum of `values[k:stop] * x[base + cols[k:stop]]`."""
    even = odd = zero(x)
    while k + 4 <= stop:
        even = madd(even, get(values, k), get(x, base + get(cols, k)))
        odd = madd(odd, get(values, k + 1), get(x, base + get(cols, k + 1)))
        even = madd(even, get(values, k + 2), get(x, base + get(cols, k + 2)))
        odd = madd(odd, get(values, k + 3), get(x, base + get(cols, k + 3)))
        k += 4
    if k + 2 <= stop:
        even = madd(even, get(values, k), get(x, base + get(cols, k)))
        odd = madd(odd, get(values, k + 1), get(x, base + get(cols, k + 1)))
        k += 2
    if k < stop:
        even = madd(even, get(values, k), get(x, base + get(cols, k)))
    return plus(even, odd)


@inline
def _prefetch_entries(cols: Array, values: Array, k: int) -> None:
    prefetch_stream(values, k, 1)
    prefetch_stream(cols, k, 1)


def _by_items(cols: Array, values: Array, x: Array, k: int, stop: int, prefetches: bool) -> Any:
    if prefetches:
        _prefetch_entries(cols, values, k)
    return row_product(cols, values, x, 0, k, stop)


def _by_vectors(cols: Array, values: Array, x: Array, k: int, stop: int, prefetches: bool) -> Any:
    total = zero(x)
    if k + _LANES <= stop:
        sums = vzero(x, _LANES)
        while k + _LANES <= stop:
            if prefetches:
                _prefetch_entries(cols, values, k)
            sums = vmadd(sums, vget(values, k, _LANES), vtake(x, cols, k, _LANES))
            k += _LANES
        total = vsum(sums)
    if k + 2 <= stop:
        odd = madd(zero(x), get(values, k + 1), get(x, offset(cols, k + 1)))
        total = plus(madd(total, get(values, k), get(x, offset(cols, k))), odd)
        k += 2
    if k < stop:
        total = madd(total, get(values, k), get(x, offset(cols, k)))
    return total


def _by_masked_vectors(cols: Array, values: Array, x: Array, k: int, stop: int, _: bool) -> Any:
    sums = vzero(x, _LANES)
    if k + _LANES >= stop:
        _prefetch_entries(cols, values, k)
    while k + _LANES < stop:
        _prefetch_entries(cols, values, k)
        sums = vmadd(sums, vget(values, k, _LANES), vtake(x, cols, k, _LANES))
        k += _LANES
    with_last = vmadd(sums, vget(values, k, _LANES), vtake(x, cols, k, _LANES))
    return vsum(vfirst(stop - k, with_last, sums))


@specialised
def _exact_product(cols: Any, values: Any, x: Any, k: Any, stop: Any, prefetches: Any) -> Any:
    """As `row_product`, with SIMD for floats."""
    return _by_vectors if isinstance(values.dtype, types.Float | types.Complex) else _by_items


@specialised
def _padded_product(cols: Any, values: Any, x: Any, k: Any, stop: Any, prefetches: Any) -> Any:
    """The same, but the last vector reaches up to _LANES entries past `stop`, and is masked.

    That spares the branches on the remainder, which rows of unequal lengths mispredict.
    """
    is_inexact = isinstance(values.dtype, types.Float | types.Complex)
    return _by_masked_vectors if is_inexact else _by_items


@subroutine
def _long_row_product(
    cols: Array, values: Array, x: Array, start: int, stop: int, chunk_sums: Array
) -> Any:
    total = zero(x)
    while start < stop:
        chunk = start // CHUNK
        end = min(stop, (chunk + 1) * CHUNK)
        if (chunk_sums.size > 0) & (end - start == CHUNK):
            total = plus(total, get(chunk_sums, chunk))
        else:
            total = plus(total, _exact_product(cols, values, x, start, end, True))
        start = end
    return total


@kernel
def sum_chunks(
    task: int, tasks: int, chunks: Array, cols: Array, values: Array, x: Array, sums: Array
) -> None:
    """Set `sums[c]` to the sum of `values[k] * x[cols[k]]` over chunk c, for each c in `chunks`."""
    first, stop = even_share(task, tasks, chunks.size)
    for i in range(first, stop):
        start = get(chunks, i) * CHUNK
        put(sums, get(chunks, i), _exact_product(cols, values, x, start, start + CHUNK, True))


@inline
def _matrix_bytes(cols: Array, values: Array) -> int:
    return cols.size * (cols.itemsize + values.itemsize)


@subroutine
def _cached_rows(
    indptr: Array, cols: Array, values: Array, x: Array, y: Array, row: int, stop: int
) -> int:
    """Set `y = A x` up to row `stop` or a hub, and return where that is.

    This is for rows of predictable lengths in cache, where each instruction counts.
    """
    start = offset(indptr, row)
    while row < stop:
        end = offset(indptr, row + 1)
        if end - start >= CHUNK:
            break
        put(y, row, _exact_product(cols, values, x, start, end, False))
        row, start = row + 1, end
    return row


@subroutine
def _streamed_rows(
    indptr: Array,
    cols: Array,
    values: Array,
    x: Array,
    y: Array,
    row: int,
    stop: int,
    alpha: Any,
    beta: Any,
) -> int:
    """The same for any rows and factors. It also stops short of the matrix's last entries."""
    start, last, is_plain = offset(indptr, row), cols.size - _LANES, (alpha == 1) & (beta == 0)
    ahead = _X_AHEAD * indptr.size // max(1, cols.size)  # rows
    prefetch_until = indptr.size - ahead if _matrix_bytes(cols, values) > _L3_BYTES else 0
    while row < stop:
        end = offset(indptr, row + 1)
        if end - start >= CHUNK or end > last:
            break
        if row < prefetch_until:
            # So large a matrix drives x out of the cache. A row's ends reach the farthest into it.
            later = min(max(offset(indptr, row + ahead), 1), last)
            prefetch(x, offset(cols, later - 1))
            prefetch(x, offset(cols, later))
        total = _padded_product(cols, values, x, start, end, True)
        if is_plain:
            put(y, row, total)
        else:
            store_scaled(y, row, total, alpha, beta)
        row, start = row + 1, end
    return row


@kernel
def csr_product(
    task: int,
    tasks: int,
    indptr: Array,
    cols: Array,
    values: Array,
    x: Array,
    y: Array,
    alpha: Any,
    beta: Any,
    chunk_sums: Array,
) -> None:
    """`chunk_sums` is empty, or holds the sum of every chunk that lies within one row."""
    row, stop = row_share(task, tasks, indptr, ROW_COST)
    is_cached = _matrix_bytes(cols, values) <= _CACHED_BYTES
    is_plain = (alpha == 1) & (beta == 0)
    is_simple = is_cached & is_plain and not has_ragged_rows(indptr, indptr.size // 2)
    while row < stop:
        if is_simple:
            row = _cached_rows(indptr, cols, values, x, y, row, stop)
        else:
            row = _streamed_rows(indptr, cols, values, x, y, row, stop, alpha, beta)
        if row < stop:
            start, end = offset(indptr, row), offset(indptr, row + 1)
            total = _long_row_product(cols, values, x, start, end, chunk_sums)
            store_scaled(y, row, total, alpha, beta)
            row += 1
