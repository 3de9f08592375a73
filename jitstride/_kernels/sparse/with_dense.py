"""`out[k] = ufunc(values[k], dense[row[k], col[k]])`, where the dense matrix may be broadcast.

Each task takes a range of blocks of entries, and writes those items of `out`. It gathers a block's
dense items into a buffer, and calls the loop of `map/ufunc.py`. The blocks are fixed, so no item
moves between that loop's SIMD part and its remainder when the thread count changes.
"""

import functools
from typing import NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.float_flags import clear_flags, note_flags
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import get, offset, put, stack_array
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import inline, kernel

BLOCK = 1024


class Dense(NamedTuple):
    """Item (i, j) is `items[i * row_step + j * col_step]`. A broadcast axis has a step of 0."""

    items: Array
    row_step: int
    col_step: int


class Loop(NamedTuple):
    """The ufunc, and the two arrays with an item for each entry, by address."""

    function: int
    recipe: Array
    values: int
    value_size: int
    out: int
    out_size: int


@inline
def _gather_coo(rows: Array, cols: Array, dense: Dense, start: int, stop: int, out: Array) -> None:
    for k in range(start, stop):
        at = offset(rows, k) * dense.row_step + offset(cols, k) * dense.col_step
        put(out, k - start, get(dense.items, at))


@inline
def _gather_csr(
    indptr: Array, cols: Array, dense: Dense, start: int, stop: int, out: Array
) -> None:
    k, row = start, row_of(indptr, start)
    while k < stop:
        end = min(offset(indptr, row + 1), stop) if dense.row_step else stop
        while k < end:
            at = row * dense.row_step + offset(cols, k) * dense.col_step
            put(out, k - start, get(dense.items, at))
            k += 1
        row += 1


@functools.cache
def with_dense_kernel(is_compressed: bool) -> kernel:
    """Return the kernel for CSR, whose `rows` is `indptr`, or for COO."""
    gather = _gather_csr if is_compressed else _gather_coo

    @kernel
    def with_dense(
        task: int, tasks: int, rows: Array, cols: Array, dense: Dense, loop: Loop, flags: Array
    ) -> None:
        clear_flags(flags)
        gathered = stack_array(BLOCK, dense.items)
        low, high = even_share(task, tasks, (cols.size + BLOCK - 1) // BLOCK)
        for start in range(low * BLOCK, high * BLOCK, BLOCK):
            stop = min(start + BLOCK, cols.size)
            gather(rows, cols, dense, start, stop, gathered)
            out, values = loop.out + start * loop.out_size, loop.values + start * loop.value_size
            addresses = on_stack(
                (
                    out,
                    values,
                    address_of(gathered),
                    loop.out_size,
                    loop.value_size,
                    gathered.itemsize,
                )
            )
            call(loop.function, (stop - start, addresses, address_of(loop.recipe)))
        note_flags(flags)

    return with_dense
