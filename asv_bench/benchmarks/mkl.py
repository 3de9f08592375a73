"""The routines of MKL's that the command line does not time."""

import ctypes

import numpy as np

import jitstride as js
from jitstride._cli.mkl import GENERAL, UNTRANSPOSED, ZERO, MatrixKind, MklMatrix, load_mkl, pointer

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


class Pardiso:
    """MKL's direct solver for a real matrix, with its default nested dissection."""

    _ANALYSE_AND_SOLVE, _FACTORISE_AND_SOLVE, _SOLVE, _RELEASE = 13, 23, 33, -1

    def __init__(self, matrix, is_definite):
        self._mkl, self._kind = load_mkl(), ctypes.c_int(2 if is_definite else 11)
        stored = js.sparse.triu(matrix, format="csr") if is_definite else matrix
        self._csr = stored.values.copy(), stored.indptr.astype("i4"), stored.indices.astype("i4")
        self._state, self._options = np.zeros(64, "i8"), np.zeros(64, "i4")
        self._mkl.pardisoinit(
            pointer(self._state), ctypes.byref(self._kind), pointer(self._options)
        )
        self._options[34], self._options[7] = 1, 0  # indices from 0; no forced refinement

    def _phase(self, phase, b):
        x, status = np.empty_like(b := np.asfortranarray(b)), ctypes.c_int()
        counts = 1, phase, len(b), b.size // len(b), 0
        one, phase, rows, columns, quiet = (ctypes.byref(ctypes.c_int(count)) for count in counts)
        head = pointer(self._state), one, one, ctypes.byref(self._kind), phase, rows
        tail = columns, pointer(self._options), quiet, pointer(b), pointer(x), ctypes.byref(status)
        self._mkl.pardiso(*head, *map(pointer, self._csr), None, *tail)
        if status.value:
            raise RuntimeError(f"PARDISO failed with status {status.value}")
        return x

    def solve_afresh(self, b):
        if self._state.any():
            self._phase(self._RELEASE, b)
        return self._phase(self._ANALYSE_AND_SOLVE, b)

    def refactor_and_solve(self, b):
        return self._phase(self._FACTORISE_AND_SOLVE, b)

    def solve(self, b):
        return self._phase(self._SOLVE, b)
