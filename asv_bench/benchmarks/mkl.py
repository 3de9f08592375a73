"""The products of MKL's that the command line does not time."""

import ctypes

import numpy as np

import jitstride as js
from jitstride._cli.mkl import GENERAL, UNTRANSPOSED, ZERO, MatrixKind, MklMatrix, pointer

_ROW_MAJOR, _LOWER_TRIANGLE = 101, MatrixKind(21, 40, 50)  # as in mkl_spblas.h


def product(matrix, x, inspect=False, symmetric=False, transposed=False):
    """Return a call of the product with a vector or a block; of one triangle, if `symmetric`."""
    held = MklMatrix(js.sparse.tril(matrix) if symmetric else matrix)
    y = np.zeros((matrix.shape[transposed], *x.shape[1:]))
    how = UNTRANSPOSED + transposed, _LOWER_TRIANGLE if symmetric else GENERAL
    name, layout, operands = "mv", (), (pointer(x), ZERO, pointer(y))
    if x.ndim == 2:
        name, layout = "mm", (_ROW_MAJOR, width := x.shape[1])
        operands = _ROW_MAJOR, pointer(x), width, width, ZERO, pointer(y), width
    if inspect:
        held.inspect(name, *how, *layout)
    return held.product(name, *how, y, *operands)


def sparse_product(left, right):
    """Return a call that forms `left @ right` with sorted rows, and discards it."""
    a, b = MklMatrix(left), MklMatrix(right)

    def call():
        result = ctypes.c_void_p()
        if a.mkl.mkl_sparse_spmm(UNTRANSPOSED, a.handle, b.handle, ctypes.byref(result)):
            raise RuntimeError("MKL refused the product")
        a.mkl.mkl_sparse_order(result)
        a.mkl.mkl_sparse_destroy(result)

    return call
