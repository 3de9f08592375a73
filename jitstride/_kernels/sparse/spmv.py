"""`y = alpha A x + beta y` for a CSR matrix. y is not read if beta is 0.

Each task writes a range of rows with about equal numbers of entries. A row's order of summation
depends only on its position, so the result does not depend on the thread count. A *hub*, a row that
is too long for one thread, is summed in fixed chunks of CHUNK entries, which `sum_chunks` can
compute beforehand on all threads.
"""

from typing import Any

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import prefetch_stream
from jitstride._kernels.simd.scalars import get, madd, offset, plus, put, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vsum, vtake, vzero
from jitstride._kernels.split import ROW_COST, even_share, row_share
from jitstride._runtime.jit import inline, kernel, specialised, subroutine
from jitstride._runtime.lazy import types

CHUNK = 8192
_LANES, _STEP = 4, 8
_WIDE_ROW = 2 * _STEP  # from here, vectors repay adding up their lanes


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
    prefetch_stream(values, k, _STEP)
    prefetch_stream(cols, k, _STEP)


def _product_by_vectors(cols: Array, values: Array, x: Array, k: int, stop: int) -> Any:
    even = odd = vzero(x, _LANES)
    while k + _STEP <= stop:
        _prefetch_entries(cols, values, k + _STEP)
        even = vmadd(even, vget(values, k, _LANES), vtake(x, cols, k, _LANES))
        odd = vmadd(odd, vget(values, k + _LANES, _LANES), vtake(x, cols, k + _LANES, _LANES))
        k += _STEP
    return plus(plus(vsum(even), vsum(odd)), row_product(cols, values, x, 0, k, stop))


def _product_by_items(cols: Array, values: Array, x: Array, k: int, stop: int) -> Any:
    return row_product(cols, values, x, 0, k, stop)


@specialised
def _wide_row_product(cols: Any, values: Any, x: Any, k: Any, stop: Any) -> Any:
    is_inexact = isinstance(values.dtype, types.Float | types.Complex)
    return _product_by_vectors if is_inexact else _product_by_items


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
            total = plus(total, _wide_row_product(cols, values, x, start, end))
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
        put(sums, get(chunks, i), _wide_row_product(cols, values, x, start, start + CHUNK))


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
    start, short = offset(indptr, row), _WIDE_ROW if (alpha == 1) & (beta == 0) else 0
    while row < stop:
        # The commonest rows have a loop to themselves, which keeps all it needs in registers.
        while row < stop and offset(indptr, row + 1) - start < short:
            end = offset(indptr, row + 1)
            _prefetch_entries(cols, values, start)
            put(y, row, row_product(cols, values, x, 0, start, end))
            row, start = row + 1, end
        while row < stop and offset(indptr, row + 1) - start >= short:
            end = offset(indptr, row + 1)
            _prefetch_entries(cols, values, start)
            if end - start < _WIDE_ROW:
                total = row_product(cols, values, x, 0, start, end)
            elif end - start < CHUNK:
                total = _wide_row_product(cols, values, x, start, end)
            else:
                total = _long_row_product(cols, values, x, start, end, chunk_sums)
            store_scaled(y, row, total, alpha, beta)
            row, start = row + 1, end
