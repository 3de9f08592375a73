"""`C[p] = A[p] @ B[p]` for a batch of small matrices, shared among the threads.

BLAS keeps a small product to one thread, and NumPy runs a batch in sequence. Here each task takes a
range of the products, and calls the inner loop of NumPy's `matmul`, or `small_gemm.py`, on them.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.float_flags import FLAG_WORDS, clear_flags, note_flags
from jitstride._kernels.simd.memory import address_of, word_at
from jitstride._kernels.simd.scalars import get, put, stack_array
from jitstride._kernels.split import even_share
from jitstride._runtime.calls import call, on_stack
from jitstride._runtime.jit import kernel


class Batch(NamedTuple):
    """Each product is (m x k) times (k x n). Arrays are listed as A, B, C; steps are in bytes."""

    function: int  # the address of the loop
    data: int  # its last argument
    products: int
    m: int
    k: int
    n: int
    extents: Array  # of the axes of the batch, fastest first
    strides: Array  # (axes, 3)
    loop_steps: Array  # (9,): `strides[0]`, and then each matrix's steps down and across


@kernel
def run_products(task: int, tasks: int, batch: Batch, flags: Array) -> None:
    """One call of the loop takes the products along the fastest axis of the batch.

    After the words of `float_flags.py`, `flags` has the places of the arrays' data pointers.
    """
    clear_flags(flags)
    pointers, fastest = stack_array(3, np.intp), get(batch.extents, 0)
    product, stop = even_share(task, tasks, batch.products)
    while product < stop:
        count = min(fastest - product % fastest, stop - product)
        for array in range(3):
            rest, at = product, word_at(get(flags, FLAG_WORDS + array))
            for axis in range(batch.extents.size):
                at += rest % get(batch.extents, axis) * get(batch.strides, 3 * axis + array)
                rest //= get(batch.extents, axis)
            put(pointers, array, at)
        sizes, steps = on_stack((count, batch.m, batch.k, batch.n)), address_of(batch.loop_steps)
        call(batch.function, (address_of(pointers), sizes, steps, batch.data))
        product += count
    note_flags(flags)
