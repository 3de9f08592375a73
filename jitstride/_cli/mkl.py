"""A matrix in MKL's sparse BLAS, through ctypes, for comparisons only."""

import contextlib
import ctypes
import ctypes.util
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jitstride as js
from jitstride._kernels import Array


def load_mkl() -> Any:
    folders = Path(sys.prefix, "lib"), Path(sys.prefix, "Library", "bin")
    found = [path for folder in folders for path in folder.glob("*mkl_rt.*")]
    if name := (str(found[0]) if found else ctypes.util.find_library("mkl_rt")):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise ImportError("MKL is not installed")


class MatrixKind(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "fill", "diagonal"))


# The numbers are those of mkl_spblas.h.
UNTRANSPOSED, GENERAL, ZERO = 10, MatrixKind(20, 42, 50), ctypes.c_double(0)


def pointer(array: Array) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive


class MklMatrix:
    def __init__(self, matrix: js.CSRTensor) -> None:
        if matrix.dtype != np.float64 or not 0 < matrix.nnz < 2**31 or max(matrix.shape) >= 2**31:
            raise TypeError("MKL is timed only on float64 matrices with 32-bit indices")
        self.mkl, self.handle = mkl, handle = load_mkl(), ctypes.c_void_p()
        mkl.MKL_Set_Num_Threads(js.get_num_threads())
        indptr, cols = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        self._arrays = list(map(pointer, (indptr, indptr[1:], cols, matrix.values.copy())))
        if mkl.mkl_sparse_d_create_csr(ctypes.byref(handle), 0, *matrix.shape, *self._arrays):
            raise RuntimeError("MKL refused the matrix")
        weakref.finalize(self, mkl.mkl_sparse_destroy, handle)

    def inspect(self, name: str, *hint: Any) -> None:
        """Let MKL's inspector prepare for many products of the kind "mv" or "mm"."""
        getattr(self.mkl, f"mkl_sparse_set_{name}_hint")(self.handle, *hint, 10**6)
        self.mkl.mkl_sparse_optimize(self.handle)

    def product(
        self, name: str, operation: int, kind: MatrixKind, y: Array, *operands: Any
    ) -> Callable[[], Array]:
        """Return a call of such a product, which fills `y` and returns it."""
        run, one = getattr(self.mkl, f"mkl_sparse_d_{name}"), ctypes.c_double(1)

        def call() -> Array:
            if run(operation, one, self.handle, kind, *operands):
                raise RuntimeError("MKL refused the product")
            return y

        return call
