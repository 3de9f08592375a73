"""SDDMM: `out[k] = left[i] . right[j]` for each entry k, at (i, j), of a sparse pattern.

`left` and `right` are C-ordered, with rows of one length. Each task takes a range of entries.
"""

import functools
from typing import Any

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.memory import prefetch_items
from jitstride._kernels.simd.scalars import get, madd, offset, put, zero
from jitstride._kernels.simd.vectors import vadd, vget, vmadd, vsum, vzero
from jitstride._kernels.split import even_share, row_of
from jitstride._runtime.jit import inline, kernel

_LANES = 8


@inline
def _by_items(left: Array, i: int, right: Array, j: int, length: int) -> Any:
    total = zero(left)
    for k in range(length):
        total = madd(total, get(left, i + k), get(right, j + k))
    return total


@inline
def _by_vectors(left: Array, i: int, right: Array, j: int, length: int) -> Any:
    even = odd = vzero(left, _LANES)
    stop = i + length
    while i + _LANES <= stop:
        even, odd = odd, vmadd(even, vget(left, i, _LANES), vget(right, j, _LANES))
        i, j = i + _LANES, j + _LANES
    total = vsum(vadd(even, odd)) if length >= _LANES else zero(left)
    while i < stop:
        total = madd(total, get(left, i), get(right, j))
        i, j = i + 1, j + 1
    return total


@functools.cache
def sampled_kernel(is_compressed: bool, is_inexact: bool) -> kernel:
    """Return the kernel for a CSR or a COO pattern. Floats and complex numbers are summed by
    SIMD."""
    dot = _by_vectors if is_inexact else _by_items

    @kernel
    def sampled_product(
        task: int, tasks: int, pattern: Pair, factors: Pair, ahead: int, out: Array
    ) -> None:
        (major, cols), (left, right) = pattern, factors
        length = left.shape[1]
        first, stop = even_share(task, tasks, cols.size)
        row = row_of(major, first) if is_compressed else 0
        for k in range(first, stop):
            if is_compressed:
                while offset(major, row + 1) <= k:
                    row += 1
            else:
                row = offset(major, k)
            if (ahead > 0) & (k + ahead < stop):
                prefetch_items(right, offset(cols, k + ahead) * length, length)
                if not is_compressed:
                    prefetch_items(left, offset(major, k + ahead) * length, length)
            put(out, k, dot(left, row * length, right, offset(cols, k) * length, length))

    return sampled_product
