"""`C = A B` for matrices that BLAS lacks or is slow to start on: integer ones, and narrow ones.

This is an inner loop with the arguments of NumPy's for `matmul`, so `batch.py` can call either. A
panel of `lanes` columns of B is packed, and each row of C's panel is summed in one SIMD vector,
four rows at a time. Lanes and rows beyond the edge repeat the last one, so they raise no other
floating-point flags, and store nothing new.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.records import record_at
from jitstride._kernels.simd.casts import load_items
from jitstride._kernels.simd.memory import nth_word
from jitstride._kernels.simd.scalars import stack_array
from jitstride._kernels.simd.vectors import vget, vget_row, vmadd, vput, vput_row, vzero
from jitstride._runtime.jit import inline
from jitstride._runtime.loader import address_of

_DEPTH = 128  # rows of a panel, which then fits L1
_MOST_LANES, _VECTOR_BYTES = 16, 128


class _Sizes(NamedTuple):
    products: int
    m: int
    k: int
    n: int


class _Steps(NamedTuple):
    """Bytes to the next product's matrices; and within each, to the next row and the next
    column."""

    a: int
    b: int
    c: int
    a_row: int
    a_col: int
    b_row: int
    b_col: int
    c_row: int
    c_col: int


def _loop(dtype: np.dtype[Any], lanes: int) -> Callable[..., None]:
    item, scalar, room, height = dtype.str, dtype.type, _DEPTH * lanes, min(4, lanes)

    @inline
    def start(row: Any, panel: Array, is_first: bool) -> Any:
        return vzero(panel, lanes) if is_first else vget_row(row, panel, lanes)

    @inline
    def add_term(total: Any, a: int, b_row: Any) -> Any:
        return vmadd(total, load_items((0, a), 0, item)[0], b_row)

    @inline
    def multiply_rows(
        a: int, c: int, steps: _Steps, panel: Array, extents: Any, is_first: bool
    ) -> None:
        """Add the product of up to four rows of A and the panel to C."""
        rows, depth, width = extents
        r1, r2, r3 = min(1, rows - 1), min(2, rows - 1), min(3, rows - 1)
        c0, c1 = (c, steps.c_col, width), (c + r1 * steps.c_row, steps.c_col, width)
        c2, c3 = (
            (c + r2 * steps.c_row, steps.c_col, width),
            (c + r3 * steps.c_row, steps.c_col, width),
        )
        sum0, sum1 = start(c0, panel, is_first), start(c1, panel, is_first)
        sum2, sum3 = start(c2, panel, is_first), start(c3, panel, is_first)
        j = 0
        while j < depth:
            b_row, at = vget(panel, j * lanes, lanes), a + j * steps.a_col
            sum0, sum1 = add_term(sum0, at, b_row), add_term(sum1, at + r1 * steps.a_row, b_row)
            sum2 = add_term(sum2, at + r2 * steps.a_row, b_row)
            sum3, j = add_term(sum3, at + r3 * steps.a_row, b_row), j + 1
        vput_row(c0, sum0)
        vput_row(c1, sum1)
        if height > 2:
            vput_row(c2, sum2)
            vput_row(c3, sum3)

    def small_gemm(pointers: int, sizes_at: int, steps_at: int, _data: int) -> None:
        (products, m, k, n), steps = record_at(_Sizes, sizes_at, 0), record_at(_Steps, steps_at, 0)
        panel = stack_array(room, scalar)
        for left in range(0, n, lanes):
            for top in range(0, k, _DEPTH):
                depth, width = min(_DEPTH, k - top), n - left
                a = nth_word(pointers, 0) + top * steps.a_col
                b = nth_word(pointers, 1) + top * steps.b_row + left * steps.b_col
                c = nth_word(pointers, 2) + left * steps.c_col
                for product in range(products):
                    for j in range(depth if steps.b or not product else 0):
                        row = b + j * steps.b_row, steps.b_col, width
                        vput(panel, j * lanes, vget_row(row, panel, lanes))
                    for i in range(0, m, height):
                        corners = a + i * steps.a_row, c + i * steps.c_row
                        multiply_rows(*corners, steps, panel, (m - i, depth, width), top == 0)
                    a, b, c = a + steps.a, b + steps.b, c + steps.c

    return small_gemm


@functools.cache
def _address(dtype: np.dtype[Any], lanes: int) -> int:
    return address_of(_loop(dtype, lanes))


def loop_address(dtype: np.dtype[Any], n: int) -> int:
    """Compile the loop for native integers, floats or complex numbers, and results n wide."""
    lanes = min(max(2, 1 << (n - 1).bit_length()), _MOST_LANES, _VECTOR_BYTES // dtype.itemsize)
    return _address(np.dtype(f"i{dtype.itemsize}" if dtype.kind == "u" else dtype.str), lanes)
