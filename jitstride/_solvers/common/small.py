"""The small dense problems inside a solver's step, on the calling thread.

OpenBLAS wakes its threads for these from a few dozen rows on. They then take the cores from our
workers; and beside other busy processes, each call waits for a time slice.
"""

import math

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.small_eigh import Workspace, decompose
from jitstride._strided.compute.gemm import serial_terms

# LAPACK keeps fewer rows to one thread; and with more, its blocked method repays the threads.
_OWN_ROWS = range(17, 129)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return `np.linalg.eigh` of a float64 or complex128 matrix, given its lower triangle."""
    if (n := len(matrix)) in _OWN_ROWS and 1e-290 < (largest := abs(matrix).max()) < 1e290:
        a = np.where(np.tri(n, dtype=bool), matrix, matrix.conj().T)
        unit, (values, off_diagonal) = 2.0 ** math.frexp(largest)[1], np.empty((2, n))
        work = Workspace(np.empty((n, n)), off_diagonal, *np.empty((2, n), a.dtype))
        if not decompose(
            np.divide(a, unit, order="C"), values, vectors := np.empty((n, n), a.dtype), work
        ):
            return values[order := values.argsort(kind="stable")] * unit, vectors.take(order, 1)
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors


def product(left: Array, right: Array, *more: Array) -> Array:
    """Return the product of matrices, in strips of rows that BLAS keeps to one thread."""
    if more:
        return product(product(left, right), *more)
    dtype = np.promote_types(left.dtype, right.dtype)
    height = (serial_terms(dtype) - 1) // max(1, right.size)
    if len(left) == 1 and right.size > serial_terms(dtype, has_vector=True):
        return np.asarray(np.einsum("ij,jk->ik", left, right))
    if len(left) <= height or height < 2:
        return left @ right
    return np.concatenate(
        [strip @ right for strip in np.array_split(left, -(-len(left) // height))]
    )
